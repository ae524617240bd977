"""Calls that a waiting launch serves, and the arrays that it lends. A CPU runs them in a GPU's place."""

import gc
import os
import time

import numpy as np
import pyopencl as cl
import pytest
from bounds import bits, check
from pool import PME, SKEWED, scattered, small_atoms

import nbocl
from nbocl.engine.domain import positions, transfer
from nbocl.model import DeviceError, InputError
from nbocl.opencl import choose_device, fusion, mailbox

DEVICE, ATOMS = choose_device(), 700
pytestmark = pytest.mark.skipif(DEVICE.kernels == "portable", reason="those are never fused")
START = scattered(ATOMS, SKEWED)
FRAMES = START + np.cumsum(np.random.default_rng(0).normal(0, 0.002, (24, ATOMS, 3)), axis=0)


@pytest.fixture(autouse=True)
def served(monkeypatch, reaches_host_memory):
    """Launches stay from the first call on, and the positions come in three pieces."""
    monkeypatch.setattr(fusion, "fuses", lambda *_: True)
    monkeypatch.setattr(mailbox, "FIRST_CREDIT", 10**6)
    monkeypatch.setattr(mailbox, "MOST_CREDIT", 10**6)
    for module in (positions, transfer):
        monkeypatch.setattr(module, "PIECE_ATOMS", 256)


@pytest.fixture
def launches(monkeypatch):
    made, enqueue = [], fusion.FusedLaunch.__call__

    def noting(*arguments):
        made.append(enqueue(*arguments))
        return made[-1]

    monkeypatch.setattr(fusion.FusedLaunch, "__call__", noting)
    return made


def calculator(memory="pinned"):
    return nbocl.Nonbonded(small_atoms(ATOMS), PME, memory=memory)


def all_bits(nonbonded, pause=0.0):
    found = []
    for frame in FRAMES:
        found.append(bits(nonbonded.compute(frame, SKEWED, virial=True)))
        time.sleep(pause)
    return found


@pytest.fixture
def expected():
    with calculator("mapped") as copying:
        return all_bits(copying)


def test_one_launch_serves_many_calls(patient, expected, launches):
    with calculator() as nonbonded:
        assert all_bits(nonbonded) == expected
        assert len(launches) < len(FRAMES) / 2
        check(nonbonded, FRAMES[-2], SKEWED)


def test_a_waiting_launch_searches_when_it_is_asked_to(patient, launches):
    """The atoms go several times as far as a list allows, so a search that was left out would be repeated."""
    scales = 1 + 2e-5 * np.arange(30)
    frames = [(scale * START + [0.02 * n, 0, 0], scale * SKEWED) for n, scale in enumerate(scales)]
    with calculator() as nonbonded:
        for frame in frames[:-1]:
            nonbonded.compute(*frame, virial=True)
        assert len(launches) <= 3
        check(nonbonded, *frames[-1])


def test_threads_post_the_pieces_that_they_have_copied(monkeypatch, patient, expected):
    monkeypatch.setattr(positions, "PIECES_A_RUN", 1)
    monkeypatch.setattr(positions, "threads_for", lambda *_: 3)
    with calculator() as nonbonded:
        assert all_bits(nonbonded) == expected


def test_a_launch_ends_by_itself_and_a_late_call_gets_the_same_bits(expected, launches):
    with calculator() as nonbonded:
        assert all_bits(nonbonded, pause=0.02) == expected
        launches[-1].wait()


def test_a_launch_that_gives_up_between_two_pieces_changes_no_bit(monkeypatch, expected, launches):
    def slowly(self, pieces):
        post(self, pieces)
        if pieces == 1:
            launches[-1].wait()

    post = mailbox.Mailbox.post
    monkeypatch.setattr(mailbox.Mailbox, "post", slowly)
    with calculator() as nonbonded:
        assert all_bits(nonbonded) == expected
    assert len(launches) >= 2 * len(FRAMES)


def test_launches_stop_staying_in_a_slow_loop(monkeypatch, patient, launches):
    monkeypatch.setattr(mailbox, "FIRST_CREDIT", 1)
    stayed = []
    with calculator() as nonbonded:
        for frame in FRAMES:
            nonbonded.compute(frame, SKEWED)
            watched = nonbonded._engine._transfers[0]._mailbox
            stayed.append(watched._end > watched._turn + 1)
            launches[-1].wait()
    assert stayed[0] and not any(stayed[1:])


