"""Output files: they hold only whole records, even after a crash."""

import io
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

BLOCK_SIZE = 1 << 20
MOST_BLOCKS = 1024
"""A file is checked in blocks: all of them up to this many, and then this many at most, evenly spaced."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file to write. Whatever happens meanwhile, the path holds the old contents or all the new."""
    draft = path.with_name(path.name + ".part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


class FilePosition(NamedTuple):
    """How far a file had been written, and what it held.

    Attributes:
        length: In bytes.
        records: Their number.
        last_size: The bytes of the last record.
        last_checksum: Its CRC-32.
        checksums: The CRC-32 of each block that is checked. Checkpoints before version 3 have none.
    """

    length: int = 0
    records: int = 0
    last_size: int = 0
    last_checksum: int = 0
    checksums: Sequence[int] = ()

    def after(self, record: bytes, patched: int) -> "FilePosition":
        """Return the position once this record has been added. See :class:`RecordFile` for ``patched``."""
        checksums, offset, end = list(self.checksums), max(self.length, patched), self.length + len(record)
        while offset < end:
            block, within = divmod(offset - patched, BLOCK_SIZE)
            piece = memoryview(record)[offset - self.length :][: BLOCK_SIZE - within]
            if block % _stride(block + 1) == 0:
                if not within:
                    checksums = [*(checksums[::2] if len(checksums) == MOST_BLOCKS else checksums), 0]
                checksums[-1] = zlib.crc32(piece, checksums[-1])
            offset += len(piece)
        return FilePosition(end, self.records + 1, len(record), zlib.crc32(record), checksums)

    def checked_in(self, path: Path, patched: int = 0) -> "FilePosition | None":
        """Return the position with its checksums, or None if the file no longer holds what it did."""
        if not (self.length and path.is_file()):
            return None if self.length else self
        with path.open("rb") as file:

            def checksum(start: int, size: int) -> int:
                file.seek(start)
                return zlib.crc32(file.read(min(size, self.length - start)))

            if checksum(self.length - self.last_size, self.last_size) != self.last_checksum:
                return None
            starts = range(patched, self.length, BLOCK_SIZE)
            found = [checksum(start, BLOCK_SIZE) for start in starts[:: _stride(len(starts))]]
        return None if self.checksums and found != list(self.checksums) else self._replace(checksums=found)


def _stride(blocks: int) -> int:
    """Return the spacing of the blocks that are checked: the least power of two that leaves few enough."""
    return 1 << (max(blocks - 1, 0) // MOST_BLOCKS).bit_length()


FILE_START = FilePosition()
NUMBER = "%.12g"  # in a CSV file


class RecordFile:
    """A file to which whole records are appended. Nothing is buffered, so a killed run loses nothing.

    Args:
        position: If given, the existing file is truncated there and continued.
        patched: The bytes at the start that change as the file grows, and so are in no block.
    """

    def __init__(
        self, path: Path, overwrite: bool, position: FilePosition = FILE_START, patched: int = 0
    ) -> None:
        self._path, self.position, self._patched = path, position, patched
        fresh = "xb" if not overwrite and (path.is_file() or not path.exists()) else "wb"
        self._file = path.open("r+b" if position.length else fresh, 0)
        if position.length:
            self.rewind(position)

    def rewind(self, position: FilePosition) -> None:
        """Drop the records after an earlier position, and go on from there."""
        self._file.truncate(self._file.seek(position.length))
        self.position = position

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
        self.position = self.position.after(record, self._patched)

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
    if _is_like_formula(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"\t\r\n') else text


def text_of_cell(cell: str) -> str:
    """Return the text for which :func:`csv_text` wrote this cell, once a reader has removed any quotes."""
    return cell[1:] if cell.startswith("'") and _is_like_formula(cell[1:]) else cell


def _is_like_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@"))


def csv_line(values: Iterable[object]) -> str:
    """Return a line of numbers and text."""
    return ",".join(map(_cell, values)) + "\n"


def _cell(value: object) -> str:
    if isinstance(value, str):
        return csv_text(value)
    return NUMBER % value if isinstance(value, float) else str(value)


def csv_rows(numbers: NDArray, last: str) -> str:
    """Return a line for each row of numbers, with the same text in the last cell."""
    line = f"{NUMBER}," * numbers.shape[1] + csv_text(last).replace("%", "%%") + "\n"
    return line * len(numbers) % tuple(numbers.ravel().tolist())


def write_row(table: RecordFile, values: Iterable[object]) -> None:
    """Add a line to a CSV file."""
    table.append(csv_line(values).encode())


class NpyFile(RecordFile):
    """A .npy file of float32 with a first axis that grows."""

    def __init__(self, path: Path, overwrite: bool, shape: tuple[int, ...]) -> None:
        super().__init__(path, overwrite)
        self._shape, self._frames = shape, 0
        self.append(self._header())

    def add(self, values: NDArray) -> None:
        """Add a frame."""
        self.extend(values[np.newaxis])

    def extend(self, frames: NDArray) -> None:
        """Add frames, and only then count them in the header."""
        self.append(frames.astype("<f4", copy=False).tobytes())
        self._frames += len(frames)
        self.patch_header(0, self._header())

    def _header(self) -> bytes:
        header = io.BytesIO()  # numpy pads it, so that its length does not depend on the first axis
        description = {"descr": "<f4", "fortran_order": False, "shape": (self._frames, *self._shape)}
        np.lib.format.write_array_header_1_0(header, description)
        return header.getvalue()
