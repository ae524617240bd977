"""The names of a run's files, and how far each has been written."""

from pathlib import Path
from typing import NamedTuple

from ...io.outputs import FILE_START, FilePosition
from ...io.trajectories.writer import written_format


class Outputs(NamedTuple):
    """The names of a run's files. Each replica has a log, a trajectory and perhaps a second one."""

    trajectories: list[Path]
    structure: Path
    logs: list[Path]
    checkpoint: Path
    second_trajectories: list[Path]

    @classmethod
    def beside(cls, trajectory: Path, replicas: int | None, has_second: bool = False) -> "Outputs":
        """Return the names that follow from ``--output``."""
        other = trajectory.with_suffix(".xtc" if written_format(trajectory) == "trr" else ".trr")
        structure, log, checkpoint = map(trajectory.with_suffix, (".pdb", ".csv", ".chk"))
        seconds = numbered(other, replicas) if has_second else []
        return cls(numbered(trajectory, replicas), structure, numbered(log, replicas), checkpoint, seconds)

    @property
    def paths(self) -> list[Path]:
        return [*self.trajectories, self.structure, *self.logs, self.checkpoint, *self.second_trajectories]

    def __str__(self) -> str:
        others = [self.second_trajectories, [self.structure], self.logs, [self.checkpoint]]
        return f"{listed(self.trajectories)}, with {', '.join(map(listed, filter(None, others)))}"

    def trajectories_of(self, replica: int) -> list[Path]:
        return [paths[replica] for paths in (self.trajectories, self.second_trajectories) if paths]


class Written(NamedTuple):
    """How far a replica's trajectory, log and second trajectory had been written."""

    frames: FilePosition = FILE_START
    rows: FilePosition = FILE_START
    second_frames: FilePosition = FILE_START


def numbered(path: Path, replicas: int | None) -> list[Path]:
    """Return the name of each replica's file. The numbers have one width, so that the names sort."""
    if replicas is None:
        return [path]
    width = len(str(replicas - 1))
    return [path.with_stem(f"{path.stem}_{number:0{width}}") for number in range(replicas)]


def listed(paths: list[Path]) -> str:
    return str(paths[0]) if len(paths) == 1 else f"{paths[0]} ... {paths[-1]}"
