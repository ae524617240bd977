"""Turning the device's flags into errors that name the atoms."""

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import Floats, Indices
from ..model.box import nearest_image
from ..model.errors import ClashError, InputError
from ..model.particles import Particles
from .constants import COORDINATE_BITS, FULLEST_CELL, LARGEST_FORCE


def unusable_position(atom: int, position: NDArray) -> InputError:
    """Return the error for a coordinate that is not finite, or too large."""
    return InputError(
        f"atom {atom} is at {position.tolist()}; coordinates must be finite and within "
        f"±{2**COORDINATE_BITS:,} nm"
    )


def crowded_cell(atoms: int) -> InputError:
    """Return the error for atoms that are too many to sort."""
    return InputError(
        f"{atoms:,} atoms fall into one cell of the search grid, which takes {FULLEST_CELL:,}; check that "
        "they do not lie on each other, and that the box is not thousands of times their size"
    )


def clash(
    particles: Particles, atoms: Indices, positions: NDArray, forces: NDArray, box: Floats | None
) -> ClashError:
    """Return the error for a force out of range, naming the atom with the largest and its nearest partner."""
    worst = int(np.argmax(np.nan_to_num(np.abs(forces), nan=np.inf, posinf=np.inf).max(axis=1)))
    atom = int(atoms[worst])
    distances = np.linalg.norm(nearest_image(positions.astype(float) - positions[worst], box), axis=1)
    excluded, excepted = (
        pairs[(pairs == atom).any(axis=1)] for pairs in (particles.exclusions, particles.exceptions.pairs)
    )
    distances[np.isin(atoms, np.setdiff1d(excluded, excepted))] = distances[worst] = np.inf
    first, second = sorted((atom, int(atoms[np.argmin(distances)])))
    return ClashError(
        f"atoms {first} and {second} are {distances.min():.3g} nm apart, and the force on atom {atom} is over "
        f"{LARGEST_FORCE:.1e} kJ/mol/nm; move them apart, minimise the structure, or exclude the pair"
    )
