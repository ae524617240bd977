"""Copies between a caller's arrays and the staging."""

import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

from numpy.typing import NDArray

from .devices import Device

BYTES_A_THREAD = 2**19  # less is done before a thread has woken
THREADS = min(4, os.cpu_count() or 1)


def threads_for(size: int, device: Device) -> int:
    """Return how many threads should copy so many bytes. A GPU would wait long for a single core's copy."""
    return 1 if device.kind == "cpu" else max(1, min(THREADS, size // BYTES_A_THREAD))


def copy_on_host(target: NDArray, source: NDArray, device: Device) -> None:
    """Copy and convert rows."""
    if (threads := threads_for(target.nbytes, device)) == 1:
        target[...] = source
    else:
        copy_in_runs(target, source, -(-len(target) // threads), threads, lambda _: None)


def copy_in_runs(
    target: NDArray, source: NDArray, rows: int, threads: int, report: Callable[[int], None]
) -> None:
    """Have threads copy runs of so many rows. After each run, report how many of the first ones are done."""
    count = -(-len(target) // rows)
    numbers, is_done = iter(range(count)), [False] * (count + 1)

    def copy_runs() -> None:
        for number in numbers:
            run = slice(number * rows, (number + 1) * rows)
            target[run], is_done[number] = source[run], True
            report(is_done.index(False))

    outcomes, pending = SimpleQueue[Exception | None](), 0
    try:
        for _ in range(threads - 1):
            _jobs().put((copy_runs, outcomes))
            pending += 1
        copy_runs()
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
        _do(*jobs.get())


def _do(job: Callable[[], None], outcomes: SimpleQueue) -> None:
    try:
        job()
    except Exception as error:
        outcomes.put(error)
    else:
        outcomes.put(None)
