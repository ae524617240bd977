"""A user's files, given in any order, sorted by the part that each plays."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..model.errors import InputError
from .files import Kind, kind_of

PathLike = str | os.PathLike[str]

TOPOLOGIES = (Kind.PRMTOP, Kind.TOP, Kind.PSF, Kind.SYSTEM)
STRUCTURES = (Kind.PDB, Kind.MMCIF)
COORDINATES = (Kind.INPCRD, Kind.NETCDF_RESTART, Kind.GRO, Kind.CRD, Kind.STATE)
CHARMM_FILES = (Kind.CHARMM_TOPOLOGY, Kind.CHARMM_PARAMETERS, Kind.CHARMM_STREAM)


class File(NamedTuple):
    path: Path
    kind: Kind


@dataclass(frozen=True)
class InputFiles:
    """The files of one system.

    Attributes:
        topology: The file that defines the atoms: a topology or, with force fields, the structure.
        force_fields: By path, or by the name under which OpenMM ships them.
        with_coordinates: The files that hold positions. The first one's count.
        reference: The file of the points to which atoms are restrained.
    """

    topology: File
    charmm_files: list[File]
    force_fields: list[str]
    with_coordinates: list[File]
    reference: File | None
    mdp: Path | None
    indexes: list[Path]

    @property
    def paths(self) -> list[Path]:
        files = filter(None, [self.topology, *self.charmm_files, *self.with_coordinates, self.reference])
        others = filter(None, [*map(Path, self.force_fields), self.mdp, *self.indexes])
        return [*(file.path for file in files), *others]


def as_names(value: Any, keyword: str) -> list[str]:
    """Return the names of one file, or of several."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"{keyword} is {value!r}; give the name of a file, or a list of such names")
    return list(map(os.fspath, names))


def sort_files(
    files: Sequence[PathLike], forcefield: PathLike | Sequence[PathLike] | None, reference: PathLike | None
) -> InputFiles:
    """Return the files by their parts. Refuse a set that does not make one system."""
    given = _identify(files)
    force_fields = [] if forcefield is None else as_names(forcefield, "forcefield")
    force_fields += [str(path) for path, _ in _of_kind(given, Kind.FORCE_FIELD)]
    topology = _at_most_one(_of_kind(given, *TOPOLOGIES), "topology")
    structure = _at_most_one(_of_kind(given, *STRUCTURES), "structure")
    coordinates = _at_most_one(_of_kind(given, *COORDINATES), "set of coordinates")
    checkpoint = _at_most_one(_of_kind(given, Kind.CHECKPOINT), "checkpoint")
    mdp = _at_most_one(_of_kind(given, Kind.MDP), "set of run parameters")
    charmm_files = _of_kind(given, *CHARMM_FILES)
    if charmm_files and not _of_kind(given, Kind.PSF):
        raise InputError(f"{charmm_files[0].path} holds {charmm_files[0].kind}; give the psf as well")
    if topology and force_fields:
        raise InputError(
            f"{topology.path} has its own parameters; leave out the force field {force_fields[0]}"
        )
    if (defining := topology or structure) is None:
        raise InputError(
            f"there is no topology among {', '.join(str(path) for path, _ in given)}; give a prmtop, top, "
            "psf or OpenMM System, or a PDB or mmCIF file with a force field"
        )
    points = None if reference is None else _reference(reference)
    with_coordinates = [file for file in (checkpoint, coordinates, structure) if file]
    mdp_path = mdp.path if mdp else None
    indexes = [path for path, _ in _of_kind(given, Kind.INDEX)]
    return InputFiles(defining, charmm_files, force_fields, with_coordinates, points, mdp_path, indexes)


def _identify(files: Sequence[PathLike]) -> list[File]:
    if not files:
        raise InputError("no files were given; give a topology and its coordinates")
    for file in files:
        if not isinstance(file, str | os.PathLike):
            raise InputError(f"files must be paths, each an argument of its own, not a {type(file).__name__}")
    given = [File(path, kind_of(path)) for path in dict.fromkeys(map(Path, files))]
    for path, _ in _of_kind(given, Kind.TRAJECTORY):
        remedy = (
            "give it to nbocl rerun with -t, or read it with mdtraj and pass each frame to Nonbonded.compute"
        )
        if (checkpoint := path.with_suffix(".chk")).is_file():
            remedy = f"to go on from its end give {checkpoint} in its place. To score it, {remedy}"
        raise InputError(f"{path} is a trajectory; {remedy}")
    return given


def _reference(name: PathLike) -> File:
    if not isinstance(name, str | os.PathLike):
        raise InputError(
            f"reference must be a path, not a {type(name).__name__}; for an array, use System.with_restraints"
        )
    file = File(Path(name), kind_of(Path(name)))
    if file.kind not in (*STRUCTURES, *COORDINATES, Kind.CHECKPOINT):
        raise InputError(
            f"the reference {file.path} holds {file.kind}; give one set of coordinates, or a checkpoint"
        )
    return file


def _of_kind(files: list[File], *kinds: Kind) -> list[File]:
    return [file for file in files if file.kind in kinds]


def _at_most_one(files: list[File], what: str) -> File | None:
    if len(files) > 1:
        raise InputError(f"{files[0].path} and {files[1].path} each hold a {what}; give only one of them")
    return files[0] if files else None
