"""OpenMM's serialized Systems."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...model import InputError, System
from ..files import Kind, read_text, reading
from ..topologies import Source
from .couplings import couplings_parameters, read_couplings
from .system import from_openmm


def read_serialized(path: Path, parameters: Mapping[str, float]) -> Source:
    """Read the XML of an OpenMM System, with the values that a State gives its global parameters."""
    with reading(path, Kind.SYSTEM):
        text = read_text(path)
        # OpenMM's parser takes a file that breaks off for a smaller system, or crashes on it.
        if not text.rstrip().endswith("</System>"):
            raise ValueError("it is cut short, and does not end in </System>")
        # OpenMM would unpickle, and so run, whatever code this force holds.
        if 'type="PythonForce"' in text:
            raise ValueError("it has a PythonForce, which nbocl cannot compute; remove that force")
        system = _deserialize(text)
    for force in system.getForces():
        for index in range(getattr(force, "getNumGlobalParameters", int)()):
            if (name := force.getGlobalParameterName(index)) in parameters:
                force.setGlobalParameterDefaultValue(index, parameters[name])
    read, couplings = imported(path, system), read_couplings(system, parameters)
    kept = {**read._state_parameters, **couplings_parameters(system, parameters)}
    return Source(replace(read, _couplings=couplings, _state_parameters=kept))


def imported(path: Path, system: Any, topology: Any = None) -> System:
    """Return the System of the OpenMM System that was made from this file."""
    try:
        return from_openmm(system, topology=topology)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _deserialize(text: str) -> Any:
    import openmm

    try:
        return openmm.XmlSerializer.deserialize(text)
    except openmm.OpenMMException as error:
        if plugin := re.search(r"no serialization proxy registered for type \W?(\w+)", str(error)):
            raise ValueError(
                f"it has a {plugin[1]}, from a plugin of OpenMM, which nbocl lacks; remove that force"
            ) from error
        if "Unsupported version" in str(error):
            raise ValueError(f"it is from a later OpenMM than {openmm.__version__}; update OpenMM") from error
        raise
