"""The barostat of ``kernels/dynamics/barostat.cl``, and the strain of the box."""

import numpy as np

from ..engine.box import GEOMETRY
from ..engine.pipeline import Pipeline
from ..model import BAR
from ..opencl import Buffer, Launch, Program
from .observables import uniform_virial
from .run_data import MOST_STRETCH, RUN_DEFINES, RunData, RunSetup

COMPRESSIBILITY = 4.5e-5 / BAR  # water's; with the time below it sets how fast the volume relaxes, not where
PRESSURE_TIME = 2.0  # ps
INTERVAL = 25  # steps


class Barostat:
    """Changes each replica's box every ``interval`` steps, from the observables collected just before."""

    def __init__(self, setup: RunSetup, pipeline: Pipeline, data: RunData, observables: Buffer) -> None:
        self._queue, atoms = setup.queues.main, pipeline.localities[0].i
        self.interval = max(1, min(INTERVAL, round(0.05 * PRESSURE_TIME / setup.dt)))
        numbers = {"uniform_virial": uniform_virial(setup.force_field, 1.0), "most_stretch": MOST_STRETCH}
        numbers |= {"response": COMPRESSIBILITY * self.interval * setup.dt / PRESSURE_TIME, "step_number": 0}
        program = Program(setup.workspace, "dynamics/barostat.cl", RUN_DEFINES)
        self._rescale = Launch(program, "rescale_box", 1, atoms, data, observables=observables, **numbers)
        planned = setup.workspace.filled(GEOMETRY, np.array([each.record for each in pipeline.geometries]))
        self._strain = Launch(program, "strain_geometry", 1, atoms, data, planned=planned)

    def set_uniform_virial(self, value: float) -> None:
        """Take note of a change in the part of PV that no force holds, times V."""
        self._rescale.set(uniform_virial=value)

    def apply_strain(self) -> None:
        """Enqueue the change of the geometry to that of the present strain."""
        self._strain(self._queue)

    def rescale(self, step: int) -> None:
        """Enqueue a move. The stage ``scale_with_box`` must follow it."""
        self._rescale.set(step_number=step)
        self._rescale(self._queue)
        self.apply_strain()
