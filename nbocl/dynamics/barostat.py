"""The barostat of ``kernels/dynamics/barostat.cl``, and the strain of the box."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..engine.box import GEOMETRY, MOST_STRETCH, Box
from ..engine.pipeline import Pipeline
from ..engine.pme.parameters import choose_pme_grid
from ..model import BAR, Settings
from ..opencl import Buffer, Launch, Program
from .conditions import COUPLED_AXES
from .run_data import RUN_DEFINES, RunData, RunSetup

COMPRESSIBILITY = 4.5e-5 / BAR  # water's; with the time below it sets how fast the volume relaxes, not where
PRESSURE_TIME = 2.0  # ps
INTERVAL = 25  # steps
GRID_HEADROOM = 1.05  # a new PME grid leaves each length this much room to grow
MOST_GRID_EXCESS = 1.25  # an old one is kept until it has this many times the points needed along an axis


def coupling_interval(dt: float) -> int:
    """Return the steps between two moves of the barostat, and of the v-rescale thermostat."""
    return max(1, min(INTERVAL, round(0.05 * PRESSURE_TIME / dt)))


def with_lasting_grid(settings: Settings, box: Box, points: NDArray) -> Box:
    """Return the box with the PME grid that has been in use if that still serves, or else with a roomy one.

    Each new grid compiles kernels, and a liquid's box changes its shape without end.
    """
    if box.pme_grid is None or box.vectors is None:
        return box
    least, (x, y, z) = np.array(box.pme_grid.points), points.tolist()
    if not ((least <= points) & (points <= MOST_GRID_EXCESS * least)).all():
        x, y, z = choose_pme_grid(settings, GRID_HEADROOM * box.vectors).points
    return replace(box, pme_grid=replace(box.pme_grid, points=(x, y, z)))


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
        self._rescale = Launch(program, "rescale_box", 1, atoms, data, observables=observables, **numbers)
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
        self._rescale.set(step_number=step)
        self._rescale(self._queue)
        self.apply_strain()
