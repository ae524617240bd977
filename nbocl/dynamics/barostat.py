"""The barostat of ``kernels/dynamics/barostat.cl``, and the strain of the box."""

import numpy as np

from ..engine.box import GEOMETRY, MOST_STRETCH
from ..engine.pipeline import Pipeline
from ..model import BAR
from ..opencl import Buffer, Launch, Program
from .conditions import COUPLED_AXES
from .run_data import RUN_DEFINES, RunData, RunSetup

COMPRESSIBILITY = 4.5e-5 / BAR  # water's; with the time below it sets how fast the volume relaxes, not where
PRESSURE_TIME = 2.0  # ps
INTERVAL = 25  # steps


def coupling_interval(dt: float) -> int:
    """Return the steps between two moves of the barostat, and of the v-rescale thermostat."""
    return max(1, min(INTERVAL, round(0.05 * PRESSURE_TIME / dt)))


class Barostat:
    """Changes each replica's box at intervals, from the observables collected just before."""

    def __init__(self, setup: RunSetup, pipeline: Pipeline, data: RunData, observables: Buffer) -> None:
        self._queue, atoms = setup.queues.main, pipeline.localities[0].i
        interval, masses = coupling_interval(setup.dt), setup.masses
        # The networks' kinetic energy is measured, so it lacks their share of a total momentum that is held.
        lacking = masses[setup.networks.atoms].sum() / masses.sum() if setup.conserves_momentum else 0
        self._uniform_virial = setup.workspace.zeros("float")
        numbers = {"uniform_virial": self._uniform_virial, "most_stretch": MOST_STRETCH}
        numbers |= {"response": COMPRESSIBILITY * interval * setup.dt / PRESSURE_TIME, "step_number": 0}
        numbers["centres"] = data.group_count + lacking
        numbers["coupled_axes"] = COUPLED_AXES[setup.conditions[0].barostat]
        program = Program(setup.workspace, "dynamics/barostat.cl", RUN_DEFINES)
        self.launch = Launch(program, "rescale_box", 1, atoms, data, observables=observables, **numbers)
        planned = setup.workspace.filled(GEOMETRY, np.array([each.record for each in pipeline.geometries]))
        self._strain = Launch(program, "strain_geometry", 1, atoms, data, planned=planned)

    def set_uniform_virials(self, values: list[float]) -> None:
        """Give each replica the part of PV that no force holds, times V. No step may be under way."""
        self._uniform_virial.write(self._queue, values)

    def apply_strain(self) -> None:
        """Enqueue the change of the geometry to that of the present strain."""
        self._strain(self._queue)

    def rescale(self, step: int) -> None:
        """Enqueue a move. The stage ``scale_with_box`` must follow it."""
        self.launch.set(step_number=step)
        self.launch(self._queue)
        self.apply_strain()
