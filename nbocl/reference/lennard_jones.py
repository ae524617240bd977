"""Lennard-Jones as a sum of powers, u(r) = Σ Aₚ r⁻ᵖ, and what its modifiers do to any potential."""

from collections.abc import Callable

import numpy as np

from ..model import Floats, Indices, Particles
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
    """Return :func:`removed_from` for the potential r⁻ᵖ."""
    factors = 1, -power, power * (power + 1)
    return removed_from(lambda n, x: factors[n] * x ** (-power - n), r, settings)


def removed_from(u: Callable[[int, Floats], Floats], r: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return Δ(r), which the modifier subtracts from a potential inside the cutoff, and dΔ/dr.

    Args:
        u: Returns the potential's n-th derivative at some distances, for n up to 2.
    """
    cutoff, start = lj_cutoff(settings), settings.switch_distance
    zero, at_cutoff = np.zeros_like(r), np.array(cutoff)
    if shifts_lj(settings):
        return zero + u(0, at_cutoff), zero
    if cutoff is None or start is None:
        return zero, zero

    width = cutoff - start
    r = np.maximum(r, start)  # the switch is flat below its start, and u may be infinite at r = 0
    t = (r - start) / width
    if settings.lj_modifier == "potential-switch":
        energy, off, off_slope = u(0, r), 10 * t**3 - 15 * t**4 + 6 * t**5, 30 * t**2 * (1 - t) ** 2 / width
        return off * energy, off * u(1, r) + off_slope * energy

    # Force switch: the force gains a t² + b t³, which brings it and its slope to zero at the cutoff.
    energy, slope, curvature = (u(n, at_cutoff) for n in range(3))
    a, b = 3 * slope - width * curvature, width * curvature - 2 * slope
    return energy + width * (a * (t**3 - 1) / 3 + b * (t**4 - 1) / 4), a * t**2 + b * t**3
