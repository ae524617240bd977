"""Digests by which a checkpoint knows its system. Float32 hides the last bits, in which readers differ."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass

import numpy as np

from ..expressions.graph import Node
from ..expressions.tabulated import Tabulated
from .system import System
from .term import Reference, Term


def atoms_digest(system: System) -> str:
    """Tell systems apart by what a checkpoint's arrays rest on: the atoms in order, and exclusions."""
    arrays = system.masses.astype("<f4"), system.particles.charges.astype("<f4")
    pairs = system.particles.exclusions.astype("<i8")
    return hashlib.sha256(b"".join(array.tobytes() for array in (*arrays, pairs))).hexdigest()


def force_field_digest(system: System) -> str:
    """Tell force fields apart by every number and name in them. A feature that is not in use adds nothing."""
    parts = "particles", "masses", "_bonded", "_constraints", "_sites", "_terms", "_solute"
    return digest_of({name: getattr(system, name) for name in parts})


def digest_of(value: object) -> str:
    """Tell any part of a force field apart by every number and name in it."""
    return hashlib.sha256(b"".join(_contents("", value))).hexdigest()


def _contents(path: str, value: object) -> Iterator[bytes]:
    if isinstance(value, str):
        yield f"{path}={value};".encode()
    elif isinstance(value, np.ndarray) and value.dtype.names:
        yield from _contents(path, {name: value[name] for name in value.dtype.names})
    elif isinstance(value, Term | Tabulated):  # these fields follow from the others
        derived = "atoms", "_formula", "_digest"
        yield from _contents(path, {name: part for name, part in vars(value).items() if name not in derived})
    elif isinstance(value, Reference):  # its pivots follow from its points
        yield from _contents(path, (value.positions, value.box))
    elif is_dataclass(value):  # without its cached properties
        yield from _contents(path, {field.name: getattr(value, field.name) for field in fields(value)})
    elif isinstance(value, np.ndarray | np.number | int | float):
        if (array := np.asarray(value)).size:
            # Adding 0 turns −0 into 0.
            kind = "<f4" if array.dtype.kind == "f" else "<i8"
            yield f"{path}{array.shape}".encode() + (array + 0).astype(kind).tobytes()
    elif isinstance(value, Node):
        yield path.encode() + value.digest
    elif value is not None:
        named = dict(enumerate(value)) if isinstance(value, tuple | list) else value
        parts = (named if isinstance(named, Mapping) else vars(named)).items()
        for name, part in sorted(parts, key=lambda pair: pair[0]):
            yield from _contents(f"{path}/{name}", part)
