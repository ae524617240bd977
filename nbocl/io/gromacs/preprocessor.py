"""The preprocessor of grompp: #include, #define, #undef, #ifdef, #ifndef, #else and #endif.

It is not C's. Macros are replaced before comments are removed, one after another in the order of their
definition, and never within a line that starts with #.
"""

import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...model.errors import InputError
from ..files import read_text
from ..repetition import DEEPEST_INCLUDE, LINE_COST, Repetition
from .lines import Line

LONGEST_LINE = 1 << 20  # characters, after macros are replaced
USUAL_EXPANSION = 2000  # characters that the macros of one line may handle before that counts as repetition

WORD = re.compile(r"\w+")
QUOTED = re.compile(r'["<]([^"<>]+)')  # grompp does without the closing quote


class Preprocessor:
    """Yields the lines of a topology and of the files that it includes.

    Args:
        include_dirs: Where to look for a file that is not beside the one that includes it.
        define: Macros as NAME or NAME=VALUE.

    Attributes:
        macros: Those that are defined at the line that was yielded last.
        unused: The names in ``define`` that no line so far has used.
    """

    def __init__(self, path: Path, include_dirs: Sequence[Path], define: Sequence[str]) -> None:
        for folder in include_dirs:
            if not folder.is_dir():
                raise InputError(f"the include folder {folder} does not exist; give the one that holds *.ff")
        self._path, self._folders = path, [*include_dirs, path.parent, *library_folders()]
        self.macros: dict[str, str] = {}
        self._ranks: dict[str, int] = {}  # the order of their definition
        self._by_word: dict[str, set[str]] = defaultdict(set)  # by the first word of the name
        self._counter, self.repetition = itertools.count(), Repetition()
        for entry in define:
            self._define(*entry.split("=", 1))
        self.unused = set(self.macros)

    def __iter__(self) -> Iterator[Line]:
        pieces: list[str] = []
        for text, path, number in self._active_lines(self._path, 0):
            if not pieces:
                place = path, number
            pieces.append(text.removesuffix("\\"))
            if not text.endswith("\\"):
                if words := " ".join(pieces).partition(";")[0].split():
                    yield Line(words, *place)
                pieces = []
        if words := " ".join(pieces).partition(";")[0].split():
            yield Line(words, *place)

    def _active_lines(self, path: Path, depth: int) -> Iterator[tuple[str, Path, int]]:
        # For each open #ifdef: whether it holds, whether the lines around it are active, and where it began.
        branches: list[tuple[bool, bool, Line]] = []
        active = True
        content = read_text(path)
        self.repetition.add_file(path, content)
        for number, text in enumerate(content.split("\n"), start=1):
            if "#" not in text or not text.lstrip().startswith("#"):
                if active:
                    if self._by_word and not self._by_word.keys().isdisjoint(WORD.findall(text)):
                        text = self._expanded(text, Line([], path, number))
                    yield text.rstrip(), path, number
                continue
            line = Line([], path, number)
            directive, argument, *_ = *text.strip()[1:].split(maxsplit=1), "", ""
            if directive in ("ifdef", "ifndef"):
                holds = active and self._is_defined(argument, line) == (directive == "ifdef")
                branches.append((holds, active, line))
            elif directive in ("else", "endif"):
                if not branches:
                    raise line.error(f"this #{directive} has no #ifdef in its file; add one, or remove it")
                holds, around, start = branches.pop()
                if directive == "else":
                    branches.append((around and not holds, around, start))
            elif active and directive == "include":
                yield from self._active_lines(self._included(argument, line, depth), depth + 1)
            elif active:
                self._change_macros(directive, argument, line)
            active = not branches or branches[-1][0]
        for *_, start in branches[:1]:
            start.warn("this #ifdef has no #endif, so it reaches to the end of its file")

    def _is_defined(self, name: str, line: Line) -> bool:
        if not name:
            raise line.error("the #ifdef names no macro; add the name")
        if (first := re.split(r"[\s;]", name)[0]) != name and first in self.macros:
            line.warn(
                f"GROMACS takes all of {name!r} for the name, so {first} does not count as defined here"
            )
        self.unused.discard(name)
        return name in self.macros

    def _change_macros(self, directive: str, argument: str, line: Line) -> None:
        if directive not in ("define", "undef"):
            raise line.error(
                f"GROMACS has no #{directive}; use #include, #define, #undef, #ifdef, #ifndef, #else or "
                "#endif, and begin a comment with ;"
            )
        if not argument:
            raise line.error(f"the #{directive} names no macro; add the name")
        if directive == "define":
            self._define(*argument.split(maxsplit=1))
        else:
            self.macros.pop(argument, None)

    def _define(self, name: str, value: str = "") -> None:
        if name not in self.macros:
            self._ranks[name] = next(self._counter)
        self.macros[name] = value
        if value and (word := WORD.search(name)):
            self._by_word[word[0]].add(name)

    def _expanded(self, text: str, line: Line) -> str:
        """Replace the macros in their order. Only those that share a word with the line are looked at."""
        rank, work = -1, 0
        while later := [
            name
            for word in self._by_word.keys() & WORD.findall(text)
            for name in self._by_word[word]
            if self.macros.get(name) and self._ranks[name] > rank
        ]:
            name = min(later, key=self._ranks.__getitem__)
            rank, value = self._ranks[name], self.macros[name]
            parts = re.split(rf"(?<!\w){re.escape(name)}(?!\w)", text)
            if len(text) + len(parts) * len(value) > LONGEST_LINE:
                raise line.error(f"{name} makes the line over {LONGEST_LINE:,} characters long; shorten it")
            if len(parts) > 1:
                text = value.join(parts)
                self.unused.discard(name)
            cost = len(text) + LINE_COST * (len(later) + 10)
            work += cost
            self.repetition.add(cost * (work > USUAL_EXPANSION))
            if self.repetition.is_excessive:
                raise line.error(f"{name} and other macros make far more text than the files hold; use fewer")
        return text

    def _included(self, argument: str, line: Line, depth: int) -> Path:
        if not (quoted := QUOTED.match(argument)):
            raise line.error(f'#include {argument} names no file; write it as #include "file.itp"')
        if depth == DEEPEST_INCLUDE:
            raise line.error(f"files are included {depth} deep here; remove the #include that makes a circle")
        if self.repetition.is_excessive:
            raise line.error("the same files are included over and over; include each one once")
        for folder in (line.path.parent, *self._folders):
            if (path := folder / quoted[1]).is_file():
                return path
        raise line.error(
            f"cannot find the included file {quoted[1]}; name the folder to look in with --include-dir "
            "(include_dir=), usually share/gromacs/top of a GROMACS installation"
        )


def library_folders() -> list[Path]:
    """Return where GROMACS keeps its force fields, by its environment variables and by where gmx is."""
    folders = [Path(name) for name in os.environ.get("GMXLIB", "").split(os.pathsep) if name]
    if data := os.environ.get("GMXDATA"):
        folders.append(Path(data, "top"))
    programs = filter(None, map(shutil.which, ("gmx", "gmx_mpi", "gmx_d", "pdb2gmx")))
    binaries = [os.environ.get("GMXBIN"), *(Path(name).resolve().parent for name in programs)]
    prefixes = [*(Path(folder).parent for folder in binaries if folder), Path("/usr/local/gromacs")]
    return folders + [prefix / "share/gromacs/top" for prefix in prefixes]
