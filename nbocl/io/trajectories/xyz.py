"""XYZ trajectories in Å: plain ones, extended ones with a lattice, and Tinker's archives."""

import math
import re
from collections.abc import Iterator

import numpy as np

from ...model.arrays import Floats
from ..cells import cell_box, stated_box
from ..units import ANGSTROM
from .lines import Content, Lines, check_last_number

# A number, a name, three coordinates and a type.
TINKER_ATOM = re.compile(r"\s*\d+\s+[^\s\d.+-]\S*(\s+\S*\.\S*){3}\s+\d")


def xyz_frames(lines: Lines) -> Iterator[Content]:
    """Yield the frames. Tinker's have no comment line, and may have a line with the cell in its place."""
    is_tinker = lines.has_more() and bool(TINKER_ATOM.match(lines.peek(2) or lines.peek(1)))
    while lines.has_more():
        count = lines.take(1)[0].split()[0]
        if not count.isdigit() or not int(count):
            raise ValueError(f"a frame should start with its number of atoms, but has {count[:20]!r}")
        if not is_tinker:
            box, start = _extended_header(lines.take(1)[0])
        elif TINKER_ATOM.match(lines.peek()):
            box, start = None, 2
        else:
            cell = np.array(lines.take(1)[0].split(), np.float64).reshape(2, 3)
            box, start = cell_box(*cell), 2
        rows = lines.take(int(count))
        check_last_number(rows, start + 2)
        fields = [row.split()[start : start + 3] for row in rows]
        if min(map(len, fields)) < 3:
            raise ValueError("an atom lacks its three coordinates")
        yield math.nan, ANGSTROM * np.array(fields, np.float64), box


def _extended_header(comment: str) -> tuple[Floats | None, int]:
    """Return the box that a comment line states, and the column at which the positions start."""
    assignments = re.findall(r'(\w+)\s*=\s*("[^"]*"|\S+)', comment)
    stated = {key.lower(): value.strip('"') for key, value in assignments}
    start = 1
    if "pos" in (columns := stated.get("properties", "").split(":"))[::3]:
        start = sum(map(int, columns[2 : columns.index("pos") : 3]))
    periodic = {flag[0] == "T" for flag in stated.get("pbc", "T").upper().split()}
    if "lattice" not in stated or True not in periodic:
        return None, start
    if False in periodic:
        raise ValueError(
            f"it is periodic on some axes only (pbc={stated['pbc']}), which nbocl lacks; make all three T"
        )
    return stated_box(ANGSTROM * np.array(stated["lattice"].split(), np.float64).reshape(3, 3)), start
