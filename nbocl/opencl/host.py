"""Copies between a caller's arrays and the staging."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import NDArray

from .devices import Device

BYTES_A_THREAD = 2**20  # less is done before a thread has woken
THREADS = min(4, os.cpu_count() or 1)


def copy_on_host(target: NDArray, source: NDArray, device: Device) -> None:
    """Copy and convert rows. On one core, a large system's would take longer than its forces do on a GPU."""
    parts = min(THREADS, target.nbytes // BYTES_A_THREAD)
    if parts < 2 or device.kind == "cpu":
        target[...] = source
        return
    first, *rest = (slice(len(target) * n // parts, len(target) * (n + 1) // parts) for n in range(parts))
    copies = [_helpers().submit(np.copyto, target[rows], source[rows]) for rows in rest]
    try:
        target[first] = source[first]
    finally:  # also after Ctrl-C, or they might write over the next call's
        wait(copies)
    for copy in copies:
        copy.result()


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS - 1, "nbocl-copy")
