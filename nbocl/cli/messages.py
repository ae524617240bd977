"""Printing what a workflow says."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OUT_OF_TIME = 75
"""The exit status after ``--max-hours``: EX_TEMPFAIL of sysexits.h, which asks for another try."""


class Printer(logging.Handler):
    """Prints warnings on standard error, and the rest on standard output unless a table goes there."""

    def __init__(self, keeps_output_free: bool) -> None:
        super().__init__()
        self._keeps_output_free = keeps_output_free

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            print(f"warning: {record.getMessage()}", file=sys.stderr)
        else:
            print(record.getMessage(), file=sys.stderr if self._keeps_output_free else sys.stdout, flush=True)


@contextmanager
def printing(keeps_output_free: bool = False) -> Iterator[None]:
    """Print all that is said to nbocl's logger, and show its progress bars."""
    log, printer = logging.getLogger("nbocl"), Printer(keeps_output_free)
    level, propagates = log.level, log.propagate
    log.addHandler(printer)
    log.setLevel(logging.INFO)
    log.propagate = False  # a library may have given the root logger a handler
    try:
        yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)
        log.propagate = propagates
