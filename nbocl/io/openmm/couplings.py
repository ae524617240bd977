"""The thermostat and the barostat that an OpenMM System holds, as keywords of a simulation."""

from collections.abc import Mapping
from typing import Any

from ...model.constants import WATER_COMPRESSIBILITY
from ...model.system import Couplings
from .values import unitless

PRESSURE_GETTERS = ("Pressure", "PressureX", "PressureY", "PressureZ")
NAME_GETTERS = ("Temperature", "CollisionFrequency", "SurfaceTension", *PRESSURE_GETTERS)
"""The methods by which a thermostat or a barostat gives the names of its parameters."""


def read_couplings(system: Any, parameters: Mapping[str, float]) -> Couplings:
    """Return the System's. The ``parameters`` of a State replace the values with which its forces start."""
    thermostat: dict[str, Any] = {}
    barostats = []
    for force in system.getForces():
        if type(force).__name__ == "AndersenThermostat":
            temperature = _value(force, "Temperature", parameters)
            friction = _value(force, "CollisionFrequency", parameters)
            if friction > 0:  # Langevin friction renews velocities at the same rate as its collisions
                thermostat = {"temperature": temperature, "friction": friction}
        elif type(force).__name__.endswith("Barostat") and force.getFrequency() > 0:
            barostats.append(force)
    if not barostats:
        return Couplings(thermostat)
    force, kind = barostats[0], type(barostats[0]).__name__
    if hasattr(force, "Temperature"):
        thermostat = {"temperature": _value(force, "Temperature", parameters)} | thermostat
    if kind == "MonteCarloAnisotropicBarostat":
        keywords, lacking = _anisotropic(force, parameters)
    else:
        keywords, lacking = {"pressure": _value(force, "Pressure", parameters), "barostat": "isotropic"}, None
        if kind == "MonteCarloMembraneBarostat":
            shape, lacking = _membrane(force, _value(force, "SurfaceTension", parameters))
            keywords |= shape
        elif kind != "MonteCarloBarostat":
            lacking = f"the system's {kind}"
    if len(barostats) > 1:
        lacking = f"a means to run the system's {len(barostats)} barostats at once"
    return Couplings(thermostat, keywords, lacking)


def couplings_parameters(system: Any, parameters: Mapping[str, float]) -> dict[str, float]:
    """Return those of a State's parameters that belong to the System's thermostat or barostat."""
    forces = system.getForces()
    names = {getattr(force, name)() for force in forces for name in NAME_GETTERS if hasattr(force, name)}
    return {name: value for name, value in parameters.items() if name in names}


def _value(force: Any, name: str, parameters: Mapping[str, float]) -> float:
    return parameters.get(getattr(force, name)(), unitless(getattr(force, f"getDefault{name}")()))


def _anisotropic(force: Any, parameters: Mapping[str, float]) -> tuple[dict[str, Any], str | None]:
    """Return the keywords of a MonteCarloAnisotropicBarostat, and what nbocl lacks of it."""
    moves = [getattr(force, f"getScale{axis}")() for axis in "XYZ"]
    pressures = [
        parameters.get(getattr(force, f"Pressure{axis}")(), default)
        for axis, default, is_moved in zip("XYZ", unitless(force.getDefaultPressure()), moves, strict=True)
        if is_moved
    ]
    keywords = {"pressure": pressures[0], "barostat": "anisotropic"}
    keywords["compressibility"] = [WATER_COMPRESSIBILITY * is_moved for is_moved in moves]
    if len(set(pressures)) > 1:
        return keywords, "a barostat with another pressure along each axis, which the system has"
    return keywords, None


def _membrane(force: Any, tension: float) -> tuple[dict[str, Any], str | None]:
    """Return a MonteCarloMembraneBarostat's keywords for the box's shape, and what nbocl lacks of it."""
    along_z = WATER_COMPRESSIBILITY * (force.getZMode() != force.ZFixed)
    keywords: dict[str, Any] = {"compressibility": [WATER_COMPRESSIBILITY, WATER_COMPRESSIBILITY, along_z]}
    is_isotropic = force.getXYMode() == force.XYIsotropic
    keywords |= {"barostat": "semi-isotropic" if is_isotropic else "anisotropic", "surface_tension": tension}
    if force.getZMode() == force.ConstantVolume:
        return keywords, "the ConstantVolume mode of the system's MonteCarloMembraneBarostat"
    if tension and not is_isotropic:
        return keywords, "a surface tension in the XYAnisotropic mode, which the system's barostat has"
    return keywords, None
