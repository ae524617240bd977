"""A topology as columns with an entry for each atom, from which selections are computed.

A large system has few kinds of residue. So a test on names runs once for each atom of each kind, and its
answers are spread over the system by indexing.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model import Indices
from .residue_kinds import BACKBONE_BEADS, Template, in_mdtraj
from .residues import name_in_file

if TYPE_CHECKING:
    import mdtraj

Mask = NDArray[np.bool_]

BACKBONE = frozenset(("N", "CA", "C", "O"))
NOT_SIDECHAIN = BACKBONE | BACKBONE_BEADS | {"H", "HA"}


class TextColumn(NamedTuple):
    """A property such as the name: its distinct entries, each with all its spellings, and each atom's."""

    entries: list[tuple[str, ...]]
    rows: Indices

    def where(self, test: Callable[[str], object]) -> Mask:
        """Return which atoms pass a test under any of their spellings."""
        return np.array([any(map(test, spellings)) for spellings in self.entries], bool)[self.rows]

    def spellings(self) -> list[str]:
        return list(dict.fromkeys(spelling for entry in self.entries for spelling in entry))


def _text_column(entries: Iterable[tuple[str, ...]], rows: Indices) -> TextColumn:
    """Return the column in which each atom has the entry at its row, with equal entries merged."""
    distinct: dict[tuple[str, ...], int] = {}
    places = np.array([distinct.setdefault(entry, len(distinct)) for entry in entries], np.int64)
    return TextColumn(list(distinct), places[rows])


