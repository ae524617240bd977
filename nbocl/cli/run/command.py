"""nbocl run."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from ...parallel.ranks import Alone
from ..job import job
from ..options import Device, SystemOptions, expand_options
from . import condition_options as shared
from .condition_options import dynamics, restraints, writing
from .plan import Outputs
from .protocol import given_options
from .stage import Request, run_with_outputs, run_without_steps
from .stored_run import replicas_in

MOST_REPLICAS = 256
"""Each keeps two files open, and many systems allow a process only 1,024."""


@expand_options
def run(
    context: typer.Context,
    files: shared.Files,
    options: SystemOptions,
    steps: Annotated[
        int | None, dynamics("The total number of steps, including any before a --resume.", min=0)
    ] = None,
    output: Annotated[
        Path | None,
        writing(
            "The trajectory: .xtc, .trr, .dcd or .nc. Beside it go a .pdb to view it with, a .csv log and a "
            ".chk checkpoint.",
            "--output",
            "-o",
        ),
    ] = None,
    dt: shared.Dt = None,
    temperature: Annotated[
        str | None, dynamics("In K, or FROM:TO to change it over the run. Default: 300.", metavar="K")
    ] = None,
    thermostat: shared.Thermostat = None,
    nve: Annotated[
        bool,
        dynamics("Constant energy. --temperature then only sets the initial velocities.", "--nve"),
    ] = False,
    pressure: shared.Pressure = None,
    barostat: shared.Barostat = None,
    surface_tension: shared.SurfaceTension = None,
    friction: shared.Friction = None,
    hydrogen_mass: shared.HydrogenMass = None,
    drift_tolerance: shared.DriftTolerance = None,
    minimize: Annotated[
        bool, dynamics("Minimise the energy first, then draw fresh velocities.", "--minimize")
    ] = False,
    seed: shared.Seed = None,
    replicas: Annotated[
        int | None,
        dynamics(
            "Run this many independent copies at once. Each one's files have its number, as in run_0.xtc. "
            "Under mpiexec, the ranks share them.",
            min=1,
            max=MOST_REPLICAS,
        ),
    ] = None,
    restrain: shared.Restrain = None,
    restraint_k: shared.RestraintK = None,
    parameter: Annotated[
        list[str] | None,
        restraints(
            "Set a named parameter, such as restraint_k. NAME=FROM:TO changes it over the run. Repeatable.",
            metavar="NAME=VALUE",
        ),
    ] = None,
    final: Annotated[
        Path | None, writing("Write the last state to this .gro, .rst7, .pdb or .xml file.")
    ] = None,
    output_selection: Annotated[
        str | None, writing("Write only these atoms to the trajectory and its .pdb.", metavar="SELECTION")
    ] = None,
    velocities: Annotated[
        bool, writing("Write velocities too, to a .trr or .nc file.", "--velocities")
    ] = False,
    pressure_tensor: Annotated[
        bool, writing("Add the pressure tensor and the box's lengths to the log.", "--pressure-tensor")
    ] = False,
    output_interval: Annotated[
        int | None, writing("Steps between frames. Default: 5000, or a tenth of a shorter run.", min=1)
    ] = None,
    log_interval: Annotated[
        int | None, writing("Steps between rows. Default: 500, or a fiftieth of a shorter run.", min=1)
    ] = None,
    checkpoint_interval: shared.CheckpointInterval = 25000,
    plot: Annotated[Path | None, writing("Draw the log in this .png, .pdf or .svg file.")] = None,
    resume: shared.Resume = False,
    force: shared.Force = False,
    device: Device = None,
) -> None:
    """Run molecular dynamics, and write a trajectory, a log and a checkpoint.

    Ctrl-C and SIGTERM leave a checkpoint. The same command with --resume continues from it.
    A new stage starts from an earlier one's end when its .chk is among the files.

    Example: nbocl run system.prmtop system.rst7 --minimize --pressure 1 --steps 500000 -o run.xtc
    """
    flags = given_options(context.params)
    if resume and output is not None and (checkpoint := Outputs.beside(output, None).checkpoint).is_file():
        replicas = replicas_in(checkpoint)
    request = Request(files, options, flags, replicas, final, plot, resume, force)
    with nullcontext(Alone()) if replicas is None else job(files, output, final, flags) as ranks:
        if output is None:
            run_without_steps(request, device, ranks)
        else:
            run_with_outputs(request, output, checkpoint_interval, device, ranks)
