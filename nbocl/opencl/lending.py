"""Arrays that a kernel writes in the host's memory, and that the caller then gets with no copy."""

import os
import weakref
from collections.abc import Callable

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .memory import Workspace, page_locked

LOANS = 2  # a loop holds the last result while it asks for the next
LINE = 128  # bytes; only whole lines cross the bus fast
ROW = np.dtype((np.float64, 3))


class LentArrays:
    """A few N × 3 arrays of float64, numbered from 1. Each is free again once no view of it is left.

    Attributes:
        buffer: All of them, as a kernel's argument.
        stride: The numbers from one array's start to the next one's.
    """

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, rows: int) -> None:
        size = rows * ROW.itemsize
        spacing = size + -size % LINE
        self.buffer, memory = page_locked(workspace.device, queue, LOANS * spacing)
        self.stride = spacing // 8
        self._memories = {n + 1: memory[n * spacing :][:size].data for n in range(LOANS)}
        self._loans: dict[int, Callable[[], NDArray | None]] = dict.fromkeys(self._memories, lambda: None)
        _lenders.add(self)

    def free(self) -> int:
        """Return the number of an array that nobody holds, or 0."""
        for number, loan in self._loans.items():
            if loan() is None:
                return number
        return 0

    def lend(self, number: int) -> NDArray:
        """Return an array. It owns its views, because it is made from a memoryview and not from another."""
        array = np.frombuffer(self._memories[number], ROW)
        self._loans[number] = weakref.ref(array)
        return array

    def give_away(self) -> None:
        """Never use again the arrays that are held now."""
        self._loans = {number: loan for number, loan in self._loans.items() if loan() is None}


def _before_fork() -> None:
    """A forked child shares this memory, and may hold an array for longer than the parent does."""
    for lender in _lenders:
        lender.give_away()


_lenders: weakref.WeakSet[LentArrays] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=_before_fork)
