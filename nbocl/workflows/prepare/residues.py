"""Reading OpenMM's residues and positions, and naming residues in a report."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...model import Floats, without_unit

Place = tuple[str, str, str, str]
MOST_NAMED = 6
"""A report names so many residues of one kind, and only counts more."""


def place_of(residue: Any) -> Place:
    """Return what stays the same of a residue when PDBFixer or Modeller makes a new Topology."""
    return residue.name, residue.chain.id.strip(), residue.id.strip(), residue.insertionCode.strip()


def label(residue: Any) -> str:
    """Return a name such as ``HIS A:57``."""
    return f"{residue.name} {_number(residue)}"


def listed(residues: Iterable[Any]) -> str:
    """Return names such as ``LYS A:3 A:76, 120 HOH``."""
    from pdbfixer.pdbfixer import proteinResidues

    numbers = defaultdict(list)
    for residue in residues:
        numbers[residue.name].append(_number(residue))
    if len(numbers.keys() & proteinResidues) > MOST_NAMED:
        numbers["amino acids"] = [each for name in proteinResidues for each in numbers.pop(name, [])]
    return ", ".join(
        f"{len(each)} {name}" if len(each) > MOST_NAMED else " ".join([name, *each])
        for name, each in numbers.items()
    )


def positions_of(holder: Any) -> Floats:
    """Return the N × 3 positions of a Modeller or a PDBFixer, in nm."""
    return np.array(without_unit(holder.positions, "positions", "nm")).reshape(-1, 3)


def as_vectors(positions: Floats) -> Any:
    """Return positions in nm in the form that Modeller and PDBFixer take."""
    from openmm import Vec3, unit

    return [Vec3(*row) for row in positions.tolist()] * unit.nanometer


def neighbours_of(bond: Any) -> tuple[Any, Any] | None:
    """Return the earlier and the later residue of a bond, if they follow each other."""
    before, after = sorted((atom.residue for atom in bond), key=lambda residue: residue.index)
    return (before, after) if after.index == before.index + 1 else None


def waters(topology: Any) -> list[Any]:
    return [residue for residue in topology.residues() if residue.name == "HOH"]


def count_hydrogens(holder: Any) -> int:
    """Return how many hydrogens a residue or a Topology has."""
    return sum(atom.element is not None and atom.element.atomic_number == 1 for atom in holder.atoms())


def _number(residue: Any) -> str:
    _, chain, number, insertion = place_of(residue)
    return f"{chain}:{number}{insertion}".removeprefix(":")
