"""Planning the grid of cells on which atoms are sorted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...model import Floats
from ...model.box import lower_triangular, reduction
from ..constants import CLUSTER, COORDINATE_BITS

CELLS_PER_CLUSTER = 4  # along z; finer cells give the search fewer candidates
MOST_COLUMNS = 16384  # the sort's scan takes the square of their number
LARGEST_STRAIN = 0.05  # within this, SHIFT_RANGE covers every image that a list can hold
SAMPLE = 30_000
FEWEST_SPARSE_CELLS = 16384  # a smaller grid has too few atoms for wide cells to cost much
MOST_BINS = 2**17  # along an axis; enough for water in the largest box
MARGIN = 0.01  # of the reach; without a box it keeps flat atoms' brick from having no volume
NEAR = 8.0
"""In nm. Without a box, most atoms stay about this near the origin, however far a few have flown."""


@dataclass(frozen=True, eq=False)
class CellGrid:
    """A grid that stays in use while the box, or without one the atoms' extent, changes little."""

    reduction: Floats | None  # whole numbers that turn the caller's box into the reduced one
    lattice: Floats  # the reduced box at planning, lower-triangular, or the atoms' extent, in nm
    origin: Floats  # the centre, among the caller's positions, of the brick that the lattice's diagonal spans
    cells: tuple[int, int, int]  # columns along x and y, and cells along z
    density: float  # atoms per nm³ around the average atom, which in a droplet is more than in its box

    @property
    def columns(self) -> int:
        return self.cells[0] * self.cells[1]

    @property
    def bins(self) -> tuple[int, ...] | None:
        """If cells of one size would be too wide, the bins along each axis; see ``neighbours/cells.h``."""
        wanted = np.diag(self.lattice) * (1, 1, CELLS_PER_CLUSTER) / _spacing(self.density)
        if math.prod(self.cells) < FEWEST_SPARSE_CELLS or (wanted < 2 * np.array(self.cells)).all():
            return None
        return tuple(np.clip(np.rint(wanted), 1, MOST_BINS).astype(int).tolist())

    def slots(self, atoms: int) -> int:
        """Return the most slots that these atoms and their fillers can take."""
        fillers = (CLUSTER - 1) * min(self.columns, atoms)
        return -(-(atoms + fillers) // CLUSTER) * CLUSTER

    def covers(self, positions: NDArray) -> bool:
        """Say whether atoms without a box are still about where the grid is."""
        offsets = _usable(positions) - self.origin
        if not (np.abs(offsets) < 0.75 * np.diag(self.lattice) + 1).all():
            return False
        return bool(np.abs(offsets).max(initial=0) < NEAR or (np.abs(_middle(offsets)) < 2 * NEAR).all())


def plan_cell_grid(positions: NDArray, box: Floats | None, atoms: int, reach: float) -> CellGrid:
    """Return a grid on which clusters come out as cubes, for so many atoms in all.

    The density is judged from the positions, over a distance of ``reach`` nm.
    """
    usable = _usable(positions)
    sample = usable[:: len(usable) // SAMPLE + 1]
    if box is None:
        low, high = (usable.min(axis=0), usable.max(axis=0)) if len(usable) else np.zeros((2, 3))
        if (high - low).max() > 2 * NEAR:  # float32 has its finest steps at the origin
            middle = _middle(usable)
            low, high = np.minimum(low, 2 * middle - high), np.maximum(high, 2 * middle - low)
        transform, lattice, origin = None, np.diag(high - low + MARGIN * reach), (low + high) / 2
        fractions = (sample - low) / np.diag(lattice)
    else:
        transform = reduction(box)
        lattice, origin = lower_triangular(transform @ box), np.zeros(3)
        fractions = sample @ np.linalg.inv(transform @ box) % 1
    brick = np.diag(lattice)

    bins = np.clip(brick // reach, 1, 2**20)
    bin_of = np.ravel_multi_index(np.floor(fractions * bins).astype(int).T, bins.astype(int) + 1)
    _, counts = np.unique(bin_of, return_counts=True)
    neighbours = float(counts @ (counts - 1)) * len(usable) / max(len(sample), 1) ** 2
    density = max(neighbours * bins.prod(), len(usable), 1) / brick.prod()

    # Where atoms fill a small part of the box, fewer cells keep the number of empty ones within bounds.
    spacing = _spacing(density)
    while not _is_affordable(cells := _cell_counts(brick, spacing), atoms):
        spacing *= 1.05
    grid = CellGrid(transform, lattice, origin, cells, float(density))
    if spacing < 2 * _spacing(density):
        return grid
    # On a sparse grid the walls follow the atoms, so a long axis needs no more cells than a short one.
    longest = brick.max()
    while not _is_affordable(cells := _cell_counts(np.minimum(brick, longest), _spacing(density)), atoms):
        longest /= 1.05
    sparse = replace(grid, cells=cells)
    return grid if sparse.bins is None else sparse


def _cell_counts(lengths: Floats, spacing: float) -> tuple[int, int, int]:
    x, y, z = (max(1, round(length / spacing)) for length in lengths * (1, 1, CELLS_PER_CLUSTER))
    return x, y, z


def _is_affordable(cells: tuple[int, int, int], atoms: int) -> bool:
    x, y, z = cells
    return x * y <= min(MOST_COLUMNS, math.ceil(atoms / CLUSTER) + 1) and x * y * z <= 8 * atoms + 4096


def _spacing(density: float) -> float:
    """Return the edge, in nm, of a cube that holds one cluster."""
    return (CLUSTER / density) ** (1 / 3)


def _middle(positions: Floats) -> Floats:
    """Return each axis's median, taken at an atom and never between two."""
    return np.quantile(positions, 0.5, axis=0, method="lower")


def _usable(positions: NDArray) -> Floats:
    """Leave out the atoms that the device is about to refuse."""
    return positions[(np.abs(positions) < 2**COORDINATE_BITS).all(axis=1)].astype(np.float64)
