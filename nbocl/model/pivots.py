"""How the reference points of restraints follow a changing box, so that what is restrained keeps its shape.

Each point moves as its *pivot* does, and the pivot keeps its fractional coordinates. Points that share a
pivot therefore keep their distances.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .arrays import Floats, Indices, frozen
from .box import nearest_image
from .contacts import contacts
from .gaps import CONTACT
from .graphs import components, joining_shifts, means_by_label
from .molecules import LARGEST_SOLVENT, Molecules

if TYPE_CHECKING:
    from .system import System

NEIGHBOURS = 16  # of each point, among which contacts are looked for
SOLID_CONTACT = 0.33  # nm
SOLID_COORDINATION = 6  # an atom in a metal or a salt has at least this many neighbours that close
SHORTEST_WINDING = 0.01  # nm; anything shorter is rounding, and not a box vector


def shape_keeping_pivots(
    system: "System", atoms: Indices, points: Floats, box: Floats | None, guide: Floats | None
) -> Floats:
    """Return a pivot for each restrained atom: the centre of its molecule, or of those that are in contact.

    Something that reaches its own periodic image has to stretch with the box. So along those directions the
    molecules of a membrane or a crystal keep their own centres, and the atoms of an endless molecule their
    own places. The result does not depend on the image in which the reference has a molecule.

    Args:
        atoms: The restrained ones, each once.
        points: Their reference positions in nm, which belong to the ``box``.
        guide: A position for every atom, which shows how the points of a molecule hang together. Without it,
            they are taken to be in one piece.
    """
    molecules = Molecules(system)
    labels = molecules.bonded_labels()
    restrained, firsts, molecule = np.unique(labels[atoms], return_index=True, return_inverse=True)
    shifts, owners, windings = np.zeros_like(points), np.zeros(0, np.int64), np.zeros((0, 3))
    if guide is not None:
        offsets = points - molecules.whole(guide, box)[atoms]
        shifts = -_whole_vectors(offsets - offsets[firsts][molecule], box)
        owners, windings = molecules.windings(guide, box)
    is_restrained = np.isin(labels[owners], restrained)
    wound, windings = np.searchsorted(restrained, labels[owners[is_restrained]]), windings[is_restrained]
    of_molecules = _drawn_together(points + shifts, molecule, wound, windings)

    pairs, jumps = _contacts_between(points + shifts, box, molecule, np.bincount(labels)[labels[atoms]])
    bodies, moves = components(len(restrained), pairs), joining_shifts(len(restrained), pairs, jumps)
    open_contacts = jumps - (moves[pairs[:, 1]] - moves[pairs[:, 0]])  # the windings of the bodies
    wound, windings = bodies[np.concatenate([wound, pairs[:, 0]])], np.vstack([windings, open_contacts])
    of_bodies = _drawn_together(of_molecules + moves[molecule], bodies[molecule], wound, windings)
    return of_bodies - moves[molecule] - shifts


def with_shared_pivots(system: "System", guide: Floats | None) -> "System":
    """Make the last restraint keep its shape together with the earlier ones that have the same box."""
    last = system._terms[-1]._reference
    assert last is not None
    peers = {
        number: (term._entries[:, 0], reference)
        for number, term in enumerate(system._terms)
        if (reference := term._reference) and reference.keeps_shape and np.all(reference.box == last.box)
    }
    if len(peers) < 2 or not last.keeps_shape:
        return system
    atoms, firsts = np.unique(np.concatenate([rows for rows, _ in peers.values()]), return_index=True)
    points = np.vstack([reference.positions for _, reference in peers.values()])[firsts]
    pivots, terms = shape_keeping_pivots(system, atoms, points, last.box, guide), list(system._terms)
    for number, (rows, reference) in peers.items():
        places = np.searchsorted(atoms, rows)
        own = pivots[places] + _whole_vectors(reference.positions - points[places], last.box)
        terms[number] = replace(terms[number], _reference=reference._replace(pivots=frozen(own)))
    return replace(system, _terms=tuple(terms))


def _whole_vectors(arms: Floats, box: Floats | None) -> Floats:
    """Return the box vectors that are nearest to these."""
    return arms - nearest_image(arms, box)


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
