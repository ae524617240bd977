"""nbocl prepare."""

from pathlib import Path
from typing import Annotated

import typer

import nbocl

from .messages import printing
from .options import Device
from .values import number_or_none


def prepare(
    structures: Annotated[
        list[Path],
        typer.Argument(help="A PDB or mmCIF file, or several to put together.", show_default=False),
    ],
    forcefield: Annotated[
        list[str],
        typer.Option(help="Force-field XML, with one for water. Repeatable.", metavar="XML"),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The OpenMM System: an .xml file. Beside it goes a .pdb."),
    ],
    padding: Annotated[
        str, typer.Option(help="From the solute to the box's faces, or 'none' for a vacuum.", metavar="NM")
    ] = "1.0",
    salt: Annotated[float, typer.Option(help="In mol/L, beyond the ions that neutralise.")] = 0.15,
    ph: Annotated[float, typer.Option(help="Decides which groups get a hydrogen.")] = 7.0,
    remove: Annotated[
        str | None, typer.Option(help="Leave out these atoms, as in 'resname GOL SO4'.", metavar="SELECTION")
    ] = None,
    standardize: Annotated[
        list[str] | None,
        typer.Option(
            help="Turn modified residues of this name into their parent. Repeatable.", metavar="NAME"
        ),
    ] = None,
    cut_gaps: Annotated[
        bool, typer.Option("--cut-gaps", help="End a chain at each gap, in place of building a loop.")
    ] = False,
    shape: Annotated[
        str, typer.Option(help="dodecahedron, octahedron or cube.", metavar="NAME")
    ] = "dodecahedron",
    cation: Annotated[str, typer.Option(help="Na+, K+, Li+, Rb+ or Cs+.", metavar="ION")] = "Na+",
    anion: Annotated[str, typer.Option(help="Cl-, Br-, F- or I-.", metavar="ION")] = "Cl-",
    constraints: Annotated[
        str, typer.Option(help="Rigid bonds: none, h-bonds or all-bonds.", metavar="BONDS")
    ] = "h-bonds",
    minimize: Annotated[bool, typer.Option(help="Relax the new atoms, with the solute held.")] = True,
    seed: Annotated[int, typer.Option(min=1, help="For the places of the new atoms and the ions.")] = 1,
    device: Device = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite outputs that exist.")] = False,
) -> None:
    """Add missing atoms, hydrogens, a box, water and ions to a structure, and give it a force field.

    It reports what it adds and removes. A residue without parameters is named, and stops it.

    Example: nbocl prepare 1ubq.pdb --forcefield amber14-all.xml --forcefield amber14/tip3p.xml -o system.xml
    """
    distance = number_or_none(padding, "--padding")
    with printing():
        nbocl.prepare(
            structures,
            forcefield,
            distance,
            salt,
            ph,
            output=output,
            remove=remove,
            standardize=standardize or [],
            cut_gaps=cut_gaps,
            shape=shape,
            cation=cation,
            anion=anion,
            constraints=constraints,
            minimize=minimize,
            seed=seed,
            device=device,
            force=force,
        )
