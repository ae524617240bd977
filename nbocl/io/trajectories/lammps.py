"""LAMMPS's text dumps, of the styles atom and custom."""

import math
from collections.abc import Iterator

import numpy as np

from ...model.arrays import Floats
from ..cells import stated_box
from .lines import Content, CutShort, Lines, check_last_number

# For each style of units: its length in nm, and its time in ps.
UNITS = {
    "real": (0.1, 1e-3),
    "metal": (0.1, 1.0),
    "nano": (1.0, 1e3),
    "electron": (0.0529177210903, 1e-3),
    "micro": (1e3, 1e6),
    "cgs": (1e7, 1e12),
    "si": (1e9, 1e12),
}
COLUMN_ENDINGS = ("u", "", "su", "s")  # u is unwrapped, and s is in fractions of the box


def lammps_frames(lines: Lines) -> Iterator[Content]:
    """Yield the frames, with the atoms by their ids. Lengths are in Å unless the dump states its units."""
    length, tick = 0.1, math.nan
    while lines.has_more():
        time, count, cell = math.nan, 0, None
        while (item := _item(lines))[0] != "ATOMS":
            if item[0] == "BOX":
                cell = _cell(item[2:], lines.take(3))
                continue
            value = lines.take(1)[0].strip()
            if item[0] == "UNITS":
                if value not in UNITS:
                    raise ValueError(
                        f"its units are {value}, which have no length in nm; dump it in real units"
                    )
                length, tick = UNITS[value]
            elif item[0] == "TIME":
                time = float(value)
            elif item[0] == "NUMBER":
                count = int(value)
        if cell is None or not count:
            raise ValueError("a frame lacks its NUMBER OF ATOMS or its BOX BOUNDS")
        origin, vectors, is_periodic = cell
        positions = _positions(item[1:], lines.take(count), origin, vectors)
        yield time * tick, length * positions, stated_box(length * vectors) if is_periodic else None


def _item(lines: Lines) -> list[str]:
    (line,) = lines.take(1)
    if not line.startswith("ITEM:"):
        raise ValueError(f"it has {line.strip()[:40]!r} where an ITEM should start")
    return line.split()[1:]


def _cell(words: list[str], lines: list[str]) -> tuple[Floats, Floats, bool]:
    """Return the origin and the vectors, and whether the box is periodic."""
    table = np.array([line.split() for line in lines], np.float64)
    boundaries = [word for word in words if len(word) == 2 and set(word) <= set("pfsm")]
    if 0 < boundaries.count("pp") < len(boundaries):
        raise ValueError(
            f"its boundaries are {' '.join(boundaries)}, and nbocl lacks boxes that are periodic on some "
            "axes only; make them pp pp pp"
        )
    is_periodic = boundaries.count("pp") == len(boundaries)
    if "abc" in words:
        return table[:, 3], table[:, :3], is_periodic
    xy, xz, yz = table[:, 2] if "xy" in words else (0, 0, 0)
    # The bounds are those of the upright box that holds the tilted one.
    low = table[:, 0] - [min(0, xy, xz, xy + xz), min(0, yz), 0]
    x, y, z = table[:, 1] - [max(0, xy, xz, xy + xz), max(0, yz), 0] - low
    return low, np.array([[x, 0, 0], [xy, y, 0], [xz, yz, z]]), is_periodic


def _positions(names: list[str], lines: list[str], origin: Floats, vectors: Floats) -> Floats:
    names = names or ["id", "type", "xs", "ys", "zs"]  # early versions do not name them
    ending = next((end for end in COLUMN_ENDINGS if all(axis + end in names for axis in "xyz")), None)
    if ending is None:
        raise ValueError(f"its columns, {' '.join(names)}, have no positions; dump x y z as well")
    rows = [line.split() for line in lines]
    if not lines[-1].endswith("\n") and len(rows[-1]) < len(names):
        raise CutShort
    check_last_number(lines, names.index("z" + ending))

    def columns(*wanted: str) -> Floats:
        places = list(map(names.index, wanted))
        return np.array([[row[place] for place in places] for row in rows], np.float64)

    positions = columns(*(axis + ending for axis in "xyz"))
    if "s" in ending:
        positions = origin + positions @ vectors
    if "u" not in ending and {"ix", "iy", "iz"} <= set(names):
        positions += columns("ix", "iy", "iz") @ vectors
    return positions[np.argsort(columns("id")[:, 0], kind="stable")] if "id" in names else positions
