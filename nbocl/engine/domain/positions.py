"""The positions that a caller has given, on their way to the device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...opencl import Buffer, Staging, Workspace, memory
from ...opencl.arrays import DeviceArray, events_of
from ...opencl.host import copy_in_runs, copy_on_host, threads_for
from ...opencl.mailbox import ALL_PIECES

PIECE_ATOMS = 4096
"""A launch that is waiting takes the positions in pieces of so many atoms, while the host copies the next."""
PIECES_A_RUN = 4  # that one of several threads copies at a time
CACHE_LINE = 64  # bytes
CACHED_BYTES = 2**20  # a larger staging would not stay in the cache of the host's core


class InputPositions:
    """The last positions that were given. They outlast cell grids, so that an evaluation can be done again.

    They are kept unrounded, since only the device knows which image it will want.
    """

    views: list[NDArray]  # the staging's bytes as N × 3 of float32, and of float64
    doubles = True  # whether the positions are float64
    on_device = False  # whether they came from the device, and so lie in a buffer there, not in the staging
    _uncopied: NDArray | None = None  # the caller's array, until the staging has its numbers

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, atoms: int, mode: type[Staging]) -> None:
        self._workspace, self.queue = workspace, queue
        self.staging = mode(workspace, queue, 24 * atoms)
        self._parts = slice(12 * atoms), slice(24 * atoms)
        self.views = [
            self.staging.host[part].view(dtype).reshape(atoms, 3)
            for part, dtype in zip(self._parts, (np.float32, np.float64), strict=True)
        ]
        self._leading_pieces = [slice(n, n + PIECE_ATOMS) for n in range(0, atoms - PIECE_ATOMS, PIECE_ATOMS)]
        self._last_piece = slice(len(self._leading_pieces) * PIECE_ATOMS, atoms)
        self._threads = threads_for(24 * atoms, workspace.device)
        # A word of each cache line, by pieces. The device may still be reading the last piece.
        pieces = self._leading_pieces if 24 * atoms <= CACHED_BYTES else []
        self._lines = [
            [view[rows].reshape(-1).view(np.int32)[:: CACHE_LINE // 4] for rows in pieces]
            for view in self.views
        ]
        self._kept: Buffer | None = None

    def read(self) -> NDArray:
        """Return the positions, in nm. Those on the device have to be fetched, which is slow."""
        view = self.views[self.doubles]
        if not self.on_device or self._kept is None:
            return view if self._uncopied is None else self._uncopied
        return self._kept.read(self.queue)[0].view(view.dtype)[: view.size].reshape(view.shape)

    def take(self, positions: NDArray | DeviceArray) -> None:
        """Take new positions. An array on the host is copied later, unless the caller wrote it in place."""
        self.doubles, self.on_device = positions.dtype.itemsize == 8, isinstance(positions, DeviceArray)
        self._uncopied = None
        if isinstance(positions, DeviceArray):
            self._kept = self._kept or self._workspace.empty("uint", self.staging.host.nbytes // 4)
            part = {"byte_count": positions.nbytes, "src_offset": positions.offset}
            # With this event on the array, whatever the caller does to it next waits for the copy.
            source, written = positions.base_data, events_of(positions)
            positions.add_event(memory.copy(self.queue, self._kept, source, wait_for=written, **part))
        elif positions is not self.views[self.doubles]:
            self._uncopied = positions

    def hand_over(self) -> Any:
        """Give the positions to the device, and return the kernel argument that holds them."""
        if self.on_device:
            return self._kept
        if self._uncopied is not None:
            copy_on_host(self.views[self.doubles], self._uncopied, self._workspace.device)
            self._uncopied = None
        if self.staging.direct is not None:
            return self.staging.direct
        self.staging.to_device(self._parts[self.doubles])
        return self.staging.buffer

    def send(self, post: Callable[[int], None]) -> None:
        """Copy the positions to a staging that a launch is watching, and post how many pieces it has."""
        source, target = self._uncopied, self.views[self.doubles]
        if source is not None and self._threads > 1:
            run = PIECES_A_RUN * PIECE_ATOMS
            copy_in_runs(target, source, run, self._threads, lambda runs: post(PIECES_A_RUN * runs))
        elif source is not None:
            for count, rows in enumerate(self._leading_pieces, start=1):
                target[rows] = source[rows]
                post(count)
            target[self._last_piece] = source[self._last_piece]
        post(ALL_PIECES)
        self._uncopied = None

    def reclaim_lines(self, is_over: Callable[[], bool]) -> None:
        """Use a wait to overwrite the staging with the values that it has, which makes the next copy faster.

        The device's reads take from this core the right to write those cache lines. A store wins it back.
        """
        for words in self._lines[self.doubles]:
            if is_over():
                break
            np.bitwise_or(words, 0, out=words)
