"""MBAR for windows that are sampled side by side, with errors that allow for their correlation.

pymbar solves the equations of Shirts and Chodera (J. Chem. Phys. 129, 124105). Its errors are those of
independent samples, but exchange hands a configuration from one window to the next. So the estimate is
expanded to first order in the samples. That makes its deviation a sum over time of one series, the
*influence*, which holds all windows of an instant. The series' autocorrelation then gives the error.

Energies are in kT. ``reduced[t, k, l]`` is that in window l of the configuration that window k had at time t.
"""

import functools
import logging
import sys
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from ...model import Floats, InputError

HIGHEST = 1e6
"""Higher energies have no weight either, and infinite ones would upset the solver."""
MOST_ITERATIONS = 100
"""Newton's method needs under ten, unless windows do not overlap. Then no number of them would help."""


@functools.cache
def load_pymbar() -> Any:
    """Import pymbar without its banners, and without JAX, which would take seconds and the GPU's memory."""
    logging.getLogger("pymbar").setLevel(logging.ERROR)
    modules: dict[str, Any] = sys.modules
    had_jax, jax = "jax" in modules, modules.get("jax")
    modules["jax"] = None  # makes its import fail, upon which pymbar uses numpy
    try:
        import pymbar
    except ImportError as error:
        raise InputError(
            "free-energy needs pymbar; install it with pip install 'nbocl[free-energy]'"
        ) from error
    finally:
        del modules["jax"]
        if had_jax:
            modules["jax"] = jax
    return pymbar


def inefficiency(series: Floats) -> float:
    """Return how many successive values are worth one that is independent."""
    deviations = series - series.mean()
    if not (scale := np.abs(deviations).max()):
        return 1.0
    return float(load_pymbar().timeseries.statistical_inefficiency(deviations / scale))


def pymbar_arrays(reduced: Floats) -> tuple[Floats, np.ndarray]:
    """Return pymbar's ``u_kn`` and ``N_k``. The samples are in the order of their windows, then of time."""
    times, windows, _ = reduced.shape
    return np.minimum(reduced, HIGHEST).T.reshape(windows, -1), np.full(windows, times)


class Differences(NamedTuple):
    """Free energies in kT, their standard errors, and their influence series as columns."""

    values: Floats
    errors: Floats
    influence: Floats


class Mbar:
    """The solution for some samples.

    Attributes:
        free_energies: Of each window, less the first's.
        overlap: Row k has the probabilities that a sample of window k is taken for one of each window.
    """

    def __init__(self, reduced: Floats, guess: Floats | None = None) -> None:
        self._times = len(reduced)
        self._u_kn, counts = pymbar_arrays(reduced)
        guess = _between_neighbours(reduced) if guess is None else guess.copy()
        with np.errstate(all="ignore"):  # the solver tries steps that overflow
            solver = {"method": "adaptive", "options": {"min_sc_iter": 0}}
            limits = {"solver_protocol": (solver,), "maximum_iterations": MOST_ITERATIONS}
            solution = load_pymbar().MBAR(self._u_kn, counts, initial_f_k=guess, rseed=0, **limits)
        self.free_energies: Floats = np.array(solution.f_k)
        exponents = self.free_energies[:, None] - self._u_kn
        self._log_mixture = logsumexp(exponents, axis=0)
        self._shares = np.exp(exponents - self._log_mixture)  # windows × samples; each column sums to 1
        self.overlap: Floats = self._shares @ self._shares.T / self._times
        # The small addition makes the error between windows without any overlap huge, and not undefined.
        self._hessian = np.diag(self.overlap.sum(axis=1) + 1e-12) - self.overlap

    def from_first(self) -> Differences:
        """Return the free energy of each window, less the first's."""
        return self._differences(-self._u_kn, 0)

    def end_to_end(self) -> Differences:
        """Return the free energy of the last window, less the first's."""
        values, errors, influence = self._differences(-self._u_kn[[0, -1]], 0)
        return Differences(values[1], errors[1], influence[:, 1])

    def of_ensembles(self, log_factors: Floats) -> Differences:
        """Return the free energies of further ensembles, less the lowest.

        Args:
            log_factors: Ensembles × times × windows: the logarithm of each sample's Boltzmann factor.
        """
        return self._differences(log_factors.transpose(0, 2, 1).reshape(len(log_factors), -1), None)

    def _differences(self, log_factors: Floats, zero: int | None) -> Differences:
        log_weights = log_factors - self._log_mixture
        values = -logsumexp(log_weights, axis=1)
        zero = int(values.argmin()) if zero is None else zero
        weights = np.exp(log_weights + values[:, None])
        weights -= weights[zero].copy()
        # A sample acts through its own weight, and through the windows' free energies, of which one is fixed.
        coupling = self._shares[1:] @ weights.T
        response = np.linalg.solve(self._times * self._hessian[1:, 1:], coupling)
        of_samples = -(weights + response.T @ self._shares[1:])
        influence = of_samples.reshape(len(values), -1, self._times).sum(axis=1).T
        influence -= influence.mean(axis=0)
        correlated = (influence**2).sum(axis=0) * [inefficiency(series) for series in influence.T]
        # MBAR's own variance is a lower limit. Unlike the series', it grows as overlap is lost.
        independent = (weights**2).sum(axis=1) + (coupling * response).sum(axis=0)
        return Differences(values - values[zero], np.sqrt(np.maximum(correlated, independent)), influence)


def _between_neighbours(reduced: Floats) -> Floats:
    """Guess the free energies by reweighting each two neighbours to the state halfway between them."""
    lower, energies = np.arange(reduced.shape[1] - 1), np.minimum(reduced, HIGHEST)
    up = energies[:, lower, lower + 1] - energies[:, lower, lower]
    down = energies[:, lower + 1, lower] - energies[:, lower + 1, lower + 1]
    return np.append(0, np.cumsum(logsumexp(-down / 2, axis=0) - logsumexp(-up / 2, axis=0)))
