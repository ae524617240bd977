"""The estimator of nbocl free-energy, on exact samples of harmonic wells. Energies are in kT."""

import numpy as np
import pytest
from scipy.signal import lfilter

from nbocl.cli.free_energy.estimate import estimate
from nbocl.cli.free_energy.mbar import Mbar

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
