"""From the totals of a call's report to its energies, its virial and its shift forces."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...model import Result
from ..box import Box
from ..constants import FIXED_PER_UNIT, MOST_SUMS
from ..energies import tensor_rows
from ..force_field import ForceField

MESH = 1
"""The totals have a row for the real-space sums, this one for the mesh's, and one for the moments."""
MOMENT_DEFINES = {"SITES_VIRIAL": 9, "MOMENT_SLOTS": 24}
"""The moments are the nine of the shift forces, and then the nine that virtual sites add to the virial."""
VIRIAL, SHIFT_FORCES, ENERGIES = slice(9), slice(9, 18), slice(18, None)  # among the results


class Readout:
    """All results are linear in the totals, so one product finds them, which suits a small call."""

    _box: Box | None = None  # for which the matrix has the shift forces' rows

    def __init__(self, field: ForceField) -> None:
        self._field, self._names = field, field.energy_names
        # Each total stands for its unit vector, so the results come out as rows of the matrix.
        sums, mesh_sums, moments = np.eye(3 * MOST_SUMS).reshape(3, MOST_SUMS, -1) / FIXED_PER_UNIT
        real_space, mesh = tensor_rows(sums), tensor_rows(mesh_sums)
        zeros = {name: np.zeros(3 * MOST_SUMS) for name in self._names}
        energies = field.add_energies(zeros, sums, mesh_sums).values()
        self._matrix = np.vstack([real_space + mesh + moments[9:18], moments[:9], *energies])
        self._real_space, self._moments = real_space.reshape(3, -1), moments[:9]

    def begin(self, box: Box, energy: bool, virial: bool) -> Callable[[NDArray, NDArray], Result]:
        """Do all that needs no results, and return what makes a ``Result`` of the forces and the totals."""
        results = np.zeros(len(self._matrix))
        energies = results[ENERGIES]
        tensors: tuple = ()
        if energy:
            energies[:] = [*self._field.host_energies(box.volume).values()]
        if virial:
            self._follow(box)
            results[:9:4] = self._field.host_virial(box.volume)
            vectors = np.zeros((3, 3)) if box.vectors is None else box.vectors.copy()
            tensors = results[VIRIAL].reshape(3, 3), results[SHIFT_FORCES].reshape(3, 3), vectors

        def complete(forces: NDArray, totals: NDArray) -> Result:
            np.add(results, self._matrix.dot(totals.ravel()), out=results)
            if not energy:
                return Result(forces, None, None, *tensors)
            values = energies.tolist()
            return Result(forces, math.fsum(values), dict(zip(self._names, values, strict=True)), *tensors)

        return complete

    def _follow(self, box: Box) -> None:
        if box is not self._box and box.vectors is not None:
            self._matrix[SHIFT_FORCES] = box.reciprocal.dot(self._real_space).reshape(9, -1) - self._moments
        elif box is not self._box:
            self._matrix[SHIFT_FORCES] = 0
        self._box = box
