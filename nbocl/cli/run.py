"""nbocl run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

import nbocl

from .dynamics_options import DynamicsOptions, dynamics, restraints, writing
from .messages import OUT_OF_TIME, printing
from .options import expand_options


@dataclass(kw_only=True)
class RunOptions(DynamicsOptions):
    """The command line of ``nbocl run``."""

    steps: Annotated[
        int | None, dynamics("The total number of steps, including any before a --resume.", min=0)
    ] = None
    output: Annotated[
        Path | None,
        writing(
            "The trajectory: .xtc, .trr, .dcd or .nc. Beside it go a .pdb to view it with, a .csv log and a "
            ".chk checkpoint.",
            "--output",
            "-o",
        ),
    ] = None
    temperature: Annotated[
        str | None, dynamics("In K, or FROM:TO to change it over the run. Default: 300.", metavar="K")
    ] = None
    nve: Annotated[
        bool, dynamics("Constant energy. --temperature then only sets the initial velocities.", "--nve")
    ] = False
    minimize: Annotated[
        bool, dynamics("Minimise the energy first, then draw fresh velocities.", "--minimize")
    ] = False
    replicas: Annotated[
        int | None,
        dynamics(
            "Run this many independent copies at once, up to 256. Each one's files have its number, as in "
            "run_0.xtc. Under mpiexec, the ranks share them.",
            min=1,
        ),
    ] = None
    parameter: Annotated[
        list[str] | None,
        restraints(
            "Set a named parameter, such as restraint_k. NAME=FROM:TO changes it over the run. Repeatable.",
            metavar="NAME=VALUE",
        ),
    ] = None
    final: Annotated[Path | None, writing("Write the last state to a .gro, .rst7, .pdb or .xml file.")] = None
    velocities: Annotated[bool, writing("Add velocities to a .trr or .nc file.", "--velocities")] = False
    pressure_tensor: Annotated[
        bool, writing("Add the pressure tensor and the box's lengths to the log.", "--pressure-tensor")
    ] = False
    log_interval: Annotated[
        int | None, writing("Steps between rows. Default: 500, or a fiftieth of a shorter run.", min=1)
    ] = None
    plot: Annotated[Path | None, writing("Draw the log in this .png, .pdf or .svg file.")] = None


@expand_options
def run(options: RunOptions) -> None:
    """Run molecular dynamics, and write a trajectory, a log and a checkpoint.

    Ctrl-C, SIGTERM and SIGUSR1 leave a checkpoint. The same command with --resume continues from it.
    A new stage starts from an earlier one's end when its .chk is among the files.

    Example: nbocl run system.prmtop system.rst7 --minimize --pressure 1 --steps 500000 -o run.xtc
    """
    keywords = options.keywords()
    with printing():
        if not nbocl.run(keywords.pop("files"), **keywords, comm="launched"):
            raise typer.Exit(OUT_OF_TIME)
