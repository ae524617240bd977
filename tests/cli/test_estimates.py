"""The estimator of nbocl free-energy, on exact samples of harmonic wells. Energies are in kT."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

from nbocl.workflows.free_energy.estimate import estimate, profile
from nbocl.workflows.free_energy.mbar import Mbar, load_pymbar, pymbar_arrays
from nbocl.workflows.free_energy.report import write_reduced_energies
from nbocl.workflows.free_energy.samples import read_samples

SYNTHETIC = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "error_bars.py"))
CENTRES, STIFFNESSES = np.linspace(0, 2, 4), np.geomspace(1, 6, 4)
EXACT = np.log(STIFFNESSES / STIFFNESSES[0]) / 2


def deviates(seed, times, memory=0.0, shared=0.0):
    """Return unit normals for each window, correlated by ``memory`` in time and by ``shared`` across them."""
    noise = np.random.default_rng(seed).normal(size=(times + 100, len(CENTRES) + 1))
    mixed = np.sqrt(shared) * noise[:, :1] + np.sqrt(1 - shared) * noise[:, 1:]
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], mixed, axis=0)[100:]


def reduced(normals, centres=CENTRES):
    positions = centres + normals / np.sqrt(STIFFNESSES)
    return STIFFNESSES / 2 * (positions[..., None] - centres) ** 2


def estimated(normals):
    return estimate(reduced(normals), normals**2 / 2, interval=1.0)


@pytest.mark.parametrize(("memory", "shared"), [(0, 0), (0.8, 0), (0.6, 0.6)])
def test_estimates_scatter_about_the_closed_form_as_their_errors_say(memory, shared):
    found = [estimated(deviates(seed, 600, memory, shared)).windows for seed in range(60)]
    scores = np.array([(each.values[-1] - EXACT[-1]) / each.errors[-1] for each in found])
    # Of 60 unit normals, the mean has an error of 0.13, and the standard deviation one of 0.09.
    assert abs(scores.mean()) < 0.4
    assert 0.75 < scores.std() < 1.3


def test_errors_cover_the_truth_although_a_weak_motion_is_slow():
    cases = SYNTHETIC["slow_cases"](shares=(0.02, 0.05, 0.1), times=(20, 50), lengths=(1000,)) * 25
    scores = SYNTHETIC["scores_of"](cases, np.random.default_rng(1))
    assert len(scores.end_to_end) > 100  # so warnings are not the reason
    for each in scores:
        assert np.mean(np.abs(each) < 2) >= 0.9


@pytest.mark.parametrize("memory", [0, 0.6])
def test_a_well_sampled_run_has_the_error_of_the_closed_form(memory):
    """For equal wells that lie close, the estimate is the distance from end to end times the mean offset."""
    random, centres, times = np.random.default_rng(2), np.linspace(0, 0.1, 4), 2000
    exact = 0.1 * np.sqrt((1 + memory) / (1 - memory) / (4 * times))
    errors = []
    for _ in range(20):
        positions = centres + deviates(random, times, memory)
        errors.append(Mbar((positions[..., None] - centres) ** 2 / 2).end_to_end().errors)
    assert 0.95 < np.median(errors) / exact < 1.15


def test_the_solution_and_its_least_errors_are_pymbars(monkeypatch, pymbar):
    monkeypatch.setattr(
        "nbocl.workflows.free_energy.mbar.BLOCK", 1000
    )  # several blocks, and a shorter last one
    energies, bins = reduced(deviates(1, 300)), np.digitize(deviates(1, 300), [-1, 0, 1]) - 1
    found = Mbar(energies, guess=np.array([0, 50, -50, 200.0]))
    monkeypatch.setattr(found.correlation, "variance_of_sums", lambda _: 0)
    # Each bin is a further state without samples, in which the first window's energy holds within the bin.
    u_kn, counts = pymbar_arrays(energies)
    in_bins = np.where(bins.T.ravel() == np.arange(3)[:, None], u_kn[0], 1e3)
    theirs = pymbar.MBAR(np.vstack([u_kn, in_bins]), [*counts, 0, 0, 0])
    values, errors = map(theirs.compute_free_energy_differences().get, ("Delta_f", "dDelta_f"))
    np.testing.assert_allclose(found.from_first()[:2], [values[0, :4], errors[0, :4]], atol=1e-6)
    lowest = 4 + values[0, 4:].argmin()
    of_bins = found.of_bins(bins, -energies[..., 0])
    np.testing.assert_allclose(of_bins[:2], [values[lowest, 4:], errors[lowest, 4:]], atol=1e-6)


def test_the_whole_analysis_holds_under_three_copies_of_the_table(tmp_path):
    windows, times = 64, 400  # so many that the blocks, whose size is fixed, count for little
    centres = 10 + np.arange(windows)
    r = centres + np.random.default_rng(0).normal(size=(times, windows))
    biases, names = (
        (r - centres) ** 2 / 2,
        ["time", "distance", "energy", *map("u_{}".format, range(windows))],
    )
    table = np.dstack([0 * r, r, biases, (r[..., None] - centres) ** 2 / 2 - biases[..., None]])
    rows = table.reshape(times * windows, -1)
    np.savetxt(tmp_path / "samples.csv", rows, "%.6g", ",", header=",".join(names), comments="")
    load_pymbar()
    tracemalloc.start()
    try:
        samples = read_samples(tmp_path / "samples.csv")
        _, reading = tracemalloc.get_traced_memory()  # numpy may copy the table as that grows
        tracemalloc.reset_peak()
        found = estimate(samples.reduced, samples.energies, 0.4)
        profile(found.mbar, samples.distances[found.used], biases[found.used], centres)
        _, estimating = tracemalloc.get_traced_memory()
        write_reduced_energies(tmp_path / "used.npz", samples, found.used, 2.5)
        _, writing = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert estimating < 2 * table.nbytes and max(reading, writing) < 3 * table.nbytes


def test_a_transient_is_dropped():
    normals = deviates(1, 2000)
    normals[:400] += np.linspace(3, 0, 400)[:, None]
    assert abs(Mbar(reduced(normals)).free_energies[-1] - EXACT[-1]) > 0.25
    found = estimated(normals)
    assert found.has_settled and 250 < found.used.start < 600
    assert np.all(np.abs(found.windows.values - EXACT) <= 3 * found.windows.errors)


def test_a_drift_that_never_ends_is_noticed():
    assert not estimated(deviates(1, 2000) + np.linspace(3, 0, 2000)[:, None]).has_settled


def test_windows_without_overlap_have_a_large_error():
    found = Mbar(reduced(deviates(1, 300), 12 * CENTRES))
    assert np.diagonal(found.overlap, 1).max() < 1e-3
    assert found.end_to_end().errors > 2


def test_an_infinite_energy_only_has_no_weight():
    energies = reduced(deviates(1, 300), 2 * CENTRES)
    expected = Mbar(energies).free_energies
    assert (energies > 40).any()
    np.testing.assert_allclose(
        Mbar(np.where(energies > 40, np.inf, energies)).free_energies, expected, atol=1e-6
    )
