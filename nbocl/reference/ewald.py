"""The reciprocal part of the Ewald sum, with no mesh: Ewald, Ann. Phys. 369, 253 (1921)."""

import numpy as np

from ..model import COULOMB, Floats, Indices
from ..model.box import reduction, volume

SMALLEST_GAUSSIAN = 1e-14
"""The sum ends where exp(−k²/4α²) falls below this."""


def reciprocal(charges: Floats, positions: Floats, box: Floats, alpha: float) -> tuple[float, Floats, Floats]:
    """Return energy, forces and virial of the converged sum, with the neutralising background."""
    cell = reduction(box) @ box
    energy, forces, virial = sum_over_waves(charges, positions, cell, alpha, converged_waves(cell, alpha))
    background = float(-COULOMB * np.pi * charges.sum() ** 2 / (2 * volume(box) * alpha**2))
    return energy + background, forces, virial + background * np.eye(3)


def reciprocal_vectors(box: Floats) -> Floats:
    """Return the rows G, in 1/nm, that turn three whole numbers n into the wave vector ``n @ G``."""
    return 2 * np.pi * np.linalg.inv(box).T


def converged_waves(box: Floats, splitting: float) -> Indices:
    """Return the waves that a converged sum needs, for a splitting parameter in 1/nm."""
    return waves_within(box, 2 * splitting * np.sqrt(-np.log(SMALLEST_GAUSSIAN)))


def waves_within(box: Floats, wave_number: float) -> Indices:
    """Return the integer triples n ≠ 0 with wave vectors up to this length in 1/nm, one of each ±n."""
    limits = (wave_number * np.linalg.norm(box, axis=1) / (2 * np.pi)).astype(int)
    waves = np.indices(2 * limits + 1).reshape(3, -1).T - limits
    waves = waves[len(waves) // 2 + 1 :]  # n = 0 is in the middle, and the first half holds each −n
    return waves[np.linalg.norm(waves @ reciprocal_vectors(box), axis=1) <= wave_number]


def sum_over_waves(
    charges: Floats, positions: Floats, box: Floats, alpha: float, waves: Indices
) -> tuple[float, Floats, Floats]:
    """Return energy, forces and virial over the given waves n, each of which stands for −n too.

    U = Σ w |S|², with w = k_e (4π/V) exp(−k²/4α²)/k² and S = Σⱼ qⱼ exp(i k·xⱼ).
    """
    vectors = waves @ reciprocal_vectors(box)
    squares = (vectors**2).sum(axis=1)
    weights = COULOMB * 4 * np.pi / volume(box) * np.exp(-squares / (4 * alpha**2)) / squares
    energies, forces = weighted_waves(charges, positions, box, waves, weights)
    virial_factors = 2 * energies * (1 / squares + 1 / (4 * alpha**2))
    return float(energies.sum()), forces, energies.sum() * np.eye(3) - (virial_factors * vectors.T) @ vectors


def weighted_waves(
    charges: Floats, positions: Floats, box: Floats, waves: Indices, weights: Floats
) -> tuple[Floats, Floats]:
    """Return each wave's energy w |S|², and the forces of them all."""
    basis = reciprocal_vectors(box)
    # exp(i k·x) is a product of one factor for each of n₁, n₂ and n₃. So within a plane of equal n₁, the sums
    # over atoms and over waves are matrix products.
    angles = positions @ basis.T
    second_numbers, rows = np.unique(waves[:, 1], return_inverse=True)
    third_numbers, columns = np.unique(waves[:, 2], return_inverse=True)
    second = np.exp(1j * np.outer(angles[:, 1], second_numbers))
    third = np.exp(1j * np.outer(angles[:, 2], third_numbers))

    energies, fractional_forces = np.zeros(len(waves)), np.zeros((len(charges), 3))
    for first_number in np.unique(waves[:, 0]):
        plane = waves[:, 0] == first_number
        first_two = (charges * np.exp(1j * first_number * angles[:, 0]))[:, None] * second
        structure_factors = (first_two.T @ third)[rows[plane], columns[plane]]
        energies[plane] = weights[plane] * abs(structure_factors) ** 2

        # Fⱼ = Σ 2 w k Im(S* qⱼ exp(i k·xⱼ)), with k = n @ basis.
        field = np.zeros((len(third_numbers), len(second_numbers)), complex)
        field[columns[plane], rows[plane]] = 2 * weights[plane] * structure_factors.conj()
        by_row = (first_two * (third @ field)).imag
        fractional_forces[:, 0] += by_row.sum(axis=1) * first_number
        fractional_forces[:, 1] += by_row @ second_numbers
        fractional_forces[:, 2] += (first_two * (third @ (third_numbers[:, None] * field))).imag.sum(axis=1)
    return energies, fractional_forces @ basis
