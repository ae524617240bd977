"""The v-rescale thermostat of ``kernels/dynamics/thermostat.cl``. Langevin's is a stage alone."""

from ..opencl import Buffer, Launch, Program
from .barostat import coupling_interval
from .observables import GROUP_SLOTS
from .run_data import RUN_DEFINES, RunData, RunSetup


class VRescale:
    """Draws each replica's new kinetic energy at intervals, from the observables collected just before."""

    def __init__(self, setup: RunSetup, data: RunData, observables: Buffer) -> None:
        self._queue = setup.queues.main
        self.launch = Launch(
            Program(setup.workspace, "dynamics/thermostat.cl", RUN_DEFINES | GROUP_SLOTS),
            "rescale_velocities",
            1,
            data,
            observables=observables,
            step_number=0,
            period=coupling_interval(setup.dt) * setup.dt,
            degrees_of_freedom=setup.degrees_of_freedom,
            inverse_mass=1 / setup.masses.sum() if setup.conserves_momentum else 0.0,
        )

    def rescale(self, step: int) -> None:
        """Enqueue the draw. The stage ``rescaled_drift`` must follow it."""
        self.launch.set(step_number=step)
        self.launch(self._queue)
