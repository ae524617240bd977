"""What the user wants taken out of a structure, or replaced in it, and whether several fit together."""

from itertools import combinations

from scipy.spatial import KDTree

from ...io.loaded import Selection
from ...io.openmm.system import as_mdtraj
from ...io.selection import select
from ...model import InputError
from ...model.arrays import as_distinct_atoms
from ..messages import counted, say
from .residues import label, listed
from .structure import Structure

ALWAYS_STANDARDIZED = "MSE"
"""Selenomethionine stands in for methionine only so that a crystal's phases can be solved."""
CLOSEST_ATOMS, CLOSEST_TO_ION = 0.22, 0.15
"""In nm. Heavy atoms that are closer are bonded, as in a disulfide, or else overlap."""


def without_selection(structures: list[Structure], selection: Selection) -> list[Structure]:
    """Take out the selected atoms, which are counted through all the files. Return those that keep any."""
    from openmm import app

    whole = app.Modeller(app.Topology(), [])
    for each in structures:
        whole.add(each.fixer.topology, each.fixer.positions)
    atoms = [atom for each in structures for atom in each.fixer.topology.atoms()]
    if isinstance(selection, str):
        indices = select(selection, f"--remove {selection!r}", as_mdtraj(whole.topology, len(atoms)), ())
    else:
        indices = as_distinct_atoms(selection, "remove", "remove", len(atoms))
    if len(indices) == len(atoms):
        raise InputError(f"--remove {selection!r} takes every atom; leave some to simulate")
    removed = [atoms[index] for index in indices]
    say(f"Removed:  {counted(len(removed), 'atom')}, of {listed(dict.fromkeys(a.residue for a in removed))}")
    for each in structures:
        each.delete(removed)
    return [each for each in structures if each.fixer.topology.getNumAtoms()]


def standardize_residues(structures: list[Structure], names: list[str]) -> None:
    """Turn the modified residues of these names into their parents. Any others need parameters."""
    unused = set(names)
    for fixer in (each.fixer for each in structures):
        fixer.findNonstandardResidues()
        chosen = [each for each in fixer.nonstandardResidues if each[0].name in (*names, ALWAYS_STANDARDIZED)]
        parents = {residue.name: parent for residue, parent in chosen}
        for name, parent in parents.items():
            say(f"Replaced: {listed(residue for residue, _ in chosen if residue.name == name)} by {parent}")
        for sequence in fixer.sequences:  # or it would no longer match its chain
            sequence.residues = [parents.get(name, name) for name in sequence.residues]
        fixer.nonstandardResidues = chosen
        fixer.replaceNonstandardResidues()
        unused -= parents.keys()
    for name in sorted(unused):
        raise InputError(
            f"--standardize names {name!r}, but the structure has no residue of that name whose parent is "
            "known; give the name of a modified residue, with a MODRES record if it is a rare one"
        )


def refuse_contacts(structures: list[Structure]) -> None:
    """Stop at atoms of two files that touch. They would get no bond, and the minimiser would part them."""
    for one, other in combinations(structures, 2):
        (firsts, here), (seconds, there) = one.heavy_atoms(), other.heavy_atoms()
        for first, distance, nearest in zip(firsts, *KDTree(there).query(here), strict=True):
            second = seconds[nearest]
            has_ion = one.is_ion(first.residue) or other.is_ion(second.residue)
            if distance < (CLOSEST_TO_ION if has_ion else CLOSEST_ATOMS):
                raise InputError(
                    f"{first.name} of {label(first.residue)} in {one.path} is {distance:.2f} nm from "
                    f"{second.name} of {label(second.residue)} in {other.path}; if they are bonded, put them "
                    "into one file. If not, move them apart or --remove one"
                )
