"""The sections of a topology and their order: from its lines to its types and molecules."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial

from ...engine.constants import MOST_ATOMS
from .atom_types import AtomTypes, Defaults
from .blocks import Block
from .bonded_types import TYPE_SECTIONS, BondedTypes
from .functions import ATOM_COUNTS, CONSTRAINTS
from .interactions import InteractionReader
from .lines import Line
from .molecule_type import MoleculeType
from .preprocessor import Preprocessor

# GROMACS itself reads past these, which are for the implicit solvent that it once had.
OBSOLETE = ("implicit_genborn_params", "implicit_surface_params")
PARAMETER_SECTIONS = ("atomtypes", "nonbond_params", "pairtypes", "cmaptypes", *TYPE_SECTIONS, *OBSOLETE)
POLARIZATION = ("polarization", "water_polarization", "thole_polarization")
NMR_RESTRAINTS = ("distance_restraints", "orientation_restraints")
MOLECULE_SECTIONS = ("exclusions", "virtual_sitesn", *ATOM_COUNTS, *POLARIZATION, *NMR_RESTRAINTS)
INTERMOLECULAR = "intermolecular_interactions"

MUST_FOLLOW = {
    "defaults": None,
    **dict.fromkeys(PARAMETER_SECTIONS, "atomtypes"),
    "atomtypes": "defaults",
    "moleculetype": "atomtypes",
    "atoms": "moleculetype",
    **dict.fromkeys(MOLECULE_SECTIONS, "atoms"),
    "system": "moleculetype",
    "molecules": "system",
    INTERMOLECULAR: "molecules",
}
"""Every section, and the one that must have come before it."""


def _plain(name: str) -> str:
    """GROMACS ignores case, hyphens and underscores in a section's name, and once called sites dummies."""
    return re.sub("^dummies", "virtualsites", re.sub("[-_]", "", name.strip().lower()))


SPELLINGS = {_plain(name): name for name in MUST_FOLLOW}


