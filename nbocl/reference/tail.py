"""The tail (dispersion) correction: the LJ energy that the cutoff and modifier omit, in a uniform fluid.

See Shirts, Mobley, Chodera and Pande, J. Phys. Chem. B 111, 13052 (2007).
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from ..model import Floats, Indices, Particles, volume
from ..model.settings import Settings, has_tail, lj_cutoff
from . import expression
from .lennard_jones import POWERS, amplitudes, removed_by_modifier
from .van_der_waals import pair_energies

OfPairs = Callable[[Indices, Indices], Floats]
"""Takes the first and the second atoms of M pairs, and returns rows of M values."""


def tail(particles: Particles, settings: Settings, box: Floats) -> tuple[float, Floats]:
    """Return the tail correction's energy and virial, in kJ/mol."""
    mean_omitted = _omitted_by_powers if particles._expression is None else _omitted_by_expression
    atoms, (integral, at_zero) = len(particles), mean_omitted(particles, settings)
    energy = float(atoms**2 / (2 * volume(box)) * integral)
    virial = energy * np.eye(3)  # the energy goes as 1/V
    if settings.convention == "gromacs":
        # The integral counts N neighbours for each atom. One of them is the atom itself, so take it out.
        energy -= float(atoms / 2 * at_zero)
    return energy, virial


def impulse_pressure(particles: Particles, settings: Settings, box: Floats) -> float:
    """Return the pressure of pairs crossing the cutoff, (2π/3) ρ² rc³ ⟨u(rc)⟩, in kJ/mol/nm³.

    The mean is over all N² pairs. With any modifier u is zero at the cutoff, and so is this pressure.
    """
    if particles._expression is not None:
        return expression.impulse_pressure(particles, settings, box)
    cutoff = lj_cutoff(settings)
    if cutoff is None or settings.lj_modifier != "none":
        return 0.0

    def at_cutoff(first: Indices, second: Indices) -> Floats:
        r = np.full(len(first), np.nextafter(cutoff, 0))
        return pair_energies(particles, settings, first, second, r)[0]

    return float(2 * np.pi / 3 * cutoff**3 * _sum_over_all_pairs(particles, at_cutoff) / volume(box) ** 2)


def missing_integral(power: int, settings: Settings) -> float:
    """Return the integral over all space of the part of r⁻ᵖ that the pair sum omits, in nm³⁻ᵖ."""
    cutoff = lj_cutoff(settings)
    assert cutoff is not None

    def shell(r: float) -> float:
        return r**2 * removed_by_modifier(power, np.array([r]), settings)[0][0]

    kinks = [settings.switch_distance or 0]
    inside, _ = scipy.integrate.quad(shell, 0, cutoff, points=kinks, epsabs=0, epsrel=1e-12)
    beyond = cutoff ** (3 - power) / (power - 3)
    return 4 * np.pi * (inside + beyond)


def _omitted_by_powers(particles: Particles, settings: Settings) -> Floats:
    """Return the means over pairs of the volume integral of what the pair sum omits, and of that at r = 0."""
    means = _mean(particles, settings, partial(amplitudes, particles))
    if settings.convention == "gromacs":
        means[POWERS.index(12)] = 0  # DispCorr = EnerPres leaves out the repulsion
    at_zero = [removed_by_modifier(power, np.zeros(1), settings)[0][0] for power in POWERS]
    return np.array([[missing_integral(power, settings) for power in POWERS], at_zero]) @ means


def _omitted_by_expression(particles: Particles, settings: Settings) -> Floats:
    """Return the same for a pair potential that is given as an expression."""
    assert particles._expression is not None
    means = np.zeros(2)
    for summand in particles._expression.summands:
        if has_tail(own := summand.settings(settings)):
            parts = np.array(expression.missing_parts(particles._expression, summand, own))
            means += _mean(particles, own, partial(_looked_up, parts, particles.types), summand.self_pairs)
    return means


def _looked_up(tables: Floats, types: Indices, first: Indices, second: Indices) -> Floats:
    return tables[:, types[first], types[second]]


def _mean(particles: Particles, settings: Settings, values: OfPairs, self_pairs: bool = True) -> Floats:
    """Return the mean of some values, over the pairs that the convention's engine averages over."""
    atoms, indices = len(particles), np.arange(len(particles))
    with_itself = values(indices, indices).sum(axis=1)
    distinct = (_sum_over_all_pairs(particles, values) - with_itself) / 2
    if settings.convention == "openmm":
        total, count = distinct + self_pairs * with_itself, atoms * (atoms + 1) // 2
    else:
        total = distinct - values(*particles.exclusions.T).sum(axis=1)
        count = atoms * (atoms - 1) // 2 - len(particles.exclusions)
    return total / count if count else np.zeros_like(total)


def _sum_over_all_pairs(particles: Particles, values: OfPairs) -> Floats:
    """Return the sum of some values over all N² pairs, visiting each kind of atom once."""
    kinds = particles.types if len(particles.types) else particles.sigma + 1j * particles.epsilon
    _, examples, counts = np.unique(kinds, return_index=True, return_counts=True)
    rows = [values(np.full_like(examples, example), examples) @ counts for example in examples]
    return np.dot(counts, rows)
