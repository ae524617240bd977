"""nbocl run."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from ...dynamics.simulation import Simulation
from ...io.outputs import check_outputs, check_plot
from ...io.structures import Snapshot, check_structure_name, write_structure
from ...model import Error, InputError
from ..options import Device, SystemOptions, describe_settings, expand_options
from .lock import RunLock
from .log_plot import plot_log
from .output import Recorder
from .plan import Outputs, Plan, fresh_plan
from .protocol import given_options
from .resuming import StoredRun, restore, resumed_plan, stored_run
from .signals import StopRequest
from .stepping import advance, prepare


def _dynamics(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Dynamics", show_default=False, **more)


def _restraints(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Restraints", show_default=False, **more)


def _output(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Output", show_default=False, **more)


@expand_options
def run(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(
            help="In any order: a prmtop, a top, a psf with its parameter files, or an OpenMM System, and "
            "coordinates; or a PDB or mmCIF file with --forcefield. Also the .chk of an earlier run to start "
            "from, an .mdp with defaults for the options, and an .ndx with groups to select.",
            show_default=False,
        ),
    ],
    options: SystemOptions,
    steps: Annotated[
        int | None, _dynamics("The total number of steps, including any before a --resume.", min=0)
    ] = None,
    output: Annotated[
        Path | None,
        _output(
            "The trajectory: .xtc, .trr, .dcd or .nc. Beside it go a .pdb to view it with, a .csv log and a "
            ".chk checkpoint.",
            "--output",
            "-o",
        ),
    ] = None,
    dt: Annotated[float | None, _dynamics("The time step in ps. Default: 0.002.")] = None,
    temperature: Annotated[
        str | None, _dynamics("In K, or FROM:TO to change it over the run. Default: 300.", metavar="K")
    ] = None,
    thermostat: Annotated[
        str | None, _dynamics("langevin (the default) or v-rescale.", metavar="NAME")
    ] = None,
    nve: Annotated[
        bool,
        _dynamics("Constant energy. --temperature then only sets the initial velocities.", "--nve"),
    ] = False,
    pressure: Annotated[float | None, _dynamics("In bar. Default: constant volume.")] = None,
    barostat: Annotated[
        str | None,
        _dynamics(
            "isotropic (the default), semi-isotropic for a membrane in xy, or anisotropic.", metavar="NAME"
        ),
    ] = None,
    surface_tension: Annotated[
        float | None, _dynamics("In bar nm, of all surfaces together, with --barostat semi-isotropic.")
    ] = None,
    friction: Annotated[
        float | None, _dynamics("The Langevin friction, or v-rescale's 1/τ, in 1/ps. Default: 1.")
    ] = None,
    hydrogen_mass: Annotated[
        float | None, _dynamics("In g/mol, taken from the bonded atoms; 3 allows --dt 0.004.")
    ] = None,
    drift_tolerance: Annotated[
        float | None,
        _dynamics("Drift from missed pairs, in kJ/mol/ps per atom; GROMACS's is 0.005. Default: none."),
    ] = None,
    minimize: Annotated[
        bool, _dynamics("Minimise the energy first, then draw fresh velocities.", "--minimize")
    ] = False,
    seed: Annotated[int | None, _dynamics("The random seed. Default: a random one.", min=0)] = None,
    restrain: Annotated[
        str | None,
        _restraints(
            "Hold these atoms near their reference: an mdtraj selection or an index group.",
            metavar="SELECTION",
        ),
    ] = None,
    restraint_k: Annotated[float | None, _restraints("In kJ/mol/nm². Default: 1000.")] = None,
    parameter: Annotated[
        list[str] | None,
        _restraints(
            "Set a named parameter, such as restraint_k. NAME=FROM:TO changes it over the run. Repeatable.",
            metavar="NAME=VALUE",
        ),
    ] = None,
    final: Annotated[
        Path | None, _output("Write the last state to this .gro, .rst7, .pdb or .xml file.")
    ] = None,
    output_selection: Annotated[
        str | None, _output("Write only these atoms to the trajectory and its .pdb.", metavar="SELECTION")
    ] = None,
    velocities: Annotated[
        bool, _output("Write velocities too, to a .trr or .nc file.", "--velocities")
    ] = False,
    pressure_tensor: Annotated[
        bool, _output("Add the pressure tensor and the box's lengths to the log.", "--pressure-tensor")
    ] = False,
    output_interval: Annotated[
        int | None, _output("Steps between frames. Default: 5000, or a tenth of a shorter run.", min=1)
    ] = None,
    log_interval: Annotated[
        int | None, _output("Steps between rows. Default: 500, or a fiftieth of a shorter run.", min=1)
    ] = None,
    checkpoint_interval: Annotated[int, _output("Steps between checkpoints. Default: 25000.", min=1)] = 25000,
    plot: Annotated[Path | None, _output("Draw the log in this .png, .pdf or .svg file.")] = None,
    resume: Annotated[
        bool,
        _output("Continue from the checkpoint with its options, or start if there is none.", "--resume"),
    ] = False,
    force: Annotated[bool, _output("Overwrite outputs that exist.", "--force")] = False,
    device: Device = None,
) -> None:
    """Run molecular dynamics, and write a trajectory, a log and a checkpoint.

    Ctrl-C and SIGTERM leave a checkpoint. The same command with --resume continues from it.
    A new stage starts from an earlier one's end when its .chk is among the files.

    Example: nbocl run system.prmtop system.rst7 --minimize --pressure 1 --steps 500000 -o run.xtc
    """
    flags = given_options(context.params)
    inputs = [*files, *map(Path, options.forcefield or []), *filter(None, [options.reference])]
    if plot is not None:
        check_plot(plot)
    if final is not None:
        check_structure_name(final)
    if output is None:
        if final is None or steps or plot or resume:
            raise typer.BadParameter("give it; only --steps 0 with --final needs none", param_hint="--output")
        check_outputs([final], inputs, force)
        _run_without_steps(fresh_plan(files, options, flags, None), final, device)
        return

    outputs = Outputs.beside(output)
    with ExitStack() as stack:
        lock = stack.enter_context(RunLock(outputs.log))
        _refuse_own_checkpoint(outputs, files)
        stored = stored_run(outputs, resume, force)
        final, extras = _checked_outputs(outputs, inputs, plot, final, stored, force)
        if stored is None:
            plan = fresh_plan(files, options, flags, output)
        else:
            plan = resumed_plan(files, options, flags, outputs, stored)
        simulation = stack.enter_context(_announced(plan, device))
        if stored is None:
            prepare(simulation, plan)
        else:
            restore(simulation, plan, outputs, stored)
            print(f"Resuming at step {simulation.steps}", flush=True)
        stop = stack.enter_context(StopRequest())
        lock.claim()
        recorder = Recorder(stack, outputs, simulation, plan, checkpoint_interval, extras)
        failure = None
        try:
            advance(simulation, recorder, plan, stop)
            recorder.save()
        except Error as error:
            failure = error
        frames = recorder.trajectory.frames
        print(
            f"Wrote {frames} frame{'s' * (frames != 1)} to {output}, with {', '.join(map(str, outputs[1:]))}"
        )
        if final is not None and failure is None and recorder.saved == plan.steps:
            _write_final(final, simulation, plan)
        if plot is not None:
            plot_log(outputs.log, plot, plan.protocol)
            print(f"Drew the log in {plot}")
    if failure is not None:
        raise Error(f"{failure}. The outputs are kept, and the checkpoint is of step {recorder.saved}")
    if stop.received is not None and recorder.saved < plan.steps:
        print(
            f"Stopped by {stop.received.name} at step {recorder.saved}; go on with --resume", file=sys.stderr
        )
        raise typer.Exit(128 + stop.received)


def _refuse_own_checkpoint(outputs: Outputs, files: list[Path]) -> None:
    if outputs.checkpoint.resolve() in map(Path.resolve, files):
        raise InputError(
            f"{outputs.checkpoint} is one of the inputs, and this run's own checkpoint; give -o another name "
            "for a new stage, or give the files that the run was started with, and --resume, to go on with it"
        )


def _checked_outputs(
    outputs: Outputs,
    inputs: list[Path],
    plot: Path | None,
    final: Path | None,
    stored: StoredRun | None,
    force: bool,
) -> tuple[Path | None, dict[str, str | None]]:
    """Return the file for the last state, and the names by which the checkpoint knows it and the plot.

    A resumed run may overwrite its own without --force, and writes its last state unasked.
    """
    folder = outputs.checkpoint.parent
    own = {name: stored and stored.run.get(name) for name in ("plot", "final")}
    if final is None and own["final"]:
        final = Path(os.path.normpath(folder / own["final"]))
    names = {"plot": plot and plot.name, "final": final and os.path.relpath(final, folder)}
    check_outputs([*outputs, *filter(None, [plot, final])], inputs, overwrite=True)
    check_outputs(outputs.at_risk(), inputs, force or stored is not None)
    for name, path in (("plot", plot), ("final", final)):
        if path is not None:
            check_outputs([path], inputs, force or names[name] == own[name])
    return final, {name: names[name] or own[name] for name in own}


def _announced(plan: Plan, device: str | None) -> Simulation:
    """Return the plan's simulation, having printed what it is."""
    protocol, system = plan.protocol, plan.system
    simulation = protocol.simulation(system, plan.first_step, device)
    print(f"Device:   {simulation.device}")
    print(f"System:   {len(system.particles)} atoms, {simulation.degrees_of_freedom} degrees of freedom")
    print(f"Settings: {describe_settings(system.settings)}")
    print(f"Dynamics: {plan.steps} {protocol}")
    held = {atom for term in system._terms if term._reference is not None for atom in term._atoms_in_use()}
    if held:
        print(f"Restrained: {len(held)} atom{'s' * (len(held) != 1)}")
    for note in plan.notes:
        print(f"Note:     {note}")
    sys.stdout.flush()
    return simulation


def _run_without_steps(plan: Plan, final: Path, device: str | None) -> None:
    """Minimise or convert a state, and write nothing else."""
    if plan.steps:
        raise typer.BadParameter(f"give it for the mdp's {plan.steps} steps", param_hint="--output")
    with _announced(plan, device) as simulation:
        prepare(simulation, plan)
        _write_final(final, simulation, plan)


def _write_final(path: Path, simulation: Simulation, plan: Plan) -> None:
    """Write the last state. Velocities that were only just drawn are left for the next run to draw."""
    only_minimised = plan.steps == 0 and (plan.protocol.minimize or plan.draws_velocities)
    velocities = None if only_minimised else simulation.velocities()
    state = Snapshot(simulation.positions(wrap=True), simulation.box, velocities, simulation.time)
    write_structure(path, plan.system, state)
    print(f"Wrote the last state to {path}")
