"""Molecular dynamics of a loaded system."""

import math
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..engine.constants import MOST_ATOMS
from ..io.checkpoint import read_checkpoint, write_checkpoint
from ..model import DeviceError, InputError, Settings, System, box_for, longest_cutoff, shortest_translation
from ..model.arrays import Floats, as_count, as_floats, check_kind
from ..model.constants import BAR, BOLTZMANN, GRAMS_PER_ML
from ..model.digest import atoms_digest, force_field_digest
from ..model.molecules import Molecules
from ..model.parameters import Parameters
from ..opencl import Device, choose_device, explains_faults, refuse_forked_child
from .conditions import Conditions
from .md_loop import MdLoop
from .minimiser import minimise
from .preparation import exact_positions, set_up
from .state import State


@dataclass(frozen=True)
class Measurement:
    """A simulation at one step. Without a box, the last three are NaN.

    Attributes:
        step: The steps taken.
        time: In ps.
        terms: The potential energy by name, in kJ/mol: those of ``Result.terms``, and ``bond``,
            ``urey_bradley``, ``angle``, ``torsion``, ``improper`` and ``cmap``; and each :class:`Term`'s.
        potential: Their sum.
        kinetic: In kJ/mol.
        temperature: In K.
        pressure: In bar.
        volume: In nm³.
        density: In g/mL.
    """

    step: int
    time: float
    terms: dict[str, float]
    potential: float
    kinetic: float
    temperature: float
    pressure: float
    volume: float
    density: float


