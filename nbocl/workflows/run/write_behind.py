"""Writing a run's files in a thread of its own, while the device takes the next steps."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from ...parallel.ranks import Ranks


class WriteBehind:
    """Does one job at a time on the first rank. All ranks make its calls, and all get a job's error.

    A job begins only if the one before has succeeded, so no checkpoint counts a frame that was not written.
    """

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self._thread = ranks, ThreadPoolExecutor(1, "nbocl-write")
        self._job: Future | None = None

    def start(self, job: Callable[[], object]) -> None:
        """Finish the last job, and begin this one. It may use only what nothing else changes."""
        self.finish()
        if self._ranks.rank == 0:
            self._job = self._thread.submit(job)

    def finish(self) -> None:
        """Wait for the last job, and raise its error, if it has had one."""
        job, self._job = self._job, None
        with self._ranks.agreed():
            if job is not None:
                job.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
