"""Excluded pairs and exceptions, for ``kernels/forces/exclusions.h``."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...model import Indices, Particles, Settings, coulomb_constant
from ...model.particles import are_direct, exception_rows, special_pairs
from ...opencl import struct
from .potentials import screens_exclusions
from .term import ForceTerm, Listed, Locality

# All that follows the atoms is zero or NaN for a pair that is no exception.
EXCLUDED_PAIR = struct(
    "ExcludedPair",
    16,
    i="int",
    j="int",
    charge_product="float",  # times Coulomb's constant
    c6="float",  # times 6
    c12="float",  # times 12
    coulomb_scale="float",  # as in Exceptions
    lj_scale="float",
    is_unexcluded="uchar",  # an exception that has the other pair terms too, and so needs no correction
    is_direct="uchar",  # it takes no periodic image
)
IsRigid = Callable[[Indices], NDArray[np.bool_]]
"""Says which of some pairs are held at a fixed distance."""


class Exclusions(ForceTerm):
    """The 1-4 pairs, and the correction for what a mesh or the reaction field puts between excluded atoms.

    Constraints undo all that a rigid pair's forces do, so it is evaluated only for energies and the virial.
    """

    energy_names = ("coulomb_short", "lj_14", "coulomb_14")

    def __init__(self, particles: Particles, settings: Settings, is_rigid: IsRigid | None) -> None:
        exclusions, exceptions = special_pairs(particles), particles.exceptions
        self._pairs = pairs = np.zeros(len(exclusions), EXCLUDED_PAIR.dtype)
        pairs["coulomb_scale"] = pairs["lj_scale"] = np.nan
        pairs["is_unexcluded"][len(particles.exclusions) :] = 1
        pairs["is_direct"] = are_direct(particles, exclusions)
        rows = exception_rows(particles)
        self._is_needed = np.full(len(pairs), screens_exclusions(settings) or settings.lj_pme)
        factors = {"charge_product": coulomb_constant(settings), "c6": 6, "c12": 12}
        factors |= {"coulomb_scale": 1, "lj_scale": 1}
        for name, factor in factors.items():
            pairs[name][rows] = factor * getattr(exceptions, name)
            self._is_needed |= np.abs(pairs[name]) > 0
        self._is_rigid = np.zeros(len(pairs), bool) if is_rigid is None else is_rigid(exclusions)

    def listed(self, locality: Locality) -> Listed:
        excluded = locality.pair_list.excluded
        rigid, needed = self._is_rigid[excluded.rows], self._is_needed[excluded.rows]
        flexible = np.flatnonzero(needed & ~rigid)
        order = np.concatenate([flexible, np.flatnonzero(needed & rigid)])
        pairs: NDArray = self._pairs.take(excluded.rows[order])
        pairs["i"], pairs["j"] = excluded.i[order], excluded.j[order]
        arguments = {"excluded": locality.workspace.shared(EXCLUDED_PAIR, pairs)}
        return Listed('#include "forces/exclusions.h"', "excluded_pair", arguments, len(pairs), len(flexible))
