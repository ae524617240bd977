"""Files that hold one set of coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..model import Floats, InputError, without_unit
from .amber.restart import parse_restart, read_netcdf_restart
from .cells import stated_box
from .charmm.crd import parse_crd
from .files import UNREADABLE, Kind, open_binary, open_text, read_text, reading
from .gro import read_gro_frame
from .pdb import openmm_topology, read_structure
from .residues import Numbering


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Positions in nm, and whatever came with them.

    Attributes:
        box: In nm.
        velocities: In nm/ps.
        numbering: The residue number and the chain of each atom.
        parameters: The global parameters of an OpenMM State, or those of a checkpoint's first replica.
        read_topology: Returns the OpenMM Topology of a PDB or mmCIF file. Only some systems need one.
    """

    positions: Floats
    box: Floats | None = None
    velocities: Floats | None = None
    numbering: Numbering | None = field(default=None, kw_only=True)
    parameters: dict[str, float] = field(default_factory=dict, kw_only=True)
    read_topology: Callable[[], Any] = field(default=lambda: None, kw_only=True)

    @property
    def topology(self) -> Any:
        return self.read_topology()


def read_coordinates(path: Path, kind: Kind) -> Coordinates:
    """Return the coordinates in a file, or the first of them if it has several."""
    with reading(path, kind):
        try:
            coordinates = _read(path, kind)
        except InputError as error:  # about a box, which does not know its file
            raise InputError(f"{path}: {error}") from error
    if len(coordinates.positions) == 0:
        raise InputError(f"cannot read {path} as {kind}: it holds no atoms; {UNREADABLE}")
    if not np.isfinite(coordinates.positions).all():
        atom = np.argwhere(~np.isfinite(coordinates.positions))[0, 0]
        raise InputError(f"{path} puts atom {atom} at {coordinates.positions[atom]}; give finite coordinates")
    return coordinates


def _read(path: Path, kind: Kind) -> Coordinates:
    if kind is Kind.NETCDF_RESTART:
        with open_binary(path) as raw:
            return Coordinates(*read_netcdf_restart(raw))
    if kind is Kind.INPCRD:
        return Coordinates(*parse_restart(read_text(path)))
    if kind is Kind.CRD:
        positions, numbering = parse_crd(read_text(path))
        return Coordinates(positions, numbering=numbering)
    readers = {Kind.PDB: _read_pdb, Kind.MMCIF: _read_mmcif, Kind.GRO: _read_gro, Kind.STATE: _read_state}
    return readers[kind](path)


def _read_pdb(path: Path) -> Coordinates:
    with open_text(path) as file:
        model = read_structure(file)

    def read_topology() -> Any:
        with reading(path, Kind.PDB), open_text(path) as file:
            return openmm_topology(model, [line for line in file if line.startswith("CONECT")])

    box = model.box(compact=True)
    return Coordinates(model.positions(), box, numbering=model.numbering(), read_topology=read_topology)


def _read_mmcif(path: Path) -> Coordinates:
    from openmm import app

    with open_text(path) as file:
        structure = app.PDBxFile(file)
    positions = without_unit(structure.getPositions(asNumpy=True), "positions", "nm")
    box = stated_box(structure.topology.getPeriodicBoxVectors())
    residues = [atom.residue for atom in structure.topology.atoms()]
    numbering = None
    if all(residue.id.removeprefix("-").isdigit() for residue in residues):
        numbers, insertions = [int(each.id) for each in residues], [each.insertionCode for each in residues]
        numbering = Numbering(numbers, insertions, [each.chain.id for each in residues], [""] * len(residues))
    return Coordinates(positions, box, numbering=numbering, read_topology=lambda: structure.topology)


def _read_gro(path: Path) -> Coordinates:
    with open_text(path) as file:
        frame = read_gro_frame(file)
    if frame is None:
        return Coordinates(np.zeros((0, 3)))
    return Coordinates(frame.positions, frame.box, frame.velocities, numbering=frame.numbering())


def _read_state(path: Path) -> Coordinates:
    import openmm

    text = read_text(path)
    if not text.rstrip().endswith("</State>"):  # OpenMM's parser does not notice
        raise ValueError("it is cut short, and does not end in </State>")
    state = openmm.XmlSerializer.deserialize(text)
    if not state.getDataTypes() & state.Positions:
        raise ValueError("it holds no positions; save it from getState(positions=True)")
    has_velocities = state.getDataTypes() & state.Velocities
    return Coordinates(
        without_unit(state.getPositions(asNumpy=True), "positions", "nm"),
        stated_box(state.getPeriodicBoxVectors(asNumpy=True)),
        without_unit(state.getVelocities(asNumpy=True), "velocities", "nm/ps") if has_velocities else None,
        parameters=dict(state.getParameters()) if state.getDataTypes() & state.Parameters else {},
    )