class Sections:
    """What a topology's sections hold.

    Attributes:
        blocks: One for each line of ``[ molecules ]`` that has any copies.
        atom_count: That of all those molecules.
        intermolecular: The interactions between molecules, as one molecule type that has all the atoms.
    """

    atom_types: AtomTypes
    bonded_types: BondedTypes

    def __init__(self, lines: Preprocessor) -> None:
        self.blocks: list[Block] = []
        self.atom_count = 0
        self.intermolecular: MoleculeType | None = None
        self._macros = lines.macros
        self._types: dict[str, MoleculeType] = {}
        self._seen: set[str] = set()
        read: Callable[[Line], object] = _pass_over  # force fields begin with a banner that is no comment
        for line in lines:
            if line.words[0][0] == "[":
                read = self._reader(self._begin(line), line)
            else:
                read(line)

    def _begin(self, line: Line) -> str:
        """Return the section that a header opens, if it may stand here."""
        written = " ".join(line.words)[1:].partition("]")[0].strip()
        if (section := SPELLINGS.get(_plain(written))) is None:
            close = get_close_matches(written.lower(), MUST_FOLLOW, 1)
            remedy = f"did you mean [ {close[0]} ]?" if close else "remove it"
            raise line.error(f"GROMACS has no section [ {written} ]; {remedy}")
        if (before := MUST_FOLLOW[section]) and before not in self._seen:
            remedy = "include the force field first" if section != "molecules" else "add one, with a title"
            raise line.error(f"[ {section} ] has no [ {before} ] before it; {remedy}")
        if section == "exclusions" and self._seen.isdisjoint(["bonds", "constraints", "settles"]):
            raise line.error(
                "GROMACS wants [ bonds ], [ constraints ] or [ settles ] first; add an empty one"
            )
        if section in PARAMETER_SECTIONS and "moleculetype" in self._seen:
            raise line.error(
                f"[ {section} ] comes after a [ moleculetype ]; move it, or its #include, above the first"
            )
        if section in PARAMETER_SECTIONS and not hasattr(self, "atom_types"):
            raise line.error("[ defaults ] has no line; give the nonbonded function type and the rule")
        self._seen.add(section)
        return section

    def _reader(self, section: str, header: Line) -> Callable[[Line], object]:
        """Return the function that reads a line of this section."""
        if section in TYPE_SECTIONS:
            return partial(self.bonded_types.read, section)
        if section in PARAMETER_SECTIONS:
            types = self.atom_types
            readers = {"atomtypes": types.read_type, "nonbond_params": types.read_nonbonded}
            readers |= {"pairtypes": types.read_pair, "cmaptypes": self.bonded_types.read_cmap}
            return readers.get(section, _pass_over)
        if section == "atoms" or section in MOLECULE_SECTIONS:
            return self._molecule_reader(section, header)
        if section == INTERMOLECULAR and self.intermolecular is None:
            atoms = [atom for molecule, copies, _ in self.blocks for atom in molecule.atoms * copies]
            self.intermolecular = MoleculeType("the system", 0, header, atoms)
        readers = {"defaults": self._read_defaults, "moleculetype": self._read_molecule_type}
        readers |= {"system": _pass_over, "molecules": self._read_molecules}
        return readers.get(section, _refuse_line)

    def _molecule_reader(self, section: str, header: Line) -> Callable[[Line], object]:
        if not self._types:
            raise header.error("the [ moleculetype ] above has no line; give its name and nrexcl")
        molecule, reader = self.intermolecular or next(reversed(self._types.values())), self._interactions
        if section in (*POLARIZATION, *NMR_RESTRAINTS):
            return partial(molecule.lacking.setdefault, section)
        if molecule is self.intermolecular:
            return partial(self._read_intermolecular, section, molecule)
        own = {"atoms": reader.read_atom, "exclusions": reader.read_exclusions}
        own |= {"virtual_sitesn": reader.read_centre}
        return partial(own.get(section) or partial(reader.read, section), molecule)

    def _read_defaults(self, line: Line) -> None:
        if hasattr(self, "atom_types"):
            raise line.error("this is a second [ defaults ]; remove it, or include only one force field")
        self.atom_types = AtomTypes(Defaults.read(line))
        self.bonded_types = BondedTypes(self.atom_types)
        self._interactions = InteractionReader(self.atom_types, self.bonded_types, self._macros)

    def _read_molecule_type(self, line: Line) -> None:
        line.require(2, "the molecule's name and nrexcl")
        name, nrexcl = line.words[0], line.integer(line.words[1], "nrexcl")
        if earlier := self._types.get(name):
            raise line.error(f"{name} is defined at {earlier.line.place} too; remove one of the two")
        self._types[name] = MoleculeType(name, nrexcl, line)

    def _read_molecules(self, line: Line) -> None:
        line.require(2, "a molecule type's name and the number of its copies")
        name, copies = line.words[0], line.integer(line.words[1], "the number of copies")
        alike = [name] if name in self._types else [key for key in self._types if key.lower() == name.lower()]
        if len(alike) != 1:
            raise line.error(
                f"there is no [ moleculetype ] named {name}; include its file, or name one of "
                f"{', '.join(alike or get_close_matches(name, self._types, 5, 0))}"
            )
        if copies < 0:
            raise line.error(f"the number of copies is {copies}; give 0 or more")
        if not (molecule := self._types[alike[0]]).atoms:
            raise line.error(f"{name} has no atoms; give its [ moleculetype ] an [ atoms ] section")
        if copies:
            self.blocks.append(Block(molecule, copies, self.atom_count))
        self.atom_count += copies * len(molecule.atoms)
        if self.atom_count > MOST_ATOMS:
            raise line.error(
                f"these make {self.atom_count:,} atoms, and nbocl takes {MOST_ATOMS:,}; check the number"
            )

    def _read_intermolecular(self, section: str, molecule: MoleculeType, line: Line) -> None:
        if ATOM_COUNTS.get(section, 0) >= 2:
            function = self._interactions.read(section, molecule, line)
            if not (function.connects or function.site or function in CONSTRAINTS):
                return
        raise line.error(
            f"this line of [ {section} ] cannot stand between molecules; put it in a [ moleculetype ], or "
            "use a bond of function type 6"
        )


def _pass_over(line: Line) -> None:
    pass


def _refuse_line(line: Line) -> None:
    raise line.error(f"[ {INTERMOLECULAR} ] has no lines of its own; put a section, such as [ bonds ], first")
