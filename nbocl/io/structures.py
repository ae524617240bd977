"""One state of a system, written as a gro, Amber restart, PDB or OpenMM State file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np

from ..model import Floats, Indices, InputError, System
from ..model.box import lower_triangular
from .cells import OPENMM_DEFAULT_BOX, least_skewed
from .outputs import replacing
from .residue_kinds import VARIANTS
from .residues import name_in_file
from .units import AMBER_TIMES_PER_PS

STRUCTURE_FORMATS = (".gro", ".rst7", ".pdb", ".xml")
ANGSTROMS_PER_NM = 10.0
# Dodecahedra and octahedra lean by exactly a half. Rounding must not turn them into another form of the same
# lattice, since GROMACS and Amber know them by their usual vectors and angles.
SKEW_SLACK = 1e-5
STANDARD_RESIDUES = {*VARIANTS, "A", "C", "G", "U", "DA", "DC", "DG", "DT", "HOH"}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """N × 3 positions in nm, with the box, the velocities in nm/ps, the time in ps and named parameters."""

    positions: Floats
    box: Floats | None
    velocities: Floats | None = None
    time: float = 0.0
    parameters: Mapping[str, float] = field(default_factory=dict)

    def upright(self) -> "Snapshot":
        """Rotate it so that its first box vector lies along x and its second in xy, as readers assume."""
        box = self.box
        if box is None or (not np.triu(box, 1).any() and (box.diagonal() > 0).all()):
            return self
        box = box * np.sign(np.linalg.det(box))  # the same lattice, so that no molecule is mirrored
        rotated = lower_triangular(box)
        rotation = np.linalg.solve(box, rotated)
        velocities = None if self.velocities is None else self.velocities @ rotation
        return replace(self, positions=self.positions @ rotation, box=rotated, velocities=velocities)


def lengths_and_angles(box: Floats) -> tuple[Floats, Floats]:
    """Return the lengths of a box's vectors, and α, β and γ in degrees."""
    lengths = np.linalg.norm(box, axis=1)
    cosines = box @ box.T / np.outer(lengths, lengths)
    return lengths, np.degrees(np.arccos(cosines[[1, 0, 0], [2, 2, 1]]))


def check_structure_name(path: Path) -> None:
    """Stop, before any work is done, at a name that :func:`write_structure` has no format for."""
    if path.suffix.lower() not in STRUCTURE_FORMATS:
        raise InputError(f"cannot write a state named {path}; end its name in .gro, .rst7, .pdb or .xml")


def write_structure(path: Path, system: System, state: Snapshot) -> None:
    """Write a state of all atoms in the format that the name asks for, with a box that other engines take."""
    check_structure_name(path)
    state = state.upright()
    state = replace(state, box=None if state.box is None else least_skewed(state.box, SKEW_SLACK))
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


def _columns(values: Any, width: int, decimals: int, may_shorten: bool = True) -> str:
    """Return numbers in fixed columns. One that is too long for its column loses decimals, if it may."""
    cells = [f"{value:{width}.{decimals}f}" for value in values]
    for cell in cells:
        if cell.index(".") >= width or (len(cell) > width and not may_shorten):
            raise OverflowError(cell)
    return "".join(cell[:width] for cell in cells)


