"""nbocl rerun."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from ...calculators.nonbonded import Nonbonded
from ...calculators.potential import Potential
from ...engine.force_field import further_energy_names
from ...io.files import Kind, kind_of
from ...io.loading import with_settings
from ...io.trajectories.read_ahead import in_blocks, read_ahead
from ...io.trajectories.reader import Frame, Trajectory
from ...model import Floats, InputError, term_names
from ...model.box import edge_lengths
from ...opencl import choose_device
from ..claims import Claims
from ..job import describe_devices, job
from ..messages import progress_bar, warn
from ..options import Device, Memory, SystemOptions, describe_settings, expand_options
from ..setting_options import in_panel
from .energies import VIRIAL_COLUMNS, Scorer, Scores, frames_to_score
from .group_output import GroupFiles, GroupTables
from .missing_atoms import naming_missing_atoms, note_on_partial_system
from .output import EnergyWriter
from .selections import named_groups

# Frames pass from the reader's thread in blocks, since passing one costs more than a GPU takes to score it.
ATOMS_IN_A_BLOCK, FRAMES_IN_A_BLOCK = 200_000, 64


def _grouping(text: str, metavar: str) -> Any:
    return in_panel("Energies between groups", text, metavar=metavar)


@expand_options
def rerun(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="In any order: a prmtop, a top, a psf with its parameter files, an OpenMM System, or a PDB "
            "or mmCIF file with --forcefield; and coordinates, unless there is a trajectory. An mdp and "
            "ndx files may be among them.",
            show_default=False,
        ),
    ],
    options: SystemOptions,
    trajectory: Annotated[
        Path | None, typer.Option("--trajectory", "-t", help="XTC, TRR, DCD, NetCDF or any mdtraj format.")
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
    stride: Annotated[int, typer.Option(min=1, help="Score every Nth frame.")] = 1,
    group: Annotated[
        list[str] | None,
        _grouping("As in 'ligand=resname LIG', or the name of an index group. Repeatable.", "NAME=SELECTION"),
    ] = None,
    by_residue: Annotated[
        str | None, _grouping("A group for each residue of the selection, by default protein.", "[SELECTION]")
    ] = None,
    mesh: Annotated[
        list[str] | None,
        _grouping("Include PME's reciprocal part for a group; each costs a solve. Repeatable.", "NAME|all"),
    ] = None,
    group_frames: Annotated[
        str | None, _grouping("How to write each frame's energies. Default: csv.", "csv|npy|none")
    ] = None,
    plot: Annotated[
        Path | None,
        _grouping("Draw a heat map and a time series, or --against's bars: .png, .pdf or .svg.", "FILE"),
    ] = None,
    device: Device = None,
    memory: Memory = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite outputs that exist.")] = False,
    against: Annotated[
        str | None,
        _grouping(
            "Write only this group's energies with each of the others. A name or a selection.", "GROUP"
        ),
    ] = None,
) -> None:
    """Compute the nonbonded energy of each frame of a trajectory, or of one set of coordinates.

    Writes a row a frame: its number, time (ps), each term and their total (kJ/mol), and a status.
    With groups, tables of the energies between them are written beside it.
    Under mpiexec the ranks share out the frames.

    Example: nbocl rerun system.prmtop -t run.nc -o energies.csv
    """
    with job(files, trajectory, output, group, by_residue, mesh, against) as ranks, ExitStack() as stack:
        is_root = ranks.rank == 0
        with ranks.agreed():
            files, trajectory = _split_off_trajectory(files, trajectory)
            group_files = None
            if group or by_residue is not None or against is not None:
                group_files = GroupFiles.beside(output, group_frames or "csv", plot)
            else:
                _refuse_without_groups({"--mesh": mesh, "--group-frames": group_frames, "--plot": plot})
            if is_root:
                inputs = options.inputs([*files, *filter(None, [trajectory])])
                if forces is not None and forces.suffix.lower() != ".npy":
                    raise InputError(f"--forces writes a numpy array; give {forces} a name that ends in .npy")
                group_paths = group_files.paths if group_files else []
                stack.enter_context(Claims(inputs, force)).claim([output, forces, *group_paths])
            loaded = options.read(files)
            loaded.refuse_unused()
            system, named = loaded.system, None
            if group_files:
                named = named_groups(loaded, group or [], by_residue, mesh or [], against)
            if forces is not None or virial:
                system._sites.require_complete()
            elif system._sites.unsupported and is_root:
                kinds = ", ".join(system._sites.unsupported)
                warn(f"{kinds}: such sites are scored where the coordinates put them")
            source, origin = None, trajectory or " with ".join(map(str, files))
            if trajectory is not None:
                atoms, step, start = len(system.particles), stride * ranks.size, stride * ranks.rank
                source = Trajectory(trajectory, atoms, loaded.files.topology.path, step, system.box, start)
            blocks: Iterator[list[Frame]] = iter(())
            if source is not None or is_root:
                size = min(ATOMS_IN_A_BLOCK // (len(system.particles) + 1) + 1, FRAMES_IN_A_BLOCK)
                blocks = read_ahead(in_blocks(frames_to_score(system, source, options, origin), size))
                stack.enter_context(closing(blocks))
            with naming_missing_atoms(trajectory, loaded):
                first = list(itertools.islice(blocks, int(is_root)))  # rank 0 reads one early, for its box
        box = ranks.allgather(first[0][0].box if is_root else None)[0]
        with ranks.agreed():
            notes = loaded.notes
            if loaded.mdp is not None and system.box is None:  # its grid follows from a box
                boxed, notes = with_settings(replace(system, box=box), loaded.source, loaded.mdp)
                system = replace(system, settings=options.settings(boxed.settings))
            chosen = choose_device(device, turn=ranks.local_rank)
            calculator: Any = partial(Potential, system) if bonded else partial(Nonbonded, system.particles)
            nonbonded = stack.enter_context(calculator(system.settings, chosen, memory=memory))
        devices = ranks.allgather(nonbonded.device)
        with ranks.agreed():
            if is_root:
                _print_summary(nonbonded, devices, box, notes, sys.stderr if output is None else sys.stdout)
                if trajectory and (note := note_on_partial_system(trajectory, len(system.particles))):
                    warn(note)

        nonbonded_terms = term_names(system.settings)
        terms = (*nonbonded_terms, *further_energy_names(system, nonbonded_terms) * bonded)
        columns = ["frame", "time", *terms, "total", *VIRIAL_COLUMNS * virial, "status"]
        tables = GroupTables(stack, named, group_files, force) if is_root and named and group_files else None
        writer = EnergyWriter(stack, columns, output, forces, force, tables)
        table_on_terminal = output is None and sys.stdout.isatty()
        progress = stack.enter_context(progress_bar(is_root and not table_on_terminal))
        rounds = source.count if source else 1
        task = progress.add_task("Frames", total=rounds and rounds * ranks.size)

        def record(scores: Scores) -> None:
            writer.add(scores)
            progress.advance(task, len(scores.rows))

        scorer = Scorer(nonbonded, system, terms, virial, forces is not None, named.groups if named else None)
        scores: Iterator[Scores] = stack.enter_context(closing(scorer.scores(itertools.chain(first, blocks))))
        if ranks.size > 1:  # the ranks' frames alternate
            scores = itertools.chain.from_iterable(map(Scores.one_by_one, scores))
        ranks.in_turn(scores, record)

    if is_root:
        if source is not None and source.truncated:
            warn(f"{trajectory} is cut off in its last frame; the whole frames before it were scored")
        writer.finish(origin)


def _refuse_without_groups(given: dict[str, object]) -> None:
    for option, value in given.items():
        if value:
            raise InputError(f"{option} has no effect without groups; add --group, --by-residue or --against")


def _print_summary(
    nonbonded: Nonbonded, devices: list[str], box: Floats | None, notes: list[str], messages: TextIO
) -> None:
    """Print the devices, with the number of ranks on each, the system, the settings and the notes."""
    cell = "no box" if box is None else "box edges {:.4f} x {:.4f} x {:.4f} nm".format(*edge_lengths(box))
    print(describe_devices(devices), file=messages)
    print(f"System:   {len(nonbonded.particles)} atoms, {cell}", file=messages)
    print(f"Settings: {describe_settings(nonbonded.settings_for(box))}", file=messages, flush=True)
    for note in notes:
        print(f"Note:     {note}", file=messages, flush=True)


def _split_off_trajectory(files: list[Path], trajectory: Path | None) -> tuple[list[Path], Path | None]:
    """Return the other files and the trajectory, which may have been given among them without -t."""
    listed = [path for path in files if kind_of(path) is Kind.TRAJECTORY]
    every = [*filter(None, [trajectory]), *listed]
    if len(every) > 1:
        raise InputError(f"{every[0]} and {every[1]} are both trajectories; score one at a time")
    return [path for path in files if path not in listed], every[0] if every else None
