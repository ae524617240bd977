"""Work on the host while the device computes: here, a restraint that pulls water into a slab."""

from pathlib import Path

import numpy as np

import nbocl

STIFFNESS = 10.0  # kJ/mol/nm²

system = nbocl.load(Path(__file__).parents[1] / "data/water.pdb", forcefield="amber14/tip3p.xml")

with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
    pending = nonbonded.submit(system.positions, system.box)  # returns at once

    heights = system.positions[:, 2] - system.box[2, 2] / 2
    restraint_energy = STIFFNESS / 2 * heights @ heights
    restraint_forces = np.outer(-STIFFNESS * heights, [0, 0, 1])

    result = pending.result()  # waits, if the device has not finished

forces = result.forces + restraint_forces
print(f"Nonbonded {result.energy:.1f} kJ/mol, restraint {restraint_energy:.1f} kJ/mol")
print(f"Largest force {np.linalg.norm(forces, axis=1).max():.1f} kJ/mol/nm")
