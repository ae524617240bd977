"""Molecules: which atoms belong together, and how to make them whole. ``images`` says why that matters."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Indices, are_among
from .bonded import Terms
from .box import nearest_image, reduction, shortest_translation
from .gaps import better_cuts, cuts_around
from .graphs import components, joining_shifts, means_by_label
from .images import arms_of

if TYPE_CHECKING:
    from .system import System

# A spring counts as a bond that the box has cut only if it is short, and its nearest image is about at rest.
LONGEST_SPRING = 1.0  # nm
SLACK = 0.3  # nm
TYPICAL_BOND = 0.25  # nm; the rest length that is assumed between excluded atoms
LARGEST_SOLVENT = 5  # atoms, as in water with two extra sites


class Molecules:
    """The sets of atoms that bonds, constraints and virtual sites connect.

    *Links* are taken through the nearest image at any length. *Springs* are the direct harmonic bonds, and
    the other terms' pairs of excluded atoms; they may really be longer than half the box.

    Args:
        only_needed: Leave out the molecules whose images no energy depends on.
    """

    def __init__(self, system: "System", only_needed: bool = False) -> None:
        bonded, self._atoms = system._bonded, len(system.masses)
        direct, (bonds, parameters) = bonded.is_direct("bonds"), bonded.bonds
        self._links = np.vstack([bonds[~direct], system._constraints.pairs, _site_links(system)])
        tables = [(getattr(bonded, name), rows) for name, rows in bonded.direct.items() if name != "bonds"]
        others = np.vstack([_NO_PAIRS, *(_direct_arms(*table) for table in tables), *_custom_bonds(system)])
        others = others[are_among(others, system.particles.exclusions)]
        short = direct & (parameters[:, 0] < LONGEST_SPRING)
        self._springs = np.vstack([bonds[short], others])
        self._rests = np.concatenate([parameters[short, 0], np.full(len(others), TYPICAL_BOND)])
        self._bonded_labels = components(self._atoms, np.vstack([self._links, self._springs]))
        self._rounds, ties = _groups_of_several(system, self._bonded_labels), _ties(system)
        self._labels = components(self._atoms, np.vstack([self._links, self._springs, ties]))
        self._anchored = self._labels[_anchored_atoms(system)]
        if only_needed:
            needed = np.isin(self._labels, self._labels[ties])
            self._rests = self._rests[needed[self._springs[:, 0]]]
            self._links, self._springs = (
                pairs[needed[pairs[:, 0]]] for pairs in (self._links, self._springs)
            )

    @classmethod
    def where_needed(cls, system: "System") -> "Molecules | None":
        """Return the molecules that must be whole for the energy to be right, if there are any."""
        return cls(system, only_needed=True) if len(_ties(system)) else None

    def bonded_labels(self) -> Indices:
        """Return a label for each atom, the same for those that :meth:`whole` brings together."""
        return self._bonded_labels

    def joined(self, positions: NDArray, box: Floats | None) -> NDArray:
        """Return the positions with whole molecules, and with the molecules of each centre in one piece."""
        positions = self.whole(positions, box)
        return positions + self.gathering_shifts(positions, box) if self._rounds else positions

    def gathering_shifts(self, positions: NDArray, box: Floats | None) -> Floats:
        """Return a box vector for each atom of whole molecules, which puts each centre's in one piece."""
        shifts = np.zeros(positions.shape)
        if box is not None and self._rounds and np.isfinite(positions).all():
            for groups in self._rounds:
                shifts += self._shifts_for(groups, positions + shifts, reduction(box) @ box)
        return shifts

    def _shifts_for(self, groups: list[Indices], positions: Floats, cell: Floats) -> Floats:
        reciprocal = np.linalg.inv(cell)
        fractions = positions[np.concatenate(groups)] @ reciprocal
        starts = np.cumsum([0, *map(len, groups)])
        extents = np.maximum.reduceat(fractions, starts[:-1]) - np.minimum.reduceat(fractions, starts[:-1])
        cells = np.zeros((self._bonded_labels.max() + 1, 3))
        for group in np.flatnonzero((extents >= 0.5).any(axis=1)):  # a narrower group is in one piece
            own = fractions[starts[group] : starts[group + 1]]
            labels, molecules = np.unique(self._bonded_labels[groups[group]], return_inverse=True)
            cuts = cuts_around(own, 1 / np.linalg.norm(reciprocal, axis=0))
            beyond = np.floor(means_by_label(molecules, own) - cuts)
            cells[labels] = beyond - beyond[0] + cells[labels[0]]
        return -(cells @ cell)[self._bonded_labels]

    def whole(self, positions: NDArray, box: Floats | None) -> NDArray:
        """Return the positions with each atom in the image nearest the one to which it is bonded."""
        pairs, jumps, is_spring = self._bonds_in(positions, box)
        if not jumps.any():
            return positions
        return positions + joining_shifts(
            self._atoms, pairs, jumps, np.where(is_spring, 2.0, 1.0) if is_spring.any() else None
        )

    def windings(self, positions: Floats, box: Floats | None) -> tuple[Indices, Floats]:
        """Return an atom and a box vector for each bond by which a molecule is joined to its own image."""
        pairs, jumps, _ = self._bonds_in(self.whole(positions, box), box)
        return pairs[jumps.any(axis=1), 0], jumps[jumps.any(axis=1)]

    def _bonds_in(self, positions: NDArray, box: Floats | None) -> tuple[Indices, Floats, NDArray[np.bool_]]:
        """Return the links and the springs that hold, their ``jumps``, and which of them are springs."""
        pairs = np.vstack([self._links, self._springs])
        arms = np.subtract(positions[pairs[:, 1]], positions[pairs[:, 0]], dtype=np.float64)
        jumps, is_spring = np.zeros_like(arms), np.arange(len(pairs)) >= len(self._links)
        if box is not None and np.isfinite(arms).all():
            limit = shortest_translation(box) / 2
            long = np.linalg.norm(arms, axis=1) > limit
            jumps[long] = nearest_image(arms[long], box) - arms[long]
            jumps[long] *= np.linalg.norm(jumps[long], axis=1, keepdims=True) > limit  # the rest is rounding
        holds = ~is_spring
        holds[is_spring] = abs(np.linalg.norm((arms + jumps)[is_spring], axis=1) - self._rests) < SLACK
        return pairs[holds], jumps[holds], is_spring[holds]

    def centres(self, positions: Floats) -> Floats:
        """Return the mean position of each set of atoms that :meth:`wrapped` moves as one."""
        return means_by_label(self._labels, positions)

    def wrapped(self, positions: Floats, box: Floats | None) -> Floats:
        """Return whole molecules with their centres in the box.

        Those that a direct term ties move as one, and those that a term ties to a place stay.
        """
        if box is None:
            return positions
        shifts = np.floor(self.centres(positions) @ np.linalg.inv(box)) @ box
        shifts[self._anchored] = 0
        return positions - shifts[self._labels]

    def gathered(self, positions: Floats, box: Floats) -> Floats:
        """Return the molecules in one cell, for a new box. It does not depend on the images that they had."""
        return self.recut(self.wrapped(self.joined(positions, box), box), box)

    def recut(self, positions: Floats, box: Floats) -> Floats:
        """Move whole molecules between images, if the cell's faces part a droplet, a slab or the solutes."""
        reciprocal = np.linalg.inv(box)
        atoms, heights = positions @ reciprocal, 1 / np.linalg.norm(reciprocal, axis=0)
        centres, is_solute = self.centres(atoms), np.bincount(self._labels)[self._labels] > LARGEST_SOLVENT
        cuts = better_cuts(atoms, centres, heights)
        if is_solute.any():
            cuts = np.where(np.isnan(cuts), better_cuts(atoms[is_solute], centres, heights), cuts)
        cells = np.nan_to_num(np.floor(centres - cuts))
        cells -= np.floor(np.median(cells, axis=0))  # so that most molecules stay
        cells[self._anchored] = 0
        return positions - (cells @ box)[self._labels] if cells.any() else positions