class AtomTable:
    """The columns of a topology. Each is built when it is first asked for."""

    def __init__(self, topology: "mdtraj.Topology") -> None:
        self.count: int = topology.n_atoms
        self._topology, self._residues = topology, list(topology.residues)
        sizes = [residue.n_atoms for residue in self._residues]
        self._residue_of_atom = np.repeat(np.arange(len(sizes)), sizes)
        self._columns: dict[str, TextColumn] = {}

    def numbers(self, field: str) -> NDArray:
        """Return the column of a numeric field of the selection language."""
        if field == "index":
            return np.arange(self.count)
        if field == "n_bonds":
            return np.bincount(self._bonds.ravel(), minlength=self.count)
        if field == "mass":
            masses = [each.mass if each else 0 for template in self._templates for each in template.elements]
            return np.array(masses, np.float64)[self._template_atom_of_atom]
        if field == "resid":
            return self._residue_of_atom
        values = [each.resSeq if field == "resSeq" else each.chain.index for each in self._residues]
        return np.array(values, np.int64)[self._residue_of_atom]

    def texts(self, field: str) -> TextColumn:
        """Return the column of a text field. "name in file" and "resname in file" have only that spelling."""
        if field not in self._columns:
            if field in ("chain", "segname"):
                values = (r.chain.chain_id if field == "chain" else r.segment_id for r in self._residues)
                column = _text_column(((value or "",) for value in values), self._residue_of_atom)
            else:
                entries = (entry for template in self._templates for entry in _entries(template, field))
                column = _text_column(entries, self._template_atom_of_atom)
            self._columns[field] = column
        return self._columns[field]

    @cached_property
    def water(self) -> Mask:
        return self._of_templates(lambda template: template.is_water)

    @cached_property
    def protein(self) -> Mask:
        """The twenty amino acids in all their forms, and the other residues that are part of a peptide."""
        known = self._of_templates(lambda template: template.amino_acid is not None)
        named = self._of_templates(lambda template: template.may_be_amino_acid)
        has_backbone = self._of_templates(lambda template: template.has_backbone)
        one, other = self._links.T
        elements = self.texts("element")
        is_carbon, is_nitrogen, is_bead = self._named({"C"}), self._named({"N"}), self._named(BACKBONE_BEADS)
        # The other end of a peptide bond may have any name, as in a cap or a chromophore.
        is_peptide_bond = has_backbone[one] & (
            (is_carbon[one] & (is_nitrogen | elements.where("N".__eq__))[other])
            | (is_nitrogen[one] & is_carbon[other])
            | (is_nitrogen[one] & known[one] & elements.where("C".__eq__)[other] & has_backbone[other])
            | (is_bead[one] & is_bead[other] & known[one])
        )
        # A ligand may be called UNK and calcium CAL, so such a name counts only with a bond to a peptide.
        is_attached = named[one] & (known | (named & has_backbone))[other]
        joined = [*self._links[is_peptide_bond].T, one[is_attached]]
        return known | self._whole_residues(np.concatenate(joined))

    @cached_property
    def nucleic(self) -> Mask:
        """The usual nucleotides, and the modified ones that a phosphodiester bond joins to a strand."""
        one, other = self._links.T
        is_ester = self._named({"O3'", "O3*"})[one] & self._named({"P"})[other]
        known = self._of_templates(lambda template: template.is_nucleotide)
        return known | self._whole_residues(self._links[is_ester].ravel())

    @cached_property
    def backbone(self) -> Mask:
        is_coarse = self._of_templates(lambda template: template.is_coarse)
        return self.protein & np.where(is_coarse, self._named(BACKBONE_BEADS), self._named(BACKBONE))

    @cached_property
    def sidechain(self) -> Mask:
        return self.protein & ~self._named(NOT_SIDECHAIN)

    def _named(self, names: Iterable[str]) -> Mask:
        return self.texts("name").where(set(names).__contains__)

    def _of_templates(self, test: Callable[[Template], bool]) -> Mask:
        """Return which atoms are in a residue that passes a test."""
        passes = np.array([test(template) for template in self._templates], bool)
        return passes[self._kinds[1]][self._residue_of_atom]

    def _whole_residues(self, atoms: Indices) -> Mask:
        return np.isin(self._residue_of_atom, self._residue_of_atom[atoms])

    @property
    def _templates(self) -> list[Template]:
        return self._kinds[0]

    @cached_property
    def _kinds(self) -> tuple[list[Template], Indices]:
        """The distinct residues, and which of them each residue is."""
        distinct: dict[tuple, int] = {}
        kinds = []
        for residue in self._residues:
            atoms = [(atom.name, name_in_file(atom), atom.element) for atom in residue.atoms]
            kinds.append(distinct.setdefault((residue.name, name_in_file(residue), *atoms), len(distinct)))
        templates = [
            Template(name, own, *(tuple(atom[column] for atom in atoms) for column in range(3)))
            for name, own, *atoms in distinct
        ]
        return templates, np.array(kinds, np.int64)

    @cached_property
    def _template_atom_of_atom(self) -> Indices:
        """Each atom's place among the atoms of all templates, taken one after another."""
        templates, kinds = self._kinds
        sizes = np.array([len(template.atoms) for template in templates], np.int64)
        shifts = (np.cumsum(sizes) - sizes)[kinds] - (np.cumsum(sizes[kinds]) - sizes[kinds])
        return np.arange(self.count) + shifts[self._residue_of_atom]

    @cached_property
    def _bonds(self) -> Indices:
        atoms = (atom.index for bond in self._topology.bonds for atom in bond)
        return np.fromiter(atoms, np.int64).reshape(-1, 2)

    @cached_property
    def _links(self) -> Indices:
        """The bonds between two residues, each in both directions."""
        first, second = self._residue_of_atom[self._bonds].T
        links = self._bonds[first != second]
        return np.vstack([links, links[:, ::-1]])


def _entries(template: Template, field: str) -> Iterable[tuple[str, ...]]:
    """Return the spellings of a field for each atom of a template. The file's own comes first."""
    residue, atoms = template.standard()
    if field == "name":
        return zip(template.atoms_in_file, template.atoms, atoms, strict=True)
    if field == "name in file":
        return zip(template.atoms_in_file, strict=True)
    if field == "element":
        return [(element.symbol if element else "",) for element in template.elements]
    of_residue = {
        "resname": (template.name_in_file, template.name, residue),
        "resname in file": (template.name_in_file,),
        "code": (in_mdtraj(residue).code or "",),
    }
    return [of_residue[field]] * len(atoms)
