"""The tabulated functions and global parameters of OpenMM's custom forces."""

from typing import Any

import numpy as np

from ...expressions.tabulated import Tabulated


def read_parameters(force: Any) -> dict[str, float]:
    """Return the default value of each of a custom force's global parameters."""
    numbers = range(force.getNumGlobalParameters())
    return {force.getGlobalParameterName(n): force.getGlobalParameterDefaultValue(n) for n in numbers}


def read_functions(force: Any) -> dict[str, Tabulated]:
    """Return a custom force's tabulated functions by name."""
    numbers = range(force.getNumTabulatedFunctions() if hasattr(force, "getNumTabulatedFunctions") else 0)
    return {force.getTabulatedFunctionName(n): _tabulated(force.getTabulatedFunction(n)) for n in numbers}


def _tabulated(function: Any) -> Tabulated:
    """OpenMM gives the sizes unless there is one axis, the values with x fastest, and then any ranges."""
    name, parameters = type(function).__name__, function.getFunctionParameters()
    if name == "Discrete1DFunction":
        return Tabulated(parameters)
    sizes = {"1D": 0, "2D": 2, "3D": 3}[name.removesuffix("Function")[-2:]]
    values = np.reshape(parameters[sizes], parameters[:sizes] or -1, order="F")
    ends = parameters[sizes + 1 :]
    return Tabulated(values, list(zip(ends[::2], ends[1::2], strict=True)) or None, function.getPeriodic())
