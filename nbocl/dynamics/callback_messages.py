"""How the positions reach a run's callbacks, and their forces the device; see ``dynamics/callbacks.cl``."""

from collections.abc import Callable

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..engine.constants import EXACT_PER_NM
from ..engine.forces.term import Locality, Queues
from ..model import Floats
from ..opencl import Events, Launch, PinnedPair, Program, Stage, teams_for
from ..opencl.host_flags import await_flag
from .run_data import RUN_DEFINES

Answer = Callable[[Floats, Floats, NDArray, NDArray | None], None]
"""Takes one replica's box and positions in nm, and fills in its forces and any sums."""

# Where the parts of the two messages start, in longs. The box and the positions are rows of three.
REQUEST_FLAG, REQUEST_DISCARDED, REQUEST_BOX, REQUEST_POSITIONS = 0, 1, 3, 12
REPLY_ENERGY, REPLY_FORCES = 6, 7
LAYOUT = {name: start for name, start in globals().items() if name.startswith(("REQUEST_", "REPLY_"))}


class Messages:
    """The two messages of an evaluation, on one cell grid.

    The request goes out before the pair kernel, and the reply is added after it, on one queue. So the host
    has the next request only when the device has taken the last reply, and one buffer serves for each. If the
    device can reach the host's memory, nothing is copied, and the host watches a flag in the request.
    """

    def __init__(self, locality: Locality, queues: Queues, atoms: NDArray) -> None:
        workspace, self._count, self._main = locality.workspace, len(atoms), queues.main
        length = REQUEST_POSITIONS + 3 * len(atoms)
        self._request = PinnedPair(workspace, queues.pairs, "long", length)
        self._reply = PinnedPair(workspace, queues.pairs, "long", REPLY_FORCES + (3 * len(atoms) + 1) // 2)
        self._words, self._flags = (
            self._request.bytes.cast("q"),
            range(0, workspace.replicas * length, length),
        )
        messages = (each.host.reshape(workspace.replicas, -1) for each in (self._request, self._reply))
        self._replicas = [
            (
                request[REQUEST_BOX:].reshape(-1, 3),
                reply[REPLY_FORCES:].view(np.float32)[: 3 * len(atoms)].reshape(-1, 3),
                reply[:REPLY_FORCES],
            )
            for request, reply in zip(*messages, strict=True)
        ]
        self._program = Program(workspace, "dynamics/callbacks.cl", RUN_DEFINES | LAYOUT)
        self._named = {
            "count": len(atoms),
            "chosen": workspace.shared("int", atoms),
            "forces": locality.i_forces,
        }
        self._named |= {"request": self._request.outlet, "reply": self._reply.outlet}

    def request_stages(self, locality: Locality) -> list[Stage]:
        """Return the stages that send the positions to the host."""

        def download(queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
            return self._request.download(queue=queue, wait_for=wait_for)

        teams = teams_for(locality.workspace.device, 3 * self._count)
        writing = Stage(self._launch("write_request", teams, locality))
        if self._request.direct:
            return [writing, Stage(self._launch("flag_request", 1, locality))]
        return [writing, Stage(download, reads=[self._request.buffer])]

    def reply_stages(
        self, locality: Locality, answer: Answer, with_sums: bool, energy_slot: int
    ) -> list[Stage]:
        """Return those that wait for the positions, have them answered, and add the forces."""

        def call_functions(queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
            self._await_request(queue)
            if not self._words[REQUEST_DISCARDED]:  # else the run has halted, and will discard these forces
                for exact, forces, sums in self._replicas:
                    rows = exact * (1 / EXACT_PER_NM)
                    answer(rows[:3], rows[3:], forces, sums if with_sums else None)
            return None if self._reply.direct else self._reply.upload(queue=queue, wait_for=wait_for)

        device = locality.workspace.device
        teams = 1 if device.backend.has_thread_forces else teams_for(device, self._count)
        adding = self._launch("add_reply", teams, locality, with_sums=with_sums, energy_slot=energy_slot)
        return [
            Stage(call_functions, reads=[self._request.outlet], writes=[self._reply.outlet]),
            Stage(adding),
        ]

    def _launch(self, kernel: str, teams: int, locality: Locality, **named: int) -> Launch:
        return Launch(self._program, kernel, teams, locality, locality.i, **self._named, **named)

    def _await_request(self, queue: cl.CommandQueue) -> None:
        if queue is not self._main:
            self._main.flush()
        queue.flush()
        self._request.wait()
        for flag in self._flags if self._request.direct else ():
            await_flag(self._words, flag + REQUEST_FLAG, 1, queue)
            self._words[flag + REQUEST_FLAG] = 0
