"""Watching a word of the host's memory that a running kernel sets. ``kernels/host_flags.h`` is its side.

The host learns of a result some µs sooner than from the launch's event, and before the launch has ended.
"""

import ctypes
import functools
from collections.abc import Callable

import pyopencl as cl

from ..model import DeviceError

MOST_LOOKS = 4000  # in about 2 ms; then the host waits for the queue


def await_flag(words: memoryview, index: int, least: int, queue: cl.CommandQueue) -> None:
    """Wait until a launch on a flushed queue has raised one of the words to at least a value."""
    yield_core = _sched_yield()
    for _ in range(MOST_LOOKS):
        if words[index] >= least:
            return
        yield_core()
    queue.finish()
    if words[index] < least:
        raise DeviceError("a launch ended without its results; update the driver, or use another device")


def await_soon(event: cl.Event, queue: cl.CommandQueue) -> None:
    """Wait for a CPU's command that is about to end. To sleep and be woken would take as long again."""
    queue.flush()
    yield_core = _sched_yield()
    for _ in range(MOST_LOOKS):
        if event.command_execution_status <= cl.command_execution_status.COMPLETE:
            break
        yield_core()
    event.wait()


@functools.cache
def _sched_yield() -> Callable[[], int]:
    """Return the C library's function, which lets other Python threads run. That of ``os`` does not."""
    return ctypes.CDLL(None).sched_yield
