"""GROMACS's coordinate files, a frame at a time."""

import itertools
import sys
from typing import IO, NamedTuple

import numpy as np

from ..model.arrays import Floats
from .cells import stated_box
from .residues import Numbering, unwrapped


class GroFrame(NamedTuple):
    """A frame's title and its atoms' lines, and their numbers in nm and ps."""

    title: str
    lines: list[str]
    positions: Floats
    box: Floats | None
    velocities: Floats | None

    def numbering(self) -> Numbering | None:
        """Return the residues of the atoms, if every line has a number for that."""
        try:
            numbers = unwrapped([int(line[:5]) for line in self.lines], 5)
        except ValueError:
            return None
        blank = [""] * len(numbers)
        return Numbering(numbers, blank, blank, blank)


def ends_inside_a_number(text: str) -> bool:
    """Say whether text is cut off: it has no last line end, and fewer decimals than the number before."""
    decimals = [len(word.partition(".")[2]) for word in text.split()[-2:]]
    return len(decimals) == 2 and not text[-1].isspace() and decimals[1] < decimals[0]


def read_gro_frame(file: IO[str]) -> GroFrame | None:
    """Return the next frame of a gro file, or None at its end."""
    title, count = file.readline(), file.readline()
    if not (title + count).strip():
        return None
    if not count.strip().isdigit():
        raise ValueError(f"the line after the title should be the number of atoms, but is {count.strip()!r}")
    *lines, last = list(itertools.islice(file, min(int(count) + 1, sys.maxsize))) or [""]
    cell = last.split()
    if len(lines) < int(count) or len(cell) not in (3, 9) or ends_inside_a_number(last):
        raise ValueError(f"it ends before the box line that should follow its {int(count)} atoms")
    # The fields can run together; their width is the distance between two decimal points.
    point = lines[0].index(".", 20)
    width = lines[0].index(".", point + 1) - point
    fields = 6 if len(lines[0].rstrip()) >= 20 + 6 * width else 3
    columns = [slice(start, start + width) for start in range(20, 20 + fields * width, width)]
    values = np.array([[float(line[column].strip() or "nan") for column in columns] for line in lines])
    xx, yy, zz, xy, xz, yx, yz, zx, zy = map(float, (cell + ["0"] * 6)[:9])
    box = stated_box([[xx, xy, xz], [yx, yy, yz], [zx, zy, zz]])
    has_velocities = fields == 6 and np.isfinite(values[:, 3:]).all()  # added solvent often has none
    return GroFrame(title, lines, values[:, :3], box, values[:, 3:] if has_velocities else None)
