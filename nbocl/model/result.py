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
    """The results of one evaluation. A field that was not requested is ``None``.

    Attributes:
        forces: The N × 3 forces, in kJ/mol/nm. They are float64 unless ``out`` was float32.
        energy: The total potential energy, in kJ/mol.
        terms: The parts of the energy by name, in kJ/mol: ``lj``, ``lj_14``, ``lj_tail``, ``coulomb_short``
            (which includes the self and exclusion corrections), ``coulomb_14`` and ``coulomb_reciprocal``
            (which includes the neutralising background). LJ-PME adds ``lj_reciprocal``, and its self and
            exclusion corrections go into ``lj``. A :class:`Potential` adds its other terms.
        virial: The 3 × 3 virial W = −dU/d(strain), in kJ/mol. The pressure is (2K + trace W) / 3V.
        shift_forces: 3 × 3, in kJ/mol/nm, and zero without a box. Row k is −∂U/∂(box[k]) for the real-space
            pairs, with the atoms held at their positions wrapped into the box. If x holds the wrapped
            positions and f the real-space pairs' forces, the virial of those pairs is
            ``x.T @ f + shift_vectors.T @ shift_forces``.
        shift_vectors: The box vectors as the rows of a 3 × 3 array, in nm, and zero without a box.
        atom_energies: The energy of each of the N atoms, in kJ/mol: half of the energy of each of its pairs,
            plus its own terms. The values sum to the nonbonded energy.
        potentials: The electrostatic potential dU/dq at each of the N atoms, in kJ/mol/e. An exception
            contributes only if it has a ``coulomb_scale``.
        groups: The energies between groups, as :class:`GroupEnergies`.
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
    """The results of many frames, as :meth:`Nonbonded.compute_frames` returns them.

    A series has the fields of :class:`Result`, each with an extra first axis for the frames. A field that was
    not requested is ``None``. Within ``groups``, the energy matrices have the extra axis, but ``complete``
    and ``note`` do not.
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
