"""nbocl run."""

import sys
import time
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ...dynamics.simulation import Simulation
from ...io.checkpoint import read_checkpoint
from ...io.outputs import check_outputs, check_plot
from ...model import Error, InputError, System
from ..options import Device, SystemOptions, describe_settings, expand_options
from ..progress import progress_bar
from .log_plot import plot_log
from .output import Outputs, Recorder
from .protocol import Protocol, resumed, resumed_constraints
from .signals import StopRequest

MINIMISER_STEPS = 1000
CHUNK_TIME = 0.25
"""Seconds between checks for a signal. How steps are grouped into chunks does not affect the results."""


def _dynamics(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Dynamics", show_default=False, **more)


def _output(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Output", show_default=False, **more)


@expand_options
def run(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(
            help="In any order: a prmtop, a top, a psf with its parameter files, or an OpenMM System, and "
            "coordinates; or a PDB or mmCIF file with --forcefield.",
            show_default=False,
        ),
    ],
    options: SystemOptions,
    steps: Annotated[int, _dynamics("The total number of steps, including any before a --resume.", min=0)],
    output: Annotated[
        Path,
        _output(
            "The trajectory: .xtc, .trr, .dcd or .nc. Beside it go a .pdb to view it with, a .csv log and a "
            ".chk checkpoint.",
            "--output",
            "-o",
        ),
    ],
    dt: Annotated[float | None, _dynamics("The time step in ps. Default: 0.002.")] = None,
    temperature: Annotated[float | None, _dynamics("In K. Default: 300.")] = None,
    nve: Annotated[
        bool,
        _dynamics("Constant energy. --temperature then only sets the initial velocities.", "--nve"),
    ] = False,
    pressure: Annotated[float | None, _dynamics("In bar. Default: constant volume.")] = None,
    friction: Annotated[float | None, _dynamics("Langevin friction in 1/ps. Default: 1.")] = None,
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

    Example: nbocl run system.prmtop system.rst7 --minimize --pressure 1 --steps 500000 -o run.xtc
    """
    # The options that are fields of Protocol. One that was left out is None, or False if it is a flag.
    stated = {field.name: context.params[field.name] for field in fields(Protocol)}
    given = {name: value for name, value in stated.items() if value is not None and value is not False}
    outputs = Outputs.beside(output)
    if plot is not None:
        check_plot(plot)
    header = _checkpoint_header(outputs, steps, resume, force)
    inputs = [*files, *map(Path, options.forcefield or [])]
    check_outputs(outputs, inputs, force or header is not None)
    if plot is not None:  # a resumed run may overwrite its own plot without --force
        is_own = header is not None and header["run"]["plot"] == plot.name
        check_outputs([plot], inputs, force or is_own)
    given.pop("constraints", None)  # it shapes the system, and so comes before the rest
    if header is not None:
        options.constraints = resumed_constraints(outputs.checkpoint, header, options.constraints)
    system = options.load(files)
    if header is None:
        protocol = Protocol.fresh(given | {"constraints": options.constraints}, steps)
        system = replace(system, box=options.box_for(system, system.box, " with ".join(map(str, files))))
    else:
        protocol, system = resumed(outputs.checkpoint, header, given, options, system)

    with protocol.simulation(system, device) as simulation, ExitStack() as stack:
        print(f"Device:   {simulation.device}")
        print(f"System:   {len(system.particles)} atoms, {simulation.degrees_of_freedom} degrees of freedom")
        print(f"Settings: {describe_settings(system.settings)}")
        print(f"Dynamics: {steps} {protocol}", flush=True)
        if header is None:
            _prepare(simulation, system, protocol)
        else:
            simulation.restore(outputs.checkpoint)
            print(f"Resuming at step {simulation.steps}", flush=True)
        earlier = None if header is None else header["run"]
        stop = stack.enter_context(StopRequest())
        recorder = Recorder(stack, outputs, simulation, system, protocol, checkpoint_interval, earlier, plot)
        failure = None
        try:
            _advance(simulation, recorder, steps, protocol.dt, stop)
            recorder.save()
        except Error as error:
            failure = error
    frames = recorder.trajectory.frames
    print(f"Wrote {frames} frame{'s' * (frames != 1)} to {output}, with {', '.join(map(str, outputs[1:]))}")
    if plot is not None:
        plot_log(outputs.log, plot, protocol)
        print(f"Drew the log in {plot}")
    if failure is not None:
        raise Error(f"{failure}. The outputs are kept, and the checkpoint is of step {recorder.saved}")
    if stop.received is not None and recorder.saved < steps:
        print(
            f"Stopped by {stop.received.name} at step {recorder.saved}; go on with --resume", file=sys.stderr
        )
        raise typer.Exit(128 + stop.received)


def _checkpoint_header(outputs: Outputs, steps: int, resume: bool, force: bool) -> dict[str, Any] | None:
    """Return the header of the checkpoint to continue from, or ``None`` for a fresh start."""
    path = outputs.checkpoint
    if not resume:
        if path.is_file() and not force:
            raise InputError(
                f"{path} exists; give --resume to go on from it, --force to overwrite it, or another name"
            )
        return None
    if not path.exists():
        for other in outputs:
            if other.is_file() and not force:
                raise InputError(
                    f"{other} exists, but there is no checkpoint {path} to go on from; give another name, "
                    "or --force to overwrite it"
                )
        print(f"There is no checkpoint {path}, so the run starts afresh")
        return None
    header, arrays = read_checkpoint(path)
    if not header["run"]:
        raise InputError(f"{path} was not written by nbocl run; go on from it with Simulation.restore")
    if steps < arrays["step"]:
        raise InputError(
            f"--steps is {steps}, but {path} is at step {arrays['step']} already; give the steps in all"
        )
    return header


def _prepare(simulation: Simulation, system: System, protocol: Protocol) -> None:
    """Minimise and draw velocities as asked. Any clash is raised here, before outputs are overwritten."""
    if protocol.minimize:
        with progress_bar() as progress:
            task = progress.add_task("Minimising", total=MINIMISER_STEPS)
            rms = simulation.minimize(
                max_steps=MINIMISER_STEPS, report=lambda taken: progress.update(task, completed=taken)
            )
    if protocol.minimize or system.velocities is None:
        simulation.draw_velocities(protocol.temperature)
    else:
        print("Starting from the velocities in the files", flush=True)
    potential = simulation.measure().potential
    if protocol.minimize:
        print(f"Minimised to {potential:.1f} kJ/mol, with an RMS force of {rms:.3g} kJ/mol/nm", flush=True)


def _advance(simulation: Simulation, recorder: Recorder, steps: int, dt: float, stop: StopRequest) -> None:
    """Take steps up to this total, or until asked to stop, and say how fast that went."""
    first, started, chunk, speed = simulation.steps, time.perf_counter(), 1, ""
    with progress_bar(with_speed=True) as progress:
        task = progress.add_task("Steps", total=steps, completed=first, speed=speed)
        while simulation.steps < steps and stop.received is None:
            taken = min(chunk, recorder.steps_until_due(), steps - simulation.steps)
            before = time.perf_counter()
            simulation.step(taken)
            chunk = max(1, min(4 * chunk, int(taken * CHUNK_TIME / (time.perf_counter() - before))))
            recorder.record()
            speed = f"{(simulation.steps - first) * dt * 86.4 / (time.perf_counter() - started):.1f} ns/day"
            progress.update(task, completed=simulation.steps, speed=speed)
    if speed:
        print(f"Reached step {simulation.steps}, {simulation.time:g} ps, at {speed}")
