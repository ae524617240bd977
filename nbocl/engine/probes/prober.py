"""What the kernels of ``kernels/probes/`` share: their launch, with a question from the host and a reply."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...opencl import Defines, Launch, Staging
from ...opencl.host_flags import await_soon
from ...opencl.staging import NOTHING
from ..box import Box
from ..forces.pairs import TEAMS_A_UNIT, pair_program
from ..pipeline import Pipeline
from ..pme.mesh import Mesh

MOST_PROBES = 2**16  # in one launch
MOST_TEAM_BITS = 5
FEW_PROBES = 128  # which a CPU finishes before a sleeping host would have woken
WITHOUT_MESH = {"ORDER": 4, "LAYERS": 0, "PART_OF_GRID": 0, "C6_ROOT(first, second)": 0}


def mesh_of(pipeline: Pipeline, box: Box) -> Mesh | None:
    """Return the mesh that has the potential of the last evaluation, which was in this box."""
    pme = pipeline.force_field.pme
    return None if pme is None else pme.meshes.for_grid(box.pme_grid)


class Prober:
    """One of those kernels, for as long as the pipeline keeps its cell grid and its mesh.

    Args:
        header: The bytes of a question before its positions.
        width: The numbers that each team replies with.
        named: The kernel's own arguments.

    Attributes:
        header: Those bytes, which the caller fills in.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        mesh: Mesh | None,
        mode: type[Staging],
        source: tuple[str, str, Defines],
        header: int,
        width: int,
        **named: Any,
    ) -> None:
        (locality,), workspace, (file, kernel, defines) = pipeline.localities, pipeline.workspace, source
        self._pipeline, self._queue, self._width = pipeline, pipeline.queues.main, width
        self._is_gpu = is_gpu = workspace.device.kind == "gpu"
        self._room = min(TEAMS_A_UNIT * workspace.device.compute_units * is_gpu, MOST_PROBES)  # for teams
        self._question = mode(workspace, self._queue, header + 24 * MOST_PROBES)
        self._reply = mode(workspace, self._queue, 4 * width * MOST_PROBES)
        self.header, self._start = self._question.host[:header], header
        self._positions = self._question.host[header:].view(np.float64).reshape(-1, 3)
        self._replies = self._reply.host.view(np.float32)

        program = pair_program(locality, file, {**(mesh.defines if mesh else WITHOUT_MESH), **defines}, 128)
        named |= {"grid": mesh.grid if mesh else (0,) * 6, "potential": mesh and mesh.potential}
        named["question"] = self._question.direct or self._question.buffer
        named["reply"] = self._reply.direct or self._reply.buffer
        records = locality, locality.i, locality.pair_list
        self.launch = Launch(program, kernel, 1, *records, radius=0.0, team_bits=0, **named)

    def ask(self, positions: NDArray, probes: int) -> NDArray[np.float32]:
        """Launch so many probes for M × 3 positions, and return all their teams' replies, until the next."""
        team_bits = min(max((self._room // probes).bit_length() - 1, 0), MOST_TEAM_BITS)
        numbers, launch, question = self._width * probes << team_bits, self.launch, self._question
        self._positions[: len(positions)] = positions
        launch.set(team_bits=team_bits, radius=self._pipeline.radius)
        launch.resize(probes << team_bits)
        if question.direct:
            launch(self._queue).wait()
            return self._replies[:numbers]
        question.to_device(slice(self._start + 24 * len(positions)))
        self._reply.to_device(NOTHING)
        launched = None
        try:
            launched = launch(self._queue)
        finally:  # else the next question would be written to memory that is not mapped
            question.to_host(launched, NOTHING)
        replied = self._reply.to_host(launched, slice(4 * numbers))
        if self._is_gpu or probes > FEW_PROBES:
            replied.wait()
        else:
            await_soon(replied, self._queue)
        return self._replies[:numbers]
