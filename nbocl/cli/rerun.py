"""nbocl rerun."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import nbocl

from .messages import printing
from .options import Device, Memory, SystemOptions, expand_options
from .setting_options import in_panel


def _grouping(text: str, metavar: str) -> Any:
    return in_panel("Energies between groups", text, metavar=metavar)


@expand_options
def rerun(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="In any order: a prmtop, a top, a psf with its parameter files, an OpenMM System, or a PDB "
            "or mmCIF file with --forcefield; and coordinates, unless there is a trajectory. An mdp and "
            "ndx files may be among them.",
            show_default=False,
        ),
    ],
    options: SystemOptions,
    trajectory: Annotated[
        Path | None, typer.Option("--trajectory", "-t", help="XTC, TRR, DCD, NetCDF or any mdtraj format.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The CSV file to write. Default: standard output.")
    ] = None,
    forces: Annotated[
        Path | None, typer.Option(help="Also write the forces, as a .npy array of frames x atoms x 3.")
    ] = None,
    virial: Annotated[bool, typer.Option("--virial", help="Add the nine elements of the virial.")] = False,
    bonded: Annotated[
        bool, typer.Option("--bonded", help="Add the bonded terms, so that total is the potential energy.")
    ] = False,
    stride: Annotated[int, typer.Option(min=1, help="Score every Nth frame.")] = 1,
    group: Annotated[
        list[str] | None,
        _grouping("As in 'ligand=resname LIG', or the name of an index group. Repeatable.", "NAME=SELECTION"),
    ] = None,
    by_residue: Annotated[
        str | None, _grouping("A group for each residue of the selection, by default protein.", "[SELECTION]")
    ] = None,
    mesh: Annotated[
        list[str] | None,
        _grouping("Include PME's reciprocal part for a group; each costs a solve. Repeatable.", "NAME|all"),
    ] = None,
    group_frames: Annotated[
        str | None, _grouping("How to write each frame's energies. Default: csv.", "csv|npy|none")
    ] = None,
    plot: Annotated[
        Path | None,
        _grouping("Draw a heat map and a time series, or --against's bars: .png, .pdf or .svg.", "FILE"),
    ] = None,
    device: Device = None,
    memory: Memory = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite outputs that exist.")] = False,
    against: Annotated[
        str | None,
        _grouping(
            "Write only this group's energies with each of the others. A name or a selection.", "GROUP"
        ),
    ] = None,
) -> None:
    """Compute the nonbonded energy of each frame of a trajectory, or of one set of coordinates.

    Writes a row a frame: its number, time (ps), each term and their total (kJ/mol), and a status.
    With groups, tables of the energies between them are written beside it.
    Under mpiexec the ranks share out the frames.

    Example: nbocl rerun system.prmtop -t run.nc -o energies.csv
    """
    with printing(keeps_output_free=output is None):
        nbocl.rerun(
            files,
            trajectory,
            output=output or sys.stdout,
            forces=forces,
            virial=virial,
            bonded=bonded,
            stride=stride,
            group=group or [],
            by_residue=by_residue,
            against=against,
            mesh=mesh or [],
            group_frames=group_frames,
            plot=plot,
            force=force,
            keep_table=False,
            device=device,
            memory=memory,
            comm="launched",
            **options.keywords(),
        )


def with_default_selection(arguments: list[str]) -> list[str]:
    """Put ``protein`` after a bare ``--by-residue``, since a typer option cannot go without its value."""
    filled = []
    for word, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        has_suffix = Path(following).suffix and " " not in following
        filled.append(word)
        if word == "--by-residue" and (following.startswith("-") or has_suffix or os.path.isfile(following)):
            filled.append("protein")
    return filled
