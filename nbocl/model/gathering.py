"""Putting the molecules of each centre of mass in one piece, without changing another term's energy.

All terms see the same positions. So molecules that a term ties together move as one *unit*, and those tied
to places form unit 0, which stays. Each group asks for its molecules in certain images, relative to each
other. These demands are the edges of a graph of units and groups, and a spanning tree of it gives the moves.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Indices
from .errors import InputError
from .gaps import cuts_around
from .graphs import components, joining_shifts, means_by_label

CLEAR_GAP = 1.0  # nm; a group that spans the box, as a membrane does, may have a narrower gap by chance


class Claim(NamedTuple):
    """Atoms, or pairs of atoms, whose images count, and the words that name their term in an error."""

    owner: str
    atoms: Indices


class Gathering:
    """The moves between periodic images that gather some groups.

    Args:
        molecules: A label for each atom.
        groups: The atoms of each centre of mass that has several molecules.
        ties: Pairs of atoms that must move alike.
        anchors: Atoms that must stay.
    """

    def __init__(
        self, molecules: Indices, groups: list[Claim], ties: list[Claim], anchors: list[Claim]
    ) -> None:
        self._groups, nodes = groups, molecules + 1  # node 0 stands for all fixed places
        links = [(owner, nodes[pairs]) for owner, pairs in ties]
        links += [(owner, np.outer(nodes[atoms], [1, 0])) for owner, atoms in anchors]
        units = components(nodes.max() + 1, np.vstack([pairs for _, pairs in links]))
        self._holders = [(owner, units[pairs[pairs[:, 0] != pairs[:, 1]]]) for owner, pairs in links]

        sizes = [len(atoms) for _, atoms in groups]
        self._members, self._starts = np.concatenate([atoms for _, atoms in groups]), np.cumsum([0, *sizes])
        # There is an edge for each molecule of each group.
        keys = np.repeat(np.arange(len(groups)), sizes) << 32 | nodes[self._members]
        keys, self._edge_of_member = np.unique(keys, return_inverse=True)
        self._group_of_edge, self._unit_of_atom = keys >> 32, units[nodes]
        # The graph's nodes are unit 0, the other units that have members, and then the groups.
        self._units = np.union1d(0, self._unit_of_atom[self._members])
        ends = np.searchsorted(self._units, units[keys & 0xFFFFFFFF])
        self._edges = np.column_stack([len(self._units) + self._group_of_edge, ends])

    def shifts(self, positions: Floats, cell: Floats) -> Floats:
        """Return a vector of the reduced ``cell``'s lattice for each atom of whole molecules."""
        jumps, gaps = self._demands(positions, cell)
        if not jumps.any():
            return np.zeros(positions.shape)
        moves, is_unmet = self._moves(jumps)
        for axis in np.flatnonzero(is_unmet.any(axis=0)):  # the group with the wider gap has its way
            own, is_left = self._moves(jumps, costs=1 / gaps[:, axis])
            for group in self._group_of_edge[is_left[:, axis] & (gaps[:, axis] > CLEAR_GAP)][:1]:
                raise self._conflict(self._groups[group])
            moves[:, axis] = own[:, axis]
        shifts = np.zeros((self._unit_of_atom.max() + 1, 3))
        shifts[self._units] = moves @ cell
        return shifts[self._unit_of_atom]

    def _demands(self, positions: Floats, cell: Floats) -> tuple[Floats, Floats]:
        """Return, by edge and axis, the cells by which the molecule should move, and the gap in nm."""
        reciprocal, firsts = np.linalg.inv(cell), self._starts[:-1]
        fractions, heights = positions[self._members] @ reciprocal, 1 / np.linalg.norm(reciprocal, axis=0)
        low, high = np.minimum.reduceat(fractions, firsts), np.maximum.reduceat(fractions, firsts)
        cuts, gaps = (low + high - 1) / 2, (1 - (high - low)) * heights
        for group in np.flatnonzero((high - low >= 0.5).any(axis=1)):  # a narrower group is in one piece
            own = fractions[self._starts[group] : self._starts[group + 1]]
            cuts[group], gaps[group] = cuts_around(own, heights)
        cells = np.floor(means_by_label(self._edge_of_member, fractions) - cuts[self._group_of_edge])
        return cells[self._edge_of_member[firsts]][self._group_of_edge] - cells, gaps[self._group_of_edge]

    def _moves(self, jumps: Floats, costs: Floats | None = None) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the cells by which each unit moves, and the demands that this does not meet."""
        moves = joining_shifts(len(self._units) + len(self._groups), self._edges, jumps, costs)
        groups, units = self._edges.T
        return moves[: len(self._units)], moves[units] - moves[groups] != jumps

    def _conflict(self, group: Claim) -> InputError:
        """Return the error that names the terms which hold this group's molecules where they are."""
        others = [(each.owner, self._unit_of_atom[each.atoms]) for each in self._groups if each is not group]
        own = self._unit_of_atom[group.atoms]
        owners = dict.fromkeys(owner for owner, units in self._holders + others if np.isin(units, own).any())
        return InputError(
            f"{group.owner} needs the group that starts with atom {group.atoms[0]} in one piece, but the box "
            f"parts it, and the images of its molecules count for {' and '.join(owners)}; give positions in "
            "which the group is in one piece, make those terms periodic, or choose another group"
        )