_NO_PAIRS = np.zeros((0, 2), np.int64)


def _site_links(system: "System") -> Indices:
    sites = system._sites
    beside = sites.table["map"] == 0  # a map may put a site anywhere
    return np.column_stack([sites.indices, sites.first_parents])[beside]


def _direct_arms(table: Terms, rows: NDArray[np.bool_]) -> Indices:
    return arms_of(table.atoms[rows])


def _custom_bonds(system: "System") -> list[Indices]:
    return [term._entries for term in system._terms if term._entries.shape[1] == 2 and not term._centres]


def _anchored_atoms(system: "System") -> Indices:
    """Return the atoms that would have another energy if their molecule moved by a box vector."""
    sites = system._sites
    placed = [term for term in system._terms if not (term._formula.is_periodic() or term._is_internal())]
    mapped = [atoms[sites.table["map"] > 0] for atoms in (sites.indices, sites.first_parents)]
    return np.concatenate([*mapped, *(term._atoms_in_use() for term in placed)])


def _ties(system: "System") -> Indices:
    """Return pairs of atoms whose relative images count. An atom whose own image counts is tied to itself."""
    ties = [_direct_arms(getattr(system._bonded, name), rows) for name, rows in system._bonded.direct.items()]
    if system.particles._direct is not None:
        ties.append(system.particles._direct)
    for term in system._terms:
        ties += [arms_of(centre.atoms[None]) for centre in term._centres]
        if not term._formula.is_periodic():
            entries = term._entries.copy()
            firsts = np.array([centre.atoms[0] for centre in term._centres], np.int64)
            entries[entries < 0] = firsts[~entries[entries < 0]]
            ties.append(arms_of(np.column_stack([entries[:, 0], entries])))
    if system._solute is not None:  # its pairs with its own images are not like those inside it
        ties.append(np.column_stack([system._solute] * 2))
    return np.vstack([_NO_PAIRS, *ties])


def _groups_of_several(system: "System", labels: Indices) -> list[list[Indices]]:
    """Return the atoms of the centres of mass that have several molecules, in the rounds that gather them.

    The first round takes centres that share a molecule as one. Together those may fill the box, so the second
    takes each by itself, and the smallest last. A centre with weights of its own is OpenMM's, which takes the
    molecules in whichever images they are.
    """
    groups = [each.atoms for term in system._terms for each in term._centres if each.weights is None]
    if not (groups := [atoms for atoms in groups if np.ptp(labels[atoms])]):
        return []
    members = np.unique(np.concatenate(groups))
    united = components(len(labels), np.vstack([arms_of(labels[atoms][None]) for atoms in groups]))
    order = np.argsort(keys := united[labels[members]], kind="stable")
    unions = np.split(members[order], np.flatnonzero(np.diff(keys[order])) + 1)
    return [unions] if len(unions) == len(groups) else [unions, sorted(groups, key=len, reverse=True)]
