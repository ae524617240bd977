"""What a calculator keeps on the device, beside its own buffers, to evaluate series of frames."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from ..engine.batch.evaluator import BatchEvaluator, Wanted
from ..engine.domain.system_call import SystemCall
from ..engine.particle_parameters import ParticleParameters
from .frame_queue import FrameQueue

if TYPE_CHECKING:
    from .nonbonded import Nonbonded
    from .potential import Potential


class SeriesBuffers:
    """Each is made when it is first needed. Only :meth:`queue` takes the calculator's lock by itself."""

    def __init__(self, calculator: "Nonbonded") -> None:
        self._calculator = calculator
        self._second: Nonbonded | None = None
        self._evaluator: BatchEvaluator | None = None  # takes a small system's frames, many at a time
        self._queues: list[FrameQueue] = []  # of the series that are under way

    def second(self) -> "Nonbonded":
        """Return a calculator like the first, which takes every other frame, or a trial's evaluations."""
        self._calculator._open()
        self._second = self._second or self._calculator._twin()
        return self._second

    @contextmanager
    def queue(self, size: int, wanted: Wanted, alone: Callable[[Any, Any], Any]) -> Iterator[FrameQueue]:
        """Return a queue for one series. Its frames are finished before any change of parameters."""
        calculator = self._calculator
        queue = FrameQueue(calculator._lock, size, self._evaluator_for, wanted, alone)
        with calculator._lock:
            calculator._open()
            self._queues.append(queue)
        try:
            yield queue
        finally:
            with calculator._lock:
                self._queues.remove(queue)
                queue.abandon()
                if isinstance(calculator._engine, SystemCall):  # any of the frames may have been its last
                    calculator._engine.forget_evaluation()

    def finish_frames(self) -> None:
        """Evaluate all frames that have been taken in."""
        for queue in self._queues:
            queue.finish()

    def set_parameters(self, values: Mapping[str, float]) -> None:
        """Follow the calculator's named parameters."""
        if self._evaluator is not None:
            self._evaluator.set_parameters(values)
        if self._second is not None:
            cast("Potential", self._second)._set_parameters(values)

    def drop(self) -> None:
        """Finish the frames, and free the device's memory."""
        self.finish_frames()
        if self._evaluator is not None:
            evaluator, self._evaluator = self._evaluator, None
            evaluator.reset()
        if self._second is not None:
            second, self._second = self._second, None
            second.close()

    def _evaluator_for(self, queue: FrameQueue) -> BatchEvaluator:
        own, call = self._calculator, self._calculator._only_call("a batch")
        for other in self._queues:
            if other is not queue:
                other.collect()
        if self._evaluator is None:
            parameters, size = ParticleParameters(own.particles, own.settings), own._batch_size()
            evaluator = BatchEvaluator(own._devices[0], size, parameters, own._staging, own._system)
            evaluator.set_parameters(call.parameter_values())
            self._evaluator = evaluator
        return self._evaluator
