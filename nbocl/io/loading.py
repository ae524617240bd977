"""nbocl.load: from a user's files, in any order, to a System."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..model import Floats, Settings, as_floats
from ..model.box import as_box
from ..model.digest import atoms_digest, digest_of, files_digest
from ..model.errors import InputError, explains_shortage
from ..model.molecules import Molecules
from ..model.system import Moving, Origin, Reading, System
from .amber.topology import read_amber
from .cells import OPENMM_DEFAULT_BOX
from .charmm.topology import read_charmm
from .checkpoint_state import StoredState, read_stored_states
from .coordinates import Coordinates, read_coordinates
from .files import Kind
from .gromacs.defines import as_defines
from .gromacs.index import read_index
from .gromacs.mdp import Mdp, force_settings, read_mdp
from .gromacs.topology import read_gromacs
from .input_files import STRUCTURES, File, InputFiles, PathLike, sort_files
from .loaded import Loaded, scaling_in
from .openmm.force_fields import apply_force_field, included_files
from .openmm.serialized import read_serialized
from .openmm.system import as_mdtraj, with_positions
from .other_box import beside, gathered_if_scattered, whole_if_split
from .residues import renumbered
from .restraints import ReferenceState, with_anchored
from .selection import missing_from
from .topologies import CONSTRAINTS, Rigidity, Source

DEFAULT_CONSTRAINTS = "h-bonds"
CHECKED_EARLY = 200_000  # atoms; a smaller system is built first, for a message that says which are missing


def load(
    *files: PathLike,
    forcefield: PathLike | Sequence[PathLike] | None = None,
    box: ArrayLike | None = None,
    include_dir: PathLike | None = None,
    constraints: str | None = None,
    define: str | Sequence[str] | None = None,
    reference: PathLike | None = None,
    rigid_water: bool = True,
) -> System:
    """Read a topology and its coordinates, and return a :class:`System`. docs/files.md lists the formats.

    Args:
        files: The paths, in any order. The topology is an Amber prmtop, a GROMACS top, a CHARMM psf with its
            parameter files, or a serialised OpenMM System, and coordinates or a checkpoint may be added.
            Alternatively, give a PDB or mmCIF file together with ``forcefield``. An mdp file among the paths
            supplies the settings, the constraints and the defines.
        forcefield: One or more force-field XML files, by path or by the name under which OpenMM ships them.
        box: Three lengths or three row vectors in nm, to replace the box in the files.
        include_dir: An extra folder to search for the files that a GROMACS topology includes.
        constraints: Which bonds to constrain: ``"none"``, ``"h-bonds"`` (the default) or ``"all-bonds"``.
            Rigid water stays rigid with any of these. Omit this argument for a serialised OpenMM System,
            which has its own constraints.
        define: Macros for a GROMACS topology, each as ``NAME`` or ``NAME=VALUE``. They are added to the mdp
            file's defines. An empty list turns the mdp file's defines off.
        reference: A coordinate file or a checkpoint with the reference positions for the topology's position
            restraints. The default is the system's own positions.
        rigid_water: Whether water is rigid. If false, water can bend, and ``constraints`` treats its bonds
            like any others.
    """
    given = sort_files(files, forcefield, reference)
    loaded = read_inputs(given, box, include_dir, constraints, define, rigid_water=rigid_water)
    loaded.refuse_unused()
    for note in loaded.notes:
        warnings.warn(note, stacklevel=2)
    return loaded.system


def check_constraints(choice: object) -> None:
    if not isinstance(choice, str) or choice not in CONSTRAINTS:
        raise InputError(f"constraints is {choice!r}; give one of {', '.join(map(repr, CONSTRAINTS))}")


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


@explains_shortage
@_without_garbage_collection()
def read_inputs(
    files: InputFiles,
    box: ArrayLike | None,
    include_dir: PathLike | None,
    constraints: str | None,
    define: str | Sequence[str] | None,
    replicas: int = 1,
    keeps_box: bool = True,
    rigid_water: bool = True,
) -> Loaded:
    """Read a system's files, as :func:`load` does.

    Args:
        replicas: A checkpoint may hold one replica, or this many.
        keeps_box: False if the caller is going to take the box away.
    """
    if constraints is not None:
        check_constraints(constraints)
    if not isinstance(rigid_water, bool):
        raise InputError(f"rigid_water is {rigid_water!r}; give True or False")
    origin, kind = files.topology
    if kind is Kind.SYSTEM and (constraints is not None or not rigid_water):
        choice = f"constraints={constraints!r}" if constraints else "rigid_water=False"
        raise InputError(f"{origin} has its own constraints; leave out {choice}")
    if kind is Kind.SYSTEM and files.mdp:
        raise InputError(f"{origin} has its own settings and constraints; leave out {files.mdp}")
    given_box = None if box is None else as_box(box)
    macros = () if define is None else as_defines(define)
    folders = [] if include_dir is None else [Path(include_dir)]
    mdp = read_mdp(files.mdp) if files.mdp else None
    if mdp is not None:
        force_settings(mdp, None)  # so that a refusal need not wait for the topology
        constraints, folders = constraints or mdp.constraints(), folders + mdp.include_dirs()
        if define is None or macros:
            macros = as_defines([*mdp.defines(), *macros])
    if macros and kind is not Kind.TOP:
        raise InputError(
            f"{macros[0]} is defined, but only a GROMACS topology has macros, and {origin} is {kind}; "
            "leave the define out. To restrain atoms, use --restrain or System.with_restraints"
        )

    not_checkpoints = [file for file in files.with_coordinates if file.kind is not Kind.CHECKPOINT]
    structures = {file: read_coordinates(*file) for file in not_checkpoints}
    named = [each for file, each in structures.items() if file.kind in STRUCTURES]
    atom_names = named[0].read_topology() if named and (kind is Kind.SYSTEM or kind in STRUCTURES) else None
    values = {name: value for each in structures.values() for name, value in each.parameters.items()}

    def check_size(atoms: int) -> None:
        """Refuse coordinates of another size before a large system is built, which can take minutes."""
        for file, coordinates in structures.items():
            if atoms > CHECKED_EARLY and len(coordinates.positions) != atoms:
                raise _other_size(file.path, len(coordinates.positions), origin, atoms)

    rigidity = Rigidity(constraints or DEFAULT_CONSTRAINTS, rigid_water)
    if kind is Kind.TOP:
        source = read_gromacs(origin, folders, rigidity, macros, check_size)
    elif kind is Kind.PRMTOP:
        source = read_amber(origin, rigidity)
    elif kind is Kind.PSF:
        source = read_charmm(origin, files.charmm_files, rigidity)
    elif kind is Kind.SYSTEM:
        source = read_serialized(origin, values)
    else:
        source = apply_force_field(origin, atom_names, files.force_fields, rigidity)
    parameters = files.force_fields or [str(path.absolute()) for path, _ in files.charmm_files]
    choices = rigidity.bonds, sorted(macros), *["flexible water"] * (not rigid_water)
    digests = Origin(
        files_digest([origin, *parameters, *source.included], choices),
        files_digest([*files.indexes, *included_files(files.force_fields)]),
        atoms_digest(source.system),
    )
    system = replace(source.system, _origin=digests)

    def read(file: File, most: int = 1) -> Sequence[Coordinates]:
        if file.kind is Kind.CHECKPOINT:
            return read_stored_states(file.path, system, origin, most)
        coordinates = structures.get(file) or read_coordinates(*file)
        if len(coordinates.positions) != len(system.particles):
            if file.kind in STRUCTURES and (missing := missing_from(coordinates.topology, system, origin)):
                raise InputError(f"{file.path} {missing}")
            raise _other_size(file.path, len(coordinates.positions), origin, len(system.particles))
        is_placeholder = source.isolated and _has_default_box(file, coordinates)
        return [replace(coordinates, box=None) if is_placeholder else coordinates]

    states = [read(file, replicas) for file in files.with_coordinates]
    contents = [each[0] for each in states]
    if system.topology is None:
        system = replace(system, topology=as_mdtraj(atom_names, len(system.particles)))
    for coordinates in contents:
        system = replace(system, topology=renumbered(system.topology, coordinates.numbering))
    system = replace(system, box=_box_in_files(source, contents) if given_box is None else given_box)
    system, notes = with_settings(system, source, mdp)
    if given_box is None and source.usual_settings is not None:
        notes += _doubts_of_box(files.with_coordinates, contents, source)

    def in_systems_box(state: Coordinates) -> Coordinates:
        """Return a state whose box, if it is replaced or taken away, no longer matters to its positions."""
        if state.box is None or (given_box is None and keeps_box and system.box is not None):
            return state
        positions = state.positions
        if isinstance(state, StoredState):
            positions = Molecules(system).gathered(positions, state.box)
        elif given_box is not None:
            positions = gathered_if_scattered(system, positions, state.box, given_box)
        else:
            positions = whole_if_split(system, positions, state.box)
        return replace(state, positions=positions, box=system.box)

    starts = []
    if states and len(states[0]) > 1:
        starts = [_with_state(replace(system, box=each.box), each) for each in map(in_systems_box, states[0])]
    reference = None
    if contents:
        system = _with_state(system, in_systems_box(contents[0]))
        assert system.positions is not None
        reference = ReferenceState(system.positions, system.box, isinstance(contents[0], StoredState))
    if files.reference:
        (as_read,) = read(files.reference)
        if (points := in_systems_box(as_read)) is not as_read and contents and as_read.box is not None:
            points = replace(points, positions=beside(system, points.positions, as_read.box))
        is_unwrapped = isinstance(points, StoredState)
        reference = ReferenceState(points.positions, points.box, is_unwrapped).for_box(system.box)
    groups = [group for path in files.indexes for group in read_index(path, len(system.particles))]
    if source.anchored:
        system = with_anchored(system, source.anchored, reference, scaling_in(mdp, system, groups))
    paths = [path.absolute() for path in (*files.paths, *source.included)]
    file_digests = {
        file.path: _digests_of(each) for file, each in zip(files.with_coordinates, states, strict=True)
    }
    reading = Reading(paths, groups, file_digests, constraints, macros, rigid_water, system.positions)
    system = replace(system, _reading=reading)
    return Loaded(system._as_read(), files, source, mdp, reference, notes, starts, states)


def _digests_of(states: Sequence[Coordinates]) -> tuple[str, str | None]:
    """Return a digest of a file's positions and boxes and, if it is a checkpoint, that of its run."""
    return digest_of([(state.positions, state.box) for state in states]), getattr(states[0], "run", None)


