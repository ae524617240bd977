"""Trajectories written a frame at a time, and the PDB file to view them with.

mdtraj's writers buffer, and cannot append to a file. So mdtraj encodes each frame as a file of its own,
and the frame's bytes are appended here. After any interruption the file can be truncated and continued.
"""

import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ...model import Floats, InputError, System
from ...model.box import lower_triangular
from ..files import writing
from ..outputs import FILE_START, FilePosition, RecordFile
from .dcd import AKMA_TIME
from .reader import ANGSTROM, NETCDF_EXTENSIONS

FORMATS = {".xtc": "xtc", ".trr": "trr", ".dcd": "dcd", **dict.fromkeys(NETCDF_EXTENSIONS, "netcdf")}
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
        super().__init__(path, overwrite, position)
        if position.length:
            self._update_header()

    @property
    def frames(self) -> int:
        """The number of frames written. The file's first record is its header, which may be empty."""
        return max(self.position.records - 1, 0)

    def add(self, positions: Floats, box: Floats | None) -> None:
        """Add the next frame, given in nm, and only then count it in the header."""
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, "frame")
            try:
                size = self._encode(str(scratch), *_reoriented(positions, box))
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
        cell = [] if box is None else [part[None] for part in _lengths_and_angles(box / ANGSTROM)]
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
            last_step = (self.frames - 1) * self._interval % STEP_LIMIT
            self.patch_header(8, struct.pack("=4i", self.frames, 0, self._interval % STEP_LIMIT, last_step))
            self.patch_header(44, struct.pack("=f", self._dt / AKMA_TIME))


def write_pdb(path: Path, system: System, positions: Floats, box: Floats | None) -> None:
    """Write a system's atoms at these positions, in nm, rotated as a trajectory's frames are."""
    from mdtraj.formats import PDBTrajectoryFile

    positions, box = _reoriented(positions, box)
    lengths, angles = (None, None) if box is None else _lengths_and_angles(box / ANGSTROM)
    topology = _topology_of_masses(system.masses) if system.topology is None else system.topology
    with writing(path), PDBTrajectoryFile(str(path), "w") as file:
        file.write(positions / ANGSTROM, topology, unitcell_lengths=lengths, unitcell_angles=angles)


def _reoriented(positions: Floats, box: Floats | None) -> tuple[Floats, Floats | None]:
    """Rotate a frame so that its first box vector lies along x and its second in xy, as readers assume."""
    if box is None or (not np.triu(box, 1).any() and (box.diagonal() > 0).all()):
        return positions, box
    box = box * np.sign(np.linalg.det(box))  # the same lattice, so that no molecule is mirrored
    rotated = lower_triangular(box)
    return positions @ np.linalg.solve(box, rotated), rotated


def _lengths_and_angles(box: Floats) -> tuple[Floats, Floats]:
    lengths = np.linalg.norm(box, axis=1)
    cosines = box @ box.T / np.outer(lengths, lengths)
    return lengths, np.degrees(np.arccos(cosines[[1, 0, 0], [2, 2, 1]]))


def _topology_of_masses(masses: Floats) -> Any:
    """Name each atom after the element nearest in mass, for a system without atom names."""
    import mdtraj

    elements = {mass: mdtraj.element.Element.getByMass(mass) for mass in set(masses.tolist()) - {0}}
    topology = mdtraj.Topology()
    chain = topology.add_chain()
    for mass in masses:
        element = elements.get(mass, mdtraj.element.virtual)
        topology.add_atom(element.symbol, element, topology.add_residue("UNK", chain))
    return topology
