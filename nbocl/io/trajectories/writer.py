"""Trajectories written a frame at a time.

mdtraj's writers buffer, and cannot append to a file. So mdtraj encodes each frame as a file of its own,
and the frame's bytes are appended here. After any interruption the file can be truncated and continued.
TRR frames are encoded here, since mdtraj's have neither velocities nor forces.
"""

import os
import re
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model import Floats, InputError
from ..files import writing
from ..outputs import FILE_START, FilePosition, RecordFile
from ..structures import Snapshot, lengths_and_angles
from ..units import AMBER_TIMES_PER_PS, ANGSTROM
from .dcd import AKMA_TIME
from .reader import NETCDF_EXTENSIONS

FORMATS = {".xtc": "xtc", ".trr": "trr", ".dcd": "dcd", **dict.fromkeys(NETCDF_EXTENSIONS, "netcdf")}
WITH_VELOCITIES = ("trr", "netcdf")
PATCHED_BYTES = {"xtc": 0, "trr": 0, "dcd": 48, "netcdf": 8}  # as far as the header's counts reach
DATED_TITLE = re.compile(rb"REMARKS Created.{65}|CREATED at [ -~]+", re.DOTALL)
"""mdtraj puts this in a DCD or NetCDF header. It is replaced, so that a repeated run gives the same bytes."""
XTC_PRECISION = 1000.0  # parts of a nm; mdtraj writes no other
LARGEST_XTC_INTEGER = 2**30  # so that the range of the positions fits 32 bits
XTC_PRECISION_AT = 56  # where a frame states it
FEWEST_COMPRESSED = 10  # an XTC frame of fewer atoms holds plain numbers
TRR_MAGIC = 1993, 13, 12, b"GMX_trn_file"
DISK_BLOCK = 4096
STEP_LIMIT = 2**31  # step numbers are stored in 32 bits, and wrap around


