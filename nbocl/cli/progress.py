"""The progress bar."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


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
