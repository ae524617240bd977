"""The files that ``nbocl rerun`` writes, and what it says about them."""

import sys
from contextlib import ExitStack
from pathlib import Path

from ...io.tables import FrameArray, Records, write_row
from ...model.errors import InputError
from .energies import Score
from .group_output import GroupTables

MOST_WARNINGS = 5


class Ledger:
    """The files open at the first frame, so a false start leaves old ones alone."""

    def __init__(
        self,
        stack: ExitStack,
        columns: list[str],
        output: Path | None,
        forces: Path | None,
        overwrite: bool,
        groups: GroupTables | None,
    ) -> None:
        self._stack, self._columns, self._overwrite = stack, columns, overwrite
        self._output, self._forces, self._groups = output, forces, groups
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
        if self._groups is not None:
            self._groups.add(score.row[0], score.row[1], score.groups)
        write_row(self._table, score.row)
        self._rows += 1
        if score.problem is not None:
            self._flagged += 1
            if self._flagged <= MOST_WARNINGS:
                warn(f"frame {score.row[0]}: {score.problem}")

    def sum_up(self, origin: object) -> None:
        """Write what needs all frames and say what was written, or raise if no frame was of any use."""
        rows, flagged = self._rows, self._flagged
        if flagged == rows:
            raise InputError(f"no frame of {origin} could be scored; repair or minimise the coordinates")
        if flagged:
            warn(f"{flagged} of {rows} frames could not be scored; the status column marks them")
        if self._output is not None:
            outputs = " and ".join(str(path) for path in (self._output, self._forces) if path)
            print(f"Wrote {rows} frame{'s' * (rows != 1)} to {outputs}")
        if self._groups is not None:
            print(f"In the groups' energies, {self._groups.finish()}.")
            print(f"Wrote them to {', '.join(map(str, self._groups.files.paths))}")


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
