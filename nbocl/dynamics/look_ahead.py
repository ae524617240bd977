"""Guessing what a loop of short calls will ask for next, and enqueuing it before it is asked for."""

from collections.abc import Callable
from typing import NamedTuple

import pyopencl as cl
from numpy.typing import NDArray

from ..opencl import Executor
from .gate import Gate
from .observables import Observation, Observer


class HeldSteps(NamedTuple):
    """A fused launch that is waiting at the gate, and any observation that has been enqueued behind it."""

    end: int  # the step that it will reach
    launched: cl.Event
    observation: Observation | None


class LookAhead:
    """A look-ahead starts the work that a caller's loop is expected to ask for next.

    The guess is that the loop goes on as it has gone twice. A wrong guess changes no bit, and costs only
    time.

    The device makes an observation while the host returns from the steps. It finds the next step's forces
    while the host is in the caller's code.

    Args:
        observer: Returns the run's :class:`Observer`.

    Attributes:
        gate: The gate among the stages of a step, if a step has one.
    """

    gate: Gate | None = None
    _held: HeldSteps | None = None
    _observation: Observation | None = None  # of the present state

    def __init__(self, queue: cl.CommandQueue, observer: Callable[[], Observer]) -> None:
        self._queue, self._observer = queue, observer
        self._steps = self._last_steps = 0  # the next call's, or 0 without a guess; the last call's
        # The kick time that is expected, and those asked for after the last two calls for steps.
        self._kick_time: float | None = None
        self._last_kick: float | None = None
        self._kick_before: float | None = None

    def note_steps(self, steps: int) -> None:
        """Take note of a call for steps."""
        self._steps, self._last_steps = steps if steps == self._last_steps else 0, steps
        self._kick_time = self._last_kick if self._last_kick == self._kick_before else None
        self._kick_before, self._last_kick = self._last_kick, None

    def take_observables(self, kick_time: float) -> NDArray | None:
        """Take note that an observation is wanted, and return its observables if it has been enqueued."""
        begun, self._observation, self._last_kick = self._observation, None, kick_time
        return begun.finish() if begun is not None and begun.kick_time == kick_time else None

    def observe(self) -> None:
        """Enqueue any observation that is expected, behind a call's last steps."""
        self._observation = self._begin_observation()
        self._queue.flush()

    def hold(self, stepping: Executor, step: int, most_steps: int) -> None:
        """Enqueue any steps that are expected from this one on, to wait at the gate."""
        if 0 < self._steps <= most_steps and self.gate is not None and self.gate.holds_next():
            launched = stepping.run(step, step + self._steps)
            self._held = HeldSteps(step + self._steps, launched, self._begin_observation())
            self._queue.flush()

    def has_steps_to(self, end: int) -> bool:
        """Say whether steps are waiting that would reach this one."""
        return self._held is not None and self._held.end == end

    def release(self, step: int) -> cl.Event:
        """Let the waiting steps be taken, from this one on, and return their launch's event."""
        assert self.gate is not None and self._held is not None
        self.gate.release(step)
        (_, launched, self._observation), self._held = self._held, None
        return launched

    def dismiss(self, has_given_up: bool = False) -> None:
        """End any steps that are waiting, so that other commands can run, or clear up after such steps."""
        if self.gate is not None and (self._held is not None or has_given_up):
            self.gate.shut()
            self._held = None

    def forget(self, has_given_up: bool = False) -> None:
        """Dismiss any waiting steps and drop any observation, because the state is about to change."""
        self._observation = None
        self.dismiss(has_given_up)

    def _begin_observation(self) -> Observation | None:
        # A callback must not be called unasked, and so only an observation that is one launch goes ahead.
        if self._kick_time is None or not (observer := self._observer()).executor.is_one_launch:
            return None
        return observer.begin(self._kick_time)
