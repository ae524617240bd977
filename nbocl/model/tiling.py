"""Copies of a periodic cell, side by side."""

import numpy as np
from numpy.typing import NDArray

from .arrays import Indices
from .particles import Exceptions, Particles


def cell_offsets(copies: tuple[int, ...]) -> Indices:
    """Return where each copy lies, in cell vectors, in the order in which the copies' atoms are numbered."""
    return np.indices(copies).reshape(3, -1).T


def tiled_particles(
    source: Particles, copies: tuple[int, ...], crossings: Indices | None = None
) -> Particles:
    """Return the particles of a supercell, one copy after another.

    Args:
        source: Those of one cell.
        copies: How many along each of its three vectors.
        crossings: For each of ``source.exclusions``, the cell vectors by which the second atom must be moved
            to lie beside the first. By default every pair stays within its copy.
    """
    offsets, atoms, excluded = cell_offsets(copies), len(source), source.exclusions
    if crossings is None:
        crossings = np.zeros((len(excluded), 3), np.int64)

    def values(array: NDArray) -> NDArray:
        return np.concatenate([array] * len(offsets))

    partners = np.ravel_multi_index(tuple(np.moveaxis(offsets[:, None] + crossings, 2, 0)), copies, "wrap")
    own = np.broadcast_to(np.arange(len(offsets))[:, None], partners.shape)
    pairs = excluded + atoms * np.stack([own, partners], axis=2)

    one = source.exceptions
    rows = np.searchsorted(excluded @ [atoms, 1], np.sort(one.pairs, axis=1) @ [atoms, 1])
    parameters = one.charge_product, one.c6, one.c12, one.coulomb_scale, one.lj_scale
    listed = pairs.reshape(-1, 2), Exceptions(pairs[:, rows].reshape(-1, 2), *map(values, parameters))
    charges = values(source.charges)
    if source.mixing == "table":
        return Particles.from_table(charges, values(source.types), source.c6, source.c12, source.c4, *listed)
    return Particles(charges, values(source.sigma), values(source.epsilon), source.mixing, *listed)
