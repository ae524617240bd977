"""MBAR for windows that are sampled side by side, with errors that allow for their correlation.

The equations are those of Shirts and Chodera (J. Chem. Phys. 129, 124105). They are solved here, a few times'
samples at once, because pymbar's solver holds many copies of the table. Their errors are those of independent
samples, but exchange hands a configuration from one window to the next. So the estimate is expanded to first
order in the samples. That makes its deviation a sum over time of one series, the *influence*, which holds all
windows of an instant. The variance of that sum then gives the error.

Energies are in kT. ``reduced[t, k, l]`` is that in window l of the configuration that window k had at time t.
A sample's *shares* are the probabilities that it was drawn in each window.
"""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from ...model import Floats, Indices, InputError
from ..correlation import Correlation

HIGHEST = 1e6
"""Higher energies have no weight either, and infinite ones would upset the solver."""
MOST_ITERATIONS = 100
"""Newton's method needs under ten, unless windows do not overlap. Then no number of them would help."""
TOLERANCE = 1e-6
"""The solver stops when its next step is this small, in standard errors of independent samples."""
BLOCK = 2**16
"""So many energies are taken at once, which keeps the work in the processor's cache."""
LEAST_LOG_SHARE = -300.0
"""Smaller shares count for nothing, and their products would be denormal numbers, which are slow."""


def load_pymbar() -> Any:
    """Import pymbar without its banners. Its solver, which would start JAX on a device, is not used."""
    logging.getLogger("pymbar").setLevel(logging.ERROR)
    try:
        import pymbar
    except ImportError as error:
        raise InputError(
            "a free energy needs pymbar; install it with pip install 'nbocl[free-energy]'"
        ) from error
    return pymbar


def pymbar_arrays(reduced: Floats) -> tuple[Floats, np.ndarray]:
    """Return pymbar's ``u_kn`` and ``N_k``. The samples are in the order of their windows, then of time."""
    times, windows, _ = reduced.shape
    return np.minimum(reduced.T, HIGHEST, order="C").reshape(windows, -1), np.full(windows, times)


class Differences(NamedTuple):
    """Free energies in kT, their standard errors, and their influence series as columns."""

    values: Floats
    errors: Floats
    influence: Floats


