"""Particles whose charges and Lennard-Jones parameters can be changed, a few atoms at a time."""

import copy

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Floats, Indices, as_floats, as_indices, as_numbers, frozen
from .errors import InputError
from .particles import Particles, pair_coefficients

EDITABLE = {"charges": "e", "sigma": "nm", "epsilon": "kJ/mol", "types": None}  # with their units


def editable_copy(particles: Particles) -> Particles:
    """Return a copy with writable arrays for each atom. Its exceptions are those of the start."""
    edited = copy.copy(particles)
    for name in EDITABLE:
        setattr(edited, name, getattr(particles, name).copy())
    return edited


def read_only_copy(edited: Particles, new_charge: NDArray[np.bool_], new_lj: NDArray[np.bool_]) -> Particles:
    """Return a read-only copy, in which scaled exceptions follow the atoms that are marked as changed."""
    particles, old = editable_copy(edited), edited.exceptions
    for name in EDITABLE:
        frozen(getattr(particles, name))
    i, j = old.pairs.T

    def following(marked: NDArray, scale: Floats, own: Floats, before: Floats) -> Floats:
        return frozen(np.where((marked[i] | marked[j]) & ~np.isnan(scale), scale * own, before))

    _, c6, c12 = pair_coefficients(edited, i, j)
    products = edited.charges[i] * edited.charges[j]
    particles.exceptions = new = copy.copy(old)
    new.charge_product = following(new_charge, old.coulomb_scale, products, old.charge_product)
    new.c6 = following(new_lj, old.lj_scale, c6, old.c6)
    new.c12 = following(new_lj, old.lj_scale, c12, old.c12)
    return particles


def checked_atoms(particles: Particles, atoms: ArrayLike) -> Indices:
    """Return distinct atoms.

    Good input passes on Python lists, which for a few atoms is several times as fast as numpy's checks.
    """
    chosen = as_numbers(atoms, "atoms").reshape(-1)
    listed = chosen.tolist()
    if chosen.dtype.kind != "i" or not listed or min(listed) < 0 or max(listed) >= len(particles):
        chosen = as_indices(chosen, "atoms", len(particles))
    if len(set(listed)) < len(listed):
        raise InputError(f"atom {np.bincount(chosen).argmax()} is given more than once; give it once")
    return chosen


def checked_changes(
    particles: Particles, atoms: ArrayLike, given: dict[str, ArrayLike | None]
) -> tuple[Indices, dict[str, NDArray]]:
    """Return distinct atoms, and copies of the new values for them by name."""
    chosen = checked_atoms(particles, atoms)
    changes, has_types = {}, particles.mixing in ("table", "expression")
    for name, values in given.items():
        if values is None:
            continue
        if name != "charges" and (name == "types") != has_types:
            instead = "types" if has_types else "sigma and epsilon"
            raise InputError(
                f"these particles have no {name}, as their mixing is {particles.mixing!r}; change {instead}"
            )
        array = as_numbers(values, name, EDITABLE[name])
        numbers = array.ravel().tolist()
        if array.shape not in ((), chosen.shape) or not abs(sum(numbers)) < np.inf:
            as_floats(array, name, chosen.shape)
        if name == "types":
            count = particles._expression.type_count if particles._expression else len(particles.c6)
            array = as_indices(array, name, count)
        elif name != "charges" and min(numbers, default=0) < 0:
            raise InputError(f"{name} holds {min(numbers)}; it must not be negative")
        changes[name] = array.copy()
    if not changes:
        raise InputError("there is nothing to change; give charges, sigma, epsilon or types")
    return chosen, changes
