"""A small run's launches: many steps in one, and an evaluation with its observables in another."""

import pyopencl as cl

from ..engine.fused_forces import after_forces
from ..engine.pipeline import Pipeline
from ..opencl import Buffer, Launch, fusion
from .observables import Observer

ATOM_STEPS_A_UNIT = 8000
"""In a launch, for each compute unit. It takes about 2 ms, which suits Ctrl-C and a display's watchdog."""
MOST_STEPS = 64
NO_STEP = -1


class FusedSteps:
    """The launches of ``kernels/dynamics/steps.cl``, which searches by itself, and of the observer.

    Attributes:
        batch: How many steps a launch should take at most.
    """

    _observing: fusion.FusedLaunch | None = None

    def __init__(self, pipeline: Pipeline, integrate: Launch, observer: Observer, clock: Buffer) -> None:
        self._pipeline, self._observer, workspace = pipeline, observer, pipeline.workspace
        atoms = len(pipeline.atoms[0]) * workspace.replicas
        self.batch = min(max(ATOM_STEPS_A_UNIT * workspace.device.compute_units // atoms, 1), MOST_STEPS)
        self._crew = fusion.full_crew(workspace.device, atoms)
        steps = fusion.Fusion(workspace, shared=("step_number", "clock"))
        code = {"search": steps.code(pipeline.search_stages())}
        code["step"] = steps.code([*pipeline.force_stages(with_sums=False), *after_forces(integrate)])
        own = dict(first_step=0, end_step=0, search_step=NO_STEP, clock=clock, reading=None)
        self._stepping = steps.launch("dynamics/steps.cl", "take_steps", code, self._crew, **own)

    def take(self, first: int, end: int, then_search: bool, reading: Buffer) -> cl.Event:
        """Enqueue the steps from ``first`` to ``end``, which may be none, and a copy of the clock."""
        self._pipeline.finish_search()
        search_step = end if then_search else NO_STEP
        self._stepping.set(first_step=first, end_step=end, search_step=search_step, reading=reading)
        return self._stepping(self._pipeline.queues.main)

    def observe(self) -> cl.Event:
        """Enqueue an evaluation with sums, and the observer's launches as they have been prepared."""
        self._pipeline.finish_search()
        return self.observing()(self._pipeline.queues.main)

    def observing(self) -> fusion.FusedLaunch:
        """Return the launch for that. Many runs never need it."""
        if self._observing is None:
            whole = fusion.Fusion(self._pipeline.workspace, varying=("kick_time", "clear", "observables"))
            stages = [*self._pipeline.force_stages(with_sums=True), *after_forces(*self._observer.launches)]
            self._observing = whole.launch(
                "fused.cl", "run_stages", {"stages": whole.code(stages)}, self._crew
            )
        return self._observing
