"""Helpers that read numbers, expressions and names from OpenMM's objects."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...model.arrays import Floats


def unitless(value: Any) -> Any:
    """Return what one of OpenMM's getters gave, without its unit.

    The getters answer in nm, kJ/mol, radians and e already, and converting costs more than the call itself.
    """
    return getattr(value, "_value", value)


def read_rows(getter: Callable[[int], Iterable[Any]], count: int, width: int) -> Floats:
    """Return the count × width numbers that a getter gives for the indices from 0 up."""
    values = itertools.chain.from_iterable(map(getter, range(count)))
    return np.fromiter(map(unitless, values), np.float64, count * width).reshape(count, width)


def custom_terms(force: Any, term: str, atoms: int) -> tuple[Floats, dict[str, Floats]]:
    """Return the atoms, and the parameters by name, of a custom force of "Bond" or "Torsion" terms."""
    names = parameter_names(force, term)
    getter = getattr(force, f"get{term}Parameters")

    def flattened(index: int) -> list[float]:
        *indices, parameters = getter(index)
        return [*indices, *parameters]

    table = read_rows(flattened, getattr(force, f"getNum{term}s")(), atoms + len(names))
    return table[:, :atoms], dict(zip(names, table[:, atoms:].T, strict=True))


def parameter_names(force: Any, term: str) -> list[str]:
    """Return the names of the parameters that a custom force has for each "Particle", "Bond" or "Torsion"."""
    count = getattr(force, f"getNumPer{term}Parameters")()
    return [getattr(force, f"getPer{term}ParameterName")(index) for index in range(count)]


def default_box(system: Any) -> Floats:
    """Return an OpenMM System's default box vectors, in nm."""
    return np.array([unitless(vector) for vector in system.getDefaultPeriodicBoxVectors()])


def canonical(expression: str) -> str:
    """Return an energy expression without spaces or a last semicolon, and with its definitions sorted."""
    energy, *definitions = "".join(expression.split()).rstrip(";").split(";")
    return ";".join([energy, *sorted(definitions)])


def describe(force: Any) -> str:
    """Describe a force for a message: its class, its own name and its expression."""
    words = type(force).__name__
    if force.getName() != words:
        words += f" {force.getName()!r}"
    if hasattr(force, "getEnergyFunction"):
        expression = " ".join(force.getEnergyFunction().split())
        words += f" ({expression[:80]}{'...' if len(expression) > 80 else ''})"
    return words
