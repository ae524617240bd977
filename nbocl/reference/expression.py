"""A pair potential given as an expression: what the modifiers do to it, and its tail correction."""

import functools

import numpy as np
import scipy

from ..expressions.derivatives import derivative
from ..model.arrays import Floats, Indices
from ..model.box import volume
from ..model.pair_expression import PairExpression, Summand
from ..model.particles import Particles
from ..model.settings import Settings, has_tail, lj_cutoff

Types = tuple[Indices, Indices]


def pair_energies(
    expression: PairExpression, settings: Settings, types: Types, r: Floats
) -> tuple[Floats, Floats]:
    """Return u in kJ/mol and du/dr, for pairs of these types at the distances r."""
    total = np.zeros((2, len(r)))
    for summand in expression.summands:
        own = summand.settings(settings)
        whole = np.array(expression.evaluate([summand.energy, derivative(summand.energy, "r")], r, types))
        modified = whole - _removed_by_modifier(expression, summand, own, types, r)
        total += np.where(r < (lj_cutoff(own) or np.inf), modified, 0)
    return total[0], total[1]


def tail(particles: Particles, settings: Settings, box: Floats) -> tuple[float, Floats]:
    """Return the tail correction's energy and virial, in kJ/mol."""
    expression, atoms, by_volume, constant = particles._expression, len(particles), 0.0, 0.0
    assert expression is not None
    for summand in expression.summands:
        if has_tail(own := summand.settings(settings)):
            shares = _pair_shares(particles, settings.convention, summand.self_pairs)
            integral, at_zero = missing_parts(expression, summand, own)
            by_volume += atoms**2 / (2 * volume(box)) * np.vdot(shares, integral)
            constant -= atoms / 2 * np.vdot(shares, at_zero) if settings.convention == "gromacs" else 0
    return float(by_volume + constant), by_volume * np.eye(3)


def impulse_pressure(particles: Particles, settings: Settings, box: Floats) -> float:
    """Return the pressure of pairs that cross a cutoff, in kJ/mol/nm³."""
    expression, pressure = particles._expression, 0.0
    assert expression is not None
    densities = np.bincount(particles.types, minlength=expression.type_count) / volume(box)
    for summand in expression.summands:
        own = summand.settings(settings)
        if (cutoff := lj_cutoff(own)) and own.lj_modifier == "none":
            (jumps,) = expression.evaluate([summand.energy], cutoff)
            pressure += 2 * np.pi / 3 * cutoff**3 * float(densities @ jumps @ densities)
    return pressure


@functools.lru_cache(maxsize=8)
def missing_parts(expression: PairExpression, summand: Summand, settings: Settings) -> tuple[Floats, Floats]:
    """Return, as types × types, the volume integral of what the pair sum omits, and its value at r = 0."""
    (first, second), cutoff = np.indices(expression.acts.shape).reshape(2, -1), lj_cutoff(settings)
    assert cutoff is not None

    def omitted(r: float) -> Floats:
        if r >= cutoff:
            return expression.evaluate([summand.energy], r)[0]
        removed = _removed_by_modifier(expression, summand, settings, (first, second), np.full(len(first), r))
        return removed[0].reshape(expression.acts.shape)

    start = cutoff if settings.switch_distance is None else settings.switch_distance
    integrals = [
        scipy.integrate.quad_vec(lambda r: r**2 * omitted(r), *ends, epsrel=1e-11, limit=300)[0]
        for ends in ((0, start), (start, cutoff), (cutoff, np.inf))
        if ends[0] < ends[1]
    ]
    return 4 * np.pi * np.sum(integrals, axis=0), omitted(0)


def _pair_shares(particles: Particles, convention: str, self_pairs: bool) -> Floats:
    """Return the share that each ordered pair of types has in the convention's mean."""
    assert particles._expression is not None
    atoms, counts = len(particles), np.bincount(particles.types, minlength=particles._expression.type_count)
    pairs = np.outer(counts, counts) - np.diag(counts)
    if convention == "openmm":
        return (pairs + 2 * self_pairs * np.diag(counts)) / max(atoms * (atoms + 1), 1)
    first, second = particles.types[particles.exclusions.T]
    np.subtract.at(pairs, (first, second), 1)
    np.subtract.at(pairs, (second, first), 1)
    return pairs / max(pairs.sum(), 1)


def _removed_by_modifier(
    expression: PairExpression, summand: Summand, settings: Settings, types: Types, r: Floats
) -> Floats:
    """Return two rows: Δ(r), which the modifier takes off the energy inside the cutoff, and dΔ/dr."""
    cutoff, start = lj_cutoff(settings), settings.switch_distance
    if cutoff is None or settings.lj_modifier == "none":
        return np.zeros((2, len(r)))
    if start is None:
        return np.array([expression.evaluate([summand.energy], cutoff, types)[0], np.zeros_like(r)])

    width, first_derivative = cutoff - start, derivative(summand.energy, "r")
    t = np.maximum(r - start, 0) / width
    if settings.lj_modifier == "potential-switch":
        energy, slope = expression.evaluate([summand.energy, first_derivative], np.maximum(r, start), types)
        off, off_slope = 10 * t**3 - 15 * t**4 + 6 * t**5, 30 * t**2 * (1 - t) ** 2 / width
        return np.array([off * energy, off * slope + off_slope * energy])

    # Force switch: the force gains a t² + b t³, which brings it and its slope to zero at the cutoff.
    roots = [summand.energy, first_derivative, derivative(first_derivative, "r")]
    energy, slope, curvature = expression.evaluate(roots, cutoff, types)
    a, b = 3 * slope - width * curvature, width * curvature - 2 * slope
    return np.array([energy + width * (a * (t**3 - 1) / 3 + b * (t**4 - 1) / 4), a * t**2 + b * t**3])
