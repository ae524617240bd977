"""The preprocessor of grompp: #include, #define, #undef, #ifdef, #ifndef, #else and #endif.

It is not C's. Macros are replaced before comments are removed, one after another in the order of their
definition, and never within a line that starts with #.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...model.errors import InputError
from ..files import open_text
from .lines import Line

DEEPEST_INCLUDE = 64
LONGEST_LINE = 1 << 20  # characters, after macros are replaced

WORD = re.compile(r"\w+")
DIRECTIVE = re.compile(r"\s*#\s*(\S*)\s*(.*?)\s*")
QUOTED = re.compile(r'["<]([^">]+)[">]')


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
        self._macro_words: set[str] = set()  # most lines have none of them, and need no further search
        for entry in define:
            self._define(*entry.partition("=")[::2])
        self.unused = set(self.macros)

    def __iter__(self) -> Iterator[Line]:
        pieces: list[str] = []
        for text, path, number in self._active_lines(self._path, 0):
            if not pieces:
                place = path, number
            if text.endswith("\\"):
                pieces.append(text[:-1])
                continue
            if pieces:
                text, pieces = " ".join([*pieces, text]), []
            if words := text.partition(";")[0].split():
                yield Line(words, *place)
        if words := " ".join(pieces).partition(";")[0].split():
            yield Line(words, *place)

    def _active_lines(self, path: Path, depth: int) -> Iterator[tuple[str, Path, int]]:
        branches: list[tuple[bool, Line]] = []  # whether each open #ifdef holds, and where it began
        active = True
        with open_text(path) as file:
            texts = file.read().split("\n")
        for number, text in enumerate(texts, start=1):
            if "#" not in text or not (match := DIRECTIVE.fullmatch(text)):
                if active:
                    if self._macro_words and not self._macro_words.isdisjoint(WORD.findall(text)):
                        text = self._expanded(text, Line([], path, number))
                    yield text.rstrip(), path, number
                continue
            line, (directive, argument) = Line([], path, number), match.groups()
            if directive in ("ifdef", "ifndef"):
                branches.append((active and self._is_defined(argument, line) == (directive == "ifdef"), line))
            elif directive in ("else", "endif"):
                if not branches:
                    raise line.error(f"this #{directive} has no #ifdef in its file; add one, or remove it")
                holds, start = branches.pop()
                if directive == "else":
                    branches.append((not holds, start))
            elif active and directive == "include":
                yield from self._active_lines(self._included(argument, line, depth), depth + 1)
            elif active:
                self._change_macros(directive, argument, line)
            active = all(holds for holds, _ in branches)
        for _, start in branches[:1]:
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
            self._define(*[*argument.split(maxsplit=1), ""][:2])
        else:
            self.macros.pop(argument, None)

    def _define(self, name: str, value: str) -> None:
        self.macros[name] = value
        if value:
            self._macro_words.update(WORD.findall(name))

    def _expanded(self, text: str, line: Line) -> str:
        for name, value in self.macros.items():
            if (
                value
                and name in text
                and len(parts := re.split(rf"(?<!\w){re.escape(name)}(?!\w)", text)) > 1
            ):
                if len(text) + len(parts) * len(value) > LONGEST_LINE:
                    raise line.error(
                        f"{name} makes the line over {LONGEST_LINE:,} characters long; shorten it"
                    )
                text = value.join(parts)
                self.unused.discard(name)
        return text

    def _included(self, argument: str, line: Line, depth: int) -> Path:
        if not (quoted := QUOTED.match(argument)):
            raise line.error(f'#include {argument} names no file; write it as #include "file.itp"')
        if depth == DEEPEST_INCLUDE:
            raise line.error(f"files are included {depth} deep here; remove the #include that makes a circle")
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
