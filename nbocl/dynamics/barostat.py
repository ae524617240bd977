"""The barostat of ``kernels/dynamics/barostat.cl``, and the measurement of the system's stiffness."""

import numpy as np
from numpy.typing import NDArray

from ..engine.box import GEOMETRY, MOST_STRETCH, STRAIN_UNIT
from ..engine.pipeline import Pipeline
from ..model import Floats
from ..opencl import Buffer, Launch, Program, struct
from .box_response import box_response
from .observables import virial_diagonals
from .run_data import RUN_DEFINES, RunData, RunSetup
from .state import State

INTERVAL = 25  # steps
LONGEST_PERIOD = 0.1  # ps
PROBE_STRAIN = 2.0**-11
"""The stretch by which the stiffness is measured: far above float32's rounding, and still harmonic."""
MOVES_BETWEEN_PROBES = 256

RESPONSE = struct("BoxResponse", drift="float4[3]", noise="float4[3]")  # see box_response.BoxResponse


def coupling_interval(dt: float) -> int:
    """Return the steps between two moves of the barostat, and of the v-rescale thermostat."""
    return max(1, min(INTERVAL, round(LONGEST_PERIOD / dt)))


class Barostat:
    """Changes each replica's box at intervals, from the observables collected just before.

    The size of a move depends on the system's stiffness, which a *probe* measures now and then: the virial is
    evaluated in the present box, and with each of the box's modes stretched a little.

    Attributes:
        stiffness: As in :class:`State`. It is NaN until a probe has measured it.
    """

    def __init__(
        self, setup: RunSetup, pipeline: Pipeline, data: RunData, observables: Buffer, state: State
    ) -> None:
        assert state.planned_boxes is not None
        self._setup, self._queue, self._replica = setup, setup.queues.main, data.replica
        self._interval, self._volumes = coupling_interval(setup.dt), abs(np.linalg.det(state.planned_boxes))
        self._uniform_virial, self._response = setup.workspace.zeros("float"), setup.workspace.zeros(RESPONSE)
        atoms, masses = pipeline.localities[0].i, setup.masses
        # The networks' kinetic energy is measured, so it lacks their share of a total momentum that is held.
        lacking = masses[setup.networks.atoms].sum() / masses.sum() if setup.conserves_momentum else 0
        numbers = {"uniform_virial": self._uniform_virial, "response": self._response, "step_number": 0}
        numbers |= {"centres": data.group_count + lacking, "most_stretch": MOST_STRETCH}
        program = Program(setup.workspace, "dynamics/barostat.cl", RUN_DEFINES)
        self.launch = Launch(program, "rescale_box", 1, atoms, data, observables=observables, **numbers)
        planned = setup.workspace.filled(GEOMETRY, np.array([each.record for each in pipeline.geometries]))
        self._strain = Launch(program, "strain_geometry", 1, atoms, data, planned=planned)
        self.stiffness = state.stiffness
        self.set_conditions(setup)

    def set_uniform_virials(self, values: list[float]) -> None:
        """Give each replica the part of PV that no force holds, times V. No step may be under way."""
        self._uniform_virial.write(self._queue, values)

    def set_conditions(self, setup: RunSetup) -> None:
        """Size the moves for a setup's temperatures and pressures. No step may be under way."""
        self._setup = setup
        if np.isfinite(self.stiffness).all():
            response = box_response(
                setup.conditions, self._interval * setup.dt, self.stiffness, self._volumes
            )
            self._response.write(self._queue, _as_records(*response))

    def follow_parameters(self, earlier: Floats, values: Floats) -> None:
        """Let the stiffness go along with rows of parameters that have been exchanged, or else forget it."""
        if np.array_equal(earlier, values):
            return
        before, now = np.lexsort(earlier.T), np.lexsort(values.T)
        stiffness = np.full_like(self.stiffness, np.nan)
        if np.array_equal(earlier[before], values[now]):
            stiffness[now] = self.stiffness[before]
        self.stiffness = stiffness
        self.set_conditions(self._setup)

    def apply_strain(self) -> None:
        """Enqueue the change of the geometry to that of the present strain."""
        self._strain(self._queue)

    def rescale(self, step: int) -> None:
        """Enqueue a move. The stage ``scale_with_box`` must follow it."""
        self.launch.set(step_number=step)
        self.launch(self._queue)
        self.apply_strain()

    def next_probe(self, step: int) -> int:
        """Return the first step, from this one on, before which the stiffness must be measured.

        A run changes fastest at its start, so the probes come before moves 1, 2, 4, 8 and so on, and later
        at a fixed spacing. They depend on the step alone, so stopping and resuming changes no bit.
        """
        move = step // self._interval + 1
        if np.isfinite(self.stiffness).all():
            move += -move % min(1 << (move - 1).bit_length(), MOVES_BETWEEN_PROBES)
        return move * self._interval - 1

    def stretch(self, axes: list[int]) -> None:
        """Stretch the box along these axes for a probe. The stage ``scale_with_box`` must follow."""
        replicas = self._replica.read(self._queue)[:, 0]
        replicas["scaling"] = 0
        replicas["scaling"][:, axes, axes] = PROBE_STRAIN
        lengths = 1 / STRAIN_UNIT + replicas["strain"][:, axes, axes]
        replicas["strain"][:, axes, axes] += np.rint(PROBE_STRAIN * lengths).astype(np.int32)
        self._replica.write(self._queue, replicas)
        self.apply_strain()

    def take_probe(self, observables: NDArray) -> None:
        """Find the stiffness from the observables in the present box, and then with each stretch."""
        before, *stretched = virial_diagonals(observables).reshape(-1, len(self._volumes), 3)
        self.stiffness = np.zeros_like(self.stiffness)
        for axes, after in zip(self._setup.conditions[0].box_modes, stretched, strict=True):
            slopes = (before - after) / (PROBE_STRAIN * self._volumes[:, None])
            self.stiffness[..., axes] = slopes[..., None] / len(axes)
        self.set_conditions(self._setup)


def _as_records(drift: Floats, noise: Floats) -> NDArray:
    records = np.zeros(len(drift), RESPONSE.dtype)
    records["drift"][..., :3], records["noise"][..., :3] = drift, noise
    return records
