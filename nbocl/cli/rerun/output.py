"""The files that ``nbocl rerun`` writes, and what it says about them."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ...io.outputs import NpyFile, RecordFile, write_row, write_rows
from ...model import InputError
from ..messages import counted, warn
from .energies import Scores
from .group_output import GroupTables

MAX_WARNINGS = 5


@dataclass
class EnergyWriter:
    """Writes each frame's results. Files are opened at the first one, so an early error keeps old files."""

    stack: ExitStack
    columns: list[str]
    output: Path | None
    forces: Path | None
    overwrite: bool
    groups: GroupTables | None
    _table: RecordFile | None = None
    _array: NpyFile | None = None
    _rows: int = 0
    _failed: int = 0

    def add(self, scores: Scores) -> None:
        """Write some frames, and warn of the first few that have a problem."""
        if self._rows == 0:
            if self.output is not None:
                self._table = self.stack.enter_context(RecordFile(self.output, self.overwrite))
            if self.forces is not None and scores.forces is not None:
                array = NpyFile(self.forces, self.overwrite, scores.forces.shape[1:])
                self._array = self.stack.enter_context(array)
            write_row(self._table, self.columns)
        number, time = int(scores.rows[0, 0]), float(scores.rows[0, 1])
        if self._array is not None and scores.forces is not None:
            self._array.extend(scores.forces)
        if self.groups is not None:
            self.groups.add(number, time, scores.groups)
        write_rows(self._table, scores.rows, scores.status)
        self._rows += len(scores.rows)
        if scores.problem is not None:
            self._failed += 1
            if self._failed <= MAX_WARNINGS:
                warn(f"frame {number}: {scores.problem}")

    def finish(self, origin: object) -> None:
        """Write the groups' means and print what was written. Raise if every frame failed."""
        rows, failed = self._rows, self._failed
        if failed == rows:
            raise InputError(f"no frame of {origin} could be scored; repair or minimise the coordinates")
        if failed:
            warn(f"{failed} of {rows} frames could not be scored; the status column marks them")
        if self.output is not None:
            outputs = " and ".join(str(path) for path in (self.output, self.forces) if path)
            print(f"Wrote {counted(rows, 'frame')} to {outputs}")
        if self.groups is not None:
            print(f"In the groups' energies, {self.groups.finish()}.")
            print(f"Wrote them to {', '.join(map(str, self.groups.files.paths))}")