def _gro(system: System, state: Snapshot) -> Iterator[str]:
    yield f"Written by nbocl, t= {state.time:.5f}"
    yield f"{len(state.positions):5d}"
    # The columns are GROMACS's usual ones. ASE knows no others, and the other readers take their width from
    # the positions' decimal points, which therefore must not move.
    for atom in _topology(system).atoms:
        residue, index = atom.residue, atom.index
        residue_name, name = name_in_file(residue), name_in_file(atom)  # grompp wants SOL and OW
        number = residue.resSeq if -10_000 < residue.resSeq < 0 else residue.resSeq % 100_000
        names = f"{number:5d}{residue_name:<5.5}{name:>5.5}{(index + 1) % 100_000:5d}"
        motion = "" if state.velocities is None else _columns(state.velocities[index].tolist(), 8, 4)
        yield names + _columns(state.positions[index].tolist(), 8, 3, may_shorten=False) + motion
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
    box = OPENMM_DEFAULT_BOX if state.box is None else least_skewed(state.box)
    yield from vectors("PeriodicBoxVectors", "ABC", box)
    # OpenMM refuses a State with a parameter that its System lacks, such as that of nbocl's restraints.
    if values := {name: state.parameters.get(name, own) for name, own in system._state_parameters.items()}:
        attributes = " ".join(f'{name}="{float(value)!r}"' for name, value in values.items())
        yield f"\t<Parameters {attributes}/>"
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
    for chain, members in groupby(atoms, lambda atom: atom.residue.chain):
        letter, before, repeats = (chain.chain_id or chr(ord("A") + chain.index % 26))[0], None, 0
        for residue, own in groupby(members, lambda atom: atom.residue):
            number = residue.resSeq if -1000 < residue.resSeq < 0 else residue.resSeq % 10_000
            # Readers would merge neighbours that have one number, such as 52 and 52A of an antibody.
            before, repeats = number, repeats + 1 if number == before else 0
            insertion = ascii_uppercase[(repeats - 1) % 26] if repeats else " "
            label = f"{name_in_file(residue):>3}"[:4].ljust(4) + f"{letter}{number:4d}{insertion}"
            for atom, name in _with_distinct_names(list(own)):
                symbol = _element_column(atom, name)
                padded = f" {name}" if len(name) < 4 and (len(symbol) == 1 or symbol == "EP") else name
                place = _columns((state.positions[atom.index] * ANGSTROMS_PER_NM).tolist(), 8, 3)
                yield (
                    f"ATOM  {serials[atom.index]} {padded:<4} {label}   {place}  1.00  0.00      "
                    f"{residue.segment_id or '':<4.4}{symbol:>2}"
                )
        yield "TER"
    yield from _connections(topology, serials)
    yield "END"


def _with_distinct_names(atoms: list[Any]) -> Iterator[tuple[Any, str]]:
    """Yield a residue's atoms with their names. OpenMM drops a repeated name, so that gets a number."""
    names = [name_in_file(atom)[:4] for atom in atoms]
    seen, used, numbers = set(), set(names), count(2)
    for atom, name in zip(atoms, names, strict=True):
        if name in seen:
            suffixes = (np.base_repr(number, 36) for number in numbers)  # four digits would be too few
            spare = (name[: max(0, 4 - len(suffix))] + suffix for suffix in suffixes)
            name = next(each for each in spare if each not in used)
            used.add(name)
        seen.add(name)
        yield atom, name[:4]


def _element_column(atom: Any, name: str) -> str:
    """Return an atom's element, or for a virtual site a mark that both OpenMM and ASE get past.

    OpenMM's mark is EP and ASE's is X, and each goes by the atom's name when it meets the other's. ASE fails
    if that name begins with no element, which is just when OpenMM rightly finds none.
    """
    if atom.element and atom.element.atomic_number:
        return atom.element.symbol.upper()
    return "EP" if name.upper().startswith((*"BCFHIKNOPSUVWY", "LI", "MG", "ZN")) else "X"


def _serial(number: int) -> str:
    """Return an atom's five columns. Past 99,999 they go on from A0000 in hexadecimal, as OpenMM's do."""
    return f"{number:5d}" if number < 100_000 else f"{(number - 100_000 + 0xA0000) % 0x100000:5X}"


def _connections(topology: Any, serials: dict[int, str]) -> Iterator[str]:
    """List the bonds that a reader would not know from the residues' names."""
    partners = defaultdict(list)
    for one, other in topology.bonds:
        is_disulfide = one.name == other.name == "SG"
        is_known = {one.residue.name, other.residue.name} <= STANDARD_RESIDUES and not is_disulfide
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
