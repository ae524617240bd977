"""The kinds of virtual site that GROMACS and OpenMM have, in the one form of ``sites``. Not public.

Each function makes M sites of one kind: ``indices`` has M atoms, and ``parents`` M rows. ``Sites.joined``
puts kinds together, in any order.
"""

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, as_floats, as_indices
from .errors import InputError
from .sites import PARENT, SITE, Map, Sites

GROMACS_KINDS = {
    "1": (1, 0),
    "2": (2, 1),
    "2fd": (2, 1),
    "3": (3, 2),
    "3fd": (3, 2),
    "3fad": (3, 2),
    "3out": (3, 3),
    "4fd": (4, 3),
    "4fdn": (4, 3),
}
"""How many parents and parameters each has, by its name in GROMACS's reference manual."""

WEIGHT_ROUNDING = 1e-5  # weights that sum to 1 this closely are taken to be meant to


def gromacs_sites(kind: str, indices: ArrayLike, parents: ArrayLike, parameters: ArrayLike) -> Sites:
    """Return sites of one of ``GROMACS_KINDS``, from parents i, j, k, l and a topology's parameters.

    ========  ==============  ===========================================================================
    kind      parameters      position less that of i, with rᵢⱼ = rⱼ − rᵢ
    ========  ==============  ===========================================================================
    ``1``                     0
    ``2``     a               a rᵢⱼ
    ``2fd``   d               d nm along rᵢⱼ
    ``3``     a, b            a rᵢⱼ + b rᵢₖ
    ``3fd``   a, d            d nm along rᵢⱼ + a rⱼₖ
    ``3fad``  θ, d            d nm at θ degrees from rᵢⱼ, towards rⱼₖ
    ``3out``  a, b, c         a rᵢⱼ + b rᵢₖ + c rᵢⱼ × rᵢₖ, with c in 1/nm
    ``4fd``   a, b, d         d nm along rᵢⱼ + a rⱼₖ + b rⱼₗ
    ``4fdn``  a, b, d         d nm along (a rᵢₖ − rᵢⱼ) × (b rᵢₗ − rᵢⱼ)
    ========  ==============  ===========================================================================
    """
    parent_count, parameter_count = GROMACS_KINDS[kind]
    count = np.size(indices)
    values = as_floats(parameters, f"the parameters of {kind} sites", (count, parameter_count))
    weights, local, cross = np.zeros((count, parent_count, 3)), np.zeros((count, 3)), np.zeros(count)
    origin, u, v = weights[:, 1:].transpose(2, 0, 1)  # views, with a column for each of j, k and l
    if kind in ("2", "3"):
        origin[:] = values
    elif kind in ("2fd", "3fd", "4fd"):
        u[:, 0], u[:, 1:], local[:, 0] = 1 - values[:, :-1].sum(axis=1), values[:, :-1], values[:, -1]
    elif kind == "3fad":
        angle, distance = np.radians(values[:, 0]), values[:, 1]
        u[:], v[:] = (1, 0), (-1, 1)
        local[:, 0], local[:, 1] = distance * np.cos(angle), distance * np.sin(angle)
    elif kind == "3out":
        origin[:], u[:], v[:], cross[:] = values[:, :2], (1, 0), (0, 1), values[:, 2]
    elif kind == "4fdn":
        u[:, 0], v[:, 0] = -1, -1
        u[:, 1], v[:, 2], local[:, 2] = values.T
    return _sites(indices, parents, weights, local=local, cross=cross)


def centre_sites(indices: ArrayLike, parents: ArrayLike, weights: ArrayLike) -> Sites:
    """Return GROMACS's sites of n parents. Their relative weights are 1, the masses, or the topology's."""
    relative = as_floats(weights, "the weights of virtual sites", np.shape(parents))
    totals = relative.sum(axis=1, keepdims=True)
    for site in np.asarray(indices)[totals[:, 0] == 0][:1]:
        raise InputError(f"the weights or masses of the parents of virtual site {site} sum to 0; change one")
    return average_sites(indices, parents, relative / totals)


def average_sites(indices: ArrayLike, parents: ArrayLike, weights: ArrayLike) -> Sites:
    """Return sites at Σ w r, as OpenMM's averages of two and three particles. The w need not sum to 1."""
    given = as_floats(weights, "the weights of virtual sites", np.shape(parents))
    totals = given.sum(axis=1)
    scaled = np.abs(totals - 1) > WEIGHT_ROUNDING
    maps, matrices = scaled * Map.CARTESIAN, (scaled * totals)[:, None, None] * np.eye(3)
    return _sites(indices, parents, given[:, :, None] * [1, 0, 0], map=maps, matrix=matrices)


def local_coordinates_sites(
    indices: ArrayLike, parents: ArrayLike, weights: ArrayLike, local: ArrayLike
) -> Sites:
    """Return OpenMM's sites of this name.

    Args:
        weights: M × parents × 3: for the origin, summing to 1, and for the x and y directions, summing to 0.
        local: M × 3 coordinates in that frame, in nm.
    """
    given = as_floats(weights, "the weights of virtual sites", (*np.shape(parents), 3))
    return _sites(indices, parents, given, local=as_floats(local, "local positions", (len(given), 3)))


def symmetry_sites(
    indices: ArrayLike,
    parents: ArrayLike,
    rotations: ArrayLike,
    translations: ArrayLike,
    fractional: ArrayLike,
) -> Sites:
    """Return OpenMM's sites at R r + t, for a column vector r that is in nm or, where marked, fractional."""
    count = np.size(indices)
    maps = np.where(fractional, Map.FRACTIONAL, Map.CARTESIAN)
    matrices = as_floats(rotations, "rotations", (count, 3, 3)).transpose(0, 2, 1)
    shifts = as_floats(translations, "translations", (count, 3))
    return _sites(indices, parents, np.zeros((count, 1, 3)), map=maps, matrix=matrices, translation=shifts)


def _sites(indices: ArrayLike, parents: ArrayLike, weights: Floats, **columns: ArrayLike) -> Sites:
    table, rows = np.zeros(len(weights), SITE), np.zeros(weights.shape[:2], PARENT)
    table["atom"], table["parent_count"] = as_indices(indices, "virtual sites"), weights.shape[1]
    rows["atom"] = as_indices(parents, "parents of virtual sites").reshape(rows.shape)
    rows["weights"][:, 1:] = weights[:, 1:]  # the first parent has no arm
    for name, values in columns.items():
        table[name] = values
    return Sites(table, rows.ravel())
