"""Which atoms can be decoupled, and under what. docs/decoupling.md has the definition."""

import copy
import warnings
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Indices, as_distinct_atoms, frozen
from .errors import InputError
from .particles import Particles, special_pairs
from .settings import Settings

COUPLED: Mapping[str, float] = MappingProxyType({"coulomb_off": 0.0, "lj_off": 0.0})
"""The two named parameters, with their first values."""
MOST_SOLUTE_ATOMS = 1000  # each is tested against every other atom in every step
NEUTRAL = 0.01  # e; files round their charges
DEFAULT_SIGMA = 0.3  # nm; of the soft core of a pair that lacks C6 or C12, as in GROMACS


def checked_solute(particles: Particles, atoms: ArrayLike) -> Indices:
    """Return the atoms in order, if they can be decoupled. Warn if they have a net charge."""
    solute = as_distinct_atoms(atoms, "atoms", "decouple", len(particles))
    if len(solute) > MOST_SOLUTE_ATOMS:
        raise InputError(
            f"the solute has {len(solute):,} atoms, and the limit is {MOST_SOLUTE_ATOMS:,}; decouple fewer"
        )
    _refuse_expression(particles)
    pairs = special_pairs(particles)
    inside = np.isin(pairs, solute)
    for row in np.flatnonzero(inside[:, 0] != inside[:, 1])[:1]:
        chosen, other = pairs[row] if inside[row, 0] else pairs[row, ::-1]
        raise InputError(
            f"atom {chosen} is to be decoupled, but atom {other} of the same molecule is not; decouple whole "
            "molecules, with their virtual sites"
        )
    if abs(charge := particles.charges[solute].sum()) > NEUTRAL:
        warnings.warn(
            f"the solute has a net charge of {charge:+.3g} e, so decoupling changes the charge of the system "
            "(under PME a uniform background makes up for it); its free energy depends on the size of the "
            "box and is not corrected for that, so correct it yourself",
            stacklevel=3,
        )
    return frozen(np.sort(solute))


def check_decoupling_suits(particles: Particles, settings: Settings) -> None:
    """Refuse what has no soft core."""
    _refuse_expression(particles)
    if settings.lj_pme:
        raise InputError(
            "lj_pme cannot go with decoupling, as its mesh has no soft core; set lj_pme=False, and the tail "
            "correction follows lj_off"
        )


def check_state(values: Mapping[str, float]) -> None:
    """Refuse values of the two parameters that lie beyond the ends of the path."""
    for name in COUPLED:
        if not 0 <= values[name] <= 1:
            raise InputError(f"{name} is {values[name]:g}; give a number from 0 (coupled) to 1 (decoupled)")


def without_lj(particles: Particles, atoms: Indices) -> Particles:
    """Return a copy in which these atoms have no Lennard-Jones interactions but their exceptions."""
    bare, chosen = copy.copy(particles), np.isin(np.arange(len(particles)), atoms)
    if particles.mixing == "table":
        bare.types = np.where(chosen, len(particles.c6), particles.types)
        bare.c4, bare.c6, bare.c12 = (np.pad(table, (0, 1)) for table in (bare.c4, bare.c6, bare.c12))
    else:
        bare.epsilon = np.where(chosen, 0.0, particles.epsilon)
    return bare


def _refuse_expression(particles: Particles) -> None:
    if particles.mixing == "expression":
        raise InputError(
            "a pair potential given as an expression cannot be decoupled, as the soft core is defined for "
            "Lennard-Jones alone; use a mixing rule or Particles.from_table"
        )
