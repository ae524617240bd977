"""nbocl rerun."""

import itertools
import math
import sys
import warnings
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TextIO

import numpy as np
import typer
from numpy.typing import NDArray

from ..engine.bonded import BONDED_TERMS
from ..io.files import Kind, kind_of
from ..io.loading import topology_file
from ..io.read_ahead import read_ahead
from ..io.tables import FrameArray, Records, check_outputs, write_row
from ..io.trajectory import Frame, Trajectory
from ..model.arrays import Floats
from ..model.errors import ClashError, Error, InputError
from ..model.result import TERMS
from ..model.system import System
from ..nonbonded import Nonbonded
from ..opencl.devices import choose_device
from ..parallel.ranks import launched
from .options import Device, Memory, SystemOptions, describe_settings, expand_options
from .progress import progress_bar

VIRIAL_COLUMNS = tuple(f"virial_{row}{column}" for row in "xyz" for column in "xyz")
MOST_WARNINGS = 5


@dataclass(frozen=True)
class Score:
    """A frame's row, and its forces if they are to be written. The numbers are NaN with a ``problem``."""

    row: list[object]
    forces: NDArray | None
    problem: str | None = None


class Ledger:
    """The table and the forces file. They open at the first frame, so a false start leaves old ones alone."""

    def __init__(
        self, stack: ExitStack, columns: list[str], output: Path | None, forces: Path | None, overwrite: bool
    ) -> None:
        self._stack, self._columns, self._overwrite = stack, columns, overwrite
        self._output, self._forces = output, forces
        self._table: Records | None = None
        self._array: FrameArray | None = None
        self._rows = self._flagged = 0

    def add(self, score: Score) -> None:
        """Write a frame, and warn of the first few that have a problem."""
        if self._rows == 0:
            if self._output is not None:
                self._table = self._stack.enter_context(Records(self._output, self._overwrite))
            if self._forces is not None and score.forces is not None:
                array = FrameArray(self._forces, self._overwrite, score.forces.shape)
                self._array = self._stack.enter_context(array)
            write_row(self._table, self._columns)
        if self._array is not None and score.forces is not None:
            self._array.add(score.forces)
        write_row(self._table, score.row)
        self._rows += 1
        if score.problem is not None:
            self._flagged += 1
            if self._flagged <= MOST_WARNINGS:
                _warn(f"frame {score.row[0]}: {score.problem}")

    def sum_up(self, origin: object) -> None:
        """Say what was written, or raise if no frame was of any use."""
        rows, flagged = self._rows, self._flagged
        if flagged == rows:
            raise InputError(f"no frame of {origin} could be scored; repair or minimise the coordinates")
        if flagged:
            _warn(f"{flagged} of {rows} frames could not be scored; the status column marks them")
        if self._output is not None:
            outputs = " and ".join(str(path) for path in (self._output, self._forces) if path)
            print(f"Wrote {rows} frame{'s' * (rows != 1)} to {outputs}")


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
    memory: Memory = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite outputs that exist.")] = False,
) -> None:
    """Compute the nonbonded energy of each frame of a trajectory, or of one set of coordinates.

    Writes a row a frame: its number, time (ps), each term and their total (kJ/mol), and a status.
    Under mpiexec the ranks share out the frames.

    Example: nbocl rerun system.prmtop -t run.nc -o energies.csv
    """
    ranks = launched()
    leading = ranks.rank == 0
    with ExitStack() as stack:
        if not leading:
            stack.enter_context(_quietly())
        if any(each != (files, trajectory, output) for each in ranks.everyones((files, trajectory, output))):
            raise InputError(
                "the ranks were given different files; give all the same, or run them without MPI"
            )
        with ranks.agreed():
            files, trajectory = _separate(files, trajectory)
            if leading:
                inputs = [*files, *filter(None, [trajectory]), *map(Path, options.forcefield or [])]
                _check_outputs(output, forces, inputs, force)
            system = options.load(files)
            if forces is not None or virial:
                system._sites.require_complete()
            elif system._sites.unsupported and leading:
                kinds = ", ".join(system._sites.unsupported)
                _warn(f"{kinds}: such sites are scored where the coordinates put them")
            source, origin = None, trajectory or " with ".join(map(str, files))
            if trajectory is not None:
                atoms, step, start = len(system.particles), stride * ranks.size, stride * ranks.rank
                source = Trajectory(trajectory, atoms, topology_file(files), step, system.box, start)
            frames: Iterator[Frame] = iter(())
            if source is not None or leading:
                frames = stack.enter_context(closing(read_ahead(_prepared(system, source, options, origin))))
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
        ledger = Ledger(stack, columns, output, forces, force)
        progress = stack.enter_context(
            progress_bar(leading and (output is not None or not sys.stdout.isatty()))
        )
        rounds = source.count if source else 1
        task = progress.add_task("Frames", total=rounds and rounds * ranks.size)

        def record(score: Score) -> None:
            ledger.add(score)
            progress.advance(task)

        scores = (
            _score(nonbonded, system, frame, terms, virial, keep_forces=forces is not None)
            for frame in itertools.chain(first, frames)
        )
        ranks.in_turn(scores, record)

    if leading:
        if source is not None and source.cut:
            _warn(f"{trajectory} is cut off in its last frame; the whole frames before it were scored")
        ledger.sum_up(origin)


@contextmanager
def _quietly() -> Iterator[None]:
    """Leave warnings and errors to the first rank, which has them too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Error, OSError) as error:
        raise typer.Exit(1) from error


def _check_outputs(output: Path | None, forces: Path | None, inputs: list[Path], overwrite: bool) -> None:
    if forces is not None and forces.suffix.lower() != ".npy":
        raise InputError(f"--forces writes a numpy array; give {forces} a name that ends in .npy")
    check_outputs(list(filter(None, [output, forces])), inputs, overwrite)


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
    keep_forces: bool,
) -> Score:
    def failure(status: str, problem: str) -> Score:
        numbers = [math.nan] * (len(terms) + 1 + len(VIRIAL_COLUMNS) * virial)
        forces = np.full(frame.positions.shape, np.nan, np.float32) if keep_forces else None
        return Score([frame.number, frame.time, *numbers, status], forces, problem)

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
    if (keep_forces or virial) and len(system._sites.indices):
        forces = system.pass_site_forces(forces, frame.positions, frame.box, result.virial)
    elements = [] if result.virial is None else result.virial.ravel().tolist()
    numbers = [*(float(result.terms[name]) for name in terms), float(result.energy), *elements]
    return Score(
        [frame.number, frame.time, *numbers, "ok"], forces.astype(np.float32) if keep_forces else None
    )


def _describe_box(box: Floats | None) -> str:
    if box is None:
        return "no box"
    return f"box edges {' x '.join(f'{length:.4f}' for length in np.linalg.norm(box, axis=1))} nm"


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
