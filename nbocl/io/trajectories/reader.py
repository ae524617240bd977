"""Trajectories, read a frame at a time so that memory does not grow with their length."""

import itertools
import math
import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model import Floats, InputError
from ..coordinates import cell_vectors, ends_inside_a_number, read_coordinates, read_gro_frame, stated_box
from ..files import UNREADABLE, Kind, extension, kind_of, open_text, plain_copy, reading
from .dcd import Dcd
from .frame_index import FrameIndex, index_netcdf, index_trr, index_xtc, mdcrd_atoms

ANGSTROM = 0.1  # nm
NETCDF_EXTENSIONS = (".nc", ".ncdf", ".netcdf")
INDEXERS = {".xtc": index_xtc, ".trr": index_trr, **dict.fromkeys(NETCDF_EXTENSIONS, index_netcdf)}
CRYST1_COLUMNS = (6, 15, 24, 33, 40, 47, 54)
LINE_FORMATS = (".xyz", ".lammpstrj", ".mdcrd", ".crd")
SINGLE_FRAMES = (Kind.INPCRD, Kind.NETCDF_RESTART, Kind.CRD, Kind.STATE)


class Frame(NamedTuple):
    """A frame's index in its file, from 0; its time in ps, NaN if unknown; its positions and box in nm."""

    number: int
    time: float
    positions: NDArray
    box: Floats | None


