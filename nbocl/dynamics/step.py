"""The order of a step of dynamics. docs/architecture.md shows how to add a stage to it."""

from collections.abc import Callable, Iterable

from ..engine.forces.term import WantedSums
from ..opencl.stages import Stage, every
from .barostat import barostat_stages
from .device_state import DeviceState
from .integrator import integrator_stages
from .observables import observable_stages
from .thermostat import thermostat_stages

FURTHER_STAGES: list[Callable[[DeviceState], Iterable[Stage]]] = []
"""What makes the stages that act between the forces and the integrator. A new one is registered here."""


def step_stages(state: DeviceState) -> list[Stage]:
    """Return the stages of a step. An interval of 0 means that there is no such thermostat or barostat."""
    pipeline, setup = state.pipeline, state.setup
    coupling, box_coupling = setup.coupling_interval, setup.coupling_interval * setup.has_barostat
    forces = pipeline.force_stages(WantedSums.NONE, on_step_mesh=True)
    forces_and_virial = pipeline.force_stages(WantedSums.VIRIAL, on_step_mesh=True)
    move = integrator_stages(state, setup.operations(is_coupled=False))
    coupled_move = integrator_stages(state, setup.operations(is_coupled=True))
    return [
        *every(box_coupling, forces_and_virial, otherwise=forces),
        *(stage for make in FURTHER_STAGES for stage in make(state)),
        *every(coupling, observable_stages(state, kick_time=setup.dt if setup.has_v_rescale else None)),
        *every(coupling, thermostat_stages(state)),
        *every(box_coupling, barostat_stages(state)),
        *every(coupling, coupled_move, otherwise=move),
        *pipeline.sort_stages(),
        *pipeline.search_stages(queue=pipeline.queues.pairs),
    ]
