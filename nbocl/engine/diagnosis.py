"""Turning the device's flags into errors that name the atoms."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..model import COULOMB, Floats, Indices, nearest_image
from ..model.bonded import Constraints
from ..model.errors import BlowUpError, ClashError, InputError, OutOfRangeError
from ..model.particles import Particles, pair_coefficients
from .constants import COORDINATE_BITS, FULLEST_CELL, LARGEST_FORCE

CLASH_DISTANCE = 0.13  # nm; shorter than any hydrogen bond
OVERFLOW_DISTANCE = 0.001  # nm; within it float32 may overflow, even for atoms that do not interact
CLASH_FORCE = 1e6  # kJ/mol/nm; a hundred times that of the tightest ion pairs


def unusable_position(atoms: Indices, positions: NDArray, kind: str = "atom") -> InputError | None:
    """Return the error for the first atom with a coordinate that is not finite, or too large, if any."""
    usable = (np.abs(positions) < 2**COORDINATE_BITS).all(axis=1)
    if usable.all():
        return None
    return InputError(
        f"{kind} {atoms[usable.argmin()]} is at {positions[usable.argmin()].tolist()}; coordinates must be "
        f"finite and within ±{2**COORDINATE_BITS:,} nm"
    )


def check_usable(atoms: Indices, positions: NDArray, kind: str = "atom") -> None:
    """Raise that error, if there is one."""
    if (error := unusable_position(atoms, positions, kind)) is not None:
        raise error


def crowded_cell(atoms: int) -> InputError:
    """Return the error for atoms that are too many to sort."""
    return InputError(
        f"{atoms:,} atoms fall into one cell of the search grid, which takes {FULLEST_CELL:,}; check that "
        "they do not lie on each other, and that the box is not thousands of times their size"
    )


def out_of_range(
    particles: Particles, atoms: Indices, positions: NDArray, forces: NDArray, box: Floats | None
) -> OutOfRangeError:
    """Return the error for a force or a sum out of range. It names a clash only if it finds one."""
    sizes = np.nan_to_num(np.abs(forces, dtype=np.float64).sum(axis=1), nan=np.inf, posinf=np.inf)
    worst = int(np.argmax(sizes))
    atom, distances = int(atoms[worst]), _distances(particles, atoms, positions, worst, box)
    partner, distance = int(atoms[distances.argmin()]), distances.min()
    if sizes[worst] > 0.9 * LARGEST_FORCE:  # a GPU cuts a force down to about the limit
        fault = f"the force on atom {atom} is over {LARGEST_FORCE:.1e} kJ/mol/nm"
    else:
        fault = "the forces or energies are too large to add up"
    if distance < CLASH_DISTANCE / 2 or _strongest_pair(particles, atom, atoms, distances) > CLASH_FORCE:
        return ClashError(
            f"atoms {min(atom, partner)} and {max(atom, partner)} are {distance:.3g} nm apart, and {fault}; "
            "move them apart, minimise the structure, or exclude the pair"
        )
    if (expression := particles._expression) is not None:
        sizes_of_pairs = expression.force_sizes(distances, (particles.types[[atom]], particles.types[atoms]))
        undefined = np.where(np.isnan(sizes_of_pairs), distances, np.inf)
        if undefined.min() < np.inf:
            return OutOfRangeError(
                f"the pair potential has no value for atoms {atom} and {atoms[undefined.argmin()]}, which "
                f"are {undefined.min():.3g} nm apart; use select(), min() or max() to keep it defined there"
            )
    if (pair := _coincident_pair(particles, atoms, positions, box)) is not None:
        return ClashError(
            f"atoms {min(pair)} and {max(pair)} are under {OVERFLOW_DISTANCE} nm apart, which is a clash "
            "even without charges or ε; move them apart, or exclude the pair"
        )
    return OutOfRangeError(
        f"{fault}{', or is not a number' * bool(sizes[worst] == np.inf)}, though atom {atom} clashes with no "
        "other; check the force field's parameters and the PME grid, and the device with 'nbocl validate'"
    )


def blow_up(particles: Particles, step: int, atom: int, positions: Floats, box: Floats | None) -> BlowUpError:
    """Return the error for an atom that a step would have thrown too far, or torn from its constraints."""
    distances = _distances(particles, np.arange(len(particles)), positions, atom, box)
    partner, distance = distances.argmin(), distances.min()
    if distance < CLASH_DISTANCE:
        cause = f"atom {partner} is only {distance:.3g} nm from it; minimise the structure first"
    else:
        cause = f"its nearest neighbour, atom {partner}, is {distance:.3g} nm away; shorten the time step"
        cause += ", or minimise the structure first" * (step < 100)
    return BlowUpError(f"the run blew up in step {step}: atom {atom} moved too fast to follow, and {cause}")


def unheld_constraint(constraints: Constraints, positions: NDArray, box: Floats | None) -> str | None:
    """Return what to say if a caller's own integrator has let a constraint go."""
    pairs, lengths = constraints
    arms = np.subtract(positions[pairs[:, 0]], positions[pairs[:, 1]], dtype=np.float64)
    distances = np.linalg.norm(nearest_image(arms, box), axis=1)
    for row in np.flatnonzero(np.abs(distances - lengths) > lengths / 2)[:1]:
        return (
            f"atoms {pairs[row, 0]} and {pairs[row, 1]} are {distances[row]:.3g} nm apart, but constrained "
            f"to {lengths[row]:.3g} nm, and no force holds a constraint; call Potential.constrain after each "
            'step, or load the system with constraints="none" and rigid_water=False'
        )
    return None


