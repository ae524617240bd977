"""The kernels that move the atoms, by a sequence of the operations in ``kernels/dynamics/operations.h``."""

from collections.abc import Iterator, Sequence

from ..opencl import Launch, Program, Stage
from .device_state import DeviceState
from .run_data import RUN_DEFINES

NOISY = frozenset(("langevin_drift", "take_forces"))  # the operations that draw random numbers


def integrator_stages(
    state: DeviceState, operations: Sequence[str], checks_list: bool = True
) -> Iterator[Stage]:
    """Yield a stage for any networks, and one for the update groups. Each runs all of the operations."""
    setup, device, records = state.setup, state.setup.workspace.device, (state, state.atom_data)
    radius = state.pipeline.radius if checks_list and setup.list_lifetime is None else 0.0

    def calls(subject: str) -> str:
        return " ".join(f"{operation}({subject}, &step);" for operation in operations)

    if state.networks is not None:
        source = "integrate_networks", "dynamics/network_integrator.cl", RUN_DEFINES, calls("bundle")
        yield state.networks.stage(*source, *records, dt=setup.dt, radius=radius)
    snippets = {"operations": calls("&group"), "with_noise": str(int(not NOISY.isdisjoint(operations)))}
    defines = RUN_DEFINES | setup.groups.defines(device)
    program = Program(setup.workspace, "dynamics/integrator.cl", defines, 128, **snippets)
    teams = setup.groups.teams(device)
    yield Stage(Launch(program, "integrate", teams, *records, dt=setup.dt, radius=radius))
