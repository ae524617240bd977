"""The order of a step of dynamics. docs/architecture.md shows how to add a stage to it."""

from collections.abc import Callable, Iterable

from ..opencl.stages import Stage, between, every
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
    return [
        *between(box_coupling, pipeline.force_stages(with_sums=False, on_step_mesh=True)),
        *every(box_coupling, pipeline.force_stages(with_sums=True, on_step_mesh=True)),
        *(stage for make in FURTHER_STAGES for stage in make(state)),
        *every(coupling, observable_stages(state, kick_time=setup.dt * setup.has_v_rescale)),
        *every(coupling, thermostat_stages(state)),
        *every(box_coupling, barostat_stages(state)),
        *between(coupling, integrator_stages(state, setup.operations(is_coupled=False))),
        *every(coupling, integrator_stages(state, setup.operations(is_coupled=True))),
        *pipeline.sort_stages(),
        *pipeline.search_stages(),
    ]
