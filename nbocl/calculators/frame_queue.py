"""Gathering a series' frames into batches, and handing out what becomes of them in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..engine.batch.evaluator import Batch, BatchEvaluator, Wanted
from ..model import InputError
from ..model.result import map_arrays
from .pending import Pending

FEWEST_FRAMES = 32
"""A shorter series goes a frame at a time, which spares it a batch's buffers and kernels."""


class Block(NamedTuple):
    """Some frames that follow each other. Checked ones are numpy arrays that stay as they are."""

    positions: Sequence[Any]  # if checked, N × 3 of float32 or float64
    boxes: Sequence[Any]  # if checked, numbers or None
    is_checked: bool = True


class FrameQueue:
    """The frames of one series that have been taken in and not yet handed out.

    Args:
        lock: The calculator's. It is free while frames are made, and while outcomes are used.
        size: The frames in a batch, or 0 if each goes alone.
        evaluator: Returns the calculator's present one, with no other queue's batch under way.
        alone: Takes the positions and the box of a frame for which no batch has a result. If it returns a
            ``Pending``, the next frame is started before that is waited for.
    """

    def __init__(
        self,
        lock: threading.RLock,
        size: int,
        evaluator: Callable[["FrameQueue"], BatchEvaluator],
        wanted: Wanted,
        alone: Callable[[Any, Any], Any],
    ) -> None:
        self.size = size
        self._lock, self._evaluator, self._wanted, self._alone = lock, evaluator, wanted, alone
        self._positions: list[Any] = []  # gathered for the next batch
        self._boxes: list[Any] = []
        self._launched: deque[tuple[BatchEvaluator, Batch, list[Any]]] = deque()
        self._outcomes: deque[tuple[int, Any]] = deque()

    def outcomes(self, blocks: Iterable[Block]) -> Iterator[tuple[int, Any]]:
        """Yield, in order, counts of frames, with their ``Series``, or what ``alone`` gives or raises.

        If making a block fails, the frames before it come first.
        """
        blocks, failure = iter(blocks), None
        while True:
            try:
                block = next(blocks, None)
            except Exception as error:
                block, failure = None, error
            with self._lock:
                self.finish() if block is None else self._add(block)
            is_running = block is not None and self._outcomes and isinstance(self._outcomes[-1][1], Pending)
            while len(self._outcomes) > bool(is_running):
                count, outcome = self._outcomes.popleft()
                yield count, _or_error(outcome.result) if isinstance(outcome, Pending) else outcome
            if failure is not None:
                raise failure
            if block is None:
                return

    def finish(self) -> None:
        """Evaluate all frames that have been taken in. The caller holds the lock."""
        while len(self._positions) >= (1 if self._launched else FEWEST_FRAMES):
            self._launch()
        self.collect()
        while self._positions:
            self._outcomes.append(self._evaluate_alone(self._positions[0], self._boxes[0]))
            del self._positions[0], self._boxes[0]

    def collect(self) -> None:
        """Wait for the batches that are under way, and keep their outcomes. The caller holds the lock."""
        while self._launched:
            self._collect_first()

    def abandon(self) -> None:
        """Drop the batches that are under way. The caller holds the lock."""
        while self._launched:
            self._launched.pop()[0].reset()

    def _add(self, block: Block) -> None:
        if not (block.is_checked and self.size):
            self.finish()
            self._outcomes.extend(map(self._evaluate_alone, block.positions, block.boxes))
            return
        self._positions.extend(block.positions)
        self._boxes.extend(block.boxes)
        while len(self._positions) >= max(self.size, FEWEST_FRAMES * (not self._launched)):
            self._launch()

    def _launch(self) -> None:
        """Launch the next batch, and only then wait for the one before it."""
        evaluator = self._evaluator(self)
        positions, boxes = self._positions[: self.size], self._boxes[: self.size]
        self._launched.append((evaluator, evaluator.launch(positions, boxes, self._wanted), boxes))
        del self._positions[: self.size], self._boxes[: self.size]
        if len(self._launched) > 1:
            self._collect_first()

    def _collect_first(self) -> None:
        evaluator, batch, boxes = self._launched[0]
        frames, series = evaluator.results(batch)
        outcomes, first = [], 0
        for missing in [*np.setdiff1d(np.arange(len(boxes)), frames).tolist(), len(boxes)]:
            if (end := int(np.searchsorted(frames, missing))) > first:
                outcomes.append((end - first, map_arrays(itemgetter(slice(first, end)), series)))
            if missing < len(boxes):
                outcomes.append(self._evaluate_alone(batch.positions[missing], boxes[missing]))
            first = end
        self._outcomes.extend(outcomes)
        self._launched.popleft()

    def _evaluate_alone(self, positions: Any, box: Any) -> tuple[int, Any]:
        return 1, _or_error(self._alone, positions, box)


def _or_error(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except InputError as error:
        return error
