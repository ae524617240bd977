"""What a free-energy run does between steps: samples, exchanges and checkpoints."""

import math
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, cast

import numpy as np

from ...dynamics.storage import Arrays, Header
from ...io.checkpoint import write_checkpoint
from ...io.outputs import FilePosition
from ...io.structures import Snapshot
from ...model import BlowUpError, Error, OutOfRangeError
from ...model.box import shortest_translations
from ..replicas import Replicas
from ..run.plan import Plan
from .derivatives import Derivatives
from .files import GrowingFiles, Outputs
from .samples import DERIVATIVE, sample_rows, varying
from .windows import Sampling

VERSION = 1
"""Of what a free-energy run adds to a checkpoint, and of its table of samples."""
STEPS_AT_RISK = 1000
"""About this often a copy of all windows is kept in memory, from which a blow-up is repeated."""
GOOD_STATES = 3
TRIES_FROM_ONE = 3
MOST_TRIES = 12
"""To get past one point of the run. More blow-ups than that mean that the time step is too long."""


class GoodState(NamedTuple):
    """What a checkpoint of a recent step would hold, and how far the files had been written then."""

    header: Header
    arrays: Arrays
    positions: list[FilePosition]


class Sampler:
    """Keeps the table of samples and any trajectories in step with the checkpoint. All ranks make its calls.

    Args:
        stack: Closes the files.
        entries: For the checkpoint's ``run``. They hold the ``path``. They get what the samples do not show:
            each window's ``repeats`` and, for umbrellas, their ``reach``.
        positions: Those up to which the :class:`GrowingFiles` are kept.

    Attributes:
        saved: The step of the latest checkpoint.
    """

    def __init__(
        self,
        stack: ExitStack,
        outputs: Outputs,
        replicas: Replicas,
        plan: Plan,
        entries: dict[str, Any],
        positions: list[FilePosition],
    ) -> None:
        protocol, path = cast(Sampling, plan.protocol), entries["path"]
        self._ranks, self._replicas, self._protocol, self._plan = plan.ranks, replicas, protocol, plan
        self.entries, self._arrays, self._checkpoint = entries, plan.arrays(), outputs.checkpoint
        self.intervals = [protocol.sample_interval, plan.checkpoint_interval]
        self.intervals += [protocol.output_interval] if protocol.trajectories else []
        self._derivatives = Derivatives(replicas._run, varying(path)) if protocol.dhdl else None
        self._steps_at_risk = math.ceil(STEPS_AT_RISK / self.intervals[0]) * self.intervals[0]
        self._good: deque[GoodState] = deque(maxlen=GOOD_STATES)
        self._tries, self._furthest = 0, 0  # the blow-ups since the run last got further, and their step
        entries.setdefault("repeats", [0] * len(replicas))
        self._save(positions)  # first, so that there is never a table without a checkpoint

        def open_files() -> None:
            self._files = GrowingFiles(stack, outputs, plan, positions, replicas._run.time_offset)

        plan.ranks.on_first(open_files)
        if not positions[0].length:
            observed = ["distance"] * (protocol.umbrella is not None)
            observed += [DERIVATIVE + name for name in varying(path) if protocol.dhdl]
            start = Snapshot(replicas[0].positions(wrap=True), replicas[0].box)
            plan.ranks.on_first(lambda: self._files.begin(path, observed, start))
            self._write_frames()
        self._good[0] = self._good[0]._replace(positions=plan.ranks.on_first(lambda: self._files.positions()))

    def record(self) -> None:
        step = self._replicas.steps
        self._write_frames()  # before the exchange, so that each goes with its window's sample
        try:
            if step % self._protocol.sample_interval == 0:
                self._sample()
        except OutOfRangeError as error:
            with suppress(BlowUpError):  # the next step fails too, and so shows which windows are at fault
                self._replicas.step()
            self.recover(BlowUpError(error) if self._replicas._run.all_failures() else error, step)
            return
        if step % self._plan.checkpoint_interval == 0:
            self.save()
        elif step % self._steps_at_risk == 0:
            self._keep(self._ranks.on_first(lambda: self._files.positions()))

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
            replicas[number].draw_velocities(replicas[number].temperature)
        # The checkpoint goes back before the files do, so that a crash cannot leave it ahead.
        self._ranks.on_first(lambda: self._files.sync())
        self._save(good.positions)
        self._ranks.on_first(lambda: self._files.rewind(good.positions))
        if self._tries == MOST_TRIES:
            raise Error(
                f"{error}. The run failed to get past that {MOST_TRIES} times. The samples and a checkpoint "
                f"of step {self.saved} are kept; go on with --resume --dt {replicas.dt / 2:g}"
            ) from error

    def save(self) -> None:
        self._save(self._ranks.on_first(lambda: self._files.sync()))

    def _write_frames(self) -> None:
        protocol, replicas = self._protocol, self._replicas
        if protocol.trajectories and replicas.steps % protocol.output_interval == 0:
            track, atoms = protocol.tracks[0], self._plan.written_atoms[0]
            frames = [
                track.frame(replicas[n], replicas.steps, atoms) for n in np.argsort(replicas.assignment)
            ]
            self._ranks.on_first(lambda: self._files.add_frames(list(filter(None, frames))))

    def _sample(self) -> None:
        replicas, protocol = self._replicas, self._protocol
        reduced, boxes = replicas._run.reduced_energies()
        observed = [np.empty((len(reduced), 0))]
        if protocol.umbrella is not None:
            observed.append(protocol.distances(reduced))
            if boxes is not None:
                reach = float(shortest_translations(boxes).min()) / 2
                self.entries["reach"] = min(reach, self.entries.get("reach", reach))
        if self._derivatives is not None:
            observed.append(self._derivatives.now() / protocol.thermal_energy)
        sample = replicas.time, self.entries["path"], replicas.assignment, reduced, np.column_stack(observed)
        self._ranks.on_first(lambda: self._files.table.append(sample_rows(*sample)))
        replicas.exchange()

    def _keep(self, positions: list[FilePosition]) -> None:
        """Make the present state the last good one."""
        self._good.append(GoodState(*self._replicas._storage.contents(), positions))
        if self._replicas.steps > self._furthest:
            self._tries = 0

    def _save(self, positions: list[FilePosition]) -> None:
        replicas = self._replicas
        self.entries |= {
            "samples": positions[0],
            "frames": positions[1:],
            "acceptance": np.nan_to_num(replicas.acceptance).tolist(),
            "round_trips": int(np.sum(replicas.round_trips)),
        }
        self._keep(positions)
        header, arrays = self._good[-1].header | {"run": self.entries}, self._good[-1].arrays | self._arrays
        self._ranks.on_first(lambda: write_checkpoint(self._checkpoint, header, arrays))
        self.saved = replicas.steps
