"""The energy of an expression's term at many values of the named parameters, in one launch."""

from collections.abc import Mapping

import numpy as np
import pyopencl as cl

from ...model import Floats
from ...opencl import Launch, PinnedPair, Program
from .term import Locality


class ExpressionAtStates:
    """A term's ``StateEnergies``. The ``arguments`` are its buffers, and its ``row_count``."""

    def __init__(
        self, program: Program, locality: Locality, arguments: Mapping[str, object], rows: int, states: Floats
    ) -> None:
        self._workspace = workspace = locality.workspace
        self._shape = workspace.replicas, len(states), -(-rows // 32)
        self._teams = len(states) * self._shape[2]
        named = {**arguments, "row_count": rows, "states": workspace.shared("float", states.ravel())}
        named |= {"parameter_count": states.shape[1], "energies": None}
        self._launch = Launch(program, "term_at_states", self._teams, locality.i, **named)
        self._energies: PinnedPair | None = None

    def launch(self, queue: cl.CommandQueue) -> None:
        if self._teams:
            self._energies = self._energies or PinnedPair(self._workspace, queue, "float", self._teams)
            self._launch.set(energies=self._energies.buffer)
            self._launch(queue)
            self._energies.download()

    def read(self) -> Floats:
        if self._energies is None:
            return np.zeros(self._shape[:2])
        parts = self._energies.host.reshape(self._shape)
        return np.where(np.isfinite(parts), parts, np.inf).sum(axis=2, dtype=np.float64)
