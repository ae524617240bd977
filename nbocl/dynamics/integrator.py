"""The kernel that runs a sequence of the stages in ``kernels/dynamics/stages.h``."""

import pyopencl as cl

from ..engine.atoms import AtomData
from ..opencl import Events, Launch, Program, teams_for
from .run_data import RUN_DEFINES, RunData, RunSetup

LEAPFROG = ("kick", "drift")
LANGEVIN = ("kick", "langevin_drift")


class Integrator:
    """Launches stages on one state. Each sequence is one kernel, compiled on first use."""

    def __init__(self, setup: RunSetup, atoms: AtomData, data: RunData) -> None:
        self._setup, self._records = setup, (atoms, data)
        self._launches: dict[tuple[str, ...], Launch] = {}

    def launch(self, stages: tuple[str, ...], step: int, radius: float, wait_for: Events) -> cl.Event:
        """Enqueue some stages of a step. A list of this radius is checked afterwards, unless it is 0."""
        launch = self._launches.get(stages) or self._compile(stages)
        launch.set(step_number=step, radius=radius)
        return launch(self._setup.queues.main, wait_for)

    def _compile(self, stages: tuple[str, ...]) -> Launch:
        setup, calls = self._setup, " ".join(f"{stage}(&group, &step);" for stage in stages)
        defines, workspace = RUN_DEFINES | setup.groups.defines, setup.workspace
        program = Program(workspace, "dynamics/integrator.cl", defines, stages=calls)
        teams = teams_for(workspace.device, len(setup.groups))
        times, unset = {"dt": setup.dt, "kick_time": setup.kick_time}, {"step_number": 0, "radius": 0}
        self._launches[stages] = Launch(program, "integrate", teams, *self._records, **times, **unset)
        return self._launches[stages]