def test_a_changing_box_has_the_same_bits_whether_or_not_a_launch_was_waiting(request, launches):
    def in_changing_boxes(nonbonded, pause):
        scales = 1 + 2e-4 * np.sin(np.arange(len(FRAMES)) // 2)
        for frame, scale in zip(FRAMES, scales, strict=True):
            yield bits(nonbonded.compute(frame * scale, SKEWED * scale, virial=True))
            time.sleep(pause)
        check(nonbonded, frame * scale, SKEWED * scale)

    with calculator() as nonbonded:
        found = list(in_changing_boxes(nonbonded, 0.02))
    request.getfixturevalue("patient")
    launches.clear()
    with calculator() as nonbonded:
        assert list(in_changing_boxes(nonbonded, 0)) == found
    assert len(launches) < len(FRAMES) / 2


def test_a_waiting_launch_never_serves_with_an_old_box_or_old_parameters(patient):
    with calculator() as nonbonded:
        for box in (SKEWED, SKEWED, 1.001 * SKEWED, 1.001 * SKEWED):
            check(nonbonded, START, box)
        nonbonded.update([3], charges=0.7)
        check(nonbonded, START, box)
        nonbonded.park()
        check(nonbonded, START.astype(np.float32), box)
        nonbonded.compute(START, box, virial=True, per_atom=True)
        check(nonbonded, START, box)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("hold", [lambda f: f, lambda f: f[::2].T, lambda f: memoryview(f[:5])])
def test_forces_that_are_held_are_never_overwritten(monkeypatch, fused, hold):
    monkeypatch.setattr(fusion, "fuses", lambda *_: fused)
    held, copies = [], []
    with calculator() as nonbonded, calculator("mapped") as copying:
        for frame in FRAMES[:6]:
            held.append(hold(nonbonded.compute(frame, SKEWED).forces))
            copies.append(hold(copying.compute(frame, SKEWED).forces))
    del nonbonded
    gc.collect()
    np.testing.assert_array_equal(held, copies)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forces_that_a_forked_child_may_hold_are_not_used_again():
    with calculator() as nonbonded:
        forces = nonbonded.compute(START, SKEWED).forces
        address = forces.ctypes.data
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
        del forces
        assert all(nonbonded.compute(frame, SKEWED).forces.ctypes.data != address for frame in FRAMES[:3])


def test_a_loop_gets_its_forces_without_a_copy():
    with calculator() as nonbonded:
        addresses = set()
        for frame in FRAMES[:8]:
            forces = nonbonded.compute(frame, SKEWED).forces
            forces *= 2
            addresses.add(forces.ctypes.data)
            assert not forces.flags.owndata and forces.dtype == np.float64
    assert len(addresses) == 2


def test_a_launch_that_ends_without_an_answer_is_an_error(monkeypatch):
    with calculator() as nonbonded:
        nonbonded.compute(START, SKEWED)
        with monkeypatch.context() as patch:
            patch.setattr(fusion.FusedLaunch, "__call__", lambda _, queue: cl.enqueue_marker(queue))
            with pytest.raises(DeviceError, match="ended without its results"):
                nonbonded.compute(START, 1.03 * SKEWED)
        check(nonbonded, START, SKEWED)


def test_a_clash_is_named_and_the_next_call_is_right(patient):
    clashing = START.copy()
    clashing[5] = clashing[600] + 1e-4
    with calculator() as nonbonded:
        check(nonbonded, START, SKEWED)
        with pytest.raises(InputError, match=r"atoms 5 and 600"):
            nonbonded.compute(clashing, SKEWED, virial=True)
        check(nonbonded, START, SKEWED)


def test_a_lent_force_that_is_not_a_number_is_named_so(edit_kernels):
    calculator().close()  # the device's first use is checked with the right kernels
    edit_kernels(lambda _, text: text.replace("(-strength)", "(NAN * strength)"))
    with pytest.raises(InputError, match="is not a number"):
        calculator().compute(START, SKEWED)
