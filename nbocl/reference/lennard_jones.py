"""Lennard-Jones as a sum of powers, u(r) = Σ Aₚ r⁻ᵖ, and what the modifiers do to each power."""

import numpy as np

from ..model.arrays import Floats, Indices
from ..model.particles import Particles
from ..model.settings import Settings, lj_cutoff, shifts_lj

POWERS = (12, 6, 4)


def amplitudes(particles: Particles, first: Indices, second: Indices) -> Floats:
    """Return the rows Aₚ = (C12, −C6, −C4) for M pairs of atoms, in kJ nmᵖ/mol."""
    if particles.mixing == "table":
        types = particles.types[first], particles.types[second]
        return np.array([particles.c12[types], -particles.c6[types], -particles.c4[types]])
    if particles.mixing == "geometric":
        sigma = np.sqrt(particles.sigma[first] * particles.sigma[second])
    else:
        sigma = (particles.sigma[first] + particles.sigma[second]) / 2
    epsilon = np.sqrt(particles.epsilon[first] * particles.epsilon[second])
    return np.array([4 * epsilon * sigma**12, -4 * epsilon * sigma**6, np.zeros_like(sigma)])


def lennard_jones(amplitudes: Floats, r: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return u in kJ/mol and du/dr, for pairs at distances r inside the cutoff."""
    energy, slope = np.zeros_like(r), np.zeros_like(r)
    for power, amplitude in zip(POWERS, amplitudes, strict=True):
        if amplitude.any():
            removed, removed_slope = removed_by_modifier(power, r, settings)
            energy += amplitude * (r**-power - removed)
            slope += amplitude * (-power * r ** (-power - 1) - removed_slope)
    return energy, slope


def removed_by_modifier(power: int, r: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return Δₚ(r), which the modifier subtracts from r⁻ᵖ inside the cutoff, and dΔₚ/dr."""
    cutoff, start = lj_cutoff(settings), settings.switch_distance
    zero = np.zeros_like(r)
    if cutoff is not None and shifts_lj(settings):
        return zero + cutoff**-power, zero
    if cutoff is None or start is None:
        return zero, zero

    width = cutoff - start
    t = np.maximum(r - start, 0) / width
    if settings.lj_modifier == "potential-switch":
        fraction = 10 * t**3 - 15 * t**4 + 6 * t**5
        fraction_slope = 30 * t**2 * (1 - t) ** 2 / width
        r = np.maximum(r, start)  # nothing is removed below the start, even at r = 0
        return fraction * r**-power, (fraction_slope - power * fraction / r) * r**-power

    # Force switch: the force gains a t² + b t³, which brings it and its slope to zero at the cutoff.
    force = power * cutoff ** (-power - 1)
    force_slope = -(power + 1) * force * width / cutoff  # with respect to t
    a, b = force_slope - 3 * force, 2 * force - force_slope
    removed = cutoff**-power + width * (a * (t**3 - 1) / 3 + b * (t**4 - 1) / 4)
    return removed, a * t**2 + b * t**3
