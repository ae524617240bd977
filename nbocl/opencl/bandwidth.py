"""Measuring how fast bytes pass between the host and a device."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyopencl as cl

from .devices import Device
from .features import teams_for
from .memory import PinnedPair, Workspace
from .programs import Launch, Program
from .staging import ACCESS, MODES, NOTHING, Staging, modes_of
from .timeline import new_queue

BULK = 32 * 2**20  # the bytes of a transfer whose rate is measured

FRAME = 12 * 23_558  # the bytes of a round trip, each way: the float32 positions of DHFR in water


class Stopwatch:
    """Times actions by name, each up to the end of all that it has enqueued."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._seconds: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._queue.finish()
        self._seconds[name].append(time.perf_counter() - start)

    def medians(self) -> dict[str, float]:
        """Return the typical time of each, in s."""
        return {name: statistics.median(times) for name, times in self._seconds.items()}


def transfer_rates(device: Device, repeats: int = 7) -> dict[str, float]:
    """Return the rate of each way of moving a large buffer, in bytes a second."""
    queue = new_queue(device, "transfers")
    pageable, pinned = np.ones(BULK, np.uint8), PinnedPair(Workspace(device), queue, "uchar", BULK)
    watch = Stopwatch(queue)
    for _ in range(repeats):
        with watch.timing("write"):
            cl.enqueue_copy(queue, pinned.buffer.handle, pageable)
        with watch.timing("read"):
            cl.enqueue_copy(queue, pageable, pinned.buffer.handle)
        with watch.timing("write, pinned"):
            pinned.upload()
        with watch.timing("read, pinned"):
            pinned.download()
        with watch.timing("map"):
            mapped, _ = cl.enqueue_map_buffer(queue, pinned.buffer.handle, ACCESS, 0, (BULK,), np.uint8)
        with watch.timing("copy from mapped"):
            np.copyto(pageable, mapped)
        with watch.timing("copy to mapped"):
            np.copyto(mapped, pageable)
        with watch.timing("unmap"):
            mapped.base.release(queue)
    return {name: BULK / seconds for name, seconds in watch.medians().items()}


def round_trips(device: Device, repeats: int = 200) -> dict[str, float]:
    """Return, for each mode that the device has, the time in s to send a frame through a kernel and back."""
    queue = new_queue(device, "round trips")
    trips = {mode: _round_trip(device, queue, MODES[mode]) for mode in modes_of(device)}
    watch = Stopwatch(queue)
    for _ in range(repeats):
        for mode, trip in trips.items():  # in turn, so that a change of clock or load touches all alike
            with watch.timing(mode):
                trip()
    return watch.medians()


def _round_trip(device: Device, queue: cl.CommandQueue, staging: type[Staging]) -> Callable[[], None]:
    """Return a function that makes the hand-overs of one evaluation, around a kernel that only copies."""
    workspace, words = Workspace(device), FRAME // 4
    inward, outward = staging(workspace, queue, FRAME), staging(workspace, queue, FRAME)
    source = {"output": inward.buffer, "first": 0, "count": words}
    target = {"out": outward.buffer, "out_first": 0, "doubles": False}
    program = Program(workspace, "domain/deliver.cl", {})
    copy = Launch(program, "deliver_forces", teams_for(device, words), **source, **target)
    frame = np.ones(FRAME, np.uint8)

    def trip() -> None:
        np.copyto(inward.host, frame)
        inward.to_device()
        outward.to_device(NOTHING)
        copied = copy(queue)
        inward.to_host(copied, NOTHING)
        outward.to_host(copied).wait()
        np.copyto(frame, outward.host)

    return trip
