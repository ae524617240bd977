"""nbocl.load: from a user's files, in any order, to a System."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from ..model.arrays import as_floats
from ..model.box import as_box
from ..model.errors import InputError
from ..model.settings import Settings
from ..model.system import System
from .amber.topology import read_amber
from .charmm.topology import read_charmm
from .coordinates import Coordinates, read_coordinates
from .files import Kind, kind_of
from .gromacs.topology import read_gromacs
from .openmm.system import as_mdtraj, with_positions
from .openmm.values import in_md_units
from .openmm.xml_files import apply_force_field, read_serialized
from .topologies import CONSTRAINTS, Source

PathLike = str | os.PathLike[str]
Files = list[tuple[Path, Kind]]

TOPOLOGIES = (Kind.PRMTOP, Kind.TOP, Kind.PSF, Kind.SYSTEM)
STRUCTURES = (Kind.PDB, Kind.MMCIF)
COORDINATES = (Kind.INPCRD, Kind.NETCDF_RESTART, Kind.GRO, Kind.CRD, Kind.STATE)
CHARMM_FILES = (Kind.CHARMM_TOPOLOGY, Kind.CHARMM_PARAMETERS, Kind.CHARMM_STREAM)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the cycle collector, which would walk the readers' many small objects over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def load(
    *files: PathLike,
    forcefield: PathLike | Sequence[PathLike] | None = None,
    box: ArrayLike | None = None,
    include_dir: PathLike | None = None,
    constraints: str | None = None,
) -> System:
    """Return the System that a topology and its coordinates describe. docs/files.md lists the formats.

    Args:
        files: In any order: an Amber prmtop, a GROMACS top, a CHARMM psf with its parameter files, or a
            serialized OpenMM System; and coordinates, if wanted. Or a PDB or mmCIF file, with ``forcefield``.
        forcefield: Force-field XML files, by path or by the name under which OpenMM ships them.
        box: Three lengths or three row vectors, in nm, in place of the files' box.
        include_dir: A further folder in which to look for the files that a GROMACS topology includes.
        constraints: Which bonds are held at their length: "none", "h-bonds" (the default) or "all-bonds".
            Water is rigid under all three. A serialized OpenMM System has its own, and takes none of them.
    """
    if constraints is not None and (not isinstance(constraints, str) or constraints not in CONSTRAINTS):
        raise InputError(f"constraints is {constraints!r}; give one of {', '.join(map(repr, CONSTRAINTS))}")
    given = _identify(files)
    if isinstance(forcefield, str | os.PathLike):
        forcefield = [forcefield]
    force_fields = [os.fspath(name) for name in forcefield or []]
    force_fields += [str(path) for path, _ in _of_kind(given, Kind.FORCE_FIELD)]
    topology = _at_most_one(_of_kind(given, *TOPOLOGIES), "topology")
    structure = _at_most_one(_of_kind(given, *STRUCTURES), "structure")
    coordinate_file = _at_most_one(_of_kind(given, *COORDINATES), "set of coordinates")
    charmm_files = _of_kind(given, *CHARMM_FILES)
    if charmm_files and not _of_kind(given, Kind.PSF):
        raise InputError(f"{charmm_files[0][0]} holds {charmm_files[0][1].value}; give the psf as well")
    if topology and force_fields:
        raise InputError(f"{topology[0]} has its own parameters; leave out the force field {force_fields[0]}")
    if topology and topology[1] is Kind.SYSTEM and constraints is not None:
        raise InputError(f"{topology[0]} has its own constraints; leave out constraints={constraints!r}")
    constraints = constraints or DEFAULT_CONSTRAINTS

    with_coordinates = filter(None, [structure, coordinate_file])
    contents = {path: read_coordinates(path, kind) for path, kind in with_coordinates}
    atom_names = contents[structure[0]].topology if structure else None
    if topology:
        origin, source = topology[0], _read_topology(*topology, charmm_files, include_dir, constraints)
    elif structure:
        origin, source = structure[0], apply_force_field(structure[0], atom_names, force_fields, constraints)
    else:
        raise InputError(
            f"there is no topology among {', '.join(str(path) for path, _ in given)}; give a prmtop, top, "
            "psf or OpenMM System, or a PDB or mmCIF file with a force field"
        )
    for path, coordinates in contents.items():
        if len(coordinates.positions) != len(source.system.particles):
            raise InputError(
                f"{path} has {len(coordinates.positions)} atoms but {origin} has "
                f"{len(source.system.particles)}; give files of the same system"
            )
    system = source.system
    if system.topology is None:
        system = replace(system, topology=as_mdtraj(atom_names, len(system.particles)))
    return _with_coordinates(system, source, list(contents.values())[::-1], box)


DEFAULT_CONSTRAINTS = "h-bonds"


def topology_file(files: Sequence[PathLike]) -> Path:
    """Return the file that defines the system's atoms, among files that have already loaded."""
    given = _identify(files)
    return (_of_kind(given, *TOPOLOGIES) or _of_kind(given, *STRUCTURES))[0][0]


def _identify(files: Sequence[PathLike]) -> Files:
    if not files:
        raise InputError("no files were given; give a topology and its coordinates")
    for file in files:
        if not isinstance(file, str | os.PathLike):
            raise InputError(f"files must be paths, each an argument of its own, not a {type(file).__name__}")
    given = [(path, kind_of(path)) for path in dict.fromkeys(map(Path, files))]
    for path, _ in _of_kind(given, Kind.TRAJECTORY):
        raise InputError(
            f"{path} is a trajectory; give it to nbocl rerun with -t, or read it with mdtraj and pass each "
            "frame to Nonbonded.compute"
        )
    return given


def _of_kind(files: Files, *kinds: Kind) -> Files:
    return [(path, kind) for path, kind in files if kind in kinds]


def _at_most_one(files: Files, what: str) -> tuple[Path, Kind] | None:
    if len(files) > 1:
        raise InputError(f"{files[0][0]} and {files[1][0]} each hold a {what}; give only one of them")
    return files[0] if files else None


def _read_topology(
    path: Path, kind: Kind, charmm_files: Files, include_dir: PathLike | None, constraints: str
) -> Source:
    if kind is Kind.PRMTOP:
        return read_amber(path, constraints)
    if kind is Kind.TOP:
        return read_gromacs(path, None if include_dir is None else Path(include_dir), constraints)
    if kind is Kind.PSF:
        return read_charmm(path, charmm_files, constraints)
    return read_serialized(path)


def _with_coordinates(
    system: System, source: Source, contents: list[Coordinates], box: ArrayLike | None
) -> System:
    """Add the box, the settings that suit it, and the positions and velocities of ``contents[0]``."""
    if box is not None:
        system = replace(system, box=as_box(in_md_units(box)))
    elif source.usual_settings is not None or system.box is not None:
        boxes = [*(coordinates.box for coordinates in contents), source.box, system.box]
        system = replace(system, box=next((vectors for vectors in boxes if vectors is not None), None))
    if source.usual_settings is not None:
        isolated = source.isolated and system.box is None
        system = replace(system, settings=Settings(cutoff=None) if isolated else source.usual_settings)
    if not contents:
        return system
    first = contents[0]
    if first.velocities is not None:
        system = replace(system, velocities=as_floats(first.velocities, "velocities", first.positions.shape))
    return with_positions(system, first.positions)
