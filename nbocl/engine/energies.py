"""The fixed-point sums of ``kernels/sums.h``: a slot for each element of the virial, and for each energy."""

from collections.abc import Iterable

import numpy as np

from ..model import Floats, InputError
from ..opencl import struct
from .constants import MOST_SUMS, SUM_COPIES

SUMS = struct(
    "Sums",
    out_of_range="uint",  # a force or a contribution was too large, or not a number
    large="uint",  # the sizes of the large contributions, added up
    totals=f"long[{SUM_COPIES}][{MOST_SUMS}]",
)
SYMMETRIC = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])
"""Where each element of a symmetric tensor lies among its six slots."""


def energy_slots(names: Iterable[str]) -> dict[str, int]:
    """Return a slot for each distinct name, after the virial's six."""
    slots = {name: slot for slot, name in enumerate(dict.fromkeys(names), start=6)}
    if len(slots) > MOST_SUMS - 6:
        raise InputError(
            f"there are {len(slots)} named energies, and the limit is {MOST_SUMS - 6}; merge some"
        )
    return slots


def tensor_of(sums: Floats) -> Floats:
    """Return the 3 × 3 tensor in the first six slots, of one row of sums or of each."""
    return sums.take(SYMMETRIC, axis=-1)


def tensor_rows(rows: Floats) -> Floats:
    """Return a row for each of the tensor's nine elements, from a matrix that has a row for each slot."""
    return rows[SYMMETRIC.ravel()]
