"""The files that a run writes, kept in step with its checkpoint."""

import csv
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ...calculators.nonbonded import Nonbonded
from ...dynamics.views import Trajectory, WholeRun, replicas_of
from ...engine.force_field import further_energy_names
from ...io.checkpoint import write_checkpoint
from ...io.outputs import FilePosition, RecordFile, text_of_cell, write_row
from ...io.structures import Snapshot, write_pdb
from ...io.trajectories.writer import TrajectoryWriter
from ...model import BlowUpError, Error, term_names
from ...model.box import edge_lengths
from ..messages import note, warn
from .names import Outputs, Written
from .plan import Plan
from .reporters import Reporters
from .tracks import Track
from .write_behind import WriteBehind

COLUMNS = ("step", "time", "potential", "kinetic", "total", "temperature", "pressure", "volume", "density")
BOX_COLUMNS = ("box_x", "box_y", "box_z")
TENSOR_COLUMNS = tuple(f"pressure_{row}{column}" for row in "xyz" for column in "xyz")
RAMP_PREFIX = "set_"


class Recorder:
    """Writes what is due at each step. All ranks make its calls, and the first has the files.

    A checkpoint stores how far the trajectories and the logs had been written, and they are flushed before it
    is. Resuming truncates them to those positions, so no frame or row is lost or doubled.

    Args:
        stack: Closes the files.
        reporters: Called after a step's frames and rows. Its checkpoint comes last, to hold their changes.
        extras: Further entries for the checkpoint's ``run``.

    Attributes:
        saved: The step of the latest checkpoint. Other ranks than the first learn it only from :meth:`save`.
        failures: What was said of each replica that has blown up. No more is written of those.
    """

    def __init__(
        self,
        stack: ExitStack,
        outputs: Outputs,
        simulation: WholeRun,
        plan: Plan,
        reporters: Reporters,
        extras: dict[str, Any],
    ) -> None:
        self._path, self._simulation, self._plan = outputs.checkpoint, simulation, plan
        self._entries, self._arrays = plan.entries() | extras, plan.arrays()
        self._reporters, self.failures = reporters, dict(plan.failures)
        protocol, written = plan.protocol, plan.written or [Written()] * len(outputs.logs)
        is_new, self._columns = not written[0].frames.length, _columns(plan)
        if written[0].rows.length:
            self._columns = plan.ranks.on_first(lambda: _columns_in(outputs.logs[0], self._columns))
        self._tracks = protocol.tracks
        self.intervals = [protocol.log_interval, plan.checkpoint_interval, *reporters.intervals]
        self.intervals += [interval for track in self._tracks for interval in track.intervals]
        if plan.energy_groups is not None:
            device = simulation._run.setup.workspace.device
            self._calculator = Nonbonded(plan.system.particles, plan.system.settings, device)
            stack.enter_context(self._calculator)
        self._writing = WriteBehind(plan.ranks)
        self._save_now(lambda: written)  # first, so that there is never an output without a checkpoint
        first = replicas_of(simulation)[0]
        start = Snapshot(first.positions(wrap=True), first.box) if is_new else None
        self._trajectories: list[list[TrajectoryWriter]] = []  # for each replica, one for each track
        self._logs: list[RecordFile] = []

        def open_trajectory(path: Path, track: Track, position: FilePosition) -> TrajectoryWriter:
            timing = protocol.dt, protocol.output_interval, position, protocol.start_time
            return stack.enter_context(
                TrajectoryWriter(path, True, *timing, track.precision, protocol.start_step)
            )

        def open_files() -> None:
            if start is not None:
                remark = "The FIRST frame of a run of nbocl. Its last state is in its .chk file"
                write_pdb(outputs.structure, plan.system, start, plan.written_atoms[0], remark)
            for number, (frames, rows, second_frames) in enumerate(written):
                paths, positions = outputs.trajectories_of(number), (frames, second_frames)
                self._trajectories.append(list(map(open_trajectory, paths, self._tracks, positions)))
                self._logs.append(stack.enter_context(RecordFile(outputs.logs[number], True, rows)))
                if is_new:
                    write_row(self._logs[-1], self._columns)

        plan.ranks.on_first(open_files)
        stack.enter_context(self._writing)  # last, so that it ends before the files are closed
        if is_new:
            self.record()

    @property
    def frames(self) -> int:
        """The number in the longest of the trajectories that ``--output`` names."""
        return max((first.frames for first, *_ in self._trajectories), default=0)

    def sound_replicas(self) -> dict[int, Trajectory]:
        """Return those that have not blown up, by their numbers."""
        return {n: each for n, each in enumerate(replicas_of(self._simulation)) if n not in self.failures}

    def record(self) -> None:
        """Write whatever is due at the present step."""
        taken, sound = self._simulation.steps - self._plan.protocol.start_step, self.sound_replicas()
        has_row = taken % self._plan.protocol.log_interval == 0
        frames = {
            (number, place): frame
            for number, replica in sound.items()
            for place, (track, atoms) in enumerate(zip(self._tracks, self._plan.written_atoms, strict=True))
            if (frame := track.frame(replica, taken, atoms))
        }
        rows = {number: self._row(number, replica) for number, replica in sound.items() if has_row}

        def write() -> None:
            for (number, place), frame in frames.items():
                self._trajectories[number][place].add(frame)
            for number, row in rows.items():
                write_row(self._logs[number], row)

        if frames:
            self._writing.start(write)
        elif rows:  # a row takes less time to write than to hand over
            self._writing.finish()
            self._plan.ranks.on_first(write)
        else:
            self._writing.finish(waits=False)
        if self._reporters.are_due():
            self._writing.finish()
            self._reporters.record()
        if taken % self._plan.checkpoint_interval == 0:
            self._start_saving(self._sync)

    def recover(self, error: Error, step: int) -> None:
        """Go on without the replicas that have blown up, if any are left. Or else keep what can be kept."""
        self._writing.finish()  # whose error, if it has one, is the earlier
        simulation, replicas = self._simulation, replicas_of(self._simulation)
        if simulation._run.setup.names_replicas and isinstance(error, BlowUpError):
            failed = simulation._run.all_failures()
            sound = [each for number, each in self.sound_replicas().items() if number not in failed]
            if not (failed and sound):
                raise error
            for number, message in sorted(failed.items()):
                # Its place in the launches must be filled, so it becomes an unwritten copy of another.
                replicas[number].set_state(sound[0].positions(), sound[0].velocities(), sound[0].box)
                if number not in self.failures:
                    self.failures[number] = message
                    warn(f"{message}. The other replicas go on")
            return
        with suppress(Error):  # a box that has shrunk too far leaves a state to keep; a blow-up none
            if len(set(self._plan.ranks.allgather(simulation.steps))) == 1:
                if simulation.steps > step:
                    self._plan.protocol.ramps.follow(simulation)
                    self.record()
                self.save()
        raise error

    def save(self) -> None:
        """Write a checkpoint of the present step, which must have been recorded."""
        self._save_now(self._sync)

    def abandon(self) -> None:
        """Wait for what is being written, after an error has ended the run."""
        self._writing.abandon()

    def _save_now(self, written: Callable[[], list[Written]]) -> None:
        self._start_saving(written)
        self._writing.finish()
        self.saved = self._simulation.steps

    def _sync(self) -> list[Written]:
        files = zip(self._trajectories, self._logs, strict=True)
        return [Written(*(file.sync() for file in (first, log, *rest))) for (first, *rest), log in files]

    def _start_saving(self, written: Callable[[], list[Written]]) -> None:
        header, arrays = self._simulation._storage.contents()
        entries = self._entries | {"failures": sorted(self.failures.items())}

        def write() -> None:
            run = entries | {"written": written()}
            write_checkpoint(self._path, header | {"run": run}, arrays | self._arrays)
            self.saved = int(arrays["step"])

        self._writing.start(write)

    def _row(self, number: int, replica: Trajectory) -> list[Any]:
        now, protocol = replica.measure(), self._plan.protocol
        values = {**vars(now), **now.terms, "total": now.potential + now.kinetic}
        values["state"] = int(self._simulation._run.record.assignment[number])
        if protocol.pressure_tensor:
            values |= zip(TENSOR_COLUMNS, now.pressure_tensor.ravel().tolist(), strict=True)
        if BOX_COLUMNS[0] in self._columns and (box := replica.box) is not None:
            values |= zip(BOX_COLUMNS, edge_lengths(box), strict=True)
        if self._plan.energy_groups is not None:
            values |= self._plan.energy_groups.values(self._calculator, replica)
        values |= {RAMP_PREFIX + name: value for name, value in protocol.ramps.values(now.step).items()}
        # A log that was begun before its files' reading was corrected may name a term that is gone.
        return [values.get(name, 0.0) for name in self._columns]


def _columns(plan: Plan) -> list[str]:
    protocol, columns = plan.protocol, [*COLUMNS, *term_names(plan.system.settings)]
    columns += further_energy_names(plan.system, columns)
    if protocol.barostat != "isotropic" or protocol.pressure_tensor:
        columns += BOX_COLUMNS
    if protocol.pressure_tensor:
        columns += TENSOR_COLUMNS
    if protocol.states:  # which a reporter may exchange
        columns.append("state")
    if plan.energy_groups is not None:
        columns += plan.energy_groups.columns
    return columns + [RAMP_PREFIX + name for name in protocol.ramps.changing]


def _columns_in(log: Path, wanted: list[str]) -> list[str]:
    """Return the columns that a log has, and say if it lacks any of these."""
    with log.open(encoding="utf-8", newline="") as file:
        names = [name if name in wanted else text_of_cell(name) for name in next(csv.reader(file))]
    if missing := [name for name in wanted if name not in names]:
        note(f"{log} has no column for {', '.join(missing)}; the potential energy includes that")
    return names
