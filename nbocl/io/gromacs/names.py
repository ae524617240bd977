"""The names, elements, residues and bonds of a topology, as mdtraj holds them."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from string import ascii_letters
from typing import Any, NamedTuple
from xml.etree import ElementTree

from .blocks import Block
from .functions import SETTLE
from .molecule_type import Atom, MoleculeType

MASS_TOLERANCE = 0.1  # g/mol


class _Residue(NamedTuple):
    number: int
    name: str
    name_in_file: str
    atoms: list[tuple[str, str, Any]]  # the standard name, the file's, and the element


def named_topology(blocks: Sequence[Block]) -> Any:
    """Return an mdtraj Topology with a chain for each molecule.

    Names are the PDB's standard ones, on which selections such as ``water`` and ``backbone`` rest. An atom or
    residue that the file calls otherwise has the attribute ``name_in_file``. Residues keep their numbers, but
    molecules of one residue, such as the solvent, are numbered on from the highest number before them.
    """
    import mdtraj

    topology, highest, described = mdtraj.Topology(), 0, cache(_described)
    for molecule, copies, _ in blocks:
        residues, bonds = described(molecule)
        for _ in range(copies):
            chain, atoms = topology.add_chain(str(topology.n_chains + 1)), []
            for number, name, name_in_file, members in residues:
                if len(residues) == 1 and topology.n_residues:
                    number = max(number, highest + 1)
                residue, highest = topology.add_residue(name, chain, number), max(highest, number)
                if name_in_file != name:
                    residue.name_in_file = name_in_file
                for name, name_in_file, element in members:
                    atoms.append(topology.add_atom(name, element, residue))
                    if name_in_file != name:
                        atoms[-1].name_in_file = name_in_file
            for first, second in bonds:
                topology.add_bond(atoms[first], atoms[second])
    return topology


def _described(molecule: MoleculeType) -> tuple[list[_Residue], list[tuple[int, ...]]]:
    residues = []
    for (number, written), atoms in groupby(molecule.atoms, lambda a: (a.residue_number, a.residue_name)):
        name, standard = _standard_names().get(written, (written, {}))
        members = [(standard.get(atom.name, atom.name), atom.name, _element(atom)) for atom in atoms]
        residues.append(_Residue(int(number.rstrip(ascii_letters)), name, written, members))
    waters = [[water.atoms[0], water.atoms[0] + n] for water in molecule.interactions[SETTLE] for n in (1, 2)]
    return residues, sorted({tuple(sorted(pair)) for pair in molecule.chemical_bonds().tolist() + waters})


@cache
def _standard_names() -> dict[str, tuple[str, dict[str, str]]]:
    """Return each known residue's standard name and its atoms', from the table that OpenMM's readers use."""
    package = find_spec("openmm")
    assert package is not None and package.origin is not None
    table = ElementTree.parse(Path(package.origin).with_name("app") / "data" / "pdbNames.xml").getroot()
    atoms = {
        residue.attrib["name"]: {
            other: atom.attrib["name"] for atom in residue for other in atom.attrib.values()
        }
        for residue in table
    }
    return {
        other: (
            residue.attrib["name"],
            atoms.get(residue.get("type", ""), {}) | atoms[residue.attrib["name"]],
        )
        for residue in table
        for key, other in residue.attrib.items()
        if key != "type"
    }


def _element(atom: Atom) -> Any:
    return _guess_element(atom.type.atomic_number, atom.name.lstrip("0123456789")[:2].title(), atom.mass)


@cache
def _guess_element(atomic_number: int | None, letters: str, mass: float) -> Any:
    """Take the atomic number, or else the start of the name: two letters if they fit the mass, as in Cl."""
    from mdtraj.core.element import Element, get_by_symbol, virtual

    def named(symbol: str) -> Any:
        try:
            return get_by_symbol(symbol)
        except KeyError:
            return virtual

    if atomic_number and 0 < atomic_number <= 116:
        return Element.getByAtomicNumber(atomic_number)
    if mass == 0:
        return virtual
    if abs(named(letters).mass - mass) < MASS_TOLERANCE:
        return named(letters)
    # An atomic number of 0 may mean a bead or a dummy mass, which is no element.
    fits = atomic_number is None or abs(named(letters[:1]).mass - mass) < MASS_TOLERANCE
    return named(letters[:1]) if fits else virtual
