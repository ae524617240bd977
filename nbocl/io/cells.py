"""Boxes, from the ways in which files state them."""

import numpy as np
from numpy.typing import ArrayLike

from ..model import Floats, InputError, without_unit
from ..model.box import as_box
from .units import ANGSTROM

OPENMM_DEFAULT_BOX = 2.0 * np.eye(3)  # nm; a State has it if its System was given no box


def stated_box(vectors: ArrayLike | None) -> Floats | None:
    """Return a file's box, or None for the two ways of writing that there is none: zeros, and a 1 Å cube."""
    if vectors is None:
        return None
    given = np.array(without_unit(vectors, "box", "nm"), np.float64)
    if not given.any() or np.allclose(given, 0.1 * np.eye(3), atol=1e-6):
        return None
    return as_box(given)


def cell_vectors(lengths: ArrayLike, angles: ArrayLike) -> Floats:
    """Return the vectors of a cell, the first along x and the second in xy, from its angles in degrees."""
    alpha, beta, gamma = np.cos(np.radians(np.array(angles, np.float64))).round(15)
    try:
        directions = np.linalg.cholesky([[1, gamma, beta], [gamma, 1, alpha], [beta, alpha, 1]])
    except np.linalg.LinAlgError as error:
        given = np.asarray(angles).tolist()
        raise InputError(f"no box has the angles {given}; give them in degrees") from error
    return np.array(lengths, np.float64)[:, None] * directions


def cell_box(lengths: ArrayLike | None, angles: ArrayLike) -> Floats | None:
    """Return the box in nm of a cell given in Å and degrees, if it is one."""
    if lengths is None or not np.any(lengths):
        return None
    return stated_box(cell_vectors(ANGSTROM * np.asarray(lengths, np.float64), angles))


def compact_box(lengths: ArrayLike, angles: ArrayLike) -> Floats | None:
    """Return the same lattice as ``cell_box``, with no vector leaning over more than half an earlier one."""
    box = cell_box(lengths, angles) if np.all(lengths) else None
    return None if box is None else as_box(least_skewed(box))


def least_skewed(box: Floats, slack: float = 0.0) -> Floats:
    """Return the same lattice with no element below the diagonal over half its column's diagonal one.

    Args:
        box: Lower triangular.
        slack: How far a ratio may exceed the half and stay. Without any, the result passes OpenMM's test,
            which has no tolerance.
    """
    box = box.copy()
    for row, column in ((2, 1), (2, 0), (1, 0)):
        length = box[column, column]
        if abs(box[row, column]) > (0.5 + slack) * length:
            steps = np.sign(box[row, column]) * np.floor(abs(box[row, column]) / length + 0.5)
            box[row] -= steps * box[column]
            box[row, column] = np.clip(box[row, column], -length / 2, length / 2)  # against rounding
    return box
