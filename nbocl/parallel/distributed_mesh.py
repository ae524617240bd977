"""PME's mesh, spread over the ranks: who holds which planes, who visits them, and the transposes."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.box import Box
from ..engine.pme.parameters import PmeGrid
from ..engine.pme.part import MeshPart, Share, turned
from ..model import Floats, Indices
from ..model.box import inverse
from .halo_exchange import HaloExchange
from .ranks import MpiRanks
from .slabs import MARGIN

SLACK = 0.05  # of a grid spacing; more than rounding can move an atom
BLOCK = 4  # points along x and y; visitors are sorted by such columns, so that neighbours are spread together


def grid_directions(box: Box) -> Floats:
    """Return the directions across the PME grid's planes, in the form that ``SlabAxis`` takes."""
    assert box.pme_grid is not None and box.vectors is not None
    return np.rint(box.vectors @ inverse(box.pme_grid.box)).T


def grid_key(box: Box) -> tuple | None:
    """Return what must stay the same for a distributed mesh to serve."""
    return None if box.pme_grid is None else (box.pme_grid.points, grid_directions(box).tolist())


def plan_mesh(
    ranks: MpiRanks, grid: PmeGrid, normal: Floats, work: Floats, atoms: Indices, positions: NDArray
) -> tuple[list[Share], HaloExchange]:
    """Return each rank's share, and the exchange that brings the visitors and takes their forces back.

    A rank gets a run of the planes that lie across the slabs, and a run of the columns along them. Planning
    is collective. The plan holds until an atom has moved ``MARGIN`` across the slabs.

    Args:
        normal: The gradient of the height across the slabs, which must be along one of the grid's axes.
        work: Each rank's share of it.
    """
    axis = int(np.abs(grid.box @ normal).argmax())
    grid = turned(grid, axis)
    runs = [_runs(points, work) for points in grid.points[:2]]
    shares = [Share(axis, planes, columns) for planes, columns in zip(*runs, strict=True)]
    on_grid = positions @ np.linalg.inv(grid.box) % 1 * grid.points
    leeway = MARGIN * float(np.linalg.norm(normal)) * grid.points[0] + SLACK
    first, last = (np.floor(on_grid[:, 0] + way).astype(int) for way in (-leeway, leeway + grid.order - 1))
    wanted = []
    for rank, (_, planes, _) in enumerate(shares):
        ahead = (planes.start - first) % grid.points[0]
        reaches = (ahead <= last - first) | (ahead > grid.points[0] - len(planes))
        rows = np.flatnonzero(reaches & (len(planes) > 0) & (rank != ranks.rank))
        x, y, z = on_grid[rows].T
        wanted.append(rows[np.lexsort((z, y // BLOCK, x // BLOCK))])
    return shares, HaloExchange(ranks, atoms, wanted)


def _runs(points: int, work: Floats) -> list[range]:
    return [range(*ends) for ends in pairwise([0, *np.rint(np.cumsum(work) * points).astype(int).tolist()])]


class Transposes:
    """The two all-to-alls of an evaluation. MPI's own datatypes pick the blocks, so nothing is packed here.

    Args:
        is_mixed: Whether some ranks' devices lay out a row differently. Rows then go float by float.
    """

    def __init__(self, ranks: MpiRanks, shares: list[Share], part: MeshPart, is_mixed: bool) -> None:
        self._ranks, floats, length = ranks, ranks.mpi.FLOAT, part.by_planes.shape[-1]
        order = part.row_order
        kept = floats.Create_indexed_block(1, order) if is_mixed else floats.Create_contiguous(length)
        row = kept.Create_resized(0, 4 * length)
        self._types = [kept, row]
        self._by_planes = self._blocks(part.by_planes, 2, [share.columns for share in shares], row)
        self._by_columns = self._blocks(part.by_columns, 1, [share.planes for share in shares], row)

    def to_columns(self) -> None:
        self._ranks.all_to_all(self._by_planes, self._by_columns)

    def to_planes(self) -> None:
        self._ranks.all_to_all(self._by_columns, self._by_planes)

    def close(self) -> None:
        while self._types:
            self._types.pop().free()

    def _blocks(self, spectrum: NDArray, axis: int, runs: Iterable[range], row: Any) -> list:
        """Return mpi4py's description of a block of the spectrum for each rank."""
        counts, types = [], []
        for run in runs:
            sizes, starts = list(spectrum.shape[:3]), [0, 0, 0]
            sizes[axis], starts[axis] = len(run), run.start
            counts.append(int(all(sizes)))
            types.append(self._ranks.mpi.FLOAT)  # MPI has no empty subarray
            if all(sizes):
                types[-1] = row.Create_subarray(spectrum.shape[:3], sizes, starts).Commit()
                self._types.append(types[-1])
        return [spectrum, counts, [0] * len(counts), types]