def _other_size(path: Path, count: int, origin: Path, atoms: int) -> InputError:
    return InputError(f"{path} has {count} atoms but {origin} has {atoms}; give files of the same system")


def _box_in_files(source: Source, contents: list[Coordinates]) -> Floats | None:
    if source.usual_settings is None and source.system.box is None:  # its forces are not periodic
        return None
    boxes = [*(coordinates.box for coordinates in contents), source.box, source.system.box]
    return next((vectors for vectors in boxes if vectors is not None), None)


def _has_default_box(file: File, coordinates: Coordinates) -> bool:
    box = coordinates.box
    return file.kind is Kind.STATE and box is not None and np.array_equal(box, OPENMM_DEFAULT_BOX)


def _doubts_of_box(files: list[File], contents: list[Coordinates], source: Source) -> list[str]:
    """Return a note if the only box in the files may be a State's placeholder."""
    boxed = [(file, each) for file, each in zip(files, contents, strict=True) if each.box is not None]
    if source.box is not None or len(boxed) != 1 or not _has_default_box(*boxed[0]):
        return []
    return [
        f"the box is the 2 nm cube of {boxed[0][0].path}, which OpenMM also writes where there is no box; "
        "for a molecule in vacuum, give --cutoff none"
    ]


def with_settings(system: System, source: Source, mdp: Mdp | None) -> tuple[System, list[str]]:
    """Return the system with the settings that suit its files and its box, and the notes on an mdp's."""
    if mdp is not None:
        settings, notes = force_settings(mdp, system.box)
        # CHARMM's files may state a permittivity.
        if source.usual_settings is not None and "epsilon-r" not in mdp.entries:
            settings = replace(settings, relative_permittivity=source.usual_settings.relative_permittivity)
        return replace(system, settings=settings, box=system.box if mdp.is_periodic() else None), notes
    if source.usual_settings is None:
        return system, []
    isolated = source.isolated and system.box is None
    return replace(system, settings=Settings(cutoff=None) if isolated else source.usual_settings), []


def _with_state(system: System, state: Coordinates) -> System:
    """Add the positions and the velocities. Programs write zeros where they have no velocities."""
    if state.velocities is not None and state.velocities.any():
        velocities = as_floats(state.velocities, "velocities", state.positions.shape)
        moving = Moving(velocities, state.masses) if isinstance(state, StoredState) else None
        system = replace(system, velocities=velocities, _moving=moving)
    return with_positions(system, state.positions)
