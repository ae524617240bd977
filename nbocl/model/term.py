"""Energy terms that are given by an expression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..expressions.geometry import Formula, formula_of
from ..expressions.tabulated import Tabulated
from .arrays import Floats, Indices, as_distinct_atoms, as_floats, as_indices, frozen
from .errors import InputError
from .units import ANY_UNIT

# The tables that list energies by name have these columns too.
RESERVED_NAMES = {"frame", "step", "time", "total", "status"}
RESERVED_NAMES |= {"potential", "kinetic", "temperature", "pressure", "volume", "density"}
RESERVED_NAMES |= {f"virial_{row}{column}" for row in "xyz" for column in "xyz"}
RESTRAINT_K = "restraint_k"
LARGEST_NUMBER = float(np.finfo(np.float32).max)


class Centre(NamedTuple):
    """The weighted mean of some atoms' positions. Without weights of its own it is their centre of mass."""

    atoms: Indices
    weights: Floats | None = None

    def shares(self, masses: Floats) -> Floats:
        """Return the atoms' weights, which sum to 1."""
        weights = masses[self.atoms] if self.weights is None else self.weights
        if weights.sum() == 0:
            raise InputError(f"the group that starts with atom {self.atoms[0]} has no mass, and so no centre")
        return weights / weights.sum()


class Reference(NamedTuple):
    """A point for each row of a term, in nm, and the box in which the points were given.

    In another box each point has moved as far as its pivot, which keeps its fractional coordinates.

    Attributes:
        keeps_shape: Whether the pivots are those of ``pivots.py``, which depend on what else is restrained.
    """

    positions: Floats
    box: Floats | None
    pivots: Floats
    keeps_shape: bool = False

    def in_box(self, box: Floats | None) -> Floats:
        """Return where the points lie in this box."""
        if box is None or self.box is None:
            return self.positions
        return self.positions + self.pivots @ np.linalg.solve(self.box, box - self.box)


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """A custom energy term: an expression that is summed over rows of atoms.

    Add a term to a system with :meth:`System.with_terms`. docs/expressions.md describes the expressions.
    Fields whose names begin with an underscore are not public.

    Args:
        name: The name under which the energy is reported. Terms with the same name are added together.
        expression: The energy of one row in kJ/mol, in OpenMM's syntax. The row's entries are called ``p1``,
            ``p2`` and so on, and the coordinates of ``p1`` are ``x1``, ``y1`` and ``z1``, in nm. The
            functions ``distance``, ``angle`` and ``dihedral`` use the nearest periodic images.
        atoms: One row for each instance of the term, such as each bond. An entry of a row is an atom's index,
            or a list of indices that stands for those atoms' centre of mass.
        values: A dict of the expression's constants by name. Each is one number for all rows, or one number
            per row.
        parameters: A dict of the named parameters' initial values. Named parameters are shared between terms,
            and may be changed at any time.
    """

    name: str
    expression: str
    atoms: Any
    values: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    _: KW_ONLY
    _functions: Mapping[str, Tabulated] = field(default_factory=dict)
    _periodic: bool = True
    _reference: Reference | None = None  # the point after a row's last
    _entries: Indices = field(init=False)  # rows × points: an atom, or ~n for the n-th centre
    _centres: tuple[Centre, ...] = field(init=False)
    _formula: Formula = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            raise InputError(f"a term's name is {self.name!r}; give a word, such as 'umbrella'")
        if self.name in RESERVED_NAMES:
            raise InputError(f"{self.name!r} is the name of a column in tables; give the term another")
        try:
            fields = self._checked()
        except InputError as error:
            raise InputError(f"term {self.name!r}: {error}") from None
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def _checked(self) -> dict[str, Any]:
        entries, centres = _read_atoms(self.atoms)
        values = _read_numbers(self.values, "values", (len(entries),))
        parameters = checked_parameters(self.parameters)
        for name in values.keys() & parameters.keys():
            raise InputError(f"{name!r} is among both the values and the parameters; keep one")
        points, has_reference = entries.shape[1], self._reference is not None
        formula = formula_of(
            self.expression, points, values, parameters, self._functions, self._periodic, has_reference
        )
        listed = [centre.atoms if centre.weights is None else centre for centre in centres]
        rows = (tuple(n if n >= 0 else listed[~n] for n in row.tolist()) for row in entries)
        return {
            "atoms": tuple(rows) if centres else entries,
            "values": MappingProxyType(values),
            "parameters": MappingProxyType(parameters),
            "_entries": entries,
            "_centres": centres,
            "_formula": formula,
        }

    def _atoms_in_use(self) -> Indices:
        """Return every atom on which the energy depends, once."""
        members = [centre.atoms for centre in self._centres]
        return np.unique(np.concatenate([self._entries[self._entries >= 0], *members]))

    def _is_internal(self) -> bool:
        """Say whether the energy stays the same when all atoms move alike."""
        return self._reference is None and self._formula.is_relative()

    def __reduce__(self) -> tuple[Any, ...]:
        make = partial(Term, _functions=self._functions, _periodic=self._periodic, _reference=self._reference)
        return make, (self.name, self.expression, self.atoms, dict(self.values), dict(self.parameters))

    def __repr__(self) -> str:
        shown = self.expression[:80] + "..." * (len(self.expression) > 80)
        return f"<Term {self.name!r}: {len(self._entries)} × {shown}>"


