"""The kernel that runs a sequence of the stages in ``kernels/dynamics/stages.h``."""

import pyopencl as cl

from ..engine.atoms import AtomData
from ..opencl import Events, Launch, Program
from .run_data import RUN_DEFINES, RunData, RunSetup

LEAPFROG = ("kick", "drift")
LANGEVIN = ("kick", "langevin_drift")
V_RESCALE = ("kick", "rescaled_drift")  # where the thermostat acts; the steps between are leapfrog's
SCALING = ("scale_with_box",)  # before those, where the barostat acts
NOISY = frozenset(("langevin_drift", "take_forces"))  # the stages that draw random numbers


class Integrator:
    """Launches stages on one state. Each sequence is one kernel, and one more if there are networks."""

    def __init__(self, setup: RunSetup, atoms: AtomData, data: RunData) -> None:
        self._setup, self._atoms, self._data = setup, atoms, data
        self._launches: dict[tuple[str, ...], list[Launch]] = {}

    def launch(self, stages: tuple[str, ...], step: int, radius: float, wait_for: Events) -> cl.Event:
        """Enqueue some stages of a step. A list of this radius is checked afterwards, unless it is 0."""
        for launch in self.launches(stages):
            launch.set(step_number=step, radius=radius)
            event, wait_for = launch(self._setup.queues.main, wait_for), None
        return event

    def launches(self, stages: tuple[str, ...]) -> list[Launch]:
        """Return the launches of a sequence."""
        return self._launches.get(stages) or self._bind(stages)

    def _bind(self, stages: tuple[str, ...]) -> list[Launch]:
        setup, records, workspace = self._setup, (self._atoms, self._data), self._setup.workspace
        numbers = {"dt": setup.dt, "step_number": 0, "radius": 0}

        def calls(subject: str) -> str:
            return " ".join(f"{stage}({subject}, &step);" for stage in stages)

        defines = RUN_DEFINES | setup.groups.defines(workspace.device)
        defines["WITH_NOISE"] = not NOISY.isdisjoint(stages)
        program = Program(workspace, "dynamics/integrator.cl", defines, stages=calls("&group"))
        teams = setup.groups.teams(workspace.device)
        launches = [Launch(program, "integrate", teams, *records, **numbers)]
        if (networks := self._data.networks) is not None:
            source = "integrate_networks", "dynamics/network_integrator.cl", RUN_DEFINES, calls("bundle")
            launches.append(networks.launch_of(*source, *records, **numbers))
        self._launches[stages] = launches
        return launches
