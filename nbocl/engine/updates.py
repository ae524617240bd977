"""Sending changed parameters to a zone that keeps its sort and its list."""

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model.arrays import Indices
from ..opencl import memory
from ..opencl.programs import Launch, Program, teams_for
from .assembly import Stage

CHARGE_CHANGED, LJ_CHANGED = 1, 2
CHANGE = np.dtype([("parameters", np.float32, 4), ("atom", np.int32), ("", np.int32, 3)])


class Updater:
    """The kernels of ``kernels/update.cl``, for a stage that holds the whole system."""

    def __init__(self, queue: cl.CommandQueue, stage: Stage) -> None:
        self._queue, self._device, self.stage = queue, stage.zone.device, stage
        self._changes = memory.Exchange(self._device, queue, 64 * CHANGE.itemsize)
        program = Program(self._device, "update.cl", stage.pairs.defines)
        arguments = {**stage.pairs.buffers, **stage.zone.buffers, "changes": None, "count": 0}
        self._atoms = Launch(program, "update_atoms", 1, arguments)
        teams = max(1, teams_for(self._device, arguments["term_count"]))
        self.follow = Launch(program, "update_exceptions", teams, arguments)

    def send(self, atoms: Indices, parameters: NDArray[np.float32]) -> None:
        """Enqueue the new rows of distinct atoms. The evaluation after the last ones must have ended."""
        size = len(atoms) * CHANGE.itemsize
        if size > len(self._changes.host):
            self._changes = memory.Exchange(self._device, self._queue, 2 * size)
        changes = self._changes.host[:size].view(CHANGE)
        changes["parameters"], changes["atom"] = parameters[atoms], atoms
        self._changes.upload(size)
        self._atoms.set(changes=self._changes.buffer, count=len(atoms))
        self._atoms.resize(teams_for(self._device, len(atoms)))
        self._atoms(self._queue)
