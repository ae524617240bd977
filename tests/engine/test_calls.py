"""What a call returns, who owns it, and the ways to wait for it."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bounds import Expected, bits, check
from internals import WATCHDOG, held
from pool import BOX, FIELD, scattered, small_atoms

import nbocl

ATOMS = 80
PARTICLES = small_atoms(ATOMS)
FRAMES = [scattered(ATOMS, seed=seed) for seed in range(4)]
EXPECTED = [Expected(PARTICLES, FIELD, frame, BOX) for frame in FRAMES]
BROKEN = np.where(np.arange(ATOMS)[:, None] == 7, np.nan, FRAMES[0])


@pytest.fixture(params=[1, 2], ids=["one domain", "two domains"])
def nonbonded(request):
    with nbocl.Nonbonded(PARTICLES, FIELD, domains=request.param) as nonbonded:
        nonbonded.compute(FRAMES[0], BOX)
        yield nonbonded


@pytest.mark.parametrize("energy", [True, False])
@pytest.mark.parametrize("virial", [True, False])
def test_a_result_holds_what_was_asked_for(nonbonded, energy, virial):
    result = check(nonbonded, FRAMES[1], BOX, energy=energy, virial=virial)
    assert result.forces.dtype == np.float64
    assert [value is not None for value in (result.energy, result.terms)] == [energy] * 2
    assert [value is not None for value in (result.virial, result.shift_forces, result.shift_vectors)] == [
        virial
    ] * 3


def test_a_result_owns_its_arrays(nonbonded):
    first = nonbonded.compute(FRAMES[0], BOX, virial=True)
    before, second = bits(first), check(nonbonded, FRAMES[1], BOX)
    for array in (second.forces, second.virial, second.shift_forces, second.shift_vectors):
        array[:] = np.nan
    second.terms.clear()
    check(nonbonded, FRAMES[2], BOX)
    nonbonded.close()
    assert bits(first) == before
    EXPECTED[0].check(first)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_out_takes_the_forces(nonbonded, dtype, order):
    whole = np.full((ATOMS, 4), 7, dtype, order)
    out = whole[:, :3]
    assert check(nonbonded, FRAMES[1], BOX, out=out).forces is out
    assert (whole[:, 3] == 7).all()


def test_out_may_be_the_positions(nonbonded):
    array = FRAMES[1].copy()  # far enough from the last frame for the work to be done twice
    EXPECTED[1].check(nonbonded.compute(array, BOX, out=array))


@pytest.mark.parametrize(
    "out",
    [np.zeros((ATOMS, 3), int), np.zeros((3, ATOMS)), np.broadcast_to(0.0, (ATOMS, 3)), [[0.0] * 3] * ATOMS],
    ids=["integers", "transposed", "read-only", "list"],
)
def test_an_unfit_out_is_refused(nonbonded, out):
    with pytest.raises(nbocl.Error, match="out must"):
        nonbonded.submit(FRAMES[0], BOX, out=out)


def test_submit_returns_at_once_and_copies_its_input(nonbonded):
    positions, box = FRAMES[0] + 0.001, np.array(BOX)
    expected = Expected(PARTICLES, FIELD, positions, box)
    with held(nonbonded, "local"):
        pending = nonbonded.submit(positions, box, virial=True)
        positions[:], box[:] = np.nan, np.nan
        assert not pending.done()
    expected.check(pending.result())
    assert pending.done()
    assert pending.result() is pending.result()


def test_polling_alone_finishes_a_call_that_needs_a_new_list(nonbonded):
    pending, deadline = nonbonded.submit(FRAMES[1], BOX), time.monotonic() + WATCHDOG
    while not pending.done():
        assert time.monotonic() < deadline
    EXPECTED[1].check(pending.result())


def test_each_of_several_submits_keeps_its_own_outcome(nonbonded):
    pendings = [nonbonded.submit(frame, BOX) for frame in FRAMES]
    nonbonded.close()
    for pending, expected in zip(pendings[::-1], EXPECTED[::-1], strict=True):
        expected.check(pending.result())


def test_an_error_belongs_to_its_own_call(nonbonded):
    clashing = np.vstack([FRAMES[0][:-1], FRAMES[0][:1]])
    failing, passing = nonbonded.submit(clashing, BOX), nonbonded.submit(FRAMES[1], BOX)
    EXPECTED[1].check(passing.result())
    for _ in range(2):
        with pytest.raises(nbocl.Error, match=f"atoms 0 and {ATOMS - 1}"):
            failing.result()


def test_callbacks_run_once_each_when_the_call_is_done(nonbonded):
    calls = queue.SimpleQueue()
    with held(nonbonded, "local"):
        pending = nonbonded.submit(FRAMES[0], BOX)
        for _ in range(2):
            pending.add_done_callback(lambda given: calls.put((given, given.done())))
        assert calls.empty()
    assert [calls.get(timeout=WATCHDOG) for _ in range(2)] == [(pending, True)] * 2
    pending.add_done_callback(lambda _: calls.put(threading.current_thread()))
    assert calls.get_nowait() is threading.current_thread()
    assert calls.empty()


def test_a_callback_may_make_the_next_call(nonbonded):
    results = queue.SimpleQueue()
    nonbonded.submit(FRAMES[1], BOX).add_done_callback(
        lambda _: results.put(nonbonded.compute(FRAMES[2], BOX))
    )
    EXPECTED[2].check(results.get(timeout=WATCHDOG))


def test_awaiting_leaves_the_event_loop_free(nonbonded):
    async def main():
        with held(nonbonded, "local"):
            waiting = asyncio.ensure_future(nonbonded.submit(FRAMES[0], BOX))
            await asyncio.sleep(0.01)
            assert not waiting.done()
        EXPECTED[0].check(await waiting)
        with pytest.raises(nbocl.Error, match="atom 7"):
            await nonbonded.submit(BROKEN, BOX)

    asyncio.run(main())


def test_a_cancelled_await_leaves_the_call_to_finish(nonbonded):
    async def main():
        with held(nonbonded, "local"):
            pending = nonbonded.submit(FRAMES[0], BOX)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(pending, 0.01)
        EXPECTED[0].check(await pending)

    asyncio.run(main())


def test_threads_that_share_a_calculator_get_their_own_results(nonbonded):
    def work(number):
        for _ in range(10):
            EXPECTED[number].check(nonbonded.compute(FRAMES[number], BOX, energy=number % 2 == 0))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_threads_may_each_have_a_calculator():
    def work(number):
        with nbocl.Nonbonded(PARTICLES, FIELD) as nonbonded:
            for _ in range(10):
                EXPECTED[number].check(nonbonded.compute(FRAMES[number], BOX))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