def written_format(path: Path) -> str:
    """Return the format that a trajectory's name asks for."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot write a trajectory named {path}; end its name in .xtc, .trr, .dcd or .nc")
    return FORMATS[path.suffix.lower()]


class WrittenFrame(NamedTuple):
    """The box and the positions in nm, the velocities in nm/ps and the forces in kJ/mol/nm, at a step.

    A TRR frame may have any of the three. Any other has positions, and all or none of a NetCDF file's frames
    have velocities.
    """

    step: int
    box: Floats | None
    positions: Floats | None
    velocities: Floats | None = None
    forces: Floats | None = None

    def upright(self) -> "WrittenFrame":
        """Rotate it as :meth:`Snapshot.upright` does."""
        axes = Snapshot(np.eye(3), self.box).upright()
        rotated = (None if vectors is None else vectors @ axes.positions for vectors in self[2:])
        return WrittenFrame(self.step, axes.box, *rotated)


class TrajectoryWriter(RecordFile):
    """The frames of a run with steps of ``dt`` ps, of which step 0 is at ``start_time`` ps.

    Args:
        interval: The steps between frames, which a DCD file states.
        precision: How many parts an XTC file divides a nm into.
        first_step: The step of the first frame.
    """

    def __init__(
        self,
        path: Path,
        overwrite: bool,
        dt: float,
        interval: int,
        position: FilePosition = FILE_START,
        start_time: float = 0.0,
        precision: float = XTC_PRECISION,
        first_step: int = 0,
    ) -> None:
        self._format, self._dt, self._interval = written_format(path), dt, interval
        self._start_time, self._precision, self._first_step = start_time, precision, first_step
        super().__init__(path, overwrite, position, PATCHED_BYTES[self._format])
        self._folder = tempfile.TemporaryDirectory(prefix="nbocl-")  # for the frame that mdtraj encodes

    def rewind(self, position: FilePosition) -> None:
        super().rewind(position)
        self._update_header()

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        self._folder.cleanup()

    @property
    def frames(self) -> int:
        """The number of frames written. The file's first record is its header, which may be empty."""
        return max(self.position.records - 1, 0)

    def add(self, frame: WrittenFrame) -> None:
        """Add the next frame, and only then count it in the header."""
        frame, time = frame.upright(), self._start_time + frame.step * self._dt
        header, content = self._encoded(frame, time)
        if not self.position.records:
            self.append(DATED_TITLE.sub(lambda title: b"Written by nbocl".ljust(len(title[0])), header))
        self.append(content)
        self._update_header()

    def _encoded(self, frame: WrittenFrame, time: float) -> tuple[bytes, bytes]:
        """Return the header of a file of this one frame, and the frame's own bytes."""
        if self._format == "trr":
            return b"", _trr_frame(frame, time)
        scratch = Path(self._folder.name, "frame")
        try:
            size = self._encode(str(scratch), frame, np.array([time], np.float32))
            if frame.velocities is not None:
                with writing(scratch):
                    size += _add_netcdf_velocities(scratch, frame.velocities)
            content = scratch.read_bytes()
        finally:
            # mdtraj's writers do not report a full disk clearly. Writing one more block raises it here.
            with writing(scratch), scratch.open("ab") as file:
                file.write(bytes(DISK_BLOCK))
        scratch.unlink()
        return content[:-size], content[-size:]

    def _encode(self, name: str, frame: WrittenFrame, time: NDArray) -> int:
        """Write a file of one frame, without its velocities. Return the frame's size in bytes."""
        from mdtraj import formats

        step, box, positions = frame[:3]
        assert positions is not None
        if self._format == "xtc":
            # For another precision the positions are scaled, and the frame is then told so.
            scale = self._precision / XTC_PRECISION if len(positions) >= FEWEST_COMPRESSED else 1
            if (reach := abs(positions).max()) * scale * XTC_PRECISION > LARGEST_XTC_INTEGER:
                raise InputError(
                    f"an XTC file with {self._precision:g} parts of a nm cannot hold {reach:.3g} nm; "
                    "lower compressed-x-precision, or write a .trr file"
                )
            vectors = None if box is None else box[None].astype(np.float32)
            steps = np.array([step % STEP_LIMIT], np.int32)
            with formats.XTCTrajectoryFile(name, "w") as file:
                file.write((scale * positions[None]).astype(np.float32), time, steps, vectors)
            if scale != 1:
                with open(name, "r+b") as raw:
                    raw.seek(XTC_PRECISION_AT)
                    raw.write(struct.pack(">f", self._precision))
            return os.path.getsize(name)
        angstroms = (positions[None] / ANGSTROM).astype(np.float32)
        cell = [] if box is None else [part[None] for part in lengths_and_angles(box / ANGSTROM)]
        if self._format == "dcd":
            with formats.DCDTrajectoryFile(name, "w") as file:
                file.write(angstroms, *(part.astype(np.float32) for part in cell))
            return angstroms.nbytes + 3 * 8 + bool(cell) * (48 + 8)  # Fortran puts 8 bytes around a record
        with formats.NetCDFTrajectoryFile(name, "w") as file:
            file.write(angstroms, time, *cell)
        return angstroms.nbytes + time.nbytes + bool(cell) * 48

    def _update_header(self) -> None:
        if self._format == "netcdf":
            self.patch_header(4, struct.pack(">i", self.frames))
        elif self._format == "dcd":  # mdtraj knows nothing of the steps, so they are filled in too
            first_step = (round(self._start_time / self._dt) + self._first_step) % STEP_LIMIT
            last_step = (first_step + (self.frames - 1) * self._interval) % STEP_LIMIT
            counts = self.frames, first_step, self._interval % STEP_LIMIT, last_step
            self.patch_header(8, struct.pack("=4i", *counts))
            self.patch_header(44, struct.pack("=f", self._dt / AKMA_TIME))


def _trr_frame(frame: WrittenFrame, time: float) -> bytes:
    """Return a frame in single precision. Without a box it has one of zeros, as GROMACS writes it."""
    box = np.zeros((3, 3)) if frame.box is None else frame.box
    cell, *vectors = (b"" if part is None else part.astype(">f4").tobytes() for part in (box, *frame[2:]))
    # The header gives the bytes of ten blocks, of which only the third and the last three are still in use.
    sizes = 0, 0, len(cell), 0, 0, 0, 0, *map(len, vectors)
    atoms, step = max(sizes[-3:]) // 12, frame.step % STEP_LIMIT
    return b"".join([struct.pack(">3i12s13i2f", *TRR_MAGIC, *sizes, atoms, step, 0, time, 0), cell, *vectors])


def _add_netcdf_velocities(path: Path, velocities: Floats) -> int:
    """Add them to a file of one frame, which mdtraj cannot. Return their size in bytes."""
    from scipy.io import netcdf_file

    with netcdf_file(path, "a", version=2) as file:
        # Amber's own programs store these in their unit of time, and state the factor.
        variable = file.createVariable("velocities", "f", ("frame", "atom", "spatial"))
        variable.units, variable.scale_factor = "angstrom/picosecond", np.float32(AMBER_TIMES_PER_PS)
        variable[0] = velocities / ANGSTROM / AMBER_TIMES_PER_PS
    return 4 * velocities.size
