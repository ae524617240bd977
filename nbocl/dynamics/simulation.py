"""Molecular dynamics of a loaded system."""

import os
import secrets
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..io.checkpoint import check_checkpoint_name, read_checkpoint, write_checkpoint
from ..io.structures import STRUCTURE_FORMATS, Snapshot, write_structure
from ..model import InputError, Settings, System
from ..model.arrays import as_count
from ..model.parameters import Parameters
from ..opencl import Device, choose_device, explains_faults
from .callbacks import GivenCallbacks, checked_callbacks
from .conditions import AS_IN_SYSTEM, PRESSURE_TIME, SETTABLE, Conditions, Unstated, with_systems_own
from .preparation import checked_settings, set_up
from .run import Run
from .state import State
from .storage import Storage
from .views import Trajectory


@explains_faults
class Simulation(Trajectory):
    """A trajectory, with every step on the device. docs/dynamics.md describes the methods.

    A thermostat or a barostat that an OpenMM System holds gives the defaults of the arguments that describe
    it. For any other system the energy and the volume are constant by default.

    Args:
        system: From :func:`nbocl.load` or :func:`nbocl.from_openmm`, with positions. If it has no velocities,
            they are drawn at the temperature, or are zero without one.
        settings: In place of the system's.
        dt: The time step in ps.
        temperature: Of the thermostat, in K; ``None`` for constant energy.
        pressure: Of the barostat, in bar; ``None`` for constant volume.
        friction: Of the thermostat, in 1/ps; by default 1. For v-rescale, 1 over the coupling time.
        hydrogen_mass: In g/mol, taken from the bonded heavy atoms. Rigid water is left alone.
        drift_tolerance: Let lists miss pairs worth this much, in kJ/mol/ps an atom, so that they are
            built less often. GROMACS uses 0.005. By default no pair is ever missed.
        seed: Of all random numbers; by default a random one.
        device: As for :class:`Nonbonded`.
        thermostat: ``"langevin"``, or ``"v-rescale"``, which leaves diffusion and viscosity as they are.
        barostat: ``"isotropic"``, the default; ``"semi-isotropic"``, which scales x and y alike and z by
            itself; or ``"anisotropic"``, which scales each axis by itself.
        surface_tension: For the semi-isotropic barostat, in bar nm, of all surfaces in the box together.
        callbacks: Pairs of a function and some atoms' indices. ``function(positions, box)`` returns an energy
            and the forces on those atoms, which are added to the rest.
        compressibility: In 1/bar, for all axes or for each; by default water's. With ``pressure_time`` it
            sets how fast the box relaxes, and not where. An axis with 0 keeps its length.
        pressure_time: In ps: the time in which a system of that compressibility reaches its volume.
    """

    _settable = SETTABLE

    def __init__(
        self,
        system: System,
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
        compressibility: ArrayLike | Unstated = AS_IN_SYSTEM,
        pressure_time: float = PRESSURE_TIME,
    ) -> None:
        settings = checked_settings(system, settings)
        conditions = Conditions(**with_systems_own(system, locals()))
        conditions.check_choices_act()
        given_seed = None if seed is None else as_count(seed, "seed")
        seed = secrets.randbits(31) if given_seed is None else given_seed
        checked = checked_callbacks(callbacks, len(system.particles))
        setup = set_up(system, settings, [conditions], seed, choose_device(device), checked)
        parameters = np.array([list(setup.force_field.named_parameters.values())])
        self._run = Run(system, settings, setup, parameters)
        self._storage = Storage(self._run, given_seed)

    @property
    def dt(self) -> float:
        """The time step in ps. A new value of it, or of the next three, counts from the next step on."""
        return self._conditions.dt

    @dt.setter
    def dt(self, value: float) -> None:
        self._change_conditions(dt=value)

    @property
    def temperature(self) -> float | None:
        """Of the thermostat, in K; ``None`` for constant energy."""
        return self._conditions.temperature

    @temperature.setter
    def temperature(self, value: float | None) -> None:
        self._change_conditions(temperature=value)

    @property
    def pressure(self) -> float | None:
        """Of the barostat, in bar; ``None`` for constant volume."""
        return self._conditions.pressure

    @pressure.setter
    def pressure(self, value: float | None) -> None:
        self._change_conditions(pressure=value)

    @property
    def friction(self) -> float:
        """Of the thermostat, in 1/ps."""
        return self._conditions.friction

    @friction.setter
    def friction(self, value: float) -> None:
        self._change_conditions(friction=value)

    @property
    def parameters(self) -> MutableMapping[str, float]:
        """The named parameters. A new value counts from the next step on, and costs no compilation."""
        return Parameters(self._read_parameters, self._set_parameters)

    def minimize(
        self, tolerance: float = 10.0, max_steps: int = 1000, report: Callable[[int], object] | None = None
    ) -> float:
        """Lower the potential energy, and return the RMS force that is left, in kJ/mol/nm.

        Args:
            tolerance: For the RMS of the force's components, less what constraints hold. It goes on to half
                of this, where OpenMM's minimiser ends too.
            max_steps: The most moves to try. Each costs one evaluation of the forces.
            report: Called now and then with the steps taken so far.
        """
        return self._run.minimize(tolerance, max_steps, report)

    def step(self, steps: int = 1) -> None:
        """Take this many steps. Neither how a run is cut into calls nor what is read changes a bit."""
        self._run.step(as_count(steps, "steps"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, in place of any that is there.

        A name that ends in .gro, .rst7, .pdb or .xml gets the present state in that format instead.
        """
        if (path := Path(path)).suffix.lower() in STRUCTURE_FORMATS:
            state = Snapshot(
                self.positions(wrap=True), self.box, self.velocities(), self.time, self.parameters
            )
            write_structure(path, self._run.system, state)
        else:
            check_checkpoint_name(path)
            self._save(path, {})

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint of the same system, with its seed. On the same device no bit changes."""
        self._restore(Path(path))

    def close(self) -> None:
        """Free the device's memory."""
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _conditions(self) -> Conditions:
        return self._run.setup.conditions[0]

    def _change_conditions(self, **changes: Any) -> None:
        with self._run.reading():
            self._run.change_conditions([replace(self._conditions, **changes)])

    def _read_parameters(self) -> dict[str, float]:
        with self._run.reading() as loop:
            names = self._run.setup.force_field.named_parameters
            return dict(zip(names, loop.state.parameter_rows[0].tolist(), strict=True))

    def _set_parameters(self, changes: Mapping[str, float]) -> None:
        with self._run.changing() as loop:
            loop.set_parameters(np.array([list({**self._read_parameters(), **changes}.values())]))

    def _save(self, path: Path, run: dict[str, Any], run_arrays: Mapping[str, Any] | None = None) -> None:
        with self._run.reading():
            header, arrays = self._storage.contents()
            write_checkpoint(path, header | {"run": run}, {**arrays, **(run_arrays or {})})

    def _restore(self, path: Path, is_reread: bool | None = None) -> None:
        """``is_reread`` says whether the files are now read differently, if the caller has checked them."""
        header, arrays = read_checkpoint(path)
        state = State.from_arrays(arrays)
        if len(state.exact) != 1:
            raise InputError(
                f"{path} holds {len(state.exact)} replicas, and a Simulation is one; give another"
            )
        is_reread = self._storage.check(path, header, state, is_reread)
        state = self._storage.with_own_parameters(header, state)
        state = self._storage.under_present_rules(path, header, state)
        self._storage.go_on(header, arrays, state, [self._conditions], is_reread)
