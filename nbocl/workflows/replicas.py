"""Copies of a system, each in a thermodynamic state of its own, that step in the same launches."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..dynamics.callbacks import GivenCallbacks
from ..dynamics.conditions import AS_IN_SYSTEM, PRESSURE_TIME, Unstated
from ..dynamics.interrupts import held_interrupts
from ..dynamics.run import Run
from ..dynamics.views import Replica
from ..model import Floats, Indices, Settings, System
from ..opencl import Device, explains_faults
from .runnable import Runnable


@explains_faults
class Replicas(Runnable):
    """A replica of a system for each of some states. docs/replicas.md describes the methods.

    Args:
        system: As for :class:`Simulation`, and so are the arguments that are not listed here.
        states: A dict for each, with any of ``temperature``, ``pressure`` and the system's named parameters.
            What one leaves out is the keyword's value, or the system's.
        comm: An mpi4py communicator, among whose ranks the replicas are shared. All ranks must then make
            the same calls, and each gets the whole result.
    """

    _settable, _other_changes = ("dt", "friction"), "a replica's own, as in replicas[0].temperature"

    def __init__(
        self,
        system: System,
        states: Iterable[Mapping[str, float]],
        settings: Settings | None = None,
        *,
        dt: float = 0.002,
        temperature: float | Unstated | None = AS_IN_SYSTEM,
        pressure: float | Unstated | None = AS_IN_SYSTEM,
        friction: float | Unstated = AS_IN_SYSTEM,
        hydrogen_mass: float | None = None,
        drift_tolerance: float | None = None,
        seed: int | None = None,
        device: Device | int | str | None = None,
        thermostat: str = "langevin",
        barostat: str | Unstated = AS_IN_SYSTEM,
        surface_tension: float | Unstated = AS_IN_SYSTEM,
        callbacks: GivenCallbacks | None = None,
        comm: Any = None,
        compressibility: ArrayLike | Unstated = AS_IN_SYSTEM,
        pressure_time: float = PRESSURE_TIME,
    ) -> None:
        self._run = Run(system, locals())

    def __len__(self) -> int:
        return len(self._run.states)

    def __getitem__(self, number: int) -> Replica:
        if not -len(self) <= (number := operator.index(number)) < len(self):
            raise IndexError(f"there is no replica {number}; they are numbered from 0 to {len(self) - 1}")
        return Replica(self._run, number % len(self))

    def __iter__(self) -> Iterator[Replica]:
        return (self[number] for number in range(len(self)))

    @property
    def states(self) -> list[dict[str, float]]:
        """A copy of the states, in the order given, each with all of its values."""
        return [state.as_dict() for state in self._run.states]

    @property
    def assignment(self) -> Indices:
        """For each replica, the index of the state that it now has."""
        return self._run.record.assignment.copy()

    @property
    def acceptance(self) -> Floats:
        """For each state but the last, the share of exchanges that swapped it with the next, or NaN."""
        return self._run.record.swaps / (int(self._run.record.exchanges) or math.nan)

    @property
    def round_trips(self) -> Indices:
        """For each replica, how often it has gone from the first state to the last and back."""
        return self._run.record.round_trips.copy()

    def draw_velocities(self, temperature: float | None = None) -> None:
        """Give each replica its own random velocities: at this temperature in K, or else at its state's."""
        with self._run.ranks.agreed():
            self._run.draw_velocities(None, temperature)

    def reduced_energies(self) -> Floats:
        """Return replicas × states of (U + pV) / kT: each replica's positions and box, in each state."""
        return self._run.reduced_energies()[0]

    def exchange(self) -> None:
        """Try to swap each state with the next. The replicas keep their positions and boxes."""
        run = self._run
        with run.using():
            energies, step = self.reduced_energies(), max(run.ranks.allgather(self.steps))
            record = run.record.after_exchange(energies, self.seed, step)
            kelvins = np.array([state.conditions.temperature for state in run.states])
            factors = np.sqrt(kelvins[record.assignment] / kelvins[run.record.assignment])[run.own]
            with held_interrupts(True):
                run.assign(run.states, record)
                if (factors != 1).any():
                    with run.using(changes=True) as loop:
                        loop.scale_velocities(factors)
