"""Trajectories, read a frame at a time so that memory does not grow with their length."""

import itertools
import math
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model import Floats, InputError
from ..cells import cell_box, stated_box
from ..coordinates import read_coordinates
from ..files import UNREADABLE, Kind, extension, kind_of, open_text, plain_name, reading
from ..gro import read_gro_frame
from ..pdb import read_models
from ..units import ANGSTROM
from .dcd import Dcd
from .frame_index import FrameIndex, index_netcdf, index_trr, index_xtc
from .lammps import lammps_frames
from .lines import Content, CutShort, Lines
from .mdcrd import OtherCount, mdcrd_frames
from .xyz import xyz_frames

NETCDF_EXTENSIONS = (".nc", ".ncdf", ".netcdf")
INDEXERS = {".xtc": index_xtc, ".trr": index_trr, **dict.fromkeys(NETCDF_EXTENSIONS, index_netcdf)}
LINE_FORMATS = (".xyz", ".arc", ".lammpstrj", ".mdcrd", ".crd")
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
        path: In any format of docs/files.md.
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
            raise InputError(f"{self.path} is {self._kind}, not a trajectory; give it without -t")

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
        """Yield the wanted frames. A format that has no index is read through, and the others are dropped."""
        if (suffix := extension(self.path)) == ".dcd" or suffix in INDEXERS:
            with plain_name(self.path) as name:
                yield from self._dcd_frames(name) if suffix == ".dcd" else self._indexed_frames(name, suffix)
            return
        try:
            with closing(self._contents(suffix)) as contents:
                for number, content in itertools.islice(enumerate(contents), self.first, None, self.stride):
                    yield Frame(number, *content)
        except CutShort:
            self.truncated = True

    def _contents(self, suffix: str) -> Generator[Content, None, None]:
        if self._kind in SINGLE_FRAMES:
            only = read_coordinates(self.path, self._kind)
            yield math.nan, only.positions, only.box
        elif self._kind in (Kind.PDB, Kind.GRO):
            with open_text(self.path) as file:
                yield from _pdb_frames(file, self.atoms) if self._kind is Kind.PDB else _gro_frames(file)
        elif suffix in LINE_FORMATS:
            with open_text(self.path) as file:
                yield from self._line_frames(Lines(file), suffix)
        else:
            with plain_name(self.path) as name:
                yield from self._other_frames(name, suffix)

    def _dcd_frames(self, name: str) -> Iterator[Frame]:
        with open(name, "rb") as raw:
            file = Dcd(raw)
            wanted = range(self.first, file.count, self.stride)
            self.count, self.truncated = len(wanted), file.truncated
            for number in wanted:
                positions, vectors = file.read(number)
                box = None if vectors is None else stated_box(_in_nm(vectors))
                yield Frame(number, _decimal(file.time(number)), _in_nm(positions), box)

    def _indexed_frames(self, name: str, suffix: str) -> Iterator[Frame]:
        from mdtraj import formats

        with open(name, "rb") as raw:
            frame_index = INDEXERS[suffix](raw)
        if frame_index is not None and not frame_index.frames:
            return
        readers = {".xtc": formats.XTCTrajectoryFile, ".trr": formats.TRRTrajectoryFile}
        with readers.get(suffix, formats.NetCDFTrajectoryFile)(name) as file:
            frame_index = frame_index or FrameIndex(range(len(file)), truncated=False)
            wanted = frame_index.frames[self.first :: self.stride]
            self.count, self.truncated = len(wanted), frame_index.truncated
            if frame_index.offsets is not None:
                file.offsets = np.array(frame_index.offsets, np.int64)  # its own scan fails if truncated
            for number, index in zip(itertools.count(self.first, self.stride), wanted):
                file.seek(index)
                parts: list[Any] = [None if part is None else part[0] for part in file.read(n_frames=1)]
                positions, time, *rest = parts
                if suffix in NETCDF_EXTENSIONS:  # the rest are the cell's lengths and angles
                    yield Frame(number, _decimal(time), _in_nm(positions), cell_box(*rest))
                else:  # the step and the box
                    yield Frame(number, _decimal(time), positions, stated_box(rest[1]))

    def _line_frames(self, lines: Lines, suffix: str) -> Iterator[Content]:
        try:
            if suffix in (".mdcrd", ".crd"):
                yield from mdcrd_frames(lines, self.atoms, self.system_box)
            else:
                yield from lammps_frames(lines) if suffix == ".lammpstrj" else xyz_frames(lines)
        except OtherCount as error:
            self._check_atoms(error.atoms, 0)
            raise
        except (ValueError, IndexError) as error:
            if lines.is_in_an_unended_line():
                raise CutShort from error
            raise ValueError(f"by line {lines.number}, {error}") from error

    def _other_frames(self, name: str, suffix: str) -> Iterator[Content]:
        import mdtraj

        unnamed = mdtraj.Topology()
        residue = unnamed.add_residue("UNK", unnamed.add_chain())
        for _ in range(self.atoms):
            unnamed.add_atom("X", mdtraj.element.virtual, residue)
        chunks = [mdtraj.load(name)] if self._kind is Kind.MMCIF else mdtraj.iterload(name, 8, top=unnamed)
        timed = suffix in (".h5", ".hdf5", ".dtr")  # for the rest, mdtraj counts frames
        for chunk in chunks:
            for index, positions in enumerate(chunk.xyz):
                box = None if chunk.unitcell_vectors is None else stated_box(chunk.unitcell_vectors[index])
                yield float(chunk.time[index]) if timed else math.nan, positions, box


def _gro_frames(file: IO[str]) -> Iterator[Content]:
    frame = None
    try:
        while frame := read_gro_frame(file):
            time = re.search(r"\bt=\s*(-?\d+\.?\d*(e[-+]?\d+)?)", frame.title)
            yield float(time[1]) if time else math.nan, frame.positions, frame.box
    except ValueError as error:
        if frame is None or file.read(1):  # the fault is in the first frame, or the file goes on after it
            raise
        raise CutShort from error


def _pdb_frames(file: IO[str], atoms: int) -> Iterator[Content]:
    """Stream the models of a PDB file, all of which mdtraj and OpenMM would hold in memory."""
    for number, model in enumerate(read_models(file)):
        positions = model.positions()
        if not model.ending and number > 0 and len(positions) < atoms:
            raise CutShort
        yield math.nan, positions, model.box()


def _decimal(time: float | None) -> float:
    """Return the shortest decimal that equals a single-precision time: 0.2 for 0.200000003."""
    return math.nan if time is None else float(str(np.float32(time)))


def _in_nm(angstroms: Any) -> Floats:
    return ANGSTROM * np.asarray(angstroms, np.float64)
