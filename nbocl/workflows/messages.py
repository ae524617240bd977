"""What a workflow says as it works. It all goes to the logger ``nbocl``, which the commands print."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ..model import Error

log = logging.getLogger("nbocl")
say, warn = log.info, log.warning
NOTE = logging.WARNING + 1
"""The level of a remark on the files. Python shows it unasked, and a command prints it below its header."""
FLAG = re.compile(r"(?<![^\s(])(?:--([a-z][a-z-]*[a-z])|-o)(?![\w-])( (?:none|\d[\d.]*)\b(?![.:]\d| \d))?")
"""An option, with its value if that is one number or none."""


def note(text: str) -> None:
    log.log(NOTE, f"Note:     {text}")


def counted(count: int, noun: str) -> str:
    """Return the count with its noun, as in "1 frame" or "2 frames"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def flag_of(keyword: str) -> str:
    """Return the command's option for a keyword."""
    return "--" + keyword.replace("_", "-")


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Have errors and logged lines name a function's keywords, in place of the command's options."""

    def as_keyword(flag: re.Match[str]) -> str:
        name, value = (flag[1] or "output").replace("-", "_"), (flag[2] or "").title().replace(" ", "=")
        return f"`{name}{value}`"

    def reworded(text: object) -> str:
        return FLAG.sub(as_keyword, str(text))

    def reword(record: logging.LogRecord) -> bool:
        record.msg = reworded(record.msg)
        return True

    log.addFilter(reword)
    try:
        yield
    except Error as error:
        error.args = (reworded(error),)
        raise
    finally:
        log.removeFilter(reword)


def progress_bar(wanted: bool = True, with_speed: bool = False) -> Progress:
    """Return a bar that shows on a terminal only, on standard error, and leaves nothing behind.

    It is one of the things that the logger says, so it needs the level ``INFO``. With a speed, every task
    needs a field ``speed``: the text to show.
    """
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[speed]}" if with_speed else ""),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not (wanted and console.is_terminal and log.isEnabledFor(logging.INFO)),
    )
