"""Hydrogen mass repartitioning."""

import numpy as np

from .arrays import Floats, Indices
from .errors import InputError
from .molecules import components
from .system import System


def repartitioned_masses(system: System, hydrogen_mass: float) -> Floats:
    """Return the masses with each hydrogen's made up from its bonded atom's, except in rigid water."""
    masses = system.masses.copy()
    is_hydrogen = (masses > 0) & (masses < 1.2)
    if system.topology is not None:  # its hydrogens may be heavy already
        is_hydrogen |= np.array([atom.element.atomic_number == 1 for atom in system.topology.atoms]) & (
            masses > 0
        )
    rigid = system._constraints.pairs
    labels = components(len(masses), _bonds(system))
    is_small = np.bincount(labels, masses > 0)[labels] <= 3
    is_hydrogen_to_change = is_hydrogen.copy()
    is_hydrogen_to_change[rigid[(is_hydrogen & is_small)[rigid].all(axis=1)]] = False
    bonds = _bonds(system)
    bonds = np.vstack([bonds, bonds[:, ::-1]])
    bonds = bonds[is_hydrogen_to_change[bonds[:, 0]] & (~is_hydrogen & (masses > 0))[bonds[:, 1]]]
    hydrogens, donors = bonds[np.unique(bonds[:, 0], return_index=True)[1]].T
    np.subtract.at(masses, donors, hydrogen_mass - masses[hydrogens])
    masses[hydrogens] = hydrogen_mass
    for atom in donors[masses[donors] <= 0][:1]:
        raise InputError(
            f"a hydrogen mass of {hydrogen_mass:g} leaves atom {atom} with {masses[atom]:.3g} g/mol; lower it"
        )
    return masses


def _bonds(system: System) -> Indices:
    custom = [term._entries for term in system._terms if term.name.endswith("bond") and not term._centres]
    pairs = [system._bonded.bonds.atoms, system._constraints.pairs, *custom]
    return np.vstack([each for each in pairs if each.shape[1] == 2])
