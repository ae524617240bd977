"""How the reference points of restraints follow a changing box, so that what is restrained keeps its shape.

Each point moves as its *pivot* does, and the pivot keeps its fractional coordinates. Points that share a
pivot therefore keep their distances.
"""

from typing import TYPE_CHECKING

import numpy as np

from .arrays import Floats, Indices
from .contacts import contacts
from .graphs import components, joining_shifts, means_by_label
from .molecules import Molecules

if TYPE_CHECKING:
    from .system import System

CONTACT = 0.6  # nm; the α carbons of two chains that touch come this close
NEIGHBOURS = 16  # of each point, among which contacts are looked for
LARGEST_SOLVENT = 5  # atoms, as in water with two extra sites
SOLID_CONTACT = 0.33  # nm
SOLID_COORDINATION = 6  # an atom in a metal or a salt has at least this many neighbours that close
SHORTEST_WINDING = 0.01  # nm; anything shorter is rounding, and not a box vector


def shape_keeping_pivots(system: "System", atoms: Indices, reference: Floats, box: Floats | None) -> Floats:
    """Return a pivot for each restrained atom: the centre of its molecule, or of those that are in contact.

    Something that reaches its own periodic image has to stretch with the box. So along those directions the
    molecules of a membrane or a crystal keep their own centres, and the atoms of an endless molecule their
    own places. The result does not depend on the image in which the reference has a molecule.

    Args:
        atoms: The restrained ones, each once.
        reference: In nm, a position for each atom of the system, or else for each of ``atoms``.
        box: That of the reference.
    """
    molecules = Molecules(system)
    labels = molecules.bonded_labels()
    has_all_atoms = len(reference) == len(labels)
    points = reference[atoms] if has_all_atoms else reference
    # Without the atoms between them, the points of a molecule are taken to be in one piece.
    shifts = molecules.whole(reference, box)[atoms] - points if has_all_atoms else np.zeros_like(points)
    owners, windings = np.zeros(0, np.int64), np.zeros((0, 3))
    if (every := reference if has_all_atoms else system.positions) is not None:
        owners, windings = molecules.windings(every, box)
    restrained, molecule = np.unique(labels[atoms], return_inverse=True)
    is_restrained = np.isin(labels[owners], restrained)
    wound = np.searchsorted(restrained, labels[owners[is_restrained]])
    pivots = _drawn_together(points + shifts, molecule, wound, windings[is_restrained])

    pairs, jumps = _contacts_between(points + shifts, box, molecule, np.bincount(labels)[labels[atoms]])
    bodies, moves = components(len(restrained), pairs), joining_shifts(len(restrained), pairs, jumps)
    gaps = jumps - (moves[pairs[:, 1]] - moves[pairs[:, 0]])
    wound, windings = np.concatenate([wound, pairs[:, 0]]), np.vstack([windings[is_restrained], gaps])
    pivots = _drawn_together(pivots + moves[molecule], bodies[molecule], bodies[wound], windings)
    return pivots - moves[molecule] - shifts


def _contacts_between(
    points: Floats, box: Floats | None, molecules: Indices, sizes: Indices
) -> tuple[Indices, Floats]:
    """Return the pairs of molecules that touch, and their jumps as :func:`contacts` gives them.

    Solvent and ions go with a larger molecule that they touch, but not with each other. Single atoms that are
    packed as in a metal do.

    Args:
        molecules: That of each point.
        sizes: For each point, the number of atoms in its molecule.
    """
    pairs, jumps = contacts(points, box, CONTACT, NEIGHBOURS)
    distances = np.linalg.norm(points[pairs[:, 1]] + jumps - points[pairs[:, 0]], axis=1)
    coordination = np.bincount(pairs[distances < SOLID_CONTACT, 0], minlength=len(points))
    holds_others = (sizes > LARGEST_SOLVENT) | ((sizes == 1) & (coordination >= SOLID_COORDINATION))
    counts = holds_others[pairs].any(axis=1) & (molecules[pairs[:, 0]] != molecules[pairs[:, 1]])
    return molecules[pairs[counts]], jumps[counts]


def _drawn_together(points: Floats, bodies: Indices, wound: Indices, windings: Floats) -> Floats:
    """Move each point to the centre of its body, but not along the directions in which that is endless.

    Args:
        bodies: For each point.
        wound: For each of the windings, the body that it takes to its own image.
    """
    centres = means_by_label(bodies, points)[bodies]
    is_real = np.linalg.norm(windings, axis=1) > SHORTEST_WINDING
    endless, rows = np.unique(wound[is_real], return_inverse=True)
    spans = np.zeros((len(endless), 3, 3))
    np.add.at(spans, rows, windings[is_real, :, None] * windings[is_real, None, :])
    projections = np.zeros((bodies.max() + 1, 3, 3))
    projections[endless] = spans @ np.linalg.pinv(spans, rtol=1e-10, hermitian=True)
    return centres + np.einsum("nij,nj->ni", projections[bodies], points - centres)