class Mbar:
    """The solution for some samples. It keeps no copy of them.

    Attributes:
        free_energies: Of each window, less the first's.
        overlap: Row k has the probabilities that a sample of window k is taken for one of each window.
        correlation: That of the samples in time.
    """

    def __init__(self, reduced: Floats, guess: Floats | None = None) -> None:
        mixture = _Mixture(reduced, _between_neighbours(reduced) if guess is None else guess)
        for _ in range(MOST_ITERATIONS):
            step = np.append(0, -np.linalg.solve(mixture.hessian, mixture.gradient[1:]))
            if abs(step @ mixture.gradient) < TOLERANCE**2:
                break
            mixture = mixture.improved(step)
        self._mixture = mixture
        self.free_energies: Floats = mixture.free_energies
        self.overlap: Floats = mixture.products / len(reduced)
        self.correlation = Correlation(mixture.apparent_windows)

    def from_first(self) -> Differences:
        """Return the free energy of each window, less the first's."""
        return self._of_windows(slice(None))

    def end_to_end(self) -> Differences:
        """Return the free energy of the last window, less the first's."""
        values, errors, influence = self._of_windows(slice(-1, None))
        return Differences(values[0], errors[0], influence[:, 0])

    def of_bins(self, bins: Indices, log_factors: Floats) -> Differences:
        """Return the free energies of the bins of a further ensemble, less the lowest.

        Args:
            bins: Times × windows: each sample's bin, or −1 for none. Every bin has a sample.
            log_factors: Likewise, the logarithm of each sample's Boltzmann factor in that ensemble.
        """
        mixture, count, (times, windows) = self._mixture, bins.max() + 1, bins.shape
        samples = np.flatnonzero(bins >= 0)
        labels, log_weights = bins.ravel()[samples], (log_factors - mixture.log_densities).ravel()[samples]
        log_sums = np.full(count, -np.inf)
        np.logaddexp.at(log_sums, labels, log_weights)
        weights, zero = np.exp(log_weights - log_sums[labels]), int(log_sums.argmax())
        by_sample = csr_array((weights, (samples, labels)), shape=(bins.size, count))
        by_time = csr_array((weights, (samples // windows, labels)), shape=(times, count)).toarray()
        coupling = np.zeros((windows, count))
        for block, shares, _ in mixture.blocks():
            coupling += (by_sample[block.start * windows : block.stop * windows].T @ shares).T
        squares = np.bincount(labels, weights**2)
        squares = (squares + squares[zero]) * (np.arange(count) != zero)
        by_time, coupling = by_time - by_time[:, [zero]], coupling - coupling[:, [zero]]
        return self._differences(log_sums[zero] - log_sums, by_time, coupling, squares)

    def _of_windows(self, chosen: slice) -> Differences:
        """A sample's weight in a window is its share over the number of times."""
        shares, products = self._mixture.shares_by_time, self._mixture.products
        times = len(shares)
        return self._differences(
            self.free_energies[chosen],
            (shares[:, chosen] - shares[:, :1]) / times,
            (products[:, chosen] - products[:, :1]) / times,
            (products.diagonal()[chosen] - 2 * products[0, chosen] + products[0, 0]) / times**2,
        )

    def _differences(self, values: Floats, weights: Floats, coupling: Floats, squares: Floats) -> Differences:
        """Return differences with their errors.

        A sample's weight in a difference is its normalised weight in one ensemble less that in the other.

        Args:
            weights: Times × differences: the sum of the weights of each time's samples.
            coupling: Windows × differences: the sum over all samples of weight times share.
            squares: For each difference, the sum over all samples of the weight's square.
        """
        # A sample acts through its own weight, and through the windows' free energies, of which one is fixed.
        response = np.linalg.solve(self._mixture.hessian, coupling[1:])
        influence = -(weights + self._mixture.shares_by_time[:, 1:] @ response)
        influence -= influence.mean(axis=0)
        # MBAR's own variance is a lower limit. Unlike the series', it grows as overlap is lost.
        independent = squares + (coupling[1:] * response).sum(axis=0)
        correlated = self.correlation.variance_of_sums(influence)
        return Differences(values, np.sqrt(np.maximum(correlated, independent)), influence)


class _Mixture:
    """The sums over all samples that the equations need, for some trial free energies.

    MBAR's solution is the minimum of a convex function of those, the ``objective``.

    Attributes:
        log_densities: Times × windows: the log of the sum of each sample's normalised Boltzmann factors.
        shares_by_time: Times × windows: the sum of the shares of each time's samples.
        apparent_windows: Times × windows: the mean of the windows' numbers, weighted by a sample's shares.
        products: Windows × windows: the sum over all samples of the products of their shares.
        hessian: That of the objective, without the first window, whose free energy is fixed.
    """

    def __init__(self, reduced: Floats, free_energies: Floats) -> None:
        self._reduced, self.free_energies = reduced, free_energies - free_energies[0]
        times, windows, _ = reduced.shape
        self.log_densities, self.shares_by_time, self.apparent_windows = np.empty((3, times, windows))
        self.products = np.zeros((windows, windows))
        for block, shares, log_densities in self.blocks():
            self.log_densities[block] = log_densities.reshape(-1, windows)
            self.shares_by_time[block] = shares.reshape(-1, windows, windows).sum(axis=1)
            self.apparent_windows[block] = (shares @ np.arange(windows)).reshape(-1, windows)
            self.products += shares.T @ shares
        self.objective = self.log_densities.sum() - times * self.free_energies.sum()
        self.gradient = self.shares_by_time.sum(axis=0) - times
        # The small addition makes the error between windows without any overlap huge, and not undefined.
        self.hessian = (np.diag(self.products.sum(axis=1) + 1e-12 * times) - self.products)[1:, 1:]

    def blocks(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a few times, their samples' shares as rows, and their samples' log densities."""
        times, windows, _ = self._reduced.shape
        step = max(1, BLOCK // windows**2)
        for start in range(0, times, step):
            block = slice(start, min(start + step, times))
            exponents = self.free_energies - np.minimum(self._reduced[block], HIGHEST).reshape(-1, windows)
            peaks = exponents.max(axis=1, keepdims=True)
            factors = np.exp(np.maximum(exponents - peaks, LEAST_LOG_SHARE))
            sums = factors.sum(axis=1, keepdims=True)
            yield block, factors / sums, peaks + np.log(sums)

    def improved(self, newton_step: Floats) -> "_Mixture":
        """Return the mixture after Newton's step or, if that overshoots, after a self-consistent one."""
        trial = _Mixture(self._reduced, self.free_energies + newton_step)
        # Near the minimum, the objective changes by less than its rounding error.
        is_near = abs(newton_step).max() < 0.1
        if is_near or trial.objective < self.objective:
            return trial
        return _Mixture(self._reduced, self.free_energies - np.log(self.shares_by_time.mean(axis=0)))


def _between_neighbours(reduced: Floats) -> Floats:
    """Guess the free energies by reweighting each two neighbours to the state halfway between them."""
    own, above, below = (np.minimum(reduced.diagonal(offset, 1, 2), HIGHEST) for offset in (0, 1, -1))
    up, down = above - own[:, :-1], below - own[:, 1:]
    return np.append(0, np.cumsum(logsumexp(-down / 2, axis=0) - logsumexp(-up / 2, axis=0)))
