"""From the totals of a call's report to its energies, its virial and its shift forces."""

import math

import numpy as np
from numpy.typing import NDArray

from ...model import Floats, Result
from ..box import Box
from ..constants import FIXED_PER_UNIT, MOST_SUMS
from ..energies import tensor_of
from ..force_field import ForceField

MESH = 1
"""The totals have a row for the real-space sums, this one for the mesh's, and one for the moments."""
MOMENT_DEFINES = {"SITES_VIRIAL": 9, "MOMENT_SLOTS": 24}
"""The moments are the nine of the shift forces, and then the nine that virtual sites add to the virial."""
TENSORS = (
    27  # the virial, its real-space part and the shift forces' moments come first, and then the energies
)


class Readout:
    """All of those are linear in the totals, so one product finds them, which suits a small call."""

    def __init__(self, field: ForceField) -> None:
        self._field, self._names = field, list(field.host_energies(1.0))
        # Each total stands for its unit vector, so the results come out as rows of the matrix.
        sums, mesh_sums, moments = np.eye(3 * MOST_SUMS).reshape(3, MOST_SUMS, -1) / FIXED_PER_UNIT
        real_space, mesh = (tensor_of(each.T).reshape(-1, 9).T for each in (sums, mesh_sums))
        energies = field.add_energies(
            {name: np.zeros(3 * MOST_SUMS) for name in self._names}, sums, mesh_sums
        )
        self._matrix = np.vstack(
            [real_space + mesh + moments[9:18], real_space, moments[:9], *energies.values()]
        )

    def constants(self, volume: float) -> Floats:
        """Return what the host adds to the product, in a box of so many nm³."""
        constants = np.zeros(len(self._matrix))
        constants[:9:4], constants[TENSORS:] = (
            self._field.host_virial(volume),
            [*self._field.host_energies(volume).values()],
        )
        return constants

    def result(
        self, forces: NDArray, totals: NDArray, constants: Floats, box: Box, energy: bool, virial: bool
    ) -> Result:
        """Return the result with these forces, and with what was asked for."""
        constants += self._matrix.dot(totals.ravel())
        terms = dict(zip(self._names, constants[TENSORS:].tolist(), strict=True)) if energy else None
        total = None if terms is None else math.fsum(terms.values())
        if not virial:
            return Result(forces, total, terms)
        tensors = constants[:TENSORS].reshape(3, 3, 3)
        if box.vectors is None:
            return Result(forces, total, terms, tensors[0], np.zeros((3, 3)), np.zeros((3, 3)))
        shift_forces = box.reciprocal.dot(tensors[1]) - tensors[2]
        return Result(forces, total, terms, tensors[0], shift_forces, box.vectors.copy())
