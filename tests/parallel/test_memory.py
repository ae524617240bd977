"""Memory modes, arrays on the device, and parking."""

import gc
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from slab_systems import ATOMS, BOX, PARTICLES, POSITIONS, SETTINGS, assert_same_bits, drifting

import nbocl
from nbocl.opencl import host, staging, timeline
from nbocl.opencl import memory as buffers
from nbocl.opencl.devices import choose_device
from nbocl.opencl.host_memory import has_host_buffers

DEVICE = choose_device()
# The jump makes the list stale, so that its evaluation is done twice.
FRAMES = [*drifting(3), (POSITIONS + 0.7, BOX), (POSITIONS.astype(np.float32), BOX)]


@pytest.fixture(params=staging.MODES)
def memory(request):
    if request.param not in staging.modes_of(DEVICE):
        pytest.skip(f"{DEVICE.name} has no {request.param} memory")
    return request.param


def results(**keywords):
    with nbocl.Nonbonded(PARTICLES, SETTINGS, **keywords) as nonbonded:
        return [nonbonded.compute(positions, box, virial=True) for positions, box in FRAMES]


@pytest.fixture(scope="module")
def expected():
    return {domains: results(memory="pinned", domains=domains) for domains in (1, 2)}


@pytest.mark.parametrize("domains", [1, 2])
def test_every_mode_gives_the_same_bits(expected, memory, domains):
    for result, pinned in zip(results(memory=memory, domains=domains), expected[domains], strict=True):
        assert_same_bits(result, pinned)


@pytest.mark.usefixtures("separate_launches")
def test_each_mode_hands_over_in_its_own_way(memory):
    with timeline.recording() as recording, nbocl.Nonbonded(PARTICLES, SETTINGS, memory=memory) as nonbonded:
        nonbonded.compute(POSITIONS, BOX, virial=True)
        recording.take()
        nonbonded.compute(POSITIONS + 0.001, BOX, virial=True)
        names = [span.name for span in recording.take() if span.queue == "local" and "_" not in span.name]
        assert nonbonded.memory == memory
    copies = [] if has_host_buffers(DEVICE) else ["upload", "download"]
    assert names == {"pinned": copies, "svm-fine": []}.get(memory, ["unmap", "unmap", "map", "map"])


def test_the_default_copies_only_to_a_device_with_memory_of_its_own():
    with nbocl.Nonbonded(PARTICLES, SETTINGS) as nonbonded:
        assert (nonbonded.memory == "pinned") == (not DEVICE.handle.host_unified_memory)


def test_a_mode_that_the_device_lacks_is_refused_by_name(monkeypatch):
    with pytest.raises(ValueError, match="'shared'; choose from pinned, mapped, svm-coarse, svm-fine"):
        nbocl.Nonbonded(PARTICLES, SETTINGS, memory="shared")
    monkeypatch.setattr(staging, "_svm_capabilities", lambda _: 0)
    with pytest.raises(ValueError, match=r"has no svm-fine memory; choose from pinned, mapped$"):
        nbocl.Nonbonded(PARTICLES, SETTINGS, memory="svm-fine")


def test_the_staging_array_is_filled_in_place(expected, memory, monkeypatch):
    with nbocl.Nonbonded(PARTICLES, SETTINGS, memory=memory) as nonbonded:
        targets, copyto = [], np.copyto
        monkeypatch.setattr(
            np, "copyto", lambda target, source: targets.append(target) or copyto(target, source)
        )
        for (positions, box), pinned in zip(FRAMES, expected[1], strict=True):
            array = nonbonded.staging(positions.dtype)
            array[:] = positions
            assert_same_bits(nonbonded.compute(array, box, virial=True), pinned)
            assert not any(np.shares_memory(target, array) for target in targets)
    del nonbonded
    gc.collect()
    np.testing.assert_array_equal(array, positions)  # it outlives the calculator


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays_on_the_device_give_the_same_bits(expected, memory, dtype):
    with nbocl.Nonbonded(PARTICLES, SETTINGS, memory=memory) as nonbonded:
        queue = cl.CommandQueue(nonbonded.queue.context)
        room = cl_array.to_device(queue, np.full((ATOMS + 2, 3), 7, dtype))
        for (positions, box), pinned in zip(FRAMES, expected[1], strict=True):
            given = cl_array.to_device(queue, np.vstack([positions[:1], positions]))[1:]
            out = room[1:-1]
            result = nonbonded.compute(given, box, virial=True, out=out)
            assert result.forces is out and result.terms == pinned.terms
            np.testing.assert_array_equal(result.shift_forces, pinned.shift_forces)
            np.testing.assert_array_equal(
                room.get(), np.pad(pinned.forces, [(1, 1), (0, 0)], constant_values=7)
            )


