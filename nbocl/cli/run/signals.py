"""Signals and the limit on the wall time, which are deferred until the work can stop cleanly."""

import signal
import sys
from time import monotonic
from typing import NamedTuple, Self

import typer

from ...parallel.ranks import Ranks

SIGNALS = [signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]


class Cause(NamedTuple):
    """Why a command stops before its last step, and its exit status then."""

    name: str
    status: int


OUT_OF_TIME = Cause("--max-hours", 75)  # EX_TEMPFAIL of sysexits.h, which asks for another try


class StopRequest:
    """Notes a signal within a ``with`` block, or that the time is up. A second Ctrl-C ends the process.

    Args:
        deadline: By ``time.monotonic``.
    """

    _cause: Cause | None = None

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline

    def __enter__(self) -> Self:
        self._earlier = {number: signal.signal(number, self._note) for number in SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def has_come(self, ranks: Ranks) -> bool:
        """Say whether any of the ranks has a cause to stop. If so, they all count as having it."""
        own = self._cause or (OUT_OF_TIME if monotonic() >= self._deadline else None)
        if cause := next(filter(None, ranks.allgather(own)), None):
            self._cause = cause
        return cause is not None

    def leave(self, step: int) -> None:
        """End the command with the cause's status, if there was one. The checkpoint is of this step."""
        if self._cause is not None:
            print(f"Stopped by {self._cause.name} at step {step}; go on with --resume", file=sys.stderr)
            raise typer.Exit(self._cause.status)

    def _note(self, number: int, _: object) -> None:
        self._cause = Cause(signal.Signals(number).name, 128 + number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
