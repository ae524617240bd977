"""Supercells: copies of a periodic cell, side by side."""

import numpy as np
from numpy.typing import NDArray

from .arrays import Indices
from .particles import Exceptions, Particles, are_direct, exception_rows, special_pairs, with_expression


def cell_offsets(copies: tuple[int, ...]) -> Indices:
    """Return where each copy lies, in cell vectors, in the order in which the copies' atoms are numbered."""
    return np.indices(copies).reshape(3, -1).T


def tiled_particles(
    source: Particles, copies: tuple[int, ...], crossings: Indices | None = None
) -> Particles:
    """Return the particles of a supercell, one copy after another.

    Args:
        source: The particles of one cell.
        copies: The number of copies along each of the cell's three vectors.
        crossings: For each of the ``special_pairs``, the cell vectors by which the second atom must be moved
            to lie beside the first. By default every pair stays within its copy.
    """
    offsets, atoms, own_pairs = cell_offsets(copies), len(source), special_pairs(source)
    is_direct = are_direct(source, own_pairs)  # such a pair takes no image, in the supercell either
    crossings = np.where(is_direct[:, None], 0, np.zeros(3, int) if crossings is None else crossings)

    def tiled(array: NDArray) -> NDArray:
        return np.concatenate([array] * len(offsets))

    partners = np.ravel_multi_index(tuple(np.moveaxis(offsets[:, None] + crossings, 2, 0)), copies, "wrap")
    origins = np.broadcast_to(np.arange(len(offsets))[:, None], partners.shape)
    pairs = own_pairs + atoms * np.stack([origins, partners], axis=2)

    own = source.exceptions
    excepted = pairs[:, exception_rows(source)].reshape(-1, 2)
    unexcluded = None if own._unexcluded is None else tiled(own._unexcluded)
    parameters = own.charge_product, own.c6, own.c12, own.coulomb_scale, own.lj_scale
    exceptions = Exceptions(excepted, *map(tiled, parameters), _unexcluded=unexcluded)
    listed = pairs[:, : len(source.exclusions)].reshape(-1, 2), exceptions
    charges = tiled(source.charges)
    if source._expression is not None:
        bare = Particles(charges, 0.0, 0.0, "geometric", *listed)
        made = with_expression(bare, source._expression, tiled(source.types))
    elif source.mixing == "table":
        made = Particles.from_table(charges, tiled(source.types), source.c6, source.c12, source.c4, *listed)
    else:
        made = Particles(charges, tiled(source.sigma), tiled(source.epsilon), source.mixing, *listed)
    made._direct = None if source._direct is None else pairs[:, is_direct].reshape(-1, 2)
    return made
