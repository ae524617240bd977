"""The options that ``nbocl run`` and ``nbocl free-energy`` share."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .options import Device, SystemOptions
from .setting_options import in_panel

dynamics = partial(in_panel, "Dynamics")
restraints = partial(in_panel, "Restraints")
writing = partial(in_panel, "Output")


@dataclass(kw_only=True)
class DynamicsOptions(SystemOptions):
    """The options that every command with dynamics has; None for one that was not given."""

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
    output_interval: Annotated[
        int | None, writing("Steps between frames. Default: 5000, or a tenth of a shorter run.", min=1)
    ] = None
    output_selection: Annotated[
        str | None, writing("Write only these atoms to the trajectory and its .pdb.", metavar="SELECTION")
    ] = None
    checkpoint_interval: Annotated[
        int | None, writing("Steps between checkpoints. Default: 25000.", min=1)
    ] = None
    resume: Annotated[
        bool, writing("Continue from the checkpoint with its options, or start if there is none.", "--resume")
    ] = False
    force: Annotated[bool, writing("Overwrite outputs that exist.", "--force")] = False
    device: Device = None
