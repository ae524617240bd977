"""What the commands show as they work: warnings, counts and the progress bar."""

import sys

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    """Return the count with its noun, as in "1 frame" or "2 frames"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def progress_bar(wanted: bool = True, with_speed: bool = False) -> Progress:
    """Return a bar that shows on a terminal only, on standard error, and leaves nothing behind.

    With a speed, every task needs a field ``speed``: the text to show.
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
        disable=not (wanted and console.is_terminal),
    )
