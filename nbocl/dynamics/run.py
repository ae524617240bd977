"""A run of one or more replicas on one device: what :class:`Simulation` and :class:`Replicas` both drive."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..engine.box import checked_box
from ..engine.constants import LARGEST_FORCE
from ..model import BlowUpError, DeviceError, Floats, InputError, Settings, System, box_for, nearest_image
from ..model.arrays import as_count, as_floats, as_positions
from ..model.molecules import Molecules
from ..opencl import refuse_forked_child
from .callbacks import Callbacks
from .conditions import Conditions, apart_from_numbers
from .md_loop import MdLoop
from .measurement import Measurement, measurement_of
from .minimizer import minimize
from .preparation import check_box_suits, exact_positions, under_conditions
from .run_data import RunSetup
from .state import State
from .velocities import Draws, constrained_at_equal_energy, first_velocities, for_other_masses, for_other_step

Value = TypeVar("Value")

SAFE_STRETCH = 0.1
"""A constraint that is off by less than this share of its length can surely be met."""


class Run:
    """Its methods are described at :class:`Simulation`'s. A ``replica`` is an index among this run's own.

    Attributes:
        failures: What was said of each replica that has blown up, until it is given a new state.
        time_offset: In ps; not 0 after a change of the time step.
        draws: Gives the velocities.
        largest_force: On any atom, in kJ/mol/nm, when the minimiser last ended.
    """

    def __init__(self, system: System, settings: Settings, setup: RunSetup, parameters: Floats) -> None:
        assert system.positions is not None
        self.system, self.settings, self.setup, self.molecules = system, settings, setup, Molecules(system)
        self.loop: MdLoop | None = None
        self.failures: dict[int, str] = {}
        self.time_offset, self._lock = 0.0, threading.RLock()
        self._readings: dict[str, Any] = {}
        self._edits: dict[int, State] = {}  # the new states of single replicas that the device has yet to get
        self.draws, self.largest_force = Draws(setup.seed), math.inf

        box, count = box_for(settings, system.box), len(parameters)
        exact = exact_positions(setup.groups, self.molecules, system.positions, box)
        given = system._velocities_for(setup.masses)
        each = [first_velocities(setup, replica) if given is None else given for replica in range(count)]
        velocities = np.array(each) * (setup.masses > 0)[:, None]
        boxes = None if box is None else np.array([box] * count)
        state = State(0, np.array([exact] * count), velocities, parameters, boxes)
        self.start(state if given is system.velocities else constrained_at_equal_energy(setup, state))

    @contextmanager
    def holding(self, replica: int | None = None, even_in_callback: bool = False) -> Iterator[MdLoop]:
        """Yield the loop, for this thread alone. If a replica is given, it must not have blown up."""
        refuse_forked_child()
        with self._lock:
            if self.loop is None:
                raise DeviceError("this simulation has been closed; make a new one")
            last_term = self.setup.force_field.terms[-1]
            if isinstance(last_term, Callbacks) and last_term.is_calling and not even_in_callback:
                raise InputError(
                    "a callback is using its own simulation in the middle of a step; it may read only steps, "
                    "time and the conditions, so do the rest between calls of step"
                )
            if replica is not None and replica in self.failures:
                raise BlowUpError(self.failures[replica])
            yield self.loop

    @contextmanager
    def reading(self, replica: int | None = None) -> Iterator[MdLoop]:
        """Likewise yield the loop, once it has every replica's latest state."""
        with self.holding(replica):
            yield self._edited_loop()

    @contextmanager
    def changing(self) -> Iterator[MdLoop]:
        """Yield the loop, for something that outdates all that has been read."""
        with self.reading() as loop:
            try:
                yield loop
            finally:
                self._readings.clear()

    def check_none_failed(self) -> None:
        if self.failures:
            raise BlowUpError("\n".join(message for _, message in sorted(self.failures.items())))

    @property
    def steps(self) -> int:
        with self.holding(even_in_callback=True) as loop:
            loop.catch_up()
            return loop.step

    @property
    def time(self) -> float:
        return self.time_offset + self.steps * self.setup.dt

    def box(self, replica: int) -> Floats | None:
        with self.holding(replica) as loop:
            loop = self._edited_loop() if replica in self._edits else loop
            boxes = self._kept("boxes", loop.state.read_boxes)
        return None if boxes is None else boxes[replica].copy()

    def positions(self, replica: int, wrap: bool) -> Floats:
        with self.holding(replica):
            positions, box = self._state_for(replica).of_replica(replica)
            return self.molecules.wrapped(positions, box) if wrap else positions

    def velocities(self, replica: int) -> Floats:
        with self.holding(replica):
            return self._state_for(replica).velocities[replica].astype(np.float64)

    def forces(self, replica: int) -> Floats:
        with self.reading(replica) as loop:
            return self._forces(loop, replica)

    def measure(self, replica: int) -> Measurement:
        with self.reading(replica) as loop:
            # Leapfrog conserves the energy at whole steps; the middle scheme's velocities need no kick.
            kick_time = self.setup.dt / 2 if self.setup.conditions[0].temperature is None else 0.0
            totals = self._kept("totals", lambda: loop.observe(kick_time))[replica]
            if totals.out_of_range:
                raise loop.explain_out_of_range(replica)
            return measurement_of(self.setup, totals, loop.step, self.time_offset + loop.step * self.setup.dt)

    def potential_energies(self, states: Floats) -> tuple[Floats, Floats | None]:
        """Return each replica's energy in kJ/mol at each of these rows of parameters, and the boxes."""
        with self.reading() as loop:
            self.check_none_failed()
            return self._kept(f"energies {states.tobytes().hex()}", lambda: loop.potential_energies(states))

    def set_state(
        self, replica: int, positions: ArrayLike | None, velocities: ArrayLike | None, box: ArrayLike | None
    ) -> None:
        atoms, is_all_new = len(self.setup.masses), positions is not None and velocities is not None
        with self.holding(None if is_all_new else replica) as loop:
            new = self._edits.get(replica) or self._unedited(replica, partial(loop.read_state, is_all_new))
            x, old_box = new.of_replica(0)
            if box is not None:
                if old_box is None:
                    raise InputError("this simulation has no box; leave it out, or make one that has")
                vectors = checked_box(self.settings, box).vectors
                check_box_suits(self.setup.conditions[replica], vectors)
                new = replace(new, planned_boxes=np.array([vectors]))
                if positions is None and np.any(vectors != old_box):
                    # A molecule that has diffused out of the cell would land anywhere in another box.
                    positions = self.molecules.gathered(x, old_box)
            if positions is not None:
                x = as_positions(positions, atoms).astype(np.float64)
                exact = exact_positions(self.setup.groups, self.molecules, x, new.of_replica(0)[1])
                new = replace(new, exact=exact[None])
            if velocities is not None:
                v = as_positions(velocities, atoms, "velocities", "nm/ps")
                v = as_floats(v, "velocities", (atoms, 3)) * (self.setup.masses > 0)[:, None]
                new = replace(new, velocities=v[None])
            self._edit(replica, new)
            self.failures.pop(replica, None)

    def draw_velocities(self, replica: int | None, temperature: float | None) -> None:
        """Draw them for one replica or, with ``None``, for all; at a temperature, or at each one's own."""
        kelvin = None if temperature is None else float(as_floats(temperature, "temperature", (), "K"))
        if kelvin is not None and kelvin < 0:
            raise InputError(f"temperature is {temperature!r}; give a number of at least 0, in K")
        with self.holding(replica) as loop:
            read_state = cache(loop.read_state)
            for each in range(len(self.setup.streams)) if replica is None else [replica]:
                state = self._edits.get(each) or self._unedited(each, read_state)
                self._edits[each] = self.draws.redrawn(self.setup, each, state, kelvin)
            if replica is None or len(self.setup.streams) == 1:
                self._edited_loop()

    def minimize(self, tolerance: float, max_steps: int, report: Callable[[int], object] | None) -> float:
        tolerance = float(as_floats(tolerance, "tolerance", (), "kJ/mol/nm"))
        max_steps = as_count(max_steps, "max_steps")
        with self.changing() as loop:
            self.check_none_failed()
            state, force, self.largest_force = minimize(
                self.setup, loop.read_state(), tolerance, max_steps, report
            )
            self.start(state)
            return force

    def step(self, steps: int) -> None:
        """Take steps. If one of several replicas blows up, the others take them all before that is raised."""
        with self.changing() as loop:
            self.check_none_failed()
            loop.catch_up()
            target = loop.step + steps
            try:
                loop.run(steps)
            except BlowUpError:
                if not (self.setup.names_replicas and loop.failures):
                    raise
                self._finish_without_failed(loop, target)
            self.check_none_failed()

    def change_conditions(self, conditions: Sequence[Conditions]) -> None:
        """Give each replica other conditions, from the next step on."""
        with self.changing() as loop:
            old, new, time = self.setup.conditions[0], conditions[0], self.time
            if old.pressure is None and new.pressure is not None:
                boxes = loop.state.read_boxes()
                for box in [None] if boxes is None else boxes:
                    check_box_suits(new, box)
            setup = under_conditions(self.setup, conditions)
            keeps_lists = apart_from_numbers(vars(old)) == apart_from_numbers(vars(new))
            if loop.failures:  # the conditions are for the state that will replace this one
                self.setup = setup
            elif keeps_lists and not new.shifts_velocities_from(old.dt):
                self.setup = setup
                loop.set_conditions(setup)
            else:
                self.carry_over(setup, loop.read_state(), setup.masses, old.dt)
            if new.dt != old.dt:
                self.time_offset = time - loop.step * new.dt

    def carry_over(self, setup: RunSetup, state: State, masses: Floats, dt: float) -> None:
        """Go on, at the same temperature, from a state of a run that had these masses and this step."""
        state = state.unsorted()  # the old list may not reach far enough, nor its schedule suit this device
        has_other_masses = not np.array_equal(masses, setup.masses)
        if has_other_masses:
            state = for_other_masses(setup, state, masses)
        if setup.conditions[0].temperature is None and (has_other_masses or dt != setup.dt):
            loop = MdLoop(setup, state)
            forces = np.array([self._forces(loop, replica) for replica in range(len(state.exact))])
            state = for_other_step(setup, state, forces, masses, dt)
        self.start(state, setup)

    def start(self, state: State, setup: RunSetup | None = None) -> None:
        """Plan the grids for a new state, and bring it onto the constraints; or fail, with no change."""
        setup = setup or self.setup
        self.setup, self.loop = setup, MdLoop(setup, state.unprobed(), is_new=True)

    def close(self) -> None:
        with self._lock:
            for queue in self.setup.queues:
                queue.finish()
            self.loop = None
            self._readings.clear()

    def _edit(self, replica: int, new: State) -> None:
        """Give a replica a new state; or fail, with no change.

        Loading one replica loads them all. So a state that is sure to be accepted waits on the host until it
        is needed, and a loop that gives each replica its own takes a time in proportion to their number.
        """
        (positions, box), (pairs, lengths) = new.of_replica(0), self.system._constraints
        arms = nearest_image(positions[pairs[:, 0]] - positions[pairs[:, 1]], box)
        is_safe = (abs(np.linalg.norm(arms, axis=1) - lengths) < SAFE_STRETCH * lengths).all()
        if is_safe and len(self.setup.streams) > 1:
            self._edits[replica] = new
        else:
            self._edited_loop()
            self._edits = {replica: new}
            self._edited_loop()

    def _edited_loop(self) -> MdLoop:
        """Load the states that are waiting, and return the loop. The other replicas keep every bit."""
        assert self.loop is not None
        if self._edits:
            edits, self._edits = self._edits, {}
            self._readings.clear()
            state = self.loop.read_state(even_if_blown_up=True).unsorted()
            self.start(state.with_replicas(edits))
            if len(edits) < len(state.exact):
                loaded = self.loop.read_state().unsorted()
                constrained = {replica: loaded.of_replicas([replica]) for replica in edits}
                self.loop = MdLoop(self.setup, state.with_replicas(constrained))
        return self.loop

    def _state_for(self, replica: int) -> State:
        """Return a state of all replicas in which this one is up to date."""
        loop = self._edited_loop() if replica in self._edits else self.loop
        assert loop is not None
        return self._kept("state", loop.read_state)

    def _unedited(self, replica: int, read_state: Callable[[], State]) -> State:
        """Return one replica's state as the device has it."""
        return self._kept("state", read_state).of_replicas([replica]).unsorted()

    def _finish_without_failed(self, loop: MdLoop, target: int) -> None:
        """Take the sound replicas to this step. A twin of one of them fills each failed one's launches."""
        setup, parameters = self.setup, loop.state.parameter_rows
        rows = everyone = list(range(len(parameters)))
        try:
            while loop.failures:
                self.failures |= {row: str(error) for row, error in loop.failures.items() if rows[row] == row}
                if not (sound := [row for row in everyone if row not in self.failures]):
                    break
                rows = [sound[0] if row in self.failures else row for row in everyone]
                state = loop.read_state(even_if_blown_up=True).unsorted().of_replicas(rows)
                twins = under_conditions(setup, [setup.conditions[row] for row in rows])
                loop = MdLoop(replace(twins, streams=tuple(setup.streams[row] for row in rows)), state)
                with suppress(BlowUpError):
                    loop.run(target - state.step)
        finally:
            state = loop.read_state(even_if_blown_up=True).unsorted()
            step = target if len(self.failures) == len(everyone) else state.step
            self.loop = MdLoop(setup, replace(state, step=step, parameters=parameters))

    def _kept(self, name: str, read: Callable[[], Value]) -> Value:
        """Return a reading of all replicas, which is kept so that a loop over them pays for it once."""
        if not self.setup.names_replicas:
            return read()
        if name not in self._readings:
            self._readings[name] = read()
        return self._readings[name]

    def _forces(self, loop: MdLoop, replica: int) -> Floats:
        forces = loop.read_forces(replica)
        if not np.abs(forces).sum(axis=1).max() < LARGEST_FORCE / 2:
            raise loop.explain_out_of_range(replica)
        if not len(self.system._sites.indices):
            return forces
        return self.system.pass_site_forces(forces, *loop.read_state().of_replica(replica))
