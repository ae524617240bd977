"""The files that a run writes, kept in step with its checkpoint."""

import csv
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...dynamics.simulation import Simulation
from ...engine.force_field import further_energy_names
from ...io.outputs import FILE_START, FilePosition, RecordFile, write_row
from ...io.structures import Snapshot, write_pdb
from ...io.trajectories.writer import TrajectoryWriter
from ...model import term_names
from ...model.box import edge_lengths
from .plan import Outputs, Plan

COLUMNS = ("step", "time", "potential", "kinetic", "total", "temperature", "pressure", "volume", "density")
BOX_COLUMNS = ("box_x", "box_y", "box_z")
TENSOR_COLUMNS = tuple(f"pressure_{row}{column}" for row in "xyz" for column in "xyz")
RAMP_PREFIX = "set_"


class Recorder:
    """Writes what is due at each step.

    A checkpoint stores how far the trajectory and the log had been written, and they are flushed before it
    is. Resuming truncates both to those positions, so no frame or row is lost or doubled.

    Args:
        stack: Closes the files.
        extras: Further entries for the checkpoint's ``run``.

    Attributes:
        saved: The step of the latest checkpoint.
    """

    def __init__(
        self,
        stack: ExitStack,
        outputs: Outputs,
        simulation: Simulation,
        plan: Plan,
        checkpoint_interval: int,
        extras: dict[str, Any],
    ) -> None:
        self._path, self._simulation, self._plan = outputs.checkpoint, simulation, plan
        self._entries, self._arrays = plan.entries() | extras, plan.arrays()
        protocol, (frames, rows) = plan.protocol, plan.written or (FILE_START, FILE_START)
        self._columns = _columns_in(outputs.log, _columns(plan)) if rows.length else _columns(plan)
        self._intervals = protocol.output_interval, protocol.log_interval, checkpoint_interval
        self._save(frames, rows)  # first, so that there is never an output without a checkpoint
        if not frames.length:
            start = Snapshot(simulation.positions(wrap=True), simulation.box)
            remark = "The FIRST frame of a run of nbocl. Its last state is in its .chk file"
            write_pdb(outputs.structure, plan.system, start, plan.written_atoms, remark)
        writer = TrajectoryWriter(outputs.trajectory, True, protocol.dt, protocol.output_interval, frames)
        self.trajectory = stack.enter_context(writer)
        self._log = stack.enter_context(RecordFile(outputs.log, True, rows))
        if not frames.length:
            write_row(self._log, self._columns)
            self.record()

    def steps_until_due(self) -> int:
        """Return how many steps may be taken before :meth:`record` has something to write."""
        step = self._simulation.steps
        return min(interval - step % interval for interval in self._intervals)

    def record(self) -> None:
        """Write whatever is due at the present step."""
        simulation, plan = self._simulation, self._plan
        step = simulation.steps
        has_frame, has_row, has_checkpoint = (step % interval == 0 for interval in self._intervals)
        if has_frame:
            velocities = simulation.velocities() if plan.protocol.velocities else None
            frame = Snapshot(simulation.positions(wrap=True), simulation.box, velocities)
            frame = frame.selected(plan.written_atoms)
            self.trajectory.add(frame.positions, frame.box, frame.velocities)
        if has_row:
            write_row(self._log, self._row())
        if has_checkpoint:
            self.save()

    def save(self) -> None:
        """Write a checkpoint of the present step, which must have been recorded."""
        self._save(self.trajectory.sync(), self._log.sync())

    def _save(self, frames: FilePosition, rows: FilePosition) -> None:
        self._simulation._save(self._path, {**self._entries, "trajectory": frames, "log": rows}, self._arrays)
        self.saved = self._simulation.steps

    def _row(self) -> list[Any]:
        now, protocol = self._simulation.measure(), self._plan.protocol
        values = {**vars(now), **now.terms, "total": now.potential + now.kinetic}
        if protocol.pressure_tensor:
            values |= zip(TENSOR_COLUMNS, now.pressure_tensor.ravel().tolist(), strict=True)
        if BOX_COLUMNS[0] in self._columns and (box := self._simulation.box) is not None:
            values |= zip(BOX_COLUMNS, edge_lengths(box), strict=True)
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
    return columns + [RAMP_PREFIX + name for name in protocol.ramps.changing]


def _columns_in(log: Path, wanted: list[str]) -> list[str]:
    """Return the columns that a log has, and say if it lacks any of these."""
    with log.open(encoding="utf-8", newline="") as file:
        names = [name if name in wanted else name.removeprefix("'") for name in next(csv.reader(file))]
    if missing := [name for name in wanted if name not in names]:
        print(f"Note:     {log} has no column for {', '.join(missing)}; the potential energy includes that")
    return names
