"""One state of a system, written as a gro, Amber restart, PDB or OpenMM State file."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..model import Floats, Indices, InputError, System
from ..model.box import lower_triangular
from .outputs import replacing
from .units import AMBER_TIMES_PER_PS

ANGSTROMS_PER_NM = 10.0
PLACEHOLDER_BOX = 2.0  # nm; what OpenMM gives a system that has none
AMINO_ACIDS = "ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL"
STANDARD_RESIDUES = {*AMINO_ACIDS.split(), "A", "C", "G", "U", "DA", "DC", "DG", "DT", "HOH"}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """N × 3 positions in nm, with the box, the velocities in nm/ps and the time in ps."""

    positions: Floats
    box: Floats | None
    velocities: Floats | None = None
    time: float = 0.0

    def upright(self) -> "Snapshot":
        """Rotate it so that its first box vector lies along x and its second in xy, as readers assume."""
        box = self.box
        if box is None or (not np.triu(box, 1).any() and (box.diagonal() > 0).all()):
            return self
        box = box * np.sign(np.linalg.det(box))  # the same lattice, so that no molecule is mirrored
        rotated = lower_triangular(box)
        rotation = np.linalg.solve(box, rotated)
        velocities = None if self.velocities is None else self.velocities @ rotation
        return Snapshot(self.positions @ rotation, rotated, velocities, self.time)

    def selected(self, atoms: Indices | None) -> "Snapshot":
        """Keep only these atoms, or all for ``None``."""
        if atoms is None:
            return self
        velocities = None if self.velocities is None else self.velocities[atoms]
        return replace(self, positions=self.positions[atoms], velocities=velocities)


def lengths_and_angles(box: Floats) -> tuple[Floats, Floats]:
    """Return the lengths of a box's vectors, and α, β and γ in degrees."""
    lengths = np.linalg.norm(box, axis=1)
    cosines = box @ box.T / np.outer(lengths, lengths)
    return lengths, np.degrees(np.arccos(cosines[[1, 0, 0], [2, 2, 1]]))


def check_structure_name(path: Path) -> None:
    """Stop, before any work is done, at a name that :func:`write_structure` has no format for."""
    if path.suffix.lower() not in (".gro", ".rst7", ".pdb", ".xml"):
        raise InputError(f"cannot write a state named {path}; end its name in .gro, .rst7, .pdb or .xml")


def write_structure(path: Path, system: System, state: Snapshot) -> None:
    """Write a state of all atoms in the format that the name asks for, with a box that other engines take."""
    check_structure_name(path)
    state = state.upright()
    state = replace(state, box=None if state.box is None else _least_skewed(state.box))
    lines = {".gro": _gro, ".rst7": _amber_restart, ".pdb": _pdb, ".xml": _openmm_state}[path.suffix.lower()]
    _write_lines(path, lines(system, state))


def write_pdb(path: Path, system: System, state: Snapshot, atoms: Indices | None, remark: str) -> None:
    """Write these atoms, or all for ``None``, as a trajectory's frames hold them."""
    _write_lines(path, _pdb(system, state.upright(), atoms, remark))


def _write_lines(path: Path, lines: Iterator[str]) -> None:
    with replacing(path) as file:
        try:
            # These formats count columns in bytes.
            file.writelines(f"{line}\n".encode("ascii", "replace") for line in lines)
        except OverflowError as error:
            raise InputError(
                f"{path} has no room for the number {error}; write a .xml file instead"
            ) from None


def _least_skewed(box: Floats) -> Floats:
    """Return the same lattice with no element below the diagonal over half its column's diagonal one."""
    box = box.copy()
    for row, column in ((2, 1), (2, 0), (1, 0)):
        ratio = box[row, column] / box[column, column]
        if abs(ratio) > 0.5 + 1e-6:  # a dodecahedron has exactly a half, and keeps its form
            box[row] -= round(ratio) * box[column]
    return box


def _columns(values: Any, width: int, decimals: int) -> str:
    """Return numbers in fixed columns. One that is too long for its column loses decimals."""
    cells = [f"{value:{width}.{decimals}f}" for value in values]
    for cell in cells:
        if cell.index(".") >= width:
            raise OverflowError(cell)
    return "".join(cell[:width] for cell in cells)


def _names_in_file(atom: Any) -> tuple[str, str]:
    """Return the names of an atom's residue and of the atom, as its topology file has them.

    grompp wants those, such as SOL and OW, where selections have the PDB's standard ones.
    """
    residue = atom.residue
    return getattr(residue, "name_in_file", residue.name), getattr(atom, "name_in_file", atom.name)


def _gro(system: System, state: Snapshot) -> Iterator[str]:
    yield f"Written by nbocl, t= {state.time:.5f}"
    yield f"{len(state.positions):5d}"
    # The usual three decimals show in bond energies. Readers take the columns' width from the decimal points,
    # but OpenMM's first looks for numbers in the usual columns, and finds them only at twice the width.
    for atom in _topology(system).atoms:
        residue, index = atom.residue, atom.index
        residue_name, name = _names_in_file(atom)
        number = residue.resSeq if -10_000 < residue.resSeq < 0 else residue.resSeq % 100_000
        names = f"{number:5d}{residue_name:<5.5}{name:>5.5}{(index + 1) % 100_000:5d}"
        motion = "" if state.velocities is None else _columns(state.velocities[index].tolist(), 16, 12)
        yield names + _columns(state.positions[index].tolist(), 16, 11) + motion
    box = np.zeros((3, 3)) if state.box is None else state.box
    skew = box[~np.eye(3, dtype=bool)]
    yield "".join(f" {value:15.11f}" for value in [*box.diagonal(), *(skew if skew.any() else [])])


