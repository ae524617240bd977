"""Hydrogen mass repartitioning."""

from dataclasses import replace

import numpy as np

from .arrays import Floats, Indices, frozen
from .errors import InputError
from .graphs import components
from .system import System


def repartitioned_masses(system: System, hydrogen_mass: float) -> Floats:
    """Return the masses with each hydrogen's made up from its bonded atom's, except in rigid water."""
    masses = system.masses.copy()
    is_hydrogen, has_mass = masses < 1.2, masses > 0
    if system.topology is not None:  # its hydrogens may be heavy already
        is_hydrogen |= np.array([atom.element.atomic_number == 1 for atom in system.topology.atoms])
    is_hydrogen &= has_mass
    rigid, bonds = system.constraints.pairs, _bonds(system)
    labels = components(len(masses), bonds)
    is_small = np.bincount(labels, has_mass)[labels] <= 3
    is_hydrogen_to_change = is_hydrogen.copy()
    is_hydrogen_to_change[rigid[(is_hydrogen & is_small)[rigid].all(axis=1)]] = False
    bonds = bonds[is_hydrogen_to_change[bonds[:, 0]] & (~is_hydrogen & has_mass)[bonds[:, 1]]]
    hydrogens, donors = bonds[np.unique(bonds[:, 0], return_index=True)[1]].T
    np.subtract.at(masses, donors, hydrogen_mass - masses[hydrogens])
    masses[hydrogens] = hydrogen_mass
    for atom in donors[masses[donors] <= 0][:1]:
        raise InputError(
            f"a hydrogen mass of {hydrogen_mass:g} leaves atom {atom} with {masses[atom]:.3g} g/mol; lower it"
        )
    return masses


def with_lightest_scaled(system: System, factor: float) -> System:
    """Return the system with the masses that GROMACS's ``mass-repartition-factor`` gives it.

    Every atom gets at least ``factor`` times the least mass, from the one atom to which it is bonded. That
    includes the hydrogens of rigid water. A light atom without a bond keeps its mass.
    """
    masses = system.masses.copy()
    least = factor * masses[masses > 0].min()
    is_light = (masses > 0) & (masses < least)
    bonds = np.unique(_bonds(system), axis=0)
    # A distance between two light atoms, as in rigid water, is no chemical bond.
    light, donors = bonds[is_light[bonds[:, 0]] & ~is_light[bonds[:, 1]]].T
    for atom in light[1:][np.diff(light) == 0][:1]:
        raise InputError(
            f"mass-repartition-factor would raise the mass of atom {atom}, which has several bonds to take "
            "it from; lower the factor, or give --hydrogen-mass in its place"
        )
    np.subtract.at(masses, donors, least - masses[light])
    masses[light] = least
    for atom in donors[masses[donors] < least][:1]:
        raise InputError(
            f"mass-repartition-factor leaves atom {atom} with {masses[atom]:.3g} g/mol, under the "
            f"{least:.3g} of the atoms that took its mass; lower the factor"
        )
    return replace(system, masses=frozen(masses))


def _bonds(system: System) -> Indices:
    """Return the bonded and the constrained pairs, and then all of them backwards."""
    custom = [term._entries for term in system._terms if term.name.endswith("bond") and not term._centres]
    pairs = [system._bonded.bonds.atoms, system.constraints.pairs, *custom]
    bonds = np.vstack([each for each in pairs if each.shape[1] == 2])
    return np.vstack([bonds, bonds[:, ::-1]])
