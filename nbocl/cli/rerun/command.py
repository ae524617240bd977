"""nbocl rerun."""

import itertools
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, TextIO

import numpy as np
import typer

from ...engine.bonded import BONDED_TERMS
from ...io.files import Kind, kind_of
from ...io.loading import topology_file
from ...io.tables import check_outputs
from ...io.trajectories.read_ahead import read_ahead
from ...io.trajectories.reader import Frame, Trajectory
from ...model.arrays import Floats
from ...model.errors import Error, InputError
from ...model.result import TERMS
from ...nonbonded import Nonbonded
from ...opencl.devices import choose_device
from ...parallel.ranks import launched
from ..options import Device, Memory, SystemOptions, describe_settings, expand_options
from ..progress import progress_bar
from .energies import VIRIAL_COLUMNS, Score, prepared, score_of
from .group_output import GroupFiles, GroupTables
from .output import Ledger, warn
from .selections import named_groups


def _grouping(text: str, metavar: str) -> Any:
    return typer.Option(
        help=text, metavar=metavar, rich_help_panel="Energies between groups", show_default=False
    )


@expand_options
def rerun(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="In any order: a prmtop, a top, a psf with its parameter files, an OpenMM System, or a PDB "
            "or mmCIF file with --forcefield; and coordinates, unless there is a trajectory.",
            show_default=False,
        ),
    ],
    options: SystemOptions,
    trajectory: Annotated[
        Path | None,
        typer.Option(
            "--trajectory", "-t", help="XTC, TRR, DCD, NetCDF or any other format that mdtraj reads."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The CSV file to write. Default: standard output.")
    ] = None,
    forces: Annotated[
        Path | None, typer.Option(help="Also write the forces, as a .npy array of frames x atoms x 3.")
    ] = None,
    virial: Annotated[bool, typer.Option("--virial", help="Add the nine elements of the virial.")] = False,
    bonded: Annotated[
        bool, typer.Option("--bonded", help="Add the bonded terms, so that total is the potential energy.")
    ] = False,
    stride: Annotated[int, typer.Option(min=1, help="Score every this many frames.")] = 1,
    group: Annotated[
        list[str] | None,
        _grouping(
            "A group, by an mdtraj selection, as in 'ligand=resname LIG'. Repeatable.", "NAME=SELECTION"
        ),
    ] = None,
    by_residue: Annotated[
        str | None, _grouping("A group for each residue of the selection, by default protein.", "[SELECTION]")
    ] = None,
    mesh: Annotated[
        list[str] | None,
        _grouping(
            "Include PME's mesh part for this group, or for all, at a solve each. Repeatable.", "NAME|all"
        ),
    ] = None,
    group_frames: Annotated[
        str | None, _grouping("How to write each frame's energies. Default: csv.", "csv|npy|none")
    ] = None,
    plot: Annotated[
        Path | None, _grouping("Draw a heat map and a time series, as .png, .pdf or .svg.", "FILE")
    ] = None,
    device: Device = None,
    memory: Memory = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite outputs that exist.")] = False,
) -> None:
    """Compute the nonbonded energy of each frame of a trajectory, or of one set of coordinates.

    Writes a row a frame: its number, time (ps), each term and their total (kJ/mol), and a status.
    With groups, tables of the energies between them are written beside it.
    Under mpiexec the ranks share out the frames.

    Example: nbocl rerun system.prmtop -t run.nc -o energies.csv
    """
    ranks = launched()
    leading = ranks.rank == 0
    with ExitStack() as stack:
        if not leading:
            stack.enter_context(_quietly())
        task_given = files, trajectory, output, group, by_residue, mesh
        if any(each != task_given for each in ranks.everyones(task_given)):
            raise InputError(
                "the ranks were given different files or groups; give all the same, or run them without MPI"
            )
        with ranks.agreed():
            files, trajectory = _separate(files, trajectory)
            group_files = None
            if group or by_residue is not None:
                group_files = GroupFiles.beside(output, group_frames or "csv", plot)
            else:
                _refuse_without_groups({"--mesh": mesh, "--group-frames": group_frames, "--plot": plot})
            if leading:
                inputs = [*files, *filter(None, [trajectory]), *map(Path, options.forcefield or [])]
                _check_outputs(output, forces, group_files, inputs, force)
            system = options.load(files)
            named = named_groups(system, group or [], by_residue, mesh or []) if group_files else None
            if forces is not None or virial:
                system._sites.require_complete()
            elif system._sites.unsupported and leading:
                kinds = ", ".join(system._sites.unsupported)
                warn(f"{kinds}: such sites are scored where the coordinates put them")
            source, origin = None, trajectory or " with ".join(map(str, files))
            if trajectory is not None:
                atoms, step, start = len(system.particles), stride * ranks.size, stride * ranks.rank
                source = Trajectory(trajectory, atoms, topology_file(files), step, system.box, start)
            frames: Iterator[Frame] = iter(())
            if source is not None or leading:
                frames = stack.enter_context(closing(read_ahead(prepared(system, source, options, origin))))
            first = list(itertools.islice(frames, int(leading)))
            chosen = choose_device(device, turn=ranks.local_rank)
            nonbonded = stack.enter_context(
                Nonbonded(system.particles, system.settings, chosen, memory=memory)
            )
            if bonded:
                nonbonded._add_bonded(system._bonded)
        devices = Counter(ranks.everyones(nonbonded.device))
        with ranks.agreed():
            if leading:
                _introduce(nonbonded, devices, first[0].box, sys.stderr if output is None else sys.stdout)

        terms = (*TERMS, *BONDED_TERMS * bonded)
        columns = ["frame", "time", *terms, "total", *VIRIAL_COLUMNS * virial, "status"]
        tables = GroupTables(stack, named, group_files, force) if leading and named and group_files else None
        ledger = Ledger(stack, columns, output, forces, force, tables)
        progress = stack.enter_context(
            progress_bar(leading and (output is not None or not sys.stdout.isatty()))
        )
        rounds = source.count if source else 1
        task = progress.add_task("Frames", total=rounds and rounds * ranks.size)

        def record(score: Score) -> None:
            ledger.add(score)
            progress.advance(task)

        scores = (
            score_of(
                nonbonded, system, frame, terms, virial, forces is not None, named.groups if named else None
            )
            for frame in itertools.chain(first, frames)
        )
        ranks.in_turn(scores, record)

    if leading:
        if source is not None and source.cut:
            warn(f"{trajectory} is cut off in its last frame; the whole frames before it were scored")
        ledger.sum_up(origin)


