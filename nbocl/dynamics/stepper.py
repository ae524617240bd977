"""The launches that make a step, for one set of cell grids."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..engine.box import Box, checked_box
from ..engine.constants import EXACT_PER_NM
from ..engine.forces.term import StateEnergies
from ..engine.neighbours.rebuild import SearchSchedule
from ..engine.pipeline import Pipeline
from ..model import Floats
from ..opencl import Events, PinnedPair, Workspace
from .barostat import Barostat, coupling_interval, with_lasting_grid
from .integrator import LEAPFROG, V_RESCALE, Integrator
from .observables import Observer
from .run_data import CLOCK, RunData, RunSetup, padded
from .state import LastSearch, State
from .thermostat import VRescale


class Stepper:
    """The pipeline's client in dynamics. It puts a state on the device, and enqueues what changes it.

    It never looks at the outcome; :class:`MdLoop` does.
    """

    def __init__(self, setup: RunSetup, pipeline: Pipeline, state: State) -> None:
        self._setup, self._pipeline, self._queue = setup, pipeline, setup.queues.main
        self._planned_boxes = state.planned_boxes
        search = state.last_search
        boxes, self._pme_points = _plan_boxes(setup, state)
        positions = list(state.exact / EXACT_PER_NM)
        self._grids = search.cell_grids if search else pipeline.choose_cell_grids(positions, boxes)
        pipeline.reset()
        pipeline.allocate(self._grids, boxes)
        self._atoms = atoms = pipeline.localities[0].i
        self._data = data = RunData(setup, pipeline, state)
        self._integrator, self._observer = Integrator(setup, atoms, data), Observer(setup, atoms, data)
        observables = self._observer.observables
        self._barostat = Barostat(setup, pipeline, data, observables) if setup.has_barostat else None
        self._v_rescale = VRescale(setup, data, observables) if setup.stages == V_RESCALE else None
        self._stages = setup.stages if self._v_rescale is None else LEAPFROG  # between the couplings
        self._interval = coupling_interval(setup.dt) if self._barostat or self._v_rescale else 0
        self._readings = [PinnedPair(Workspace(setup.workspace.device), self._queue, CLOCK) for _ in range(2)]
        self._at_states: tuple[bytes, list[StateEnergies] | None] | None = None

        atoms.exact.write(self._queue, state.exact)
        self.set_parameters(state.parameters)
        if search is not None:
            atoms.x_at_search.write(self._queue, padded(search.x_at_search))
        if self._barostat is not None:
            self._barostat.apply_strain()
        self._placed = pipeline.sort(repeat=search is not None)

    def set_parameters(self, values: Floats) -> None:
        """Give each replica its row of values of the named parameters. No step may be under way."""
        self._pipeline.set_parameters(values)
        self.parameters = values
        if self._barostat is not None:
            self._barostat.set_uniform_virials(self._setup.host_terms.uniform_virials(values))

    def set_conditions(self, setup: RunSetup) -> None:
        """Take the temperatures, pressures and frictions of another setup. No step may be under way."""
        self._data.set_conditions(self._queue, setup)

    def scale_velocities(self, factors: Floats) -> None:
        """Multiply each replica's velocities by its factor. No step may be under way."""
        buffer = self._data.velocities
        buffer.write(self._queue, buffer.read(self._queue) * factors.astype(np.float32)[:, None, None])

    def enqueue_step(self, step: int, then_search: bool) -> None:
        """Enqueue the evaluation of the forces at a step, and the move to the next."""
        couples = self._interval > 0 and (step + 1) % self._interval == 0
        evaluated = self._pipeline.launch(0, self._placed, with_sums=couples and self._barostat is not None)
        if couples:
            self.enqueue_stages(self._enqueue_coupling(step, evaluated), step, then_search, None)
        else:
            self.enqueue_stages(self._stages, step, then_search, evaluated)

    def _enqueue_coupling(self, step: int, evaluated: Events) -> tuple[str, ...]:
        """Enqueue the moves of the v-rescale thermostat and the barostat. Returns the stages that follow."""
        self._observer.launch(0.0 if self._v_rescale is None else self._setup.dt, evaluated)
        if self._v_rescale is not None:
            self._v_rescale.rescale(step)
        if self._barostat is None:
            return self._setup.stages
        self._barostat.rescale(step)
        return ("scale_with_box", *self._setup.stages)

    def enqueue_stages(self, stages: tuple[str, ...], step: int, then_search: bool, wait_for: Events) -> None:
        """Enqueue some stages of a step, with whatever forces there are."""
        radius = 0.0 if then_search or self._setup.list_lifetime else self._pipeline.radius
        self._placed = self._integrator.launch(stages, step, radius, wait_for)
        if then_search:
            self._placed = self._pipeline.sort()

    def ask_clock(self) -> tuple[cl.Event, NDArray]:
        """Enqueue a reading of the clock, and return where it will be. Two may be under way."""
        self._readings.reverse()
        reading = self._readings[0]
        cl.enqueue_copy(self._queue, reading.buffer.handle, self._data.clock.handle)
        event = reading.download()
        self._queue.flush()
        return event, reading.host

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
        self._observer.launch(kick_time, self._pipeline.launch(0, self._placed, with_sums=True))
        for energies in also:
            energies.launch(self._queue)
        self._placed = self._data.forces.clear(self._queue)
        return self._observer.observables.read(self._queue)[:, 0]

    def observe_at(self, row: Floats) -> NDArray:
        """Return the observables that the replicas would have with these values of the named parameters."""
        self._pipeline.set_parameters(np.tile(row, (len(self.parameters), 1)))
        observables = self.observe(0.0)
        self._pipeline.set_parameters(self.parameters)
        return observables

    def at_states(self, states: Floats) -> list[StateEnergies] | None:
        """Return what :meth:`Pipeline.at_states` does, which is kept while the states stay."""
        if self._at_states is None or self._at_states[0] != states.tobytes():
            self._at_states = states.tobytes(), self._pipeline.at_states(states)
        return self._at_states[1]

    def read_forces(self, replica: int) -> Floats:
        """Evaluate the forces, and return one replica's, with those on virtual sites where they act."""
        data = self._data
        cl.enqueue_barrier(self._queue, self._pipeline.launch(0, self._placed, with_sums=False))
        forces = self._atoms.read_forces(self._queue, data.forces, replica)
        data.sums.clear(self._queue)  # a force out of range is marked there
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
        of_boxes = self._planned_boxes, strains, search, self._pme_points
        return State(step, exact, velocities, self.parameters, *of_boxes)


def _plan_boxes(setup: RunSetup, state: State) -> tuple[list[Box], NDArray | None]:
    """Return each replica's planned box and, if the barostat changes its shape, its PME grid's points."""
    settings = setup.force_field.settings
    planned = [None] * len(state.exact) if state.planned_boxes is None else state.planned_boxes
    boxes = [checked_box(settings, box) for box in planned]
    if setup.conditions[0].barostat == "isotropic" or boxes[0].pme_grid is None:
        return boxes, None
    if state.pme_points is not None:
        boxes = [with_lasting_grid(settings, *each) for each in zip(boxes, state.pme_points, strict=True)]
    return boxes, np.array([box.pme_grid.points for box in boxes if box.pme_grid])
