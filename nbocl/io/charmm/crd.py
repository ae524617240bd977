"""CHARMM's coordinate files, in the standard and the extended layout."""

import itertools

import numpy as np

from ...model.arrays import Floats
from ..residues import Numbering, unwrapped
from ..units import ANGSTROM
from .psf import RESIDUE_ID

# Where x, y, z, the segment and the residue's id start, and where that ends.
STANDARD_COLUMNS = (20, 30, 40, 50, 55, 60)
EXTENDED_COLUMNS = (40, 60, 80, 100, 110, 120)
UNDEFINED = 9999.0  # Å


def parse_crd(text: str) -> tuple[Floats, Numbering | None]:
    """Return the positions in nm, and the atoms' residues if the file gives them."""
    lines = [line for line in text.upper().split("\n") if line.strip() and not line.startswith("*")]
    if not lines:
        raise ValueError("it ends after its title")
    count, columns = int(lines[0].split()[0]), EXTENDED_COLUMNS if "EXT" in lines[0] else STANDARD_COLUMNS
    lines = lines[1 : count + 1 if count else None]  # a count of 0 means all
    if len(lines) < count:
        raise ValueError(f"it ends after {len(lines)} of its {count} atoms")
    rows = [_fields(line, columns) for line in lines]
    positions = np.array([row[:3] for row in rows], np.float64).reshape(-1, 3)
    for atom in np.flatnonzero((positions == UNDEFINED).all(axis=1))[:1]:
        raise ValueError(
            f"atom {atom + 1} is at 9999, CHARMM's mark for no position; build it with IC BUILD or HBUILD"
        )
    ids = [found for row in rows if (found := RESIDUE_ID.fullmatch(row[4]))]
    if len(ids) < len(rows):
        return ANGSTROM * positions, None
    numbers, insertions = unwrapped([int(each[1]) for each in ids], 4), [each[2] for each in ids]
    return ANGSTROM * positions, Numbering(numbers, insertions, [""] * len(rows), [row[3] for row in rows])


def _fields(line: str, columns: tuple[int, ...]) -> list[str]:
    """Go by spaces where those part all ten fields, since not every writer keeps to the columns."""
    if len(words := line.split()) == 10:
        return words[4:9]
    if len(line.rstrip()) < columns[3]:
        raise ValueError(f"the line {line.strip()!r} is cut short")
    return [line[start:end].strip() for start, end in itertools.pairwise(columns)]
