"""Converting OpenMM's quantities to plain numbers in nbocl's units, and refusing other libraries'."""

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import InputError

# Each makes the unit from the module openmm.unit.
UNITS: dict[str, Callable[[Any], Any]] = {
    "nm": lambda u: u.nanometer,
    "1/nm": lambda u: u.nanometer**-1,
    "ps": lambda u: u.picosecond,
    "1/ps": lambda u: u.picosecond**-1,
    "nm/ps": lambda u: u.nanometer / u.picosecond,
    "g/mol": lambda u: u.dalton,
    "e": lambda u: u.elementary_charge,
    "e²": lambda u: u.elementary_charge**2,
    "K": lambda u: u.kelvin,
    "bar": lambda u: u.bar,
    "1/bar": lambda u: u.bar**-1,
    "bar nm": lambda u: u.bar * u.nanometer,
    "kJ/mol": lambda u: u.kilojoule_per_mole,
    "kJ/mol/ps": lambda u: u.kilojoule_per_mole / u.picosecond,
    "kJ/mol/nm": lambda u: u.kilojoule_per_mole / u.nanometer,
    "kJ/mol/nm²": lambda u: u.kilojoule_per_mole / u.nanometer**2,
    "kJ nm⁴/mol": lambda u: u.kilojoule_per_mole * u.nanometer**4,
    "kJ nm⁶/mol": lambda u: u.kilojoule_per_mole * u.nanometer**6,
    "kJ nm¹²/mol": lambda u: u.kilojoule_per_mole * u.nanometer**12,
}
ANY_UNIT = "any"
"""For a number whose dimension only an expression knows. It is taken in nm, ps, kJ/mol, e, K and radians."""

PLAIN_TYPES = frozenset({np.ndarray, float, int, bool, type(None), np.float64, np.float32, np.int64})
MOST_AXES = 4  # no argument has more, so deeper lists are refused for their shape


def without_unit(value: Any, name: str, unit: str | None) -> Any:
    """Return a caller's value as plain numbers in this unit. A value that has no unit comes back as it is.

    Args:
        value: Anything; quantities may lie at any depth of lists and tuples.
        name: The argument's, for an error.
        unit: A key of ``UNITS``, or ``ANY_UNIT``, or ``None`` for a pure number.
    """
    if type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, list | tuple):
        return _items_without_unit(value, name, unit, MOST_AXES) if _may_hold_units(value) else value
    if not _is_openmm_quantity(value):
        refuse_foreign_unit(value, name, unit)
        return value
    numbers, factor = without_unit(value._value, name, None), _factor(value.unit, unit)
    if factor is None:
        raise InputError(f"{name} is in {value.unit}; {_remedy(unit)}")
    try:
        return numbers if factor == 1 else np.multiply(numbers, factor, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error


def refuse_foreign_unit(value: object, name: str, unit: str | None) -> None:
    """Refuse what carries a unit that numpy would drop, as the arrays of pint, unyt and astropy do."""
    for attribute in ("units", "unit"):
        if (found := getattr(value, attribute, None)) is not None and not _is_openmm_quantity(value):
            wanted = {None: "", ANY_UNIT: " in nm, ps, kJ/mol, e and K"}.get(unit, f" in {unit}")
            raise InputError(
                f"{name} is a {type(value).__module__}.{type(value).__name__} in '{found}', and only "
                f"OpenMM's units are converted; give plain numbers{wanted}"
            )


def _is_openmm_quantity(value: object) -> bool:
    # If OpenMM has not been imported, nothing can be one of its quantities.
    return isinstance(value, getattr(sys.modules.get("openmm.unit"), "Quantity", ()))


def _may_hold_units(items: Any) -> bool:
    """Look through nested lists a level at a time, which is much faster than item by item."""
    for _ in range(MOST_AXES):
        kinds = set(map(type, items))
        if kinds <= PLAIN_TYPES:
            return False
        if not all(issubclass(kind, list | tuple) for kind in kinds):
            return True
        items = list(itertools.chain.from_iterable(items))
    return False


def _items_without_unit(items: Any, name: str, unit: str | None, axes: int) -> Any:
    if not isinstance(items, list | tuple):
        return without_unit(items, name, unit)
    return [_items_without_unit(item, name, unit, axes - 1) for item in items] if axes else items


@functools.lru_cache(256)
def _factor(given: Any, unit: str | None) -> float | None:
    """Return what takes a number in one of OpenMM's units to this one, or None if the dimensions differ."""
    module = sys.modules["openmm.unit"]
    if unit == ANY_UNIT:
        # An energy that is not per mole, such as eV or bar nm³, would be off by Avogadro's number.
        powers = dict(given.iter_base_dimensions())
        if powers.get(module.amount_dimension, 0) != -powers.get(module.mass_dimension, 0):
            return None
        wanted = module.md_unit_system.express_unit(given)
    else:
        wanted = module.dimensionless if unit is None else UNITS[unit](module)
    return float(given.conversion_factor_to(wanted)) if given.is_compatible(wanted) else None


def _remedy(unit: str | None) -> str:
    if unit is None:
        return "give plain numbers, as it has no dimension"
    if unit == ANY_UNIT:
        return "give energies and masses per mole, multiplying by AVOGADRO_CONSTANT_NA if need be"
    return f"give a quantity that converts to {unit}, or plain numbers in that unit"
