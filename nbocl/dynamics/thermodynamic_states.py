"""The states among which replicas are shared, and the reduced energies that follow from them."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..model import BAR, BOLTZMANN, Floats, InputError
from ..model.term import checked_parameters
from .conditions import Conditions
from .run_data import RunSetup

AIMS = ("temperature", "pressure")


@dataclass(frozen=True)
class ThermodynamicState:
    """Conditions, and the values of some or all named parameters."""

    conditions: Conditions
    parameters: Mapping[str, float]

    def as_dict(self) -> dict[str, float]:
        """Return it as a user gives one."""
        aims = {name: getattr(self.conditions, name) for name in AIMS}
        return {name: value for name, value in aims.items() if value is not None} | dict(self.parameters)


def checked_states(given: Any, common: Mapping[str, Any]) -> list[ThermodynamicState]:
    """Return a user's states. ``common`` has the fields of :class:`Conditions`, for what they leave out."""
    is_list = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
    if not is_list or not (given := list(given)):
        raise InputError(
            f"states is {given!r}; give a list with a dict for each replica, such as [{{'temperature': 300}}]"
        )
    states = []
    for number, state in enumerate(given):
        if not isinstance(state, Mapping):
            raise InputError(f"state {number} is {state!r}; give a dict, such as {{'temperature': 300}}")
        with _naming_state(number, len(given)):
            conditions = Conditions(**{**common, **{name: state[name] for name in AIMS if name in state}})
            conditions.check_choices_act()
            parameters = checked_parameters({name: state[name] for name in state if name not in AIMS})
        states.append(ThermodynamicState(conditions, parameters))
    _check_same_ensemble(states)
    return states


def _check_same_ensemble(states: Sequence[ThermodynamicState]) -> None:
    """Refuse states of which only some have a thermostat, or a barostat."""
    for name in AIMS:
        lacks = [getattr(state.conditions, name) is None for state in states]
        if any(lacks) and not all(lacks):
            raise InputError(
                f"state {lacks.index(False)} has a {name} and state {lacks.index(True)} has none; replicas "
                "take the same kind of step, so give one to all states or to none"
            )


def completed(states: Sequence[ThermodynamicState], setup: RunSetup) -> list[ThermodynamicState]:
    """Return the states with all of the force field's parameters, checked and in its order."""
    _check_same_ensemble(states)
    firsts = setup.force_field.named_parameters
    for name in firsts.keys() & AIMS if setup.names_replicas else ():
        raise InputError(f"the system has a parameter {name!r}, which a state could not set; rename it")
    known = [*AIMS, *firsts]
    for number, state in enumerate(states):
        for name in state.parameters.keys() - firsts.keys():
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"did you mean {close[0]!r}?" if close else f"a state may set {', '.join(known)}"
            raise InputError(f"state {number} sets {name!r}, which is no parameter of the system; {remedy}")
        with _naming_state(number, len(states)):
            setup.force_field.check_parameters({**firsts, **state.parameters})
    return [replace(state, parameters={**firsts, **state.parameters}) for state in states]


def parameter_rows(states: Iterable[ThermodynamicState]) -> Floats:
    """Return a row of the parameters' values for each complete state."""
    return np.array([list(state.parameters.values()) for state in states])


def reduced(states: Sequence[ThermodynamicState], energies: Floats, boxes: Floats | None) -> Floats:
    """Return (U + pV − γA) / kT, from replicas × states of U in kJ/mol. A is the box's area in x and y."""
    conditions = [state.conditions for state in states]
    if boxes is not None and conditions[0].pressure is not None:
        volumes, areas = np.abs(np.linalg.det(boxes)), np.abs(np.linalg.det(boxes[:, :2, :2]))
        energies = energies + BAR * np.outer(volumes, np.array([each.pressure for each in conditions]))
        energies -= BAR * conditions[0].surface_tension * areas[:, None]
    return energies / (BOLTZMANN * np.array([each.temperature for each in conditions]))


@contextmanager
def _naming_state(number: int, count: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"state {number}: {error}" if count > 1 else str(error)) from None
