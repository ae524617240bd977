"""The options that every command with dynamics has. None stands for one that was not given."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..setting_options import in_panel

dynamics = partial(in_panel, "Dynamics")
restraints = partial(in_panel, "Restraints")
writing = partial(in_panel, "Output")

Files = Annotated[
    list[Path],
    typer.Argument(
        help="In any order: a prmtop, a top, a psf with its parameter files, or an OpenMM System, and "
        "coordinates; or a PDB or mmCIF file with --forcefield. Also the .chk of an earlier run to start "
        "from, an .mdp with defaults for the options, and an .ndx with groups to select.",
        show_default=False,
    ),
]
Dt = Annotated[float | None, dynamics("The time step in ps. Default: 0.002.")]
Thermostat = Annotated[str | None, dynamics("langevin (the default) or v-rescale.", metavar="NAME")]
Pressure = Annotated[
    str | None,
    dynamics("In bar, or 'none' for constant volume. Default: the files', or none.", metavar="BAR"),
]
Barostat = Annotated[
    str | None,
    dynamics("isotropic (the default), semi-isotropic for a membrane in xy, or anisotropic.", metavar="NAME"),
]
SurfaceTension = Annotated[
    float | None, dynamics("In bar nm, of all surfaces together, with --barostat semi-isotropic.")
]
Friction = Annotated[
    float | None, dynamics("The Langevin friction, or v-rescale's 1/τ, in 1/ps. Default: 1.")
]
HydrogenMass = Annotated[
    float | None, dynamics("In g/mol, taken from the bonded atoms; 3 allows --dt 0.004.")
]
DriftTolerance = Annotated[
    float | None,
    dynamics("Drift from missed pairs, in kJ/mol/ps per atom; GROMACS's is 0.005. Default: none."),
]
Seed = Annotated[int | None, dynamics("The random seed. Default: a random one.", min=0)]
Restrain = Annotated[
    str | None,
    restraints("Hold these atoms near their reference: a selection or an index group.", metavar="SELECTION"),
]
RestraintK = Annotated[float | None, restraints("In kJ/mol/nm². Default: 1000.")]
CheckpointInterval = Annotated[int, writing("Steps between checkpoints. Default: 25000.", min=1)]
Resume = Annotated[
    bool, writing("Continue from the checkpoint with its options, or start if there is none.", "--resume")
]
Force = Annotated[bool, writing("Overwrite outputs that exist.", "--force")]
