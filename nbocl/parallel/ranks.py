"""The processes of an MPI job, and how they fail together. mpi4py is imported only when it is needed."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..model import DeviceError, Error, InputError

Item = TypeVar("Item")

SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
"""The launchers of MPICH, Intel MPI, Open MPI and MVAPICH, and srun with PMI-2, state their size in these."""
SPIN = 2e-4  # s; a wait this short is over before a sleep would be
LONGEST_NAP = 3e-4  # s
NOTHING_TO_AGREE = nullcontext()


class Ranks:
    """The processes that share a job. This class is for a single one, which needs no MPI."""

    rank, local_rank, size = 0, 0, 1
    comm: Any = None

    def agreed(self) -> AbstractContextManager[None]:
        """Raise on every rank if the block raises on any. All ranks must enter it."""
        return NOTHING_TO_AGREE

    def allgather(self, value: Item) -> list[Item]:
        """Return each rank's value."""
        return [value]

    def on_first(self, work: Callable[[], Item]) -> Item:
        """Have the first rank do the work, and return its result, or raise its error, on all."""
        with self.agreed():
            results = [work()] if self.rank == 0 else []
        return self.allgather(results)[0][0]

    def in_turn(self, items: Iterator[Item], take: Callable[[Item], object]) -> None:
        """Have the first rank take one item from each rank in turn, until one runs out.

        An error in making an item is raised in its turn, on every rank, after the items before it are taken.
        """
        for item in items:
            take(item)

    def abort_if_exiting(self, failure: object) -> None:
        """Have a failing exit end the other ranks too, where MPI would wait for them."""

    def close(self) -> None:
        """Free the communicator."""


class MpiRanks(Ranks):
    """The processes of a communicator. Every method is collective, except :meth:`wait`.

    Attributes:
        mpi: The module ``mpi4py.MPI``.
        comm: A copy of the communicator, so that no message can be mistaken for one of the caller's.
        local_rank: Among the ranks on this machine.
    """

    def __init__(self, comm: Any = None) -> None:
        self.mpi = mpi = _import_mpi()
        comm = mpi.COMM_WORLD if comm is None else comm
        if not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
            raise InputError(f"comm is {comm!r}; give an mpi4py intracommunicator that this process is in")
        self.comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        machine = self.comm.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank = machine.rank
        machine.Free()
        if self.size > 1:
            _abort_when_uncaught()

    @contextmanager
    def agreed(self, values: list[float] | None = None) -> Iterator[None]:
        """With the same message, each of any ``values`` is replaced by its largest over the ranks."""
        failure, values = None, values or []
        try:
            yield
        except Exception as error:
            failure = error
        has_failed, *values[:] = self.largest([failure is not None, *values])
        if not has_failed:
            return
        portable = failure is None or isinstance(failure, Error | OSError)  # others may not survive pickling
        reports = self.allgather(failure if portable else Error(f"{type(failure).__name__}: {failure}"))
        rank, first = next((rank, report) for rank, report in enumerate(reports) if report is not None)
        shared = failure if failure is not None and rank == self.rank else first
        shared.add_note(f"(on rank {rank} of {self.size})")
        raise shared

    def allgather(self, value: Item) -> list[Item]:
        return self.comm.allgather(value)

    def in_turn(self, items: Iterator[Item], take: Callable[[Item], object]) -> None:
        ended = False
        while not ended:
            outcome: Item | Exception | None
            try:
                outcome = next(items, None)
            except (Error, OSError) as error:
                outcome = error
            ended = bool(self.largest([outcome is None])[0])
            outcomes = self.comm.gather(outcome) or []
            with self.agreed():
                for outcome in outcomes:
                    if outcome is None:
                        break
                    if isinstance(outcome, Exception):
                        raise outcome
                    take(outcome)

    def gather(self, array: NDArray) -> NDArray:
        """Return all ranks' arrays, of one shape, stacked."""
        return np.stack(self.allgather(array))

    def largest(self, values: Sequence[float]) -> list[float]:
        """Return the largest of each value over the ranks."""
        array = np.array(values, float)
        self.wait([self.comm.Iallreduce(self.mpi.IN_PLACE, array, self.mpi.MAX)])
        return array.tolist()

    def all_to_all(self, outgoing: list, incoming: list) -> None:
        """Exchange blocks of any datatypes, as mpi4py describes them."""
        # MPI moves such blocks in small pieces, and only while it is being called. So the naps come first.
        self.wait([self.comm.Ibarrier()])
        self.comm.Alltoallw(outgoing, incoming)

    def wait(self, requests: list[Any]) -> None:
        """Wait for requests. MPI's own wait spins, and would take half the core from a CPU device."""
        began = time.perf_counter()
        while not self.mpi.Request.Testall(requests):
            if (waited := time.perf_counter() - began) > SPIN:
                time.sleep(min(waited / 16, LONGEST_NAP))

    def abort_if_exiting(self, failure: object) -> None:
        if isinstance(failure, SystemExit) and self.size > 1:
            from mpi4py.run import set_abort_status

            set_abort_status(failure)

    def close(self) -> None:
        self.comm.free()


def launched() -> Ranks:
    """Return the ranks that a launcher such as mpiexec has started, without MPI if there are no others."""
    if (size := _launched_size()) == 1:
        return Ranks()
    ranks = MpiRanks()
    if size is not None and ranks.size < size:
        raise DeviceError(
            f"{size} processes were launched, but MPI sees {ranks.size}; use the mpiexec of the MPI library "
            "that mpi4py loads"
        )
    return ranks


def _launched_size() -> int | None:
    """Return how many processes were launched together, or None if only MPI can tell."""
    if sizes := [int(size) for name in SIZE_VARIABLES if (size := os.environ.get(name))]:
        return max(sizes)
    if not (rank := os.environ.get("PMIX_RANK")):
        return 1  # without a process manager, Slurm's tasks are independent programs
    # PMIx states no size, but srun does, for the step or else for the job.
    size = os.environ.get("SLURM_STEP_NUM_TASKS") or os.environ.get("SLURM_NTASKS")
    return int(size) if size and int(size) > int(rank) else None


def _import_mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise DeviceError(
            f"MPI cannot be loaded ({str(error).splitlines()[0]}); install nbocl's extra `mpi`, and an MPI "
            "library such as mpich from PyPI"
        ) from error
    return MPI


@functools.cache
def _abort_when_uncaught() -> None:
    """End the job at an uncaught exception. Otherwise this rank would wait in MPI_Finalize for the others."""
    report = sys.excepthook

    def report_and_abort(*failure: Any) -> None:
        try:
            report(*failure)
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(0.2)  # a launcher drops the output that it has not yet passed on
        finally:
            _import_mpi().COMM_WORLD.Abort(1)

    sys.excepthook = report_and_abort
