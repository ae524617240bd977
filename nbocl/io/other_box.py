"""Coordinates that are given another box than their own.

In its own box it does not matter in which periodic image a molecule lies. In another it does, so the
molecules are first gathered into one cell.
"""

import numpy as np

from ..model import Floats, System, nearest_image
from ..model.box import NEIGHBOUR_CELLS, reduction
from ..model.contacts import contacts
from ..model.graphs import means_by_label
from ..model.molecules import Molecules

OVERLAP = 0.05  # nm; atoms on opposite sides of a true box never come this close
LONGEST_CUT_BOND = 1.2  # nm, once it is joined; an elastic network's bonds are shorter


def gathered_if_scattered(system: System, positions: Floats, own_box: Floats, new_box: Floats) -> Floats:
    """Return the positions in another program's file, with whole molecules that lie in one cell.

    Programs differ in where they put the cell and in its shape, so molecules that fit into any such cell stay
    where they are, unless its faces part them needlessly. Everything stays if the file's box is not the
    true one, as a crystal's may not be.
    """
    molecules = Molecules(system)
    moved = molecules.whole(positions, own_box)
    middle = np.median(centres := molecules.centres(moved), axis=0)
    longest_diagonal = np.linalg.norm(NEIGHBOUR_CELLS @ reduction(own_box) @ own_box, axis=1).max()
    if np.linalg.norm(centres - middle, axis=1).max() > longest_diagonal / 2:
        moved = molecules.gathered(moved, own_box)
    else:
        moved = molecules.recut(moved, own_box)
    return moved if moved is positions or _is_true_box(system, positions, own_box, new_box) else positions


def whole_if_split(system: System, positions: Floats, own_box: Floats) -> Floats:
    """Return the positions for a system without a box, with any molecule that the file's box has cut joined.

    A bond that would still be long after that is a spring between distant atoms, which has not been cut.
    """
    whole = Molecules(system).whole(positions, own_box)
    before, after = (_bond_lengths(system, each, None) for each in (positions, whole))
    if whole is positions or after[~np.isclose(before, after)].max(initial=0) > LONGEST_CUT_BOND:
        return positions
    return whole if _is_true_box(system, positions, own_box, None) else positions


def beside(system: System, reference: Floats, own_box: Floats) -> Floats:
    """Return a reference's whole molecules, each in the image that is nearest to the system's."""
    labels = Molecules(system).bonded_labels()
    apart = means_by_label(labels, reference - np.asarray(system.positions))
    return reference + (nearest_image(apart, own_box) - apart)[labels]


def _is_true_box(system: System, positions: Floats, box: Floats, other: Floats | None) -> bool:
    """Say whether no atom overlaps another's image in a box, and no other box joins the bonds better."""
    own_length, other_length = (_bond_lengths(system, positions, each).sum() for each in (box, other))
    _, jumps = contacts(positions[system.masses > 0], box, OVERLAP, 1)
    return own_length < other_length + OVERLAP and not (abs(jumps) > OVERLAP).any()


def _bond_lengths(system: System, positions: Floats, box: Floats | None) -> Floats:
    first, second = np.vstack([system._bonded.bonds.atoms, system.constraints.pairs]).T
    return np.linalg.norm(nearest_image(positions[first] - positions[second], box), axis=1)
