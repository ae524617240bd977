"""DCD files of CHARMM, NAMD and OpenMM.

mdtraj's reader prints to standard output, where a table may be going, and ignores the times.
"""

import math
import os
import struct
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ...model import Floats
from ..cells import cell_vectors

AKMA_TIME = 0.04888821  # CHARMM's unit of time, in ps
NAMD_VERSION = 24  # the version of CHARMM that other programs claim to be


class Dcd:
    """An open DCD file: Fortran records, of either byte order, with lengths in Å.

    Attributes:
        count: The number of whole frames, from the file's size, since a killed run leaves the header's stale.
        truncated: Whether part of a frame follows them.
    """

    def __init__(self, file: IO[bytes]) -> None:
        start = file.read(12)
        if b"VELD" in start:
            raise ValueError("it holds velocities; give the DCD file of the positions")
        if b"CORD" not in start:
            raise ValueError("it does not start as a DCD file does")
        self._file = file
        self._order = "<" if start[0] == 84 else ">"
        self._marker = struct.Struct(self._order + ("I" if start[4:8] == b"CORD" else "Q"))
        file.seek(0)
        header = self._record()
        self._skip_title()
        (atoms,) = self._numbers("i4").tolist()
        control = struct.unpack(self._order + "9if10i", header[4:])
        self._first_step, self._interval, fixed, extended = control[1], control[2], control[8], control[19]
        # Writers that know no time step, such as VMD and mdtraj, put 1 there.
        self._step = control[9] * AKMA_TIME if extended and control[9] not in (0, 1) else math.nan
        self._has_cell, self._version = bool(extended and control[10]), extended
        self._free = self._numbers("i4") - 1 if fixed else None
        self._start = file.tell()

        # CHARMM may add a record for a fourth dimension, and one for fluctuating charges.
        markers, axes = 2 * self._marker.size, 3 + (control[11:13].count(1) if extended else 0)
        self._first_size = self._has_cell * (48 + markers) + axes * (4 * atoms + markers)
        self._later_size = self._first_size - axes * 4 * fixed
        available = os.fstat(file.fileno()).st_size - self._start
        more, rest = divmod(available - self._first_size, self._later_size)
        self.count = max(1 + more, 0)
        self.truncated = rest > 0

    def time(self, index: int) -> float:
        """Return a frame's time in ps, or NaN."""
        return (self._first_step + index * self._interval) * self._step

    def read(self, index: int) -> tuple[NDArray, Floats | None]:
        """Return a frame's positions and box vectors, in Å."""
        self._file.seek(self._start + (self._first_size + (index - 1) * self._later_size if index else 0))
        box = _box(self._numbers("f8"), self._version) if self._has_cell else None
        positions = np.column_stack([self._numbers("f4") for _ in "xyz"])
        if index and self._free is not None:  # only the first frame holds the fixed atoms
            moving, positions = positions, self.read(0)[0]
            positions[self._free] = moving
        return positions, box

    def _skip_title(self) -> None:
        """Some writers state the length of fewer lines than the title has, so its count is tried too."""
        start = self._file.tell()
        opening, lines = self._file.read(self._marker.size), self._file.read(4)
        for size in (self._marker.unpack(opening)[0], 4 + 80 * struct.unpack(self._order + "I", lines)[0]):
            self._file.seek(start + self._marker.size + size)
            if self._file.read(self._marker.size) == opening:
                return
        raise ValueError("its title is damaged")

    def _numbers(self, kind: str) -> NDArray:
        return np.frombuffer(self._record(), self._order + kind)

    def _record(self) -> bytes:
        opening = self._file.read(self._marker.size)
        content = self._file.read(self._marker.unpack(opening)[0])
        if self._file.read(self._marker.size) != opening:
            raise ValueError(f"it is damaged before byte {self._file.tell()}")
        return content


def _box(cell: Floats, version: int) -> Floats | None:
    """NAMD and OpenMM store cosines, older writers degrees, and CHARMM a symmetric matrix of vectors."""
    lengths, skew = cell[[0, 2, 5]], cell[[4, 3, 1]]
    matrix = cell[[0, 1, 3, 1, 2, 4, 3, 4, 5]].reshape(3, 3)
    if not lengths.any():
        return None
    if version > NAMD_VERSION and (skew != 90).any() and (np.linalg.eigvalsh(matrix) > 0).all():
        return matrix
    if (np.abs(skew) <= 1).all():
        return cell_vectors(lengths, np.degrees(np.arccos(skew)))
    return cell_vectors(lengths, skew) if (skew >= 30).all() else matrix
