"""Ctrl-C and SIGTERM, deferred until the work can stop cleanly."""

import signal
import sys
from typing import Self

import typer

from ...parallel.ranks import Ranks

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Notes the first Ctrl-C or SIGTERM within a ``with`` block. A second Ctrl-C ends the process at once.

    Attributes:
        received: The signal, or ``None``.
    """

    received: signal.Signals | None = None

    def __enter__(self) -> Self:
        self._earlier = {number: signal.signal(number, self._note) for number in SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def has_come(self, ranks: Ranks) -> bool:
        """Say whether any of the ranks has had a signal. If so, they all count as having had it."""
        if received := next(filter(None, ranks.allgather(self.received)), None):
            self.received = received
        return received is not None

    def leave(self, step: int) -> None:
        """End the command as the signal would have, if there was one. The checkpoint is of this step."""
        if self.received is not None:
            print(f"Stopped by {self.received.name} at step {step}; go on with --resume", file=sys.stderr)
            raise typer.Exit(128 + self.received)

    def _note(self, number: int, _: object) -> None:
        self.received = signal.Signals(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
