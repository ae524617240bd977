"""Which residues are amino acids, nucleotides or water, under the names that any force field gives them."""

import functools
import re
from collections import Counter
from typing import Any, NamedTuple

from .residues import standard_names

# The protonation states and disulfide forms in the force fields of Amber, CHARMM, GROMOS, OPLS and Martini.
VARIANTS = {
    "ARG": "ARGN ARN AR0 ARG0 RN1 RN2 RN3",
    "ASN": "ASN1",
    "ASP": "ASH ASPH ASPP ASP0 ASP1 AS4",
    "CYS": "CYX CYM CYN CYSH CYS1 CYS2 CYSD CYSM",
    "GLU": "GLH GLUH GLUP GLU0 GL4",
    "HIS": "HID HIE HIP HIH HSD HSE HSP HSH HISA HISB HISD HISE HISH HISP HIS1 HIS2",
    "LYS": "LYN LYP LSN LYSH LYSN LYS0",
    "PHE": "PHEH PHEU",
    "TRP": "TRPH TRPU",
    "TYR": "TYM TYRH TYRU",
    **dict.fromkeys(("ALA", "GLN", "GLY", "ILE", "LEU", "MET", "PRO", "SER", "THR", "VAL"), ""),
}
AMINO_ACIDS = {
    end + name: parent
    for parent, others in VARIANTS.items()
    for name in (parent, *others.split())
    for end in ("", "N", "C")  # Amber's force fields mark the first and the last residue of a chain so
}
# Caps and rarer amino acids of the force fields. mdtraj has those of the PDB's chemical dictionary.
RARE_AMINO_ACIDS = re.compile(r"NH2|NHE|NAC|NMA|CT3|FOR|ABU|DALA|MELEU|MEVAL|PGLU|QLN|[NC](HYP|ORN|DAB)")
PEPTIDE_ATOMS = frozenset(("N", "CA", "C"))
BACKBONE_BEADS = frozenset(("BB", "BAS"))  # Martini's

NUCLEOTIDES = re.compile(r"[DR]?[ACGTUI][35N]?|D[AC]P")
STRAND_ATOMS = re.compile(r".*['*]|P|BB[123]")  # a sugar's, the phosphate's, or Martini's beads for them

WATERS = re.compile(r"H2O|HHO|OHH|HOH|OH2|SOL|WAT|TIP[234]?")
WATER_MODELS = re.compile(r"TIP[345]\w?|TP[345]\w?|T[345][PEH]|SP[CEF]\w?|OPC3?|OP3|FB[34]|SWM[46]|DOD|D2O")
MARTINI_WATERS = re.compile(r"[PST]?W|W[FN]")
MOST_SITES_OF_WATER = 6


class Template(NamedTuple):
    """What all copies of a residue share: the names in the topology and in its file, and the elements."""

    name: str
    name_in_file: str
    atoms: tuple[str, ...]
    atoms_in_file: tuple[str, ...]
    elements: tuple[Any, ...]

    @property
    def has_backbone(self) -> bool:
        return PEPTIDE_ATOMS.issubset(self.atoms) or self.is_coarse

    @property
    def is_coarse(self) -> bool:
        """Whether one bead stands for the backbone's atoms."""
        return not BACKBONE_BEADS.isdisjoint(self.atoms)

    @property
    def amino_acid(self) -> str | None:
        """The one of the twenty amino acids that this residue is a form of.

        Some variants' names are also the codes of ligands, such as CYN for cyanide, so a residue of three
        letters that is not one of the twenty must have a backbone.
        """
        name = self.name.upper()
        is_certain = name in VARIANTS or len(name) > 3 or self.has_backbone
        return AMINO_ACIDS.get(name) if is_certain else None

    @property
    def may_be_amino_acid(self) -> bool:
        """Whether the name is that of a cap or a rare amino acid, which a ligand or an ion may have too."""
        name = self.name.upper()
        return bool(name in AMINO_ACIDS or RARE_AMINO_ACIDS.fullmatch(name) or in_mdtraj(name).is_protein)

    @property
    def is_nucleotide(self) -> bool:
        """Whether the name is a nucleotide's. Ions and small molecules with a name such as I are not."""
        return bool(NUCLEOTIDES.fullmatch(self.name.upper())) and any(map(STRAND_ATOMS.fullmatch, self.atoms))

    @property
    def is_water(self) -> bool:
        name, numbers = self.name.upper(), Counter(each.number for each in self.elements if each is not None)
        del numbers[0]  # virtual sites
        if WATERS.fullmatch(name) or numbers == {8: 1, 1: 2}:
            return True
        is_model = WATER_MODELS.fullmatch(name) or (MARTINI_WATERS.fullmatch(name) and 74 not in numbers)
        return bool(is_model) and len(self.atoms) <= MOST_SITES_OF_WATER  # element 74, tungsten, is W too

    def standard(self) -> tuple[str, tuple[str, ...]]:
        """Return the PDB's names for the residue and its atoms.

        The readers give those only to the residues that OpenMM knows, which leaves out HSE, NLYS and others.
        """
        parent = "HOH" if self.is_water and not MARTINI_WATERS.fullmatch(self.name) else self.amino_acid
        if parent == self.name or (parent is None and not self.has_backbone):
            return self.name, self.atoms
        synonyms = standard_names()[parent or "UNK"][1]
        return parent or self.name, tuple(synonyms.get(atom, atom) for atom in self.atoms)


@functools.lru_cache(maxsize=4096)
def in_mdtraj(name: str) -> Any:
    """Return an empty mdtraj residue of this name, which tells what the PDB's dictionary says of it."""
    import mdtraj

    topology = mdtraj.Topology()
    return topology.add_residue(name, topology.add_chain())
