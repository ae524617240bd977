"""Molecules: which atoms belong together, how to keep them whole, and the masses of their hydrogens."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from ..model import Floats, Indices, InputError, System, nearest_image


def components(atoms: int, pairs: Indices) -> Indices:
    """Return a label for each atom, the same for those that the pairs connect."""
    return csgraph.connected_components(_graph(atoms, pairs), directed=False)[1].astype(np.int64)


class Molecules:
    """The sets of atoms that bonds, constraints and virtual sites connect."""

    def __init__(self, system: System) -> None:
        sites, atoms = system._sites, len(system.masses)
        pairs = np.vstack([_bonds(system), np.column_stack([sites.indices, sites.parents[:, 0]])])
        self._labels = components(atoms, pairs)
        _, roots, self._sizes = np.unique(self._labels, return_index=True, return_counts=True)
        # One search finds a tree in every molecule, from a made-up atom that is bonded to all their roots.
        graph = _graph(atoms + 1, np.vstack([pairs, np.column_stack([roots, np.full_like(roots, atoms)])]))
        self._parents = csgraph.breadth_first_order(graph, atoms, directed=False)[1][:atoms]
        self._parents[roots] = roots

    def joined(self, positions: Floats, box: Floats | None) -> Floats:
        """Return the positions with each atom in the image nearest the one to which it is bonded."""
        parents = self._parents
        bonds = positions - positions[parents]
        shifts = nearest_image(bonds, box) - bonds
        while (parents != parents[parents]).any():  # each pass doubles the path that has been summed
            shifts, parents = shifts + shifts[parents], parents[parents]
        return positions + shifts

    def wrapped(self, positions: Floats, box: Floats | None) -> Floats:
        """Return whole molecules, moved so that their centres are in the box."""
        if box is None:
            return positions
        centres = np.column_stack([np.bincount(self._labels, column) / self._sizes for column in positions.T])
        return positions - (np.floor(centres @ np.linalg.inv(box)) @ box)[self._labels]


def repartitioned_masses(system: System, hydrogen_mass: float) -> Floats:
    """Return the masses with each hydrogen's made up from its bonded atom's, except in rigid water."""
    masses = system.masses.copy()
    is_hydrogen = (masses > 0) & (masses < 1.2)
    if system.topology is not None:  # its hydrogens may be heavy already
        is_hydrogen |= np.array([atom.element.atomic_number == 1 for atom in system.topology.atoms]) & (
            masses > 0
        )
    rigid = system._constraints.pairs
    is_hydrogen_to_change = is_hydrogen.copy()
    is_hydrogen_to_change[rigid[is_hydrogen[rigid].all(axis=1)]] = False
    bonds = _bonds(system)
    bonds = np.vstack([bonds, bonds[:, ::-1]])
    bonds = bonds[is_hydrogen_to_change[bonds[:, 0]] & ~is_hydrogen[bonds[:, 1]]]
    hydrogens, donors = bonds[np.unique(bonds[:, 0], return_index=True)[1]].T
    np.subtract.at(masses, donors, hydrogen_mass - masses[hydrogens])
    masses[hydrogens] = hydrogen_mass
    for atom in donors[masses[donors] <= 0][:1]:
        raise InputError(
            f"a hydrogen mass of {hydrogen_mass:g} leaves atom {atom} with {masses[atom]:.3g} g/mol; lower it"
        )
    return masses


def _bonds(system: System) -> Indices:
    return np.vstack([system._bonded.bonds.atoms, system._constraints.pairs])


def _graph(atoms: int, pairs: Indices) -> coo_array:
    return coo_array((np.ones(len(pairs)), tuple(pairs.T.astype(np.int32))), shape=(atoms, atoms)).tocsr()
