"""The options of ``nbocl run``, and those of them that ``nbocl free-energy`` has too."""

import math
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, ClassVar

import typer

from ...model import InputError
from ..options import Device, SystemOptions
from ..setting_options import in_panel, is_none, numbers_in
from ..times import picoseconds
from .protocol import Protocol
from .ramps import Ramp, parse_parameters

MOST_REPLICAS = 256
"""Each keeps two files open, and many systems allow a process only 1,024."""

dynamics = partial(in_panel, "Dynamics")
restraints = partial(in_panel, "Restraints")
writing = partial(in_panel, "Output")


@dataclass(kw_only=True)
class DynamicsOptions(SystemOptions):
    """The options that every command with dynamics has; None for one that was not given."""

    PROTOCOL: ClassVar[type[Protocol]] = Protocol

    files: Annotated[
        list[Path],
        typer.Argument(
            help="In any order: a prmtop, a top, a psf with its parameter files, or an OpenMM System, and "
            "coordinates; or a PDB or mmCIF file with --forcefield. Also the .chk of an earlier run to start "
            "from, an .mdp with defaults for the options, and an .ndx with groups to select.",
            show_default=False,
        ),
    ]
    time: Annotated[
        str | None,
        dynamics("In place of --steps: the time to simulate, in ps or as in 100ns.", metavar="TIME"),
    ] = None
    max_hours: Annotated[
        float | None,
        dynamics(
            "Write a checkpoint and exit with status 75 after so many hours of wall time.", metavar="HOURS"
        ),
    ] = None
    dt: Annotated[float | None, dynamics("The time step in ps. Default: 0.002.")] = None
    thermostat: Annotated[str | None, dynamics("langevin (the default) or v-rescale.", metavar="NAME")] = None
    pressure: Annotated[
        str | None,
        dynamics("In bar, or 'none' for constant volume. Default: the files', or none.", metavar="BAR"),
    ] = None
    barostat: Annotated[
        str | None,
        dynamics(
            "isotropic (the default), semi-isotropic for a membrane in xy, or anisotropic.", metavar="NAME"
        ),
    ] = None
    surface_tension: Annotated[
        float | None, dynamics("In bar nm, of all surfaces together, with --barostat semi-isotropic.")
    ] = None
    friction: Annotated[
        float | None, dynamics("The Langevin friction, or v-rescale's 1/τ, in 1/ps. Default: 1.")
    ] = None
    hydrogen_mass: Annotated[
        float | None, dynamics("In g/mol, taken from the bonded atoms; 3 allows --dt 0.004.")
    ] = None
    drift_tolerance: Annotated[
        float | None,
        dynamics("Drift from missed pairs, in kJ/mol/ps per atom; GROMACS's is 0.005. Default: none."),
    ] = None
    seed: Annotated[int | None, dynamics("The random seed. Default: a random one.", min=0)] = None
    restrain: Annotated[
        str | None,
        restraints(
            "Hold these atoms near their reference: a selection or an index group.", metavar="SELECTION"
        ),
    ] = None
    restraint_k: Annotated[float | None, restraints("In kJ/mol/nm². Default: 1000.")] = None
    checkpoint_interval: Annotated[int, writing("Steps between checkpoints. Default: 25000.", min=1)] = 25000
    resume: Annotated[
        bool, writing("Continue from the checkpoint with its options, or start if there is none.", "--resume")
    ] = False
    force: Annotated[bool, writing("Overwrite outputs that exist.", "--force")] = False
    device: Device = None

    def deadline(self) -> float:
        """Return when, by ``time.monotonic``, a command that starts now is to stop."""
        if self.max_hours is not None and not self.max_hours > 0:
            raise InputError(f"--max-hours is {self.max_hours:g}; give a number above 0, such as 23.5")
        return monotonic() + 3600 * (self.max_hours or math.inf)

    @cached_property
    def flags(self) -> dict[str, Any]:
        """The run's length and the protocol's options that were given, except those that shape the system."""
        names = {"steps", *(each.name for each in fields(self.PROTOCOL))} - {"constraints", "define"}
        # An option that was left out is None, or False if it is a flag.
        values = {name: getattr(self, name, None) for name in sorted(names)}
        given = {name: value for name, value in values.items() if value is not None and value is not False}
        if self.time is not None:
            if "steps" in given:
                raise InputError("--steps and --time both give the run's length; keep one")
            given["time"] = picoseconds(self.time, "--time")
        if "temperature" in given:
            given["temperature"] = Ramp.parse(given["temperature"], "--temperature")
        if (text := self.pressure) is not None:
            given["pressure"] = None if is_none(text) else numbers_in(text, "--pressure", float, (1,))[0]
        if "parameter" in given:
            given["parameter"] = parse_parameters(given["parameter"])
        return given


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
            "Run this many independent copies at once. Each one's files have its number, as in run_0.xtc. "
            "Under mpiexec, the ranks share them.",
            min=1,
            max=MOST_REPLICAS,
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
    output_selection: Annotated[
        str | None, writing("Write only these atoms to the trajectory and its .pdb.", metavar="SELECTION")
    ] = None
    velocities: Annotated[bool, writing("Add velocities to a .trr or .nc file.", "--velocities")] = False
    pressure_tensor: Annotated[
        bool, writing("Add the pressure tensor and the box's lengths to the log.", "--pressure-tensor")
    ] = False
    output_interval: Annotated[
        int | None, writing("Steps between frames. Default: 5000, or a tenth of a shorter run.", min=1)
    ] = None
    log_interval: Annotated[
        int | None, writing("Steps between rows. Default: 500, or a fiftieth of a shorter run.", min=1)
    ] = None
    plot: Annotated[Path | None, writing("Draw the log in this .png, .pdf or .svg file.")] = None
