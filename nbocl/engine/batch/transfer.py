"""A batch's positions from the host to the device, its stages, and its reports and forces back."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...model import Floats
from ...opencl import Executor, Launch, Program, Stage, Staging, Workspace, teams_for
from ...opencl.staging import NOTHING
from ..constants import DEFINES
from ..domain.transfer import LOAD_STATUS, REPORT
from ..forces.term import WantedSums
from ..pipeline import Pipeline


class BatchTransfer:
    """The staging of one batch, with a row for each replica.

    Positions go up on a queue of their own, so that they travel while the last batch is evaluated.
    """

    is_busy = False  # from `enqueue` until the results have been read

    def __init__(self, pipeline: Pipeline, uploads: cl.CommandQueue, mode: type[Staging]) -> None:
        self._pipeline, queue, (locality,) = pipeline, pipeline.queues.main, pipeline.localities
        self._executors: dict[bool, Executor] = {}
        workspace, atoms, rows = locality.workspace, locality.i, locality.workspace.replicas
        self._queue, self._uploads, self._atoms = queue, uploads, atoms.atoms
        teams = teams_for(workspace.device, atoms.atoms)
        self._row = 12 * atoms.atoms + 36 * teams  # bytes of forces and moments
        self._space = Workspace(workspace.device)  # of one replica, since a staging holds all the rows
        self._given = mode(self._space, uploads, rows * 24 * atoms.atoms)
        self._reports = mode(self._space, queue, rows * REPORT.dtype.itemsize)
        self._forces = mode(self._space, queue, rows * self._row)
        self._floats = self._forces.host.view(np.float32).reshape(rows, -1)

        self._shifts = Launch(Program(workspace, "batch/shifts.cl", DEFINES), "write_shifts", 1, atoms)
        program, status = Program(workspace, "domain/transfer.cl", DEFINES), workspace.zeros(LOAD_STATUS)
        loading = program, "load_positions", teams_for(workspace.device, atoms.atoms), atoms
        self._load = Launch(*loading, status=status, given=self._given.buffer, doubles=1)
        own = dict(radius=0, sum_count=0, with_moments=0, nonlocal_forces=None, home_status=None)
        own |= dict(status=status, forces=locality.on_i.total, sums=locality.sums)  # type: ignore[dict-item]
        own |= dict(output=self._reports.buffer, apart=self._forces.buffer)
        self._collect = Launch(program, "collect_forces", teams, atoms, locality.mesh_output, **own)
        self._collect.set(output_stride=REPORT.dtype.itemsize, apart_stride=self._row)

    def enqueue(
        self, positions: Sequence[NDArray], sum_count: int, with_forces: bool, with_moments: bool
    ) -> None:
        """Enqueue the upload of N × 3 positions for each active replica, their evaluation and a download."""
        self.is_busy, self._count = True, len(positions)
        dtype = np.result_type(*{each.dtype for each in positions})
        stride = 3 * self._atoms * dtype.itemsize
        part = slice(self._count * stride)
        np.concatenate(positions, out=self._given.host[part].view(dtype).reshape(-1, 3))
        self._given.to_device(part)
        uploaded = cl.enqueue_marker(self._uploads)
        self._uploads.flush()

        self._load.set(doubles=dtype == np.float64, given_stride=stride)
        self._collect.set(sum_count=sum_count, with_moments=with_moments)
        self._reports.to_device(NOTHING)
        self._forces.to_device(NOTHING)
        if (with_sums := sum_count > 0) not in self._executors:
            self._executors[with_sums] = Executor(self._queue, self._stages(with_sums))
        self._collected = self._executors[with_sums].run(then_search=True, wait_for=[uploaded])

        rows = slice(self._count * self._row) if with_forces or with_moments else NOTHING
        self._copied = [
            self._forces.to_host(self._collected, rows),
            self._reports.to_host(self._collected, slice(self._count * REPORT.dtype.itemsize)),
        ]
        self._queue.flush()

    def _stages(self, with_sums: bool) -> list[Stage]:
        pipeline = self._pipeline
        searching = [*pipeline.sort_stages(), *pipeline.search_stages()]
        forces = pipeline.force_stages(WantedSums.ALL if with_sums else WantedSums.NONE)
        return [Stage(self._shifts), Stage(self._load), *searching, *forces, Stage(self._collect)]

    def wait(self) -> NDArray:
        """Return each replica's report. Like the forces and the moments, it lasts until the next batch."""
        cl.wait_for_events(self._copied)
        self._given.to_host(self._collected, NOTHING).wait()
        self.is_busy = False
        return self._reports.host.view(REPORT.dtype)[: self._count]

    def forces(self) -> NDArray[np.float32]:
        """Return each replica's forces in kJ/mol/nm."""
        return self._floats[: self._count, : 3 * self._atoms].reshape(self._count, -1, 3)

    def moments(self) -> Floats:
        """Return each replica's sum over atoms of wrapped fractional position ⊗ real-space force."""
        by_team = self._floats[: self._count, 3 * self._atoms :].reshape(self._count, 3, 3, -1)
        return np.asarray(by_team.sum(axis=3, dtype=np.float64))
