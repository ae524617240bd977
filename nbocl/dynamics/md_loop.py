"""Keeping the device's queue full of steps, and dealing with whatever halts them."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..engine import diagnosis
from ..engine.box import strained
from ..engine.force_field import ForceField
from ..engine.neighbours.rebuild import NEVER, SearchSchedule
from ..engine.pipeline import Pipeline
from ..model import BlowUpError, Floats, InputError, OutOfRangeError, volume
from .host_terms import with_parameters
from .interrupts import held_interrupts
from .observables import Totals, device_energies
from .run_data import HALTS, RunSetup
from .state import State
from .stepper import Stepper

NewStepper = Callable[[RunSetup, Pipeline, State], Stepper]


class MdLoop:
    """A run of one or more replicas on the device. They take every step together, in the same launches.

    A GPU is given steps in batches, two ahead, with searches on a schedule unless it decides on them itself.
    A CPU loses nothing by a wait after every step, so it searches only when its list has gone stale.
    """

    step: int  # the steps taken
    failures: dict[int, BlowUpError]  # of each replica that has blown up, after which the loop cannot go on

    def __init__(self, setup: RunSetup, state: State, new_stepper: NewStepper = Stepper) -> None:
        self._new_stepper = new_stepper
        self._setup, self._pipeline = setup, Pipeline(setup.workspace, setup.force_field, setup.queues)
        self._pipeline.assign(np.arange(len(setup.masses)), np.arange(0))
        self.failures = {}
        self._load(state, None)

    def impose_constraints(self) -> None:
        """Bring a new state onto its constraints and place its sites, taking no step."""
        self._stepper.enqueue_stages(("impose_constraints",), self.step - 1, then_search=True, wait_for=None)
        for replica, atom in enumerate(self._stepper.read_replicas()["blown_up"].tolist()):
            if atom >= 0:
                raise self._setup.naming(replica, diagnosis.broken_constraint(atom))
        self._recover(self._stepper.read_clock())

    def run(self, steps: int) -> None:
        """Take steps, and wait for them."""
        self._check()
        target = self.step + steps
        while self.step < target:
            # An interrupt between two launches could leave the box or the networks apart from other atoms.
            with held_interrupts(self._setup.has_barostat or bool(self._setup.networks)) as interrupts:
                if self._stepper.next_probe(self.step) == self.step:
                    self._observed(lambda: self._stepper.probe(self.step))
                self._interrupted = True
                self._follow_list_lifetime()
                end = int(min(target, self._stepper.next_probe(self.step + 1)))
                self._recover(self._enqueue_until_halted(end, interrupts))
                self._interrupted = False

    def catch_up(self) -> None:
        """Bring ``step`` up to date, if a run was interrupted."""
        if self._interrupted:
            self.step = int(self._stepper.read_clock()["step"])

    def read_boxes(self) -> Floats | None:
        """Return each replica's box, or ``None``."""
        strains = self._stepper.read_replicas()["strain"][..., :3] if self._setup.has_barostat else None
        return strained(self._planned_boxes, strains)

    def read_state(self, even_if_blown_up: bool = False) -> State:
        """Return the present state."""
        if not (even_if_blown_up and self.failures):
            self._check()
        return self._stepper.read_state(replace(self._schedule))

    def read_parameters(self) -> Floats:
        """Return each replica's values of the named parameters."""
        return self._stepper.parameters

    def set_parameters(self, values: Floats) -> None:
        """Change them, for the next step on."""
        self._check()
        self._interrupted = True  # so that the host's values and the device's cannot be left apart
        self._stepper.set_parameters(values)
        self._interrupted = False

    def set_conditions(self, setup: RunSetup) -> None:
        """Go on under a setup that differs only in the numbers of its conditions. The lists stay."""
        self._setup, earlier = setup, self._setup
        self._check()
        self._interrupted = True
        if setup.dt == earlier.dt:
            self._stepper.set_conditions(setup)
        else:
            self._reload()
        self._interrupted = False

    def scale_velocities(self, factors: Floats) -> None:
        """Multiply each replica's velocities by its factor."""
        self._check()
        self._stepper.scale_velocities(factors)

    def read_forces(self, replica: int) -> Floats:
        """Return a replica's forces, with those on virtual sites where they act. Some may be out of range."""
        self._check()
        self._interrupted = True
        forces = self._stepper.read_forces(replica)
        while any((overflow := self._stepper.read_overflow()).item()):
            self._make_room(overflow)
            forces = self._stepper.read_forces(replica)
        self._interrupted = False
        return forces

    def observe(self, kick_time: float) -> list[Totals]:
        """Return each replica's totals, with the kinetic energy after a kick of this many ps."""
        observables, boxes = self._observed(lambda: self._stepper.observe(kick_time)), self.read_boxes()
        return [
            Totals.of(self._field_of(replica), each, np.inf if boxes is None else volume(boxes[replica]))
            for replica, each in enumerate(observables)
        ]

    def potential_energies(self, states: Floats) -> tuple[Floats, Floats | None]:
        """Return each replica's energy in kJ/mol at each of these rows of parameters, and the boxes.

        Each replica's own row must be among them. At another, an energy that is out of range is infinite.
        """
        columns = {row: n for n, row in enumerate(dict.fromkeys(map(tuple, states.tolist())))}
        distinct = np.array(list(columns))
        observed = self._observed(lambda: self._stepper.observe(0.0, self._stepper.at_states(distinct) or ()))
        for replica in np.flatnonzero(observed["out_of_range"]).tolist():
            raise self.explain_out_of_range(replica)
        if (terms := self._stepper.at_states(distinct)) is None:
            at_rows = [self._observed(partial(self._stepper.observe_at, row)) for row in distinct]
            energies = np.column_stack([device_energies(each) for each in at_rows])
        else:
            parts = sum((term.read() for term in terms), np.zeros((len(observed), len(distinct))))
            own = [columns[tuple(row)] for row in self.read_parameters().tolist()]
            energies = parts + (device_energies(observed) - parts[np.arange(len(own)), own])[:, None]
        boxes = self.read_boxes()
        volumes = None if boxes is None else np.abs(np.linalg.det(boxes))
        energies = energies[:, [columns[tuple(row)] for row in states.tolist()]]
        return energies + self._setup.host_terms.energies(states, volumes), boxes

    def explain_out_of_range(self, replica: int) -> OutOfRangeError:
        """Return the error for a replica whose totals were out of range."""
        state, particles = self.read_state(), self._setup.force_field.parameters.particles
        forces, (positions, box) = self.read_forces(replica), state.of_replica(replica)
        error = self._field_of(replica).explain(positions, box)
        error = error or diagnosis.out_of_range(particles, np.arange(len(forces)), positions, forces, box)
        return self._setup.naming(replica, type(error)(f"at step {self.step}, {error}"))

    def _field_of(self, replica: int) -> ForceField:
        return with_parameters(self._setup.force_field, self.read_parameters()[replica])

    def _observed(self, observe: Callable[[], NDArray]) -> NDArray:
        """Return the observables, after making room for any list that overflows."""
        self._check()
        self._interrupted = True
        while any((observables := observe())["overflow"].item(0)):
            self._make_room(observables[0]["overflow"])
            self._interrupted = True
        self._interrupted = False
        return observables

    def _load(self, state: State, earlier: SearchSchedule | None) -> None:
        """Put a state on the device. If it is unsorted, it keeps what any earlier schedule has learnt."""
        self._stepper = stepper = self._new_stepper(self._setup, self._pipeline, state)
        self._waits_each_step = self._setup.workspace.device.kernels == "cpu" and not stepper.searches_itself
        first = SearchSchedule(state.step, NEVER if self._waits_each_step or stepper.searches_itself else 8)
        if self._setup.list_lifetime is not None:
            first = SearchSchedule(state.step, self._setup.list_lifetime, patience=NEVER)
        schedule = replace(earlier or first, searched=state.step)
        schedule = schedule if state.last_search is None else replace(state.last_search.schedule)
        # A checkpoint may be from a GPU that needs a schedule when this one does not, or the reverse.
        self._schedule = schedule if (schedule.interval == NEVER) == (first.interval == NEVER) else first
        self.step, self._planned_boxes, self._interrupted = state.step, state.planned_boxes, False

    def _reload(self, afresh: bool = False) -> None:
        """Load the present state again: with the same sort, or with grids that are planned afresh."""
        state = self._stepper.read_state(replace(self._schedule))
        self._load(state.unsorted() if afresh else state, self._schedule)

    def _check(self) -> None:
        for failure in self.failures.values():
            raise failure
        if self._interrupted:  # a step may be half enqueued; the atoms are whole, and all else is rebuilt
            self._reload(afresh=True)

    def _follow_list_lifetime(self) -> None:
        """Search anew if a change of the conditions has changed how long an unchecked list may be used."""
        lifetime = self._setup.list_lifetime
        if lifetime is not None and lifetime != self._schedule.interval:
            self._schedule = SearchSchedule(self.step, lifetime, patience=NEVER)
            self._stepper.resume()

    def _enqueue_until_halted(self, target: int, interrupts: list) -> np.void:
        """Wait for the device to reach a step or to halt, and return its clock."""
        step, schedule = self.step, replace(self._schedule)
        batch, ahead = (1, 1) if self._waits_each_step else (self._stepper.batch, 2)
        readings: deque = deque()
        while True:
            end = min(step + batch, target)
            readings.append(self._stepper.enqueue_steps(step, end, schedule))
            step, is_last = end, end == target or bool(interrupts)
            if not is_last and len(readings) == ahead:
                event, clock = readings[0]
                event.wait()
                is_last = clock["halts"].any()
                if not is_last:
                    readings.popleft()
            if is_last:
                event, clock = readings[-1]
                event.wait()
                return clock[0]

    def _recover(self, clock: np.void) -> None:
        """Catch up with the clock of a device that has finished, and deal with what halted it."""
        self.step = int(clock["step"])
        self._schedule.reach(self.step)
        halts = int(clock["halts"][0] | clock["halts"][1])
        if halts & HALTS["BLOWN_UP"]:
            state, atoms = self._stepper.read_state(self._schedule), self._stepper.read_replicas()["blown_up"]
            for replica in self._halted_by("BLOWN_UP"):
                self.failures[replica] = self._blow_up(state, replica, int(atoms[replica]))
            self._check()
        too_small = self._halted_by("SMALL_BOX") if halts & HALTS["SMALL_BOX"] else []
        if halts & HALTS["STALE"]:
            self._schedule.went_stale(self.step, most_patience=16 * self._stepper.batch)
        # An overflow comes last: it may be from a search that was enqueued for a step after the halt.
        if halts & (HALTS["REPLAN"] | HALTS["SMALL_BOX"]):
            self._reload(afresh=True)
        elif halts & HALTS["STALE"]:
            self._stepper.resume()
        elif halts & HALTS["OVERFLOW"]:
            self._make_room(self._stepper.read_overflow())
        for replica in too_small:
            error = InputError(
                f"the barostat has shrunk the box as far as it can by step {self.step}: an atom's nearest "
                f"image must stay beyond twice the cutoff of {self._pipeline.cutoff:g} nm; shorten the "
                "cutoff, or add solvent"
            )
            raise self._setup.naming(replica, error)

    def _halted_by(self, reason: str) -> list[int]:
        return np.flatnonzero(self._stepper.read_replicas()["halts"] & HALTS[reason]).tolist()

    def _make_room(self, overflow: np.void) -> None:
        if overflow["cell"]:
            raise diagnosis.crowded_cell(int(overflow["cell"]))
        self._pipeline.make_room(0, int(overflow["masked"]), int(overflow["core"]))
        self._reload()

    def _blow_up(self, state: State, replica: int, atom: int) -> BlowUpError:
        positions, box = state.of_replica(replica)
        particles = self._setup.force_field.parameters.particles
        before = positions - self._setup.dt * state.velocities[replica]
        error = diagnosis.blow_up(particles, self.step, atom, before, box)
        for x in (before, positions):
            if np.isfinite(x).all() and (cause := self._field_of(replica).explain(x, box)):
                error = BlowUpError(f"the run blew up in step {self.step}: {cause}")
        return self._setup.naming(replica, error)
