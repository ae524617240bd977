"""Copies of a system, each in a thermodynamic state of its own, that step in the same launches."""

import math
import operator
import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..io.checkpoint import check_checkpoint_name, read_checkpoint, write_checkpoint
from ..model import Floats, Indices, InputError, Settings, System
from ..model.arrays import as_count
from ..model.parameters import Parameters
from ..opencl import Device, choose_device, explains_faults
from ..parallel.ranks import Alone, Ranks
from .callbacks import GivenCallbacks, checked_callbacks
from .conditions import AS_IN_SYSTEM, PRESSURE_TIME, Conditions, Unstated, with_systems_own
from .exchange import ExchangeRecord
from .interrupts import held_interrupts
from .preparation import checked_settings, set_up
from .replica_storage import joined, stored_replicas
from .run import Run
from .storage import CALLER, Arrays, Header, Storage
from .thermodynamic_states import (
    ThermodynamicState,
    check_same_ensemble,
    checked_states,
    completed,
    parameter_rows,
    reduced,
)
from .views import RunView, Trajectory, Value


@explains_faults
class Replicas(RunView):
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
        self._ranks = ranks = Alone() if comm is None else Ranks(comm)
        with ranks.agreed():
            settings = checked_settings(system, settings)
            given = checked_states(states, with_systems_own(system, locals()))
            given_seed = None if seed is None else as_count(seed, "seed")
            checked = checked_callbacks(callbacks, len(system.particles))
            if len(given) < ranks.size:
                raise InputError(f"{ranks.size} ranks cannot share {len(given)} replicas; start fewer ranks")
        arguments = given, given_seed, settings, len(system.particles)
        if any(other != arguments for other in ranks.allgather(arguments)):
            raise InputError("the ranks have different systems, states or seeds; give all ranks the same")
        seed = ranks.allgather(secrets.randbits(31))[0] if given_seed is None else given_seed

        self._own: list[int] = np.array_split(np.arange(len(given)), ranks.size)[ranks.rank].tolist()
        self._record = ExchangeRecord.at_start(len(given))
        with ranks.agreed():
            conditions = [given[number].conditions for number in self._own]
            device = choose_device(device, turn=ranks.local_rank)
            setup = set_up(system, settings, conditions, seed, device, checked, numbers=self._own)
            self._states = completed(given, setup.force_field)
            self._run = Run(system, settings, setup, parameter_rows(self._states)[self._own])
        self._storage = Storage(self._run, given_seed)

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, number: int) -> "Replica":
        if not -len(self) <= (number := operator.index(number)) < len(self):
            raise IndexError(f"there is no replica {number}; they are numbered from 0 to {len(self) - 1}")
        return Replica(self, number % len(self))

    def __iter__(self) -> Iterator["Replica"]:
        return (self[number] for number in range(len(self)))

    @property
    def states(self) -> list[dict[str, float]]:
        """A copy of the states, in the order given, each with all of its values."""
        return [state.as_dict() for state in self._states]

    @property
    def assignment(self) -> Indices:
        """For each replica, the index of the state that it now has."""
        return self._record.assignment.copy()

    @property
    def acceptance(self) -> Floats:
        """For each state but the last, the share of exchanges that swapped it with the next, or NaN."""
        return self._record.swaps / (int(self._record.exchanges) or math.nan)

    @property
    def round_trips(self) -> Indices:
        """For each replica, how often it has gone from the first state to the last and back."""
        return self._record.round_trips.copy()

    @property
    def dt(self) -> float:
        """The time step in ps. A new value of it, or of the friction, counts from the next step on."""
        return self._states[0].conditions.dt

    @dt.setter
    def dt(self, value: float) -> None:
        self._change_all(dt=value)

    @property
    def friction(self) -> float:
        """Of the thermostat, in 1/ps."""
        return self._states[0].conditions.friction

    @friction.setter
    def friction(self, value: float) -> None:
        self._change_all(friction=value)

    def draw_velocities(self, temperature: float | None = None) -> None:
        """Give each replica its own random velocities: at this temperature in K, or else at its state's."""
        with self._ranks.agreed():
            self._run.draw_velocities(None, temperature)

    def minimize(
        self, tolerance: float = 10.0, max_steps: int = 1000, report: Callable[[int], object] | None = None
    ) -> float:
        """Lower each replica's energy, as ``Simulation.minimize`` does, and return the largest RMS force."""
        with self._ranks.agreed():
            force = self._run.minimize(tolerance, max_steps, report)
        return max(self._ranks.allgather(force))

    def step(self, steps: int = 1) -> None:
        """Take this many steps. If a replica blows up, the others take them all before that is raised."""
        with self._ranks.agreed():
            steps, taken = as_count(steps, "steps"), self.steps
            self._run.check_none_failed()
        behind = max(self._ranks.allgather(taken)) - taken  # an error may have stopped this rank alone
        with self._ranks.agreed():
            self._run.step(behind + steps)

    def reduced_energies(self) -> Floats:
        """Return replicas × states of (U + pV) / kT: each replica's positions and box, in each state."""
        return self._reduced_energies_and_boxes()[0]

    def exchange(self) -> None:
        """Try to swap each state with the next. The replicas keep their positions and boxes."""
        with self._run.reading():
            energies, step = self.reduced_energies(), max(self._ranks.allgather(self.steps))
            record = self._record.after_exchange(energies, self.seed, step)
            kelvins = np.array([state.conditions.temperature for state in self._states])
            factors = np.sqrt(kelvins[record.assignment] / kelvins[self._record.assignment])[self._own]
            with held_interrupts(True):
                self._hand_out(self._states, record)
                if (factors != 1).any():
                    with self._run.changing() as loop:
                        loop.scale_velocities(factors)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one checkpoint of all replicas, in place of any that is there."""
        check_checkpoint_name(Path(path))
        self._save(Path(path), {})

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint of as many replicas, with its seed, assignment and counts of exchanges."""
        self._restore(Path(path))

    def close(self) -> None:
        """Free the device's memory, and the copy of any communicator."""
        self._run.close()
        if isinstance(self._ranks, Ranks):
            self._ranks.close()
            self._ranks = Alone()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        if isinstance(failure, SystemExit) and isinstance(self._ranks, Ranks):
            self._ranks.abort_at_exit(failure)
        self.close()

    def _reduced_energies_and_boxes(self) -> tuple[Floats, Floats | None]:
        if self._states[0].conditions.temperature is None:
            raise InputError("reduced energies and exchanges need a temperature; give the states one")
        with self._ranks.agreed():
            energies, boxes = self._run.potential_energies(parameter_rows(self._states))
        rows, all_boxes = zip(
            *self._ranks.allgather((reduced(self._states, energies, boxes), boxes)), strict=True
        )
        return np.concatenate(rows), None if boxes is None else np.concatenate(all_boxes)

    def _change_all(self, parameters: Mapping[str, float] | None = None, **conditions: Any) -> None:
        states = [
            ThermodynamicState(
                replace(each.conditions, **conditions), {**each.parameters, **(parameters or {})}
            )
            for each in self._states
        ]
        self._hand_out(completed(states, self._run.setup.force_field), self._record)

    def _failures(self) -> dict[int, str]:
        """Return what was said of each replica that has blown up, on any rank."""
        own = [(self._own[replica], message) for replica, message in self._run.failures.items()]
        return dict(pair for each in self._ranks.allgather(own) for pair in each)

    def _change_state(self, number: int, **changes: Any) -> None:
        states = list(self._states)
        states[number] = replace(states[number], **changes)
        check_same_ensemble(states)
        self._hand_out(completed(states, self._run.setup.force_field), self._record)

    def _hand_out(self, states: list[ThermodynamicState], record: ExchangeRecord) -> None:
        """Give each replica the state that the record assigns to it."""
        held = [states[number] for number in record.assignment[self._own]]
        conditions, parameters = tuple(state.conditions for state in held), parameter_rows(held)
        with self._ranks.agreed():
            if conditions != self._run.setup.conditions:
                self._run.change_conditions(conditions)
            with self._run.changing() as loop:
                if not np.array_equal(parameters, loop.state.parameter_rows):
                    loop.set_parameters(parameters)
        self._states, self._record = states, record

    def _contents(self) -> tuple[Header, Arrays]:
        """Return the header and the arrays of a checkpoint of all replicas."""
        with self._ranks.agreed():
            header, arrays = self._storage.contents()
        parts, failures = self._ranks.allgather(arrays), self._failures()
        section, arrays = joined(parts, self.states, self._record, failures)
        return header | {"replicas": section}, arrays

    def _save(self, path: Path, run: dict[str, Any], run_arrays: Mapping[str, Any] | None = None) -> None:
        header, arrays = self._contents()
        self._ranks.on_first(
            lambda: write_checkpoint(path, header | {"run": run}, {**arrays, **(run_arrays or {})})
        )

    def _restore(self, path: Path, is_reread: bool | None = None) -> None:
        """``is_reread`` says whether the files are now read differently, if the caller has checked them."""
        with self._ranks.agreed():
            header, arrays = read_checkpoint(path)
        self._go_on(path, header, arrays, is_reread)

    def _go_on(self, path: Path, header: Header, arrays: Arrays, is_reread: bool | None) -> None:
        """Go on from the contents of the checkpoint at this path."""
        ranks, run = self._ranks, self._run
        with ranks.agreed():
            stored = stored_replicas(path, header, arrays, len(self), ranks)
            is_reread = self._storage.check(path, header, stored.state, is_reread)
        state, record = self._storage.with_own_parameters(header, stored.state), stored.record
        rows = state.parameters[np.argsort(record.assignment)]
        if not np.array_equal(rows, parameter_rows(self._states)):
            warnings.warn(
                f"the states in {path} have other values of the parameters, and the replicas go on with "
                "those; see .states",
                stacklevel=CALLER,
            )
        states = [
            replace(each, parameters=dict(zip(each.parameters, row, strict=True)))
            for each, row in zip(self._states, rows.tolist(), strict=True)
        ]
        conditions = [states[number].conditions for number in record.assignment[self._own]]
        plan_afresh = is_reread or not stored.has_same_ranks
        with ranks.agreed():
            own = self._storage.under_present_rules(path, header, state).of_replicas(self._own)
            self._storage.go_on(header, arrays, own, conditions, plan_afresh)
        run.failures = {self._own.index(n): text for n, text in stored.failures.items() if n in self._own}
        self._states, self._record = states, record