def restraint_term(atoms: Indices, k: float, reference: Reference) -> Term:
    """Return the term that gives each atom the energy k/2 d², at d from its point. k is in kJ/mol/nm²."""
    k = float(as_floats(k, "k", (), "kJ/mol/nm²"))
    check_restraint_k(k, "k")
    energy = f"{RESTRAINT_K}/2 * ((x1-x2)^2 + (y1-y2)^2 + (z1-z2)^2)"
    return Term("restraint", energy, atoms[:, None], parameters={RESTRAINT_K: k}, _reference=reference)


def check_restraint_k(k: float, name: str = RESTRAINT_K) -> None:
    """Refuse a force constant that would drive restrained atoms away."""
    if k < 0:
        raise InputError(f"{name} is {k:g}; give a force constant of at least 0, in kJ/mol/nm²")


def checked_parameters(parameters: Mapping[str, float] | None) -> dict[str, float]:
    """Return named numbers that a device can hold."""
    return {name: float(value) for name, value in _read_numbers(parameters, "parameters", ()).items()}


def merged_parameters(sources: Iterable[tuple[str, Mapping[str, float]]]) -> dict[str, float]:
    """Return the starting value of each named parameter, on which all sources must agree.

    Each source comes as the words that name it in an error, and its parameters.
    """
    firsts: dict[str, tuple[float, str]] = {}
    for source, parameters in sources:
        for name, value in parameters.items():
            first_value, first_source = firsts.setdefault(name, (value, source))
            if value != first_value:
                raise InputError(
                    f"the parameter {name!r} starts at {value:g} in {source}, but at {first_value:g} in "
                    f"{'an earlier one' if first_source == source else first_source}; they share it, so "
                    "give it one value"
                )
    return {name: value for name, (value, _) in firsts.items()}


def parameters_of(terms: Iterable[Term]) -> dict[str, float]:
    """Return the starting value of each of these terms' named parameters."""
    return merged_parameters((f"the term {term.name!r}", term.parameters) for term in terms)


def _read_numbers(
    numbers: Mapping[str, ArrayLike] | None, name: str, shape: tuple[int, ...]
) -> dict[str, Floats]:
    numbers = {} if numbers is None else numbers
    if not isinstance(numbers, Mapping) or any(not isinstance(key, str) or ";" in key for key in numbers):
        raise InputError(f"{name} must be a dict of numbers by their names in the expression")
    arrays = {key: as_floats(value, f"{name}[{key!r}]", shape, ANY_UNIT) for key, value in numbers.items()}
    for key, array in arrays.items():
        if (np.abs(array) > LARGEST_NUMBER).any():
            raise InputError(
                f"{name}[{key!r}] is beyond single precision's {LARGEST_NUMBER:.1e}; use other units"
            )
    return arrays


def _read_atoms(atoms: Any) -> tuple[Indices, tuple[Centre, ...]]:
    """Return the rows' entries, and the different centres among them."""
    if isinstance(atoms, np.ndarray) and atoms.ndim == 2 and atoms.dtype != object:
        return as_indices(atoms, "atoms"), ()
    rows = list(atoms) if _is_list(atoms) else []
    if not rows or not all(_is_list(row) and len(row) == len(rows[0]) for row in rows):
        raise InputError(
            "atoms must be one or more rows of the same length: [[0, 1]] is a pair, [[0], [1]] two single "
            "atoms, and [[[0, 1], 2]] a centre of mass and an atom"
        )
    entries = [entry for row in rows for entry in row]
    grouped = np.array(list(map(_is_list, entries)), bool)
    indices = np.zeros(len(entries), np.int64)
    indices[~grouped] = as_indices([entry for entry in entries if not _is_list(entry)], "atoms")
    centres: list[Centre] = []
    known: dict[Any, int] = {}  # by content, and by identity, since many rows may name one large group
    for place in np.flatnonzero(grouped):
        entry = entries[place]
        if id(entry) not in known:
            is_read = isinstance(entry, Centre)
            centre = entry if is_read else Centre(as_distinct_atoms(entry, "a group", "average"))
            content = tuple(None if part is None else part.tobytes() for part in centre)
            if content not in known:
                known[content] = centre.atoms[0] if len(centre.atoms) == 1 else ~len(centres)
                centres += [centre] * (len(centre.atoms) > 1)
            known[id(entry)] = known[content]
        indices[place] = known[id(entry)]
    return frozen(indices.reshape(len(rows), len(rows[0]))), tuple(centres)


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)
