"""nbocl rerun."""

import itertools
import math
import sys
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ..engine.bonded import BONDED_TERMS
from ..io.files import Kind, kind_of
from ..io.loading import topology_file
from ..io.read_ahead import read_ahead
from ..io.tables import FrameArray, Records, check_outputs, write_row
from ..io.trajectory import Frame, Trajectory
from ..model.arrays import Floats
from ..model.errors import ClashError, InputError
from ..model.result import TERMS
from ..model.system import System
from ..nonbonded import Nonbonded
from .options import Device, SystemOptions, describe_settings, expand_options
from .progress import progress_bar

VIRIAL_COLUMNS = tuple(f"virial_{row}{column}" for row in "xyz" for column in "xyz")
MOST_WARNINGS = 5


@dataclass(frozen=True)
class Score:
    """A frame's numbers, in the order of the columns, and its forces; all NaN if it has a ``problem``."""

    numbers: list[float]
    forces: Floats
    status: str = "ok"
    problem: str | None = None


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
    device: Device = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite outputs that exist.")] = False,
) -> None:
    """Compute the nonbonded energy of each frame of a trajectory, or of one set of coordinates.

    Writes a row a frame: its number, time (ps), each term and their total (kJ/mol), and a status.

    Example: nbocl rerun system.prmtop -t run.nc -o energies.csv
    """
    files, trajectory = _separate(files, trajectory)
    if forces is not None and forces.suffix.lower() != ".npy":
        raise InputError(f"--forces writes a numpy array; give {forces} a name that ends in .npy")
    inputs = [*files, *filter(None, [trajectory]), *map(Path, options.forcefield or [])]
    outputs = list(filter(None, [output, forces]))
    check_outputs(outputs, inputs, force)
    system = options.load(files)
    terms = (*TERMS, *BONDED_TERMS * bonded)
    wants_forces = forces is not None or virial
    if wants_forces:
        system._sites.require_complete()
    elif system._sites.unsupported:
        _warn(f"{', '.join(system._sites.unsupported)}: such sites are scored where the coordinates put them")
    source = None
    if trajectory is not None:
        source = Trajectory(trajectory, len(system.particles), topology_file(files), stride, system.box)
    origin = trajectory or " with ".join(map(str, files))
    messages = sys.stderr if output is None else sys.stdout

    with ExitStack() as stack:
        frames = stack.enter_context(closing(read_ahead(_prepared(system, source, options, origin))))
        first = next(frames)
        nonbonded = stack.enter_context(Nonbonded(system.particles, system.settings, device=device))
        if bonded:
            nonbonded._add_bonded(system._bonded)
        print(f"Device:   {nonbonded.device}", file=messages)
        print(f"System:   {len(system.particles)} atoms, {_describe_box(first.box)}", file=messages)
        print(f"Settings: {describe_settings(nonbonded.settings_for(first.box))}", file=messages, flush=True)
        progress = stack.enter_context(progress_bar(output is not None or not sys.stdout.isatty()))
        task = progress.add_task("Frames", total=source.count if source else 1)
        table, array, rows, flagged = None, None, 0, 0
        for frame in itertools.chain([first], frames):
            score = _score(nonbonded, system, frame, terms, virial, wants_forces)
            if rows == 0:  # only now, so that a run that cannot start leaves old outputs alone
                table = stack.enter_context(Records(output, force)) if output else None
                array = stack.enter_context(FrameArray(forces, force, score.forces.shape)) if forces else None
                write_row(table, ["frame", "time", *terms, "total", *VIRIAL_COLUMNS * virial, "status"])
            if array is not None:
                array.add(score.forces)
            write_row(table, [frame.number, frame.time, *score.numbers, score.status])
            rows, flagged = rows + 1, flagged + (score.problem is not None)
            if score.problem is not None and flagged <= MOST_WARNINGS:
                _warn(f"frame {frame.number}: {score.problem}")
            progress.advance(task)

    if source is not None and source.cut:
        _warn(f"{trajectory} is cut off in its last frame; the whole frames before it were scored")
    if flagged == rows:
        raise InputError(f"no frame of {origin} could be scored; repair or minimise the coordinates")
    if flagged:
        _warn(f"{flagged} of {rows} frames could not be scored; the status column marks them")
    if output is not None:
        print(f"Wrote {rows} frame{'s' * (rows != 1)} to {' and '.join(map(str, outputs))}")


def _separate(files: list[Path], trajectory: Path | None) -> tuple[list[Path], Path | None]:
    """Let a trajectory stand among the other files, without -t."""
    listed = [path for path in files if kind_of(path) is Kind.TRAJECTORY]
    every = [*filter(None, [trajectory]), *listed]
    if len(every) > 1:
        raise InputError(f"{every[0]} and {every[1]} are both trajectories; score one at a time")
    return [path for path in files if path not in listed], every[0] if every else None


def _prepared(
    system: System, source: Trajectory | None, options: SystemOptions, origin: object
) -> Generator[Frame, None, None]:
    """Yield each frame with the box in which to score it, and with its virtual sites placed."""
    if source is None and system.positions is None:
        raise InputError(
            f"there are no coordinates in {origin}; give a coordinate file, or -t and a trajectory"
        )
    for frame in source or [Frame(0, math.nan, np.asarray(system.positions), system.box)]:
        where = f"frame {frame.number} of {origin}" if frame.number else origin
        frame = frame._replace(box=options.box_for(system, frame.box, where))
        if len(system._sites.indices) and np.isfinite(frame.positions).all():
            frame = frame._replace(positions=frame.positions.astype(np.float64))
            system._sites.place(frame.positions, frame.box)
        yield frame


def _score(
    nonbonded: Nonbonded,
    system: System,
    frame: Frame,
    terms: tuple[str, ...],
    virial: bool,
    wants_forces: bool,
) -> Score:
    def failure(status: str, problem: str) -> Score:
        numbers = [math.nan] * (len(terms) + 1 + len(VIRIAL_COLUMNS) * virial)
        return Score(numbers, np.full(frame.positions.shape, np.nan), status, problem)

    if not np.isfinite(frame.positions).all():
        atom = np.argwhere(~np.isfinite(frame.positions))[0, 0]
        return failure("not-finite", f"atom {atom} is at {frame.positions[atom].tolist()}")
    try:
        result = nonbonded.compute(frame.positions, frame.box, virial=virial)
    except ClashError as error:
        return failure("clash", str(error))
    except InputError as error:
        raise InputError(f"frame {frame.number}: {error}") from error
    assert result.terms is not None and result.energy is not None
    forces = result.forces
    if wants_forces and len(system._sites.indices):
        forces = system.pass_site_forces(forces, frame.positions, frame.box, result.virial)
    elements = [] if result.virial is None else result.virial.ravel().tolist()
    return Score([*(float(result.terms[name]) for name in terms), float(result.energy), *elements], forces)


def _describe_box(box: Floats | None) -> str:
    if box is None:
        return "no box"
    return f"box edges {' x '.join(f'{length:.4f}' for length in np.linalg.norm(box, axis=1))} nm"


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
