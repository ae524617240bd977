"""A checked box, and what the kernels need to know of it."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model import Floats, InputError, Settings, as_numbers, box_for, longest_cutoff, uses_mesh, volume
from ..model.box import inverse, shortest_translation
from ..opencl import struct
from .constants import EXACT_PER_NM, FAR_AWAY, NO_CUTOFF, SHIFT_RANGE, SHIFTS
from .neighbours.cell_grid import LARGEST_STRAIN, CellGrid
from .pme.parameters import PmeGrid, choose_pme_grid, strain_that_keeps_grid

LONGEST_BOX = 10_000
"""In nm. Half-way across such a box, float32 has steps of 0.0005 nm."""

ROUNDING = 1e-6  # the most that float32 does to a distance, as a share of the brick's longest edge
STRAIN_UNIT = 2.0**-28  # of the barostat's strain, which is kept in whole numbers
MOST_STRETCH = 0.015
"""How far a barostat may stretch the box, either way, before the grids are planned again."""
MOST_ASPECT = 1000  # of a box that the device strains; beyond, float32 might not tell how it is reduced

# Matrices are three rows. Without a box, `box`, the reciprocals and the shifts are zero.
GEOMETRY = struct(
    "Geometry",
    box="long4[3]",  # the reduced box, exact
    given_box="long4[3]",  # the box as the caller gave it, exact
    origin="long4",  # subtracted from every position; zero in a box
    reciprocal="float4[3]",  # of the reduced box
    given_reciprocal="float4[3]",  # of the box as the caller gave it
    pme_reciprocal="float4[3]",  # of the box that the PME grid spans
    to_grid="float4[3]",  # the map from xq to the cell grid's frame
    from_grid="float4[3]",  # and back
    lattice="float4[3]",  # the box in that frame; its diagonal is the brick
    cells_per_nm="float4",
    cells="int4",  # columns along x and y, and cells along z
    shifts=f"float4[{SHIFTS + 1}]",  # by shift code; the last one sends padding far away
    remainders=f"float4[{SHIFTS + 1}]",  # what rounding took off the shifts
    periodic="int",
    volume="float",
    cutoff="float",
    nearest_squared="float",  # a vector shorter than its root is its own nearest image
    escape_squared="float",  # without a box, an atom this far from the origin has left the cell grid behind
    shrinkage="float",  # as in the class Geometry
    rounding="float",  # likewise
)
SHIFT_CODES = np.fliplr(list(itertools.product(*(range(-n, n + 1) for n in SHIFT_RANGE[::-1])))).astype(float)


class Vicinity(NamedTuple):
    """The boxes near a planned one: those that are sure to suit the settings, and to have its PME grid."""

    numbers: list[float]  # the planned box's nine, in nm
    strain_per_nm: float  # the most that a change of those by a distance of 1 nm can strain it
    most_strain: float


@dataclass(eq=False)
class Box:
    """A periodic box that suits the settings, or the absence of one."""

    key: tuple | None  # the box as the caller gave it, for telling whether it has changed
    vectors: Floats | None  # rows in nm
    volume: float  # in nm³; infinite without a box
    pme_grid: PmeGrid | None
    planned: "Box | None" = None  # an earlier one, if this is so near it that the same plans serve both
    strain: float = 0.0  # a bound on how far any length differs, relatively, from that in the planned box
    vicinity: Vicinity | None = None  # of a planned box, once another has followed it

    @cached_property
    def reciprocal(self) -> Floats:
        """The rows whose products with a position are its fractional coordinates. It needs vectors."""
        assert self.vectors is not None
        return inverse(self.vectors).T


def checked_box(settings: Settings, box: "ArrayLike | Box | None", last: Box | None = None) -> Box:
    """Return a caller's box, checked. That takes a good part of a small call, so the last one is reused."""
    if isinstance(box, Box):
        return box
    given = None if box is None else as_numbers(box, "box", "nm")
    key = None if given is None else (given.shape, given.dtype, given.tobytes())
    if last is not None and last.key == key:
        return last
    if last is not None and key is not None and (near := _near(settings, last.planned or last, key, given)):
        return near
    vectors = box_for(settings, given)
    if vectors is None:
        return Box(key, None, np.inf, None)
    if max(map(abs, vectors.ravel().tolist())) > LONGEST_BOX:
        raise InputError(
            f"box {vectors.tolist()} is too large for single precision; keep it within {LONGEST_BOX:,} nm, "
            "or give no box"
        )
    pme_grid = choose_pme_grid(settings, vectors) if uses_mesh(settings) else None
    return Box(key, vectors, volume(vectors), pme_grid)


def _near(settings: Settings, planned: Box, key: tuple, given: Any) -> Box | None:
    """Return a caller's box if it is in the planned one's vicinity. That takes only a few µs."""
    if planned.vectors is None or planned.key is None or planned.key[0] != given.shape:
        return None
    vicinity = planned.vicinity = planned.vicinity or _vicinity(settings, planned.vectors)
    numbers = given.ravel().tolist()
    if len(numbers) == 3:
        numbers = [numbers[0], 0, 0, 0, numbers[1], 0, 0, 0, numbers[2]]
    if not (strain := math.dist(numbers, vicinity.numbers) * vicinity.strain_per_nm) < vicinity.most_strain:
        return None
    vectors, grid = np.array(numbers, np.float64).reshape(3, 3), planned.pme_grid
    grid = grid and PmeGrid(vectors, grid.points, grid.order)
    return Box(key, vectors, volume(vectors), grid, planned, strain)


