"""Results written a frame at a time. Whatever stops the writer, the file holds whole frames only."""

import io
import os
import sys
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..model.errors import InputError


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Stop, before any work is done, at an output that would destroy data or cannot be written."""
    sources = [path for path in inputs if path.exists()]
    for number, path in enumerate(outputs):
        if any(path.resolve() == earlier.resolve() for earlier in outputs[:number]):
            raise InputError(f"{path} is given for two outputs; give each a name of its own")
        if path.is_dir():
            raise InputError(f"{path} is a folder; give the name of a file")
        if path.exists() and any(map(path.samefile, sources)):
            raise InputError(f"{path} is one of the inputs; give the output another name")
        if path.is_file() and not overwrite:
            raise InputError(f"{path} exists; give another name, or --force to overwrite it")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}; make it first")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: permission denied; choose another place")


class Mark(NamedTuple):
    """How far a file had been written: its bytes and records, and the size and CRC-32 of the last record."""

    length: int = 0
    records: int = 0
    last_size: int = 0
    last_checksum: int = 0

    def is_in(self, path: Path) -> bool:
        """Say whether the file still holds that last record, in its place."""
        if not (self.length and path.is_file()):
            return not self.length
        with path.open("rb") as file:
            file.seek(self.length - self.last_size)
            return zlib.crc32(file.read(self.last_size)) == self.last_checksum


NOTHING = Mark()


class Records:
    """A file to which whole records are appended. Nothing is buffered, so a killed run loses nothing.

    Given a mark, it keeps what the file held at that mark, and drops the rest.
    """

    def __init__(self, path: Path, overwrite: bool, mark: Mark = NOTHING) -> None:
        self._path, self.mark = path, mark
        fresh = "xb" if not overwrite and (path.is_file() or not path.exists()) else "wb"
        self._file = path.open("r+b" if mark.length else fresh, 0)
        if mark.length:
            self._file.truncate(self._file.seek(mark.length))

    def append(self, record: bytes) -> None:
        """Add a record or, if the disk refuses part of it, none of it."""
        try:
            rest = memoryview(record)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            with suppress(OSError):  # a pipe or a device cannot be cut back
                self._file.truncate(self.mark.length)
            raise OSError(error.errno, error.strerror, str(self._path)) from error
        self.mark = Mark(
            self.mark.length + len(record), self.mark.records + 1, len(record), zlib.crc32(record)
        )

    def amend(self, offset: int, content: bytes) -> None:
        """Replace bytes of a header."""
        self._file.seek(offset)
        self._file.write(content)
        self._file.seek(self.mark.length)

    def sync(self) -> Mark:
        """Return the mark, once all before it would outlast a power cut."""
        if self._path.is_file():
            os.fsync(self._file.fileno())
        return self.mark

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._file.close()


def csv_text(text: str) -> str:
    """Return a cell that stays one cell, and that no spreadsheet takes for a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"\t\r\n') else text


def csv_line(values: Iterable[object]) -> str:
    """Return a line of numbers and text."""
    return ",".join(map(_cell, values)) + "\n"


def _cell(value: object) -> str:
    if isinstance(value, str):
        return csv_text(value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def write_row(table: Records | None, values: Iterable[object]) -> None:
    """Add a line to a CSV file, or to standard output if there is none."""
    if table is None:
        sys.stdout.write(csv_line(values))
    else:
        table.append(csv_line(values).encode())


class FrameArray(Records):
    """A .npy file of float32 with a first axis that grows."""

    def __init__(self, path: Path, overwrite: bool, shape: tuple[int, ...]) -> None:
        super().__init__(path, overwrite)
        self._shape, self._frames = shape, 0
        self.append(self._header())

    def add(self, values: NDArray) -> None:
        """Add a frame, and only then count it in the header."""
        self.append(values.astype("<f4").tobytes())
        self._frames += 1
        self.amend(0, self._header())

    def _header(self) -> bytes:
        header = io.BytesIO()  # numpy pads it, so that its length does not depend on the first axis
        description = {"descr": "<f4", "fortran_order": False, "shape": (self._frames, *self._shape)}
        np.lib.format.write_array_header_1_0(header, description)
        return header.getvalue()
