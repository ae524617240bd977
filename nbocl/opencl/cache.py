"""The folder in which PoCL and pyopencl keep compiled kernels, and nbocl the first-use checks."""

import functools
import os
import tempfile
import warnings
from pathlib import Path


def cache_folder() -> Path:
    """Return the user's folder for caches."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


@functools.cache
def ensure_cache_folder() -> tempfile.TemporaryDirectory | None:
    """Put a temporary folder in place of one that cannot be written, for as long as the process lives.

    Without one, PoCL hides its device and pyopencl fails at the first kernel.
    """
    folder = cache_folder()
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
