"""Molecules: which atoms belong together, and how to make them whole. ``images`` says why that matters."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

from .arrays import Floats, Indices, unordered_pair_keys
from .bonded import Terms
from .box import nearest_image, shortest_translation
from .images import arms_of
from .system import System

# A spring counts as a bond that the box has cut only if it is short, and its nearest image is about at rest.
LONGEST_SPRING = 1.0  # nm
SLACK = 0.3  # nm
TYPICAL_BOND = 0.25  # nm; the rest length that is assumed between excluded atoms


def components(atoms: int, pairs: Indices) -> Indices:
    """Return a label for each atom, the same for those that the pairs connect."""
    return csgraph.connected_components(_graph(atoms, pairs), directed=False)[1].astype(np.int64)


class Molecules:
    """The sets of atoms that bonds, constraints and virtual sites connect.

    *Links* are taken through the nearest image at any length. *Springs* are the direct harmonic bonds, and
    the other terms' pairs of excluded atoms; they may really be longer than half the box.

    Args:
        only_needed: Leave out the molecules whose images no energy depends on.
    """

    def __init__(self, system: System, only_needed: bool = False) -> None:
        bonded, self._atoms = system._bonded, len(system.masses)
        direct, (bonds, parameters) = bonded.is_direct("bonds"), bonded.bonds
        self._links = np.vstack([bonds[~direct], system._constraints.pairs, _site_links(system)])
        tables = [(getattr(bonded, name), rows) for name, rows in bonded.direct.items() if name != "bonds"]
        others = np.vstack([_NO_PAIRS, *(_direct_arms(*table) for table in tables), *_custom_bonds(system)])
        others = others[
            np.isin(unordered_pair_keys(others), unordered_pair_keys(system.particles.exclusions))
        ]
        short = direct & (parameters[:, 0] < LONGEST_SPRING)
        self._springs = np.vstack([bonds[short], others])
        self._rests = np.concatenate([parameters[short, 0], np.full(len(others), TYPICAL_BOND)])
        ties = _ties(system)
        self._labels = components(self._atoms, np.vstack([self._links, self._springs, ties]))
        self._anchored = self._labels[_anchored_atoms(system)]
        if only_needed:
            needed = np.isin(self._labels, self._labels[ties])
            self._rests = self._rests[needed[self._springs[:, 0]]]
            self._links, self._springs = (
                pairs[needed[pairs[:, 0]]] for pairs in (self._links, self._springs)
            )

    @classmethod
    def where_needed(cls, system: System) -> "Molecules | None":
        """Return the molecules that must be whole for the energy to be right, if there are any."""
        return cls(system, only_needed=True) if len(_ties(system)) else None

    def bonded_labels(self) -> Indices:
        """Return a label for each atom, the same for those that :meth:`joined` brings together."""
        return components(self._atoms, np.vstack([self._links, self._springs]))

    def joined(self, positions: NDArray, box: Floats | None) -> NDArray:
        """Return the positions with each atom in the image nearest the one to which it is bonded."""
        if box is None:
            return positions
        pairs = np.vstack([self._links, self._springs])
        arms = np.subtract(positions[pairs[:, 0]], positions[pairs[:, 1]], dtype=np.float64)
        lengths = np.linalg.norm(arms, axis=1)
        long = (lengths > shortest_translation(box) / 2) & np.isfinite(lengths)
        nearest = lengths.copy()
        nearest[long] = np.linalg.norm(nearest_image(arms[long], box), axis=1)
        is_spring = np.arange(len(pairs)) >= len(self._links)
        holds = ~is_spring
        holds[is_spring] = np.abs(nearest[is_spring] - self._rests) < SLACK
        if not (holds & (nearest < lengths)).any() or not np.isfinite(lengths).all():
            return positions
        parents = _forest(self._atoms, pairs[holds], is_spring[holds])
        bonds = np.subtract(positions, positions[parents], dtype=np.float64)
        long = np.linalg.norm(bonds, axis=1) > shortest_translation(box) / 2
        shifts = np.zeros_like(bonds)
        shifts[long] = nearest_image(bonds[long], box) - bonds[long]
        while (parents != parents[parents]).any():  # each pass doubles the path that has been summed
            shifts, parents = shifts + shifts[parents], parents[parents]
        return positions + shifts

    def wrapped(self, positions: Floats, box: Floats | None) -> Floats:
        """Return whole molecules with their centres in the box.

        Those that a direct term ties move as one, and those that a term ties to a place stay.
        """
        if box is None:
            return positions
        sums = np.column_stack([np.bincount(self._labels, column) for column in positions.T])
        centres = sums / np.bincount(self._labels)[:, None]
        shifts = np.floor(centres @ np.linalg.inv(box)) @ box
        shifts[self._anchored] = 0
        return positions - shifts[self._labels]


_NO_PAIRS = np.zeros((0, 2), np.int64)


def _site_links(system: System) -> Indices:
    sites = system._sites
    beside = sites.table["map"] == 0  # a map may put a site anywhere
    return np.column_stack([sites.indices, sites.first_parents])[beside]


def _direct_arms(table: Terms, rows: NDArray[np.bool_]) -> Indices:
    return arms_of(table.atoms[rows])


def _custom_bonds(system: System) -> list[Indices]:
    return [term._entries for term in system._terms if term._entries.shape[1] == 2 and not term._centres]


def _anchored_atoms(system: System) -> Indices:
    """Return the atoms that would have another energy if their molecule moved by a box vector."""
    sites = system._sites
    placed = [term for term in system._terms if not (term._formula.is_periodic() or term._is_internal())]
    mapped = [atoms[sites.table["map"] > 0] for atoms in (sites.indices, sites.first_parents)]
    return np.concatenate([*mapped, *(term._atoms_in_use() for term in placed)])


def _ties(system: System) -> Indices:
    """Return pairs of atoms whose relative images count. An atom whose own image counts is tied to itself."""
    ties = [_direct_arms(getattr(system._bonded, name), rows) for name, rows in system._bonded.direct.items()]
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


def _forest(atoms: int, pairs: Indices, is_spring: NDArray[np.bool_]) -> Indices:
    """Return each atom's parent in a tree of its molecule. It takes a spring only where no link will do."""
    if is_spring.any():
        _, distinct = np.unique(unordered_pair_keys(pairs), return_index=True)
        graph = _graph(atoms, pairs[distinct], np.where(is_spring[distinct], 2.0, 1.0))
        pairs = np.transpose(csgraph.minimum_spanning_tree(graph).nonzero())
    roots = np.unique(components(atoms, pairs), return_index=True)[1]
    # One search finds a tree in every molecule, from a made-up atom that is bonded to all their roots.
    graph = _graph(atoms + 1, np.vstack([pairs, np.column_stack([roots, np.full_like(roots, atoms)])]))
    parents = csgraph.breadth_first_order(graph, atoms, directed=False)[1][:atoms]
    parents[roots] = roots
    return parents


def _graph(atoms: int, pairs: Indices, weights: Floats | None = None) -> coo_array:
    weights = np.ones(len(pairs)) if weights is None else weights
    return coo_array((weights, tuple(pairs.T.astype(np.int32))), shape=(atoms, atoms)).tocsr()
