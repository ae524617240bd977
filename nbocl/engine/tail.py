"""What the Lennard-Jones cutoff leaves out of a uniform fluid. docs/physics.md has the equations."""

import math

import numpy as np
from numpy.polynomial import Polynomial
from scipy.integrate import quad

from ..model.arrays import Floats, Indices
from ..model.particles import Particles
from ..model.settings import Settings
from .potentials import POWERS, power_law

SIGNS = np.array([-1, -1, 1])  # of C4, C6 and C12 in the energy


class Tail:
    """The tail's energy and the cutoff's impulse, for any volume in nm³."""

    def __init__(self, particles: Particles, settings: Settings) -> None:
        self._by_volume = self._constant = self._impulse = 0.0
        atoms, cutoff = len(particles), settings.cutoff
        if cutoff is None or atoms == 0:
            return
        total = SIGNS * _sum_over_all_pairs(particles)
        if settings.lj_modifier == "none":
            self._impulse = 2 * math.pi / 3 * float(total @ cutoff ** (3.0 - np.array(POWERS)))
        if not settings.tail_correction:
            return
        own = SIGNS * _sum_over(particles, np.arange(atoms), np.arange(atoms))
        if settings.convention == "openmm":
            means = (total + own) / (atoms * (atoms + 1))
        else:
            excluded = SIGNS * _sum_over(particles, *particles.exclusions.T)
            pairs = atoms * (atoms - 1) - 2 * len(particles.exclusions)
            means = (total - own - 2 * excluded) / pairs * (1, 1, 0) if pairs else np.zeros(3)
            self._constant = -atoms / 2 * float(means @ [p * power_law(settings, p)[0] for p in POWERS])
        self._by_volume = atoms**2 / 2 * float(means @ [_left_out(settings, cutoff, p) for p in POWERS])

    def energy(self, volume: float) -> float:
        """In kJ/mol."""
        return self._by_volume / volume + self._constant

    def virial(self, volume: float) -> float:
        """Each diagonal element, in kJ/mol."""
        return self._by_volume / volume

    def impulse_pressure(self, volume: float) -> float:
        """In kJ/mol/nm³."""
        return self._impulse / volume**2


def _left_out(settings: Settings, cutoff: float, p: int) -> float:
    """Return the integral over all space of what the cutoff and the modifier take from 1/rᵖ."""
    start = cutoff if settings.switch_distance is None else settings.switch_distance
    width = cutoff - start
    if settings.lj_modifier == "potential-switch":
        removed = Polynomial([0, 0, 0, 10, -15, 6])
        inside = quad(lambda r: removed((r - start) / width) * r ** (2 - p), start, cutoff, epsabs=0)[0]
    else:
        shift, a, b = power_law(settings, p)
        bend = Polynomial([start, 1]) ** 2 * Polynomial([0, 0, 0, a / 3, b / 4])
        inside = p * (shift * cutoff**3 / 3 + bend.integ()(width))
    return 4 * math.pi * (inside + cutoff ** (3 - p) / (p - 3))


def _sum_over(particles: Particles, i: Indices, j: Indices) -> Floats:
    """Return C4, C6 and C12, summed over the given pairs."""
    if particles.mixing == "table":
        rows, columns = particles.types[i], particles.types[j]
        return np.array([table[rows, columns].sum() for table in (particles.c4, particles.c6, particles.c12)])
    sigma, depth = particles.sigma, 4 * np.sqrt(particles.epsilon[i] * particles.epsilon[j])
    sixth = (sigma[i] * sigma[j] if particles.mixing == "geometric" else (sigma[i] + sigma[j]) ** 2 / 4) ** 3
    return np.array([0, depth @ sixth, depth @ sixth**2])


def _sum_over_all_pairs(particles: Particles) -> Floats:
    """Return C4, C6 and C12, summed over all N² pairs, in time proportional to N."""
    if particles.mixing == "table":
        counts = np.bincount(particles.types, minlength=len(particles.c6)).astype(float)
        return np.array([counts @ table @ counts for table in (particles.c4, particles.c6, particles.c12)])
    moments, term = [], 2 * np.sqrt(particles.epsilon)
    for _ in range(13):
        moments.append(term.sum())
        term = term * particles.sigma
    if particles.mixing == "geometric":
        return np.array([0, moments[3] ** 2, moments[6] ** 2])
    binomial = [
        sum(math.comb(p, k) * moments[k] * moments[p - k] for k in range(p + 1)) / 2**p for p in (6, 12)
    ]
    return np.array([0, *binomial])
