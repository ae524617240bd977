"""How often the errors of nbocl free-energy cover the truth, on synthetic samples with a slow motion.

    python benchmarks/error_bars.py [--runs 40]

Each window is a harmonic well, so every free energy has a closed form. Its coordinate is the sum of a fast
and a slow Gaussian process, and the slow one has a given share of the variance. A score is a deviation from
the truth over its stated error. Of true standard errors, 95.4% of the scores lie within 2, and their root
mean square is 1.
"""

import argparse
import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy.integrate import quad
from scipy.signal import lfilter

from nbocl.workflows.free_energy.estimate import FEWEST_INDEPENDENT, estimate, profile

CENTRES = 10 + np.arange(5.0)
"""Of unit umbrellas. They lie far from 0, since the coordinate also serves as a distance."""
INTERVAL = 0.4  # ps
SHARES, RELAXATION_TIMES, LENGTHS = (0.02, 0.05, 0.2, 0.5), (10, 30, 100, 300), (500, 1000, 2500)


class Case(NamedTuple):
    """A kind of run. Times are in samples, and energies in kT.

    Attributes:
        curvature: The umbrellas act on W(r) = curvature / 2 × (r − 12)², less the Jacobian's term.
        common: The share of the slow motion's variance that all windows have in common.
    """

    length: int
    slow_share: float = 0
    slow_time: float = 1
    fast_time: float = 0.5
    curvature: float = 1
    common: float = 0


class Scores(NamedTuple):
    """Those of the runs without a warning. The windows and the bins leave out the one that is 0."""

    end_to_end: list
    windows: list
    bins: list


def process(random, length, relaxation_time, columns):
    """Return stationary Gaussian series of unit variance, whose correlation decays exponentially."""
    memory, kicks = np.exp(-1 / relaxation_time), random.standard_normal((length, columns))
    kicks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], kicks, axis=0)


def scores_of(cases, random):
    """Return the scores of one run of each case."""
    scores = Scores([], [], [])
    for case in cases:
        slow, stiffness = process(random, case.length, case.slow_time, 6), 1 + case.curvature
        slow = np.sqrt(case.common) * slow[:, :1] + np.sqrt(1 - case.common) * slow[:, 1:]
        fast = process(random, case.length, case.fast_time, 5)
        normals = np.sqrt(case.slow_share) * slow + np.sqrt(1 - case.slow_share) * fast
        r = (CENTRES + 12 * case.curvature) / stiffness + normals / np.sqrt(stiffness)
        biases = (r - CENTRES) ** 2 / 2
        reduced = (r[..., None] - CENTRES) ** 2 / 2 - biases[..., None]
        found = estimate(reduced, biases + case.curvature / 2 * (r - 12) ** 2, INTERVAL)
        if found.convergence.drifts or not found.has_settled or found.independent < FEWEST_INDEPENDENT:
            continue
        exact = case.curvature / stiffness / 2 * (CENTRES - 12) ** 2
        windows = (found.windows.values - (exact - exact[0]))[1:] / found.windows.errors[1:]
        points, values, errors = profile(found.mbar, r[found.used], biases[found.used], CENTRES)
        exact = np.array([exact_bin(case.curvature, point) for point in points])
        others = values > 0
        scores.end_to_end.append(windows[-1])
        scores.windows.extend(windows)
        scores.bins.extend((values - (exact - exact.min()))[others] / errors[others])
    return scores


@functools.cache
def exact_bin(curvature, middle):
    low, high = middle - 0.25, middle + 0.25
    return -np.log(quad(lambda r: np.exp(-curvature / 2 * (r - 12) ** 2), low, high)[0] / (high**3 - low**3))


def slow_cases(shares=SHARES, times=RELAXATION_TIMES, lengths=LENGTHS, **more):
    return [Case(*values, **more) for values in itertools.product(lengths, shares, times)]


def row(name, cases, runs):
    scores = scores_of(cases * runs, np.random.default_rng(0))
    cells = [f"{np.mean(np.abs(z) < 2):.1%}, {np.sqrt(np.mean(np.square(z))):.2f}" for z in scores]
    print(f"| {name} | {len(scores.end_to_end)} of {len(cases) * runs} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40, help="of each kind with a slow motion")
    runs = parser.parse_args().runs
    print("Each cell has the share of the scores within 2, and their root mean square.\n")
    print("| Samples | Runs with no warning | End to end | Windows | Bins |\n|---|---|---|---|---|")
    for name, time in (("Uncorrelated", 0.01), ("Relaxing in 2 samples", 2), ("Relaxing in 5 samples", 5)):
        row(name, [Case(length, fast_time=time) for length in LENGTHS[1:]], 10 * runs)
    row("All with a slow motion", slow_cases(), runs)
    for name, least, most in (("50 to 250", 50, 250), ("10 to 33", 10, 49), ("under 10", 0, 9.9)):
        chosen = [case for case in slow_cases() if least <= case.length / case.slow_time <= most]
        row(f"Those that last {name} relaxation times", chosen, runs)
    row("A slow motion that all windows share", slow_cases(common=0.8), runs // 2)
    row("A slow motion on a flat profile", slow_cases(curvature=0), runs // 2)
    row("Uncorrelated, on a flat profile", [Case(1000, fast_time=0.01, curvature=0)], 10 * runs)


if __name__ == "__main__":
    main()
