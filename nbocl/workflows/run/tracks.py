"""What a run writes into each of its trajectories. It has one, or the two that an mdp asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...dynamics.views import Trajectory
from ...io.loaded import Loaded, Selection
from ...io.trajectories.writer import XTC_PRECISION, WrittenFrame
from ...model import Indices


@dataclass(frozen=True)
class Track:
    """The contents of one trajectory.

    Attributes:
        positions: The steps between the frames that have positions, or 0 for none.
        velocities: Likewise.
        forces: Likewise.
        selection: That of ``--output-selection``.
        groups: Those of the mdp's ``compressed-x-grps``.
        precision: How many parts an XTC file divides a nm into.
    """

    positions: int = 0
    velocities: int = 0
    forces: int = 0
    selection: Selection | None = None
    groups: Sequence[str] = ()
    precision: float = XTC_PRECISION

    @property
    def intervals(self) -> list[int]:
        return [interval for interval in (self.positions, self.velocities, self.forces) if interval]

    def atoms(self, loaded: Loaded) -> Indices | None:
        """Return the atoms that it holds, or None for all."""
        if self.groups:
            return np.unique(np.concatenate(loaded.mdp_groups(self.groups, "compressed-x-grps")))
        return None if self.selection is None else loaded.select(self.selection, "--output-selection")

    def frame(self, replica: Trajectory, taken: int, atoms: Indices | None) -> WrittenFrame | None:
        """Return what is due of these atoms when the run has taken so many steps, if anything is."""
        readers = (
            (self.positions, lambda: replica.positions(wrap=True)),
            (self.velocities, replica.velocities),
            (self.forces, replica.forces),
        )
        rows = slice(None) if atoms is None else atoms
        parts = [read()[rows] if interval and taken % interval == 0 else None for interval, read in readers]
        return (
            None if all(part is None for part in parts) else WrittenFrame(replica.steps, replica.box, *parts)
        )
