"""From a trajectory's frames to their energies."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...calculators.frame_queue import Block
from ...calculators.nonbonded import Nonbonded
from ...engine.batch.evaluator import Wanted
from ...engine.diagnosis import unusable_position
from ...io.trajectories.reader import Frame
from ...model import ClashError, Floats, GroupEnergies, Groups, InputError, OutOfRangeError, Result, System
from ...model.result import Series, as_series

VIRIAL_COLUMNS = tuple(f"virial_{row}{column}" for row in "xyz" for column in "xyz")


@dataclass(frozen=True)
class Scores:
    """Some frames' rows of the table, and their forces if they are wanted.

    A frame with a ``problem``, whose numbers are NaN, or with ``groups`` comes alone.
    """

    rows: Floats  # the frame's number, its time, the terms, their total, and any virial
    forces: NDArray | None
    status: str = "ok"
    problem: str | None = None
    groups: GroupEnergies | None = None

    def one_by_one(self) -> Iterator["Scores"]:
        """Yield each frame's."""
        for row in range(len(self.rows)):
            forces = None if self.forces is None else self.forces[row : row + 1]
            yield Scores(self.rows[row : row + 1], forces, self.status, self.problem, self.groups)


class Failure(NamedTuple):
    """Why a frame has no score."""

    status: str
    problem: str


@dataclass(frozen=True)
class Scorer:
    """Computes frames. A clash or a NaN is reported in its row, and does not stop the run."""

    nonbonded: Nonbonded
    system: System
    terms: tuple[str, ...]
    virial: bool
    keep_forces: bool
    groups: Groups | None

    def scores(self, blocks: Iterable[list[Frame]]) -> Generator[Scores, None, None]:
        """Yield the scores of all frames, in order."""
        waiting: deque[Frame] = deque()

        def taken_in(frames: list[Frame]) -> Block:
            waiting.extend(frames)
            return Block([frame.positions for frame in frames], [frame.box for frame in frames])

        wanted = Wanted(True, self.virial, self.keep_forces or self._passes_forces, shift_forces=False)
        if not (size := self.nonbonded._batch_size() if self.groups is None else 0):
            blocks = ([frame] for block in blocks for frame in block)  # so that each row is written at once
        with self.nonbonded._series.queue(size, wanted, self._alone) as queue:
            for count, each in queue.outcomes(map(taken_in, blocks)):
                yield self._scores_of([waiting.popleft() for _ in range(count)], each)

    @property
    def _passes_forces(self) -> bool:
        return (self.keep_forces or self.virial) and len(self.system._sites.indices) > 0

    def _alone(self, positions: NDArray, box: Floats | None) -> Result | Failure:
        if not np.isfinite(positions).all():
            atom = np.argwhere(~np.isfinite(positions))[0, 0]
            return Failure("not-finite", f"atom {atom} is at {positions[atom].tolist()}")
        if (too_far := unusable_position(np.arange(len(positions)), positions)) is not None:
            return Failure("out-of-range", str(too_far))
        try:
            return self.nonbonded.compute(positions, box, virial=self.virial, groups=self.groups)
        except OutOfRangeError as error:
            return Failure("clash" if isinstance(error, ClashError) else "out-of-range", str(error))

    def _scores_of(self, frames: Sequence[Frame], outcome: Series | Result | Failure | InputError) -> Scores:
        if isinstance(outcome, InputError):
            raise InputError(f"frame {frames[0].number}: {outcome}") from outcome
        labels = [frame.number for frame in frames], [frame.time for frame in frames]
        if isinstance(outcome, Failure):
            numbers = np.full((1, len(self.terms) + 1 + len(VIRIAL_COLUMNS) * self.virial), np.nan)
            unknown = np.full((1, *frames[0].positions.shape), np.nan, np.float32)
            forces = unknown if self.keep_forces else None
            return Scores(np.column_stack([*labels, numbers]), forces, *outcome)
        groups = outcome.groups if isinstance(outcome, Result) else None
        series = as_series(outcome)
        assert series.terms is not None and series.energy is not None
        forces, virials = series.forces, series.virial
        if self._passes_forces and forces is not None:
            for row, frame in enumerate(frames):
                virial = None if virials is None else virials[row]
                forces[row] = self.system.pass_site_forces(forces[row], frame.positions, frame.box, virial)
        terms = [series.terms[name] for name in self.terms]
        elements = [] if virials is None else [virials.reshape(-1, 9)]
        rows = np.column_stack([*labels, *terms, series.energy, *elements])
        kept = np.asarray(forces, np.float32) if self.keep_forces else None
        return Scores(rows, kept, groups=groups)
