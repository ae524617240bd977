"""The reciprocal part of the Ewald sum, wave by wave, with no mesh."""

import numpy as np

from ..model.arrays import Floats, Indices
from ..model.box import reduction, volume
from ..model.constants import COULOMB

SMALLEST_GAUSSIAN = 1e-14
"""The sum ends where exp(−k²/4α²) falls below this."""


def reciprocal(charges: Floats, positions: Floats, box: Floats, alpha: float) -> tuple[float, Floats, Floats]:
    """Return energy, forces and virial of the converged sum, with the background of a net charge."""
    cell = reduction(box) @ box
    waves = waves_within(cell, 2 * alpha * np.sqrt(-np.log(SMALLEST_GAUSSIAN)))
    energy, forces, virial = sum_over_waves(charges, positions, cell, alpha, waves)
    background = float(-COULOMB * np.pi * charges.sum() ** 2 / (2 * volume(box) * alpha**2))
    return energy + background, forces, virial + background * np.eye(3)


def pair_potentials(positions: Floats, box: Floats, alpha: float) -> Floats:
    """Return the N × N potentials, in 1/nm, that the waves and the background give between unit charges."""
    cell = reduction(box) @ box
    vectors = waves_within(cell, 2 * alpha * np.sqrt(-np.log(SMALLEST_GAUSSIAN))) @ reciprocal_vectors(cell)
    squares, angles = (vectors**2).sum(axis=1), positions @ vectors.T
    weights = 8 * np.pi * np.exp(-squares / (4 * alpha**2)) / squares
    cosines, sines = np.cos(angles), np.sin(angles)
    return (cosines * weights @ cosines.T + sines * weights @ sines.T - np.pi / alpha**2) / volume(box)


def reciprocal_vectors(box: Floats) -> Floats:
    """Return the rows G, in 1/nm, that turn three whole numbers n into the wave vector ``n @ G``."""
    return 2 * np.pi * np.linalg.inv(box).T


def waves_within(box: Floats, wave_number: float) -> Indices:
    """Return one of each pair ±n ≠ 0 whose wave vector is no longer than the given one, in 1/nm."""
    limits = (wave_number * np.linalg.norm(box, axis=1) / (2 * np.pi)).astype(int)
    waves = np.indices(2 * limits + 1).reshape(3, -1).T - limits
    waves = waves[len(waves) // 2 + 1 :]  # in this order, −n mirrors n about the 0 in the middle
    return waves[np.linalg.norm(waves @ reciprocal_vectors(box), axis=1) <= wave_number]


def sum_over_waves(
    charges: Floats, positions: Floats, box: Floats, alpha: float, waves: Indices
) -> tuple[float, Floats, Floats]:
    """Return energy, forces and virial over the given waves n, each of which stands for −n too.

    U = Σ w |S|², with w = k_e (4π/V) exp(−k²/4α²)/k² and S = Σⱼ qⱼ exp(i k·xⱼ).
    """
    basis = reciprocal_vectors(box)
    vectors = waves @ basis
    squares = (vectors**2).sum(axis=1)
    weights = COULOMB * 4 * np.pi / volume(box) * np.exp(-squares / (4 * alpha**2)) / squares

    # exp(i k·x) is a product of one factor for each of n₁, n₂ and n₃. So within a plane of equal n₁, the sums
    # over atoms and over waves are matrix products.
    angles = positions @ basis.T
    second_numbers, rows = np.unique(waves[:, 1], return_inverse=True)
    third_numbers, columns = np.unique(waves[:, 2], return_inverse=True)
    second = np.exp(1j * np.outer(angles[:, 1], second_numbers))
    third = np.exp(1j * np.outer(angles[:, 2], third_numbers))

    energies, pull = np.zeros(len(waves)), np.zeros((len(charges), 3))
    for first_number in np.unique(waves[:, 0]):
        plane = waves[:, 0] == first_number
        first_two = (charges * np.exp(1j * first_number * angles[:, 0]))[:, None] * second
        structure = (first_two.T @ third)[rows[plane], columns[plane]]
        energies[plane] = weights[plane] * abs(structure) ** 2

        # Fⱼ = Σ 2 w k Im(S* qⱼ exp(i k·xⱼ)), with k = n @ basis.
        field = np.zeros((len(third_numbers), len(second_numbers)), complex)
        field[columns[plane], rows[plane]] = 2 * weights[plane] * structure.conj()
        by_row = (first_two * (third @ field)).imag
        pull[:, 0] += by_row.sum(axis=1) * first_number
        pull[:, 1] += by_row @ second_numbers
        pull[:, 2] += (first_two * (third @ (third_numbers[:, None] * field))).imag.sum(axis=1)

    stretch = 2 * energies * (1 / squares + 1 / (4 * alpha**2))
    virial = energies.sum() * np.eye(3) - (stretch * vectors.T) @ vectors
    return float(energies.sum()), pull @ basis, virial
