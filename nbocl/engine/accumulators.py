"""Where the forces on a set of atoms add up. ``kernels/sums.h`` has the forms."""

import numpy as np
import pyopencl as cl

from ..model import Floats
from ..opencl import Buffer, CType, Device, Launch, Program, alias, teams_for
from .atoms import AtomData
from .constants import DEFINES, FIXED_PER_UNIT


def mark_bytes(slots: int) -> int:
    """Return the size of one of a CPU's threads' marks."""
    return 64 * (slots // 512 + 1)


def thread_bytes(slots: int) -> int:
    """Return the size of its forces and marks together."""
    return 16 * slots + mark_bytes(slots)


def accumulator_type(device: Device) -> CType:
    """Return the type that the kernels call ``Accumulator``."""
    return alias("Accumulator", "float4" if device.backend.has_thread_forces else "long")


class Accumulators:
    """Zeroed sums for the forces on some atoms.

    Args:
        threads: How many of a CPU's add to them.
        reached: If the atoms are a list's j-atoms, the clusters that each thread's rows reach.

    Attributes:
        partial: What force terms add to. On a CPU it has an array for each thread.
        total: What is read and cleared. On a GPU it is the same buffer.
        adding_up: The launches that must come between the two.
    """

    def __init__(self, atoms: AtomData, threads: int, reached: Buffer | None) -> None:
        self._atoms, workspace, slots = atoms, atoms.workspace, atoms.slots
        self.adding_up: list[Launch] = []
        kind = accumulator_type(workspace.device)
        if not workspace.device.backend.has_thread_forces:
            self.total = self.partial = workspace.zeros(kind, 3 * slots)
            return
        each = thread_bytes(slots) // 16
        self.total, self.partial = (workspace.zeros(kind, n) for n in (slots, threads * each))
        program, teams = Program(workspace, "forces/threads.cl", DEFINES), teams_for(workspace.device, slots)
        buffers = dict(reached=reached, thread_forces=self.partial, forces=self.total)
        self.adding_up = [Launch(program, "add_up_threads", teams, slots=slots, threads=threads, **buffers)]

    def read(self, queue: cl.CommandQueue, replica: int) -> Floats:
        """Wait for the queue, and return the total on each atom, in kJ/mol/nm."""
        sums, slots = self.total.read(queue)[replica], self._atoms.slot_of.read(queue)[replica]
        if self.adding_up:
            return sums[slots, :3].astype(np.float64)
        return sums.reshape(3, -1).T[slots] / FIXED_PER_UNIT
