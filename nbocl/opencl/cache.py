"""The folder in which PoCL and pyopencl keep compiled kernels, and nbocl the first-use checks."""

import contextlib
import errno
import functools
import os
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterator

from filelock import FileLock
from platformdirs import user_cache_path

from ..model import DeviceError

ROOM = 8 * 2**20  # bytes; several times what a program's files take
LOCKS = 256  # files among which the sources are spread, so that different ones can be built at once


@functools.cache
def ensure_cache_folder() -> tempfile.TemporaryDirectory | None:
    """Put a temporary folder in place of one that cannot be written, for as long as the process lives.

    Without one, PoCL hides its device and pyopencl fails at the first kernel.
    """
    folder = user_cache_path()
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warnings.warn(
            f"{folder} cannot be written ({error.strerror}), so kernels are compiled anew in each run; "
            "set XDG_CACHE_HOME to a folder that can",
            stacklevel=1,
        )
        substitute = tempfile.TemporaryDirectory(prefix="nbocl-", ignore_cleanup_errors=True)
        os.environ["XDG_CACHE_HOME"] = substitute.name
        return substitute
    return None


@contextlib.contextmanager
def turn_to_build(source: str) -> Iterator[None]:
    """Wait until no other process builds this source, and keep the others waiting within the block.

    Where two write the same program to PoCL's cache at once, one of the builds may fail, with an empty log.
    """
    path = user_cache_path() / "nbocl" / f"build-{zlib.crc32(source.encode()) % LOCKS}.lock"
    with contextlib.ExitStack() as held:
        try:
            # A soft lock that a killed process left behind could keep the others waiting for ever.
            held.enter_context(FileLock(path, fallback_to_soft=False))
        except OSError as error:
            warnings.warn(
                f"files in {path.parent} cannot be locked ({error.strerror}), so processes that start "
                "together may fail to compile; set XDG_CACHE_HOME to a folder on a local disk",
                stacklevel=1,
            )
        yield


def check_cache_has_room() -> None:
    """Raise before a build if its files could not be written, since LLVM would end the process."""
    folders = {"XDG_CACHE_HOME": str(user_cache_path()), "POCL_CACHE_DIR": os.getenv("POCL_CACHE_DIR", "")}
    for variable, folder in folders.items():
        if not os.path.isdir(folder):
            continue
        try:
            if shutil.disk_usage(folder).free < ROOM:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            _try_writing(folder)
        except OSError as error:
            raise DeviceError(
                f"the disk of {folder} has no room for compiled kernels ({error.strerror}); free "
                f"{ROOM >> 20} MiB or more there, or set {variable} to a folder on another disk"
            ) from error


@functools.cache
def _try_writing(folder: str) -> None:
    """A quota shows only in this way. It can be slow on a network, so a process does it once."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(ROOM))
