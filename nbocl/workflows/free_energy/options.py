"""The checks of those options that only a free energy has."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...dynamics.conditions import UNITS
from ...dynamics.thermodynamic_states import AIMS
from ...io.trajectories.writer import FORMATS
from ...model import InputError, as_floats
from ...model.term import checked_parameters
from ..run.request import Checks, checked_selection
from .windows import MOST_WINDOWS


def _states(value: Any, flag: str) -> list[dict[str, float]]:
    if isinstance(value, Iterable) and not isinstance(value, Mapping | str):
        value = list(value)
    if not (isinstance(value, list) and all(isinstance(state, Mapping) for state in value)):
        raise InputError(f"{flag} is {value!r}; give a dict for each window, as in [{{'k': 0}}, {{'k': 1}}]")
    if not 2 <= len(value) <= MOST_WINDOWS:
        raise InputError(f"{flag} lists {len(value)}; give 2 to {MOST_WINDOWS}")
    return [{name: _state_value(name, each) for name, each in state.items()} for state in value]


def _state_value(name: str, value: Any) -> float:
    if name in AIMS:
        return float(as_floats(value, name, (), UNITS[name]))
    return checked_parameters({name: value})[name]


def _umbrella(value: Any, flag: str) -> tuple[Any, ...]:
    if not (isinstance(value, tuple | list) and len(value) == 3):
        raise InputError(f"{flag} is {value!r}; give two selections and a span, as in (a, b, (0.3, 1.2, 19))")
    *groups, span = value
    text = ":".join(map(str, span)) if isinstance(span, tuple | list) else str(span)
    return *(checked_selection(group, flag) for group in groups), text


def _trajectory_format(value: Any, flag: str) -> str:
    if f".{(name := str(value).removeprefix('.'))}" not in FORMATS:
        raise InputError(f"{flag} is {value!r}; give the format of the windows' files: xtc, trr, dcd or nc")
    return name


CHECKS: Checks = {"states": _states, "umbrella": _umbrella, "trajectories": _trajectory_format}
