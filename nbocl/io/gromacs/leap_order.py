"""The order that Amber's LEaP gives to the atoms of an improper dihedral, on which its angle depends.

grompp imitates it for force fields that define ``LEAP_MACRO``, such as amber14sb.ff and amber19sb.ff.
"""

from collections import defaultdict

from .bonded_types import WILDCARD, Entry, Names
from .functions import IMPROPER, PERIODIC_IMPROPER, PROPER, Function

LEAP_MACRO = "_FF_AMBER_LEAP_ATOM_REORDERING"
REARRANGED = (PROPER, IMPROPER, PERIODIC_IMPROPER)

Atoms = tuple[int, ...]


class LeapOrder:
    """Rearranges a topology's dihedrals. It must see them in the order of the file."""

    def __init__(self) -> None:
        self._first_uses: dict[Function, dict[Names, Atoms]] = defaultdict(dict)

    def arranged(self, function: Function, atoms: Atoms, entry: Entry | None) -> Atoms:
        """Return the atoms of a dihedral, given the entry of ``[ dihedraltypes ]`` that matches it."""
        if entry is None:
            return atoms
        names = tuple(" " if name == WILDCARD else name for name in entry.names)
        if entry.terms[0][1] and (names[0], names[1]) > (names[3], names[2]):
            names, atoms = names[::-1], atoms[::-1]
        if function is PROPER:  # its direction decides only whether virtual sites make it constant
            return atoms
        first_uses = self._first_uses[function]
        if names not in first_uses and atoms not in first_uses.values():
            first_uses[names] = atoms
            return atoms
        i, j, last = (atom for _, atom in sorted((names[n], atoms[n]) for n in (0, 1, 3)))
        return i, j, atoms[2], last
