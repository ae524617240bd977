"""Cutting a system into slabs of equal work.

The atoms may be scattered over processes. Each then passes its own, with a function that gathers an array
from all of them, and all come to the same cuts. Only histograms are gathered, never positions.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..model import Floats, Indices
from ..model.box import reduction

Gather = Callable[[NDArray], NDArray]

BINS = 4096
"""Across the box. A slab is made of whole bins."""

MARGIN = 0.3  # in nm: how far an atom may move across the slabs before the halos have to be found again

FACE_WORK = 0.65
"""What the pairs across a face cost, as the thickness in cutoffs of a slab that costs as much."""

MOST_CELLS = 32  # along each axis, for judging the density
OVERHEAD = 100  # sorting and moving an atom costs about as much as this many neighbours


def alone(array: NDArray) -> NDArray:
    """Gather from the only process."""
    return array[np.newaxis]


@dataclass(frozen=True, eq=False)
class SlabAxis:
    """Measures height across the slabs, as a share of the box's.

    Atoms without a box get an ``enclosing_box``. Its images only make atoms seem closer, so no halo is lost.
    """

    direction: Floats  # in fractional coordinates of the caller's box
    enclosing_box: Floats | None
    floor: float  # the height at which the first slab starts

    def normal(self, box: Floats | None) -> Floats:
        """Return the gradient of the height, in 1/nm."""
        vectors = self.enclosing_box if box is None else box
        assert vectors is not None
        return np.linalg.solve(vectors, self.direction).astype(float)

    def bins(self, positions: NDArray, box: Floats | None) -> Indices:
        """Return the bin that each atom is in."""
        return np.floor((positions @ self.normal(box) - self.floor) * BINS).astype(np.int64) % BINS


def cut(
    positions: NDArray,
    box: Floats | None,
    cutoff: float | None,
    shares: Floats,
    gather: Gather = alone,
    directions: Floats | None = None,
    choices: int = 3,
) -> tuple[SlabAxis, Indices]:
    """Return the direction that gives the smallest halos, and the slab that each of these atoms is in.

    Args:
        positions: In nm; finite.
        box: Row vectors, or ``None``.
        cutoff: In nm, or ``None``.
        shares: Of the work, for each slab; they sum to 1.
        gather: Stacks an array from every process.
        directions: Three rows for :class:`SlabAxis`; by default those of the reduced box.
        choices: How many of those, from the first, may be chosen.
    """
    reach = (cutoff or 0) + 2 * MARGIN
    axes = _slab_axes(positions, box, directions, reach, gather)
    bins = [axis.bins(positions, box) for axis in axes]
    widths = np.array([1 / np.linalg.norm(axis.normal(box)) for axis in axes])
    work = np.ones(len(positions)) if cutoff is None else _work(bins, widths, cutoff, gather)
    bins, widths = bins[:choices], widths[:choices]
    profiles = gather(np.array([np.bincount(each, work, BINS) for each in bins], float)).sum(axis=0)

    edges, halos = [], []
    for profile, width in zip(profiles, widths, strict=True):
        bounds = np.cumsum(shares)[:-1]
        if len(shares) == 2 and cutoff is not None and shares.all():
            # The first of two slabs takes the pairs through both faces, where each of more takes one face's.
            bounds *= 1 - min(2 * FACE_WORK * cutoff / width, 0.5)
        below = np.cumsum(profile) - profile / 2
        edges.append(np.searchsorted(below, bounds * profile.sum()))
        layer = np.arange(min(int(BINS * reach / width) + 1, BINS))
        halos.append(sum(profile[(edge + layer) % BINS].sum() for edge in (0, *edges[-1])))
    # A near tie goes to the first axis, so that the slabs of a cube do not turn from one cut to the next.
    best = int(np.argmax(np.array(halos) <= 1.1 * min(halos)))
    return axes[best], np.searchsorted(edges[best], bins[best], side="right")


def _slab_axes(
    positions: NDArray, box: Floats | None, directions: Floats | None, reach: float, gather: Gather
) -> list[SlabAxis]:
    if box is not None:
        rows = np.linalg.inv(reduction(box)).T if directions is None else directions
        return [SlabAxis(row, None, 0.0) for row in rows]
    points = positions.astype(float)
    corners = gather(np.array([points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)]))
    low, high = np.nan_to_num([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)], posinf=0, neginf=0)
    lengths = high - low + 2 * reach
    floors = (low - reach) / lengths
    return [SlabAxis(row, np.diag(lengths), floor) for row, floor in zip(np.eye(3), floors, strict=True)]


def _work(bins: list[Indices], widths: Floats, cutoff: float, gather: Gather) -> Floats:
    """Return each atom's cost, in neighbours, from the density of the cell that it is in."""
    shape = np.clip(widths // cutoff, 1, MOST_CELLS).astype(int)
    cells = np.ravel_multi_index([each * n // BINS for each, n in zip(bins, shape, strict=True)], shape)
    counts = gather(np.bincount(cells, minlength=shape.prod()).astype(np.int32)).sum(axis=0)
    return OVERHEAD + counts[cells] * (4 / 3 * np.pi * cutoff**3 * shape.prod() / widths.prod())
