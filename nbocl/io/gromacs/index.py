"""GROMACS index files: named groups of atoms."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...model import Indices, InputError
from ..files import Kind, open_text, reading


class IndexGroup(NamedTuple):
    """A group's atoms, sorted and counted from 0, and the file and line of its heading."""

    name: str
    atoms: Indices
    place: str


def read_index(path: Path, atoms: int) -> list[IndexGroup]:
    """Return the groups in an ndx file, for a system of this many atoms."""
    groups: list[tuple[str, list[int], str]] = []
    with reading(path, Kind.INDEX), open_text(path) as lines:
        for number, line in enumerate(lines, start=1):
            text, place = line.partition(";")[0].strip(), f"{path}, line {number}"
            if heading := re.fullmatch(r"\[\s*(\S.*?)\s*\]", text):
                groups.append((heading[1], [], place))
            elif text and not groups:
                raise InputError(f"{place}: {text[:40]!r} is in no group; begin with a line like [ Protein ]")
            elif text:
                groups[-1][1].extend(_atom_numbers(text, atoms, place))
    if not groups:
        raise InputError(f"{path} holds no group; give the file that gmx make_ndx wrote")
    return [IndexGroup(name, np.unique(np.array(each, np.int64)) - 1, place) for name, each, place in groups]


def _atom_numbers(text: str, atoms: int, place: str) -> list[int]:
    words = text.split()
    for word in words:
        if not word.isdecimal():
            raise InputError(
                f"{place}: {word[:40]!r} is not an atom's number; give whole numbers with spaces between "
                "them, and each [ name ] on a line of its own"
            )
    numbers = list(map(int, words))
    for number in (min(numbers), max(numbers)):
        if not 1 <= number <= atoms:
            raise InputError(
                f"{place}: there is no atom {number}, as the system's are numbered from 1 to {atoms}; give "
                "the index file of this system"
            )
    return numbers
