"""``[ defaults ]``, ``[ atomtypes ]``, ``[ nonbond_params ]`` and ``[ pairtypes ]``: Lennard-Jones by type.

V and W are the manual's names for a line's two numbers: C6 and C12 under combination rule 1, and σ and ε
under rules 2 and 3.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...model.arrays import Floats
from .functions import PAIR, function_of
from .lines import Line

RULES = {"1": 1, "2": 2, "3": 3, "geometric": 1, "arithmetic": 2, "geomsigeps": 3}
PARTICLE_TYPES = tuple("ANSBVD")  # atom, nucleus, shell, bond, and virtual site under two names

TypePair = frozenset[str]


class AtomType(NamedTuple):
    """A line of ``[ atomtypes ]``. The atomic number is ``None`` if the line has none."""

    name: str
    bonded_type: str
    atomic_number: int | None
    mass: float
    charge: float
    particle: str
    v: float
    w: float
    line: Line


@dataclass(frozen=True)
class Defaults:
    """The line of ``[ defaults ]``."""

    rule: int
    generates_pairs: bool
    fudge_lj: float
    fudge_qq: float

    @classmethod
    def read(cls, line: Line) -> "Defaults":
        line.require(2, "the nonbonded function type and the combination rule")
        function, rule, generate, *rest = [*map(str.lower, line.words), "no"]
        if function in ("2", "buckingham"):
            raise line.error(
                "nbocl reads no Buckingham parameters from a topology; give them to Particles.from_expression"
            )
        if function not in ("1", "lj"):
            raise line.error(f"the nonbonded function type is {function!r}; give 1, for Lennard-Jones")
        if rule not in RULES:
            raise line.error(f"the combination rule is {rule!r}; give 1, 2 or 3")
        given = line.parameters(rest)[:3]
        fudge_lj, fudge_qq, power = (*given, *(1.0, 1.0, 12.0)[len(given) :])
        if power != 12:
            raise line.error(
                f"nbocl reads no repulsion of power {power:g} from a topology; use Particles.from_expression"
            )
        return cls(RULES[rule], generate.startswith("y"), fudge_lj, fudge_qq)

    def coefficients(self, v: ArrayLike, w: ArrayLike) -> Floats:
        """Return C6 and C12. A negative σ stands for no attraction."""
        v, w = np.asarray(v), np.asarray(w)
        return np.array([v, w] if self.rule == 1 else [4 * w * v**6 * (v > 0), 4 * w * v**12], np.float64)

    def combined(self, v: Floats, w: Floats) -> Floats:
        """Return V and W for every pair of these types, by the combination rule."""
        sizes, sign = np.abs(v), np.where(np.logical_or.outer(v < 0, v < 0), -1, 1)
        with np.errstate(invalid="ignore"):
            if self.rule == 1:
                return np.sqrt([np.outer(v, v), np.outer(w, w)])
            size = np.add.outer(sizes, sizes) / 2 if self.rule == 2 else np.sqrt(np.outer(sizes, sizes))
            return np.array([sign * size, np.sqrt(np.outer(w, w))])


class AtomTypes:
    """The atom types by name, and V and W of the pairs of them that have lines of their own."""

    def __init__(self, defaults: Defaults) -> None:
        self.defaults = defaults
        self.by_name: dict[str, AtomType] = {}
        self.bonded_types: set[str] = set()
        self.nonbonded: dict[TypePair, tuple[float, ...]] = {}
        self.pairs: dict[TypePair, tuple[float, ...]] = {}
        self.perturbed_pairs: dict[TypePair, Line | None] = {}  # the lines whose B state differs

    def named(self, name: str, line: Line) -> AtomType:
        if name not in self.by_name:
            raise line.error(
                f"there is no atom type {name}; add it to [ atomtypes ] above, or include its file"
            )
        return self.by_name[name]

    def read_type(self, line: Line) -> None:
        line.require(6, "a name, a mass, a charge, a particle type, and V and W")
        name, *words = line.words
        # The bonded type and the atomic number are optional. Where the particle type stands shows how many.
        optional = next((n for n in (2, 0) if len(words[n + 2]) == 1 and words[n + 2].isalpha()), 1)
        line.require(6 + optional, "a mass, a charge, a particle type, and V and W")
        leading, fields, particle = words[:optional], words[optional:], words[optional + 2]
        if particle.upper() not in PARTICLE_TYPES:
            raise line.error(
                f"the particle type is {particle!r}; give A for an atom, or V for a virtual site"
            )
        has_number = optional == 2 or (optional == 1 and leading[0].lstrip("-").isdigit())
        atomic_number = line.integer(leading.pop(), "the atomic number") if has_number else None
        bonded_type = leading[0] if leading else name
        mass, charge = line.real(fields[0], "the mass"), line.real(fields[1], "the charge")
        v, w = line.real(fields[3], "V"), line.real(fields[4], "W")
        atom_type = AtomType(name, bonded_type, atomic_number, mass, charge, particle.upper(), v, w, line)
        if self.by_name.get(name, atom_type)[:-1] != atom_type[:-1]:
            line.warn(f"this atom type {name} replaces the one at {self.by_name[name].line.place}")
        self.by_name[name] = atom_type
        self.bonded_types.add(bonded_type)

    def read_nonbonded(self, line: Line) -> None:
        line.require(5, "two atom types, the function type, and V and W")
        if line.words[2] != "1":
            raise line.error(f"the function type is {line.words[2]}; give 1, as [ defaults ] does")
        self._store(self.nonbonded, tuple(line.real(word, "a parameter") for word in line.words[3:5]), line)

    def read_pair(self, line: Line) -> None:
        line.require(5, "two atom types, the function type, and V and W")
        if function_of("pairs", line.integer(line.words[2], "the function type"), line) is not PAIR:
            raise line.error("[ pairtypes ] takes function type 1; put other parameters in [ pairs ]")
        values = line.parameters(line.words[3:])
        self._store(self.pairs, PAIR.checked(values, line), line)
        self.perturbed_pairs[frozenset(line.words[:2])] = line if PAIR.is_perturbed(values) else None

    def _store(self, table: dict[TypePair, tuple[float, ...]], values: tuple[float, ...], line: Line) -> None:
        key = frozenset(self.named(name, line).name for name in line.words[:2])
        if table.get(key, values) != values:
            line.warn(f"these parameters for {' '.join(line.words[:2])} replace earlier ones")
        table[key] = values
