"""Charges, Lennard-Jones parameters, exclusions and 1-4 pairs."""

import copy
from collections.abc import Mapping
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..expressions.parser import parse
from .arrays import (
    Floats,
    Indices,
    are_among,
    as_floats,
    as_indices,
    as_numbers,
    as_pairs,
    check_kind,
    frozen,
    unordered_pair_keys,
)
from .errors import InputError, explains_shortage
from .pair_expression import PairExpression, Summand, check_type_count
from .settings import Settings
from .units import ANY_UNIT

MIXING_RULES = ("lorentz-berthelot", "geometric")
C4_UNIT, C6_UNIT, C12_UNIT = "kJ nm⁴/mol", "kJ nm⁶/mol", "kJ nm¹²/mol"
Kind = TypeVar("Kind", bound="Particles")


class Exceptions:
    """Pairs of atoms with parameters of their own, usually 1-4 pairs.

    Each pair has the energy k q/r + C12/r¹² − C6/r⁶ at any distance, where k is Coulomb's constant, and is
    excluded from all other pair terms. Give each parameter as one value per pair, or as one value for all
    pairs. The arguments become read-only attributes.

    Args:
        pairs: M × 2 atom indices.
        charge_product: The product q of the two charges, already scaled, in e².
        c6: The dispersion coefficient, in kJ nm⁶/mol.
        c12: The repulsion coefficient, in kJ nm¹²/mol.
        coulomb_scale: The ratio of ``charge_product`` to the product of the atoms' charges (GROMACS's
            fudgeQQ). :meth:`Nonbonded.update` uses it to recompute the pair when a charge changes. A pair
            whose scale is NaN or not given keeps its ``charge_product``.
        lj_scale: The corresponding scale factor for ``c6`` and ``c12`` (GROMACS's fudgeLJ).
        _unexcluded: Not public. Marks the pairs of a GROMACS topology that have the other pair terms too.
    """

    _unexcluded: NDArray[np.bool_] | None = None

    @explains_shortage
    def __init__(
        self,
        pairs: ArrayLike,
        charge_product: ArrayLike,
        c6: ArrayLike,
        c12: ArrayLike,
        coulomb_scale: ArrayLike | None = None,
        lj_scale: ArrayLike | None = None,
        *,
        _unexcluded: NDArray[np.bool_] | None = None,
    ) -> None:
        if _unexcluded is not None and _unexcluded.any():
            self._unexcluded = frozen(_unexcluded)
        self.pairs = as_pairs(pairs, "exception pairs")
        shape = (len(self.pairs),)
        self.charge_product = as_floats(charge_product, "charge_product", shape, "e²")
        self.c6 = as_floats(c6, "c6", shape, C6_UNIT)
        self.c12 = as_floats(c12, "c12", shape, C12_UNIT)
        self.coulomb_scale = _scales(coulomb_scale, "coulomb_scale", shape)
        self.lj_scale = _scales(lj_scale, "lj_scale", shape)
        distinct, counts = np.unique(np.sort(self.pairs, axis=1), axis=0, return_counts=True)
        if len(distinct) < len(self.pairs):
            raise InputError(
                f"atoms {distinct[counts > 1][0].tolist()} have more than one exception; merge them into one"
            )

    def __len__(self) -> int:
        return len(self.pairs)


