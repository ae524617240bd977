"""The ``Geometry`` of ``kernels/geometry.h``: one box, seen through one layout."""

import itertools

import numpy as np

from .cell import Cell
from .constants import EXACT_PER_NM, FAR_AWAY, SHIFT_RANGE, SHIFTS
from .layout import LARGEST_STRAIN, Layout

GEOMETRY = np.dtype(
    [
        ("box", np.int64, (3, 4)),
        ("origin", np.int64, 4),
        *(
            (name, np.float32, (3, 4))
            for name in ("reciprocal", "given", "mesh", "to_grid", "from_grid", "lattice")
        ),
        ("cells_per_nm", np.float32, 4),
        ("cells", np.int32, 4),
        *((name, np.float32, (SHIFTS + 1, 4)) for name in ("shifts", "remainders")),
    ]
)
SHIFT_CODES = np.array(list(itertools.product(*(range(-n, n + 1) for n in SHIFT_RANGE[::-1]))), float)[
    :, ::-1
]


class Geometry:
    """What the kernels need to know of a box.

    Attributes:
        record: The bytes for the device.
        fits: Whether the layout still serves this box.
        shrinkage: The least factor by which a distance in the grid's frame is stretched in this box.
        rounding: An upper bound, in nm, on what float32 does to a distance.
    """

    def __init__(self, layout: Layout, cell: Cell) -> None:
        self.layout, box = layout, cell.box
        self.record = record = np.zeros((), GEOMETRY)
        brick = layout.lattice.diagonal()
        self.rounding = 1e-6 * float(brick.max())
        self.fits = (box is None) == (layout.reduction is None)
        self.shrinkage = 1.0
        record["origin"][:3] = np.rint(layout.origin * EXACT_PER_NM)
        record["lattice"][:, :3] = layout.lattice
        record["cells_per_nm"][:3] = layout.cells / brick
        record["cells"] = (*layout.cells, box is not None)
        record["shifts"][SHIFTS, :3] = -2 * FAR_AWAY
        if box is None or layout.reduction is None:
            record["to_grid"][:, :3] = record["from_grid"][:, :3] = np.eye(3)
            record["reciprocal"][0, 3] = np.inf
            return

        reduced = layout.reduction @ box
        spanned = box if cell.mesh is None else cell.mesh.box
        inverse, given, mesh, unlattice = np.linalg.inv([reduced, box, spanned, layout.lattice])
        from_grid = unlattice @ reduced
        stretches = np.linalg.svd(from_grid, compute_uv=False)
        self.shrinkage = float(stretches[2])
        self.fits = bool(stretches[0] < 1 + LARGEST_STRAIN and stretches[2] > 1 - LARGEST_STRAIN)
        record["box"][:, :3] = np.rint(reduced * EXACT_PER_NM)
        record["reciprocal"][:, :3] = inverse.T
        record["reciprocal"][0, 3] = (self.shrinkage * brick.min() / 2) ** 2
        record["given"][:, :3] = given.T
        record["mesh"][:, :3] = mesh.T
        record["mesh"][:, 3] = brick.prod() * stretches.prod()
        record["from_grid"][:, :3] = from_grid.T
        record["to_grid"][:, :3] = (inverse @ layout.lattice).T
        record["shifts"][:SHIFTS, :3] = shifts = SHIFT_CODES @ reduced
        record["remainders"][:SHIFTS, :3] = shifts - shifts.astype(np.float32)
