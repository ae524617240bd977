"""PME for replicas that each need the grid of their own box."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from ...opencl import Buffer, Events, Launch
from ..forces.term import Enqueue, Locality
from ..pme.mesh import Mesh
from ..pme.parameters import PmeGrid, pme_order
from ..pme.pme import Pme
from .boxes import FrameBoxes

MOST_GRIDS = 8  # a box whose three edges breathe apart may straddle two sizes along each
MOST_POINTS = 2**23  # of one grid, over all replicas; each takes 12 bytes a layer


def in_order_of_grids(boxes: FrameBoxes, replicas: int) -> FrameBoxes:
    """Return the frames with those of each grid together, less those whose grids would take too much room."""
    if boxes.pme_points is None:
        return boxes
    _, grids, counts = np.unique(
        boxes.pme_points @ (2**32, 2**16, 1), return_inverse=True, return_counts=True
    )
    ranks = np.argsort(np.argsort(-counts, kind="stable"))[grids]
    order = np.argsort(ranks, kind="stable")
    fits = (ranks < MOST_GRIDS) & (boxes.pme_points.prod(axis=1) * replicas <= MOST_POINTS)
    return boxes[order[fits[order]]]


class BatchPme(Pme):
    """It launches a mesh for each run of replicas that have the same grid."""

    _runs: list[tuple[range, PmeGrid]]
    _with_forces: bool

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

    def _launches(self, mesh: Mesh, locality: Locality, sums: Buffer | None, slot: int) -> Sequence[Enqueue]:
        atoms, workspace = locality.i, locality.workspace
        kept: dict[tuple, list[Launch]] = {}  # by grid, with the one that was used last at the end

        def stages(grid: PmeGrid) -> list[Launch]:
            # A batch fills the device at every stage, so it gains nothing from `whole_pme`.
            mesh = self.meshes.for_grid(grid)
            solving = mesh.solving(atoms.geometry, sums, slot)
            return [mesh.spreading(atoms), *solving, mesh.gathering(atoms, locality.mesh_output)]

        def enqueue(queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
            active = workspace.active
            for replicas, grid in self._runs:
                launches = kept[grid.points] = kept.pop(grid.points, []) or stages(grid)
                if len(kept) > MOST_GRIDS:
                    del kept[next(iter(kept))]
                workspace.active = replicas
                for launch in launches if self._with_forces else launches[:-1]:
                    event, wait_for = launch(queue, wait_for), None
            workspace.active = active
            return event

        return [enqueue]
