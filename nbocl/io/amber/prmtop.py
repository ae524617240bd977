"""The sections of an Amber topology, as arrays."""

import re

import numpy as np
from numpy.typing import NDArray

from ...model.arrays import Floats, Indices

POINTERS = (
    "NATOM NTYPES NBONH MBONA NTHETH MTHETA NPHIH MPHIA NHPARM NPARM NNB NRES NBONA NTHETA NPHIA NUMBND "
    "NUMANG NPTRA NATYP NPHB IFPERT NBPER NGPER NDPER MBPER MGPER MDPER IFBOX NMXRS IFCAP"
)
LONGEST_LINE = 256  # characters; Amber writes 80


class Prmtop:
    """A file of sections, each a %FLAG, a Fortran %FORMAT and fields of one width.

    Attributes:
        flags: The text of each section, by its name.
        counts: The section POINTERS, by Amber's names.
    """

    def __init__(self, text: str) -> None:
        _, *parts = re.split(r"(?m)^%FLAG[ \t]+(\S+).*\n?", text)
        self.flags = dict(zip(parts[::2], parts[1::2], strict=True))
        if not self.flags and re.match(r".*\n(?:[ \d]{5}\d){12} *\n", text):
            raise ValueError("it has the layout of Amber 6 and before; convert it with ParmEd or cpptraj")
        names, values = POINTERS.split(), self.integers("POINTERS").tolist()
        if len(values) < len(names):
            raise ValueError(f"its %FLAG POINTERS has {len(values)} numbers, and not {len(names)} or more")
        self.counts: dict[str, int] = dict(zip(names, values, strict=False))

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    def has_reals(self, flag: str) -> bool:
        """Say whether a section holds real numbers, and any of them is other than 0."""
        return bool(re.search(r"(?mi)^%FORMAT *\([ \d(]*[efdg]", self.flags[flag]) and self.reals(flag).any())

    def integers(self, flag: str, count: int | None = None) -> Indices:
        """Return a section of whole numbers, which must have ``count`` of them if that is given."""
        return self._numbers(flag, count, np.int64)

    def reals(self, flag: str, count: int | None = None) -> Floats:
        """Return a section of finite numbers, likewise."""
        values = self._numbers(flag, count, np.float64)
        if not np.isfinite(values).all():
            raise ValueError(f"its %FLAG {flag} holds {values[~np.isfinite(values)][0]}")
        return values

    def indices(self, flag: str, values: Indices, limit: int) -> Indices:
        """Return values of a section that count from 1 up to a limit, as indices."""
        for value in values[(values < 1) | (values > limit)][:1]:
            raise ValueError(f"its %FLAG {flag} points to entry {value} of {limit}")
        return values - 1

    def names(self, flag: str, count: int) -> list[str]:
        """Return a section of names. Any may be blank."""
        lines, per_line, width = self._lines(flag)
        if per_line * width > LONGEST_LINE:
            raise ValueError(f"the %FORMAT of its %FLAG {flag} has lines of {per_line * width} characters")
        text = "".join(line.rstrip().ljust(per_line * width) for line in lines)
        if len(text) < count * width:
            raise ValueError(f"its %FLAG {flag} has fewer than the {count} names that it should")
        return [text[start : start + width].strip() for start in range(0, count * width, width)]

    def _lines(self, flag: str) -> tuple[list[str], int, int]:
        """Return a section's lines of data, how many fields a line has, and their width."""
        if flag not in self.flags:
            raise ValueError(f"it has no %FLAG {flag} section")
        layout = re.search(r"(?mi)^%FORMAT *\( *(\d*) *\(? *[aiefdg](\d+)", self.flags[flag])
        if not layout:
            raise ValueError(f"its %FLAG {flag} has no %FORMAT line")
        lines = [line for line in self.flags[flag].splitlines() if not line.startswith("%")]
        return lines, int(layout[1] or 1), int(layout[2])

    def _numbers(self, flag: str, count: int | None, kind: type) -> NDArray:
        lines, _, width = self._lines(flag)
        text = "".join(map(str.rstrip, lines)).upper().replace("D", "E").encode("ascii", "replace")
        try:
            values: NDArray = np.frombuffer(text, f"S{width}").astype(kind)
        except ValueError as error:
            raise ValueError(f"its %FLAG {flag} does not hold numbers in columns {width} wide") from error
        if count is not None and len(values) != count:
            raise ValueError(f"its %FLAG {flag} has {len(values)} numbers, where there should be {count}")
        return values
