"""The sums of ``kernels/sums.h``, by name."""

import numpy as np

from ..model.arrays import Floats
from ..model.result import TERMS
from .bonded import BONDED_TERMS

SUM_COUNT = 16
LIST_STATUS = np.dtype([("masked", np.uint32), ("core", np.uint32), ("clash", np.uint32), ("", np.uint32)])
TALLY = np.dtype([("status", LIST_STATUS), ("sums", np.int64, (16, SUM_COUNT))])
SYMMETRIC = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])
"""Where each element of a virial lies among the six that the kernels sum."""


def terms_of(sums: Floats, self_energy: float, with_bonded: bool) -> dict[str, float]:
    """Return the energies in kJ/mol, with zeros for the long-range terms."""
    lj, coulomb, _, _, _, _, _, _, lj_14, coulomb_14, *bonded = sums.tolist()
    terms = dict.fromkeys(TERMS, 0.0)
    terms.update(lj=lj, lj_14=lj_14, coulomb_short=coulomb + self_energy, coulomb_14=coulomb_14)
    return terms | dict(zip(BONDED_TERMS, bonded, strict=True)) if with_bonded else terms


def virial_of(sums: Floats) -> Floats:
    """Return the 3 × 3 virial in kJ/mol."""
    return sums[2:].take(SYMMETRIC)
