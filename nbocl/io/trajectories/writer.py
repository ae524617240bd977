"""Trajectories written a frame at a time.

mdtraj's writers buffer, and cannot append to a file. So mdtraj encodes each frame as a file of its own,
and the frame's bytes are appended here. After any interruption the file can be truncated and continued.
"""

import struct
import tempfile
from pathlib import Path

import numpy as np

from ...model import Floats, InputError
from ..files import writing
from ..outputs import FILE_START, FilePosition, RecordFile
from ..structures import AMBER_TIMES_PER_PS, Snapshot, lengths_and_angles
from .dcd import AKMA_TIME
from .reader import ANGSTROM, NETCDF_EXTENSIONS

FORMATS = {".xtc": "xtc", ".trr": "trr", ".dcd": "dcd", **dict.fromkeys(NETCDF_EXTENSIONS, "netcdf")}
WITH_VELOCITIES = ("trr", "netcdf")
PATCHED_BYTES = {"xtc": 0, "trr": 0, "dcd": 48, "netcdf": 8}  # as far as the header's counts reach
TRR_VELOCITY_SIZE_AT = 56  # where a frame's header gives the bytes of its velocities
DISK_BLOCK = 4096
STEP_LIMIT = 2**31  # step numbers are stored in 32 bits, and wrap around


def written_format(path: Path) -> str:
    """Return the format that a trajectory's name asks for."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot write a trajectory named {path}; end its name in .xtc, .trr, .dcd or .nc")
    return FORMATS[path.suffix.lower()]


class TrajectoryWriter(RecordFile):
    """Frames from step 0 on, ``interval`` steps of ``dt`` ps apart."""

    def __init__(
        self, path: Path, overwrite: bool, dt: float, interval: int, position: FilePosition = FILE_START
    ) -> None:
        self._format, self._dt, self._interval = written_format(path), dt, interval
        super().__init__(path, overwrite, position, PATCHED_BYTES[self._format])
        if position.length:
            self._update_header()

    @property
    def frames(self) -> int:
        """The number of frames written. The file's first record is its header, which may be empty."""
        return max(self.position.records - 1, 0)

    def add(self, positions: Floats, box: Floats | None, velocities: Floats | None = None) -> None:
        """Add the next frame, in nm and nm/ps, and only then count it in the header.

        Either all frames have velocities or none, and only those of a format in ``WITH_VELOCITIES``.
        """
        frame = Snapshot(positions, box, velocities).upright()
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, "frame")
            try:
                size = self._encode(str(scratch), frame.positions, frame.box)
                if frame.velocities is not None:
                    with writing(scratch):
                        size = self._add_velocities(scratch, frame.velocities, size)
                content = scratch.read_bytes()
            finally:
                # mdtraj's writers do not report a full disk clearly. Writing one more block raises it here.
                with writing(scratch), scratch.open("ab") as file:
                    file.write(bytes(DISK_BLOCK))
        start = 0 if size is None else len(content) - size
        if not self.position.records:
            self.append(content[:start])
        self.append(content[start:])
        self._update_header()

    def _encode(self, name: str, positions: Floats, box: Floats | None) -> int | None:
        """Write a file of one frame. Return the frame's size in bytes, or None if there is no header."""
        from mdtraj import formats

        step = self.frames * self._interval
        time = np.array([step * self._dt], np.float32)
        if self._format in ("xtc", "trr"):
            writer = formats.XTCTrajectoryFile if self._format == "xtc" else formats.TRRTrajectoryFile
            vectors = None if box is None else box[None].astype(np.float32)
            steps = np.array([step % STEP_LIMIT], np.int32)
            with writer(name, "w") as file:
                file.write(positions[None].astype(np.float32), time, steps, vectors)
            return None
        angstroms = (positions[None] / ANGSTROM).astype(np.float32)
        cell = [] if box is None else [part[None] for part in lengths_and_angles(box / ANGSTROM)]
        if self._format == "dcd":
            with formats.DCDTrajectoryFile(name, "w") as file:
                file.write(angstroms, *(part.astype(np.float32) for part in cell))
            return angstroms.nbytes + 3 * 8 + bool(cell) * (48 + 8)  # Fortran puts 8 bytes around a record
        with formats.NetCDFTrajectoryFile(name, "w") as file:
            file.write(angstroms, time, *cell)
        return angstroms.nbytes + time.nbytes + bool(cell) * 48

    def _add_velocities(self, path: Path, velocities: Floats, size: int | None) -> int | None:
        """Add to a file of one frame what mdtraj does not write. Return the frame's new size."""
        from scipy.io import netcdf_file

        if self._format == "trr":
            content, data = bytearray(path.read_bytes()), velocities.astype(">f4").tobytes()
            struct.pack_into(">i", content, TRR_VELOCITY_SIZE_AT, len(data))
            path.write_bytes(content + data)
            return None
        assert self._format == "netcdf" and size is not None
        with netcdf_file(path, "a", version=2) as file:
            # Amber's own programs store these in their unit of time, and state the factor.
            variable = file.createVariable("velocities", "f", ("frame", "atom", "spatial"))
            variable.units, variable.scale_factor = "angstrom/picosecond", np.float32(AMBER_TIMES_PER_PS)
            variable[0] = velocities / ANGSTROM / AMBER_TIMES_PER_PS
        return size + 4 * velocities.size

    def _update_header(self) -> None:
        if self._format == "netcdf":
            self.patch_header(4, struct.pack(">i", self.frames))
        elif self._format == "dcd":  # mdtraj knows nothing of the steps, so they are filled in too
            last_step = (self.frames - 1) * self._interval % STEP_LIMIT
            self.patch_header(8, struct.pack("=4i", self.frames, 0, self._interval % STEP_LIMIT, last_step))
            self.patch_header(44, struct.pack("=f", self._dt / AKMA_TIME))
