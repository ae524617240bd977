"""One stage of a protocol, from the checks of its outputs to its last state."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import typer

from ...dynamics.replicas import Replicas
from ...dynamics.simulation import Simulation
from ...io.outputs import check_plot
from ...io.structures import Snapshot, check_structure_name, write_structure
from ...model import Error
from ...parallel.ranks import Alone
from ..claims import Claims
from ..options import SystemOptions
from .log_plot import plot_logs
from .output import Recorder, replicas_of
from .plan import Outputs, Plan, fresh_plan, listed, numbered
from .resuming import restore, resumed_plan, with_written
from .signals import StopRequest
from .stepping import advance, prepare
from .stored_run import StoredRun, claim_run


class Request(NamedTuple):
    """What the command line asks for. ``flags`` has those of a protocol's options that were given."""

    files: list[Path]
    options: SystemOptions
    flags: dict[str, Any]
    replicas: int | None
    final: Path | None
    plot: Path | None
    resume: bool
    force: bool

    @property
    def inputs(self) -> list[Path]:
        return self.options.inputs(self.files)

    def check_names(self) -> None:
        if self.plot is not None:
            check_plot(self.plot)
        if self.final is not None:
            check_structure_name(self.final)


def run_with_outputs(
    request: Request, output: Path, checkpoint_interval: int, device: str | None, ranks: Alone
) -> None:
    """Start a run, or go on with it, until it ends, fails or is stopped."""
    files, options, flags = request[:3]
    request.check_names()
    outputs = Outputs.beside(output, request.replicas)
    with ExitStack() as stack:
        claims = stack.enter_context(Claims(request.inputs, request.force))
        stored = ranks.on_first(lambda: claim_run(claims, outputs.checkpoint, outputs.paths, request.resume))
        final, extras = ranks.on_first(lambda: _claim_others(claims, request, outputs, stored))
        with ranks.agreed():
            if stored is None:
                plan = fresh_plan(files, options, flags, output)
            else:
                plan = resumed_plan(files, options, flags, stored)
            outputs = Outputs.beside(output, request.replicas, len(plan.protocol.tracks) > 1)
            plan = plan if stored is None else with_written(plan, outputs, stored)
        ranks.on_first(lambda: claims.claim(outputs.second_trajectories, is_own=stored is not None))
        plan = plan.shared_by(ranks)
        simulation = _announced(plan, device, ranks)
        stack.enter_context(simulation)
        if stored is None:
            prepare(simulation, plan, ranks)
        else:
            restore(simulation, plan, stored)
            print(f"Resuming at step {simulation.steps}", flush=True)
        stop = stack.enter_context(StopRequest())
        recorder = Recorder(stack, ranks, outputs, simulation, plan, checkpoint_interval, extras)
        failure = None
        try:
            advance(simulation, recorder, plan, stop, ranks)
            recorder.save()
        except Error as error:
            failure = error
        others = f"{outputs.structure}, {listed(outputs.logs)}, {outputs.checkpoint}"
        if outputs.second_trajectories:
            others = f"{listed(outputs.second_trajectories)}, {others}"
        frames = f"{recorder.frames} frame{'s' * (recorder.frames != 1)}"
        print(f"Wrote {frames} to {listed(outputs.trajectories)}, with {others}")
        if final is not None and failure is None and recorder.saved == plan.steps:
            _write_final(final, simulation, plan, ranks, recorder.failures)
        if (plot := request.plot) is not None:
            ranks.on_first(lambda: plot_logs(outputs.logs, plot, plan.protocol))
            print(f"Drew the log in {plot}")
    if failure is not None:
        raise Error(f"{failure}. The outputs are kept, and the checkpoint is of step {recorder.saved}")
    if recorder.saved < plan.steps:
        stop.leave(recorder.saved)
    if recorder.failures:
        raise Error("\n".join([*recorder.failures.values(), "The other replicas have taken all their steps"]))


def run_without_steps(request: Request, device: str | None, ranks: Alone) -> None:
    """Minimise or convert a state, and write nothing else."""
    request.check_names()
    if (final := request.final) is None or request.flags.get("steps") or request.plot or request.resume:
        raise typer.BadParameter("give it; only --steps 0 with --final needs none", param_hint="--output")
    with Claims(request.inputs, request.force) as claims:
        ranks.on_first(lambda: claims.claim(numbered(final, request.replicas)))
        with ranks.agreed():
            plan = fresh_plan(request.files, request.options, request.flags, None)
        if plan.steps:
            raise typer.BadParameter(f"give it for the mdp's {plan.steps} steps", param_hint="--output")
        plan = plan.shared_by(ranks)
        with _announced(plan, device, ranks) as simulation:
            prepare(simulation, plan, ranks)
            _write_final(final, simulation, plan, ranks, {})


def _claim_others(
    claims: Claims, request: Request, outputs: Outputs, stored: StoredRun | None
) -> tuple[Path | None, dict[str, str | None]]:
    """Claim the last state and the plot. Return the former's name, and the checkpoint's names for both.

    A resumed run writes its last state unasked.
    """
    folder, final, plot = outputs.checkpoint.parent, request.final, request.plot
    own = {name: stored and stored.run.get(name) for name in ("plot", "final")}
    if final is None and own["final"]:
        final = Path(os.path.normpath(folder / own["final"]))
    names = {
        name: path and os.path.relpath(path, folder) for name, path in (("plot", plot), ("final", final))
    }
    claims.claim([plot], is_own=bool(plot and stored and stored.drew(plot)))
    claims.claim(numbered(final, request.replicas) if final else [], is_own=names["final"] == own["final"])
    return final, {name: names[name] or own[name] for name in own}


def _announced(plan: Plan, device: str | None, ranks: Alone) -> Simulation | Replicas:
    """Return the plan's simulation, having printed what it is."""
    simulation = plan.protocol.simulation(plan.system, plan.first_step, device, ranks.comm)
    plan.announce(ranks.allgather(simulation.device), simulation.degrees_of_freedom)
    return simulation


def _write_final(
    name: Path, simulation: Simulation | Replicas, plan: Plan, ranks: Alone, failures: dict[int, str]
) -> None:
    """Write the last states. Velocities that were only just drawn are left for the next run to draw."""
    only_minimised = plan.steps == 0 and (plan.protocol.minimize or plan.draws_velocities)
    paths = numbered(name, plan.protocol.replicas)
    for number, replica in enumerate(replicas_of(simulation)):
        if number not in failures:
            velocities = None if only_minimised else replica.velocities()
            state = Snapshot(
                replica.positions(wrap=True), replica.box, velocities, replica.time, dict(replica.parameters)
            )
            ranks.on_first(partial(write_structure, paths[number], plan.system, state))
    print(f"Wrote the last state to {listed(paths)}")
