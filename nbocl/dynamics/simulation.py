"""Molecular dynamics of a loaded system."""

import difflib
import os
import secrets
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..engine.box import checked_box
from ..engine.constants import LARGEST_FORCE, MOST_ATOMS
from ..io.checkpoint import read_checkpoint, write_checkpoint
from ..io.recognition import corrections, describe_corrections, provenance
from ..model import DeviceError, InputError, Settings, System, box_for
from ..model.arrays import Floats, as_count, as_floats, as_positions, check_kind
from ..model.digest import atoms_digest, force_field_digest
from ..model.molecules import Molecules
from ..model.parameters import Parameters
from ..opencl import Device, choose_device, explains_faults, refuse_forked_child
from .callbacks import Callbacks, GivenCallbacks, checked_callbacks
from .conditions import SETTABLE, Conditions, apart_from_numbers
from .md_loop import MdLoop
from .measurement import Measurement, measurement_of
from .minimiser import minimise
from .preparation import check_box_suits, exact_positions, masses_for, set_up, under_conditions
from .run_data import RunSetup
from .state import State
from .velocities import constrained_at_equal_energy, for_other_masses, for_other_step, maxwell


@explains_faults
class Simulation:
    """A trajectory, with every step on the device. docs/dynamics.md describes the methods.

    Args:
        system: From :func:`nbocl.load` or :func:`nbocl.from_openmm`, with positions. If it has no velocities,
            they are drawn at the temperature, or are zero without one.
        settings: In place of the system's.
        dt: The time step in ps.
        temperature: Of the thermostat, in K; ``None`` for constant energy.
        pressure: Of the barostat, in bar; ``None`` for constant volume.
        friction: Of the thermostat, in 1/ps. For v-rescale it is the inverse of the coupling time.
        hydrogen_mass: In g/mol, taken from the bonded heavy atoms. Rigid water is left alone.
        drift_tolerance: Let lists miss pairs worth this much, in kJ/mol/ps an atom, so that they are
            built less often. GROMACS uses 0.005. By default no pair is ever missed.
        seed: Of all random numbers; by default a random one.
        device: As for :class:`Nonbonded`.
        thermostat: ``"langevin"``, or ``"v-rescale"``, which leaves diffusion and viscosity as they are.
        barostat: ``"isotropic"``; ``"semi-isotropic"``, which scales x and y alike and z by itself; or
            ``"anisotropic"``, which scales each axis by itself.
        surface_tension: For the semi-isotropic barostat, in bar nm, of all surfaces in the box together.
        callbacks: Pairs of a function and some atoms' indices. ``function(positions, box)`` returns an energy
            and the forces on those atoms, which are added to the rest.
    """

    def __init__(
        self,
        system: System,
        settings: Settings | None = None,
        *,
        dt: float = 0.002,
        temperature: float | None = None,
        pressure: float | None = None,
        friction: float = 1.0,
        hydrogen_mass: float | None = None,
        drift_tolerance: float | None = None,
        seed: int | None = None,
        device: Device | int | str | None = None,
        thermostat: str = "langevin",
        barostat: str = "isotropic",
        surface_tension: float = 0.0,
        callbacks: GivenCallbacks | None = None,
    ) -> None:
        if not isinstance(system, System) or system.positions is None or not len(system.particles):
            raise InputError(
                "a simulation needs an nbocl.System with atoms and their positions; load coordinates too"
            )
        if (atoms := len(system.particles)) > MOST_ATOMS:
            raise InputError(f"a simulation takes {MOST_ATOMS:,} atoms, not {atoms:,}; make a smaller system")
        settings = system.settings if settings is None else settings
        check_kind(settings, "settings", Settings)
        choices = thermostat, barostat, surface_tension
        conditions = Conditions(dt, temperature, pressure, friction, hydrogen_mass, drift_tolerance, *choices)
        conditions.check_choices_act()
        self._given_seed = None if seed is None else as_count(seed, "seed")
        seed = secrets.randbits(31) if self._given_seed is None else self._given_seed
        self._system, self._settings, self._molecules = system, settings, Molecules(system)
        checked = checked_callbacks(callbacks, atoms)
        self._setup = setup = set_up(system, settings, [conditions], seed, choose_device(device), checked)
        self._masses, self._lock = setup.masses, threading.RLock()
        self._loop: MdLoop | None = None
        self._time_offset = 0.0  # not 0 after a change of the time step

        box = box_for(settings, system.box)
        exact = exact_positions(setup.groups, self._molecules, system.positions, box)
        velocities = system._velocities_for(self._masses)
        had_other_masses = velocities is not system.velocities
        if velocities is None:
            velocities = maxwell(self._masses, conditions.temperature or 0.0, seed, 0)
        velocities = velocities * (self._masses > 0)[:, None]
        parameters = np.array([list(setup.force_field.named_parameters.values())])
        state = State(0, exact[None], velocities[None], parameters, None if box is None else box[None])
        self._start(constrained_at_equal_energy(setup, state) if had_other_masses else state)

    @property
    def device(self) -> str:
        """The name of the device that does the work."""
        return str(self._setup.workspace.device)

    @property
    def seed(self) -> int:
        return self._setup.seed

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
    def steps(self) -> int:
        """How many steps have been taken."""
        with self._running(even_in_callback=True) as loop:
            loop.catch_up()
            return loop.step

    @property
    def time(self) -> float:
        """In ps."""
        return self._time_offset + self.steps * self._conditions.dt

    @property
    def degrees_of_freedom(self) -> int:
        """Three an atom with mass, less the constraints and, if it is conserved, the total momentum's."""
        return self._setup.degrees_of_freedom

    @property
    def box(self) -> Floats | None:
        """Three row vectors in nm, or ``None``."""
        with self._running() as loop:
            boxes = loop.read_boxes()
        return None if boxes is None else boxes[0]

    @property
    def parameters(self) -> MutableMapping[str, float]:
        """The named parameters. A new value counts from the next step on, and costs no compilation."""
        return Parameters(self._read_parameters, self._set_parameters)

    def positions(self, wrap: bool = False) -> Floats:
        """Return N × 3 positions in nm, with whole molecules: continuous in time, or wrapped into the box."""
        with self._running() as loop:
            positions, box = loop.read_state().of_replica(0)
            return self._molecules.wrapped(positions, box) if wrap else positions

    def velocities(self) -> Floats:
        """Return N × 3 velocities in nm/ps. They are those of half a step ago."""
        with self._running() as loop:
            return loop.read_state().velocities[0].astype(np.float64)

    def forces(self) -> Floats:
        """Return N × 3 forces in kJ/mol/nm, without the constraints'. Virtual sites pass theirs on."""
        with self._running() as loop:
            return self._forces(loop)

    def set_state(
        self,
        positions: ArrayLike | None = None,
        velocities: ArrayLike | None = None,
        box: ArrayLike | None = None,
    ) -> None:
        """Replace what is given, and keep the rest. The state is then brought onto the constraints.

        Args:
            positions: N × 3, in nm. Molecules are made whole, and virtual sites are placed.
            velocities: N × 3, in nm/ps, half a step behind the positions.
            box: Three lengths or three row vectors, in nm. The atoms are not scaled with it.
        """
        atoms = len(self._masses)
        with self._running() as loop:
            is_all_new = positions is not None and velocities is not None
            state = loop.read_state(even_if_blown_up=is_all_new).unsorted()
            if box is not None:
                if state.boxes is None:
                    raise InputError("this simulation has no box; leave it out, or make one that has")
                vectors = checked_box(self._settings, box).vectors
                check_box_suits(self._conditions, vectors)
                state = replace(state, planned_boxes=np.array([vectors]))
            if positions is not None:
                x = as_positions(positions, atoms).astype(np.float64)
                exact = exact_positions(self._setup.groups, self._molecules, x, state.of_replica(0)[1])
                state = replace(state, exact=exact[None])
            if velocities is not None:
                v = as_floats(
                    as_positions(velocities, atoms, "velocities", "nm/ps"), "velocities", (atoms, 3)
                )
                state = replace(state, velocities=(v * (self._masses > 0)[:, None])[None])
            self._start(state)

    def draw_velocities(self, temperature: float) -> None:
        """Replace the velocities by random ones at this temperature in K, with no net momentum."""
        if (kelvin := float(as_floats(temperature, "temperature", (), "K"))) < 0:
            raise InputError(f"temperature is {temperature!r}; give a number of at least 0, in K")
        with self._running() as loop:
            velocities = maxwell(self._masses, kelvin, self.seed, loop.step)[None]
            self._start(replace(loop.read_state().unsorted(), velocities=velocities))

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
        tolerance = float(as_floats(tolerance, "tolerance", (), "kJ/mol/nm"))
        max_steps = as_count(max_steps, "max_steps")
        with self._running() as loop:
            state, force = minimise(self._setup, loop.read_state(), tolerance, max_steps, report)
            self._start(state)
            return force

    def step(self, steps: int = 1) -> None:
        """Take this many steps. Neither how a run is cut into calls nor what is read changes a bit."""
        steps = as_count(steps, "steps")
        with self._running() as loop:
            loop.run(steps)

    def measure(self) -> Measurement:
        """Return the energies, temperature, pressure and density. It costs about as much as two steps."""
        with self._running() as loop:
            # Leapfrog conserves the energy at whole steps; the middle scheme's velocities need no kick.
            (totals,) = loop.observe(kick_time=self.dt / 2 if self.temperature is None else 0.0)
            if totals.out_of_range:
                raise _out_of_range(loop)
            return measurement_of(self._setup, totals, loop.step, self.time)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, in place of any that is there."""
        self._save(Path(path), {})

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint of the same system, with its seed. On the same device no bit changes."""
        self._restore(Path(path))

    def close(self) -> None:
        """Free the device's memory."""
        with self._lock:
            for queue in self._setup.queues:
                queue.finish()
            self._loop = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: object) -> None:
        """Refuse what would be stored and never used. A subclass may have attributes of its own."""
        if type(self) is Simulation and not name.startswith("_"):
            known = getattr(Simulation, name, None)
            if known is None or (callable(known) and not callable(value)):
                remedy = f"set {', '.join(SETTABLE)} or parameters[name], or call set_state"
                for close in difflib.get_close_matches(name, SETTABLE, n=1):
                    remedy = f"did you mean {close!r}?"
                raise AttributeError(f"a Simulation has no attribute {name!r} to set; {remedy}")
        super().__setattr__(name, value)

    @property
    def _conditions(self) -> Conditions:
        return self._setup.conditions[0]

    @contextmanager
    def _running(self, even_in_callback: bool = False) -> Iterator[MdLoop]:
        refuse_forked_child()
        with self._lock:
            if self._loop is None:
                raise DeviceError("this simulation has been closed; make a new one")
            last_term = self._setup.force_field.terms[-1]
            if isinstance(last_term, Callbacks) and last_term.is_calling and not even_in_callback:
                raise InputError(
                    "a callback is using its own simulation in the middle of a step; it may read only steps, "
                    "time and the conditions, so do the rest between calls of step"
                )
            yield self._loop

    def _read_parameters(self) -> dict[str, float]:
        with self._running() as loop:
            return dict(
                zip(self._setup.force_field.named_parameters, loop.read_parameters()[0].tolist(), strict=True)
            )

    def _set_parameters(self, changes: Mapping[str, float]) -> None:
        with self._running() as loop:
            loop.set_parameters(np.array([list({**self._read_parameters(), **changes}.values())]))

    def _start(self, state: State, setup: RunSetup | None = None) -> None:
        """Plan the grids for a new state, and bring it onto the constraints; or fail, with no change."""
        setup = setup or self._setup
        loop = MdLoop(setup, state)
        loop.impose_constraints()
        self._setup, self._loop = setup, loop

    def _forces(self, loop: MdLoop) -> Floats:
        forces = loop.read_forces(0)
        if not np.abs(forces).sum(axis=1).max() < LARGEST_FORCE / 2:
            raise _out_of_range(loop)
        if not len(self._system._sites.indices):
            return forces
        return self._system.pass_site_forces(forces, *loop.read_state().of_replica(0))

    def _change_conditions(self, **changes: Any) -> None:
        with self._running() as loop:
            old, new, time = self._conditions, replace(self._conditions, **changes), self.time
            if old.pressure is None and new.pressure is not None:
                check_box_suits(new, self.box)
            setup = under_conditions(self._setup, [new])
            keeps_lists = apart_from_numbers(vars(old)) == apart_from_numbers(vars(new))
            if loop.has_blown_up:  # the conditions are for the state that will replace this one
                self._setup = setup
            elif keeps_lists and not _shifts_velocities(old.dt, new):
                self._setup = setup
                loop.set_conditions(setup)
            else:
                self._carry_over(setup, loop.read_state(), self._masses, old.dt)
            if new.dt != old.dt:
                self._time_offset = time - loop.step * new.dt

    def _carry_over(self, setup: RunSetup, state: State, masses: Floats, dt: float) -> None:
        """Go on, at the same temperature, from a state of a run that had these masses and this step."""
        state = state.unsorted()  # the old list may not reach far enough, nor its schedule suit this device
        has_other_masses = not np.array_equal(masses, setup.masses)
        if has_other_masses:
            state = for_other_masses(setup, state, masses)
        if setup.conditions[0].temperature is None and (has_other_masses or dt != setup.dt):
            state = for_other_step(setup, state, self._forces(MdLoop(setup, state)), masses, dt)
        self._start(state, setup)

    @cached_property
    def _fixed_identity(self) -> dict[str, Any]:
        return {
            "system": atoms_digest(self._system),
            "force_field": force_field_digest(self._system),
            "parameters": list(self._setup.force_field.named_parameters),
            "kernels": self._setup.workspace.device.kernels,
        }

    @property
    def _identity(self) -> dict[str, Any]:
        """What a checkpoint's header must say for the run to go on from it bit for bit."""
        settings = asdict(self._settings)
        settings["pme_grid"] = settings["pme_grid"] and list(settings["pme_grid"])
        return self._fixed_identity | {"options": self._conditions.stored() | settings}

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return provenance(self._system)

    def _save(self, path: Path, run: dict[str, Any], run_arrays: Mapping[str, Any] | None = None) -> None:
        with self._running() as loop:
            arrays = loop.read_state().as_arrays() | {"time": np.asarray(self.time)}
            arrays |= {"masses": self._masses, "charges": self._system.particles.charges}
            header = {**self._identity, **self._provenance, "seed": self.seed, "run": run}
            write_checkpoint(path, header, {**arrays, **(run_arrays or {})})

    def _restore(self, path: Path, is_reread: bool | None = None) -> None:
        """``is_reread`` says whether the files are now read differently, if the caller has checked them."""
        header, arrays = read_checkpoint(path)
        state, options = State.from_arrays(arrays), header["options"]
        if is_reread is None:
            corrected = corrections(path, header, state.exact.shape[1], self._system, whole=False)
            is_reread = corrected is not None
            if corrected:
                warnings.warn(describe_corrections(path, corrected), stacklevel=4)
        if len(state.exact) != 1:
            raise InputError(
                f"{path} holds {len(state.exact)} replicas, and a Simulation is one; give another"
            )
        if (state.boxes is None) != (box_for(self._settings, self._system.box) is None):
            raise InputError(
                f"only one of {path} and this simulation has a box; give the settings that it was made with"
            )
        if self._given_seed not in (None, header["seed"]):
            warnings.warn(
                f"the run goes on with the seed {header['seed']} of {path}, not with {self._given_seed}, so "
                "all runs restored from it are the same; for independent ones, give the checkpoint to "
                "nbocl.load as the coordinates, and each Simulation its own seed",
                stacklevel=4,
            )
        stored = dict(zip(header["parameters"], state.parameters[0], strict=True))
        values = [stored.get(name, first) for name, first in self._setup.force_field.named_parameters.items()]
        velocities = state.velocities * (self._masses > 0)[:, None]
        state = replace(state, parameters=np.array([values]), velocities=velocities)
        with self._running():
            setup = replace(self._setup, seed=header["seed"])
            # Version 1 has no digest of the force field.
            is_same = all(header.get(name, value) == value for name, value in self._fixed_identity.items())
            is_same &= apart_from_numbers(options) == apart_from_numbers(self._identity["options"])
            if is_same and not is_reread and not _shifts_velocities(options["dt"], self._conditions):
                self._setup, self._loop = setup, MdLoop(setup, state)
            else:
                masses = masses_for(self._system, options["hydrogen_mass"])
                self._carry_over(setup, state, masses, options["dt"])
            self._time_offset = float(arrays["time"]) - state.step * self.dt


def _shifts_velocities(earlier_dt: float, conditions: Conditions) -> bool:
    """Say whether the half-step velocities must be moved in time, as they must to conserve the energy."""
    return conditions.temperature is None and conditions.dt != earlier_dt


def _out_of_range(loop: MdLoop) -> InputError:
    error = loop.explain_out_of_range(0)
    return type(error)(f"at step {loop.step}, {error}")
