"""What ``nbocl rerun`` writes about groups: each frame's energies, their means, and a picture."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...io.outputs import NpyFile, RecordFile, csv_line, csv_text, write_row
from ...model import GroupEnergies, InputError
from ..plots import check_plot
from .against_plot import plot_against
from .group_plot import plot_groups
from .selections import NamedGroups
from .statistics import BlockAverages, RunningMean

FRAME_FORMATS = ("csv", "npy", "none")
PARTS = ("coulomb", "lj", "total")
MAX_POINTS, MAX_VALUES = 1024, 2**24  # kept for the plot: in one time series, and in all


@dataclass(frozen=True)
class GroupFiles:
    """The names of the groups' output files."""

    frames: Path | None
    means: Path
    plot: Path | None

    @classmethod
    def beside(cls, output: Path | None, frame_format: str, plot: Path | None) -> "GroupFiles":
        """Return names derived from that of the main table."""
        if output is None:
            raise InputError(
                "the groups' tables are named after the main one; give --output a name such as energies.csv"
            )
        if frame_format not in FRAME_FORMATS:
            raise InputError(f"--group-frames is {frame_format!r}; choose from {', '.join(FRAME_FORMATS)}")
        if plot is not None:
            check_plot(plot)
        frames = None if frame_format == "none" else output.parent / f"{output.stem}.groups.{frame_format}"
        return cls(frames, output.parent / f"{output.stem}.means.csv", plot)

    @property
    def paths(self) -> list[Path]:
        return list(filter(None, [self.frames, self.means, self.plot]))


class GroupTables:
    """Writes the energies between groups, with a row for each of their ``pairs``."""

    def __init__(self, stack: ExitStack, named: NamedGroups, files: GroupFiles, overwrite: bool) -> None:
        self._stack, self._named, self.files, self._overwrite = stack, named, files, overwrite
        self._entries = first, second = named.pairs
        cells = [csv_text(name) for name in named.names]
        self._pairs = [f"{cells[a]},{cells[b]}" for a, b in zip(first.tolist(), second.tolist(), strict=True)]
        self._averages = RunningMean((len(PARTS), len(first)))
        max_blocks = min(MAX_POINTS, max(8, MAX_VALUES // len(first) // 2 * 2))
        has_series = files.plot is not None and named.against is None
        self._history = BlockAverages(2 + len(first), max_blocks) if has_series else None
        self._file: RecordFile | None = None
        self._latest: GroupEnergies | None = None

    def add(self, frame: int, time: float, energies: GroupEnergies | None) -> None:
        """Take a frame, with its time in ps. One without energies gets NaN, and stays out of the means."""
        count = len(self._named.names)
        matrices = np.full((2, count, count), np.nan) if energies is None else [energies.coulomb, energies.lj]
        coulomb, lj = (matrix[self._entries] for matrix in matrices)
        parts = np.array([coulomb, lj, coulomb + lj])
        if self._file is None and self.files.frames is not None:
            self._file = self._open(self.files.frames)
        if isinstance(self._file, NpyFile):
            self._file.add(np.asarray(matrices) if self._named.against is None else parts[:2])
        elif self._file is not None:
            start = csv_line([frame, time]).rstrip()
            rows = zip(self._pairs, *parts.tolist(), strict=True)
            lines = (f"{start},{pair},{a:.9g},{b:.9g},{c:.9g}\n" for pair, a, b, c in rows)
            self._file.append("".join(lines).encode())
        if energies is not None:
            self._latest = energies
            self._averages.add(parts)
            if self._history is not None:
                self._history.add(np.append([frame, time], parts[2]))

    def finish(self) -> str:
        """Write the means and the plot, after at least one good frame. Return the entries' description."""
        assert self._latest is not None
        averages, complete = self._averages, self._latest.complete[self._entries]
        numbers = np.stack([averages.mean, averages.standard_deviation], axis=1).reshape(2 * len(PARTS), -1).T
        with RecordFile(self.files.means, self._overwrite) as table:
            columns = (f"{part}{ending}" for part in PARTS for ending in ("", "_spread"))
            write_row(table, ["first", "second", *columns, "complete"])
            rows = zip(self._pairs, numbers.tolist(), np.where(complete, "yes", "no").tolist(), strict=True)
            lines = (f"{pair},{csv_line([*row, is_complete])}" for pair, row, is_complete in rows)
            table.append("".join(lines).encode())
        if self.files.plot is not None and self._history is not None:
            plot_groups(self.files.plot, self._named, averages, self._history, self._latest.note)
        elif self.files.plot is not None:
            plot_against(self.files.plot, self._named, averages, self._latest.note)
        return self._latest.note

    def _open(self, path: Path) -> RecordFile:
        count = len(self._named.names)
        if path.suffix == ".npy":
            shape = (2, count, count) if self._named.against is None else (2, count)
            return self._stack.enter_context(NpyFile(path, self._overwrite, shape))
        table = self._stack.enter_context(RecordFile(path, self._overwrite))
        write_row(table, ["frame", "time", "first", "second", *PARTS])
        return table
