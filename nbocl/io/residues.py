"""Names, elements, residue numbers and chains, as an mdtraj Topology."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..model.arrays import Floats, Indices

HEAVIEST_HYDROGEN = 4.6  # g/mol, after repartitioning
MOST_MASS_MOVED = 9.5  # g/mol, that repartitioning takes from a methyl carbon


@dataclass(frozen=True, eq=False)
class Numbering:
    """What a file says of the residue of each of its atoms, or of each of its residues.

    Attributes:
        numbers: The residue's number.
        insertions: Its insertion code, or "".
        chains: Its chain's name, or "".
        segments: Its segment's name, or "".
        names: The names of the residue and of the atom. Only a PDB file's are kept.
    """

    numbers: Sequence[int]
    insertions: Sequence[str]
    chains: Sequence[str]
    segments: Sequence[str]
    names: Sequence[tuple[str, str]] = ()


def unwrapped(numbers: Sequence[int], digits: int) -> list[int]:
    """Count on where a column of this many digits overflows, so that no water has a solute's number."""
    result, offset, before = [], 0, 0
    for number in numbers:
        if number < before:
            offset = offset + before + 1 - number if before == 10**digits - 1 and number in (0, 1) else 0
        result.append(number + offset)
        before = number
    return result


def atomic_number(symbol: str) -> int:
    """Return the number of the element with this symbol, in any case, or 0."""
    return next((number for number, each in _elements().items() if each.symbol.upper() == symbol.upper()), 0)


def atomic_numbers(names: Sequence[str], masses: Floats, bonds: Indices, stated: Indices) -> Indices:
    """Return each atom's element: the stated one if that is above 0, else by its name and mass in g/mol.

    A virtual site gets 0, and a particle that resembles no element −1.
    """
    is_bonded = np.bincount(bonds.ravel(), minlength=len(masses)) > 0
    numbers = np.where(masses > 0, stated, 0)
    for atom in np.flatnonzero((numbers <= 0) & (masses > 0)).tolist():
        numbers[atom] = _guess_element(names[atom], float(masses[atom]), bool(is_bonded[atom]))
    return numbers


@functools.lru_cache(maxsize=4096)
def _guess_element(name: str, mass: float, is_bonded: bool) -> int:
    letters = name.lstrip("0123456789").upper()
    misfits = {element: abs(element.mass - mass) for element in _elements().values()}
    named = [each for each in misfits if letters.startswith(each.symbol.upper())]
    # Repartitioning and united atoms change the masses of bonded atoms, so there the name goes first.
    named = [each for each in named if misfits[each] < (MOST_MASS_MOVED if is_bonded else 0.1)]
    if is_bonded and mass < HEAVIEST_HYDROGEN and not any(each.number > 2 for each in named):
        return 1
    best = min([each for each in named if each.number > 2] or misfits, key=misfits.__getitem__)
    return int(best.number) if best in named or misfits[best] < 1.5 else -1


@functools.cache
def _elements() -> dict[int, Any]:
    from mdtraj import element

    heavier = {number: element.Element.getByAtomicNumber(number) for number in range(2, 104)}
    return heavier | {1: element.hydrogen}


def named_topology(
    atom_names: Sequence[str],
    elements: Indices,
    residue_starts: Sequence[int],
    residue_names: Sequence[str],
    numbering: Numbering,
    bonds: Indices,
) -> Any:
    """Return a Topology under the PDB's standard names, such as HOH for WAT and HIS for HSD.

    Args:
        atom_names: As the file has them.
        elements: Atomic numbers.
        residue_starts: The first atom of each residue.
        residue_names: As the file has them.
        numbering: For each residue. A new chain starts where the chain's name or the segment's changes.
        bonds: M × 2 atoms.
    """
    import mdtraj

    topology, standard = mdtraj.Topology(), standard_names()
    topology.has_names_in_file = True
    kinds = [_elements().get(number, mdtraj.element.virtual) for number in elements.tolist()]
    ends, atoms, chain, last = [*residue_starts[1:], len(atom_names)], [], None, None
    for row, (start, end, name) in enumerate(zip(residue_starts, ends, residue_names, strict=True)):
        if (place := (numbering.chains[row], numbering.segments[row])) != last:
            chain, last = topology.add_chain(place[0] or place[1] or None), place
        residue_name, synonyms = standard.get(name, (name, {}))
        residue = topology.add_residue(residue_name, chain, int(numbering.numbers[row]), place[1])
        _remember(residue, name)
        for name, kind in zip(atom_names[start:end], kinds[start:end], strict=True):
            atoms.append(_remember(topology.add_atom(synonyms.get(name, name), kind, residue), name))
    for first, second in bonds.tolist():
        topology.add_bond(atoms[first], atoms[second])
    return topology


