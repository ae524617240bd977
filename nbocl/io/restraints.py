"""The points to which a system's atoms are restrained."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..model import Floats, System
from ..model.arrays import frozen
from ..model.term import Reference, Term

NO_REFERENCE = (
    "position restraints without their reference\n"
    "The restraints need points to hold the atoms to: give coordinates, or --reference FILE (reference=)"
)


def reference_for(system: System, positions: Floats, box: Floats | None) -> Reference:
    """Return a file's positions as a reference. They belong to its box or, without one, to the system's."""
    if box is None or system.box is None:
        return Reference(positions, system.box)
    # Programs choose different vectors for one lattice, and that must not count as a strain.
    combination = np.rint(system.box @ np.linalg.inv(box))
    is_same_lattice = round(abs(np.linalg.det(combination))) == 1
    return Reference(positions, frozen(combination @ box) if is_same_lattice else box)


def with_anchored(system: System, terms: Sequence[Term], reference: Reference | None) -> System:
    """Add a topology's position restraints. Without a reference, the system is marked as incomplete."""
    if not terms:
        return system
    if reference is None:
        unsupported = (*system._bonded.unsupported, NO_REFERENCE)
        return replace(system, _bonded=replace(system._bonded, unsupported=unsupported))
    positions, box = reference
    return system.with_terms(
        *(replace(term, _reference=Reference(frozen(positions[term.atoms[:, 0]]), box)) for term in terms)
    )
