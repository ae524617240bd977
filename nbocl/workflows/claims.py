"""The one rule for every file that a workflow writes.

A workflow claims each output before it does any work. The claim is refused if the file is an input, cannot be
written, is being written by another run, or exists and may not be replaced.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..model import InputError

OPEN_FILES = 4096
"""Enough for the files and the locks of 256 replicas. Many systems allow 1,024 until more are asked for."""


class Claims(ExitStack):
    """Holds a lock on each claimed file until the ``with`` block ends, or the process does.

    The lock on ``NAME`` is the hidden file ``.NAME.lock`` beside it.

    Args:
        inputs: The files that the workflow reads.
        force: Whether files that exist may be replaced.

    Attributes:
        inputs: Those of them that exist.
        force: As given.
    """

    def __init__(self, inputs: Iterable[Path], force: bool) -> None:
        super().__init__()
        self.inputs, self.force = [path for path in inputs if path.exists()], force
        self._claimed: set[Path] = set()
        _allow_open_files()

    def claim(self, outputs: Iterable[Path | None], is_own: bool = False) -> None:
        """Claim these files. A resumed run may replace those that are its own without ``--force``."""
        for path in filter(None, outputs):
            self._check_name(path)
            if path.is_file() or not path.exists():  # a pipe or a device holds nothing to lose
                self._lock(path)
            if path.is_file() and not (self.force or is_own):
                raise InputError(f"{path} exists; give another name, or --force to overwrite it")

    def _check_name(self, path: Path) -> None:
        if path.resolve() in self._claimed:
            raise InputError(f"{path} is given for two outputs; give each a name of its own")
        self._claimed.add(path.resolve())
        if path.is_dir():
            raise InputError(f"{path} is a folder; give the name of a file")
        if path.exists() and any(map(path.samefile, self.inputs)):
            raise InputError(f"{path} is one of the inputs; give the output another name")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}; make it first")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: permission denied; choose another place")

    def _lock(self, path: Path) -> None:
        target = path.resolve()  # so that a link to the file has the same lock
        lock = target.with_name(f".{target.name}.lock")
        try:
            self.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise InputError(
                f"another run is writing {path}; wait for it to end, stop it, or give another name"
            ) from None
        self.callback(_remove, lock)


def _remove(lock: Path) -> None:
    """Remove a lock's file while it is still held. Windows refuses, and filelock removes it there itself."""
    with suppress(OSError):
        lock.unlink()


def _allow_open_files() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < OPEN_FILES:
            wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
