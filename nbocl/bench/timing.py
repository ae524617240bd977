"""Timing of the pair kernel, a force call and an MD step. docs/performance.md defines them."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..calculators.nonbonded import Nonbonded
from ..model import System, longest_cutoff, nearest_image
from ..opencl.memory import bytes_in_use
from ..opencl.timeline import Span, recording
from ..workflows.simulation import Simulation

MAX_FRAMES, FRAME_BYTES = 50, 2**30
WARM_UP_STEPS = 60  # enough for several pair searches


@dataclass(frozen=True)
class Stages:
    """Each kernel's µs and launches per step or call, by device timers with one kernel running at a time."""

    times: dict[str, float]
    launches: dict[str, float]

    @classmethod
    def of(cls, spans: list[Span], repeats: int) -> "Stages":
        times: dict[str, float] = defaultdict(float)
        for span in spans:
            times[span.name] += (span.end - span.start) / repeats
        counts = Counter(span.name for span in spans)
        return cls(dict(times), {name: count / repeats for name, count in counts.items()})


class Workload:
    """A run at 300 K with 2 fs steps, and successive frames of it for calls.

    Attributes:
        frames: Float64 positions, a step apart.
    """

    def __init__(self, system: System, device: str | None) -> None:
        self.system, self._device = system, device
        self.simulation = self.new_simulation()
        self.simulation.step(WARM_UP_STEPS)
        self.frames = []
        for _ in range(min(MAX_FRAMES, max(2, FRAME_BYTES // (24 * len(system.particles))))):
            self.simulation.step()
            self.frames.append(self.simulation.positions())
        self.nonbonded = self.new_calculator()
        self._frames = itertools.cycle(self.frames + self.frames[-2:0:-1])  # back and forth, with no jump

    def new_simulation(self, drift_tolerance: float | None = None) -> Simulation:
        system, device = self.system, self._device
        return Simulation(system, temperature=300, drift_tolerance=drift_tolerance, seed=0, device=device)

    def new_calculator(self) -> Nonbonded:
        return Nonbonded(self.system.particles, self.system.settings, self._device)

    def step(self, seconds: float) -> float:
        """Return the wall time of a step in µs."""
        return timed(self.simulation.step, seconds)

    def call(self, seconds: float, with_virial: bool = False) -> float:
        """Return the wall time in µs of a call for forces, or for forces, energy and virial."""
        return timed(lambda count: self._calls(self.nonbonded, count, with_virial), seconds)

    def step_spans(self, steps: int, overlap: bool) -> list[Span]:
        """Return the timeline of that many steps."""
        with recording(overlap) as timeline, self.new_simulation() as simulation:
            simulation.step(steps)
            timeline.take()
            simulation.step(steps)
            return timeline.take()

    def call_spans(self, calls: int, overlap: bool) -> list[Span]:
        """Return the timeline of that many calls."""
        with recording(overlap) as timeline, self.new_calculator() as nonbonded:
            self._calls(nonbonded, 3, with_virial=False)
            timeline.take()
            self._calls(nonbonded, calls, with_virial=False)
            return timeline.take()

    def device_bytes(self) -> int:
        """Return the bytes of device memory that a calculator uses."""
        before = bytes_in_use()
        with self.new_calculator() as nonbonded:
            self._calls(nonbonded, 2, True)
            return bytes_in_use() - before

    def pairs(self) -> float:
        """Estimate the number of pairs within the cutoff, from the neighbours of a sample of atoms."""
        positions, cutoff = self.frames[0], longest_cutoff(self.system.settings) or np.inf
        sample = positions[:: max(1, len(positions) ** 2 // 4_000_000 | 1)][:500]
        box = None if self.system.settings.cutoff is None else self.system.box
        distances = (np.linalg.norm(nearest_image(positions - x, box), axis=1) for x in sample)
        return float(np.mean([(r < cutoff).sum() - 1 for r in distances])) * len(positions) / 2

    def _calls(self, nonbonded: Nonbonded, count: int, with_virial: bool) -> None:
        for positions in itertools.islice(self._frames, count):
            nonbonded.compute(positions, self.system.box, with_virial, with_virial)


def timed(repeat: Callable[[int], object], seconds: float, overhead: float = 0.0) -> float:
    """Return the µs a repetition takes, over about this long and at least 30 of them.

    ``overhead`` is the seconds that each use of ``repeat`` spends on other things.
    """

    def elapsed(count: int) -> float:
        start = time.perf_counter()
        repeat(count)
        return time.perf_counter() - start

    repeat(2)
    count = max(30, int(8 * seconds / elapsed(8)))
    return 1e6 * (elapsed(count) - overhead) / count