class Particles:
    """The nonbonded parameters of N atoms. The arguments become attributes, as read-only copies.

    A Lennard-Jones pair has the energy 4ε((σ/r)¹² − (σ/r)⁶), with ε = √(εᵢεⱼ).

    Args:
        charges: The N charges, in e.
        sigma: The Lennard-Jones σ in nm: N values, or one value for all atoms.
        epsilon: The Lennard-Jones ε in kJ/mol: N values, or one value for all atoms.
        mixing: The mixing rule for σ: ``"lorentz-berthelot"`` for (σᵢ + σⱼ)/2, or ``"geometric"`` for
            √(σᵢσⱼ).
        exclusions: M × 2 indices of the pairs of atoms that do not interact, in any order.
        exceptions: The pairs with parameters of their own, as :class:`Exceptions`. They are also excluded.

    Attributes:
        mixing: The mixing rule, or ``"table"`` after :meth:`from_table`, or ``"expression"`` after
            :meth:`from_expression`. A mixing rule uses the attributes ``sigma`` and ``epsilon``. A table uses
            ``types``, ``c6``, ``c12`` and ``c4``, and an expression uses ``types``. The unused attributes are
            empty.
        exclusions: Every excluded pair, including the exceptions. The pairs are sorted, and each appears
            once, with the lower index first.
    """

    _expression: PairExpression | None = None
    _direct: Indices | None = None  # the excluded pairs, if any, that take no periodic images; see `images`

    @explains_shortage
    def __init__(
        self,
        charges: ArrayLike,
        sigma: ArrayLike,
        epsilon: ArrayLike,
        mixing: str = "lorentz-berthelot",
        exclusions: ArrayLike | None = None,
        exceptions: Exceptions | None = None,
    ) -> None:
        if mixing not in MIXING_RULES:
            raise InputError(f"mixing is {mixing!r}; choose from {MIXING_RULES}, or use Particles.from_table")
        self.charges = as_floats(charges, "charges", unit="e")
        self.mixing = mixing
        self.sigma = _non_negative(sigma, "sigma", len(self), "nm")
        self.epsilon = _non_negative(epsilon, "epsilon", len(self), "kJ/mol")
        self.types: Indices = frozen(np.zeros(0, np.int64))
        self.c6: Floats = frozen(np.zeros((0, 0)))
        self.c12: Floats = self.c6
        self.c4: Floats = self.c6
        self.exceptions = Exceptions([], [], [], []) if exceptions is None else exceptions
        check_kind(self.exceptions, "exceptions", Exceptions)
        excluded = as_pairs(exclusions, "exclusions", len(self))
        excepted = as_pairs(self.exceptions.pairs, "exception pairs", len(self))
        if self.exceptions._unexcluded is not None:
            excepted = excepted[~self.exceptions._unexcluded]
        keys = unordered_pair_keys(np.vstack([excluded, excepted]))
        keys, _ = np.unique(keys, return_counts=True)  # which sorts; rows and hashes are slow
        self.exclusions: Indices = frozen(np.column_stack([keys >> 32, keys & 0xFFFFFFFF]))

    @classmethod
    @explains_shortage
    def from_table(
        cls,
        charges: ArrayLike,
        types: ArrayLike,
        c6: ArrayLike,
        c12: ArrayLike,
        c4: ArrayLike | None = None,
        exclusions: ArrayLike | None = None,
        exceptions: Exceptions | None = None,
    ) -> Self:
        """Return particles whose pair energy is C12/r¹² − C6/r⁶ − C4/r⁴, tabulated for T atom types.

        Args:
            charges: The N charges, in e.
            types: Each atom's type, which is its row in the tables, counted from 0.
            c6: The symmetric T × T table of C6, in kJ nm⁶/mol.
            c12: The symmetric T × T table of C12, in kJ nm¹²/mol.
            c4: The symmetric T × T table of C4, in kJ nm⁴/mol. The default is zero.
            exclusions: M × 2 indices of the pairs of atoms that do not interact.
            exceptions: The pairs with parameters of their own, as :class:`Exceptions`.
        """
        particles = cls(charges, 0.0, 0.0, exclusions=exclusions, exceptions=exceptions)
        particles.mixing = "table"
        particles.sigma = particles.epsilon = frozen(np.zeros(0))
        count = len(np.atleast_1d(as_numbers(c6, "c6", C6_UNIT)))
        particles.c6 = _table(c6, "c6", count, C6_UNIT)
        particles.c12 = _table(c12, "c12", count, C12_UNIT)
        particles.c4 = _table(0.0 if c4 is None else c4, "c4", count, C4_UNIT)
        particles.types = _types(types, count, len(particles))
        return particles

    @classmethod
    @explains_shortage
    def from_expression(
        cls,
        charges: ArrayLike,
        expression: str,
        types: ArrayLike,
        tables: Mapping[str, ArrayLike] | None = None,
        exclusions: ArrayLike | None = None,
        exceptions: Exceptions | None = None,
    ) -> Self:
        """Return particles with your own pair potential in place of Lennard-Jones.

        The potential's energy is reported as ``lj``. The settings' Lennard-Jones cutoff, modifier and tail
        correction apply to it.

        Args:
            charges: The N charges, in e.
            expression: A pair's energy in kJ/mol, in OpenMM's syntax. It may use the distance ``r``, in nm,
                and the names in ``tables``.
            types: Each atom's type, which is its row in the tables, counted from 0.
            tables: A dict with a value for each name in the expression other than ``r``: a symmetric T × T
                table for T atom types, or one number for all pairs.
            exclusions: M × 2 indices of the pairs of atoms that do not interact.
            exceptions: The pairs with Coulomb and Lennard-Jones parameters of their own, as
                :class:`Exceptions`.
        """
        tables = {} if tables is None else tables
        if not isinstance(tables, Mapping) or "r" in tables or not all(isinstance(n, str) for n in tables):
            raise InputError(
                "tables must be a dict from the names in the expression, other than r, to arrays"
            )
        energy = parse(expression, ["r", *tables])
        arrays = {name: as_numbers(table, f"table {name}", ANY_UNIT) for name, table in tables.items()}
        sizes = [len(array) for array in arrays.values() if array.ndim]
        count = sizes[0] if sizes else int(as_indices(types, "types").max(initial=0)) + 1
        check_type_count(count, "merge some")
        checked = {name: _table(array, f"table {name}", count) for name, array in arrays.items()}
        particles = cls(charges, 0.0, 0.0, exclusions=exclusions, exceptions=exceptions)
        return with_expression(particles, PairExpression([Summand(energy)], count, checked, {}), types)

    def __len__(self) -> int:
        return len(self.charges)

    def __repr__(self) -> str:
        return (
            f"<Particles: {len(self)} atoms, {self.mixing} LJ, "
            f"{len(self.exclusions)} exclusions, {len(self.exceptions)} exceptions>"
        )


