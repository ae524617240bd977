"""What a free-energy run does between steps: samples, exchanges and checkpoints."""

import math
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ...dynamics.replicas import Replicas
from ...dynamics.storage import Arrays, Header
from ...io.checkpoint import write_checkpoint
from ...io.outputs import FilePosition, RecordFile
from ...model import BlowUpError, Error, InputError, OutOfRangeError
from ...model.box import shortest_translations
from ..run.plan import Plan
from .samples import sample_rows, write_header
from .windows import Sampling

VERSION = 1
"""Of what a free-energy run adds to a checkpoint, and of its table of samples."""
STEPS_AT_RISK = 1000
"""About this often a copy of all windows is kept in memory, from which a blow-up is repeated."""
GOOD_STATES = 3
TRIES_FROM_ONE = 3
MOST_TRIES = 12
"""To get past one point of the run. More blow-ups than that mean that the time step is too long."""


class Outputs(NamedTuple):
    """The names of a free-energy run's files."""

    result: Path
    reduced_energies: Path
    samples: Path
    checkpoint: Path

    @classmethod
    def beside(cls, result: Path) -> "Outputs":
        if result.suffix.lower() != ".json":
            raise InputError(f"cannot write a result named {result}; end its name in .json")
        return cls(result, *map(result.with_suffix, (".npz", ".csv", ".chk")))


class GoodState(NamedTuple):
    """What a checkpoint of a recent step would hold, and how far the table had been written then."""

    header: Header
    arrays: Arrays
    position: FilePosition


class Sampler:
    """Keeps the table of samples in step with the checkpoint. All ranks make its calls.

    Args:
        stack: Closes the table.
        entries: For the checkpoint's ``run``. They hold the ``path``, and in ``samples`` the position up to
            which the table is kept. They get what the samples do not show: each window's ``repeats`` and, for
            umbrellas, their ``reach``.

    Attributes:
        saved: The step of the latest checkpoint.
    """

    def __init__(
        self, stack: ExitStack, outputs: Outputs, replicas: Replicas, plan: Plan, entries: dict[str, Any]
    ) -> None:
        ranks, position = plan.ranks, entries["samples"]
        self._ranks, self._replicas, self._protocol = ranks, replicas, cast(Sampling, plan.protocol)
        self.entries, self._arrays, self._checkpoint = entries, plan.arrays(), outputs.checkpoint
        self.intervals = [self._protocol.sample_interval, plan.checkpoint_interval]
        self._steps_at_risk = math.ceil(STEPS_AT_RISK / self.intervals[0]) * self.intervals[0]
        self._good: deque[GoodState] = deque(maxlen=GOOD_STATES)
        self._tries, self._furthest = 0, 0  # the blow-ups since the run last got further, and their step
        entries.setdefault("repeats", [0] * len(replicas))
        self._save(position)  # first, so that there is never a table without a checkpoint

        def open_table() -> None:
            self._table = stack.enter_context(RecordFile(outputs.samples, True, position))
            if not position.length:
                write_header(self._table, entries["path"], self._protocol.umbrella is not None)
                # What --force replaces must not pass for this run's result if the run is stopped.
                outputs.result.unlink(missing_ok=True)
                outputs.reduced_energies.unlink(missing_ok=True)

        ranks.on_first(open_table)
        self._good[0] = self._good[0]._replace(position=ranks.on_first(lambda: self._table.position))

    def record(self) -> None:
        step = self._replicas.steps
        has_sample, has_checkpoint = (step % interval == 0 for interval in self.intervals)
        try:
            if has_sample:
                self._sample()
        except OutOfRangeError as error:
            with suppress(BlowUpError):  # the next step fails too, and so shows which windows are at fault
                self._replicas.step()
            self.recover(BlowUpError(error) if self._replicas._run.all_failures() else error, step)
            return
        if has_checkpoint:
            self.save()
        elif step % self._steps_at_risk == 0:
            self._keep(self._ranks.on_first(lambda: self._table.position))

    def recover(self, error: Error, step: int) -> None:
        """Go back to the last good state, and give the windows that blew up new velocities.

        The estimate needs every window at every time, so all of them take those steps again.
        """
        replicas = self._replicas
        if not isinstance(error, BlowUpError):
            kept = f"The samples are kept, and the checkpoint is of step {self.saved}"
            raise Error(f"{error}. {kept}") from error
        failed = list(replicas._run.all_failures())
        for window in replicas.assignment[failed].tolist():
            self.entries["repeats"][window] += 1
        self._tries, self._furthest = self._tries + 1, max(self._furthest, replicas.steps)
        good = self._good.pop()
        if self._tries % TRIES_FROM_ONE == 0 and self._good:  # this state seems to be past saving
            good = self._good.pop()
        replicas._storage.restore(self._checkpoint, is_reread=False, contents=(good.header, good.arrays))
        for number in failed:
            replicas[number].draw_velocities(self._protocol.temperature.first)
        # The checkpoint goes back before the table does, so that a crash cannot leave it ahead.
        self._ranks.on_first(lambda: self._table.sync())
        self._save(good.position)
        self._ranks.on_first(lambda: self._table.rewind(good.position))
        if self._tries == MOST_TRIES:
            raise Error(
                f"{error}. The run failed to get past that {MOST_TRIES} times. The samples and a checkpoint "
                f"of step {self.saved} are kept; go on with --resume --dt {replicas.dt / 2:g}"
            ) from error

    def save(self) -> None:
        self._save(self._ranks.on_first(lambda: self._table.sync()))

    def _sample(self) -> None:
        replicas, protocol = self._replicas, self._protocol
        reduced, boxes = replicas._run.reduced_energies()
        distances = None if protocol.umbrella is None else protocol.distances(reduced)
        if distances is not None and boxes is not None:
            reach = float(shortest_translations(boxes).min()) / 2
            self.entries["reach"] = min(reach, self.entries.get("reach", reach))
        sample = replicas.time, self.entries["path"], replicas.assignment, reduced, distances
        self._ranks.on_first(lambda: self._table.append(sample_rows(*sample)))
        replicas.exchange()

    def _keep(self, position: FilePosition) -> None:
        """Make the present state the last good one."""
        self._good.append(GoodState(*self._replicas._storage.contents(), position))
        if self._replicas.steps > self._furthest:
            self._tries = 0

    def _save(self, position: FilePosition) -> None:
        replicas = self._replicas
        self.entries |= {
            "samples": position,
            "acceptance": np.nan_to_num(replicas.acceptance).tolist(),
            "round_trips": int(np.sum(replicas.round_trips)),
        }
        self._keep(position)
        header, arrays = self._good[-1].header | {"run": self.entries}, self._good[-1].arrays | self._arrays
        self._ranks.on_first(lambda: write_checkpoint(self._checkpoint, header, arrays))
        self.saved = replicas.steps
