"""PME for replicas that each need the grid of their own box."""

import math
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from ...opencl import Events, Launch, Stage
from ..forces.term import ForceRequest, Locality
from ..pme.mesh import Meshes
from ..pme.parameters import PmeGrid, pme_order
from ..pme.pme import Pme, host_stage
from .boxes import FrameBoxes
from .sizes import room_on

MOST_GRIDS = 8  # a box whose three edges breathe apart may straddle two sizes along each
POINT_BYTES = 12  # of a mesh's three buffers, in each layer


class BatchPme(Pme):
    """It launches a mesh for each run of replicas that have the same grid."""

    _runs: list[tuple[range, PmeGrid]]
    _with_forces: bool

    def __init__(self, meshes: Meshes) -> None:
        super().__init__(meshes)
        point_bytes = POINT_BYTES * len(self.energy_names) * meshes.workspace.replicas
        self._most_points = room_on(meshes.workspace.device) // point_bytes  # of all grids together

    def in_order_of_grids(self, boxes: FrameBoxes) -> FrameBoxes:
        """Return the frames with those of each grid together. The rarest grids may find no room."""
        assert boxes.pme_points is not None
        keys = boxes.pme_points @ (2**32, 2**16, 1)
        _, firsts, grids, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        by_count = np.argsort(-counts, kind="stable")
        points = boxes.pme_points[firsts[by_count[:MOST_GRIDS]]].prod(axis=1).cumsum()
        ranks = np.argsort(by_count)[grids]
        order = np.argsort(ranks, kind="stable")
        return boxes[order[ranks[order] < np.count_nonzero(points <= self._most_points)]]

    def take(self, boxes: FrameBoxes, with_forces: bool) -> None:
        """Take note of the next evaluation's boxes, one for each active replica."""
        points, spanned, order = boxes.pme_points, boxes.spanned, pme_order(self.meshes.parameters.settings)
        assert points is not None and spanned is not None
        starts = [0, *(np.flatnonzero((points[1:] != points[:-1]).any(axis=1)) + 1).tolist()]
        self._with_forces = with_forces
        self._runs = [
            (range(start, end), PmeGrid(spanned[start], tuple(points[start].tolist()), order))
            for start, end in zip(starts, [*starts[1:], len(points)], strict=True)
        ]

    def reset(self) -> None:
        self.meshes.close()

    def early_stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        return ()

    def stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        atoms, workspace = locality.i, locality.workspace
        kept: dict[tuple, list[Launch]] = {}  # by grid

        def launches_for(grid: PmeGrid) -> list[Launch]:
            if len(kept) >= MOST_GRIDS or sum(map(math.prod, [*kept, grid.points])) > self._most_points:
                for points in kept.keys() - {each.points for _, each in self._runs}:
                    del kept[points]
            mesh = self.meshes.for_grid(grid)
            self.meshes.close()  # the launches keep it
            passes = mesh.solving(atoms.geometry, *self._sums_for(locality, request))
            solving = [each for each in passes if each.groups]
            return [*mesh.spreading(atoms), *solving, mesh.gathering(atoms, locality.mesh_output)]

        def enqueue(queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
            active = workspace.active
            for replicas, grid in self._runs:
                launches = kept[grid.points] = kept.get(grid.points) or launches_for(grid)
                workspace.active = replicas
                for launch in launches if self._with_forces else launches[:-1]:
                    event, wait_for = launch(queue, wait_for), None
            workspace.active = active
            return event

        return [host_stage(enqueue, locality)]
