"""The table of a rerun, in memory and in its file, and what is said about it."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from ...io.outputs import NpyFile, RecordFile, csv_line, csv_rows
from ...model import InputError
from ..messages import counted, say, warn
from .energies import Scores
from .group_output import GroupTables

MAX_WARNINGS = 5


class KeptTable:
    """The rows, as one growing block of memory and not as an array for each frame."""

    def __init__(self, columns: list[str]) -> None:
        self._columns, self._numbers = columns, bytearray()
        self._statuses: list[str] = []

    def add(self, scores: Scores) -> None:
        self._numbers += scores.rows.tobytes()
        self._statuses += [scores.status] * len(scores.rows)

    def by_column(self) -> dict[str, NDArray]:
        numbers = np.frombuffer(self._numbers).reshape(len(self._statuses), -1)
        table = dict(zip(self._columns, [*numbers.T.copy(), np.array(self._statuses)], strict=True))
        return table | {"frame": table["frame"].astype(np.int64)}


@dataclass
class EnergyWriter:
    """Writes each frame's results. Files are opened at the first one, so an early error keeps old files."""

    stack: ExitStack
    columns: list[str]
    output: Path | TextIO | None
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
            if isinstance(self.output, Path):
                self._table = self.stack.enter_context(RecordFile(self.output, self.overwrite))
            if self.forces is not None and scores.forces is not None:
                array = NpyFile(self.forces, self.overwrite, scores.forces.shape[1:])
                self._array = self.stack.enter_context(array)
            self._write(csv_line(self.columns))
        number, time = int(scores.rows[0, 0]), float(scores.rows[0, 1])
        if self._array is not None and scores.forces is not None:
            self._array.extend(scores.forces)
        if self.groups is not None:
            self.groups.add(number, time, scores.groups)
        if self.output is not None:
            self._write(csv_rows(scores.rows, scores.status))
        self._rows += len(scores.rows)
        if scores.problem is not None:
            self._failed += 1
            if self._failed <= MAX_WARNINGS:
                warn(f"frame {number}: {scores.problem}")

    def finish(self, origin: object) -> None:
        """Write the groups' means and say what was written. Raise if every frame failed."""
        rows, failed = self._rows, self._failed
        if failed == rows:
            raise InputError(f"no frame of {origin} could be scored; repair or minimise the coordinates")
        if failed:
            warn(f"{failed} of {rows} frames could not be scored; the status column marks them")
        if isinstance(self.output, Path):
            outputs = " and ".join(str(path) for path in (self.output, self.forces) if path)
            say(f"Wrote {counted(rows, 'frame')} to {outputs}")
        if self.groups is not None:
            say(f"In the groups' energies, {self.groups.finish()}.")
            say(f"Wrote them to {', '.join(map(str, self.groups.files.paths))}")

    def _write(self, text: str) -> None:
        if self._table is not None:
            self._table.append(text.encode())
        elif self.output is not None and not isinstance(self.output, Path):
            self.output.write(text)
