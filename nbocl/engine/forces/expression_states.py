"""The energy of an expression's term at many values of the named parameters, in one launch."""

from collections.abc import Mapping

import numpy as np
import pyopencl as cl

from ...model import Floats
from ...opencl import Executor, Launch, PinnedPair, Program
from .term import Locality


class ExpressionAtStates:
    """A term's ``StateEnergies``. The ``arguments`` are its buffers, and its ``row_count``."""

    def __init__(
        self,
        program: Program,
        locality: Locality,
        arguments: Mapping[str, object],
        rows: int,
        states: Floats,
        queue: cl.CommandQueue,
    ) -> None:
        workspace, runs = locality.workspace, max(-(-rows // 32), 1)
        self._shape, teams = (workspace.replicas, len(states), runs), len(states) * runs
        self._energies = energies = PinnedPair(workspace, queue, "float", teams)
        named = {**arguments, "row_count": rows, "states": workspace.shared("float", states.ravel())}
        named |= {"parameter_count": states.shape[1], "energies": energies.buffer}
        launch = Launch(program, "term_at_states", teams * bool(rows), locality.i, **named)
        self.executor = Executor.in_order(queue, launch, lambda *_: energies.download())

    def read(self) -> Floats:
        parts = self._energies.host.reshape(self._shape)
        return np.where(np.isfinite(parts), parts, np.inf).sum(axis=2, dtype=np.float64)
