"""LJ-PME: the Ewald sum of −cᵢcⱼ L(r), which is the smooth part of −cᵢcⱼ/r⁶. Distances are in nm.

See Essmann et al., J. Chem. Phys. 103, 8577 (1995).
"""

import numpy as np
from scipy.special import erfcx, gammainc

from ..model import Floats, Indices, Particles
from ..model.box import reduction, volume
from ..model.settings import Settings, lj_cutoff, lj_ewald_beta, shifts_lj
from . import ewald
from .lennard_jones import POWERS, amplitudes


def roots(particles: Particles, atoms: Indices) -> Floats:
    """Return each atom's c, the root of its C6 with itself, in √(kJ nm⁶/mol)."""
    return np.sqrt(np.maximum(-amplitudes(particles, atoms, atoms)[POWERS.index(6)], 0))


def products(particles: Particles, first: Indices, second: Indices) -> Floats:
    """Return the C6 that the mesh gives each pair of atoms."""
    return roots(particles, first) * roots(particles, second)


def excluded(r: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return L and dL/dr, which take an excluded pair off the mesh. The self term is half of L at r = 0."""
    # The incomplete gamma function is 1 − exp(−x²)(1 + x² + x⁴/2), without its cancellation at small x.
    r = np.maximum(r, 1e-20)
    squares = (lj_ewald_beta(settings) * r) ** 2
    return gammainc(3, squares) / r**6, -6 * gammainc(4, squares) / r**7


def interacting(r: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return the same for a pair within the cutoff, whose own potential takes the mesh's place."""
    energy, slope = excluded(r, settings)
    if shifts_lj(settings):
        energy = energy - excluded(np.array([lj_cutoff(settings)]), settings)[0]
    return energy, slope


def reciprocal(sources: Floats, positions: Floats, box: Floats, beta: float) -> tuple[float, Floats, Floats]:
    """Return energy, forces and virial of the converged sum, with the wave of zero length."""
    cell = reduction(box) @ box
    waves = ewald.converged_waves(cell, beta)
    vectors = waves @ ewald.reciprocal_vectors(cell)
    transform, slope = fourier_transform(np.linalg.norm(vectors, axis=1), beta)
    energies, forces = ewald.weighted_waves(sources, positions, cell, waves, -transform / volume(box))
    mean_field = -fourier_transform(np.zeros(1), beta)[0][0] * sources.sum() ** 2 / (2 * volume(box))
    energy = float(energies.sum() + mean_field)
    return energy, forces, energy * np.eye(3) + (energies * slope / transform * vectors.T) @ vectors


def fourier_transform(wave_numbers: Floats, beta: float) -> tuple[Floats, Floats]:
    """Return the Fourier transform of L, in 1/nm³, and its derivative divided by the wave number."""
    b = wave_numbers / (2 * beta)
    height, shortfall = np.pi**1.5 * beta**3 / 3 * np.exp(-(b**2)), np.sqrt(np.pi) * b * erfcx(b) - 1
    return height * (1 + 2 * b**2 * shortfall), height * 1.5 * shortfall / beta**2
