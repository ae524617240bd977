"""A workflow that several MPI ranks share, of which the first speaks for all."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..model import Error, InputError
from ..parallel.ranks import MpiRanks, Ranks, launched
from .messages import counted, log

LAUNCHED = "launched"
"""As ``comm``: the processes that a launcher such as mpiexec has started, if there are several."""


@contextmanager
def job(comm: Any, *arguments: object) -> Iterator[Ranks]:
    """Yield the ranks of a communicator, which must all have been given these arguments."""
    is_launched = isinstance(comm, str) and comm == LAUNCHED
    ranks = launched() if is_launched else Ranks() if comm is None else MpiRanks(comm)
    try:
        with first_speaking(ranks):
            if any(each != arguments for each in ranks.allgather(arguments)):
                raise InputError(
                    "the ranks were given different files or options; give all the same, or run them "
                    "without MPI"
                )
            yield ranks
    except (Error, OSError) as error:
        if is_launched and ranks.rank:  # the first rank has the same error, and reports it
            raise SystemExit(1) from error
        raise
    ranks.close()


@contextmanager
def first_speaking(ranks: Ranks) -> Iterator[None]:
    """Silence the logger and the warnings on all ranks but the first, which has the same to say."""
    with ExitStack() as stack:
        if ranks.rank:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.callback(setattr, log, "disabled", log.disabled)
            log.disabled = True
        yield


def describe_devices(devices: list[str]) -> str:
    """Return a line for each of the ranks' devices, with the number of ranks on it."""
    return "\n".join(
        f"Device:   {name}" + (f", {counted(ranks, 'rank')}" if len(devices) > 1 else "")
        for name, ranks in Counter(devices).items()
    )
