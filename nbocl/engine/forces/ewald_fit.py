"""Cheap approximations of Ewald's erf(αr)/r and its force, fitted to the α and cutoff in use.

Both are functions of t = r² / cutoff², in units of the bare Coulomb value at the cutoff. Written with ₁F₁,
they have no 0/0 at r = 0.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import hyp1f1

from ...model import Floats

ENERGY_ERROR = 1e-7  # float32's rounding


def energy_polynomial(split: float) -> Floats:
    """Return the coefficients of erf(αr)/r in powers of 2t − 1, for ``split`` = α × cutoff."""
    height = 2 * split / math.sqrt(math.pi)
    series = Chebyshev.interpolate(lambda u: height * hyp1f1(0.5, 1.5, -(split**2) * (u + 1) / 2), 60)
    left_out = np.cumsum(np.abs(series.coef[::-1]))[::-1]
    kept = series.truncate(max(1, int(np.argmax(left_out < ENERGY_ERROR))))
    return kept.convert(kind=Polynomial).coef.astype(float)


def force_fraction(split: float) -> tuple[Floats, Floats]:
    """Return the numerator and denominator, in powers of t, of −(erf(αr)/r)′ / r.

    The force errs by a twentieth of what the cutoff leaves out. A fraction gets there in two thirds of the
    operations that a polynomial takes.
    """
    allowed = float(np.clip(math.erfc(split) / 20, 1e-6, 1e-5))
    t = (1 - np.cos(np.linspace(0, np.pi, 120))) / 2
    exact = 4 * split**3 / (3 * math.sqrt(math.pi)) * hyp1f1(1.5, 2.5, -(split**2) * t)
    for degrees in range(20):
        for above in range(max(0, degrees // 2 - 1), (degrees + 1) // 2 + 1):
            error, numerator, denominator = _fit(t, exact, above, degrees - above)
            if error < allowed:
                return numerator, denominator
    raise AssertionError(f"no fraction fits a split of {split}")


def _fit(t: Floats, exact: Floats, above: int, below: int) -> tuple[float, Floats, Floats]:
    """Linear least squares, reweighted towards the least largest error (Lawson). Poles are not accepted."""
    powers = np.vander(t, max(above, below) + 1, increasing=True)
    matrix = np.hstack([powers[:, : above + 1], -exact[:, None] * powers[:, 1 : below + 1]])
    emphasis = divisor = np.ones_like(t)
    best: tuple[float, Any, Any] = math.inf, None, None
    for attempt in range(12):
        weights = np.sqrt(emphasis) / (np.abs(divisor) + 1e-12)
        solution = np.linalg.lstsq(matrix * weights[:, None], exact * weights)[0]
        numerator, denominator = solution[: above + 1], np.append(1, solution[above + 1 :])
        divisor = powers[:, : below + 1] @ denominator
        errors = np.abs(powers[:, : above + 1] @ numerator / divisor - exact) * np.maximum(np.sqrt(t), 0.1)
        if errors.max() < best[0] and divisor.min() > 0.5:
            best = float(errors.max()), numerator, denominator
        if attempt > 2:
            emphasis = emphasis * errors / errors.max() + 1e-12
    return best
