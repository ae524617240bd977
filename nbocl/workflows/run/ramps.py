"""Numbers that change over a run, as ``FROM:TO`` gives them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...dynamics.views import WholeRun
from ...model import as_floats
from ...model.arrays import as_numbers

LEVELS = 100
LONGEST_LEVEL = 100
"""A ramp rises in at least ``LEVELS`` levels of at most this many steps. Each waits for the device once."""


class Ramp(NamedTuple):
    """A value at the start of a run and at its end. A constant has the same for both."""

    first: float
    last: float

    @classmethod
    def of(cls, value: Any) -> "Ramp":
        """Return the ramp of a number, or of a pair of them."""
        return cls(*value) if isinstance(value, list | tuple) else cls(value, value)

    @classmethod
    def checked(cls, value: Any, flag: str, unit: str | None = None) -> "Ramp":
        """Return the ramp of an option's value, which is a number or a pair of them."""
        ends = as_numbers(value, flag, unit)
        return cls(*(float(as_floats(end, flag, ())) for end in (ends if ends.shape == (2,) else [ends] * 2)))

    @property
    def changes(self) -> bool:
        return self.first != self.last

    def at(self, share: float) -> float:
        """Return the value when this share of the ramp is done."""
        return self.last if share == 1 else self.first + (self.last - self.first) * share

    def __str__(self) -> str:
        return f"{self.first:.12g}:{self.last:.12g}" if self.changes else f"{self.first:.12g}"


@dataclass(frozen=True)
class Ramps:
    """The ramps of a run. Their values depend on the step alone, so stopping and resuming changes no bit.

    Attributes:
        changing: By the parameter's name, or ``temperature``.
        steps: How many they take. After those they keep their last values.
        start_step: The step at which they begin.
    """

    changing: dict[str, Ramp]
    steps: int
    start_step: int

    def values(self, step: int) -> dict[str, float]:
        """Return the values under which the next step is taken."""
        taken = step - self.start_step
        share = 1 if taken >= self.steps else (taken - taken % self._level) / self.steps
        return {name: ramp.at(share) for name, ramp in self.changing.items()}

    def steps_until_due(self, step: int) -> float:
        """Return how many steps may be taken before a value changes."""
        if not self.changing or (taken := step - self.start_step) >= self.steps:
            return math.inf
        return min(self._level - taken % self._level, self.steps - taken)

    def follow(self, simulation: WholeRun) -> None:
        """Set the values that change at the simulation's present step."""
        step = simulation.steps
        before = self.values(step - 1)
        changes = {name: value for name, value in self.values(step).items() if value != before[name]}
        conditions = {"temperature": changes.pop("temperature")} if "temperature" in changes else {}
        if changes or conditions:
            simulation._run.change(changes, **conditions)

    @property
    def _level(self) -> int:
        return max(1, min(LONGEST_LEVEL, self.steps // LEVELS))
