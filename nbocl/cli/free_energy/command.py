"""nbocl free-energy."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

from ...dynamics.replicas import Replicas
from ...io.outputs import FILE_START
from ...model import InputError
from ..claims import Claims
from ..job import job
from ..messages import counted, warn
from ..options import expand_options
from ..run.options import DynamicsOptions, dynamics, restraints, writing
from ..run.plan import Plan, fresh_plan
from ..run.resuming import resumed_plan
from ..run.signals import StopRequest
from ..run.stepping import advance, draw_first_velocities, minimize
from ..run.stored_run import StoredRun, claim_run
from ..setting_options import in_panel
from .estimate import estimate
from .mbar import load_pymbar
from .plot import plot_result
from .result import describe, result_of, write_reduced_energies, write_result
from .sampler import VERSION, Outputs, Sampler
from .samples import read_samples
from .windows import MOST_WINDOWS, SAMPLE_INTERVAL, WINDOWS, Sampling

MINIMIZER_STEPS = 200
"""Enough to remove clashes. More would only cool the solvent, and lengthen the transient."""
MDP_TRAJECTORIES = ("nstxout", "nstvout", "nstfout", "nstxout-compressed")

_windows = partial(in_panel, "Windows")


@dataclass(kw_only=True)
class FreeEnergyOptions(DynamicsOptions):
    """The command line of ``nbocl free-energy``."""

    PROTOCOL = Sampling

    output: Annotated[
        Path,
        writing(
            "The result: a .json file. Beside it go all samples as .csv, those that were used as .npz, and a "
            ".chk checkpoint.",
            "--output",
            "-o",
        ),
    ]
    decouple: Annotated[
        str | None,
        _windows("The solute, for its solvation: a selection or an index group.", metavar="SELECTION"),
    ] = None
    windows: Annotated[
        int | None, _windows(f"Their number, with --decouple. Default: {WINDOWS}.", min=3, max=MOST_WINDOWS)
    ] = None
    umbrella: Annotated[
        tuple[str, str, str] | None,
        _windows(
            "For a potential of mean force: two groups, and distances between their centres of mass, in nm.",
            metavar="SELECTION SELECTION FROM:TO:WINDOWS",
        ),
    ] = None
    umbrella_k: Annotated[
        float | None, _windows("In kJ/mol/nm². Default: 2kT over the square of the windows' spacing.")
    ] = None
    sample_interval: Annotated[
        int | None,
        _windows(
            f"Steps between samples and exchanges. Default: {SAMPLE_INTERVAL}, or a twentieth of a shorter "
            "run.",
            min=1,
        ),
    ] = None
    steps: Annotated[
        int | None,
        dynamics(
            "Of each window, including equilibration and any before a --resume. Default: "
            f"{Sampling.DEFAULT_STEPS}.",
            min=0,
        ),
    ] = None
    temperature: Annotated[str | None, dynamics("In K. Default: 300.", metavar="K")] = None
    parameter: Annotated[
        list[str] | None,
        restraints("Set a named parameter in all windows. Repeatable.", metavar="NAME=VALUE"),
    ] = None
    plot: Annotated[
        Path | None, writing("Draw the profile, convergence and overlap in this .png, .pdf or .svg file.")
    ] = None


@expand_options
def free_energy(options: FreeEnergyOptions) -> None:
    """Compute a solvation free energy or a potential of mean force, with all windows on the device at once.

    It minimises, equilibrates, samples with replica exchange, and estimates by MBAR.
    Ctrl-C, SIGTERM and SIGUSR1 leave a checkpoint. The same command with --resume continues from it.
    Under mpiexec, the ranks share the windows.

    Example: nbocl free-energy topol.top conf.gro --decouple "resname MOL" --pressure 1 -o result.json
    """
    output, plot, stop = options.output, options.plot, StopRequest(options.deadline())
    with job(options.files, output, options.flags) as ranks, ExitStack() as stack:
        outputs = Outputs.beside(output)
        claims = stack.enter_context(Claims(options.inputs(options.files), options.force))

        def claim_outputs() -> StoredRun | None:
            load_pymbar()
            return claim_run(claims, outputs.checkpoint, outputs, plot, options.resume, Sampling.COMMAND)

        stored = ranks.on_first(claim_outputs)
        with ranks.agreed():
            plan = _plan(options, stored)
            position = stored.position_in(outputs.samples, stored.run["samples"]) if stored else FILE_START
        plan = plan.shared_by(ranks)
        path = stored.run["path"] if stored else cast(Sampling, plan.protocol).path(plan.system)
        entries = (stored.run if stored else {}) | plan.entries()
        entries |= {"samples_version": VERSION, "path": path, "samples": position}
        entries |= {"plot": os.path.relpath(plot, output.parent)} if plot else {}
        replicas = stack.enter_context(_started(plan, entries, stored, options.device))
        with stop:
            sampler = Sampler(stack, outputs, replicas, plan, entries)
            advance(replicas, sampler, plan, stop)
            sampler.save()
        if sampler.saved < plan.steps:
            stop.leave(sampler.saved)
        ranks.on_first(lambda: _report(plan, sampler.entries, outputs, plot))


def _plan(options: FreeEnergyOptions, stored: StoredRun | None) -> Plan:
    if stored is None:
        plan = fresh_plan(options, None)
    elif (version := stored.run["samples_version"]) > VERSION:
        raise InputError(
            f"{stored.path} has samples of version {version}, and this nbocl reads up to {VERSION}; "
            "upgrade nbocl"
        )
    else:
        if options.dt is not None:
            _shorten_step(stored, options.dt)
        plan = resumed_plan(options, stored)
    protocol = cast(Sampling, plan.protocol)
    protocol.check_steps(plan.steps)
    if plan.mdp and any(plan.mdp.get(name, "0") != "0" for name in MDP_TRAJECTORIES):
        plan.notes.append("free-energy writes samples, and not the trajectories that the mdp asks for")
    if protocol.decouple is not None and protocol.pressure is None:
        plan.notes.append("the volume is constant, so this is a Helmholtz energy; --pressure gives Gibbs's")
    return plan


def _shorten_step(stored: StoredRun, dt: float) -> None:
    """A shorter step is the way on for a run that keeps blowing up, and samples the same ensemble."""
    if dt < (earlier := stored.run["protocol"]["dt"]):
        stored.run["protocol"]["dt"] = dt
        stored.run.setdefault("warnings", []).append(
            f"the steps before {stored.step} were of {earlier:g} ps; dt and interval are those since"
        )


def _started(plan: Plan, entries: dict[str, Any], stored: StoredRun | None, device: str | None) -> Replicas:
    """Return a replica for each window: minimised, or as the checkpoint has it."""
    protocol, path = cast(Sampling, plan.protocol), entries["path"]
    states = [dict(zip(path, values, strict=True)) for values in zip(*path.values(), strict=True)]
    replicas = cast(Replicas, plan.simulation(device, states))
    if (solute := plan.system._solute) is not None:
        aim = f"decouple {counted(len(solute), 'atom')}"
    else:
        aim = f"are umbrellas of {protocol.umbrella_k:g} kJ/mol/nm²"
    print(f"Windows:  {len(states)} {aim}, with a sample every {protocol.sample_interval} steps", flush=True)
    if stored is None:
        minimize(replicas, plan, MINIMIZER_STEPS)
        draw_first_velocities(replicas, protocol)
    else:
        # The samples so far were drawn under the earlier rules, so the result must say what has changed.
        with warnings.catch_warnings(record=True, action="always") as changes:
            replicas._storage.restore(stored.path, is_reread=plan.doubt is not None)
        said = [str(each.message) for each in changes]
        said += [plan.doubt.note] if plan.doubt and plan.doubt.has_changed else []
        entries["warnings"] = entries.get("warnings", []) + said
        print(f"Resuming at step {replicas.steps}", flush=True)
    return replicas


def _report(plan: Plan, entries: dict[str, Any], outputs: Outputs, plot: Path | None) -> None:
    protocol, samples = cast(Sampling, plan.protocol), read_samples(outputs.samples)
    found = estimate(samples.reduced, samples.energies, protocol.sample_interval * protocol.dt)
    result = result_of(protocol, plan.system.settings, entries, samples, found)
    write_reduced_energies(outputs.reduced_energies, samples, found.used, protocol.thermal_energy)
    write_result(outputs.result, result)
    print(describe(result))
    print(f"Wrote {outputs.result}, with {', '.join(map(str, outputs[1:]))}", flush=True)
    for doubt in result["warnings"]:
        warn(doubt)
    if plot is not None:
        plot_result(result, plot)
        print(f"Drew the result in {plot}")
