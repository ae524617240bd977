"""The caller's own functions, which a run calls between its steps."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ...dynamics.views import WholeRun
from ...model import Error, InputError
from ...model.arrays import as_count


class Reporter(NamedTuple):
    """A function of the simulation, and the steps between its calls."""

    function: Callable[[Any], object]
    interval: int


def checked_reporters(given: Any) -> list[Reporter]:
    """Return the reporters of a list of pairs."""
    remedy = "give a list of pairs of a function and an interval in steps, as in [(report, 1000)]"
    if not isinstance(given, Iterable):
        raise InputError(f"reporters is {given!r}; {remedy}")
    reporters = []
    for pair in given:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and callable(pair[0])):
            raise InputError(f"reporters holds {pair!r}; {remedy}")
        reporters.append(Reporter(pair[0], as_count(pair[1], "a reporter's interval", 1)))
    return reporters


class Reporters:
    """Calls each reporter when it is due, counting from the run's first step. It is a run's ``Recording``."""

    def __init__(self, reporters: list[Reporter], simulation: WholeRun, start_step: int) -> None:
        self._reporters, self._simulation, self._start_step = reporters, simulation, start_step
        self.intervals = [reporter.interval for reporter in reporters]

    def are_due(self) -> bool:
        """Say whether :meth:`record` would call a reporter at the present step."""
        return bool(self._due())

    def record(self) -> None:
        simulation = self._simulation
        step, dt = simulation.steps, simulation.dt
        for function in self._due():
            function(simulation)
            if (simulation.steps, simulation.dt) != (step, dt):
                raise InputError(
                    f"the reporter {getattr(function, '__name__', function)} has changed the step or "
                    "dt, by which the run counts its frames; do that between two calls of run"
                )

    def recover(self, error: Error, step: int) -> None:
        raise error

    def _due(self) -> list[Callable[[Any], object]]:
        taken = self._simulation.steps - self._start_step
        return [function for function, interval in self._reporters if taken > 0 and taken % interval == 0]
