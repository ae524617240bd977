"""Molecular dynamics of a loaded system."""

import hashlib
import math
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..engine import diagnosis
from ..engine.constants import EXACT_PER_NM, MOST_ATOMS
from ..io.checkpoint import read_checkpoint, write_checkpoint
from ..model.arrays import Floats, as_count, as_floats, check_kind
from ..model.box import box_for, nearest_image, shortest_translation, volume
from ..model.constants import BAR, BOLTZMANN, GRAMS_PER_ML
from ..model.errors import ClashError, DeviceError, InputError
from ..model.settings import Settings
from ..model.system import System
from ..nonbonded import Nonbonded
from ..opencl.devices import Device, choose_device, refuse_forked_child
from ..opencl.faults import explains_faults
from .conditions import Conditions
from .driver import Driver
from .forces import ForceField
from .groups import find_groups
from .lifetime import list_lifetime
from .minimiser import minimise
from .molecules import Molecules, repartitioned_masses
from .state import State, padded
from .stepper import Recipe


@dataclass(frozen=True)
class Measurement:
    """A simulation at one step. Without a box, the last three are NaN.

    Attributes:
        step: The steps taken.
        time: In ps.
        terms: The potential energy by name, in kJ/mol: those of ``Result.terms``, and ``bond``,
            ``urey_bradley``, ``angle``, ``torsion``, ``improper`` and ``cmap``.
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
        box = box_for(settings, system.box)
        for name, value in (("constant pressure", pressure), ("drift tolerance", drift_tolerance)):
            if value is not None and box is None:
                raise InputError(f"a {name} needs a periodic box; give one, or do without")
        seed = secrets.randbits(31) if seed is None else as_count(seed, "seed")
        self._system, self._molecules = system, Molecules(system)
        self._masses = system.masses if hydrogen_mass is None else repartitioned_masses(system, hydrogen_mass)
        self._groups = groups = find_groups(self._masses, system._constraints, system._sites)
        self._field = ForceField(choose_device(device), system, settings, groups)
        lifetime = None
        if drift_tolerance is not None and temperature is not None and box is not None:
            numbers = volume(box), BOLTZMANN * temperature, dt, drift_tolerance
            lifetime = list_lifetime(system.particles, settings, groups, self._masses, *numbers)
        tables, barostat = groups.tables(self._masses), self._conditions.barostat()
        self._recipe = Recipe(self._field, groups.defines, *tables, seed, barostat, lifetime)
        self._lock = threading.RLock()
        self._driver: Driver | None = None

        diagnosis.check_usable(np.arange(len(system.positions)), system.positions)
        positions = self._molecules.joined(system.positions, box)
        # A molecule that spans the box cannot be whole, but a group must.
        leaders = positions[groups.leaders()]
        exact = np.rint((leaders + nearest_image(positions - leaders, box)) * EXACT_PER_NM).astype(np.int64)
        velocities = self._maxwell(temperature or 0.0, 0) if system.velocities is None else system.velocities
        self._start(State(0, exact, padded(velocities * (self._masses > 0)[:, None]), box))

    @property
    def device(self) -> str:
        """The name of the device that does the work."""
        return str(self._field.device)

    @property
    def seed(self) -> int:
        return self._recipe.seed

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        with self._driving() as driver:
            driver.catch_up()
            return driver.step

    @property
    def time(self) -> float:
        """In ps."""
        return self.steps * self._conditions.dt

    @property
    def degrees_of_freedom(self) -> int:
        """Three an atom with mass, less the constraints and, at constant energy, the centre of mass's."""
        free = 3 * np.count_nonzero(self._masses) - np.count_nonzero(self._groups.lengths)
        return int(free) - 3 * (self._conditions.temperature is None)

    @property
    def box(self) -> Floats | None:
        """Three row vectors in nm, or ``None``."""
        with self._driving() as driver:
            driver.catch_up()
            return driver.box

    def positions(self, wrap: bool = False) -> Floats:
        """Return N × 3 positions in nm, with whole molecules: continuous in time, or wrapped into the box."""
        with self._driving() as driver:
            positions = driver.read_state().exact / EXACT_PER_NM
            return self._molecules.wrapped(positions, driver.box) if wrap else positions

    def velocities(self) -> Floats:
        """Return N × 3 velocities in nm/ps. They are those of half a step ago."""
        with self._driving() as driver:
            return driver.read_state().velocities[:, :3].astype(np.float64)

    def draw_velocities(self, temperature: float) -> None:
        """Replace the velocities by random ones at this temperature in K, with no net momentum."""
        if as_floats(temperature, "temperature", ()) < 0:
            raise InputError(f"temperature is {temperature!r}; give a number of at least 0, in K")
        with self._driving() as driver:
            velocities = padded(self._maxwell(temperature, driver.step))
            self._start(replace(driver.read_state().unsorted(), velocities=velocities))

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
        groups, shapes = self._groups.tables(np.ones(len(self._masses)))
        recipe = self._recipe._replace(groups=groups, shapes=shapes, barostat=None, lifetime=None)
        with self._driving() as driver:
            state, force = minimise(recipe, driver.read_state(), tolerance, max_steps, report)
            self._start(state)
            return force

    def step(self, steps: int = 1) -> None:
        """Take this many steps. Neither how a run is cut into calls nor what is read changes a bit."""
        steps = as_count(steps, "steps")
        with self._driving() as driver:
            try:
                driver.run(steps)
            except InputError as error:
                if driver.box is None or shortest_translation(driver.box) >= 2 * self._field.cutoff:
                    raise
                raise InputError(
                    f"the barostat has shrunk the box too far by step {driver.step}: {error}"
                ) from None

    def measure(self) -> Measurement:
        """Return the energies, temperature, pressure and density. It costs about as much as two steps."""
        conditions = self._conditions
        with self._driving() as driver:
            # Leapfrog conserves the energy at whole steps; the middle scheme's velocities need no kick.
            stock = driver.take_stock(kick=conditions.dt / 2 if conditions.temperature is None else 0.0)
            step = driver.step
            if stock.clash:
                raise self._clash()
        size = stock.volume if stock.volume < math.inf else math.nan
        return Measurement(
            step=step,
            time=step * conditions.dt,
            terms=stock.terms,
            potential=math.fsum(stock.terms.values()),
            kinetic=stock.kinetic,
            temperature=2 * stock.kinetic / (BOLTZMANN * max(self.degrees_of_freedom, 1)),
            pressure=(2 * stock.centres_kinetic + stock.virial) / (3 * size) / BAR,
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
            self._field.finish()
            self._driver = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _driving(self) -> Iterator[Driver]:
        refuse_forked_child()
        with self._lock:
            if self._driver is None:
                raise DeviceError("this simulation has been closed; make a new one")
            yield self._driver

    def _start(self, state: State) -> None:
        driver = Driver(self._recipe, state, self._conditions.motion())
        driver.settle()
        self._driver = driver

    def _clash(self) -> ClashError:
        """Return the error for a force out of range. Only a calculator can name the atoms."""
        problem = "a force is too large to represent; minimise the structure, or shorten the time step"
        with Nonbonded(self._system.particles, self._field.settings, self._field.device) as nonbonded:
            try:
                nonbonded.compute(self.positions(), self.box)
            except ClashError as error:
                problem = str(error)
        return ClashError(f"at step {self.steps}, {problem}")

    def _maxwell(self, temperature: float, step: int) -> Floats:
        masses = self._masses[:, None]
        spreads = np.sqrt(np.divide(BOLTZMANN * temperature, masses, out=0 * masses, where=masses > 0))
        velocities = spreads * np.random.default_rng([self.seed, step]).standard_normal((len(masses), 3))
        return (velocities - (masses * velocities).sum(axis=0) / masses.sum()) * (masses > 0)

    def _fingerprint(self) -> str:
        """Tell systems apart by what a checkpoint's arrays rest on: the atoms, their order and their ties."""
        arrays = self._system.masses.astype("<f4"), self._system.particles.charges.astype("<f4")
        pairs = self._system.particles.exclusions.astype("<i8")
        return hashlib.sha256(b"".join(array.tobytes() for array in (*arrays, pairs))).hexdigest()

    def _options(self) -> dict[str, Any]:
        settings = asdict(self._field.settings)
        return {
            **asdict(self._conditions),
            **settings,
            "pme_grid": settings["pme_grid"] and list(settings["pme_grid"]),
        }

    def _save(self, path: Path, run: dict[str, Any]) -> None:
        with self._driving() as driver:
            header = {
                "system": self._fingerprint(),
                "seed": self.seed,
                "kernels": self._field.device.kernels,
                "options": self._options(),
                "run": run,
            }
            write_checkpoint(path, header, driver.read_state().as_arrays())

    def _restore(self, path: Path) -> None:
        header, arrays = read_checkpoint(path)
        if header["system"] != self._fingerprint():
            raise InputError(
                f"{path} is a checkpoint of another system; give the files that it was made with"
            )
        state = State.from_arrays(arrays)
        if (state.box is None) != (box_for(self._field.settings, self._system.box) is None):
            raise InputError(
                f"only one of {path} and this simulation has a box; give the settings that it was made with"
            )
        with self._driving():
            self._recipe = self._recipe._replace(seed=header["seed"])
            if (header["options"], header["kernels"]) == (self._options(), self._field.device.kernels):
                self._driver = Driver(self._recipe, state, self._conditions.motion())
            else:  # the old list may not reach far enough, and the old schedule may not suit this device
                self._start(state.unsorted())