def with_expression(source: Kind, expression: PairExpression, types: ArrayLike) -> Kind:
    """Return the particles with this pair potential in place of their own."""
    particles = copy.copy(source)
    particles.mixing, particles._expression = "expression", expression
    particles.sigma = particles.epsilon = frozen(np.zeros(0))
    particles.types = _types(types, expression.type_count, len(source))
    particles.exceptions = own = copy.copy(source.exceptions)
    own.lj_scale = frozen(np.full(len(own), np.nan))  # the atoms have no C6 and C12 for a pair to follow
    return particles


def special_pairs(particles: Particles) -> Indices:
    """Return the pairs that are evaluated at any distance: the exclusions, then any other exceptions."""
    exceptions = particles.exceptions
    if exceptions._unexcluded is None:
        return particles.exclusions
    others = exceptions.pairs[exceptions._unexcluded]
    return np.vstack([particles.exclusions, others[~are_among(others, particles.exclusions)]])


def are_direct(particles: Particles, pairs: Indices) -> NDArray[np.bool_]:
    """Say which of these excluded pairs are taken as their atoms lie, and not through the nearest image."""
    return np.zeros(len(pairs), bool) if particles._direct is None else are_among(pairs, particles._direct)


def exception_rows(particles: Particles) -> Indices:
    """Return where each exception stands among the :func:`special_pairs`."""
    keys = unordered_pair_keys(special_pairs(particles))
    order = np.argsort(keys, kind="stable")
    return order[np.searchsorted(keys[order], unordered_pair_keys(particles.exceptions.pairs))]


def check_settings_suit(particles: Particles, settings: Settings) -> None:
    """Refuse settings that have no meaning for these particles."""
    if settings.lj_pme and particles.mixing == "expression":
        raise InputError(
            "lj_pme needs each atom's C6, which a pair potential given as an expression lacks; use the tail "
            "correction, or Particles.from_table"
        )
    if (expression := particles._expression) is not None:
        for summand in expression.summands:
            expression.check_reach(summand, summand.settings(settings))


def pair_coefficients(particles: Particles, i: Indices, j: Indices) -> Floats:
    """Return three rows, C4, C6 and C12, for the pairs of atoms (i, j), from the table or mixing rule."""
    if particles.mixing == "expression":
        return np.zeros((3, len(i)))
    if particles.mixing == "table":
        rows, columns = particles.types[i], particles.types[j]
        return np.array([table[rows, columns] for table in (particles.c4, particles.c6, particles.c12)])
    sigma, depth = particles.sigma, 4 * np.sqrt(particles.epsilon[i] * particles.epsilon[j])
    sixth = (sigma[i] * sigma[j] if particles.mixing == "geometric" else (sigma[i] + sigma[j]) ** 2 / 4) ** 3
    return np.array([0 * depth, depth * sixth, depth * sixth**2])


def _types(values: ArrayLike, count: int, atoms: int) -> Indices:
    types = as_indices(values, "types", count)
    if types.shape != (atoms,):
        raise InputError(f"types has shape {types.shape}; give one for each of the {atoms} charges")
    return types


def _non_negative(values: ArrayLike, name: str, atoms: int, unit: str) -> Floats:
    array = as_floats(values, name, (atoms,), unit)
    if (array < 0).any():
        raise InputError(f"{name} of atom {array.argmin()} is {array.min()}; it must not be negative")
    return array


def _table(values: ArrayLike, name: str, types: int, unit: str | None = None) -> Floats:
    table = as_floats(values, name, (types, types), unit)
    unequal = ~np.isclose(table, table.T, rtol=1e-7, atol=0)
    if unequal.any():
        row, column = np.argwhere(unequal)[0]
        raise InputError(
            f"{name}[{row}, {column}] is {table[row, column]} but {name}[{column}, {row}] is "
            f"{table[column, row]}; the table must be symmetric"
        )
    return frozen((table + table.T) / 2)


def _scales(values: ArrayLike | None, name: str, shape: tuple[int]) -> Floats:
    given = as_numbers(np.nan if values is None else values, name)
    unknown = np.isnan(given)
    return frozen(np.where(unknown, np.nan, as_floats(np.where(unknown, 0, given), name, shape)))
