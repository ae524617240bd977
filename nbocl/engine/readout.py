"""Turning what a settled domain has copied back into a result."""

import math

import numpy as np
from numpy.typing import NDArray

from ..model.result import Result
from ..opencl.arrays import DeviceArray
from ..opencl.host import copy_on_host
from .cell import Cell
from .offload import Offload
from .sums import terms_of, virial_of


def read_result(
    offload: Offload, cell: Cell, forces: NDArray | DeviceArray, energy: bool, virial: bool
) -> Result:
    """Return the real-space terms, with the home forces written to the given array."""
    stages = offload.stages
    if stages and isinstance(forces, DeviceArray):
        stages[0].port.deliver(forces)
    elif stages:
        copy_on_host(forces, stages[0].port.forces, offload.device)
    if not (energy or virial):
        return Result(forces)
    sums, total, terms = offload.sums(), None, None
    if energy:
        terms = terms_of(sums, offload.self_energy, offload.has_bonded)
        total = math.fsum(terms.values())
    if not virial:
        return Result(forces, total, terms)
    matrix = virial_of(sums)
    if cell.box is None:
        return Result(forces, total, terms, matrix, np.zeros((3, 3)), np.zeros((3, 3)))
    shift_forces = cell.reciprocal.dot(matrix)
    for stage in stages:
        shift_forces -= stage.port.moments()
    return Result(forces, total, terms, matrix, shift_forces, cell.box.copy())
