"""``nbocl.rerun``: from the claims on its files to its table."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from numpy.typing import NDArray

from ...calculators.nonbonded import Nonbonded
from ...calculators.potential import Potential
from ...engine.force_field import further_energy_names
from ...io.files import Kind, kind_of
from ...io.input_files import PathLike
from ...io.loaded import Loaded, Selection
from ...io.loading import with_settings
from ...model import Floats, InputError, System, term_names
from ...model.arrays import as_count, as_switch
from ...model.box import edge_lengths
from ...opencl import Device, choose_device
from ..claims import Claims
from ..inputs import Inputs, SystemOrFiles, as_path, given_options, in_callers_terms
from ..job import describe_devices, job
from ..messages import note, say, warn
from ..settings import describe_settings
from .energies import VIRIAL_COLUMNS, Scorer
from .frames import Frames
from .group_output import GroupFiles, GroupTables
from .missing_atoms import note_on_partial_system
from .output import EnergyWriter, KeptTable
from .selections import Named, named_groups


def rerun(
    system: SystemOrFiles,
    trajectory: PathLike | None = None,
    *,
    output: PathLike | TextIO | None = None,
    forces: PathLike | None = None,
    virial: bool = False,
    bonded: bool = False,
    stride: int = 1,
    group: Named = (),
    by_residue: Selection | bool | None = None,
    against: str | None = None,
    mesh: str | Sequence[str] = (),
    group_frames: str | None = None,
    plot: PathLike | None = None,
    force: bool = False,
    keep_table: bool = True,
    device: Device | int | str | None = None,
    memory: str | None = None,
    comm: Any = None,
    **options: Any,
) -> dict[str, NDArray]:
    """Compute the nonbonded energy of each frame of a trajectory, as the command ``nbocl rerun`` does.

    Args:
        system: A :class:`System`, or a list of the files that the command takes.
        trajectory: The file of the frames. Without one, the system's own positions are scored.
        output: A ``.csv`` file or an open text file, to which each row is written as it is computed.
        forces: A ``.npy`` file for frames × atoms × 3 forces.
        virial: Whether to add the nine elements of the virial.
        bonded: Whether to add the bonded and custom terms, so that ``total`` is the potential energy.
        stride: The number of frames from one that is scored to the next.
        group: Selections by their names. The energies between groups are written beside ``output``.
        by_residue: A selection, of which each residue becomes a group. True stands for ``"protein"``.
        against: The one group whose energies with the others are wanted: its name, or a selection.
        mesh: The groups whose energies include PME's reciprocal part, or ``"all"``.
        group_frames: How to write each frame's energies between groups: ``"csv"``, ``"npy"`` or ``"none"``.
        plot: A ``.png``, ``.pdf`` or ``.svg`` file in which to draw the groups' energies.
        force: Whether to overwrite outputs that exist.
        keep_table: If False, the result is empty, and memory does not grow with the frames.
        device: The device, as for :class:`Nonbonded`.
        memory: The memory mode, as for :class:`Nonbonded`.
        comm: An mpi4py communicator, whose ranks share the frames. Each gets the whole table.
        options: The options that change the system, as in ``cutoff=1.2``; see docs/workflows.md.

    Returns:
        An array for each column by its name: ``frame``, ``time`` in ps, each term and their ``total`` in
        kJ/mol, and ``status``, which is ``"ok"`` or says why a frame's numbers are NaN.
    """
    with in_callers_terms(system), ExitStack() as stack:
        inputs, stride = Inputs(system, given_options(options, ())), as_count(stride, "--stride", 1)
        stream: Any = output if hasattr(output, "write") else None
        table_path, forces_path = None if stream else as_path(output, "output"), as_path(forces, "forces")
        group = [group] if isinstance(group, str) else group
        mesh = [mesh] if isinstance(mesh, str) else mesh or []
        by_residue = "protein" if by_residue is True else None if by_residue is False else by_residue
        virial, bonded = as_switch(virial, "--virial"), as_switch(bonded, "--bonded")
        arguments = inputs.files, trajectory, table_path, str((group, by_residue)), mesh, against
        ranks = stack.enter_context(job(comm, *arguments))
        is_first = ranks.rank == 0
        with ranks.agreed():
            path = _split_off_trajectory(inputs, as_path(trajectory, "trajectory"))
            has_groups = bool(group) or by_residue is not None or against is not None
            group_files = _group_files(has_groups, table_path, mesh, group_frames, as_path(plot, "plot"))
            if forces_path is not None and forces_path.suffix.lower() != ".npy":
                raise InputError(f"--forces writes a numpy array; give {forces} a name that ends in .npy")
            if is_first:
                claims = stack.enter_context(Claims([*inputs.paths, *filter(None, [path])], force))
                claims.claim([table_path, forces_path, *(group_files.paths if group_files else [])])
            loaded = inputs.load()
            named = named_groups(loaded, group, by_residue, mesh, against) if has_groups else None
            _check_sites(loaded.system, needs_forces=forces is not None or virial)
            frames = Frames(stack, inputs, loaded, path, stride, ranks)
        box = ranks.allgather(frames.first_box)[0]
        with ranks.agreed():
            ready, notes = _for_box(inputs, loaded, box)
            make: Any = partial(Potential, ready) if bonded else partial(Nonbonded, ready.particles)
            chosen = choose_device(device, turn=ranks.local_rank)
            calculator = stack.enter_context(make(ready.settings, chosen, memory=memory))
        devices = ranks.allgather(calculator.device)
        ranks.on_first(lambda: _announce(calculator, devices, box, notes, path))

        terms = term_names(ready.settings)
        terms = (*terms, *further_energy_names(ready, terms) * bonded)
        columns = ["frame", "time", *terms, "total", *VIRIAL_COLUMNS * virial, "status"]
        tables = GroupTables(stack, named, group_files, force) if is_first and named and group_files else None
        writer = EnergyWriter(stack, columns, table_path or stream, forces_path, force, tables)
        kept = KeptTable(columns)
        scorer = Scorer(calculator, ready, terms, virial, forces is not None, named.groups if named else None)
        shows_rows = stream is not None and stream.isatty()
        frames.score(scorer, [writer.add, kept.add] if keep_table else [writer.add], not shows_rows)
        ranks.on_first(lambda: writer.finish(frames.origin))
        return ranks.on_first(kept.by_column) if keep_table else {}


def _split_off_trajectory(inputs: Inputs, trajectory: Path | None) -> Path | None:
    """Return the trajectory, which is taken out of the files if it was given among them."""
    listed = [path for path in inputs.files if kind_of(path) is Kind.TRAJECTORY]
    every = [*filter(None, [trajectory]), *listed]
    if len(every) > 1:
        raise InputError(f"{every[0]} and {every[1]} are both trajectories; score one at a time")
    inputs.files = [path for path in inputs.files if path not in listed]
    return every[0] if every else None


def _group_files(
    has_groups: bool, output: Path | None, mesh: Sequence[str], frame_format: str | None, plot: Path | None
) -> GroupFiles | None:
    if has_groups:
        return GroupFiles.beside(output, frame_format or "csv", plot)
    for option, value in {"--mesh": mesh, "--group-frames": frame_format, "--plot": plot}.items():
        if value:
            raise InputError(f"{option} has no effect without groups; add --group, --by-residue or --against")
    return None


def _check_sites(system: System, needs_forces: bool) -> None:
    if needs_forces:
        system._sites.require_complete()
    elif system._sites.unsupported:
        warn(f"{', '.join(system._sites.unsupported)}: such sites are scored where the coordinates put them")


def _for_box(inputs: Inputs, loaded: Loaded, box: Floats | None) -> tuple[System, list[str]]:
    """Return the system and the notes on its files. An mdp's grid follows from the first frame's box."""
    if loaded.mdp is None or loaded.system.box is not None:
        return loaded.system, loaded.notes
    boxed, notes = with_settings(replace(loaded.system, box=box), loaded.source, loaded.mdp)
    return replace(loaded.system, settings=inputs.settings(boxed.settings)), notes


def _announce(
    calculator: Nonbonded, devices: list[str], box: Floats | None, notes: list[str], trajectory: Path | None
) -> None:
    """Say what is to be scored, for the user to check."""
    cell = "no box" if box is None else "box edges {:.4f} x {:.4f} x {:.4f} nm".format(*edge_lengths(box))
    say(describe_devices(devices))
    say(f"System:   {len(calculator.particles)} atoms, {cell}")
    say(f"Settings: {describe_settings(calculator.settings_for(box))}")
    for text in notes:
        note(text)
    if trajectory and (lack := note_on_partial_system(trajectory, len(calculator.particles))):
        warn(lack)