def _amber_restart(system: System, state: Snapshot) -> Iterator[str]:
    yield "Written by nbocl"
    yield f"{len(state.positions):5d}{state.time:15.7e}"
    blocks = [state.positions * ANGSTROMS_PER_NM]
    if state.velocities is not None:
        blocks.append(state.velocities * ANGSTROMS_PER_NM / AMBER_TIMES_PER_PS)
    if state.box is not None:
        blocks.append(np.array(lengths_and_angles(state.box * ANGSTROMS_PER_NM)))
    for block in blocks:
        numbers = block.ravel().tolist()
        yield from (_columns(numbers[start : start + 6], 12, 7) for start in range(0, len(numbers), 6))


def _openmm_state(system: System, state: Snapshot) -> Iterator[str]:
    def vectors(tag: str, names: Any, rows: Floats) -> Iterator[str]:
        yield f"\t<{tag}>"
        for name, (x, y, z) in zip(names, rows.tolist(), strict=True):
            yield f'\t\t<{name} x="{x!r}" y="{y!r}" z="{z!r}"/>'
        yield f"\t</{tag}>"

    atoms = len(state.positions)
    yield '<?xml version="1.0" ?>'
    yield f'<State time="{float(state.time)!r}" type="State" version="1">'
    yield from vectors(
        "PeriodicBoxVectors", "ABC", PLACEHOLDER_BOX * np.eye(3) if state.box is None else state.box
    )
    yield from vectors("Positions", ["Position"] * atoms, state.positions)
    if state.velocities is not None:
        yield from vectors("Velocities", ["Velocity"] * atoms, state.velocities)
    yield "</State>"


def _pdb(
    system: System, state: Snapshot, chosen: Indices | None = None, remark: str = "Written by nbocl"
) -> Iterator[str]:
    yield f"REMARK   1 {remark}"
    if state.box is not None:
        lengths, angles = lengths_and_angles(state.box * ANGSTROMS_PER_NM)
        yield f"CRYST1{_columns(lengths, 9, 3)}{_columns(angles, 7, 2)} P 1           1"
    topology = _topology(system)
    atoms = list(topology.atoms if chosen is None else map(topology.atom, chosen))
    serials = {atom.index: _serial(number) for number, atom in enumerate(atoms, start=1)}
    for atom, following in zip(atoms, [*atoms[1:], None], strict=True):
        residue, chain = atom.residue, atom.residue.chain
        symbol = atom.element.symbol.upper() if atom.element and atom.element.atomic_number else "EP"
        residue_name, name = _names_in_file(atom)
        if len(name) < 4 and (len(symbol) == 1 or symbol == "EP"):
            name = " " + name
        letter = (chain.chain_id or chr(ord("A") + chain.index % 26))[0]
        number = residue.resSeq if -1000 < residue.resSeq < 0 else residue.resSeq % 10_000
        place = _columns((state.positions[atom.index] * ANGSTROMS_PER_NM).tolist(), 8, 3)
        yield (
            f"ATOM  {serials[atom.index]} {name:<4.4} {residue_name:>3}"[:21].ljust(21)
            + f"{letter}{number:4d}    {place}  1.00  0.00      {residue.segment_id or '':<4.4}{symbol:>2}"
        )
        if following is None or following.residue.chain is not chain:
            yield "TER"
    yield from _connections(topology, serials)
    yield "END"


def _serial(number: int) -> str:
    """Return an atom's five columns. Past 99,999 they go on from A0000 in hexadecimal, as OpenMM's do."""
    return f"{number:5d}" if number < 100_000 else f"{(number - 100_000 + 0xA0000) % 0x100000:5X}"


def _connections(topology: Any, serials: dict[int, str]) -> Iterator[str]:
    """List the bonds that a reader would not know from the residues' names."""
    partners = defaultdict(list)
    for one, other in topology.bonds:
        is_known = {one.residue.name, other.residue.name} <= STANDARD_RESIDUES and (one.name, other.name) != (
            "SG",
            "SG",
        )
        if not is_known and one.index in serials and other.index in serials:
            partners[one.index].append(serials[other.index])
            partners[other.index].append(serials[one.index])
    for index, bonded in sorted(partners.items()):
        yield from ("CONECT" + serials[index] + "".join(bonded[n : n + 4]) for n in range(0, len(bonded), 4))


def _topology(system: System) -> Any:
    """Return the system's names or, if it has none, name each atom after the element nearest in mass."""
    if system.topology is not None:
        return system.topology
    import mdtraj

    elements = {mass: mdtraj.element.Element.getByMass(mass) for mass in set(system.masses.tolist()) - {0}}
    topology = mdtraj.Topology()
    chain = topology.add_chain()
    for number, mass in enumerate(system.masses, start=1):
        element = elements.get(mass, mdtraj.element.virtual)
        topology.add_atom(element.symbol, element, topology.add_residue("UNK", chain, number))
    return topology
