"""The files that a run writes, kept in step with its checkpoint."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ...dynamics.simulation import Simulation
from ...engine.force_field import further_energy_names
from ...io.outputs import FILE_START, FilePosition, RecordFile, write_row
from ...io.trajectories.writer import TrajectoryWriter, write_pdb, written_format
from ...model import InputError, System, term_names
from .protocol import Protocol, origin_of

COLUMNS = ("step", "time", "potential", "kinetic", "total", "temperature", "pressure", "volume", "density")


class Outputs(NamedTuple):
    """The names of a run's files."""

    trajectory: Path
    structure: Path
    log: Path
    checkpoint: Path

    @classmethod
    def beside(cls, trajectory: Path) -> "Outputs":
        """Return the names of the files that accompany a trajectory."""
        written_format(trajectory)
        return cls(trajectory, *map(trajectory.with_suffix, (".pdb", ".csv", ".chk")))


class Recorder:
    """Writes what is due at each step.

    A checkpoint stores how far the trajectory and the log had been written, and they are flushed before it
    is. Resuming truncates both to those positions, so no frame or row is lost or doubled.

    Args:
        stack: Closes the files.
        run: The "run" entry of the checkpoint that the simulation was restored from, if any.
        plot: The picture that will be drawn. The checkpoint names it, so that the run may draw it again.

    Attributes:
        saved: The step of the latest checkpoint.
    """

    def __init__(
        self,
        stack: ExitStack,
        outputs: Outputs,
        simulation: Simulation,
        system: System,
        protocol: Protocol,
        checkpoint_interval: int,
        run: dict[str, Any] | None,
        plot: Path | None,
    ) -> None:
        self._path, self._simulation = outputs.checkpoint, simulation
        self._origin = {**origin_of(protocol, system), "plot": plot.name if plot else run and run["plot"]}
        columns = (*COLUMNS, *term_names(system.settings))
        self._columns = (*columns, *further_energy_names(system, columns))
        self._intervals = protocol.output_interval, protocol.log_interval, checkpoint_interval
        frames, rows = (FilePosition(*run[name]) if run else FILE_START for name in ("trajectory", "log"))
        for path, position in ((outputs.trajectory, frames), (outputs.log, rows)):
            if not position.is_intact_in(path):
                raise InputError(
                    f"{path} no longer holds what it did when {outputs.checkpoint} was written; put that "
                    "file back, or start again with --force in place of --resume"
                )
        self._save(frames, rows)  # first, so that there is never an output without a checkpoint
        if not frames.length:
            write_pdb(outputs.structure, system, simulation.positions(wrap=True), simulation.box)
        writer = TrajectoryWriter(outputs.trajectory, True, protocol.dt, protocol.output_interval, frames)
        self.trajectory = stack.enter_context(writer)
        self._log = stack.enter_context(RecordFile(outputs.log, True, rows))
        if not frames.length:
            write_row(self._log, self._columns)
            self.record()

    def steps_until_due(self) -> int:
        """Return how many steps may be taken before :meth:`record` has something to write."""
        return min(interval - self._simulation.steps % interval for interval in self._intervals)

    def record(self) -> None:
        """Write whatever is due at the present step."""
        simulation = self._simulation
        frame, row, checkpoint = (simulation.steps % interval == 0 for interval in self._intervals)
        if frame:
            self.trajectory.add(simulation.positions(wrap=True), simulation.box)
        if row:
            now = simulation.measure()
            values = {**vars(now), **now.terms, "total": now.potential + now.kinetic}
            write_row(self._log, [values[name] for name in self._columns])
        if checkpoint:
            self.save()

    def save(self) -> None:
        """Write a checkpoint of the present step, which must have been recorded."""
        self._save(self.trajectory.sync(), self._log.sync())

    def _save(self, frames: FilePosition, rows: FilePosition) -> None:
        self._simulation._save(self._path, {**self._origin, "trajectory": frames, "log": rows})
        self.saved = self._simulation.steps
