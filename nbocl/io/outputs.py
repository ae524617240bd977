"""Output files: checks made before any work, and files that hold only whole records even after a crash."""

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

from ..model import InputError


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


def check_plot(path: Path) -> None:
    """Stop, before any work is done, if the picture could not be drawn."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"cannot draw a picture named {path}; end its name in .png, .pdf or .svg")
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise InputError("--plot needs matplotlib; install it with pip install 'nbocl[plot]'") from error


class FilePosition(NamedTuple):
    """How far a file had been written: its bytes and records, and the size and CRC-32 of the last record."""

    length: int = 0
    records: int = 0
    last_size: int = 0
    last_checksum: int = 0

    def is_intact_in(self, path: Path) -> bool:
        """Say whether the file still holds that last record at the same offset."""
        if not (self.length and path.is_file()):
            return not self.length
        with path.open("rb") as file:
            file.seek(self.length - self.last_size)
            return zlib.crc32(file.read(self.last_size)) == self.last_checksum


FILE_START = FilePosition()


class RecordFile:
    """A file to which whole records are appended. Nothing is buffered, so a killed run loses nothing.

    Given a position, it truncates the existing file there and continues from it.
    """

    def __init__(self, path: Path, overwrite: bool, position: FilePosition = FILE_START) -> None:
        self._path, self.position = path, position
        fresh = "xb" if not overwrite and (path.is_file() or not path.exists()) else "wb"
        self._file = path.open("r+b" if position.length else fresh, 0)
        if position.length:
            self._file.truncate(self._file.seek(position.length))

    def append(self, record: bytes) -> None:
        """Add a record or, if the disk refuses part of it, none of it."""
        try:
            rest = memoryview(record)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            with suppress(OSError):  # a pipe or a device cannot be truncated
                self._file.truncate(self.position.length)
            raise OSError(error.errno, error.strerror, str(self._path)) from error
        length, records = self.position.length + len(record), self.position.records + 1
        self.position = FilePosition(length, records, len(record), zlib.crc32(record))

    def patch_header(self, offset: int, content: bytes) -> None:
        """Overwrite bytes of the file's header."""
        self._file.seek(offset)
        self._file.write(content)
        self._file.seek(self.position.length)

    def sync(self) -> FilePosition:
        """Flush the file to disk, and return the position up to which it is now safe."""
        if self._path.is_file():
            os.fsync(self._file.fileno())
        return self.position

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._file.close()


def csv_text(text: str) -> str:
    """Quote text for a CSV cell, and keep spreadsheets from taking it for a formula."""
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


def write_row(table: RecordFile | None, values: Iterable[object]) -> None:
    """Add a line to a CSV file, or to standard output if there is none."""
    if table is None:
        sys.stdout.write(csv_line(values))
    else:
        table.append(csv_line(values).encode())


class NpyFile(RecordFile):
    """A .npy file of float32 with a first axis that grows."""

    def __init__(self, path: Path, overwrite: bool, shape: tuple[int, ...]) -> None:
        super().__init__(path, overwrite)
        self._shape, self._frames = shape, 0
        self.append(self._header())

    def add(self, values: NDArray) -> None:
        """Add a frame, and only then count it in the header."""
        self.append(values.astype("<f4").tobytes())
        self._frames += 1
        self.patch_header(0, self._header())

    def _header(self) -> bytes:
        header = io.BytesIO()  # numpy pads it, so that its length does not depend on the first axis
        description = {"descr": "<f4", "fortran_order": False, "shape": (self._frames, *self._shape)}
        np.lib.format.write_array_header_1_0(header, description)
        return header.getvalue()
