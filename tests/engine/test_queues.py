"""Results rest on events alone: holding one queue back while the others run ahead changes no bit."""

from contextlib import nullcontext

import numpy as np
import pytest
from bounds import Expected, bits
from internals import WATCHDOG, held, remove_marker, runs_dry
from pool import BOX, FIELD, PME, scattered, small_atoms
from protocol import evaluate, launch

import nbocl

ATOMS = 60
PARTICLES = small_atoms(ATOMS, exclusions=np.arange(40).reshape(-1, 2))
POSITIONS = scattered(ATOMS, apart=0.2)
HOME, HALO = np.split(np.random.default_rng(0).permutation(ATOMS), [35])
OTHER = {"local": "nonlocal", "nonlocal": "local"}
HEAD_START = 0.1  # s; for a queue that ought to be waiting, to show that it is not

either_queue = pytest.mark.parametrize("queue", OTHER)


def moving(count, size):
    """Return frames that differ, so that positions left over from the last call would show."""
    return POSITIONS + np.random.default_rng(1).uniform(-size, size, (count, ATOMS, 3))


def record(domain, frames, queue=None, head_start=0.0):
    """Return the bits of calls with and without energies, each made with the queue held back."""
    outcomes = []
    for number, frame in enumerate(frames):
        with held(domain, queue) if queue else nullcontext():
            launch(domain, frame[HOME], frame[HALO], BOX, energy=number % 3 == 0, virial=number % 6 == 0)
            if head_start:
                runs_dry(domain, OTHER[queue], head_start)
        outcomes.append((domain.wait_nonlocal().tobytes(), bits(domain.wait_local())))
    return outcomes


@pytest.fixture
def twins():
    """Two domains that have allocated and compiled all they need, since that may wait for a queue."""
    with (
        nbocl.Domain(PARTICLES, FIELD, home=HOME, halo=HALO) as first,
        nbocl.Domain(PARTICLES, FIELD, home=HOME, halo=HALO) as second,
    ):
        for domain in (first, second):
            record(domain, [POSITIONS] * 2)
        yield first, second


@either_queue
def test_one_frame_a_thousand_times_gives_the_same_bits(twins, queue):
    period = record(twins[0], [POSITIONS] * 6)
    assert record(twins[1], [POSITIONS] * 1002, queue) == period * 167


@either_queue
@pytest.mark.parametrize("size", [0.01, 0.09], ids=["old lists", "new searches"])
def test_holding_a_queue_back_changes_no_bit(twins, queue, size):
    frames = moving(4, size)
    assert record(twins[1], frames, queue, HEAD_START) == record(twins[0], frames)


@either_queue
def test_holding_a_queue_back_changes_the_result_without_the_wait_for_its_marker(twins, queue, monkeypatch):
    frames = moving(2, 0.01)
    remove_marker(monkeypatch, twins[1], queue)
    assert record(twins[1], frames, queue, WATCHDOG / 2) != record(twins[0], frames)


def test_the_halo_forces_come_while_the_local_queue_is_still_busy(twins):
    expected, _ = evaluate(twins[0], POSITIONS[HOME], POSITIONS[HALO], BOX)
    domain = twins[1]
    domain.launch_local(POSITIONS[HOME], BOX)
    with held(domain, "local"):
        domain.launch_nonlocal(POSITIONS[HALO])
        domain.copy_back_nonlocal()
        domain.copy_back_local()
        np.testing.assert_array_equal(domain.wait_nonlocal(), expected)
    domain.wait_local()


@pytest.mark.parametrize("queue", ["local", "nonlocal", "mesh"])
def test_the_mesh_and_the_pairs_wait_for_each_other(queue):
    with nbocl.Nonbonded(PARTICLES, PME, domains=2) as nonbonded:
        nonbonded.compute(POSITIONS, BOX)
        for frame in moving(2, 0.02):
            with held(nonbonded, queue):
                pending = nonbonded.submit(frame, BOX, virial=True)
                runs_dry(nonbonded, "mesh" if queue == "local" else "local", HEAD_START)
                assert not pending.done()
            Expected(PARTICLES, PME, frame, BOX).check(pending.result())
