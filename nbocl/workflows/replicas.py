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
    """Copies of one system, each in its own thermodynamic state, that run together on the device.

    ``len(replicas)`` is the number of replicas, and ``replicas[i]`` is one of them. Like a
    :class:`Simulation`, a replica has ``positions``, ``velocities``, ``forces``, ``measure``, ``set_state``,
    ``draw_velocities``, ``box``, ``temperature``, ``pressure`` and ``parameters``.

    The arguments that are not listed here are the same as for :class:`Simulation`.

    Args:
        system: A system with positions, from which all replicas start. If it has velocities, all replicas
            start with those too.
        states: One dict for each replica, with any of the keys ``temperature`` (K), ``pressure`` (bar) and
            the system's named parameters. A missing value is taken from the keyword argument of that name,
            or else from the system.
        comm: An mpi4py communicator, whose ranks divide the replicas among themselves. All ranks must then
            make the same calls, and each rank gets the whole result.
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
        """A copy of the states in the order given, with the missing values filled in."""
        return [state.as_dict() for state in self._run.states]

    @property
    def assignment(self) -> Indices:
        """For each replica, the index of the state that it now has."""
        return self._run.record.assignment.copy()

    @property
    def acceptance(self) -> Floats:
        """For each state but the last, the fraction of attempted swaps with the next that were accepted.

        The fractions are NaN before the first :meth:`exchange`.
        """
        return self._run.record.swaps / (int(self._run.record.exchanges) or math.nan)

    @property
    def round_trips(self) -> Indices:
        """For each replica, how often it has gone from the first state to the last and back."""
        return self._run.record.round_trips.copy()

    def draw_velocities(self, temperature: float | None = None) -> None:
        """Give each replica its own Maxwell-Boltzmann velocities, with no net momentum.

        Args:
            temperature: The temperature in K. By default each replica uses the temperature of its state.
        """
        with self._run.ranks.agreed():
            self._run.draw_velocities(None, temperature)

    def reduced_energies(self) -> Floats:
        """Return the reduced energy (U + pV) / kT of every replica in every state, as replicas × states.

        Element ``[i, k]`` uses the positions and box of replica i, and the temperature, pressure and
        parameters of state k. A surface tension γ adds −γA to U + pV, where A is the box's area in xy.
        """
        return self._run.reduced_energies()[0]

    def exchange(self) -> None:
        """Attempt a Metropolis swap between each pair of neighbouring states.

        The replicas swap states, and keep their positions and boxes. A replica whose temperature changes has
        its velocities rescaled.
        """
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
