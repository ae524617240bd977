"""The parts of a pair potential that the tail and the impulse are linear in, with their integrals."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.polynomial import Polynomial

from ...expressions.graph import ZERO, substitute
from ...model import Floats, InputError, Particles, Settings
from ...model.pair_expression import PairExpression, Summand
from ...model.settings import has_tail, lj_cutoff, shifts_lj
from .pair_expression import PAST, R, modifier
from .potentials import POWERS, mesh_dispersion, power_law


class Forms(NamedTuple):
    """Four parts, each of which is f(i)ᵀ M f(j) for a matrix M and the atoms' features; see :class:`Tail`.

    The other fields are what each part is multiplied by, to give a pair's:
    """

    matrices: Floats
    integral: Floats  # over all space, of what the cutoff and the modifier leave out
    at_zero: Floats  # what they leave out at r = 0
    jump: Floats  # energy just inside the cutoff, times the cutoff cubed
    self_pairs: Floats = np.ones(4)  # 1 if OpenMM's mean counts each atom with itself, and −1 if not


def lennard_jones_forms(particles: Particles, settings: Settings) -> Forms:
    """The parts are −C4, −C6, C12, and the C6 that LJ-PME's mesh gives the pair."""
    cutoff, (integral, at_zero, jump) = lj_cutoff(settings), np.zeros((3, 4))
    if cutoff is not None and settings.lj_modifier == "none" and not shifts_lj(settings):
        jump[:3] = cutoff ** (3.0 - np.array(POWERS))
        jump[3] = cutoff**3 * mesh_dispersion(settings, cutoff) if settings.lj_pme else 0
    if cutoff is not None and has_tail(settings):
        powers = POWERS[:2] if settings.convention == "gromacs" else POWERS  # GROMACS omits the repulsion
        integral[: len(powers)] = [_left_out(settings, cutoff, p) for p in powers]
        at_zero[: len(powers)] = [p * power_law(settings, p)[0] for p in powers]
    return Forms(_matrices(particles), integral, at_zero, jump)


@functools.lru_cache(maxsize=16)
def expression_forms(expression: PairExpression, settings: Settings, parameters: tuple = ()) -> Forms:
    """The parts are the integrals with and without self pairs, the value at r = 0, and the jump.

    ``parameters`` are pairs of a name and a value, for those that differ from the expression's own.
    """
    matrices, expression = np.zeros((4, *expression.acts.shape)), expression.with_parameters(dict(parameters))
    for summand in expression.summands:
        own = summand.settings(settings)
        expression.check_reach(summand, own)  # again, since the parameters may have changed
        if (cutoff := lj_cutoff(own)) and own.lj_modifier == "none":
            matrices[3] += cutoff**3 * expression.evaluate([summand.energy], cutoff)[0]
        if has_tail(own):
            matrices[[0 if summand.self_pairs else 1, 2]] += _left_out_of(expression, summand, own)
    return Forms(matrices, *np.array([[1.0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [1, -1, 1, 1]]))


def _left_out_of(expression: PairExpression, summand: Summand, settings: Settings) -> Floats:
    """Return, by pair of types, the integral of what is left out and its value at r = 0."""
    cutoff = lj_cutoff(settings)
    assert cutoff is not None
    start = cutoff if settings.switch_distance is None else settings.switch_distance
    share, amount = modifier(summand.energy, settings)
    (in_switch,) = substitute([R**2 * (share * summand.energy + amount)], {PAST: R - start})
    first, second = np.nonzero(np.triu(expression.acts))
    left_out = np.zeros((2, *expression.acts.shape))
    if not len(first):
        return left_out

    def integrand(x: float) -> Floats:
        """As x goes from 0 to 1, one distance crosses the switch and another comes in from infinity."""
        (beyond,) = expression.evaluate([R**4 * summand.energy], cutoff / x, (first, second))
        (inside,) = expression.evaluate([in_switch], start + x * (cutoff - start), (first, second))
        return beyond / cutoff + inside * (cutoff - start)

    (at_zero,) = expression.evaluate(substitute([amount], {PAST: ZERO}), 0, (first, second))
    with np.errstate(all="ignore"):
        integrals, error = scipy.integrate.quad_vec(integrand, 0, 1, epsrel=1e-11, norm="max", limit=300)
    if not error <= 1e-4 * abs(integrals).max() < np.inf:
        raise InputError(
            "the integral of the pair potential beyond the cutoff does not converge, so it has no tail "
            "correction; set tail_correction=False"
        )
    left_out[:, first, second] = 4 * math.pi * (integrals + at_zero * start**3 / 3), at_zero
    left_out[:, second, first] = left_out[:, first, second]
    return left_out


def _left_out(settings: Settings, cutoff: float, p: int) -> float:
    """Return the integral over all space of what the cutoff and the modifier take from 1/rᵖ."""
    start = cutoff if settings.switch_distance is None else settings.switch_distance
    width = cutoff - start
    if settings.lj_modifier == "potential-switch":
        removed = Polynomial([0, 0, 0, 10, -15, 6])
        inside, _ = scipy.integrate.quad(
            lambda r: removed((r - start) / width) * r ** (2 - p), start, cutoff, epsabs=0
        )
    else:
        shift, a, b = power_law(settings, p)
        bend = Polynomial([start, 1]) ** 2 * Polynomial([0, 0, 0, a / 3, b / 4])
        inside = p * (shift * cutoff**3 / 3 + bend.integ()(width))
    return 4 * math.pi * (inside + cutoff ** (3 - p) / (p - 3))


def _matrices(particles: Particles) -> Floats:
    if particles.mixing == "table":
        roots = np.sqrt(particles.c6.diagonal().clip(0))
        return np.array([-particles.c4, -particles.c6, particles.c12, np.outer(roots, roots)])
    matrices = np.zeros((4, 13, 13))
    matrices[3, 3, 3] = 1
    for matrix, sign, p in ((matrices[1], -1, 6), (matrices[2], 1, 12)):
        if particles.mixing == "geometric":
            matrix[p // 2, p // 2] = sign
        else:
            matrix[range(p + 1), range(p, -1, -1)] = [sign * math.comb(p, k) / 2**p for k in range(p + 1)]
    return matrices
