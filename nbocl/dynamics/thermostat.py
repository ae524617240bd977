"""The v-rescale thermostat of ``kernels/dynamics/thermostat.cl``. Langevin's is part of the integrator."""

from collections.abc import Iterator

from ..opencl import Stage
from .device_state import DeviceState


def thermostat_stages(state: DeviceState) -> Iterator[Stage]:
    """Yield the stage that draws each replica's new kinetic energy from the observables, if there is one."""
    if (setup := state.setup).has_v_rescale:
        launch = state.launch(
            "dynamics/thermostat.cl",
            "rescale_velocities",
            teams=1,
            period=setup.coupling_interval * setup.dt,
            degrees_of_freedom=setup.degrees_of_freedom,
            inverse_mass=1 / setup.masses.sum() if setup.conserves_momentum else 0.0,
        )
        yield Stage(launch)
