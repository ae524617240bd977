"""Measuring before the user asks, in a loop that measures after each call for steps."""

import pyopencl as cl


class LookAhead:
    """Says when an observation should be enqueued right behind the steps, and keeps it until it is asked for.

    The device then makes it while the host returns from the steps. An observation changes no bit of a run,
    so a wrong guess costs only its time.

    Attributes:
        begun: The event of one that was made at the present state.
    """

    def __init__(self) -> None:
        self.begun: cl.Event | None = None
        # The kick times that were asked for after the last call for steps, and after the one before.
        self._last: float | None = None
        self._before: float | None = None

    def before_steps(self) -> float | None:
        """Return the kick time of the observation that is likely to follow these steps, if one is."""
        likely = self._last if self._last == self._before else None
        self._before, self._last = self._last, None
        return likely

    def take(self, kick_time: float) -> cl.Event | None:
        """Take note that an observation is wanted, and return the event of any that will do."""
        self._last = kick_time
        return self.begun if kick_time == self._before else None
