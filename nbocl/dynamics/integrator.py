"""The kernels that move the atoms, by a sequence of the operations in ``kernels/dynamics/operations.h``."""

from collections.abc import Iterator, Sequence

from ..opencl import Launch, Program, Stage, Workspace
from .constraints import UpdateGroups
from .device_state import DeviceState
from .networks import NetworkData
from .run_data import RUN_DEFINES

NOISY = frozenset(("langevin_drift", "take_forces"))  # the operations that draw random numbers


def integrator_stages(
    state: DeviceState, operations: Sequence[str], checks_list: bool = True
) -> Iterator[Stage]:
    """Return the stages that run these operations on a run's atoms."""
    setup = state.setup
    radius = state.pipeline.radius if checks_list and setup.list_lifetime is None else 0.0
    parts = setup.workspace, setup.groups, state.networks
    return operation_stages(*parts, operations, state, state.atom_data, dt=setup.dt, radius=radius)


def operation_stages(
    workspace: Workspace,
    groups: UpdateGroups,
    networks: NetworkData | None,
    operations: Sequence[str],
    *records: object,
    **numbers: float,
) -> Iterator[Stage]:
    """Yield a stage for any networks, and one for the update groups. Each runs all of the operations."""

    def calls(subject: str) -> str:
        return " ".join(f"{operation}({subject}, &step);" for operation in operations)

    if networks is not None:
        source = "integrate_networks", "dynamics/network_integrator.cl", RUN_DEFINES, calls("bundle")
        yield networks.stage(*source, *records, **numbers)
    snippets = {"operations": calls("&group"), "with_noise": str(int(not NOISY.isdisjoint(operations)))}
    defines = RUN_DEFINES | groups.defines(workspace.device)
    program = Program(workspace, "dynamics/integrator.cl", defines, 128, **snippets)
    yield Stage(Launch(program, "integrate", groups.teams(workspace.device), *records, **numbers))
