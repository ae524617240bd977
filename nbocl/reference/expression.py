"""A pair potential given as an expression: its energy, and what the cutoff leaves out of it."""

import functools

import numpy as np
import scipy

from ..expressions.derivatives import derivative
from ..model import Floats, Indices, Particles, Settings, lj_cutoff, volume
from ..model.pair_expression import PairExpression, Summand
from .lennard_jones import removed_from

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


def _removed_by_modifier(
    expression: PairExpression, summand: Summand, settings: Settings, types: Types, r: Floats
) -> tuple[Floats, Floats]:
    def u(n: int, x: Floats) -> Floats:
        nth_derivative = functools.reduce(derivative, ["r"] * n, summand.energy)
        return expression.evaluate([nth_derivative], x, types)[0]

    return removed_from(u, r, settings)
