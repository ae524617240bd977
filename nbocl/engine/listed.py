"""Exclusions and exceptions, in the tables that the search and ``kernels/term.h`` read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import Indices
from ..model.constants import COULOMB
from ..model.particles import Particles
from ..model.settings import Settings
from .potentials import screens_exclusions

TERM = np.dtype([("atoms", np.int32, 4), ("parameters", np.float32, 4)])


@dataclass(frozen=True)
class Partners:
    """Atom n is excluded from ``partners[starts[n]:starts[n + 1]]``."""

    starts: NDArray[np.int32]
    partners: NDArray[np.int32]


@dataclass(frozen=True)
class Listed:
    """The excluded pairs between an i zone and a j zone, which may be the same, by index within the zones.

    Attributes:
        maps: The CMAP tables if the terms include bonded ones, else ``None``.
        rigid: How many terms, at the end, lie within rigid bodies and so can be left out of a step's forces.
    """

    of_i: Partners
    of_j: Partners
    terms: NDArray
    maps: NDArray[np.float32] | None = None
    rigid: int = 0


def listed_between(particles: Particles, settings: Settings, i_atoms: Indices, j_atoms: Indices) -> Listed:
    """Return the excluded pairs that have one atom in each zone."""
    pairs, exceptions = particles.exclusions, particles.exceptions
    own = np.tile(np.array([0, 0, 0, np.nan, np.nan], np.float32), (len(pairs), 1))
    rows = np.searchsorted(pair_keys(pairs), pair_keys(exceptions.pairs))
    values = COULOMB * exceptions.charge_product, 6 * exceptions.c6, 12 * exceptions.c12
    own[rows] = np.column_stack([*values, exceptions.coulomb_scale, exceptions.lj_scale])

    in_i, in_j = (_places(atoms, len(particles)) for atoms in (i_atoms, j_atoms))
    same_zone = i_atoms is j_atoms
    if not same_zone:
        pairs, own = np.vstack([pairs, pairs[:, ::-1]]), np.vstack([own, own])
    i, j = in_i[pairs[:, 0]], in_j[pairs[:, 1]]
    inside = (i >= 0) & (j >= 0)
    i, j, own = i[inside], j[inside], own[inside]

    terms = np.zeros(len(i), TERM)
    terms["atoms"][:, 0], terms["atoms"][:, 1], terms["atoms"][:, 2:] = i, j, own[:, 3:].view(np.int32)
    terms["parameters"][:, :3] = own[:, :3]
    if not screens_exclusions(settings):
        terms = terms[(np.abs(own) > 0).any(axis=1)]
    if same_zone:
        both = _partners(np.concatenate([i, j]), np.concatenate([j, i]), len(i_atoms))
        return Listed(both, both, terms)
    return Listed(_partners(i, j, len(i_atoms)), _partners(j, i, len(j_atoms)), terms)


def pair_keys(pairs: Indices) -> Indices:
    """Return one number for each pair, whichever way round it is given, that sorts as the pairs do."""
    return np.minimum(pairs[:, 0], pairs[:, 1]) << 32 | np.maximum(pairs[:, 0], pairs[:, 1])


def _places(atoms: Indices, count: int) -> NDArray[np.int32]:
    places = np.full(count, -1, np.int32)
    places[atoms] = np.arange(len(atoms))
    return places


def _partners(atoms: NDArray, partners: NDArray, count: int) -> Partners:
    starts = np.concatenate([[0], np.cumsum(np.bincount(atoms, minlength=count))])
    return Partners(starts.astype(np.int32), partners[np.argsort(atoms, kind="stable")])
