"""A command under mpiexec, where the first rank speaks for all."""

import io
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout

import typer

from ..model import Error, InputError
from ..parallel.ranks import Ranks, launched
from .messages import counted


@contextmanager
def job(*arguments: object) -> Iterator[Ranks]:
    """Yield the ranks, which must all have been given these arguments. All but the first are silent."""
    ranks = launched()
    with nullcontext() if ranks.rank == 0 else _silenced():
        if any(each != arguments for each in ranks.allgather(arguments)):
            raise InputError(
                "the ranks were given different files or options; give all the same, or run them without MPI"
            )
        yield ranks


def describe_devices(devices: list[str]) -> str:
    """Return a line for each of the ranks' devices, with the number of ranks on it."""
    return "\n".join(
        f"Device:   {name}" + (f", {counted(ranks, 'rank')}" if len(devices) > 1 else "")
        for name, ranks in Counter(devices).items()
    )


@contextmanager
def _silenced() -> Iterator[None]:
    """Suppress output, warnings and error messages, since the first rank prints the same ones."""
    unread = io.StringIO()
    try:
        with redirect_stdout(unread), redirect_stderr(unread), warnings.catch_warnings(action="ignore"):
            yield
    except (Error, OSError, typer.BadParameter) as error:
        raise typer.Exit(1) from error
