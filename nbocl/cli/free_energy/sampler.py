"""What a free-energy run does between steps: samples, exchanges and checkpoints."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ...dynamics.replicas import Replicas
from ...io.outputs import FilePosition, RecordFile
from ...model import Error, InputError
from ...parallel.ranks import Alone
from ..run.plan import Plan
from .samples import write_header, write_samples
from .windows import Sampling

VERSION = 1
"""Of what a free-energy run adds to a checkpoint, and of its table of samples."""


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


class Sampler:
    """Keeps the table of samples in step with the checkpoint. All ranks make its calls.

    Args:
        stack: Closes the table.
        entries: For the checkpoint's ``run``. They hold the path.
        position: Up to which the table is kept.

    Attributes:
        saved: The step of the latest checkpoint.
    """

    def __init__(
        self,
        stack: ExitStack,
        ranks: Alone,
        outputs: Outputs,
        replicas: Replicas,
        plan: Plan,
        checkpoint_interval: int,
        entries: dict[str, Any],
        position: FilePosition,
    ) -> None:
        self._ranks, self._replicas, self._protocol = ranks, replicas, cast(Sampling, plan.protocol)
        self.entries, self._arrays, self._checkpoint = entries, plan.arrays(), outputs.checkpoint
        self._intervals = self._protocol.sample_interval, checkpoint_interval
        self._save(position)  # first, so that there is never a table without a checkpoint

        def open_table() -> None:
            self._table = stack.enter_context(RecordFile(outputs.samples, True, position))
            if not position.length:
                write_header(self._table, entries["path"], self._protocol.umbrella is not None)

        ranks.on_first(open_table)

    def steps_until_due(self) -> int:
        step = self._replicas.steps
        return min(interval - step % interval for interval in self._intervals)

    def record(self) -> None:
        step = self._replicas.steps
        has_sample, has_checkpoint = (step % interval == 0 for interval in self._intervals)
        if has_sample:
            self._sample()
        if has_checkpoint:
            self.save()

    def recover(self, error: Error, step: int) -> None:
        """Give up, since the estimate needs every window."""
        raise Error(f"{error}. The samples are kept, and the checkpoint is of step {self.saved}") from error

    def save(self) -> None:
        self._save(self._ranks.on_first(lambda: self._table.sync()))

    def _sample(self) -> None:
        replicas, protocol = self._replicas, self._protocol
        reduced = replicas.reduced_energies()
        distances = None if protocol.umbrella is None else protocol.distances(reduced)
        row = replicas.time, self.entries["path"], replicas.assignment, reduced, distances
        self._ranks.on_first(lambda: write_samples(self._table, *row))
        replicas.exchange()

    def _save(self, position: FilePosition) -> None:
        replicas = self._replicas
        self.entries |= {
            "samples": position,
            "acceptance": np.nan_to_num(replicas.acceptance).tolist(),
            "round_trips": int(np.sum(replicas.round_trips)),
        }
        replicas._save(self._checkpoint, self.entries, self._arrays)
        self.saved = replicas.steps
