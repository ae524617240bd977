"""Copies between a caller's arrays and the staging."""

import functools
import os
import threading
from queue import SimpleQueue

from numpy.typing import NDArray

from .devices import Device

BYTES_A_THREAD = 2**19  # less is done before a thread has woken
THREADS = min(4, os.cpu_count() or 1)


def copy_on_host(target: NDArray, source: NDArray, device: Device) -> None:
    """Copy and convert rows. On one core, a large system's would take longer than its forces do on a GPU."""
    parts = min(THREADS, target.nbytes // BYTES_A_THREAD)
    if parts < 2 or device.kind == "cpu":
        target[...] = source
        return
    rows, outcomes, pending = -(-len(target) // parts), SimpleQueue[Exception | None](), 0
    try:
        for start in range(rows, len(target), rows):
            _jobs().put((target[start : start + rows], source[start : start + rows], outcomes))
            pending += 1
        target[:rows] = source[:rows]
    finally:  # also after Ctrl-C, or they might write over the next call's
        errors = [outcomes.get() for _ in range(pending)]
    for error in filter(None, errors):
        raise error


@functools.cache
def _jobs() -> SimpleQueue:
    """Return the helper threads' queue. An executor's futures would cost as much as they save."""
    jobs: SimpleQueue = SimpleQueue()
    for _ in range(THREADS - 1):
        threading.Thread(target=_serve, args=(jobs,), name="nbocl-copy", daemon=True).start()
    return jobs


def _serve(jobs: SimpleQueue) -> None:
    while True:
        _copy(*jobs.get())


def _copy(target: NDArray, source: NDArray, outcomes: SimpleQueue) -> None:
    try:
        target[...] = source
    except Exception as error:
        outcomes.put(error)
    else:
        outcomes.put(None)
