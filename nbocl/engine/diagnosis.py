"""Turning the device's flags into errors that name the atoms."""

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import Floats, Indices
from ..model.box import nearest_image
from ..model.errors import BlowUpError, ClashError, InputError
from ..model.particles import Particles
from .constants import COORDINATE_BITS, FULLEST_CELL, LARGEST_FORCE

CLASH_DISTANCE = 0.13  # nm; shorter than any hydrogen bond


def unusable_position(atom: int, position: NDArray) -> InputError:
    """Return the error for a coordinate that is not finite, or too large."""
    return InputError(
        f"atom {atom} is at {position.tolist()}; coordinates must be finite and within "
        f"±{2**COORDINATE_BITS:,} nm"
    )


def check_usable(atoms: Indices, positions: NDArray) -> None:
    """Raise for the first atom with a coordinate that is not finite, or too large."""
    usable = (np.abs(positions) < 2**COORDINATE_BITS).all(axis=1)
    if not usable.all():
        raise unusable_position(int(atoms[usable.argmin()]), positions[usable.argmin()])


def crowded_cell(atoms: int) -> InputError:
    """Return the error for atoms that are too many to sort."""
    return InputError(
        f"{atoms:,} atoms fall into one cell of the search grid, which takes {FULLEST_CELL:,}; check that "
        "they do not lie on each other, and that the box is not thousands of times their size"
    )


def clash(
    particles: Particles, atoms: Indices, positions: NDArray, forces: NDArray, box: Floats | None
) -> ClashError:
    """Return the error for a force or a sum out of range, naming the atom that is pushed hardest."""
    sizes = np.nan_to_num(np.abs(forces, dtype=np.float64).sum(axis=1), nan=np.inf, posinf=np.inf)
    worst = int(np.argmax(sizes))
    atom = int(atoms[worst])
    partner, distance = _nearest_partner(particles, atoms, positions, worst, box)
    first, second = sorted((atom, partner))
    if sizes[worst] > 0.9 * LARGEST_FORCE:  # a GPU cuts a force down to about the limit
        fault = f"the force on atom {atom} is over {LARGEST_FORCE:.1e} kJ/mol/nm"
    else:
        fault = "the forces or energies are too large to add up"
    return ClashError(
        f"atoms {first} and {second} are {distance:.3g} nm apart, and {fault}; move them apart, minimise the "
        "structure, or exclude the pair"
    )


def blow_up(particles: Particles, step: int, atom: int, positions: Floats, box: Floats | None) -> BlowUpError:
    """Return the error for an atom that a step would have thrown too far, or torn from its constraints."""
    partner, distance = _nearest_partner(particles, np.arange(len(particles)), positions, atom, box)
    if distance < CLASH_DISTANCE:
        cause = f"atom {partner} is only {distance:.3g} nm from it; minimise the structure first"
    else:
        cause = f"its nearest neighbour, atom {partner}, is {distance:.3g} nm away; shorten the time step"
        cause += ", or minimise the structure first" * (step < 100)
    return BlowUpError(f"the run blew up in step {step}: atom {atom} moved too fast to follow, and {cause}")


def broken_constraint(atom: int) -> InputError:
    """Return the error for starting positions that are far from their constraints."""
    return InputError(
        f"the constraints at atom {atom} cannot be met from these positions; check that the coordinates are "
        "of this topology, in the same order"
    )


def _nearest_partner(
    particles: Particles, atoms: Indices, positions: NDArray, row: int, box: Floats | None
) -> tuple[int, float]:
    """Return the nearest atom that interacts with the one in this row, and its distance in nm."""
    distances = np.linalg.norm(nearest_image(positions.astype(float) - positions[row], box), axis=1)
    excluded, excepted = (
        pairs[(pairs == atoms[row]).any(axis=1)]
        for pairs in (particles.exclusions, particles.exceptions.pairs)
    )
    distances[np.isin(atoms, np.setdiff1d(excluded, excepted))] = distances[row] = np.inf
    return int(atoms[np.argmin(distances)]), float(distances.min())
