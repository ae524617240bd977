"""A batch's positions from the host to the device, its stages, and its reports and forces back."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...opencl import Executor, Launch, Program, Stage, Staging, Workspace
from ...opencl.staging import NOTHING
from ..constants import DEFINES
from ..domain.transfer import REPORT, TransferKernels
from ..forces.term import WantedSums
from ..pipeline import Pipeline


class BatchTransfer:
    """The staging of one batch, with a row for each replica.

    Positions go up on a queue of their own, so that they travel while the last batch is evaluated.

    Attributes:
        forces: Each replica's, in kJ/mol/nm.
    """

    is_busy = False  # from `enqueue` until the results have been read

    def __init__(self, pipeline: Pipeline, uploads: cl.CommandQueue, mode: type[Staging]) -> None:
        self._pipeline, queue, (locality,) = pipeline, pipeline.queues.main, pipeline.localities
        self._executors: dict[bool, Executor] = {}
        workspace, atoms, rows = locality.workspace, locality.i, locality.workspace.replicas
        self._queue, self._uploads, self._atoms = queue, uploads, atoms.atoms
        self._row = 12 * atoms.atoms  # bytes of forces
        self._space = Workspace(workspace.device)  # of one replica, since a staging holds all the rows
        self._given = mode(self._space, uploads, rows * 24 * atoms.atoms)
        self._reports = mode(self._space, queue, rows * REPORT.dtype.itemsize)
        self._forces = mode(self._space, queue, rows * self._row)
        self.forces = self._forces.host[: rows * self._row].view(np.float32).reshape(rows, -1, 3)

        self._shifts = Launch(Program(workspace, "batch/shifts.cl", DEFINES), "write_shifts", 1, atoms)
        kernels = TransferKernels(locality)
        self._load, self._collect = (
            kernels.loading(self._given.buffer),
            kernels.collecting(self._forces.buffer),
        )
        self._report = kernels.reporting(self._reports.buffer)
        self._collect.set(output_stride=self._row)
        self._report.set(report_stride=REPORT.dtype.itemsize)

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
        self._collect.set(with_moments=with_moments)
        self._report.set(sum_count=sum_count)
        self._reports.to_device(NOTHING)
        self._forces.to_device(NOTHING)
        if (with_sums := sum_count > 0) not in self._executors:
            self._executors[with_sums] = Executor(self._queue, self._stages(with_sums))
        self._collected = self._executors[with_sums].run(then_search=True, wait_for=[uploaded])

        rows = slice(self._count * self._row) if with_forces else NOTHING
        self._copied = [
            self._forces.to_host(self._collected, rows),
            self._reports.to_host(self._collected, slice(self._count * REPORT.dtype.itemsize)),
        ]
        self._queue.flush()

    def _stages(self, with_sums: bool) -> list[Stage]:
        pipeline = self._pipeline
        searching = [*pipeline.sort_stages(), *pipeline.search_stages()]
        forces = pipeline.force_stages(WantedSums.ALL if with_sums else WantedSums.NONE)
        collecting = Stage(self._collect), Stage(self._report)
        return [Stage(self._shifts), Stage(self._load), *searching, *forces, *collecting]

    def wait(self) -> NDArray:
        """Return each replica's report. Like ``forces``, it lasts until the next batch."""
        cl.wait_for_events(self._copied)
        self._given.to_host(self._collected, NOTHING).wait()
        self.is_busy = False
        return self._reports.host.view(REPORT.dtype)[: self._count]
