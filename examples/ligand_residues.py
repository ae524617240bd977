"""The interaction energy of a ligand with each residue, over a trajectory. A lysine plays the ligand."""

from pathlib import Path

import mdtraj

import nbocl

DATA = Path(__file__).resolve().parents[1] / "data"

system = nbocl.load(DATA / "peptide.pdb", forcefield=["amber14-all.xml", "amber14/tip3p.xml"])
frames = mdtraj.load(DATA / "peptide.xtc", top=system.topology)

names = [str(residue) for residue in system.topology.residues if residue.is_protein] + ["solvent"]
# The peptide's residues come first, and all the later ones are solvent.
labels = [min(atom.residue.index, len(names) - 1) for atom in system.topology.atoms]
ligand = names.index("LYS2")
groups = nbocl.Groups(labels, mesh=[ligand])  # includes PME's reciprocal part in the ligand's energies

with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
    series = nonbonded.compute_frames(frames.xyz, boxes=frames.unitcell_vectors, forces=False, groups=groups)

print(f"{names[ligand]} with   Coulomb        LJ   spread of their sum (kJ/mol)")
for group, name in enumerate(names):
    if group != ligand:
        coulomb, lj = series.groups.coulomb[:, ligand, group], series.groups.lj[:, ligand, group]
        print(f"{name:9} {coulomb.mean():9.2f} {lj.mean():9.2f} {(coulomb + lj).std():8.2f}")
print(f"Note: {series.groups.note}.")
