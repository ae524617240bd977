"""nbocl run."""

import os
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path

import typer

from ...io.structures import Snapshot, check_structure_name, write_structure
from ...model import Error
from ...parallel.ranks import Ranks
from ..claims import Claims
from ..job import job
from ..messages import counted
from ..options import expand_options
from .log_plot import plot_logs
from .options import RunOptions
from .output import Recorder, replicas_of
from .plan import Dynamics, Outputs, Plan, fresh_plan, listed, numbered
from .resuming import restore, resumed_plan, with_written
from .signals import StopRequest
from .stepping import advance, prepare
from .stored_run import StoredRun, claim_run, replicas_in


@expand_options
def run(options: RunOptions) -> None:
    """Run molecular dynamics, and write a trajectory, a log and a checkpoint.

    Ctrl-C, SIGTERM and SIGUSR1 leave a checkpoint. The same command with --resume continues from it.
    A new stage starts from an earlier one's end when its .chk is among the files.

    Example: nbocl run system.prmtop system.rst7 --minimize --pressure 1 --steps 500000 -o run.xtc
    """
    output, replicas, stop = options.output, options.replicas, StopRequest(options.deadline())
    if options.resume and output and (checkpoint := Outputs.beside(output, None).checkpoint).is_file():
        replicas = replicas_in(checkpoint)
    arguments = options.files, output, options.final, options.flags
    with nullcontext(Ranks()) if replicas is None else job(*arguments) as ranks:
        if options.final is not None:
            check_structure_name(options.final)
        with Claims(options.inputs(options.files), options.force) as claims:
            if output is None:
                _run_without_steps(options, claims, ranks)
            else:
                _run_with_outputs(options, output, replicas, claims, ranks, stop)


def _run_with_outputs(
    options: RunOptions, output: Path, replicas: int | None, claims: Claims, ranks: Ranks, stop: StopRequest
) -> None:
    """Start a run, or go on with it, until it ends, fails or is stopped."""
    outputs, plot, resume = Outputs.beside(output, replicas), options.plot, options.resume
    with ExitStack() as stack:
        stored = ranks.on_first(lambda: claim_run(claims, outputs.checkpoint, outputs.paths, plot, resume))
        final, extras = ranks.on_first(lambda: _claim_final(claims, options, replicas, output.parent, stored))
        with ranks.agreed():
            plan = fresh_plan(options, output) if stored is None else resumed_plan(options, stored)
            outputs = Outputs.beside(output, replicas, len(plan.protocol.tracks) > 1)
            plan = plan if stored is None else with_written(plan, outputs, stored)
        ranks.on_first(lambda: claims.claim(outputs.second_trajectories, is_own=stored is not None))
        plan = plan.shared_by(ranks)
        simulation = plan.simulation(options.device)
        stack.enter_context(simulation)
        if stored is None:
            prepare(simulation, plan)
        else:
            restore(simulation, plan, stored)
            print(f"Resuming at step {simulation.steps}", flush=True)
        stack.enter_context(stop)
        recorder = Recorder(stack, outputs, simulation, plan, extras)
        failure = None
        try:
            advance(simulation, recorder, plan, stop)
            recorder.save()
        except Error as error:
            failure = error
        others = f"{outputs.structure}, {listed(outputs.logs)}, {outputs.checkpoint}"
        if outputs.second_trajectories:
            others = f"{listed(outputs.second_trajectories)}, {others}"
        print(f"Wrote {counted(recorder.frames, 'frame')} to {listed(outputs.trajectories)}, with {others}")
        if final is not None and failure is None and recorder.saved == plan.steps:
            _write_final(final, simulation, plan, recorder.failures)
        if plot is not None:
            ranks.on_first(lambda: plot_logs(outputs.logs, plot, plan.protocol))
            print(f"Drew the log in {plot}")
    if failure is not None:
        raise Error(f"{failure}. The outputs are kept, and the checkpoint is of step {recorder.saved}")
    if recorder.saved < plan.steps:
        stop.leave(recorder.saved)
    if recorder.failures:
        raise Error("\n".join([*recorder.failures.values(), "The other replicas have taken all their steps"]))


def _run_without_steps(options: RunOptions, claims: Claims, ranks: Ranks) -> None:
    """Minimise or convert a state, and write nothing else."""
    if (
        (final := options.final) is None
        or options.steps
        or options.flags.get("time")
        or options.plot
        or options.resume
    ):
        raise typer.BadParameter("give it; only --steps 0 with --final needs none", param_hint="--output")
    ranks.on_first(lambda: claims.claim(numbered(final, options.replicas)))
    with ranks.agreed():
        plan = fresh_plan(options, None)
    if plan.steps:
        raise typer.BadParameter(f"give it for the mdp's {plan.steps} steps", param_hint="--output")
    plan = plan.shared_by(ranks)
    with plan.simulation(options.device) as simulation:
        prepare(simulation, plan)
        _write_final(final, simulation, plan, {})


def _claim_final(
    claims: Claims, options: RunOptions, replicas: int | None, folder: Path, stored: StoredRun | None
) -> tuple[Path | None, dict[str, str | None]]:
    """Claim the file for the last state, which a resumed run writes unasked.

    Returns:
        Its path, and for the checkpoint its name and the plot's, relative to the checkpoint's ``folder``.
    """
    final = options.final
    own = {name: stored and stored.run.get(name) for name in ("plot", "final")}
    if final is None and own["final"]:
        final = Path(os.path.normpath(folder / own["final"]))
    paths = {"plot": options.plot, "final": final}
    names = own | {name: os.path.relpath(path, folder) for name, path in paths.items() if path}
    claims.claim(numbered(final, replicas) if final else [], is_own=names["final"] == own["final"])
    return final, names


def _write_final(name: Path, simulation: Dynamics, plan: Plan, failures: dict[int, str]) -> None:
    """Write the last states. Velocities that were only just drawn are left for the next run to draw."""
    only_minimized = plan.steps == 0 and (plan.protocol.minimize or plan.draws_velocities)
    paths = numbered(name, plan.protocol.replicas)
    for number, replica in enumerate(replicas_of(simulation)):
        if number not in failures:
            velocities = None if only_minimized else replica.velocities()
            positions = replica.positions(wrap=True)
            state = Snapshot(positions, replica.box, velocities, replica.time, dict(replica.parameters))
            plan.ranks.on_first(partial(write_structure, paths[number], plan.system, state))
    print(f"Wrote the last state to {listed(paths)}")
