"""The boxes of a batch of frames, checked and reduced with no loop over the frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...model import Floats, Indices, InputError, Settings, longest_cutoff, uses_mesh
from ...model.box import DELTA, MOST_TILT, NEIGHBOUR_CELLS, reduction
from ..box import LONGEST_BOX, Box, checked_box, record_box, record_grid, rows_of
from ..constants import COORDINATE_BITS
from ..neighbours.cell_grid import MARGIN, NEAR
from ..pme.parameters import FAST_SIZES, NEEDLESS_LENGTH, pme_order, points_per_nm

SIZES = np.array([*FAST_SIZES, 0])  # 0 stands for a grid that is too large
DOUBT = 1e-9  # this near to a threshold, relatively, `checked_box` might round the other way
NEXT, LAST = [1, 2, 0], [2, 0, 1]


@dataclass(frozen=True)
class FrameBoxes:
    """The boxes of some of a batch's frames, in nm. Each frame's cell grid has its own lattice."""

    frames: Indices  # their places in the batch
    lattices: Floats  # as in a CellGrid
    origins: Floats
    vectors: Floats | None = None  # None without a box, as are the rest
    reduced: Floats | None = None
    spanned: Floats | None = None  # by the PME grid
    pme_points: Indices | None = None

    def __getitem__(self, rows: NDArray) -> "FrameBoxes":
        return FrameBoxes(*(None if field is None else field[rows] for field in vars(self).values()))  # type: ignore[arg-type]

    @property
    def volumes(self) -> Floats:
        """In nm³; infinite without a box."""
        bricks = self.lattices.diagonal(0, 1, 2)
        return np.full(len(bricks), np.inf) if self.vectors is None else bricks.prod(axis=1)

    def write(self, settings: Settings, cells: tuple[int, int, int], records: NDArray) -> None:
        """Fill in a geometry for each frame, with these cell counts. The device adds the shifts."""
        record_grid(records, settings, cells, self.lattices, self.origins, self.vectors is not None)
        if self.vectors is not None and self.reduced is not None:
            spanned = self.vectors if self.spanned is None else self.spanned
            inverses = reciprocals(np.array([self.reduced, self.vectors, spanned, self.lattices])).mT
            record_box(rows_of(records), self.lattices, self.vectors, self.reduced, inverses)
            records["volume"] = self.volumes


def frame_boxes(
    settings: Settings, positions: Sequence[NDArray], boxes: Sequence[NDArray | None]
) -> FrameBoxes:
    """Return the boxes of the frames that can share launches: none that ``checked_box`` refuses."""
    cutoff = longest_cutoff(settings)
    if cutoff is None or (not uses_mesh(settings) and all(box is None for box in boxes)):
        return _extents(positions, cutoff or 1.0)
    vectors = _stacked(boxes)
    frames = np.flatnonzero((np.abs(vectors) <= LONGEST_BOX).all(axis=(1, 2)))
    vectors = vectors[frames]
    edges, volumes = _lengths(vectors), np.abs(np.vecdot(vectors[:, 0], _normals(vectors)[:, 0]))
    has_volume = volumes > DOUBT * edges.prod(axis=1)
    frames, vectors, edges, volumes = (each[has_volume] for each in (frames, vectors, edges, volumes))
    reduced, lattices = _reduce(vectors)
    translations = np.sort(_lengths(NEIGHBOUR_CELLS[:13].astype(float) @ reduced), axis=1)
    suits, spanned, points = 2 * cutoff <= translations[:, 0] * (1 + 1e-7), None, None
    if uses_mesh(settings):
        # No reduced box has a smaller product of edges than this.
        least = np.maximum(volumes, translations[:, :3].prod(axis=1))
        spanned, points = _pme_grids(settings, vectors, edges, least)
        suits &= points.all(axis=1)
    found = FrameBoxes(frames, lattices, np.zeros((len(frames), 3)), vectors, reduced, spanned, points)
    return found if suits.all() else found[suits]


def reciprocals(boxes: Floats) -> Floats:
    """Return the transposed inverse of each box. LAPACK takes several times as long."""
    normals = _normals(boxes)
    return np.asarray(normals / (boxes[..., :1, :] * normals[..., :1, :]).sum(axis=-1, keepdims=True))


def _normals(boxes: Floats) -> Floats:
    """Return, for each vector, the cross product of the other two."""
    a, b = boxes[..., NEXT, :], boxes[..., LAST, :]
    return a[..., NEXT] * b[..., LAST] - a[..., LAST] * b[..., NEXT]


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...x,...x->...", vectors, vectors)))


def _stacked(boxes: Sequence[NDArray | None]) -> Floats:
    """Return F × 3 × 3 vectors, with NaN for what is no box."""
    shapes = {None if box is None else box.shape for box in boxes}
    if shapes == {(3, 3)}:
        return np.array(boxes, np.float64)
    if shapes == {(3,)}:
        lengths = np.array(boxes, np.float64)
        return np.where((lengths > 0) & (lengths < np.inf), lengths, np.nan)[:, None] * np.eye(3)
    if len(shapes) == 1:
        return np.full((len(boxes), 3, 3), np.nan)
    return np.concatenate([_stacked([box]) for box in boxes])


def _reduce(vectors: Floats) -> tuple[Floats, Floats]:
    """Return the reduced boxes, and their lower-triangular forms. One box's reduction serves most others."""
    reduced, lattices, left = np.empty_like(vectors), np.empty_like(vectors), np.arange(len(vectors))
    while len(left):
        reduced[left] = tried = reduction(vectors[left[0]]) @ vectors[left]
        with np.errstate(invalid="ignore", divide="ignore"):  # in a box that it does not suit
            lattices[left] = lower = _lower_triangular(tried)
            diagonal, below = lower.diagonal(0, 1, 2), lower[:, [1, 2, 2], [0, 1, 0]]
            is_reduced = (np.abs(below) <= MOST_TILT * diagonal[:, [0, 1, 0]]).all(axis=1)
            is_in_order = diagonal[:, 1:] ** 2 + below[:, :2] ** 2 >= DELTA * diagonal[:, :2] ** 2
            is_reduced &= is_in_order.all(axis=1)
        left = left[1:][~np.asarray(is_reduced)[1:]]
    return reduced, lattices


