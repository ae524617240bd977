"""What one evaluation returns, and what a series of them does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats
from .groups import GroupEnergies
from .settings import Settings

TERMS = ("lj", "lj_14", "lj_tail", "coulomb_short", "coulomb_14", "coulomb_reciprocal")


@dataclass(frozen=True, eq=False)
class Result:
    """Forces, and whatever else was asked for; the rest is ``None``.

    Attributes:
        forces: N × 3, in kJ/mol/nm.
        energy: In kJ/mol.
        terms: The energy by name: ``lj``, ``lj_14``, ``lj_tail``, ``coulomb_short`` (with the self and
            exclusion corrections), ``coulomb_14`` and ``coulomb_reciprocal`` (with the background).
            With ``lj_pme`` there is ``lj_reciprocal`` too, and ``lj`` has its self and exclusion corrections.
        virial: W = −dU/d(strain), 3 × 3, in kJ/mol. The pressure is (2K + trace W) / 3V.
        shift_forces: 3 × 3, in kJ/mol/nm. Row k is the force that the real-space pairs exert on the shift by
            box vector k, −∂U/∂(box[k]) with the atoms held at their positions wrapped into the box. With
            those positions x and those pairs' forces f, the pairs' virial is
            ``x.T @ f + shift_vectors.T @ shift_forces``. Zero without a box.
        shift_vectors: The box vectors, as rows, in nm. Zero without a box.
        atom_energies: N, in kJ/mol: half of every pair's energy, and the atom's own terms. They sum to
            the total.
        potentials: N, in kJ/mol/e: dU/dq at each atom. Exceptions count if they have a ``coulomb_scale``.
        groups: The energies between groups.
    """

    forces: NDArray
    energy: float | None = None
    terms: dict[str, float] | None = None
    virial: Floats | None = None
    shift_forces: Floats | None = None
    shift_vectors: Floats | None = None
    atom_energies: Floats | None = None
    potentials: Floats | None = None
    groups: GroupEnergies | None = None


@dataclass(frozen=True, eq=False)
class Series:
    """The fields of :class:`Result`, each with a first axis for the frames; ``None`` where not asked for.

    In ``groups``, only ``coulomb`` and ``lj`` have that axis.
    """

    forces: NDArray | None = None
    energy: Floats | None = None
    terms: dict[str, Floats] | None = None
    virial: Floats | None = None
    shift_forces: Floats | None = None
    shift_vectors: Floats | None = None
    atom_energies: Floats | None = None
    potentials: Floats | None = None
    groups: GroupEnergies | None = None


def map_arrays(function: Callable[..., NDArray], *parts: Any) -> Any:
    """Return the series that a function makes of the matching arrays of some results, or of some series."""
    first = parts[0]
    if isinstance(first, Result | Series):
        return Series(**map_arrays(function, *map(vars, parts)))
    if isinstance(first, GroupEnergies):
        return replace(first, **map_arrays(function, *({"coulomb": p.coulomb, "lj": p.lj} for p in parts)))
    if isinstance(first, dict):
        return {name: map_arrays(function, *(part[name] for part in parts)) for name in first}
    return None if first is None else function(*parts)


def as_series(result: Result | Series) -> Series:
    """Return a series as it is, and a result as a series of one frame."""
    return result if isinstance(result, Series) else map_arrays(lambda array: np.asarray(array)[None], result)


def term_names(settings: Settings) -> tuple[str, ...]:
    """Return the names of the nonbonded terms under these settings, in their order."""
    return (*TERMS, "lj_reciprocal") if settings.lj_pme else TERMS


def summed(parts: Sequence[Result], forces: NDArray) -> Result:
    """Add up the domains' energies, virials and shift forces, and return them with the given forces."""
    first, energy, terms = parts[0], None, None
    if first.terms is not None:
        terms = {name: math.fsum(part.terms[name] for part in parts if part.terms) for name in first.terms}
        energy = math.fsum(terms.values())
    if first.virial is None:
        return Result(forces, energy, terms)
    virial, shift_forces = np.sum(np.array([(part.virial, part.shift_forces) for part in parts]), axis=0)
    return Result(forces, energy, terms, virial, shift_forces, first.shift_vectors)
