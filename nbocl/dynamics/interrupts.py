"""Holding Ctrl-C back while a step that moves the atoms in several launches is only partly enqueued."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def held_interrupts(wanted: bool) -> Iterator[list]:
    """Yield a list that an interrupt fills, so that the block can end early. Its handler runs afterwards."""
    held: list = []
    is_main = wanted and threading.current_thread() is threading.main_thread()  # no other runs handlers
    if not (is_main and callable(handler := signal.getsignal(signal.SIGINT))):
        yield held
        return
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
