"""The v-rescale thermostat of ``kernels/dynamics/thermostat.cl``. Langevin's is part of the integrator."""

from collections.abc import Iterator

from ..opencl import Stage
from .device_state import DeviceState


def thermostat_stages(state: DeviceState) -> Iterator[Stage]:
    """Yield the stage that draws each replica's new kinetic energy from the observables, if there is one."""
    if (setup := state.setup).has_v_rescale:
        period = setup.coupling_interval * setup.dt
        numbers = {"period": period, "degrees_of_freedom": setup.degrees_of_freedom}
        numbers["inverse_mass"] = 1 / setup.total_mass if setup.conserves_momentum else 0.0
        yield Stage(state.launch("dynamics/thermostat.cl", "rescale_velocities", 1, **numbers))
