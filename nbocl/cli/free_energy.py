"""nbocl free-energy."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import nbocl

from .dynamics_options import DynamicsOptions, dynamics, restraints, writing
from .messages import OUT_OF_TIME, printing
from .options import expand_options
from .setting_options import in_panel

_windows = partial(in_panel, "Windows")


@dataclass(kw_only=True)
class FreeEnergyOptions(DynamicsOptions):
    """The command line of ``nbocl free-energy``."""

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
    windows: Annotated[int | None, _windows("Their number, with --decouple: 3 to 200. Default: 20.")] = None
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
    states: Annotated[
        list[str] | None,
        _windows(
            "Windows of your own: a parameter's value in each. Repeatable.", metavar="NAME=VALUE,VALUE,..."
        ),
    ] = None
    dhdl: Annotated[
        bool | None, _windows("Sample dH/dλ too. Default: only with --states.", "--dhdl/--no-dhdl")
    ] = None
    sample_interval: Annotated[
        int | None,
        _windows(
            "Steps between samples and exchanges. Default: 200, or a twentieth of a shorter run.",
            min=1,
        ),
    ] = None
    steps: Annotated[
        int | None,
        dynamics(
            "Of each window, including equilibration and any before a --resume. Default: 500000.",
            min=0,
        ),
    ] = None
    temperature: Annotated[str | None, dynamics("In K. Default: 300.", metavar="K")] = None
    parameter: Annotated[
        list[str] | None,
        restraints("Set a named parameter in all windows. Repeatable.", metavar="NAME=VALUE"),
    ] = None
    trajectories: Annotated[
        str | None, writing("Write each window's trajectory, as in result_00.xtc.", metavar="xtc|trr|dcd|nc")
    ] = None
    plot: Annotated[
        Path | None, writing("Draw the profile, convergence and overlap in this .png, .pdf or .svg file.")
    ] = None


@expand_options
def free_energy(options: FreeEnergyOptions) -> None:
    """Compute a free energy or a potential of mean force, with all windows on the device at once.

    It minimises, equilibrates, samples with replica exchange, and estimates by MBAR.
    Ctrl-C, SIGTERM and SIGUSR1 leave a checkpoint. The same command with --resume continues from it.
    Under mpiexec, the ranks share the windows.

    Example: nbocl free-energy topol.top conf.gro --decouple "resname MOL" --pressure 1 -o result.json
    """
    keywords = options.keywords()
    with printing():
        if nbocl.free_energy(keywords.pop("files"), **keywords, comm="launched") is None:
            raise typer.Exit(OUT_OF_TIME)
