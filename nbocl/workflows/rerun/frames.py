"""One rank's share of the frames, which are read ahead of the device."""

import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from ...io.loaded import Loaded
from ...io.trajectories.read_ahead import in_blocks, read_ahead
from ...io.trajectories.reader import Frame, Trajectory
from ...model import InputError, System
from ...parallel.ranks import Ranks
from ..inputs import Inputs
from ..messages import progress_bar, warn
from .energies import Scorer, Scores
from .missing_atoms import naming_missing_atoms

# Frames pass from the reader's thread in blocks, since passing one costs more than a GPU takes to score it.
ATOMS_IN_A_BLOCK, FRAMES_IN_A_BLOCK = 200_000, 64


class Frames:
    """A trajectory's frames or, without one, the system's own positions.

    Args:
        stack: Ends the reader's thread.

    Attributes:
        origin: What they come from, for messages.
        first_box: That of the first frame, which the first rank reads at once; None on the others.
    """

    def __init__(
        self, stack: ExitStack, inputs: Inputs, loaded: Loaded, path: Path | None, stride: int, ranks: Ranks
    ) -> None:
        system, atoms = loaded.system, len(loaded.system.particles)
        self.origin, self._ranks = path or inputs, ranks
        self._source = None
        if path is not None:
            step, start = stride * ranks.size, stride * ranks.rank
            self._source = Trajectory(path, atoms, loaded.files.topology.path, step, system.box, start)
        blocks: Iterator[list[Frame]] = iter(())
        if path is not None or ranks.rank == 0:
            size = min(ATOMS_IN_A_BLOCK // (atoms + 1) + 1, FRAMES_IN_A_BLOCK)
            frames = _frames_to_score(system, self._source, inputs, self.origin)
            blocks = stack.enter_context(closing(read_ahead(in_blocks(frames, size))))
        with naming_missing_atoms(path, loaded):
            first = list(itertools.islice(blocks, int(ranks.rank == 0)))
        self.first_box = first[0][0].box if first else None
        self._blocks = itertools.chain(first, blocks)

    def score(self, scorer: Scorer, takers: Sequence[Callable[[Scores], None]], with_bar: bool) -> None:
        """Score them, and have the first rank give all ranks' scores to the takers, in order."""
        rounds = self._source.count if self._source else 1
        with progress_bar(with_bar) as progress, closing(scorer.scores(self._blocks)) as own:
            task = progress.add_task("Frames", total=rounds and rounds * self._ranks.size)

            def record(scores: Scores) -> None:
                for take in takers:
                    take(scores)
                progress.advance(task, len(scores.rows))

            # The ranks' frames alternate, so several ranks pass theirs on one by one.
            singly = itertools.chain.from_iterable(map(Scores.one_by_one, own))
            self._ranks.in_turn(singly if self._ranks.size > 1 else own, record)
        if self._source is not None and self._source.truncated:
            warn(f"{self.origin} is cut off in its last frame; the whole frames before it were scored")


def _frames_to_score(
    system: System, source: Trajectory | None, inputs: Inputs, origin: object
) -> Generator[Frame, None, None]:
    """Yield each frame with the box in which to score it, and with its virtual sites placed."""
    if source is None and system.positions is None:
        raise InputError(f"there are no coordinates in {origin}; give a coordinate file, or a --trajectory")
    for frame in source or [Frame(0, math.nan, np.asarray(system.positions), system.box)]:
        where = f"frame {frame.number} of {origin}" if frame.number and frame.box is None else origin
        if (box := inputs.box_for(system, frame.box, where)) is not frame.box:
            frame = frame._replace(box=box)
        if len(system._sites.indices) and np.isfinite(frame.positions).all():
            frame = frame._replace(positions=frame.positions.astype(np.float64))
            system._sites.place(frame.positions, frame.box)
        yield frame
