"""Digests by which a checkpoint knows its system. Float32 hides the last bits, in which readers differ."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from .description import describe
from .system import System


def atoms_digest(system: System) -> str:
    """Tell systems apart by what a checkpoint's arrays rest on: the atoms in order, and exclusions."""
    arrays = system.masses.astype("<f4"), system.particles.charges.astype("<f4")
    pairs = system.particles.exclusions.astype("<i8")
    return hashlib.sha256(b"".join(array.tobytes() for array in (*arrays, pairs))).hexdigest()


def force_field_digest(system: System) -> str:
    """Tell force fields apart by every number and name in their descriptions."""
    return digest_of(describe(system))


def files_digest(files: Iterable[str | Path], options: object = None) -> str:
    """Return a digest of files' contents and of the options with which they were read.

    A name that is no file, such as that of a force field which OpenMM ships, stands for itself.
    """
    digest = hashlib.sha256(repr(options).encode())
    for path in dict.fromkeys(map(Path, files)):
        digest.update(hashlib.sha256(path.read_bytes() if path.is_file() else bytes(path)).digest())
    return digest.hexdigest()


def digest_of(value: object) -> str:
    """Return a digest of plain data: text, bytes, numbers and arrays, in dictionaries and lists."""
    return hashlib.sha256(b"".join(_contents("", value))).hexdigest()


def _contents(path: str, value: object) -> Iterator[bytes]:
    if isinstance(value, str):
        yield f"{path}={value};".encode()
    elif isinstance(value, bytes):
        yield path.encode() + value
    elif isinstance(value, np.ndarray | np.number | int | float):
        if (array := np.asarray(value)).size:
            # Adding 0 turns −0 into 0.
            kind = "<f4" if array.dtype.kind == "f" else "<i8"
            yield f"{path}{array.shape}".encode() + (array + 0).astype(kind).tobytes()
    elif isinstance(value, Mapping | tuple | list):
        for name in sorted(value) if isinstance(value, Mapping) else range(len(value)):
            yield from _contents(f"{path}/{name}", value[name])
    elif value is not None:
        raise TypeError(f"{path} is a {type(value).__name__}; describe it as plain data")