def _vicinity(settings: Settings, vectors: Floats) -> Vicinity:
    widest, _, narrowest = np.linalg.svd(vectors, compute_uv=False).tolist()
    most_strain = min(
        MOST_STRETCH if widest < MOST_ASPECT * narrowest else 0,
        LONGEST_BOX / widest - 1,
        1 - 2 * (longest_cutoff(settings) or 0) / shortest_translation(vectors),
        strain_that_keeps_grid(settings, vectors) if uses_mesh(settings) else 1,
    )
    return Vicinity(vectors.ravel().tolist(), 1 / narrowest, most_strain - 1e-9)


def strained(boxes: Floats | None, strains: NDArray | None) -> Floats | None:
    """Return the boxes with each row vector v turned into (I + strain) v."""
    return boxes if boxes is None or strains is None else boxes + boxes @ (strains * STRAIN_UNIT).mT


class Geometry:
    """A cell grid, and the box whose atoms are sorted on it. ``record`` is for the device."""

    leeway: float  # the further strain up to which the cell grid serves this box; not above 0 if it does not
    shrinkage: float  # no distance in the grid's frame is stretched by less than this factor in this box
    rounding: float  # an upper bound, in nm, on what float32 does to a distance

    def __init__(self, grid: CellGrid, settings: Settings) -> None:
        self.cell_grid, self.record = grid, np.zeros((), GEOMETRY.dtype)
        record_grid(self.record, settings, grid.cells, grid.lattice, grid.origin, grid.reduction is not None)
        self.rounding, self.shrinkage = ROUNDING * float(grid.lattice.diagonal().max()), 1.0
        self._rows, self._unlattice = rows_of(self.record), np.linalg.inv(grid.lattice)
        self._nearest_squared = float(self.record["nearest_squared"])

    def follow(self, box: Box) -> None:
        """Take a box. That may be done at every call, so it does nothing that the cell grid alone decides."""
        grid, record = self.cell_grid, self.record
        if box.vectors is None or grid.reduction is None:
            self.leeway = float(box.vectors is None and grid.reduction is None)
            return
        reduced, given = grid.reduction.dot(box.vectors), box.reciprocal.T
        spanned = box.vectors if box.pme_grid is None else box.pme_grid.box
        for_pme = given if spanned is box.vectors else inverse(spanned)
        inverses = inverse(reduced), given, for_pme, self._unlattice
        record_box(self._rows, grid.lattice, box.vectors, reduced, inverses)
        self.shrinkage, stretch = _stretches(self._unlattice.dot(reduced))
        self.leeway = (LARGEST_STRAIN - max(1 - self.shrinkage, stretch - 1)) / (1 + LARGEST_STRAIN)
        record["volume"], record["shrinkage"] = box.volume, self.shrinkage
        record["nearest_squared"] = self.shrinkage**2 * self._nearest_squared
        self._rows["shifts"][:SHIFTS] = shifts = SHIFT_CODES.dot(reduced)
        self._rows["remainders"][:SHIFTS] = shifts - shifts.astype(np.float32)


def _stretches(deformation: Floats) -> tuple[float, float]:
    """Return bounds on the least and the greatest factor by which it stretches, from Gershgorin's discs."""
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = np.abs(deformation.dot(deformation.T)).tolist()
    least = min(xx - xy - xz, yy - xy - yz, zz - xz - yz)
    return math.sqrt(max(least, 0.0)), math.sqrt(max(xx + xy + xz, yy + xy + yz, zz + xz + yz))


# These fill in one record, or an array of them from arguments that have the same first axis.


def record_grid(
    record: NDArray, settings: Settings, cells: Sequence[int], lattice: Floats, origin: Floats, periodic: bool
) -> None:
    """Write all that the cell grid alone decides. Without a box that is everything. Lengths are in nm."""
    brick = lattice.diagonal(0, -2, -1)
    record["rounding"] = ROUNDING * brick.max(axis=-1)
    record["cutoff"] = longest_cutoff(settings) or NO_CUTOFF
    record["origin"][..., :3] = np.rint(origin * EXACT_PER_NM)
    record["lattice"][..., :3] = lattice
    record["cells"][..., :3], record["cells_per_nm"][..., :3] = cells, cells / brick
    record["shifts"][..., SHIFTS, :3] = -2 * FAR_AWAY
    record["periodic"], record["shrinkage"] = periodic, 1.0
    if periodic:
        record["nearest_squared"], record["escape_squared"] = (brick.min(axis=-1) / 2) ** 2, np.inf
    else:
        record["to_grid"][..., :3] = record["from_grid"][..., :3] = np.eye(3)
        record["nearest_squared"] = np.inf
        record["escape_squared"] = (np.linalg.norm(brick, axis=-1) + 3) ** 2


def rows_of(record: NDArray) -> dict[str, NDArray]:
    """Return a view of each field that is rows of three."""
    names = GEOMETRY.dtype.names or ()
    return {name: record[name][..., :3] for name in names if GEOMETRY.dtype[name].ndim == 2}


def record_box(
    rows: dict[str, NDArray], lattice: Floats, vectors: Floats, reduced: Floats, inverses: Iterable[NDArray]
) -> None:
    """Write a box's matrices, given the inverses of the reduced box, the given one, PME's and the lattice."""
    unreduced, given, pme, unlattice = inverses
    rows["box"][...] = np.rint(reduced * EXACT_PER_NM)
    rows["given_box"][...] = np.rint(vectors * EXACT_PER_NM)
    rows["reciprocal"][...] = unreduced.mT
    rows["given_reciprocal"][...] = given.mT
    rows["pme_reciprocal"][...] = pme.mT
    rows["from_grid"][...] = (unlattice @ reduced).mT
    rows["to_grid"][...] = (unreduced @ lattice).mT
