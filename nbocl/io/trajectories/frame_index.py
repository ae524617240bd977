"""Where the frames lie in the trajectories that mdtraj reads.

A run that is killed, or still going, leaves part of a frame at the end of its file. On such a file mdtraj's
readers fail, stop silently or return zeros, so the whole frames are counted here, from the headers.
"""

import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

NETCDF_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8}  # in bytes, by the number of the type
LARGE_XTC = 2023  # in place of 1995, for over 300 million atoms


@dataclass(frozen=True)
class FrameIndex:
    """What the headers of a trajectory say.

    Attributes:
        frames: The index of each whole frame that holds positions.
        truncated: Whether part of a frame follows the last whole one.
        offsets: Where each whole frame starts, in bytes, for formats whose frames vary in size.
    """

    frames: range | list[int]
    truncated: bool
    offsets: list[int] | None = None


def index_xtc(file: IO[bytes]) -> FrameIndex:
    """Index the frames of a GROMACS XTC file."""

    def measure(header: bytes) -> tuple[int, bool]:
        magic, atoms = struct.unpack_from(">2i", header)
        if magic == LARGE_XTC:
            raise NotImplementedError(
                "it has the XTC layout for very large systems, which nbocl lacks; use TRR"
            )
        if magic != 1995:
            raise ValueError("no XTC frame starts")
        if atoms <= 9:  # too few to be compressed
            return 56 + 12 * atoms, True
        (compressed,) = struct.unpack_from(">I", header, 88)
        return 92 + (compressed + 3) // 4 * 4, True

    return _walk(file, measure)


def index_trr(file: IO[bytes]) -> FrameIndex:
    """Index the frames of a GROMACS TRR file, some of which may hold only velocities or forces."""

    def measure(header: bytes) -> tuple[int, bool]:
        if struct.unpack_from(">i", header)[0] != 1993:
            raise ValueError("no TRR frame starts")
        *sizes, atoms = struct.unpack_from(">11I", header, 24)
        box, positions = sizes[2], sizes[7]
        real = box // 9 or max(sizes[7:]) // (3 * max(atoms, 1))  # single or double precision
        return 76 + 2 * real + sum(sizes), positions > 0

    return _walk(file, measure)


def index_netcdf(file: IO[bytes]) -> FrameIndex | None:
    """Count the frames of an Amber NetCDF file; None for the newer containers, which mdtraj counts."""
    magic = file.read(4)
    if magic not in (b"CDF\x01", b"CDF\x02"):
        return None

    def number(size: int = 4) -> int:
        return int(struct.unpack(">I" if size == 4 else ">Q", file.read(size))[0])

    def padded(size: int) -> bytes:
        return file.read((size + 3) // 4 * 4)[:size]

    def names() -> Iterator[bytes]:
        """Go through a list, whose entries each start with a name. The caller reads the rest of each."""
        number()
        return (padded(number()) for _ in range(number()))

    def skip_attributes() -> None:
        for _ in names():
            padded(NETCDF_SIZES[number()] * number())

    stated, lengths, records = number(), [number() for _ in names()], {}
    skip_attributes()
    for name in names():
        shape = [lengths[number()] for _ in range(number())]
        skip_attributes()
        _, size, start = number(), number(), number(4 * magic[3])
        if shape[:1] == [0]:  # the dimension that grows
            records[name] = start, size
    if not records:
        return None
    if b"coordinates" not in records:
        held = " and ".join(name.decode() for name in (b"velocities", b"forces") if name in records)
        raise ValueError(f"it holds {held or 'no coordinates'}; give the trajectory of the positions")
    starts, sizes = zip(*records.values(), strict=True)
    whole, rest = divmod(max(file.seek(0, os.SEEK_END) - min(starts), 0), sum(sizes))
    return FrameIndex(range(min(whole, stated)), truncated=whole < stated or rest > 0)


def _walk(file: IO[bytes], measure: Callable[[bytes], tuple[int, bool]]) -> FrameIndex:
    """Step from header to header, given each frame's size and whether it has positions."""
    offsets: list[int] = []
    frames, position, total = [], 0, file.seek(0, os.SEEK_END)
    while position < total:
        file.seek(position)
        try:
            size, has_positions = measure(file.read(92))
        except struct.error:
            break
        except ValueError as error:
            after = f", after {len(offsets)} whole frames; cut the file there (head -c {position})"
            raise ValueError(f"{error} at byte {position}{after if offsets else ''}") from error
        if position + size > total:
            break
        if has_positions:
            frames.append(len(offsets))
        offsets.append(position)
        position += size
    return FrameIndex(frames, truncated=position < total, offsets=offsets)
