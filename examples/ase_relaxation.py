"""Relax the two-atom cell of rock salt with ASE, although the cell is smaller than the cutoff."""

from ase.build import bulk
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS

import nbocl
from nbocl.plugins.ase import Calculator

# Na⁺ and Cl⁻ as in OpenMM's amber14/tip3p.xml, in e, nm and kJ/mol.
ions = nbocl.Particles(charges=[1, -1], sigma=[0.24393, 0.44777], epsilon=[0.36585, 0.14891])
# An optimiser needs an energy without jumps: LJ goes smoothly to zero, and the grid stays as it is.
settings = nbocl.Settings(
    cutoff=0.9,
    lj_modifier="potential-switch",
    switch_distance=0.7,
    tolerance=1e-6,
    pme_grid=(12, 12, 12),
    pme_order=6,
)

salt = bulk("NaCl", "rocksalt", a=5.5)
salt.calc = Calculator(ions, settings)
BFGS(FrechetCellFilter(salt)).run(fmax=1e-3, steps=50)

print(f"Lattice constant: {(4 * salt.get_volume()) ** (1 / 3):.3f} Å")
print(f"Lattice energy:   {salt.get_potential_energy():.3f} eV for each pair of ions")
