"""``nbocl.run``: a run that makes its own simulation from the files, as the command does."""

from typing import Any

from ...dynamics.views import WholeRun
from ...model import InputError
from ..inputs import SystemOrFiles, in_callers_terms
from ..job import LAUNCHED, job
from ..replicas import Replicas
from ..simulation import Simulation
from .plan import Plan
from .protocol import Protocol
from .request import Request
from .stored_run import run_to_resume
from .workflow import carry_out


def run(system: SystemOrFiles, **options: Any) -> bool:
    """Do what the command ``nbocl run`` does, and return whether all the steps have been taken.

    It makes the simulation itself. So an mdp among the files gives the conditions, and a resumed run takes
    them from its checkpoint. To run a simulation that you have made, use :meth:`Simulation.run`.

    Args:
        system: A list of the files that the command takes, or a :class:`System`.
        options: The command's options, as in ``pressure=1, time=1000, output="md.xtc"``. docs/workflows.md
            says how their values are written. There are also ``reporters``, as for :meth:`Simulation.run`,
            and ``comm``, to share the ``replicas`` among MPI ranks.
    """
    with in_callers_terms(system):
        request = Request.of(Protocol, system, options)
        # The names of a run's files depend on its replicas, so a resumed run's are looked up first.
        earlier = run_to_resume(request)
        replicas = (request.flags if earlier is None else earlier.run.get("protocol", {})).get("replicas")
        # Without replicas there is nothing to share, so each launched process has a run of its own.
        comm = None if replicas is None and request.comm == LAUNCHED else request.comm
        if replicas is None and comm is not None:
            raise InputError("comm shares replicas among ranks; give --replicas too, or leave it out")
        with job(comm, *request.arguments) as ranks:
            return carry_out(request, replicas, ranks, lambda plan: _new_simulation(plan, request.device))


def new_replicas(plan: Plan, states: list[dict[str, float]], device: Any) -> Replicas:
    """Return a replica for each of these states, under the plan's conditions and with its parameters."""
    protocol, step = plan.protocol, plan.first_step
    states = [protocol.parameters(step) | state for state in states]
    return Replicas(plan.system, states, device=device, comm=plan.ranks.comm, **protocol.conditions(step))


def _new_simulation(plan: Plan, device: Any) -> WholeRun:
    protocol = plan.protocol
    if protocol.replicas is not None:
        return new_replicas(plan, protocol.states or [{}] * protocol.replicas, device)
    simulation = Simulation(plan.system, device=device, **protocol.conditions(plan.first_step))
    simulation.parameters.update(protocol.parameters(plan.first_step))
    return simulation
