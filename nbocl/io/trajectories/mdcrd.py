"""Amber's text trajectories: a title, and then for each frame ten numbers to a line and perhaps a box."""

import math
import warnings
from collections.abc import Iterator

import numpy as np

from ...model.arrays import Floats
from ..cells import cell_box
from ..units import ANGSTROM
from .lines import Content, Lines

WIDTH, PER_LINE = 8, 10
REPLICA_HEADERS = ("REMD", "HREMD", "RXSGLD")


class OtherCount(Exception):
    """The first frame ends after this number of atoms, which is not the system's."""

    def __init__(self, atoms: int) -> None:
        self.atoms = atoms


def mdcrd_frames(lines: Lines, atoms: int, system_box: Floats | None) -> Iterator[Content]:
    """Yield the frames. The file says neither how many atoms it has nor whether it has a box."""
    lines.take(1)
    rows, box_size = math.ceil(3 * atoms / PER_LINE), None
    while lines.has_more():
        if lines.peek().startswith(REPLICA_HEADERS):
            lines.take(1)
        if box_size is None:
            box_size = _box_size(lines, atoms, rows, system_box is not None)
        text = "".join(line.rstrip() for line in lines.take(rows))
        if "*" in text:
            raise ValueError(
                "its numbers have overflowed into asterisks; write NetCDF (ioutfm=1), or wrap (iwrap=1)"
            )
        if len(text) != 3 * atoms * WIDTH:
            raise ValueError(f"a frame does not have {3 * atoms} numbers in columns {WIDTH} wide")
        positions = np.frombuffer(text.encode("ascii", "replace"), f"S{WIDTH}").astype(np.float64)
        box = _box(lines.take(1)[0], box_size, system_box) if box_size else None
        yield math.nan, ANGSTROM * positions.reshape(atoms, 3), box


def _box_size(lines: Lines, atoms: int, rows: int, is_periodic: bool) -> int:
    """Return how many numbers a box has, 0, 3 or 6, from the lengths of the lines of the first two frames."""
    ahead = [line for line in map(lines.peek, range(2 * rows + 3)) if line.strip()]
    ahead = [line for line in ahead if not line.startswith(REPLICA_HEADERS)]
    sizes = [len(line.rstrip()) // WIDTH for line in ahead]
    frame = [min(PER_LINE, 3 * atoms - start) for start in range(0, 3 * atoms, PER_LINE)]
    # The last line may be cut short. With one or two atoms a box looks like a frame, and the system decides.
    known = sizes if not ahead or ahead[-1].endswith("\n") else sizes[:-1]
    following = sizes[rows] if len(sizes) > rows else 0
    for box in (following, 0) if is_periodic or following != 3 * atoms else (0,):
        if box in (0, 3, 6) and known == ((frame + [box] * (box > 0)) * len(known))[: len(known)]:
            return box
    full = next((row for row, size in enumerate(sizes) if size != PER_LINE), None)
    if full is not None:
        # After full lines that hold whole atoms, a lone short line may be their end or a box.
        is_box = full % 3 == 0 and is_periodic and sizes[full + 1 : full + 2] not in ([3], [6])
        if (found := (PER_LINE * full + sizes[full] * (not is_box)) // 3) not in (0, atoms):
            raise OtherCount(found)
    raise ValueError(f"its lines do not fit the system's {atoms} atoms; give files of the same system")


def _box(line: str, size: int, system_box: Floats | None) -> Floats | None:
    words = line.split()
    if len(words) != size:  # large numbers run together
        words = [line[start : start + WIDTH] for start in range(0, len(line.rstrip()), WIDTH)]
    if len(words) != size or (not line.endswith("\n") and len(words[-1].partition(".")[2]) < 3):
        raise ValueError(f"a box does not have {size} numbers, as the first one has")
    cell = np.array(words, np.float64)
    if size == 6 or not cell.any():
        return cell_box(cell[:3], cell[3:])
    if system_box is None:
        warnings.warn(
            "the trajectory stores box lengths only, so nbocl takes the angles for 90°", stacklevel=1
        )
        return cell_box(cell, [90, 90, 90])
    scales = ANGSTROM * cell / np.linalg.norm(system_box, axis=1)
    if np.count_nonzero(system_box.round(6)) > 3 and np.ptp(scales) > 1e-3:
        raise ValueError(
            f"it stores only box lengths, {(ANGSTROM * cell).round(4).tolist()} nm, which do not fit the "
            "shape of the system's skewed box; convert it to NetCDF, which stores the angles"
        )
    return scales[:, None] * system_box
