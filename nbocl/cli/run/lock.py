"""The lock that keeps two runs from writing the same files.

It is the operating system's lock on the run's log. That ends with the process, however the process ends, and
needs no file of its own.
"""

import errno
import sys
import warnings
from pathlib import Path
from typing import BinaryIO, Self

from ...model import InputError


class RunLock:
    """Holds a log's lock within a ``with`` block: from the start if it exists, or else from :meth:`claim`."""

    def __init__(self, log: Path) -> None:
        self._path = log
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        if self._path.is_file():
            self._take("r+b")
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            self._file.close()

    def claim(self) -> None:
        """Make the log if there was none, and lock it. Call this before writing any of the run's files."""
        if self._file is not None:
            return
        if self._path.is_file():
            raise self._taken()
        if not self._path.exists():  # a pipe or a device is left alone
            self._take("xb")

    def _take(self, mode: str) -> None:
        try:
            self._file = file = open(self._path.resolve(), mode, 0)  # type: ignore[assignment]  # noqa: SIM115
        except FileExistsError:
            raise self._taken() from None
        try:
            _lock(file.fileno())
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                file.close()
                raise self._taken() from None
            warnings.warn(
                f"{self._path} cannot be locked ({error.strerror}), so nothing keeps a second run from "
                "writing the same files",
                stacklevel=2,
            )

    def _taken(self) -> InputError:
        return InputError(
            f"another run is writing {self._path} and the files beside it; wait for it to end, stop it, or "
            "give another name"
        )


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt
        import os

        os.lseek(descriptor, 1 << 40, os.SEEK_SET)  # Windows bars others from locked bytes; these are unused
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
