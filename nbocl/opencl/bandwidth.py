"""Measuring how fast bytes pass between the host and a device."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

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


def transfer_rates(device: Device, repeats: int = 7) -> dict[str, float]:
    """Return the rate of each way of moving a large buffer, in bytes a second."""
    queue = new_queue(device, "transfers")
    pageable, pinned = np.ones(BULK, np.uint8), PinnedPair(Workspace(device), queue, "uchar", BULK)
    buffer, mapped = pinned.buffer.handle, list[Any]()
    actions: dict[str, Callable] = {
        "write": lambda: cl.enqueue_copy(queue, buffer, pageable),
        "read": lambda: cl.enqueue_copy(queue, pageable, buffer),
        "write, pinned": pinned.upload,
        "read, pinned": pinned.download,
        "map": lambda: mapped.append(cl.enqueue_map_buffer(queue, buffer, ACCESS, 0, (BULK,), np.uint8)[0]),
        "copy from mapped": lambda: np.copyto(pageable, mapped[0]),
        "copy to mapped": lambda: np.copyto(mapped[0], pageable),
        "unmap": lambda: mapped.pop().base.release(queue),
    }
    return {name: BULK / seconds for name, seconds in _median_times(queue, actions, repeats).items()}


def round_trips(device: Device, repeats: int = 200) -> dict[str, float]:
    """Return, for each mode that the device has, the time in s to send a frame through a kernel and back."""
    queue = new_queue(device, "round trips")
    trips = {mode: _round_trip(device, queue, MODES[mode]) for mode in modes_of(device)}
    return _median_times(queue, trips, repeats)


def _median_times(queue: cl.CommandQueue, actions: Mapping[str, Callable], repeats: int) -> dict[str, float]:
    """Return the typical time of each action, in s, up to the end of all that it has enqueued."""
    seconds: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(repeats):
        for name, action in actions.items():  # in turn, so that a change of clock or load touches all alike
            start = time.perf_counter()
            action()
            queue.finish()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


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
