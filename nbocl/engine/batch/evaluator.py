"""The pipeline's client for batches of frames. Every frame is sorted and searched afresh."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model import Indices, InputError, System, uses_mesh
from ...model.result import Series, map_arrays
from ...opencl import Device, Staging, Workspace, explains_faults, new_queue
from ..box import checked_box
from ..constants import FIXED_PER_UNIT
from ..energies import tensor_of
from ..force_field import ForceField
from ..forces.term import Queues
from ..neighbours.cell_grid import CellGrid
from ..neighbours.pair_list import Capacity
from ..particle_parameters import ParticleParameters
from ..pipeline import Pipeline
from ..pme.mesh import Meshes
from .boxes import FrameBoxes, frame_boxes, reciprocals
from .pme import BatchPme
from .sizes import room_on
from .transfer import BatchTransfer

LARGEST_EDGE_RATIO = 1.25  # of two frames' bricks, before the cell counts are chosen again


class Wanted(NamedTuple):
    """Which results a series has."""

    energy: bool
    virial: bool
    forces: bool
    shift_forces: bool


@dataclass(eq=False)
class Batch:
    """Frames that have been launched. Their arrays must stay as they are until the results are taken."""

    positions: Sequence[NDArray]
    wanted: Wanted
    boxes: FrameBoxes  # of those that the device has, one for each replica
    transfer: BatchTransfer | None = None


@explains_faults
class BatchEvaluator:
    """Evaluates up to ``size`` frames at once, with two batches under way.

    A frame that is faulty, or that would take too much room, gets no result and raises no error. The caller
    evaluates that one alone, which says what is wrong. Results are taken in the order of the launches.
    """

    _grid: CellGrid

    def __init__(
        self,
        device: Device,
        size: int,
        parameters: ParticleParameters,
        staging: type[Staging],
        system: System | None,
    ) -> None:
        self._workspace, self._staging, self._settings = Workspace(device, size), staging, parameters.settings
        main, mesh, self._uploads = (new_queue(device, name) for name in ("local", "mesh", "upload"))
        self._pme = BatchPme(Meshes(self._workspace, mesh, parameters)) if uses_mesh(self._settings) else None
        self._field, self._atoms = ForceField(parameters, self._pme, system), len(parameters.atoms)
        self._pipeline = Pipeline(self._workspace, self._field, Queues(main, main, mesh, main))
        self._pipeline.assign(np.arange(self._atoms), np.arange(0))
        self._transfers: list[BatchTransfer] = []

    def set_parameters(self, values: Mapping[str, float]) -> None:
        """Take the values of all named parameters. No batch may be under way."""
        self._workspace.active = range(self._workspace.replicas)
        row = [values[name] for name in self._field.named_parameters]
        self._pipeline.set_parameters(np.tile(row, (self._workspace.replicas, 1)))

    def reset(self) -> None:
        """Let the device finish, and free the buffers. A batch that was under way will be launched again."""
        self._transfers, self._workspace.active = [], range(self._workspace.replicas)
        self._uploads.finish()
        self._pipeline.reset()

    def launch(self, positions: Sequence[NDArray], boxes: Sequence[NDArray | None], wanted: Wanted) -> Batch:
        """Enqueue the evaluation of N × 3 positions of float32 or float64, each in its box."""
        found = frame_boxes(self._settings, positions, boxes)
        found = found if self._pme is None else self._pme.in_order_of_grids(found)
        if self._transfers and len(found.frames):
            stretches = found.lattices.diagonal(0, 1, 2) / self._grid.lattice.diagonal()
            is_near = (np.abs(np.log(stretches)) < np.log(LARGEST_EDGE_RATIO)).all(axis=1)
            if not is_near.any() or (found.vectors is None) != (self._grid.reduction is None):
                self.reset()
        batch = Batch(positions, wanted, found)
        self._enqueue(batch)
        return batch

    def results(self, batch: Batch) -> tuple[Indices, Series]:
        """Wait, and return the places of the frames that have results, in order, and those results."""
        while len(batch.boxes.frames):
            if batch.transfer is None or batch.transfer not in self._transfers:
                self._enqueue(batch)
                continue
            reports = batch.transfer.wait()
            faults = reports["faulty"]
            masked, core, _ = reports["overflow"][0].item()  # the replicas share it
            if not (masked or core):
                order = np.argsort(batch.boxes.frames)
                order = order[faults[order] == 0]
                series = map_arrays(itemgetter(order), self._read(batch, batch.transfer, reports))
                if faults.any():  # they may have left NaN in the accumulators
                    self.reset()
                return batch.boxes.frames[order], series
            if faults.any():  # the overflow may be theirs
                batch.boxes = batch.boxes[faults == 0]
            elif self._has_room(Capacity().with_room(masked, core), self._grid):
                self._pipeline.make_room([(masked, core, 0)])
            else:
                batch.boxes = batch.boxes[np.arange(0)]
            self.reset()
        return batch.boxes.frames, Series()

    def _enqueue(self, batch: Batch) -> None:
        if not len(batch.boxes.frames):
            return
        try:
            if not self._transfers and not self._allocate(batch):
                batch.boxes = batch.boxes[np.arange(0)]
                return
            pipeline, boxes, wanted = self._pipeline, batch.boxes, batch.wanted
            batch.transfer = transfer = next(each for each in self._transfers if not each.is_busy)
            self._workspace.active = range(len(boxes.frames))
            if self._pme is not None:
                self._pme.take(boxes, wanted.forces)
            pipeline.write_geometries(partial(boxes.write, self._settings, self._grid.cells))
            pipeline.choose_radius(buffered=False)
            positions = [batch.positions[frame] for frame in boxes.frames.tolist()]
            sum_count = self._field.sum_count if wanted.energy or wanted.virial else 0
            transfer.enqueue(positions, sum_count, wanted.forces, wanted.shift_forces)
        except BaseException:  # half an evaluation may have left sums behind
            self.reset()
            raise

    def _allocate(self, batch: Batch) -> bool:
        """Make the buffers anew for a batch's first frame, and say whether there was room for them."""
        pipeline, vectors = self._pipeline, batch.boxes.vectors
        try:
            box = checked_box(self._settings, None if vectors is None else vectors[0])
        except InputError:  # the settings' own PME grid cannot be had
            return False
        (grid,) = pipeline.choose_cell_grids([batch.positions[batch.boxes.frames[0]]], [box])
        if not self._has_room(Capacity().for_density(grid, pipeline.cutoff, self._atoms), grid):
            return False
        pipeline.allocate([grid], [box])
        self._grid = grid
        self._transfers = [BatchTransfer(pipeline, self._uploads, self._staging) for _ in range(2)]
        return True

    def _has_room(self, capacity: Capacity, grid: CellGrid) -> bool:
        size = self._workspace.replicas * capacity.list_bytes(grid.slots(self._atoms))
        return size <= room_on(self._workspace.device)

    def _read(self, batch: Batch, transfer: BatchTransfer, reports: NDArray) -> Series:
        """Return the results by replica. The forces are still those of the staging."""
        wanted, vectors, field = batch.wanted, batch.boxes.vectors, self._field
        sums, mesh_sums, moments = reports["totals"].swapaxes(0, 1) / FIXED_PER_UNIT
        found: dict[str, Any] = {"forces": transfer.forces[: len(reports)] if wanted.forces else None}
        if wanted.energy:
            found["terms"] = field.stacked_energies(sums, mesh_sums, batch.boxes.volumes)
            found["energy"] = np.sum(list(found["terms"].values()), axis=0)
        if wanted.virial:
            found["virial"] = field.stacked_virials(sums, mesh_sums, batch.boxes.volumes)
        if wanted.shift_forces and vectors is None:
            found["shift_forces"] = found["shift_vectors"] = np.zeros((len(reports), 3, 3))
        elif wanted.shift_forces and vectors is not None:
            found["shift_forces"] = reciprocals(vectors) @ tensor_of(sums) - moments[:, :9].reshape(-1, 3, 3)
            found["shift_vectors"] = vectors
        return Series(**found)