@explains_faults
class Simulation:
    """A trajectory, with every step on the device. docs/dynamics.md describes the methods.

    Args:
        system: From :func:`nbocl.load` or :func:`nbocl.from_openmm`, with positions. If it has no velocities,
            they are drawn at the temperature, or are zero without one.
        settings: In place of the system's.
        dt: The time step in ps.
        temperature: Of the Langevin thermostat, in K; ``None`` for constant energy.
        pressure: Of the barostat, in bar; ``None`` for constant volume.
        friction: Of the thermostat, in 1/ps.
        hydrogen_mass: In g/mol, taken from the bonded heavy atoms. Rigid water is left alone.
        drift_tolerance: Let lists miss pairs worth this much, in kJ/mol/ps an atom, so that they are
            built less often. GROMACS uses 0.005. By default no pair is ever missed.
        seed: Of all random numbers; by default a random one.
        device: As for :class:`Nonbonded`.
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
    ) -> None:
        if not isinstance(system, System) or system.positions is None or not len(system.particles):
            raise InputError(
                "a simulation needs an nbocl.System with atoms and their positions; load coordinates too"
            )
        if (atoms := len(system.particles)) > MOST_ATOMS:
            raise InputError(f"a simulation takes {MOST_ATOMS:,} atoms, not {atoms:,}; make a smaller system")
        settings = system.settings if settings is None else settings
        check_kind(settings, "settings", Settings)
        self._conditions = Conditions(dt, temperature, pressure, friction, hydrogen_mass, drift_tolerance)
        seed = secrets.randbits(31) if seed is None else as_count(seed, "seed")
        self._system, self._settings, self._molecules = system, settings, Molecules(system)
        self._setup = setup = set_up(system, settings, [self._conditions], seed, choose_device(device))
        self._masses, self._lock = setup.masses, threading.RLock()
        self._loop: MdLoop | None = None
        self._time_offset = 0.0  # not 0 after a checkpoint that had another time step

        box = box_for(settings, system.box)
        exact = exact_positions(setup.groups, self._molecules, system.positions, box)
        velocities = self._maxwell(temperature or 0.0, 0) if system.velocities is None else system.velocities
        velocities = velocities * (self._masses > 0)[:, None]
        parameters = np.array([list(setup.force_field.named_parameters.values())])
        self._start(State(0, exact[None], velocities[None], parameters, None if box is None else box[None]))

    @property
    def device(self) -> str:
        """The name of the device that does the work."""
        return str(self._setup.workspace.device)

    @property
    def seed(self) -> int:
        return self._setup.seed

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        with self._running() as loop:
            loop.catch_up()
            return loop.step

    @property
    def time(self) -> float:
        """In ps."""
        return self._time_offset + self.steps * self._conditions.dt

    @property
    def degrees_of_freedom(self) -> int:
        """Three an atom with mass, less the constraints and, at constant energy, the centre of mass's."""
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

    def draw_velocities(self, temperature: float) -> None:
        """Replace the velocities by random ones at this temperature in K, with no net momentum."""
        if as_floats(temperature, "temperature", ()) < 0:
            raise InputError(f"temperature is {temperature!r}; give a number of at least 0, in K")
        with self._running() as loop:
            velocities = self._maxwell(temperature, loop.step)[None]
            self._start(replace(loop.read_state().unsorted(), velocities=velocities))

    def minimize(
        self, tolerance: float = 10.0, max_steps: int = 1000, report: Callable[[int], object] | None = None
    ) -> float:
        """Lower the potential energy, and return the RMS force that is left, in kJ/mol/nm.

        Args:
            tolerance: Stop at this RMS of the force's components, less what constraints hold.
            max_steps: Or after this many steps.
            report: Called now and then with the steps taken so far.
        """
        tolerance, max_steps = float(as_floats(tolerance, "tolerance", ())), as_count(max_steps, "max_steps")
        with self._running() as loop:
            state, force = minimise(self._setup, loop.read_state(), tolerance, max_steps, report)
            self._start(state)
            return force

    def step(self, steps: int = 1) -> None:
        """Take this many steps. Neither how a run is cut into calls nor what is read changes a bit."""
        steps = as_count(steps, "steps")
        with self._running() as loop:
            try:
                loop.run(steps)
            except InputError as error:
                box = self.box
                if box is None or shortest_translation(box) >= 2 * (longest_cutoff(self._settings) or 0):
                    raise
                raise InputError(
                    f"the barostat has shrunk the box too far by step {loop.step}: {error}"
                ) from None

    def measure(self) -> Measurement:
        """Return the energies, temperature, pressure and density. It costs about as much as two steps."""
        conditions = self._conditions
        with self._running() as loop:
            # Leapfrog conserves the energy at whole steps; the middle scheme's velocities need no kick.
            (totals,) = loop.observe(kick_time=conditions.dt / 2 if conditions.temperature is None else 0.0)
            step, time = loop.step, self.time
            if totals.out_of_range:
                error = loop.explain_out_of_range(0)
                raise type(error)(f"at step {step}, {error}")
        size = totals.volume if totals.volume < math.inf else math.nan
        return Measurement(
            step=step,
            time=time,
            terms=totals.terms,
            potential=math.fsum(totals.terms.values()),
            kinetic=totals.kinetic,
            temperature=2 * totals.kinetic / (BOLTZMANN * max(self.degrees_of_freedom, 1)),
            pressure=math.nan if math.isnan(size) else float(totals.pressure.trace()) / 3 / BAR,
            volume=size,
            density=float(self._masses.sum()) / size * GRAMS_PER_ML,
        )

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

    @contextmanager
    def _running(self) -> Iterator[MdLoop]:
        refuse_forked_child()
        with self._lock:
            if self._loop is None:
                raise DeviceError("this simulation has been closed; make a new one")
            yield self._loop

    def _read_parameters(self) -> dict[str, float]:
        with self._running() as loop:
            return dict(
                zip(self._setup.force_field.named_parameters, loop.read_parameters()[0].tolist(), strict=True)
            )

    def _set_parameters(self, changes: Mapping[str, float]) -> None:
        with self._running() as loop:
            loop.set_parameters(np.array([list({**self._read_parameters(), **changes}.values())]))

    def _start(self, state: State) -> None:
        loop = MdLoop(self._setup, state)
        loop.impose_constraints()
        self._loop = loop

    def _maxwell(self, temperature: float, step: int) -> Floats:
        masses = self._masses[:, None]
        spreads = np.sqrt(np.divide(BOLTZMANN * temperature, masses, out=0 * masses, where=masses > 0))
        velocities = spreads * np.random.default_rng([self.seed, step]).standard_normal((len(masses), 3))
        return (velocities - (masses * velocities).sum(axis=0) / (masses.sum() or 1)) * (masses > 0)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        """What a checkpoint's header must say for the run to go on from it bit for bit."""
        settings = asdict(self._settings)
        settings["pme_grid"] = settings["pme_grid"] and list(settings["pme_grid"])
        return {
            "system": atoms_digest(self._system),
            "force_field": force_field_digest(self._system),
            "parameters": list(self._setup.force_field.named_parameters),
            "kernels": self._setup.workspace.device.kernels,
            "options": asdict(self._conditions) | settings,
        }

    def _save(self, path: Path, run: dict[str, Any]) -> None:
        with self._running() as loop:
            arrays = loop.read_state().as_arrays() | {"time": np.asarray(self.time)}
            write_checkpoint(path, {**self._identity, "seed": self.seed, "run": run}, arrays)

    def _restore(self, path: Path) -> None:
        header, arrays = read_checkpoint(path)
        state = State.from_arrays(arrays)
        if header["system"] != self._identity["system"]:
            raise InputError(
                f"{path} is a checkpoint of another system; give the files that it was made with"
            )
        if len(state.exact) != 1:
            raise InputError(
                f"{path} holds {len(state.exact)} replicas, and a Simulation is one; give another"
            )
        if (state.boxes is None) != (box_for(self._settings, self._system.box) is None):
            raise InputError(
                f"only one of {path} and this simulation has a box; give the settings that it was made with"
            )
        stored = dict(zip(header["parameters"], state.parameters[0], strict=True))
        values = [stored.get(name, first) for name, first in self._setup.force_field.named_parameters.items()]
        state = replace(state, parameters=np.array([values]))
        with self._running():
            self._setup = replace(self._setup, seed=header["seed"])
            # Version 1 has no digest of the force field.
            if all(header.get(name, value) == value for name, value in self._identity.items()):
                self._loop = MdLoop(self._setup, state)
            else:  # the old list may not reach far enough, and the old schedule may not suit this device
                self._start(state.unsorted())
            self._time_offset = float(arrays["time"]) - state.step * self._conditions.dt
