"""Fit a lysine's charges by gradient descent, with PyTorch, to energies that it has with its surroundings.

The targets would come from quantum chemistry. Here they are the force field's, so the answer is known.
"""

from pathlib import Path

import mdtraj
import torch

import nbocl
from nbocl.plugins.torch import energy

DATA = Path(__file__).resolve().parents[1] / "data"

system = nbocl.load(DATA / "peptide.pdb", forcefield=["amber14-all.xml", "amber14/tip3p.xml"])
frames = mdtraj.load(DATA / "peptide.xtc", top=system.topology)[:5]
true_charges = torch.tensor(system.particles.charges)

# One charge for each kind of atom in the ammonium group: the nitrogen, and the three hydrogens alike.
lysine = next(residue for residue in system.topology.residues if residue.name == "LYS")
kinds = [[atom.index for atom in lysine.atoms if atom.name.startswith(name)] for name in ("NZ", "HZ")]
fitted = torch.zeros(len(kinds), dtype=torch.float64, requires_grad=True)

with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:

    def energies(charges):
        pairs = zip(frames.xyz.astype(float), frames.unitcell_vectors, strict=True)
        return torch.stack([energy(nonbonded, positions, box, charges) for positions, box in pairs])

    def misfit():
        charges = true_charges.clone()
        for atoms, charge in zip(kinds, fitted, strict=True):
            charges[atoms] = charge
        optimiser.zero_grad()
        loss = (energies(charges) - targets).square().mean()
        loss.backward()
        return loss

    targets = energies(true_charges)
    optimiser = torch.optim.LBFGS([fitted], max_iter=40, line_search_fn="strong_wolfe")
    optimiser.step(misfit)

print("atom   fitted   force field (e)")
for atoms, charge in zip(kinds, fitted.tolist(), strict=True):
    print(f"{system.topology.atom(atoms[0]).name:4} {charge:8.4f} {true_charges[atoms[0]]:8.4f}")
