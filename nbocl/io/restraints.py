"""The points to which a system's atoms are restrained, and how those follow the box."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..model import Floats, Indices, System, frozen
from ..model.pivots import shape_keeping_pivots
from ..model.term import Reference, Term

NO_REFERENCE = (
    "position restraints without their reference\n"
    "The restraints need points to hold the atoms to: give coordinates, or --reference FILE (reference=)"
)


@dataclass(frozen=True)
class Scaling:
    """How reference points follow the box.

    Attributes:
        mode: GROMACS's ``refcoord-scaling``, which is "no", "all" or "com"; or None to keep the shapes of
            molecules.
        groups: Under "com" each of these has its own centre of mass, and so have the remaining atoms.
    """

    mode: str | None = None
    groups: Sequence[Indices] = ()

    def pivots(self, system: System, atoms: Indices, positions: Floats, box: Floats | None) -> Floats:
        """Return the pivots of distinct atoms, given the reference's position for every atom."""
        points = positions[atoms]
        if self.mode is None:
            return shape_keeping_pivots(system, atoms, points, box, positions)
        if self.mode != "com":
            return points if self.mode == "all" else np.zeros_like(points)
        labels, pivots = np.full(len(system.masses), -1), np.empty_like(points)
        for number, group in enumerate(self.groups):
            labels[group] = number
        for members in labels[atoms] == np.unique(labels[atoms])[:, None]:
            masses = system.masses[atoms[members]]
            pivots[members] = np.average(points[members], axis=0, weights=masses if masses.any() else None)
        return pivots


@dataclass(frozen=True)
class ReferenceState:
    """A position in nm for every atom of a system, and the box to which they belong.

    Attributes:
        is_unwrapped: Whether molecules may have diffused into any periodic image, as in a checkpoint.
    """

    positions: Floats
    box: Floats | None
    is_unwrapped: bool

    def for_box(self, box: Floats | None) -> "ReferenceState":
        """Return it for a system that has this box. Positions without a box are taken to belong to that."""
        if box is None or self.box is None:
            return replace(self, box=box)
        # Programs choose different vectors for one lattice, and that must not count as a strain.
        combination = np.rint(box @ np.linalg.inv(self.box))
        is_same_lattice = round(abs(np.linalg.det(combination))) == 1
        return replace(self, box=frozen(combination @ self.box)) if is_same_lattice else self

    def references(self, system: System, rows: Sequence[Indices], scaling: Scaling) -> list[Reference]:
        """Return the reference of each of some terms, given the atom in each of their rows."""
        atoms, positions = np.unique(np.concatenate(rows)), np.array(self.positions)
        if self.is_unwrapped and self.box is not None and scaling.mode in ("no", "com"):
            # Under these two the periodic image counts, so each restrained body is brought into the cell.
            centres = shape_keeping_pivots(system, atoms, positions[atoms], self.box, positions)
            positions[atoms] -= np.floor(centres @ np.linalg.inv(self.box)) @ self.box
        pivots = np.zeros_like(positions)
        pivots[atoms] = scaling.pivots(system, atoms, positions, self.box)
        # GROMACS 2026 starts the centre of mass from where the file has it, whatever that file's box is.
        box = system.box if scaling.mode == "com" and system.box is not None else self.box
        keeps_shape = scaling.mode is None
        return [Reference(frozen(positions[each]), box, frozen(pivots[each]), keeps_shape) for each in rows]


def with_anchored(
    system: System, terms: Sequence[Term], state: ReferenceState | None, scaling: Scaling
) -> System:
    """Add a topology's position restraints. Without a reference, the system is marked as incomplete."""
    if state is None:
        unsupported = (*system._bonded.unsupported, NO_REFERENCE)
        return replace(system, _bonded=replace(system._bonded, unsupported=unsupported))
    references = state.references(system, [term.atoms[:, 0] for term in terms], scaling)
    anchored = (replace(term, _reference=each) for term, each in zip(terms, references, strict=True))
    return system.with_terms(*anchored)
