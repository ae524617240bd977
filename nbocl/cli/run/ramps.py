"""Numbers that change over a run, as ``FROM:TO`` gives them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import typer

from ...dynamics.replicas import Replicas
from ...dynamics.simulation import Simulation
from ...model import InputError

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
    def parse(cls, text: str, flag: str) -> "Ramp":
        try:
            numbers = [float(word) for word in text.split(":")]
        except ValueError:
            numbers = []
        if len(numbers) not in (1, 2):
            raise typer.BadParameter(f"{text!r} is neither a number nor FROM:TO", param_hint=flag)
        if not all(map(math.isfinite, numbers)):
            raise InputError(f"{flag} is {text}; give finite numbers")
        return cls(numbers[0], numbers[-1])

    @property
    def changes(self) -> bool:
        return self.first != self.last

    def at(self, share: float) -> float:
        """Return the value when this share of the ramp is done."""
        return self.last if share == 1 else self.first + (self.last - self.first) * share

    def __str__(self) -> str:
        return f"{self.first:.12g}:{self.last:.12g}" if self.changes else f"{self.first:.12g}"


def parse_parameters(texts: list[str]) -> dict[str, Ramp]:
    """Return the ramp of each ``--parameter``, by its name."""
    ramps = {}
    for text in texts:
        name, equals, value = map(str.strip, text.rpartition("="))
        if not (name and equals):
            raise typer.BadParameter(f"{text!r} is not NAME=VALUE or NAME=FROM:TO", param_hint="--parameter")
        if name in ramps:
            raise InputError(f"--parameter sets {name} twice; keep one")
        ramps[name] = Ramp.parse(value, "--parameter")
    return ramps


@dataclass(frozen=True)
class Ramps:
    """The ramps of a run. Their values depend on the step alone, so stopping and resuming changes no bit.

    Attributes:
        changing: By the parameter's name, or ``temperature``.
        steps: The step at which they end. After it they keep their last values.
    """

    changing: dict[str, Ramp]
    steps: int

    def values(self, step: int) -> dict[str, float]:
        """Return the values under which the next step is taken."""
        share = 1 if step >= self.steps else (step - step % self._level) / self.steps
        return {name: ramp.at(share) for name, ramp in self.changing.items()}

    def steps_until_due(self, step: int) -> float:
        """Return how many steps may be taken before a value changes."""
        if not self.changing or step >= self.steps:
            return math.inf
        return min(self._level - step % self._level, self.steps - step)

    def follow(self, simulation: Simulation | Replicas) -> None:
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
