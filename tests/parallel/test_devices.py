"""Several devices in one process."""

from dataclasses import replace

import numpy as np
import pytest
from slab_systems import (
    ATOMS,
    BOX,
    PARTICLES,
    POSITIONS,
    SETTINGS,
    assert_agree,
    assert_same_bits,
    film,
    sub_devices,
)

import nbocl
from nbocl.opencl import devices, timeline
from nbocl.parallel.multi_device import shares_of_work


def owners_in(nonbonded):
    owners = np.full(ATOMS, -1)
    for domain, home in enumerate(nonbonded._engine.homes):
        owners[home] = domain
    return owners


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", ["sub-devices", "one device"])
def test_domains_agree_with_one_while_atoms_change_owner(run, kind, count):
    chosen = sub_devices(count) if kind == "sub-devices" else [None] * count
    owners = []
    with nbocl.Nonbonded(PARTICLES, SETTINGS, device=chosen) as nonbonded:
        for positions, box, expected in run:
            assert_agree(nonbonded.compute(positions, box, virial=True), expected, positions, box)
            if count > 1:
                owners.append(owners_in(nonbonded))
    if count > 1:
        cuts = np.diff(owners, axis=0).any(axis=1).sum()
        assert 2 <= cuts <= len(run) // 2
        assert (owners[0] != owners[-1]).mean() > 0.1


@pytest.mark.parametrize("shares", [(0, 1), (0.5, 0, 0.5), (0, 0.3, 0.7, 0)])
@pytest.mark.parametrize("kind", ["sub-devices", "one device"])
def test_a_film_with_empty_domains_agrees_with_one_domain(whole, kind, shares):
    chosen = sub_devices(len(shares)) if kind == "sub-devices" else [None] * len(shares)
    with nbocl.Nonbonded(PARTICLES, SETTINGS, device=chosen) as nonbonded:
        nonbonded._engine._shares = np.array(shares, float)
        result = nonbonded.compute(*film(), virial=True)
        assert [len(home) > 0 for home in nonbonded._engine.homes] == [share > 0 for share in shares]
    assert_agree(result, whole.compute(*film(), virial=True), *film())


def test_the_same_calls_on_several_devices_give_the_same_bits(run):
    def results():
        with nbocl.Nonbonded(PARTICLES, SETTINGS, device=sub_devices(2)) as nonbonded:
            return [nonbonded.compute(positions, box, virial=True) for positions, box, _ in run[:5]]

    for first, second in zip(results(), results(), strict=True):
        assert_same_bits(first, second)


def test_another_devices_atoms_migrate_before_the_mesh_and_its_forces_after():
    with timeline.recording() as recording, nbocl.Nonbonded(PARTICLES, SETTINGS, sub_devices(2)) as nonbonded:
        nonbonded.compute(POSITIONS, BOX, virial=True)
        spans = recording.take()
    on_mesh = [span.name for span in spans if span.queue == "mesh" and span.name != "bin_clusters"]
    assert on_mesh[:3] == ["spread_charges", "migrate", "spread_charges"]  # the first is at home
    order = [(span.name, span.queue) for span in spans]
    assert order.index(("gather_forces", "mesh")) < order.index(("migrate", "local"))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_bad_atom_is_named_and_the_next_call_is_right(run, bad):
    positions, box, expected = run[0]
    broken = positions.copy()
    broken[777, 1] = bad
    with nbocl.Nonbonded(PARTICLES, SETTINGS, domains=3) as nonbonded:
        for _ in range(2):  # before there are slabs, and after
            with pytest.raises(ValueError, match="atom 777 is at"):
                nonbonded.compute(broken, box, virial=True)
            assert_agree(nonbonded.compute(positions, box, virial=True), expected, positions, box)


def test_shares_follow_strength_and_spare_the_device_with_the_mesh():
    device = devices.choose_device()
    weak, strong = (replace(device, compute_units=units) for units in (10, 30))
    np.testing.assert_allclose(shares_of_work([weak, strong], with_mesh=False), [0.25, 0.75])
    # With a mesh of 0.4 there is 1.4 to do: 1.05 for the strong device, of which 0.65 is pairs.
    np.testing.assert_allclose(shares_of_work([strong, weak], with_mesh=True), [0.65, 0.35])
    np.testing.assert_allclose(shares_of_work([weak, strong], with_mesh=True), [0, 1])
    np.testing.assert_allclose(shares_of_work([weak, weak], with_mesh=True), [0.5, 0.5])


def test_sub_devices_divide_the_compute_units_and_share_a_context():
    names, whole = sub_devices(2), devices.choose_device()
    first, second = devices.choose_devices(names)
    assert first.handle != second.handle and first.context is second.context
    assert first.handle.max_compute_units == whole.compute_units // int(names[0][-1])


def test_devices_that_cannot_be_had_are_refused_by_name():
    device = devices.choose_device()
    other = replace(device, name="another make", kind="other")
    for choice, message in (
        ([device, other], "another make .* cannot share a context"),
        ([], "empty list"),
        (f"{device.index}:0/2", "no sub-device 0/2"),
        (f"{device.index}:1/9999", "sub-devices, not 9999"),
    ):
        with pytest.raises(ValueError, match=message):
            nbocl.Nonbonded(PARTICLES, SETTINGS, device=choice)


def test_turns_go_round_the_devices_of_the_best_kind(monkeypatch):
    device = devices.choose_device()
    kinds = ("gpu", "gpu", "gpu", "cpu")
    machine = [replace(device, index=index, kind=kind) for index, kind in enumerate(kinds)]
    monkeypatch.setattr(devices, "list_devices", lambda: machine)
    monkeypatch.delenv("NBOCL_DEVICE", raising=False)
    assert [devices.choose_device(None, turn).index for turn in range(5)] == [0, 1, 2, 0, 1]
    assert [devices.choose_device(2, turn).index for turn in range(2)] == [2, 2]
