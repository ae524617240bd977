"""Signals and the limit on the wall time, which are deferred until the work can stop cleanly."""

import signal
import threading
from time import monotonic
from typing import Any, Self

from ...parallel.ranks import Ranks
from ..messages import warn

SIGNALS = {name: signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)}
OUT_OF_TIME = "--max-hours"


class StopRequest:
    """Notes a signal within a ``with`` block, or that the time is up. A second Ctrl-C is not deferred.

    Args:
        deadline: By ``time.monotonic``.
    """

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._cause: str | None = None
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            self._earlier = {number: signal.signal(number, self._note) for number in SIGNALS.values()}
        return self

    def __exit__(self, *_: object) -> None:
        for number in self._earlier:
            self._give_back(number)

    def has_come(self, ranks: Ranks) -> bool:
        """Say whether any of the ranks has a cause to stop. If so, they all count as having it."""
        own = self._cause or (OUT_OF_TIME if monotonic() >= self._deadline else None)
        if cause := next(filter(None, ranks.allgather(own)), None):
            self._cause = cause
        return cause is not None

    def leave(self, ranks: Ranks, step: int, last_step: int, can_resume: bool = True) -> None:
        """Say why a run has stopped short, and pass on any signal, also one that came in its last steps.

        The signal goes to the program's own handler, which for Ctrl-C raises ``KeyboardInterrupt``. Without
        one, the program exits with the status that a shell would show for the signal.
        """
        if not self.has_come(ranks) or (step == last_step and self._cause == OUT_OF_TIME):
            return
        warn(f"Stopped by {self._cause} at step {step}" + "; go on with --resume" * can_resume)
        if (number := SIGNALS.get(str(self._cause))) is not None:
            if not callable(handler := self._earlier.get(number)):
                raise SystemExit(128 + number)
            handler(number, None)

    def _note(self, number: int, _: object) -> None:
        self._cause = signal.Signals(number).name
        self._give_back(signal.SIGINT)

    def _give_back(self, number: int) -> None:
        # A handler that Python did not install is reported as None, and cannot be put back.
        signal.signal(number, self._earlier.get(number) or signal.SIG_DFL)