@contextmanager
def _quietly() -> Iterator[None]:
    """Leave warnings and errors to the first rank, which has them too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Error, OSError) as error:
        raise typer.Exit(1) from error


def _refuse_without_groups(given: dict[str, object]) -> None:
    for option, value in given.items():
        if value:
            raise InputError(f"{option} has no effect without groups; add --group or --by-residue")


def _check_outputs(
    output: Path | None, forces: Path | None, groups: GroupFiles | None, inputs: list[Path], overwrite: bool
) -> None:
    if forces is not None and forces.suffix.lower() != ".npy":
        raise InputError(f"--forces writes a numpy array; give {forces} a name that ends in .npy")
    check_outputs([*filter(None, [output, forces]), *(groups.paths if groups else [])], inputs, overwrite)


def _introduce(nonbonded: Nonbonded, devices: Counter[str], box: Floats | None, messages: TextIO) -> None:
    """Print the devices, with the number of ranks on each, the system and the settings."""
    for name, ranks in devices.items():
        users = f", {ranks} rank{'s' * (ranks != 1)}" if devices.total() > 1 else ""
        print(f"Device:   {name}{users}", file=messages)
    print(f"System:   {len(nonbonded.particles)} atoms, {_describe_box(box)}", file=messages)
    print(f"Settings: {describe_settings(nonbonded.settings_for(box))}", file=messages, flush=True)


def _separate(files: list[Path], trajectory: Path | None) -> tuple[list[Path], Path | None]:
    """Let a trajectory stand among the other files, without -t."""
    listed = [path for path in files if kind_of(path) is Kind.TRAJECTORY]
    every = [*filter(None, [trajectory]), *listed]
    if len(every) > 1:
        raise InputError(f"{every[0]} and {every[1]} are both trajectories; score one at a time")
    return [path for path in files if path not in listed], every[0] if every else None


def _describe_box(box: Floats | None) -> str:
    if box is None:
        return "no box"
    return f"box edges {' x '.join(f'{length:.4f}' for length in np.linalg.norm(box, axis=1))} nm"
