"""A digest of each part of a force field, so that a message can say which parts differ.

Two readers may list the same interactions in another order, or mix Lennard-Jones parameters in another way.
So a part's digest is a sum over its interactions, and those without any energy are left out.
Checkpoints store these digests under the parts' names, so both belong to ``description.VERSION``.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Floats, Indices
from .description import describe_pair_expression, describe_term
from .digest import digest_of
from .pair_expression import MAX_TYPES
from .particles import Particles, pair_coefficients
from .sites import Sites
from .system import System

Part = tuple[int, str]
"""The number of a part's interactions or atoms, and their digest."""
Hashes = NDArray[np.uint64]

# For each table of bonded terms: its name in messages, and its columns that are force constants.
BONDED = {
    "bonds": ("bonds", slice(1, 2)),
    "urey_bradley": ("Urey-Bradley terms", slice(1, 2)),
    "angles": ("angles", slice(1, 2)),
    "periodic_torsions": ("periodic torsions", slice(2, 3)),
    "rb_torsions": ("Ryckaert-Bellemans torsions", slice(0, 6)),
    "impropers": ("impropers", slice(1, 2)),
}
ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def parts_of(system: System) -> dict[str, Part]:
    """Return the parts that a system has, by their names in messages."""
    particles, bonded, sites = system.particles, system._bonded, system._sites
    atoms, exceptions = np.arange(len(particles))[:, None], particles.exceptions
    values = np.column_stack([exceptions.charge_product, exceptions.c6, exceptions.c12])
    parts = {
        "masses": _part(atoms, system.masses),
        "charges": _part(atoms, particles.charges),
        "Lennard-Jones parameters": _lennard_jones(particles),
        "exclusions": _part(particles.exclusions),
        "1-4 pairs": _part(exceptions.pairs[values.any(axis=1)], values[values.any(axis=1)]),
        "constraints": _part(*system.constraints),
        "virtual sites": _sites(sites),
    }
    for table, (name, constants) in BONDED.items():
        rows, parameters = getattr(bonded, table)
        acts = parameters[:, constants].any(axis=1)
        parts[name] = _part(rows[acts], parameters[acts], bonded.is_direct(table)[acts])
    maps = np.array([int(digest_of(table)[:6], 16) for table in bonded.cmap_maps])
    parts["CMAP"] = _part(bonded.cmap.atoms, maps[bonded.cmap.parameters[:, 0].astype(np.int64)])
    for name in dict.fromkeys(term.name for term in system._terms):
        terms = [term for term in system._terms if term.name == name]
        digest = digest_of([describe_term(term) for term in terms])[:16]
        parts[term_part(name)] = sum(len(term._entries) for term in terms), digest
    if particles._direct is not None:
        parts["pairs without images"] = _part(particles._direct)
    if system._solute is not None:
        parts["decoupled atoms"] = _part(system._solute[:, None])
    return {name: part for name, part in parts.items() if part[0]}


def term_part(name: str) -> str:
    """Return the name of the part that holds the terms of this name."""
    return f"the term {name!r}"


def differences(before: Mapping[str, Sequence], now: Mapping[str, Sequence]) -> list[str]:
    """Name the parts that differ, with their sizes if those do too."""
    found = []
    for name in {**before, **now}:
        (size, digest), (new_size, new_digest) = (parts.get(name, (0, "")) for parts in (before, now))
        if digest != new_digest:
            found.append(name if size == new_size else f"{name} ({size} before, {new_size} now)")
    return found


def _part(atoms: Indices, *values: ArrayLike) -> Part:
    """Sum over rows of atoms and their values. A row of atoms means the same backwards."""
    forwards = np.where(atoms[:, :1] <= atoms[:, -1:], atoms, atoms[:, ::-1])
    return len(atoms), f"{_hashes(forwards, *values).sum():016x}"


def _hashes(indices: Indices, *values: ArrayLike) -> Hashes:
    """Return a number for each row. Float32 hides the last bits, in which readers differ."""
    numbers = np.column_stack([np.zeros(len(indices)), *values]) + 0.0  # adding 0 turns −0 into 0
    hashes = np.ones(len(indices), np.uint64)
    for column in (*indices.T, *numbers.astype(np.float32).view(np.uint32).T):
        hashes = (hashes + column.astype(np.uint64)) * ODD_NUMBER
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _lennard_jones(particles: Particles) -> Part:
    """Sum over all pairs of atoms, a pair of kinds at a time."""
    if particles.mixing == "expression":
        expression = describe_pair_expression(particles._expression)
        return len(particles), digest_of([particles.types, expression])[:16]
    keys = particles.types if particles.mixing == "table" else particles.sigma + 1j * particles.epsilon
    _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
    if len(examples) > MAX_TYPES and particles.mixing != "table":
        return len(particles), digest_of([particles.mixing, particles.sigma, particles.epsilon])[:16]
    weights = np.zeros(len(examples), np.uint64)
    np.add.at(weights, kinds, _hashes(np.arange(len(particles))[:, None]))
    first, second = np.indices((len(examples),) * 2).reshape(2, -1)
    coefficients: Floats = pair_coefficients(particles, examples[first], examples[second]).T
    hashes = _hashes(np.zeros((len(first), 0), np.int64), coefficients)
    return len(particles), f"{(weights[first] * weights[second] * hashes).sum():016x}"


def _sites(sites: Sites) -> Part:
    table, parents = sites.table, sites.parents
    mapped = np.column_stack([table["matrix"].reshape(-1, 9), table["translation"]]) * table["map"][:, None]
    bases = np.column_stack([sites.indices, sites.first_parents])
    own = _hashes(bases, table["cross"], table["local"], mapped)
    has_arm = (parents["atom"] != sites.first_parents[sites.owners]) & parents["weights"].any(axis=1)
    arms = _hashes(np.column_stack([sites.indices[sites.owners], parents["atom"]]), parents["weights"])
    return len(table), f"{np.concatenate([own, arms[has_arm]]).sum():016x}"
