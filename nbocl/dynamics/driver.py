"""Keeping the device's queue full of steps, and putting right whatever halts them."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..engine import diagnosis
from ..engine.constants import EXACT_PER_NM, FIXED_PER_UNIT
from ..engine.pairlist import Room
from ..model.arrays import Floats
from ..model.box import volume
from ..model.errors import BlowUpError
from .schedule import NEVER, Schedule
from .state import STRAIN_UNIT, State
from .stepper import Motion, Recipe, Stepper

STALE, REPLAN, FULL, BLOWN = 1, 2, 4, 8
ATOM_STEPS_IN_A_BATCH = 400_000
"""About a millisecond of a large GPU's work: enough to hide the reading of the clock, and little to lose."""


class Stock(NamedTuple):
    """A state's sums, in kJ/mol and nm; ``kernels/clock.h`` and ``kernels/pressure.cl`` define them."""

    terms: dict[str, float]
    kinetic: float
    centres_kinetic: float
    virial: float
    force_squared: float
    volume: float
    clash: bool


class Driver:
    """A run on the device.

    A GPU is given steps in batches, two ahead, with searches on a schedule. A CPU loses nothing by a wait
    after every step, so it searches only when its list has gone stale.

    Attributes:
        step: The steps taken.
    """

    step: int

    def __init__(self, recipe: Recipe, state: State, motion: Motion) -> None:
        self._recipe, self._motion, self._room = recipe, motion, Room()
        self._in_turns = recipe.field.device.kernels == "cpu"
        self._batch = 1 if self._in_turns else int(np.clip(ATOM_STEPS_IN_A_BATCH // len(state.exact), 2, 16))
        self._schedule = Schedule(state.step, NEVER if self._in_turns else 8)
        if recipe.lifetime is not None:
            self._schedule = Schedule(state.step, recipe.lifetime, patience=NEVER)
        self._failure: BlowUpError | None = None
        self._build(state)

    def set_motion(self, motion: Motion) -> None:
        """Change the numbers of the steps to come."""
        self._motion = motion
        self._stepper.set_motion(motion)

    def settle(self) -> None:
        """Impose the constraints and place the sites, taking no step. No forces may have been evaluated."""
        self._stepper.set_motion(Motion())
        self._stepper.enqueue_move(self.step - 1, then_search=True)
        self._stepper.set_motion(self._motion)
        clock = self._stepper.read_clock()
        if clock["culprit"]:
            raise diagnosis.broken_constraint(int(clock["culprit"]) - 1)
        self._recover()

    def run(self, steps: int) -> None:
        """Take steps, and wait for them."""
        self._check()
        target = self.step + steps
        while self.step < target:
            self._interrupted = True
            self._enqueue_until_halted(target)
            self._recover()
            self._interrupted = False

    def catch_up(self) -> None:
        """Bring ``step`` and ``box`` up to date, if a run was interrupted."""
        if self._interrupted:
            clock = self._stepper.read_clock()
            self.step, self._strain = int(clock["step"]), int(clock["strain"])

    def read_state(self) -> State:
        """Return the present state."""
        self._check()
        return self._stepper.read_state(replace(self._schedule))

    def take_stock(self, kick: float) -> Stock:
        """Return the sums of the present state, with the kinetic energy after a kick of this many ps."""
        self._check()
        self._interrupted = True
        stock = self._stepper.take_stock(kick)
        while stock["status"]["masked"] or stock["status"]["core"] or stock["crowded"]:
            self._make_room(stock["status"], int(stock["crowded"]))
            stock = self._stepper.take_stock(kick)
        self._interrupted = False
        twice_kinetic, twice_centres, _, force_squared = (stock["motion"] / FIXED_PER_UNIT).tolist()
        size = np.inf if self.box is None else volume(self.box)
        terms = self._recipe.field.terms(stock["sums"] / FIXED_PER_UNIT, float(stock["reciprocal"]), size)
        clash = bool(stock["status"]["clash"]) or not np.isfinite(stock["virial"])
        return Stock(
            terms,
            twice_kinetic / 2,
            twice_centres / 2,
            float(stock["virial"]),
            1e6 * force_squared,
            size,
            clash,
        )

    @property
    def box(self) -> Floats | None:
        return None if self._planned_box is None else self._planned_box * (1 + self._strain * STRAIN_UNIT)

    def _build(self, state: State) -> None:
        self._recipe.field.finish()
        if state.sorting is None:
            self._schedule.searched = state.step
        else:
            self._schedule = replace(state.sorting.schedule)
        self._stepper = Stepper(self._recipe, state, self._motion, self._room)
        self.step, self._planned_box, self._strain = state.step, state.planned_box, state.strain
        self._interrupted = False

    def _check(self) -> None:
        if self._failure is not None:
            raise self._failure
        if self._interrupted:  # a step may be half enqueued; the atoms are whole, and all else is rebuilt
            self._build(self._stepper.read_state(self._schedule).unsorted())

    def _enqueue_until_halted(self, target: int) -> None:
        stepper, step, schedule = self._stepper, self.step, replace(self._schedule)
        readings: deque = deque()
        while step < target:
            for _ in range(min(self._batch, target - step)):
                step += 1
                stepper.enqueue_step(step - 1, schedule.reach(step))
            readings.append(stepper.ask_clock())
            if self._in_turns or len(readings) == 2:
                event, clock = readings.popleft()
                event.wait()
                if clock["halts"].any():
                    return

    def _recover(self) -> None:
        """Wait for the device, catch up with its clock, and deal with what halted it."""
        clock = self._stepper.read_clock()
        self.step, self._strain = int(clock["step"]), int(clock["strain"])
        self._schedule.reach(self.step)
        # Later reasons come from searches among frozen atoms, which would otherwise not have been made.
        halts = int(np.bitwise_or.reduce(clock["halts"]))
        if halts & BLOWN:
            state = self._stepper.read_state(self._schedule)
            went_on = state.velocities[:, 3:] == (self.step - 1) % 1024  # the other groups took the step
            positions = state.exact / EXACT_PER_NM - went_on * self._motion.dt * state.velocities[:, :3]
            particles = self._recipe.field.particles
            self._failure = diagnosis.blow_up(
                particles, self.step, int(clock["culprit"]) - 1, positions, state.box
            )
            raise self._failure
        if halts & STALE:
            self._schedule.went_stale(self.step, most_patience=16 * self._batch)
        if halts & REPLAN:
            self._build(self._stepper.read_state(self._schedule).unsorted())
        elif halts & STALE:
            self._stepper.thaw()
        elif halts & FULL:
            self._make_room(*self._stepper.shortfall())

    def _make_room(self, status: np.void, crowded: int) -> None:
        if crowded:
            raise diagnosis.crowded_cell(crowded)
        self._room = self._room.grown_for(status)
        self._build(self._stepper.read_state(replace(self._schedule)))
