"""The files that a run writes, kept in step with its checkpoint."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...dynamics.simulation import Simulation
from ...engine.bonded import BONDED_TERMS
from ...io.tables import NOTHING, Mark, Records, csv_line
from ...io.trajectories.writer import TrajectoryWriter, write_pdb, written_format
from ...model.errors import InputError
from ...model.result import TERMS
from ...model.system import System
from .protocol import Protocol, origin_of

COLUMNS = (
    *("step", "time", "potential", "kinetic", "total", "temperature", "pressure", "volume", "density"),
    *TERMS,
    *BONDED_TERMS,
)


class Outputs(NamedTuple):
    """The names of a run's files."""

    trajectory: Path
    structure: Path
    log: Path
    checkpoint: Path

    @classmethod
    def beside(cls, trajectory: Path) -> "Outputs":
        """Return the names that go with a trajectory's."""
        written_format(trajectory)
        return cls(trajectory, *map(trajectory.with_suffix, (".pdb", ".csv", ".chk")))


class Recorder:
    """Writes what is due at each step.

    A checkpoint holds the marks of the trajectory and the log, which reach the disk before it does. Going on
    from it cuts both back to those marks, so no frame or row is lost or doubled.

    Args:
        run: The entry of that name in the checkpoint that the simulation was restored from, if any.
        plot: The picture that will be drawn. The checkpoint names it, so that the run may draw it again.

    Attributes:
        saved: The step of the checkpoint.
    """

    def __init__(
        self,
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
        self._intervals = protocol.output_interval, protocol.log_interval, checkpoint_interval
        frames, rows = (NOTHING, NOTHING) if run is None else (Mark(*run["trajectory"]), Mark(*run["log"]))
        for path, mark in ((outputs.trajectory, frames), (outputs.log, rows)):
            if not mark.is_in(path):
                raise InputError(
                    f"{path} no longer holds what it did when {outputs.checkpoint} was written; put that "
                    "file back, or start again with --force in place of --resume"
                )
        self._save(frames, rows)  # first, so that there is never an output without a checkpoint
        if not frames.length:
            write_pdb(outputs.structure, system, simulation.positions(wrap=True), simulation.box)
        with ExitStack() as stack:
            self.trajectory = stack.enter_context(
                TrajectoryWriter(outputs.trajectory, True, protocol.dt, protocol.output_interval, frames)
            )
            self._log = stack.enter_context(Records(outputs.log, True, rows))
            if not frames.length:
                self._log.append(csv_line(COLUMNS).encode())
                self.record()
            self._files = stack.pop_all()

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
            self._log.append(csv_line(values[name] for name in COLUMNS).encode())
        if checkpoint:
            self.save()

    def save(self) -> None:
        """Write a checkpoint of the present step, which must have been recorded."""
        self._save(self.trajectory.sync(), self._log.sync())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def _save(self, frames: Mark, rows: Mark) -> None:
        self._simulation._save(self._path, {**self._origin, "trajectory": frames, "log": rows})
        self.saved = self._simulation.steps