@explains_faults
class Replica(Trajectory):
    """One of some :class:`Replicas`. Its temperature, pressure and parameters are those of its present state.

    Setting one of them changes that state, whichever replica has it later.
    """

    _settable = ("temperature", "pressure")

    def __init__(self, replicas: Replicas, number: int) -> None:
        self._replicas, self._number, self._run = replicas, number, replicas._run

    @property
    def temperature(self) -> float | None:
        """Of the thermostat, in K."""
        return self._state.conditions.temperature

    @temperature.setter
    def temperature(self, value: float | None) -> None:
        self._change(conditions=replace(self._state.conditions, temperature=value))

    @property
    def pressure(self) -> float | None:
        """Of the barostat, in bar."""
        return self._state.conditions.pressure

    @pressure.setter
    def pressure(self, value: float | None) -> None:
        self._change(conditions=replace(self._state.conditions, pressure=value))

    @property
    def parameters(self) -> MutableMapping[str, float]:
        """The named parameters. A new value counts from the next step on, and costs no compilation."""
        return Parameters(
            lambda: self._state.parameters,
            lambda changes: self._change(parameters={**self._state.parameters, **changes}),
        )

    @property
    def _state(self) -> ThermodynamicState:
        return self._replicas._states[self._replicas._record.assignment[self._number]]

    def _change(self, **changes: Conditions | Mapping[str, float]) -> None:
        self._replicas._change_state(self._replicas._record.assignment[self._number], **changes)

    def _for_replica(self, method: Callable[..., Value], *arguments: object) -> Value:
        """Call the method on the rank that has this replica, and return its result on all."""
        ranks, own = self._replicas._ranks, self._replicas._own
        with self._run.holding(), ranks.agreed():
            results = [method(own.index(self._number), *arguments)] if self._number in own else []
        return next(result for each in ranks.allgather(results) for result in each)
