"""``[ bondtypes ]``, ``[ dihedraltypes ]`` and the like: the parameters of a line that gives none itself."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...model.arrays import Floats
from ..bonded_tables import backbone_map
from .atom_types import AtomTypes
from .functions import ATOM_COUNTS, FOURIER, LINEAR_ANGLE, Function, function_of
from .lines import Line

TYPE_SECTIONS = {
    "bondtypes": "bonds",
    "constrainttypes": "constraints",
    "angletypes": "angles",
    "dihedraltypes": "dihedrals",
}
WILDCARD = "X"
MULTIPLE = 9  # the function type of dihedrals whose adjacent lines add up

Names = tuple[str, ...]
Values = tuple[float, ...]


class Entry(NamedTuple):
    """Parameters for a row of bonded types. Only a dihedral can have more than one term."""

    names: Names
    terms: list[Values]
    rank: int  # of two entries that match equally well, the lower counts
    perturbed: list[Line]  # the lines of its terms whose B state differs


class CmapType(NamedTuple):
    """Five bonded types, their residues' names or "*", and a map laid out as in ``Bonded``."""

    names: Names
    residues: Names
    energies: Floats


class BondedTypes:
    """Each function type's entries by their bonded types, forwards and backwards."""

    def __init__(self, atom_types: AtomTypes) -> None:
        self._atom_types = atom_types
        self._tables: dict[Function, dict[Names, Entry]] = defaultdict(dict)
        self._latest: dict[Function, Names] = {}  # the types of the line that was added last
        self._dihedrals: dict[tuple[Function, Names], Entry | None] = {}  # searches made so far
        self.cmaps: list[CmapType] = []

    def read(self, type_section: str, line: Line) -> None:
        section, words = TYPE_SECTIONS[type_section], line.words
        count = ATOM_COUNTS[section]
        line.require(3, "the atoms' types, a function type and its parameters")
        if count == 4 and words[2].isdigit() and words[2] not in self._atom_types.bonded_types:
            # Two names are those of the outer atoms for a harmonic improper, and else of the inner ones.
            first, last, *rest = words
            words = [first, WILDCARD, WILDCARD, last] if rest[0] == "2" else [WILDCARD, first, last, WILDCARD]
            words += rest
        else:
            line.require(count + 1, f"{count} types of atom, a function type and its parameters")
        names, number = tuple(words[:count]), line.integer(words[count], "the function type")
        self._check_known([name for name in names if count != 4 or name != WILDCARD], line)
        function = function_of(section, number, line)
        if count == 4 and number > MULTIPLE:
            raise line.error(
                f"GROMACS has no types for {function.name}; give its parameters in [ dihedrals ]"
            )
        given = line.parameters(words[count + 1 :])
        self._add(function, names, function.checked(given, line), count == 4 and number == MULTIPLE, line)
        if function.is_perturbed(given):
            for side in {names, names[::-1]}:
                self._tables[function][side].perturbed.append(line)

    def _add(self, function: Function, names: Names, values: Values, adds: bool, line: Line) -> None:
        table = self._tables[function]
        mirrored = (1 - values[0], *values[1:]) if function is LINEAR_ANGLE else values
        sides = {names[::-1]: mirrored, names: values}
        if names not in table:
            table |= {side: Entry(side, [sides[side]], len(table) + (side != names), []) for side in sides}
            self._latest[function] = names
        elif adds and self._latest[function] == names:
            for side in sides:
                table[side].terms.append(values)
        elif any(term != values for term in table[names].terms):
            if adds:
                raise line.error(
                    f"{' '.join(names)} has other terms of function type 9 further up; put all of its lines "
                    "together, or remove the earlier ones"
                )
            line.warn(f"these parameters for {' '.join(names)} replace earlier ones")
            for side in sides:  # grompp does not mirror a linear angle here
                table[side].terms[:] = [values] * len(table[side].terms)
                table[side].perturbed.clear()

    def find(self, function: Function, names: Names) -> Entry | None:
        """Return the entry for these types. For a dihedral it is the first with the fewest wildcards."""
        table = self._tables[function]
        if len(names) != 4 or names in table or function is FOURIER:  # which GROMACS matches exactly
            return table.get(names)
        if (function, names) not in self._dihedrals:
            matches = [table[key] for key in product(*((name, WILDCARD) for name in names)) if key in table]
            best = min(matches, key=lambda entry: (entry.names.count(WILDCARD), entry.rank), default=None)
            self._dihedrals[function, names] = best
        return self._dihedrals[function, names]

    def read_cmap(self, line: Line) -> None:
        line.require(9, "five types of atom, the function type, the grid's size twice, and its energies")
        names, dashes, residues = zip(*(word.partition("-") for word in line.words[:5]), strict=True)
        if any(dashes) and not all(residues):
            raise line.error("only some of the five types name a residue; write all as TYPE-RESIDUE, or none")
        self._check_known([self._atom_types.named(name, line).name for name in names], line)  # must be both
        function_of("cmap", line.integer(line.words[5], "the function type"), line)
        size, other = (line.integer(word, "the grid's size") for word in line.words[6:8])
        if size != other or size < 2 or size % 2:
            raise line.error(f"the grid is {size} × {other}; nbocl needs a square one of even size")
        energies = [line.real(word, "an energy") for word in line.words[8:]]
        if len(energies) != size**2:
            raise line.error(
                f"the map has {len(energies)} energies, not {size} × {size}; end each of its lines but the "
                "last with \\"
            )
        grid = backbone_map(np.array(energies))
        self.cmaps.append(CmapType(names, tuple(residue or "*" for residue in residues), grid))

    def find_cmap(self, names: Names, residues: Names) -> int | None:
        """Return the index of the first map for these bonded types in these residues."""
        for index, cmap in enumerate(self.cmaps):
            pairs = zip(cmap.residues, residues, strict=True)
            if cmap.names == names and all(wanted in ("*", residue) for wanted, residue in pairs):
                return index
        return None

    def _check_known(self, names: Sequence[str], line: Line) -> None:
        for name in names:
            if name not in self._atom_types.bonded_types:
                raise line.error(f"no atom type has the bonded type {name}; add one to [ atomtypes ] above")
