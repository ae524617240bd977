"""The lines of a topology, each with its place, and the numbers on them."""

import math
import warnings
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ...model.errors import InputError


class Line(NamedTuple):
    """A line as the preprocessor leaves it: joined with its continuations, without its comment."""

    words: list[str]
    path: Path
    number: int

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.number}"

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def warn(self, message: str) -> None:
        warnings.warn(f"{self.place}: {message}", stacklevel=2)

    def require(self, count: int, what: str) -> None:
        """Refuse a line of fewer words than this."""
        if len(self.words) < count:
            raise self.error(f"{' '.join(self.words)!r} is too short; give {what}, with spaces between them")

    def integer(self, word: str, what: str) -> int:
        try:
            return int(word)
        except ValueError:
            raise self.error(f"{what} is {word!r}; give a whole number") from None

    def real(self, word: str, what: str) -> float:
        if not math.isfinite(value := number_or_nan(word)):
            raise self.error(f"{what} is {word!r}; give a number, as in -1.5e-3")
        return value

    def parameters(self, words: Sequence[str]) -> tuple[float, ...]:
        """Return the numbers with which these words begin. From the first name on, the rest is a remark."""
        return tuple(self.real(word, "a parameter") for word in takewhile(_may_be_number, words))


def number_or_nan(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def _may_be_number(word: str) -> bool:
    """Say whether a word may be meant as a number."""
    return word[0].isdigit() or word[0] in "+-.−–" or word.lower() in ("nan", "inf")