def _lower_triangular(boxes: Floats) -> Floats:
    """Return the Cholesky factors of the boxes' metrics, which is accurate for reduced boxes."""
    (aa, _, _), (ab, bb, _), (ac, bc, cc) = (boxes @ boxes.mT.copy()).transpose(1, 2, 0)
    lower = np.zeros_like(boxes)
    lower[:, 0, 0] = ax = np.sqrt(aa)
    lower[:, 1, 0], lower[:, 2, 0] = bx, cx = ab / ax, ac / ax
    lower[:, 1, 1] = by = np.sqrt(bb - bx**2)
    lower[:, 2, 1] = cy = (bc - bx * cx) / by
    lower[:, 2, 2] = np.sqrt(cc - cx**2 - cy**2)
    return lower


def _pme_grids(settings: Settings, vectors: Floats, edges: Floats, least: Floats) -> tuple[Floats, Indices]:
    """Return the box that each frame's grid spans, and its points; those are 0 if there can be no grid."""
    if settings.pme_grid is not None:
        return vectors, np.tile(settings.pme_grid, (len(vectors), 1))
    wanted = np.maximum(edges * points_per_nm(settings), pme_order(settings) + 0.5)
    fewer, points = (SIZES[np.searchsorted(SIZES[:-1], wanted * (1 + each))] for each in (-DOUBT, DOUBT))
    in_doubt = (fewer != points).any(axis=1) | (edges.prod(axis=1) > (NEEDLESS_LENGTH - DOUBT) * least)
    spanned = vectors.copy()
    box: Box | None = None
    for frame in np.flatnonzero(in_doubt):
        try:
            box = checked_box(settings, vectors[frame], box)
            assert box.pme_grid is not None
            spanned[frame], points[frame] = box.pme_grid.box, box.pme_grid.points
        except InputError:
            points[frame] = 0
    return spanned, points


def _extents(positions: Sequence[NDArray], reach: float) -> FrameBoxes:
    """Return a brick around each frame's atoms. A wide one is left out: its origin needs more care."""
    by_axis = np.array([each.T for each in positions], np.float64)
    low, high = by_axis.min(axis=2), by_axis.max(axis=2)
    frames = np.flatnonzero((np.maximum(-low, high) < 2**COORDINATE_BITS).all(axis=1))
    low, high = low[frames], high[frames]
    found = FrameBoxes(frames, (high - low + MARGIN * reach)[:, None] * np.eye(3), (low + high) / 2)
    return found[(high - low <= 2 * NEAR).all(axis=1)]
