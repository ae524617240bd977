"""A ``[ moleculetype ]``: its atoms and interactions, with atoms counted from 0."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ...model.arrays import Indices
from ..neighbours import bonded_shells
from .atom_types import AtomType
from .functions import CONSTRAINT, CONSTRAINTS, SETTLE, Function
from .lines import Line

# These allow any nrexcl in a molecule of 3,000 atoms, and the usual ones in a molecule of any size.
MOST_EXCLUSIONS_PER_ATOM, MOST_EXCLUSIONS_BEYOND = 200, 4_000_000


class Atom(NamedTuple):
    """A line of ``[ atoms ]``. The residue's number is as it is written, with any insertion code."""

    type: AtomType
    residue_number: str
    residue_name: str
    name: str
    charge: float
    mass: float
    line: Line


class Interaction(NamedTuple):
    """A line of a section such as ``[ bonds ]``. A pair or a site may leave its parameters to be derived."""

    atoms: tuple[int, ...]
    parameters: tuple[float, ...]
    line: Line
    mirrored: bool = False  # for a site whose function type has a minus sign


@dataclass(eq=False)
class MoleculeType:
    """The contents of one molecule's sections, or of those between molecules.

    Attributes:
        lacking: By the names of sections that nbocl cannot compute, the first line of each.
        perturbed: The first line that gives it a B state which differs from its A state.
        constrained_bonds: The bonds that ``constrain`` replaced, by the atoms of their constraints.
    """

    name: str
    nrexcl: int
    line: Line
    atoms: list[Atom] = field(default_factory=list)
    interactions: dict[Function, list[Interaction]] = field(default_factory=lambda: defaultdict(list))
    exclusions: list[tuple[int, int]] = field(default_factory=list)
    lacking: dict[str, Line] = field(default_factory=dict)
    perturbed: Line | None = None
    constrained_bonds: dict[tuple[int, ...], list[tuple[Function, Interaction]]] = field(default_factory=dict)

    def note_b_state(self, line: Line | None) -> None:
        self.perturbed = self.perturbed or line

    def having(self, test: Callable[[Function], object]) -> list[Interaction]:
        """Return the interactions of all the function types that pass a test."""
        return [each for function, listed in self.interactions.items() if test(function) for each in listed]

    def chemical_bonds(self) -> Indices:
        return atoms_of(self.having(lambda function: function.connects), 2)

    def excluded_pairs(self) -> Indices:
        """Return the pairs that are within nrexcl bonds or in ``[ exclusions ]``. Some may be repeated."""
        count, pairs, total = len(self.atoms), [np.array(self.exclusions, np.int64).reshape(-1, 2)], 0
        for shell in takewhile(len, bonded_shells(count, self.chemical_bonds(), self.nrexcl)):
            if (total := total + len(shell)) > MOST_EXCLUSIONS_PER_ATOM * count + MOST_EXCLUSIONS_BEYOND:
                raise self.line.error(f"nrexcl {self.nrexcl} excludes over {total:,} pairs; 3 is usual")
            pairs.append(shell)
        return np.vstack(pairs)

    def constrain(self, which: str) -> None:
        """Turn "all-bonds" or "h-bonds" into constraints. As in GROMACS, a hydrogen's name begins with H."""
        chosen = [which == "all-bonds" or (which == "h-bonds" and a.name[0] in "Hh") for a in self.atoms]
        for function, bonds in list(self.interactions.items()):
            if function.geometry == "length" and function not in CONSTRAINTS:
                self.interactions[function] = []
                for bond in bonds:
                    if chosen[bond.atoms[0]] or chosen[bond.atoms[1]]:
                        self.interactions[CONSTRAINT].append(bond._replace(parameters=bond.parameters[:1]))
                        self.constrained_bonds.setdefault(bond.atoms, []).append((function, bond))
                    else:
                        self.interactions[function].append(bond)

    def release(self, sites: set[int]) -> None:
        """Turn back into bonds those of ``constrain``'s constraints that hold one of these virtual sites.

        A site is never a hydrogen, whatever its name. Its bonds go through ``constrain`` all the same,
        because grompp drops some of them as constant only if they are constraints.
        """
        constraints, self.interactions[CONSTRAINT] = self.interactions[CONSTRAINT], []
        for each in constraints:
            bonds = [] if sites.isdisjoint(each.atoms) else self.constrained_bonds.get(each.atoms, [])
            function, bond = next((pair for pair in bonds if pair[1].line is each.line), (CONSTRAINT, each))
            self.interactions[function].append(bond)

    def rigid_distances(self) -> list[Interaction]:
        """Return the constraints, with three for each rigid water."""
        distances = self.having(CONSTRAINTS.__contains__)
        for (oxygen,), (arm, span), line, _ in self.interactions[SETTLE]:
            for first, second, length in ((0, 1, arm), (0, 2, arm), (1, 2, span)):
                distances.append(Interaction((oxygen + first, oxygen + second), (length,), line))
        return distances


def atoms_of(interactions: Sequence[Interaction], width: int) -> Indices:
    return np.array([each.atoms for each in interactions], np.int64).reshape(-1, width)