@dataclass(eq=False)
class Trajectory:
    """The whole frames of a file, in order.

    Args:
        path: In any format that mdtraj reads.
        atoms: How many atoms every frame must have.
        origin: The topology file that gives that number, for messages.
        stride: Read every Nth frame.
        system_box: The system's box, for Amber's text format, which stores three lengths but no angles.
        first: The frame to start at. If that is past the end, there are no frames.

    Attributes:
        count: How many frames will come, once reading has begun, if the format tells.
        truncated: Whether part of a frame followed the last whole one, once reading has ended.
    """

    path: Path
    atoms: int
    origin: object
    stride: int = 1
    system_box: Floats | None = None
    first: int = 0

    def __post_init__(self) -> None:
        self.count: int | None = None
        self.truncated, self._kind = False, kind_of(self.path)
        if self._kind not in (Kind.TRAJECTORY, Kind.PDB, Kind.MMCIF, Kind.GRO, *SINGLE_FRAMES):
            raise InputError(f"{self.path} is {self._kind.value}, not a trajectory; give it without -t")

    def __iter__(self) -> Generator[Frame, None, None]:
        frame = None
        with reading(self.path, Kind.TRAJECTORY), closing(self._frames()) as frames:
            for frame in frames:
                self._check_atoms(len(frame.positions), frame.number)
                yield frame
        if frame is None and self.first == 0:
            raise InputError(
                f"{self.path} holds no whole frame of the {self.atoms} atoms of {self.origin}; {UNREADABLE}"
            )

    def _check_atoms(self, found: int, number: int) -> None:
        if found != self.atoms:
            where = f"frame {number} of {self.path}" if number else self.path
            raise InputError(
                f"{where} has {found} atoms but {self.origin} has {self.atoms}; "
                "give files of the same system, with the trajectory saved for all atoms"
            )

    def _frames(self) -> Generator[Frame, None, None]:
        if self._kind in SINGLE_FRAMES:
            only = read_coordinates(self.path, self._kind)
            yield from [Frame(0, math.nan, only.positions, only.box)][self.first :]
        elif self._kind in (Kind.PDB, Kind.GRO):
            every = self._pdb_frames() if self._kind is Kind.PDB else self._gro_frames()
            yield from itertools.islice(every, self.first, None, self.stride)
        else:
            with plain_copy(self.path, text=False) as name:
                if extension(self.path) == ".dcd":
                    yield from self._dcd_frames(name)
                elif extension(self.path) in INDEXERS:
                    yield from self._binary_frames(name)
                elif extension(self.path) in LINE_FORMATS:
                    yield from itertools.islice(self._line_frames(name), self.first, None, self.stride)
                else:
                    yield from itertools.islice(self._other_frames(name), self.first, None, self.stride)

    def _dcd_frames(self, name: str) -> Iterator[Frame]:
        with open(name, "rb") as raw:
            file = Dcd(raw)
            wanted = range(self.first, file.count, self.stride)
            self.count, self.truncated = len(wanted), file.truncated
            for number in wanted:
                positions, vectors = file.read(number)
                box = None if vectors is None else stated_box(_in_nm(vectors))
                yield Frame(number, _decimal(file.time(number)), _in_nm(positions), box)

    def _binary_frames(self, name: str) -> Iterator[Frame]:
        with open(name, "rb") as raw:
            frame_index = INDEXERS[extension(self.path)](raw)
        if frame_index is not None and not frame_index.frames:
            return
        with self._reader(name) as file:
            frame_index = frame_index or FrameIndex(range(len(file)), truncated=False)
            wanted = frame_index.frames[self.first :: self.stride]
            self.count, self.truncated = len(wanted), frame_index.truncated
            if frame_index.offsets is not None:
                file.offsets = np.array(frame_index.offsets, np.int64)  # its own scan fails if truncated
            for number, index in zip(itertools.count(self.first, self.stride), wanted):
                file.seek(index)
                (positions,), *parts = file.read(n_frames=1)
                rest: list[Any] = [None if part is None else part[0] for part in parts]
                if frame_index.offsets is not None:
                    yield Frame(number, _decimal(rest[0]), positions, stated_box(rest[2]))
                    continue
                time, lengths, angles = rest
                time = math.nan if time is None else _decimal(time)
                yield Frame(number, time, _in_nm(positions), _cell(lengths, angles))

    def _line_frames(self, name: str) -> Iterator[Frame]:
        is_amber = extension(self.path) in (".mdcrd", ".crd")
        with open(name, "rb") as raw:
            if is_amber:
                self._check_atoms(mdcrd_atoms(raw, self.atoms), 0)
            size = raw.seek(0, os.SEEK_END)
            raw.seek(max(size - 1000, 0))
            *_, before, last = ["", *raw.read().decode(errors="replace").split("\n")]
        lacks_columns = not is_amber and 0 < len(last.split()) < len(before.split())
        broken_end = size if lacks_columns or ends_inside_a_number(last) else None
        with self._reader(name, **({"n_atoms": self.atoms} if is_amber else {})) as file:
            had_box = False
            for number in itertools.count():
                start = file._fh.tell()
                try:
                    parts = file.read(n_frames=1)
                except (OSError, ValueError, IndexError):
                    if file._fh.read(256).strip():
                        raise
                    parts = ([],)
                positions, *cell = parts if isinstance(parts, tuple) else [parts]
                lengths, angles = [*cell, None, None][:2]
                if len(positions) == 0 or (had_box and lengths is None) or file._fh.tell() == broken_end:
                    file._fh.seek(start)
                    self.truncated = bool(file._fh.read(256).strip())
                    return
                had_box, box = lengths is not None, None
                if lengths is not None:
                    box = self._amber_box(lengths[0]) if angles is None else _cell(lengths[0], angles[0])
                yield Frame(number, math.nan, _in_nm(positions[0]), box)

    def _amber_box(self, lengths: NDArray) -> Floats | None:
        if self.system_box is None or not lengths.any():
            return _cell(lengths, [90, 90, 90])
        scales = _in_nm(lengths) / np.linalg.norm(self.system_box, axis=1)
        if np.count_nonzero(self.system_box.round(6)) > 3 and np.ptp(scales) > 1e-3:
            raise ValueError(
                f"it stores only box lengths, {_in_nm(lengths).round(4).tolist()} nm, which do not fit the "
                f"shape of the skewed box of {self.origin}; convert it to NetCDF, which stores the angles"
            )
        return scales[:, None] * self.system_box

    def _gro_frames(self) -> Iterator[Frame]:
        with open_text(self.path) as file:
            for number in itertools.count():
                try:
                    frame = read_gro_frame(file)
                except ValueError:
                    if number == 0 or file.read(1):
                        raise
                    self.truncated = True
                    return
                if frame is None:
                    return
                time = re.search(r"\bt=\s*(-?\d+\.?\d*(e[-+]?\d+)?)", frame[0])
                yield Frame(number, float(time[1]) if time else math.nan, frame[1].positions, frame[1].box)

    def _pdb_frames(self) -> Iterator[Frame]:
        """Stream the models of a PDB file, all of which mdtraj and OpenMM would hold in memory."""
        number, box, location = 0, None, None
        rows: list[tuple[str, str, str]] = []
        with open_text(self.path) as file:
            for line in itertools.chain(file, [""]):
                if line.startswith(("ATOM", "HETATM")) and len(line.rstrip()) >= 54:
                    location = location or line[16].strip()  # of alternate locations, the first
                    if line[16] in (" ", location):
                        rows.append((line[30:38], line[38:46], line[46:54]))
                elif rows and (not line or line.startswith(("END", "MODEL"))):
                    if not line and number > 0 and len(rows) < self.atoms:
                        self.truncated = True
                        return
                    yield Frame(number, math.nan, _in_nm(np.array(rows, np.float64)), box)
                    number, rows = number + 1, []
                elif line.startswith("CRYST1") and len(line.rstrip()) >= 54:
                    cell = [float(line[start:end]) for start, end in itertools.pairwise(CRYST1_COLUMNS)]
                    box = _cell(cell[:3], cell[3:])

    def _other_frames(self, name: str) -> Iterator[Frame]:
        import mdtraj

        unnamed = mdtraj.Topology()
        residue = unnamed.add_residue("UNK", unnamed.add_chain())
        for _ in range(self.atoms):
            unnamed.add_atom("X", mdtraj.element.virtual, residue)
        chunks = [mdtraj.load(name)] if self._kind is Kind.MMCIF else mdtraj.iterload(name, 8, top=unnamed)
        timed = extension(self.path) in (".h5", ".hdf5", ".dtr")  # for the rest, mdtraj counts frames
        numbers = itertools.count()
        for chunk in chunks:
            for index, positions in enumerate(chunk.xyz):
                box = None if chunk.unitcell_vectors is None else stated_box(chunk.unitcell_vectors[index])
                yield Frame(next(numbers), float(chunk.time[index]) if timed else math.nan, positions, box)

    def _reader(self, name: str, **options: int) -> Any:
        from mdtraj.formats.registry import FormatRegistry

        return FormatRegistry.fileobjects[extension(self.path)](name, **options)


def _decimal(time: float) -> float:
    """Return the shortest decimal that equals a single-precision time: 0.2 for 0.200000003."""
    return float(str(np.float32(time)))


def _in_nm(angstroms: Any) -> Floats:
    return ANGSTROM * np.asarray(angstroms, np.float64)


def _cell(lengths: Any, angles: Any) -> Floats | None:
    """Return the box of a cell given in Å and degrees, if it is one."""
    if lengths is None or not np.any(lengths):
        return None
    return stated_box(cell_vectors(_in_nm(lengths), angles))
