"""A limit on the text that includes, macros and loops may add to that of a topology's files.

Thirty files that each include the next twice stand for a billion lines. With this limit, the time to read any
input is proportional to the size of its files, plus a few seconds.
"""

from pathlib import Path

MOST_REPEATED = 20_000_000  # characters
# Taking a line and opening a file cost as much time as this many characters do.
LINE_COST, FILE_COST = 40, 4000
DEEPEST_INCLUDE = 100


class Repetition:
    """Counts the text that a reader takes beyond one pass through each file, and lists those ``paths``."""

    def __init__(self) -> None:
        self.paths: list[Path] = []
        self._files: set[Path] = set()
        self._characters = 0

    @property
    def is_excessive(self) -> bool:
        return self._characters > MOST_REPEATED

    def add(self, characters: int, lines: int = 0) -> None:
        self._characters += characters + LINE_COST * lines

    def add_file(self, path: Path, text: str) -> None:
        """Count a file's text, unless this is the first time that the file is read."""
        if (resolved := path.resolve()) in self._files:
            self.add(FILE_COST + len(text), text.count("\n"))
        self._files.add(resolved)
        self.paths.append(path)
