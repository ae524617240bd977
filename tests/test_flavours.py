"""The device equals the reference in every flavour, on one domain and on two, and repeats its own bits."""

import itertools
from operator import itemgetter

import numpy as np
import pytest

import nbocl
from nbocl.model.settings import uses_mesh
from nbocl.opencl.devices import choose_device
from nbocl.validation.allowance import cutoff_allowance
from nbocl.validation.flavours import all_flavours, covering_flavours


def flavours_to_run():
    """PoCL is slow to compile the GPU's kernels, so there they get each value, not each pair of values."""
    device = choose_device()
    return covering_flavours(1 if (device.kind, device.kernels) == ("cpu", "portable") else 2)


FLAVOURS = flavours_to_run()
every_flavour = pytest.mark.parametrize(
    "flavour", FLAVOURS, ids=lambda flavour: f"{flavour}, {flavour.output}"
)


def assert_agree(result, expected, allowance, force_limit, energy_limit):
    """Compare whatever the first result holds."""
    norm = np.linalg.norm
    excess = np.maximum(norm(result.forces - expected.forces, axis=1) - allowance.forces, 0)
    assert norm(excess) < force_limit * norm(expected.forces)
    if result.terms is not None:
        assert result.energy == pytest.approx(sum(result.terms.values()), rel=1e-12)
        for family in ("lj", "coulomb"):
            names = [name for name in expected.terms if name.startswith(family)]
            limit = energy_limit * sum(abs(expected.terms[name]) for name in names)
            for name in names:
                assert abs(result.terms[name] - expected.terms[name]) < limit + allowance.terms.get(
                    name, 0
                ), name
    if result.virial is not None:
        assert norm(result.virial - expected.virial) < force_limit * norm(expected.virial) + allowance.virial
        shift_limit = 3e-5 * norm(expected.forces) + allowance.shift_forces
        assert norm(result.shift_forces - expected.shift_forces) < shift_limit
        np.testing.assert_array_equal(result.shift_vectors, expected.shift_vectors)


def outputs(name):
    return {"energy": name != "forces", "virial": name == "virial"}


@pytest.mark.parametrize("together", [1, 2])
def test_the_flavours_hold_every_possible_value_or_pair_of_values(together):
    possible, covering = all_flavours(), covering_flavours(together)
    for axes in itertools.combinations(range(len(possible[0])), together):
        assert set(map(itemgetter(*axes), covering)) == set(map(itemgetter(*axes), possible))


@every_flavour
def test_the_device_equals_the_reference(flavour):
    particles, settings, positions, box = system = flavour.system()
    expected, allowance = nbocl.reference.compute(*system), cutoff_allowance(*system)
    limits = (1e-4, 2e-5) if uses_mesh(settings) else (3e-5, 1e-5)  # PME runs at a tolerance of 1e-5
    with nbocl.Nonbonded(particles, settings, domains=flavour.domains) as nonbonded:
        for output in (flavour.output, "virial"):
            result = nonbonded.compute(positions, box, **outputs(output))
            assert (result.terms is None, result.virial is None) == (output == "forces", output != "virial")
            assert_agree(result, expected, allowance, *limits)


@every_flavour
def test_one_domain_and_two_agree(flavour):
    particles, settings, positions, box = system = flavour.system()
    results = []
    for domains in (1, 2):
        with nbocl.Nonbonded(particles, settings, domains=domains) as nonbonded:
            results.append(nonbonded.compute(positions, box, virial=True))
    # Both have the same mesh, so only rounding is left.
    assert_agree(*results, cutoff_allowance(*system), 3e-5, 1e-5)


@every_flavour
def test_the_same_calls_give_the_same_bits(flavour):
    particles, settings, positions, box = flavour.system()
    # The frames call for the same list, for a changed box and, after the atoms drift, for a new search.
    drift = 0.1 * np.sin(positions[::4, ::-1]).repeat(4, axis=0)
    frames = [(positions, 1), (positions + 0.01 * drift, 1), (positions, 1.002), (positions + 0.5 + drift, 1)]

    def bits():
        record = []
        with nbocl.Nonbonded(particles, settings, domains=flavour.domains) as nonbonded:
            for (frame, scale), output in zip(frames, itertools.cycle([flavour.output, "virial"])):
                result = nonbonded.compute(
                    scale * frame, None if box is None else scale * box, **outputs(output)
                )
                arrays = (result.forces, result.virial, result.shift_forces)
                record.append((result.terms, [array.tobytes() for array in arrays if array is not None]))
        return record

    assert bits() == bits()
