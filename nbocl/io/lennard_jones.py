"""Particles from the two ways in which files state Lennard-Jones terms: a mixing rule, and a table."""

from dataclasses import dataclass

import numpy as np

from ..model.arrays import Floats, Indices
from ..model.particles import Exceptions, Particles


@dataclass(frozen=True)
class MixingRule:
    """Lennard-Jones from each atom's σ and ε."""

    sigma: Floats
    epsilon: Floats
    mixing: str

    def type_keys(self) -> Floats:
        return np.column_stack([self.sigma, self.epsilon])

    def coefficients(self, first: Indices, second: Indices) -> Floats:
        one, other = self.sigma[first], self.sigma[second]
        sigma = np.sqrt(one * other) if self.mixing == "geometric" else (one + other) / 2
        strength = 4 * np.sqrt(self.epsilon[first] * self.epsilon[second])
        return np.array([strength * sigma**6, strength * sigma**12, np.zeros_like(sigma)])


@dataclass(frozen=True)
class TypeTable:
    """Lennard-Jones from each atom's type and the tables of C6, C12 and C4."""

    types: Indices
    tables: Floats

    def type_keys(self) -> Floats:
        return self.types[:, None].astype(np.float64)

    def coefficients(self, first: Indices, second: Indices) -> Floats:
        return self.tables[:, self.types[first], self.types[second]]


LennardJones = MixingRule | TypeTable


def combined_particles(
    charges: Floats, parts: list[LennardJones], pairs: Indices, values: Floats, exclusions: Indices
) -> Particles:
    """Sum the parts of the Lennard-Jones. ``values`` has rows of the pairs' charge products, C6 and C12."""
    active = values.any(axis=0)
    (first, second), values = pairs[active].T, values[:, active]
    mixed = np.sum([part.coefficients(first, second) for part in parts], axis=0)
    coulomb_scale = _scale_factors(values[:1], (charges[first] * charges[second])[None])
    lj_scale = _scale_factors(values[1:], mixed[:2])
    exceptions = Exceptions(pairs[active], values[0], values[1], values[2], coulomb_scale, lj_scale)
    if len(parts) == 1 and isinstance(rule := parts[0], MixingRule):
        return Particles(charges, rule.sigma, rule.epsilon, rule.mixing, exclusions, exceptions)
    examples, types = distinct_types(np.hstack([part.type_keys() for part in parts]))
    c6, c12, c4 = np.sum([part.coefficients(examples[:, None], examples) for part in parts], axis=0)
    return Particles.from_table(charges, types, c6, c12, c4, exclusions, exceptions)


def _scale_factors(own: Floats, unscaled: Floats) -> Floats:
    """Return for each pair (column) the one factor that turns its unscaled values into its own, or NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = own[-1] / unscaled[-1]
        # Amber's files keep eight digits of each coefficient, and twelfth powers magnify the rounding.
        fits = np.isclose(own, scale * unscaled, rtol=1e-5, atol=0).all(axis=0)
    scale[~(fits & (scale >= 0) & (scale <= 1 + 1e-5))] = np.nan
    # Any factor fits a pair whose values are all zero. It gets the other pairs' factor, if they agree.
    all_zero = ~own.any(axis=0) & ~unscaled.any(axis=0)
    if not all_zero.all() and np.ptp(scale[~all_zero]) < 1e-5:
        scale[all_zero] = np.median(scale[~all_zero])
    return scale


def distinct_types(type_keys: Floats) -> tuple[Indices, Indices]:
    """Return the first atom with each distinct row of parameters, and every atom's type."""
    _, examples, types = np.unique(type_keys, axis=0, return_index=True, return_inverse=True)
    return examples, types.ravel()
