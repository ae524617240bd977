"""Where the frames lie in the trajectories that mdtraj reads.

A run that is killed, or still going, leaves part of a frame at the end of its file. On such a file mdtraj's
readers fail, stop silently or return zeros, so the whole frames are counted here, from the headers.
"""

import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any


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
    from scipy.io import netcdf_file

    if file.read(4) not in (b"CDF\x01", b"CDF\x02"):
        return None
    starts, sizes = [], []

    class Header(netcdf_file):
        """scipy's reader, stopped before it loads the data."""

        def _read_var_array(self) -> None:
            self.fp.read(4)
            for _ in range(self._unpack_int()):
                _, _, shape, *_, start, size = self._read_var()
                if shape and shape[0] is None:
                    starts.append(start)
                    sizes.append(size)

    total = file.seek(0, os.SEEK_END)
    file.seek(0)
    header: Any
    with Header(file, mmap=False) as header:
        stated = int(header._recs)
    if not starts:
        return None
    whole, rest = divmod(max(total - int(min(starts)), 0), int(sum(sizes)))
    return FrameIndex(range(min(whole, stated)), truncated=whole < stated or rest > 0)


def mdcrd_atoms(file: IO[bytes], expected: int) -> int:
    """Count the atoms of an Amber text trajectory, which has no header, from where its first frame ends.

    Every line has ten numbers but a frame's last and its box. An ambiguous file gives ``expected``.
    """
    file.readline()
    numbers = 0
    for line in file:
        count = len(line.rstrip()) // 8
        if count < 10:
            is_box = count == 3 and numbers == 3 * expected and not 0 < len(file.readline().rstrip()) < 80
            return expected if is_box else (numbers + count) // 3
        numbers += count
        if expected % 10 == 0 and numbers >= 300 * expected:
            break
    return expected if numbers % (3 * expected) == 0 or expected % 10 == 0 else numbers // 3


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
