"""The bonded terms of a psf, with their parameters."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ...model.arrays import Floats, Indices
from ...model.bonded import Terms
from ..bonded_tables import backbone_map
from ..units import ANGLE_STIFFNESS, ANGSTROM, BOND_STIFFNESS, KCAL
from .parameters import Entry, Parameters, Types

Rows = Iterator[list[float]]


@dataclass(eq=False)
class Lookup:
    """Gives terms their parameters, and notes those that have none.

    Attributes:
        names: The types that the system has.
        types: Each atom's, as an index into ``names``.
        missing: Such as "bond CT1-OS", for each set of types without parameters.
    """

    parameters: Parameters
    names: list[str]
    types: Indices
    missing: dict[str, None] = field(default_factory=dict)

    def bonds(self, atoms: Indices) -> Terms:
        return self._terms("bond", atoms, 2, lambda terms: _spring(*terms[0].values[:2]))

    def angles(self, atoms: Indices) -> Terms:
        return self._terms("angle", atoms, 2, _angle)

    def urey_bradley(self, angles: Indices) -> Terms:
        atoms, parameters = self._terms("angle", angles, 2, lambda terms: _spring(*terms[0].values[2:4]))
        return Terms(atoms[:, ::2], parameters)

    def torsions(self, section: str, atoms: Indices) -> tuple[Terms, Terms]:
        """Return the periodic and the harmonic terms. Dihedrals and impropers may each have either form."""
        return self._terms(section, atoms, 3, _periodic), self._terms(section, atoms, 2, _harmonic)

    def cmap(self, atoms: Indices) -> tuple[Terms, list[Floats]]:
        """Return the cross terms, and their maps in the order of their first use."""
        keys = []
        for row in self.types[atoms]:
            keys.append(self.parameters.map_key(self._named(row)))
            if keys[-1] is None:
                self.missing[f"CMAP {'-'.join(self._named(row))}"] = None
        used = list(dict.fromkeys(keys))
        maps = [backbone_map(KCAL * np.array(self.parameters.maps[key].values[1:])) for key in used if key]
        return Terms(atoms, np.array(list(map(used.index, keys)), np.float64)[:, None]), maps

    def _named(self, row: Indices) -> Types:
        return tuple(self.names[index] for index in row)

    def _terms(
        self, section: str, atoms: Indices, width: int, convert: Callable[[list[Entry]], Rows]
    ) -> Terms:
        """Return as many terms for each row of atoms as ``convert`` makes of the entries for its types."""
        distinct, kinds = np.unique(self.types[atoms], axis=0, return_inverse=True)
        found = []
        for types in map(self._named, distinct):
            entries = self.parameters.terms(section, types)
            if entries is None:
                self.missing[f"{section} {'-'.join(min(types, types[::-1]))}"] = None
            found.append(list(convert(entries)) if entries else [])
        table = np.array([row for rows in found for row in rows], np.float64).reshape(-1, width)
        sizes, kinds = np.array(list(map(len, found)), np.int64), kinds.ravel()
        owners = np.repeat(np.arange(len(atoms)), sizes[kinds])
        within = np.arange(len(owners)) - np.searchsorted(owners, owners)
        return Terms(atoms[owners], table[(np.cumsum(sizes) - sizes)[kinds[owners]] + within])


def _spring(stiffness: float | None = None, length: float = 0) -> Rows:
    if stiffness is not None:
        yield [ANGSTROM * length, BOND_STIFFNESS * stiffness]


def _angle(terms: list[Entry]) -> Rows:
    (stiffness, angle, *spring), line, rest, _ = terms[0]
    if angle < 0 or rest[:1] == ["COS"]:
        raise line.error(
            "this angle is harmonic in its cosine, which nbocl lacks in CHARMM's files; "
            "give the system as a GROMACS topology"
        )
    if len(spring) == 1 and spring[0]:
        raise line.error("this angle has a Urey-Bradley constant but no distance; give both, or neither")
    yield [math.radians(angle), ANGLE_STIFFNESS * stiffness]


def _torsion_values(term: Entry) -> tuple[float, float, float]:
    """Return k in kJ/mol, the periodicity, and the phase in radians."""
    height, period, phase = term.values[:3] if len(term.values) > 2 else (term.values[0], 0, term.values[1])
    if period < 0 or period % 1:
        raise term.line.error(f"the periodicity is {period:g}; give a whole number from 0 up")
    return KCAL * height, period, math.radians(phase)


def _periodic(terms: list[Entry]) -> Rows:
    earlier = terms[0].replaced
    if len(earlier) > 1 and {term.values[1] for term in earlier} - {term.values[1] for term in terms}:
        warnings.warn(
            f"{terms[0].line.place} replaces all {len(earlier)} terms of the dihedral at "
            f"{earlier[0].line.place}; programs differ here, so repeat those that are to stay",
            stacklevel=1,
        )
    for row, (height, period, phase) in enumerate(map(_torsion_values, terms)):
        if period:
            yield [period, phase, height]
        elif row:  # after the first term, a periodicity of 0 gives the constant k
            yield [0, 0, height / 2]


def _harmonic(terms: list[Entry]) -> Rows:
    height, period, phase = _torsion_values(terms[0])
    if not period:
        yield [phase, height]