def test_positions_and_forces_on_the_device_never_reach_the_host(expected):
    with nbocl.Nonbonded(PARTICLES, SETTINGS, memory="pinned") as nonbonded:
        out = cl_array.empty(nonbonded.queue, (ATOMS, 3), np.float32)
        for positions, box in FRAMES[:2]:
            nonbonded.compute(cl_array.to_device(nonbonded.queue, positions), box, virial=True, out=out)
        assert not nonbonded.staging().any()
        assert not nonbonded._engine._transfers[0]._forces.any()
        # Either side may still be on the host.
        given = cl_array.to_device(nonbonded.queue, FRAMES[2][0])
        assert_same_bits(nonbonded.compute(given, FRAMES[2][1], virial=True), expected[1][2])
        nonbonded.compute(*FRAMES[3], virial=True, out=out)
        np.testing.assert_array_equal(out.get(), expected[1][3].forces)


def test_an_evaluation_waits_for_the_arrays_events(expected):
    with nbocl.Nonbonded(PARTICLES, SETTINGS) as nonbonded:
        nonbonded.compute(*FRAMES[0], virial=True)
        queue, gate = cl.CommandQueue(nonbonded.queue.context), cl.UserEvent(nonbonded.queue.context)
        given, later = (cl_array.to_device(queue, positions) for positions, _ in FRAMES[:2])
        given.add_event(cl.enqueue_copy(queue, given.data, later.data, wait_for=[gate]))
        last_write = given.events[-1]
        try:
            pending = nonbonded.submit(given, FRAMES[1][1], virial=True)
            done_early = pending.done()
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
        assert not done_early
        assert given.events[-1] != last_write  # so the caller's next write waits for the reading
        assert_same_bits(pending.result(), expected[1][1])


def test_faults_in_an_array_on_the_device_are_named():
    with nbocl.Nonbonded(PARTICLES, SETTINGS) as nonbonded:
        queue, lost, clashing = nonbonded.queue, POSITIONS.copy(), POSITIONS.copy()
        lost[5, 0], clashing[400] = np.nan, clashing[800] + 0.001
        foreign = cl.CommandQueue(cl.Context([DEVICE.handle]))
        for array, message in (
            (cl_array.to_device(queue, lost), "atom 5 is at"),
            (cl_array.to_device(queue, clashing), "atoms 400 and 800"),
            (cl_array.to_device(queue, POSITIONS[1:]), rf"shape \({ATOMS - 1}, 3\)"),
            (cl_array.to_device(queue, POSITIONS.astype(int)), "is int64"),
            (cl_array.to_device(queue, np.asfortranarray(POSITIONS)), "C-contiguous"),
            (cl_array.to_device(foreign, POSITIONS), "another OpenCL context"),
        ):
            with pytest.raises(ValueError, match=message):
                nonbonded.compute(array, BOX, virial=True)
    with nbocl.Nonbonded(PARTICLES, SETTINGS, domains=2) as nonbonded:
        with pytest.raises(ValueError, match="needs a single domain"):
            nonbonded.compute(cl_array.to_device(nonbonded.queue, POSITIONS), BOX)
        with pytest.raises(ValueError, match="needs a single domain"):
            nonbonded.staging()


@pytest.mark.parametrize("domains", [1, 2])
def test_parking_changes_no_bit(expected, memory, domains):
    with nbocl.Nonbonded(PARTICLES, SETTINGS, memory=memory, domains=domains) as nonbonded:
        nonbonded.park()
        for (positions, box), unparked in zip(FRAMES, expected[domains], strict=True):
            pending = nonbonded.submit(positions, box, virial=True)
            nonbonded.park()
            nonbonded.park()
            assert_same_bits(pending.result(), unparked)


def test_parking_moves_every_buffer_out_and_the_next_call_moves_it_back(monkeypatch):
    def live_buffers():
        gc.collect()
        held = gc.get_referents(*gc.get_objects())
        return {each.int_ptr: each for each in held if type(each) is cl.Buffer}

    moves, migrate = {}, buffers.migrate

    def spy(queue, moved, flags):
        moves.setdefault(flags, []).extend(buffer.handle.int_ptr for buffer in moved)
        return migrate(queue, moved, flags=flags)

    monkeypatch.setattr(buffers, "migrate", spy)
    before = live_buffers()
    with nbocl.Nonbonded(PARTICLES, SETTINGS, memory="pinned", domains=2) as nonbonded:
        nonbonded.compute(POSITIONS, BOX, virial=True)
        pairs = [each for each in gc.get_objects() if type(each) is buffers.PinnedPair]
        on_host = {pair.direct.handle.int_ptr for pair in pairs if pair.direct}
        made = sorted(live_buffers().keys() - before.keys() - on_host)
        nonbonded.park()
        assert len(made) > 50 and sorted(moves.pop(cl.mem_migration_flags.HOST)) == made and not moves
        nonbonded.compute(POSITIONS, BOX, virial=True)
        assert sorted(moves[0]) == made


@pytest.mark.parametrize("rows", [43_692, 100_001])
def test_threads_share_the_copies_to_and_from_a_gpu(rows, monkeypatch):
    monkeypatch.setattr(host, "THREADS", 4)
    gpu, source = replace(DEVICE, kind="gpu"), np.random.default_rng(0).random((rows, 3), np.float32)
    target = np.zeros((rows, 3))
    host.copy_on_host(target, source, gpu)
    np.testing.assert_array_equal(target, source)
    with pytest.raises(ValueError, match="broadcast"):  # only a helper's rows do not fit
        host.copy_on_host(target, source[:-1], gpu)