@functools.cache
def standard_names() -> dict[str, tuple[str, dict[str, str]]]:
    """Return the standard name of each known residue and of its atoms, as OpenMM gives them to PDB files."""
    table = ElementTree.fromstring((resources.files("openmm") / "app/data/pdbNames.xml").read_bytes())
    atoms = {}
    for residue in table:
        synonyms = {name: atom.attrib["name"] for atom in residue for name in atom.attrib.values()}
        atoms[residue.attrib["name"]] = synonyms
    standard: dict[str, tuple[str, dict[str, str]]] = {}
    for residue in table:
        name = residue.attrib["name"]
        synonyms = atoms.get(residue.get("type", ""), {}) | atoms.get("All", {}) | atoms[name]
        standard |= {other: (name, synonyms) for key, other in residue.attrib.items() if key != "type"}
    return standard


def renumbered(topology: Any, numbering: Numbering | None) -> Any:
    """Return a Topology with the residue numbers and chains that a coordinate file gives for each atom.

    The topology keeps its own if the file divides the atoms into other residues, and its numbers if the file
    only counts from 1 where the topology tells its residues apart too. The given one may be changed.
    """
    if topology is None or numbering is None:
        return topology
    if numbering.names and not hasattr(topology, "has_names_in_file"):
        _restore_names(topology, numbering.names)
    residues = list(topology.residues)
    starts = np.cumsum([0, *(residue.n_atoms for residue in residues)])[:-1].tolist()
    columns = numbering.numbers, numbering.insertions, numbering.chains, numbering.segments
    changes = np.any([column[1:] != column[:-1] for column in map(np.asarray, columns)], axis=0)
    if (np.flatnonzero(changes) + 1).tolist() != starts[1:]:
        return topology
    numbers, _, chains, segments = ([column[start] for start in starts] for column in columns)
    only_counts = numbers == list(range(1, len(numbers) + 1))
    if not only_counts or len({residue.resSeq for residue in residues}) < len(residues):
        for residue, number in zip(residues, numbers, strict=True):
            residue.resSeq = number
    for residue, segment in zip(residues, segments, strict=True):
        if not residue.segment_id.startswith(segment):  # a PDB file has room for four letters only
            residue.segment_id = segment
    places = [_place(residue, chain) for residue, chain in zip(residues, chains, strict=True)]
    is_same = all(place[0] == residue.chain.chain_id for place, residue in zip(places, residues, strict=True))
    return topology if is_same else _with_chains(topology, places)


def _restore_names(topology: Any, names: Sequence[tuple[str, str]]) -> None:
    """Note a PDB file's own names, such as HIE and OW, which OpenMM replaced as it made the topology."""
    topology.has_names_in_file, standard = True, standard_names()
    for atom, (residue_name, name) in zip(topology.atoms, names, strict=True):
        parent, synonyms = standard.get(residue_name, (residue_name, {}))
        if parent == atom.residue.name and synonyms.get(name, name) == atom.name:
            _remember(atom.residue, residue_name)
            _remember(atom, name)


def _place(residue: Any, chain: str) -> tuple[str | None, object]:
    """Return the name of a residue's chain, and what else tells that chain from its neighbour."""
    # A PDB file has room for one letter, which may be the start of a longer name.
    if residue.segment_id and residue.segment_id.startswith(chain):
        return residue.segment_id, residue.segment_id
    if (residue.chain.chain_id or "").startswith(chain):
        return residue.chain.chain_id, residue.chain.index
    return chain, residue.segment_id


def _with_chains(topology: Any, places: list[tuple[str | None, object]]) -> Any:
    copy, atoms, chain, last = type(topology)(), [], None, None
    if hasattr(topology, "has_names_in_file"):
        copy.has_names_in_file = True
    for old, place in zip(topology.residues, places, strict=True):
        if place != last:
            chain, last = copy.add_chain(place[0]), place
        residue = copy.add_residue(old.name, chain, old.resSeq, old.segment_id)
        _remember(residue, name_in_file(old))
        for atom in old.atoms:
            atoms.append(_remember(copy.add_atom(atom.name, atom.element, residue), name_in_file(atom)))
    for bond in topology.bonds:
        copy.add_bond(atoms[bond[0].index], atoms[bond[1].index], bond.type, bond.order)
    return copy


def name_in_file(member: Any) -> str:
    """Return what the topology's file calls an atom or a residue, such as OW where the standard name is O."""
    return getattr(member, "name_in_file", member.name)


def _remember(member: Any, own_name: str) -> Any:
    """Note what the file calls an atom or a residue, for selections and written files, and return it."""
    if own_name != member.name:
        member.name_in_file = own_name
    return member
