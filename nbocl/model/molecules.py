"""Molecules: which atoms belong together, and how to make them whole. ``images`` says why that matters."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Indices, are_among
from .box import nearest_image, reduction, shortest_translation
from .gaps import better_cuts
from .gathering import Claim, Gathering
from .graphs import components, joining_shifts, means_by_label
from .images import arms_of
from .term import Term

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
        self._links = np.vstack([bonds[~direct], system.constraints.pairs, _site_links(system)])
        arms = [pairs for name, pairs in _direct_arms(system).items() if name != "bonds"]
        others = np.vstack([_NO_PAIRS, *arms, *_custom_bonds(system)])
        others = others[are_among(others, system.particles.exclusions)]
        short = direct & (parameters[:, 0] < LONGEST_SPRING)
        self._springs = np.vstack([bonds[short], others])
        self._rests = np.concatenate([parameters[short, 0], np.full(len(others), TYPICAL_BOND)])
        self._bonded_labels = labels = components(self._atoms, np.vstack([self._links, self._springs]))
        groups, ties, anchors = _groups(system), _ties(system), _anchors(system)
        of_several = [group for group in groups if np.ptp(labels[group.atoms])]
        self._gathering = Gathering(labels, of_several, ties, anchors) if of_several else None
        tied = np.vstack([_NO_PAIRS, *(tie.atoms for tie in ties), *(arms_of(g.atoms[None]) for g in groups)])
        self._labels = components(self._atoms, np.vstack([self._links, self._springs, tied]))
        # Some energy depends on these atoms' images, or on those of atoms that are joined to them.
        self.is_needed = needed = np.isin(self._labels, self._labels[tied])
        self._anchored = self._labels[np.concatenate([anchor.atoms for anchor in anchors])]
        if only_needed:
            kept = needed[self._springs[:, 0]]
            self._springs, self._rests = self._springs[kept], self._rests[kept]
            self._links = self._links[needed[self._links[:, 0]]]

    @classmethod
    def where_needed(cls, system: "System") -> "Molecules | None":
        """Return the molecules that must be whole for the energy to be right, if there are any."""
        is_needed = any(len(claim.atoms) for claim in _groups(system) + _ties(system))
        return cls(system, only_needed=True) if is_needed else None

    def bonded_labels(self) -> Indices:
        """Return a label for each atom, the same for those that :meth:`whole` brings together."""
        return self._bonded_labels

    def joined(self, positions: NDArray, box: Floats | None) -> NDArray:
        """Return the positions with whole molecules, and with the molecules of each centre in one piece."""
        positions = self.whole(positions, box)
        return positions + self.gathering_shifts(positions, box) if self._gathering else positions

    def gathering_shifts(self, positions: NDArray, box: Floats | None) -> Floats:
        """Return a box vector for each atom of whole molecules, which puts each centre's in one piece."""
        if box is None or self._gathering is None or not np.isfinite(positions).all():
            return np.zeros(positions.shape)
        return self._gathering.shifts(positions, reduction(box) @ box)

    def whole(self, positions: NDArray, box: Floats | None) -> NDArray:
        """Return the positions with each atom in the image nearest the one to which it is bonded."""
        pairs, jumps, is_spring = self._bonds_in(positions, box)
        if not jumps.any():
            return positions
        costs = np.where(is_spring, 2.0, 1.0) if is_spring.any() else None
        return positions + joining_shifts(self._atoms, pairs, jumps, costs)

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


def _direct_arms(system: "System") -> dict[str, Indices]:
    """Return the neighbours in the direct rows of each table of bonded terms."""
    bonded = system._bonded
    return {name: arms_of(getattr(bonded, name).atoms[rows]) for name, rows in bonded.direct.items()}


def _custom_bonds(system: "System") -> list[Indices]:
    return [term._entries for term in system._terms if term._entries.shape[1] == 2 and not term._centres]


def _groups(system: "System") -> list[Claim]:
    """Return the centres to gather. One with weights of its own is OpenMM's, and takes atoms as they lie."""
    centres = ((term, centre) for term in system._terms for centre in term._centres)
    return [_claim(term, centre.atoms) for term, centre in centres if centre.weights is None]


def _ties(system: "System") -> list[Claim]:
    """Return pairs of atoms whose relative images count. An atom whose own image counts is tied to itself."""
    ties = [Claim(f"the {name} that are not periodic", arms) for name, arms in _direct_arms(system).items()]
    if system.particles._direct is not None:
        ties.append(Claim("the exceptions that are not periodic", system.particles._direct))
    for term in system._terms:
        weighted = [centre for centre in term._centres if centre.weights is not None]
        ties += [_claim(term, arms_of(centre.atoms[None])) for centre in weighted]
        if not term._formula.is_periodic():
            rows = _rows_of_atoms(term)
            ties.append(_claim(term, arms_of(np.column_stack([rows[:, 0], rows]))))
    if system._solute is not None:  # its pairs with its own images are not like those inside it
        ties.append(Claim("the solute", np.column_stack([system._solute] * 2)))
    return ties


def _anchors(system: "System") -> list[Claim]:
    """Return the atoms that would have another energy if they moved by a box vector with all tied to them."""
    sites = system._sites
    mapped = np.column_stack([sites.indices, sites.first_parents])[sites.table["map"] > 0]
    placed = [term for term in system._terms if not (term._formula.is_periodic() or term._is_internal())]
    anchors = [_claim(term, _rows_of_atoms(term)[:, 0]) for term in placed]
    return [*anchors, Claim("the virtual sites that are placed from the origin", mapped.ravel())]


def _rows_of_atoms(term: Term) -> Indices:
    """Return a term's rows with each centre's lowest atom in its place. A centre is in that atom's image."""
    rows = term._entries.copy()
    rows[rows < 0] = np.array([centre.atoms.min() for centre in term._centres], np.int64)[~rows[rows < 0]]
    return rows


def _claim(term: Term, atoms: Indices) -> Claim:
    return Claim(f"the term {term.name!r}", atoms)
