"""Reads the lines of a molecule's sections, and looks up the parameters that they leave out."""

import re
from collections.abc import Mapping, Sequence

from . import functions
from .atom_types import AtomTypes
from .bonded_types import BondedTypes, Names
from .functions import ATOM_COUNTS, Function, function_of
from .leap_order import LEAP_MACRO, REARRANGED, LeapOrder
from .lines import Line
from .molecule_type import Atom, Interaction, MoleculeType

RESIDUE_NUMBER = re.compile(r"-?\d+[A-Za-z]?")


class InteractionReader:
    """Adds lines to molecule types, with the parameters of one force field.

    Args:
        macros: Those that are defined at the line being read.
    """

    def __init__(self, atom_types: AtomTypes, bonded_types: BondedTypes, macros: Mapping[str, str]) -> None:
        self._atom_types, self._bonded_types, self._macros = atom_types, bonded_types, macros
        self._leap_order = LeapOrder()

    def read_atom(self, molecule: MoleculeType, line: Line) -> None:
        line.require(5, "the atom's number and type, its residue's number and name, and its own name")
        number, type_name, residue_number, residue_name, name, *rest = line.words
        previous = len(molecule.atoms)
        if line.integer(number, "the atom's number") != previous + 1:
            raise line.error(f"atom {number} follows atom {previous}; number them 1, 2, 3 and so on")
        if not RESIDUE_NUMBER.fullmatch(residue_number):
            raise line.error(f"the residue's number is {residue_number!r}; give a whole number")
        for group in rest[:1]:
            line.integer(group, "the charge group")
        atom_type = self._atom_types.named(type_name, line)
        charge = line.real(rest[1], "the charge") if len(rest) > 1 else atom_type.charge
        mass = line.real(rest[2], "the mass") if len(rest) > 2 else atom_type.mass
        molecule.atoms.append(Atom(atom_type, residue_number, residue_name, name, charge, mass, line))
        # The B state's charge and mass default to those of its type, and not to those of the A state.
        type_b, given_b = rest[3:4], line.parameters(rest[4:6])
        state_b = (*given_b, *(atom_type.charge, atom_type.mass)[len(given_b) :])
        if type_b and (type_b != [type_name] or state_b != (charge, mass)):
            molecule.note_b_state(line)

    def read_exclusions(self, molecule: MoleculeType, line: Line) -> None:
        first, *others = _atoms(molecule, line.words, line)
        molecule.exclusions += [(first, other) for other in others if other != first]

    def read_centre(self, molecule: MoleculeType, line: Line) -> None:
        """Read a line of ``[ virtual_sitesn ]``. Its parameters are the parents' relative weights."""
        line.require(3, "the site, the function type, and the atoms that it is built from")
        site, kind, *rest = line.words
        if kind not in ("1", "2", "3"):
            raise line.error(f"[ virtual_sitesn ] has no function type {kind}; GROMACS has 1, 2, 3")
        atoms = _atoms(molecule, [site, *(rest[::2] if kind == "3" else rest)], line)
        if kind == "3":
            weights = [line.real(word, "a weight") for word in rest[1::2]]
        else:
            weights = [1.0 if kind == "1" else molecule.atoms[atom].mass for atom in atoms[1:]]
        if len(weights) != len(atoms) - 1 or min(weights) < 0 or sum(weights) == 0:
            raise line.error(f"the weights are {weights}; give each atom one, none negative and not all zero")
        molecule.interactions[functions.CENTRE].append(Interaction(atoms, tuple(weights), line))

    def read(self, section: str, molecule: MoleculeType, line: Line) -> Function:
        """Read a line of one of ``ATOM_COUNTS``'s sections, and return its function type."""
        count, words = ATOM_COUNTS[section], line.words
        line.require(count, f"{count} atoms and a function type")
        atoms = _atoms(molecule, words[:count], line)
        if len(set(atoms)) < count and section != "angle_restraints":
            raise line.error(f"an atom appears twice among {' '.join(words[:count])}; name each once")
        number = line.integer(words[count], "the function type") if len(words) > count else 1
        mirrored = section == "virtual_sites3" and number in (-3, -4)
        function = function_of(section, -number if mirrored else number, line)
        given = line.parameters(words[count + 1 :])

        if function is functions.CMAP:
            terms = [self._cmap([molecule.atoms[atom] for atom in atoms], line)]
        elif function is functions.CHARGED_PAIR and not given:
            # The manual promises LJ parameters, and grompp gives 0.
            raise line.error("nbocl cannot tell what this pair means; give fudgeQQ, qi, qj, V and W")
        elif given:
            terms = [function.checked(given, line)]
            molecule.note_b_state(line if function.is_perturbed(given) else None)
        elif function is functions.PAIR:
            terms, types = [()], frozenset(molecule.atoms[atom].type.name for atom in atoms)
            molecule.note_b_state(self._atom_types.perturbed_pairs.get(types))
        elif function.site or not function.parameters:
            terms = [()]
        else:
            names = _bonded_types(molecule, atoms)
            if (entry := self._bonded_types.find(function, names)) is None:
                raise _without_parameters(function, names, words[count + 1 :], line)
            terms = entry.terms
            molecule.note_b_state(next(iter(entry.perturbed), None))
        if function in REARRANGED and LEAP_MACRO in self._macros:
            entry = self._bonded_types.find(function, _bonded_types(molecule, atoms))
            atoms = self._leap_order.arranged(function, atoms, entry)
        if not given and function.parameters and len(words) > count + 1:
            line.warn(f"{words[count + 1]} is no number and no macro, so the types' parameters are used")

        if function is functions.SETTLE and atoms[0] + 3 > len(molecule.atoms):
            raise line.error(f"atom {words[0]} is not followed by two hydrogens; name the water's oxygen")
        if function is functions.FLAT_BOTTOMED_RESTRAINT and given[0] not in functions.FLAT_BOTTOM_AXES:
            raise line.error(f"the restraint's geometry is {given[0]:g}; give one from 1 to 8")
        molecule.interactions[function] += [Interaction(atoms, term, line, mirrored) for term in terms]
        return function

    def _cmap(self, atoms: Sequence[Atom], line: Line) -> tuple[float, ...]:
        names, residues = zip(*((atom.type.bonded_type, atom.residue_name) for atom in atoms), strict=True)
        if (index := self._bonded_types.find_cmap(names, residues)) is None:
            raise line.error(
                f"there is no map for the types {' '.join(names)} in the residues {' '.join(residues)}; add "
                "one to [ cmaptypes ], or name the residues as the force field does"
            )
        return (index,)


def _atoms(molecule: MoleculeType, words: Sequence[str], line: Line) -> tuple[int, ...]:
    atoms = tuple([line.integer(word, "an atom's number") - 1 for word in words])
    for atom in (min(atoms), max(atoms)):
        if not 0 <= atom < len(molecule.atoms):
            raise line.error(
                f"{molecule.name} has {len(molecule.atoms)} atoms, and so no atom {atom + 1}; put the "
                "section, or its #include, right after the [ atoms ] of the molecule that it is for"
            )
    return atoms


def _bonded_types(molecule: MoleculeType, atoms: Sequence[int]) -> Names:
    return tuple(molecule.atoms[atom].type.bonded_type for atom in atoms)


def _without_parameters(function: Function, names: Names, rest: Sequence[str], line: Line) -> Exception:
    if rest:
        return line.error(
            f"{rest[0]} stands for the parameters of {function.name}, but is not defined; give it with "
            f"--define {rest[0]}=VALUE (define=), or include the file that defines it"
        )
    return line.error(
        f"there are no parameters for {function.name} of the types {' '.join(names)}; add "
        f"{', '.join(function.parameters.split())} to the line, or include the file that has them"
    )
