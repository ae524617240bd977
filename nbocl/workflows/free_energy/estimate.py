"""From a run's samples to free energies: the transient, thinning, convergence and the profile. In kT."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...model import Floats
from .mbar import Differences, Mbar, load_pymbar

FEWEST_SAMPLES = 10
EQUILIBRATION = 20.0
"""In ps. This much is always dropped, or a fifth of a shorter run."""
FEWEST_INDEPENDENT = 50
LARGEST_DRIFT = 3.0  # standard errors
SHARES = (0.1, 0.2, 0.3, 0.5, 0.75, 1.0)


class Convergence(NamedTuple):
    """The end-to-end free energy from a share of the samples: rows of a value and its error."""

    shares: list[float]
    forward: Floats
    backward: Floats

    @property
    def halves(self) -> Floats:
        """The rows of the first half and of the second."""
        place = self.shares.index(0.5)
        return np.array([self.forward[place], self.backward[place]])

    @property
    def drifts(self) -> bool:
        """Whether the two halves disagree by more than their errors allow."""
        (first, second), errors = self.halves.T
        return bool(abs(first - second) > LARGEST_DRIFT * np.hypot(*errors))


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the samples say.

    Attributes:
        used: The times that are left after the transient and thinning.
        has_settled: Whether the transient ended clearly within the first half of the run.
        independent: How many independent samples of each window those are worth.
        windows: The free energy of each, less the first's.
    """

    used: slice
    has_settled: bool
    independent: float
    mbar: Mbar
    windows: Differences
    convergence: Convergence


def estimate(reduced: Floats, energies: Floats, interval: float) -> Estimate:
    """Return the estimate from the reduced energies of a whole run.

    Args:
        reduced: As for :class:`Mbar`. A constant may have been taken from each sample's.
        energies: Times × windows: each sample's whole reduced energy in its own window.
        interval: Between samples, in ps.
    """
    times = len(reduced)
    least, most = min(round(EQUILIBRATION / interval), times // 5), times // 2
    first_pass = Mbar(reduced[least:])
    influence = first_pass.end_to_end().influence
    start = least + max(_transient(each, most - least) for each in (influence, energies[least:].sum(axis=1)))
    stride = _stride(influence[start - least :])
    used = slice(start, times, min(stride, max(1, (times - start) // FEWEST_SAMPLES)))
    mbar = Mbar(reduced[used], first_pass.free_energies)
    windows = mbar.from_first()
    independent = len(windows.influence) / mbar.correlation.inefficiency(windows.influence[:, -1])
    return Estimate(used, start < 0.9 * most, independent, mbar, windows, _convergence(reduced[used], mbar))


def _transient(series: Floats, most: int) -> int:
    """Return how many values to drop, up to ``most``, for the least standard error of the rest's mean.

    That error ignores correlation. A rule that estimated it too would favour the start at which it happens to
    seem least, and so make the final error too small.
    """
    backward, counts = (series - series.mean())[::-1], np.arange(1, len(series) + 1)
    variances = np.cumsum(backward**2) / counts - (np.cumsum(backward) / counts) ** 2
    return int((variances / counts)[::-1][: most + 1].argmin())


def _stride(series: Floats) -> int:
    """Return half the statistical inefficiency as pymbar finds it. Closer samples add little to the estimate.

    That inefficiency leaves out weak and slow motions. They matter for the error, but the fast ones beside
    them still average out from one sample to the next, so those samples are worth keeping.
    """
    deviations = series - series.mean()
    if not (scale := np.abs(deviations).max()):
        return 1
    return max(1, int(load_pymbar().timeseries.statistical_inefficiency(deviations / scale, fast=True) / 2))


def _convergence(reduced: Floats, whole: Mbar) -> Convergence:
    def row(part: Floats) -> tuple[Floats, Floats]:
        return (whole if len(part) == len(reduced) else Mbar(part, whole.free_energies)).end_to_end()[:2]

    counts = {share: count for share in SHARES if (count := int(share * len(reduced))) > 1}
    forward = [row(reduced[:count]) for count in counts.values()]
    backward = [row(reduced[-count:]) for count in counts.values()]
    return Convergence(list(counts), np.array(forward), np.array(backward))


def profile(mbar: Mbar, distances: Floats, biases: Floats, centres: Floats) -> tuple[Floats, Floats, Floats]:
    """Return W(r) = −ln(p(r) / 4πr²), with its lowest point at 0, in bins of half the windows' spacing.

    Args:
        mbar: Solved for energies that are 0 in each sample's own window.
        distances: Times × windows, in nm.
        biases: Likewise, each sample's umbrella energy in its own window.
        centres: Of the windows, evenly spaced, in nm.

    Returns:
        The bins' distances in nm, and W and its error, which are NaN where there is no sample.
    """
    points = np.linspace(centres.min(), centres.max(), 2 * len(centres) - 1)
    half_width = (points[1] - points[0]) / 2
    edges = np.append(points - half_width, points[-1] + half_width).clip(0)
    bins = np.digitize(distances, edges) - 1
    inside = (bins >= 0) & (bins < len(points))
    sampled = np.unique(bins[inside])
    values, errors = np.full((2, len(points)), np.nan)
    if len(sampled):
        log_shells = np.log(np.diff(edges**3))[np.where(inside, bins, 0)]
        labels = np.where(inside, np.searchsorted(sampled, bins), -1)
        values[sampled], errors[sampled], _ = mbar.of_bins(labels, biases - log_shells)
    return points, values, errors
