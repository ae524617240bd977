"""Writing a run's files in a thread of its own, while the device takes the next steps."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from ...parallel.ranks import Ranks
from ..messages import warn


class WriteBehind:
    """A thread on the first rank that writes one job at a time, while the run goes on.

    All ranks call its methods, and all get a job's error. Each job waits for the one before, and an error
    ends the run. So no checkpoint counts an unwritten frame.
    """

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self._thread = ranks, ThreadPoolExecutor(1, "nbocl-write")
        self._job: Future | None = None

    def start(self, job: Callable[[], object]) -> None:
        """Finish the last job, and begin this one. It may use only what nothing else changes."""
        self.finish()
        if self._ranks.rank == 0:
            self._job = self._thread.submit(job)

    def finish(self, waits: bool = True) -> None:
        """Raise any error of the last job. Unless it ``waits``, a job that is still running is left alone."""
        with self._ranks.agreed():
            if (job := self._job) is not None and (waits or job.done()):
                error, self._job = job.exception(), None
                if error is not None:
                    raise error

    def abandon(self) -> None:
        """Wait for the last job when the run has failed for another reason, perhaps on this rank alone."""
        job, self._job = self._job, None
        if job is not None and (error := job.exception()) is not None:
            warn(f"The last output was not written either: {error}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abandon()
        self._thread.shutdown()
