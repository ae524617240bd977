"""The lines of a text trajectory, whose last frame may have been cut off."""

import itertools
from typing import IO

from ...model.arrays import Floats

Content = tuple[float, Floats, Floats | None]
"""What a frame holds: a time in ps or NaN, and the positions and the box in nm."""


class CutShort(Exception):
    """The file ends inside a frame."""


class Lines:
    """A file's lines, with a look ahead.

    Attributes:
        number: How many have been taken.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file, self._last, self.number = file, "\n", 0
        self._ahead: list[str] = []

    def peek(self, offset: int = 0) -> str:
        """Return a line that is still to come, or "" past the end."""
        self._ahead += itertools.islice(self._file, max(offset + 1 - len(self._ahead), 0))
        return self._ahead[offset] if offset < len(self._ahead) else ""

    def take(self, count: int) -> list[str]:
        """Return the next lines."""
        if count < 0:
            raise ValueError(f"it gives a count of {count}")
        self.peek(count - 1)
        taken, self._ahead = self._ahead[:count], self._ahead[count:]
        self.number += len(taken)
        if len(taken) < count:
            raise CutShort
        self._last = taken[-1] if taken else self._last
        return taken

    def has_more(self) -> bool:
        """Pass over blank lines, and say whether anything follows them."""
        while self.peek().isspace():
            self.take(1)
        return bool(self.peek())

    def is_in_an_unended_line(self) -> bool:
        """Say whether the line last taken is the file's last, and has no line end."""
        return not self._last.endswith("\n")


def check_last_number(lines: list[str], column: int) -> None:
    """Raise CutShort if the file stops in this column, with fewer decimals than the lines before it."""
    if lines[-1][-1].isspace() or len(lines[-1].split()) != column + 1:
        return
    *others, last = (len(line.split()[column].partition(".")[2]) for line in lines)
    if others and last < min(others):
        raise CutShort
