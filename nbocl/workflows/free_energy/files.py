"""The files of a free-energy run, and those of them that grow as it samples."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, cast

from ...io.outputs import FilePosition, RecordFile
from ...io.structures import Snapshot, write_pdb
from ...io.trajectories.writer import TrajectoryWriter, WrittenFrame
from ...model import InputError
from ..run.names import numbered
from ..run.plan import Plan
from .samples import Windows, write_header
from .windows import Sampling


class Outputs(NamedTuple):
    """The names of a free-energy run's files."""

    result: Path
    reduced_energies: Path
    samples: Path
    checkpoint: Path

    @classmethod
    def beside(cls, result: Path) -> "Outputs":
        if result.suffix.lower() != ".json":
            raise InputError(f"cannot write a result named {result}; end its name in .json")
        return cls(result, *map(result.with_suffix, (".npz", ".csv", ".chk")))

    @property
    def structure(self) -> Path:
        """The file with which to view the trajectories."""
        return self.result.with_suffix(".pdb")

    def trajectories(self, protocol: Sampling) -> list[Path]:
        """Return each window's, if the run writes them."""
        if protocol.trajectories is None:
            return []
        return numbered(self.result.with_suffix(f".{protocol.trajectories}"), protocol.windows)


class GrowingFiles:
    """The table of samples, and any trajectories. Their positions come as a list, in that order.

    Args:
        stack: Closes them.
        start_time: That of step 0, in ps.
    """

    def __init__(
        self, stack: ExitStack, outputs: Outputs, plan: Plan, positions: list[FilePosition], start_time: float
    ) -> None:
        protocol, self._outputs, self._plan = cast(Sampling, plan.protocol), outputs, plan
        self.table = stack.enter_context(RecordFile(outputs.samples, True, positions[0]))
        timing = protocol.dt, protocol.output_interval
        self._trajectories = [
            stack.enter_context(TrajectoryWriter(path, True, *timing, position, start_time))
            for path, position in zip(outputs.trajectories(protocol), positions[1:], strict=True)
        ]
        self._files = [self.table, *self._trajectories]

    def begin(self, path: Windows, observed: list[str], start: Snapshot) -> None:
        """Write the table's header, and the structure that goes with any trajectories."""
        write_header(self.table, path, observed)
        # What --force replaces must not pass for this run's result if the run is stopped.
        self._outputs.result.unlink(missing_ok=True)
        self._outputs.reduced_energies.unlink(missing_ok=True)
        if self._trajectories:
            remark = "The FIRST frame of the first window of nbocl free-energy"
            write_pdb(self._outputs.structure, self._plan.system, start, self._plan.written_atoms[0], remark)

    def add_frames(self, frames: list[WrittenFrame]) -> None:
        """Add each window's frame to its trajectory."""
        for trajectory, frame in zip(self._trajectories, frames, strict=True):
            trajectory.add(frame)

    def positions(self) -> list[FilePosition]:
        return [file.position for file in self._files]

    def sync(self) -> list[FilePosition]:
        return [file.sync() for file in self._files]

    def rewind(self, positions: list[FilePosition]) -> None:
        for file, position in zip(self._files, positions, strict=True):
            file.rewind(position)
