"""The launches that make a step, for one set of cell grids."""

import math
from collections.abc import Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..engine.box import checked_box
from ..engine.constants import EXACT_PER_NM
from ..engine.forces.term import StateEnergies
from ..engine.neighbours.rebuild import SearchSchedule
from ..engine.pipeline import Pipeline
from ..model import Floats
from ..opencl import Buffer, Events, PinnedPair, Workspace
from .barostat import Barostat, coupling_interval
from .fused_steps import FusedSteps
from .integrator import LEAPFROG, SCALING, V_RESCALE, Integrator
from .observables import Observer
from .run_data import CLOCK, RunData, RunSetup, padded
from .state import NOT_GIVEN, LastSearch, State
from .thermostat import VRescale

ATOM_STEPS_IN_A_BATCH = 400_000
"""About a millisecond of a large GPU's work: enough to hide the reading of the clock, and little to waste."""


class Stepper:
    """The pipeline's client in dynamics. It puts a state on the device, and enqueues what changes it.

    It never looks at the outcome; :class:`MdLoop` does.

    Attributes:
        searches_itself: Whether the device searches when a list has gone stale, with no halt.
        batch: How many steps to enqueue between two readings of the clock.
    """

    may_fuse = True

    def __init__(self, setup: RunSetup, pipeline: Pipeline, state: State) -> None:
        self._setup, self._pipeline, self._queue = setup, pipeline, setup.queues.main
        self._planned_boxes, self._noise_keys = state.planned_boxes, state.noise_keys
        search = state.last_search
        planned = [None] * len(state.exact) if state.planned_boxes is None else state.planned_boxes
        boxes = [checked_box(setup.force_field.settings, box) for box in planned]
        positions = list(state.exact / EXACT_PER_NM)
        self._grids = search.cell_grids if search else pipeline.choose_cell_grids(positions, boxes)
        pipeline.reset()
        pipeline.allocate(self._grids, boxes)
        self._atoms = atoms = pipeline.localities[0].i
        self._data = data = RunData(setup, pipeline, state)
        self._integrator, self._observer = Integrator(setup, atoms, data), Observer(setup, atoms, data)
        observables = self._observer.observables
        self._barostat = Barostat(setup, pipeline, data, observables, state) if setup.has_barostat else None
        self._v_rescale = VRescale(setup, data, observables) if setup.stages == V_RESCALE else None
        self._stages = setup.stages if self._v_rescale is None else LEAPFROG  # between the couplings
        self._couplings: list[VRescale | Barostat] = [
            each for each in (self._v_rescale, self._barostat) if each
        ]
        self._interval = coupling_interval(setup.dt) if self._couplings else 0
        self._coupled_stages = SCALING * setup.has_barostat + setup.stages
        self._coupling_kick = 0.0 if self._v_rescale is None else setup.dt
        self._readings = [PinnedPair(Workspace(setup.workspace.device), self._queue, CLOCK) for _ in range(2)]
        self._at_states: tuple[bytes, list[StateEnergies] | None] | None = None

        atoms.exact.write(self._queue, state.exact)
        self.parameters = state.parameters
        self.set_parameters(state.parameters)
        if search is not None:
            atoms.x_at_search.write(self._queue, padded(search.x_at_search))
        if self._barostat is not None:
            self._barostat.apply_strain()
        self._placed = pipeline.sort(repeat=search is not None)

        self._fused: FusedSteps | None = None
        self.batch = int(np.clip(ATOM_STEPS_IN_A_BATCH // (state.exact.size // 3), 2, 16))
        if self.may_fuse and data.networks is None and pipeline.can_fuse():
            (integrate,) = self._integrator.launches(self._stages)
            integrate.set(radius=self._checked_radius)
            self._fused = FusedSteps(pipeline, integrate, self._observer, data.clock)
            self.batch = self._fused.batch
        self.searches_itself = self._fused is not None
        self._has_couplings_ready = not self._interval

    @property
    def _checked_radius(self) -> float:
        """That of the list, or 0 if the list is used unchecked."""
        return 0.0 if self._setup.list_lifetime else self._pipeline.radius

    def set_parameters(self, values: Floats) -> None:
        """Give each replica its row of values of the named parameters. No step may be under way."""
        self._pipeline.set_parameters(values)
        earlier, self.parameters = self.parameters, values
        if self._barostat is not None:
            self._barostat.set_uniform_virials(self._setup.host_terms.uniform_virials(values))
            self._barostat.follow_parameters(earlier, values)

    def set_conditions(self, setup: RunSetup) -> None:
        """Take the temperatures, pressures and frictions of another setup. No step may be under way."""
        self._data.set_conditions(self._queue, setup)
        if self._barostat is not None:
            self._barostat.set_conditions(setup)

    def scale_velocities(self, factors: Floats) -> None:
        """Multiply each replica's velocities by its factor. No step may be under way."""
        buffer = self._data.velocities
        buffer.write(self._queue, buffer.read(self._queue) * factors.astype(np.float32)[:, None, None])

    def enqueue_steps(self, first: int, end: int, schedule: SearchSchedule) -> tuple[cl.Event, NDArray]:
        """Enqueue steps and a reading of the clock, and return where that will be. Two may be under way."""
        if not self._has_couplings_ready:
            self._compile_couplings()
        self._readings.reverse()
        reading = self._readings[0]
        if self._fused is None:
            for step in range(first, end):
                self.enqueue_step(step, schedule.reach(step + 1))
            cl.enqueue_copy(self._queue, reading.buffer.handle, self._data.clock.handle)
            event = reading.download()
        else:
            self._enqueue_fused(self._fused, first, end, schedule, reading.outlet)
            event = reading.fetch(self._placed)
        self._queue.flush()
        return event, reading.host

    def enqueue_step(self, step: int, then_search: bool) -> None:
        """Enqueue the evaluation of the forces at a step, and the move to the next, as separate launches."""
        couples = self._couples(step)
        evaluated = self._pipeline.launch(0, self._placed, with_sums=couples and self._barostat is not None)
        if couples:
            self._observer.prepare(self._coupling_kick, for_host=False)
            self._observer.launch(evaluated)
            self._enqueue_coupled_move(step, then_search)
        else:
            self.enqueue_stages(self._stages, step, then_search, evaluated)

    def _enqueue_fused(
        self, fused: FusedSteps, first: int, end: int, schedule: SearchSchedule, reading: Buffer
    ) -> None:
        """A launch takes the steps up to a coupling or a scheduled search. Each reads the clock."""
        step = first
        while step < end:
            if self._couples(step):
                self._observer.prepare(self._coupling_kick, for_host=False)
                fused.observe()
                self._enqueue_coupled_move(step, then_search=False)
                step += 1
            stop = min(end, schedule.searched + schedule.interval)
            if self._interval:
                stop = min(stop, step + -(step + 1) % self._interval)
            self._placed, step = fused.take(step, stop, schedule.reach(stop), reading), stop

    def _couples(self, step: int) -> bool:
        """Say whether the v-rescale thermostat or the barostat acts in a step."""
        return self._interval > 0 and (step + 1) % self._interval == 0

    def _enqueue_coupled_move(self, step: int, then_search: bool) -> None:
        """Enqueue their moves and the atoms', once the observables have been collected."""
        for coupling in self._couplings:
            coupling.rescale(step)
        self.enqueue_stages(self._coupled_stages, step, then_search, None)

    def _compile_couplings(self) -> None:
        """Compile the thermostat's and the barostat's kernels now, so that no step waits for the compiler."""
        launches = [
            *self._integrator.launches(self._coupled_stages),
            *(each.launch for each in self._couplings),
            *(self._integrator.launches(SCALING) if self._barostat else ()),
        ]
        if self._fused is not None:
            self._fused.observing().compile()
        else:
            self._pipeline.compile(with_sums=self._barostat is not None)
            launches += self._observer.launches
        for launch in launches:
            launch.compile()
        self._has_couplings_ready = True

    def enqueue_stages(self, stages: tuple[str, ...], step: int, then_search: bool, wait_for: Events) -> None:
        """Enqueue some stages of a step, with whatever forces there are."""
        radius = 0.0 if then_search else self._checked_radius
        self._placed = self._integrator.launch(stages, step, radius, wait_for)
        if then_search:
            self._placed = self._pipeline.sort()

    def resume(self) -> None:
        """Let a run that was halted by a stale list go on, with a new one."""
        data, zero = self._data, np.uint32(0)
        cl.enqueue_fill_buffer(self._queue, data.clock.handle, zero, CLOCK.offset("halts"), 8)
        data.forces.clear(self._queue)
        self._placed = self._pipeline.sort()

    def observe(self, kick_time: float, also: Sequence[StateEnergies] = ()) -> NDArray:
        """Evaluate the forces with their sums, and return each replica's observables.

        The energies at other states that are ``also`` wanted come with the same wait.
        """
        self._observer.prepare(kick_time, for_host=True, clear=self._fused is not None)
        if self._fused is not None:
            collected = self._placed = self._fused.observe()
        else:
            collected = self._observer.launch(self._pipeline.launch(0, self._placed, with_sums=True))
            self._placed = self._data.forces.clear(self._queue)
        for energies in also:
            energies.launch(self._queue)
        observables = self._observer.read(collected)
        if also:
            self._queue.finish()
        return observables

    def observe_at(self, row: Floats) -> NDArray:
        """Return the observables that the replicas would have with these values of the named parameters."""
        self._pipeline.set_parameters(np.tile(row, (len(self.parameters), 1)))
        observables = self.observe(0.0)
        self._pipeline.set_parameters(self.parameters)
        return observables

    def next_probe(self, step: int) -> float:
        """Return the first step, from this one on, before which :meth:`probe` must be called."""
        return math.inf if self._barostat is None else self._barostat.next_probe(step)

    def probe(self, step: int) -> NDArray:
        """Measure the stiffness for the barostat, and return the observables. The state keeps every bit."""
        assert self._barostat is not None
        observed = [self.observe(0.0)]
        changed = self._atoms.exact, self._atoms.xq, self._data.replica, self._data.clock
        originals = [buffer.read(self._queue) for buffer in changed]
        for axes in self._setup.conditions[0].box_modes:
            try:
                self._barostat.stretch(axes)
                self._placed = self._integrator.launch(SCALING, step - 1, 0.0, None)
                observed.append(self.observe(0.0))
            finally:
                for buffer, original in zip(changed, originals, strict=True):
                    buffer.write(self._queue, original)
                self._barostat.apply_strain()
                self._placed = cl.enqueue_marker(self._queue)
        self._barostat.take_probe(observables := np.concatenate(observed))
        return observables

    def at_states(self, states: Floats) -> list[StateEnergies] | None:
        """Return what :meth:`Pipeline.at_states` does, which is kept while the states stay."""
        if self._at_states is None or self._at_states[0] != states.tobytes():
            self._at_states = states.tobytes(), self._pipeline.at_states(states)
        return self._at_states[1]

    def read_forces(self, replica: int) -> Floats:
        """Evaluate the forces, and return one replica's, with those on virtual sites where they act."""
        data = self._data
        # Without the sums, it would leave out what the constraints undo, and might use the steps' mesh.
        cl.enqueue_barrier(self._queue, self._pipeline.launch(0, self._placed, with_sums=True))
        forces = self._pipeline.localities[0].on_i.read(self._queue, replica)
        for sums in filter(None, (data.sums, data.mesh_sums)):
            sums.clear(self._queue)
        self._placed = data.forces.clear(self._queue)
        return forces + (data.mesh_forces.read(self._queue)[replica, :, :3] if data.mesh_forces else 0)

    def read_overflow(self) -> np.void:
        return self._atoms.overflow.read(self._queue)[0, 0]

    def read_clock(self) -> np.void:
        return self._data.clock.read(self._queue)[0, 0]

    def read_replicas(self) -> NDArray:
        return self._data.replica.read(self._queue)[:, 0]

    def read_state(self, schedule: SearchSchedule) -> State:
        """Wait for the device, and return the state that it holds."""
        queue = self._queue
        exact = self._atoms.exact.read(queue).reshape(len(self._grids), -1, 3)
        velocities, step = self._data.velocities.read(queue)[..., :3], int(self.read_clock()["step"])
        search = LastSearch(self._grids, self._atoms.x_at_search.read(queue)[..., :3], schedule)
        strains = self.read_replicas()["strain"][..., :3]
        of_boxes = self._planned_boxes, strains, search
        stiffness = NOT_GIVEN if self._barostat is None else self._barostat.stiffness
        return State(step, exact, velocities, self.parameters, *of_boxes, stiffness, self._noise_keys)
