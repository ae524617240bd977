"""Queues, and a record of what ran on them and when, by the device's own clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyopencl as cl

from .devices import Device


class Span(NamedTuple):
    """A command's name and queue, and its start and end in µs."""

    name: str
    queue: str
    start: float
    end: float


class Timeline:
    """The commands of the queues that were made while it was recording."""

    def __init__(self, overlap: bool) -> None:
        self.overlap = overlap
        self.shared: dict[Device, cl.CommandQueue] = {}
        self.queues: dict[int, str] = {}
        self.events: list[tuple[str, str, cl.Event]] = []

    def take(self) -> list[Span]:
        """Wait for the commands since the last call, and return them."""
        events, self.events = self.events, []
        for _, _, event in events:
            event.wait()
        return [Span(name, queue, e.profile.start / 1e3, e.profile.end / 1e3) for name, queue, e in events]


RECORDING: list[Timeline] = []


@contextmanager
def recording(overlap: bool = True) -> Iterator[Timeline]:
    """Time every command on the queues that are made within the block. That slows them a little.

    Without overlap a device's queues are all one, so that each command has the device to itself, and no
    kernels are fused.
    """
    RECORDING.append(Timeline(overlap))
    try:
        yield RECORDING[-1]
    finally:
        RECORDING.pop()


@contextmanager
def unrecorded() -> Iterator[None]:
    """Keep the queues that are made within the block out of every timeline."""
    timelines, RECORDING[:] = RECORDING[:], []
    try:
        yield
    finally:
        RECORDING[:] = timelines


def is_recording() -> bool:
    """Say whether a timeline wants a span for each call."""
    return bool(RECORDING)


def times_kernels_alone() -> bool:
    """Say whether a timeline wants each kernel's own time, so that none may be fused."""
    return any(not timeline.overlap for timeline in RECORDING)


def new_queue(device: Device, name: str) -> cl.CommandQueue:
    """Return an in-order queue, which a timeline will know by this name."""
    properties = cl.command_queue_properties.PROFILING_ENABLE if RECORDING else 0
    queue = cl.CommandQueue(device.context, device.handle, properties)
    for timeline in RECORDING:
        if not timeline.overlap:
            queue = timeline.shared.setdefault(device, queue)
        timeline.queues[queue.int_ptr] = name
    return queue


def noted(name: str, queue: cl.CommandQueue, event: cl.Event) -> cl.Event:
    """Return a command's event, after telling any timeline of it."""
    for timeline in RECORDING:
        if queue.int_ptr in timeline.queues:
            timeline.events.append((name, timeline.queues[queue.int_ptr], event))
    return event