def broken_constraint(atom: int) -> InputError:
    """Return the error for starting positions that are far from their constraints."""
    return InputError(
        f"the constraints at atom {atom} cannot be met from these positions; check that the coordinates are "
        "of this topology, in the same order"
    )


def _distances(
    particles: Particles, atoms: Indices, positions: NDArray, row: int, box: Floats | None
) -> Floats:
    """Return the atoms' distances in nm from the one in this row; infinite for those that it ignores."""
    distances = np.linalg.norm(nearest_image(positions.astype(float) - positions[row], box), axis=1)
    tables = particles.exclusions, particles.exceptions.pairs
    excluded, excepted = (pairs[(pairs == atoms[row]).any(axis=1)] for pairs in tables)
    distances[np.isin(atoms, np.setdiff1d(excluded, excepted))] = distances[row] = np.inf
    return distances


def _coincident_pair(
    particles: Particles, atoms: Indices, positions: NDArray, box: Floats | None
) -> tuple[int, int] | None:
    """Return two atoms that are not excluded and lie nearly at one point, if a few tries find any."""
    wrapped = nearest_image(positions.astype(float), box)
    gaps = KDTree(wrapped).query(wrapped, [2], distance_upper_bound=OVERFLOW_DISTANCE)[0][:, 0]
    for row in np.flatnonzero(np.isfinite(gaps))[:16].tolist():
        if (distances := _distances(particles, atoms, positions, row, box)).min() < OVERFLOW_DISTANCE:
            return int(atoms[row]), int(atoms[distances.argmin()])
    return None


def _strongest_pair(particles: Particles, atom: int, others: Indices, r: Floats) -> float:
    """Return the largest bare force, in kJ/mol/nm, between an atom and others at these distances."""
    _, c6, c12 = np.abs(pair_coefficients(particles, np.full(len(others), atom), others))
    products = COULOMB * np.abs(particles.charges[atom] * particles.charges[others])
    forces = products / r**2 + 6 * c6 / r**7 + 12 * c12 / r**13
    if (expression := particles._expression) is not None:
        types = particles.types[np.full(len(others), atom)], particles.types[others]
        forces += np.nan_to_num(expression.force_sizes(r, types))
    return float(forces.max())
