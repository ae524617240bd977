"""The time step, and what the thermostat and the barostat aim at."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from enum import Enum
from numbers import Real
from typing import Any

from ..model import InputError, System, without_unit
from ..model.arrays import as_floats
from ..model.constants import WATER_COMPRESSIBILITY

LONGEST_STEP = 0.1  # ps
THERMOSTATS = ("langevin", "v-rescale")
BOX_MODES = {"isotropic": [[0, 1, 2]], "semi-isotropic": [[0, 1], [2]], "anisotropic": [[0], [1], [2]]}
"""For each barostat, the sets of axes that are scaled alike."""
PRESSURE_TIME = 2.0  # ps
DEFAULTS: dict[str, Any] = {"thermostat": "langevin", "barostat": "isotropic", "surface_tension": 0.0}
DEFAULTS |= {"compressibility": [WATER_COMPRESSIBILITY] * 3, "pressure_time": PRESSURE_TIME}
"""What a run had whose checkpoint does not name these."""
SETTABLE = ("dt", "temperature", "pressure", "friction")
UNITS = dict(dt="ps", temperature="K", pressure="bar", friction="1/ps", hydrogen_mass="g/mol")
UNITS |= dict(drift_tolerance="kJ/mol/ps", surface_tension="bar nm", pressure_time="ps")


class Unstated(Enum):
    """The default of an argument for which the system's own thermostat or barostat may have a value."""

    AS_IN_SYSTEM = "as in the system"


AS_IN_SYSTEM = Unstated.AS_IN_SYSTEM


@dataclass(frozen=True)
class Conditions:
    """:class:`Simulation`'s arguments of these names."""

    dt: float
    temperature: float | None = None
    pressure: float | None = None
    friction: float = 1.0
    hydrogen_mass: float | None = None
    drift_tolerance: float | None = None
    thermostat: str = "langevin"
    barostat: str = "isotropic"
    surface_tension: float = 0.0
    compressibility: Any = WATER_COMPRESSIBILITY  # it becomes a tuple with a number for each axis
    pressure_time: float = PRESSURE_TIME

    def __post_init__(self) -> None:
        self._check("dt", 0, LONGEST_STEP, f"of ps above 0 and under {LONGEST_STEP}; 2 fs is 0.002")
        self._check("friction", 0, math.inf, "above 0, in 1/ps")
        self._check("surface_tension", -math.inf, math.inf, "in bar nm")
        self._check("pressure_time", 0, math.inf, "above 0, in ps")
        for name, choices in (("thermostat", THERMOSTATS), ("barostat", tuple(BOX_MODES))):
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise InputError(f"{name} is {value!r}; give one of {', '.join(map(repr, choices))}")
        for name, low, wanted in (
            ("temperature", 0, "above 0, in K"),
            ("pressure", -math.inf, "in bar"),
            ("hydrogen_mass", 0, "above 0, in g/mol"),
            ("drift_tolerance", 0, "above 0, in kJ/mol/ps an atom"),
        ):
            if getattr(self, name) is not None:
                self._check(name, low, math.inf, wanted)
        if self.pressure is not None and self.temperature is None:
            raise InputError("a constant pressure needs a thermostat; give a temperature too")
        if self.drift_tolerance is not None and self.temperature is None:
            raise InputError("a drift tolerance needs a thermostat; give a temperature, or leave it out")
        if self.surface_tension and self.barostat != "semi-isotropic":
            raise InputError(
                f"a surface tension needs the semi-isotropic barostat, not the {self.barostat} one; choose "
                "that, or leave the tension out"
            )
        self._check_compressibility()

    @property
    def box_modes(self) -> list[list[int]]:
        """The sets of axes that the barostat scales alike, without those whose lengths are held."""
        return [axes for axes in BOX_MODES[self.barostat] if self.compressibility[axes[0]]]

    def check_choices_act(self) -> None:
        """Refuse a thermostat or barostat that was chosen, but has nothing to aim at."""
        for name, aim in (("thermostat", "temperature"), ("barostat", "pressure")):
            if getattr(self, name) != DEFAULTS[name] and getattr(self, aim) is None:
                raise InputError(f"the {getattr(self, name)} {name} needs a {aim}; give one, or leave it out")

    def shifts_velocities_from(self, earlier_dt: float) -> bool:
        """Say whether the half-step velocities must be moved in time, as they must to conserve the energy."""
        return self.temperature is None and self.dt != earlier_dt

    def stored(self) -> dict[str, Any]:
        """Return them as a checkpoint's header has them."""
        values = asdict(self) | {"compressibility": list(self.compressibility)}
        return {name: value for name, value in values.items() if (name, value) not in DEFAULTS.items()}

    def _check_compressibility(self) -> None:
        values = tuple(as_floats(self.compressibility, "compressibility", (3,), "1/bar").tolist())
        if min(values) < 0 or max(values) == 0:
            raise InputError(
                f"compressibility is {self.compressibility!r}; give a number above 0 in 1/bar, or one for "
                "each axis, with 0 for a length that is held"
            )
        if any(values[axis] != values[axes[0]] for axes in BOX_MODES[self.barostat] for axis in axes):
            raise InputError(
                f"compressibility is {self.compressibility!r}, but it differs between axes that the "
                f"{self.barostat} barostat scales alike; give those one value, or choose another barostat"
            )
        object.__setattr__(self, "compressibility", values)

    def _check(self, name: str, low: float, high: float, wanted: str) -> None:
        value = without_unit(getattr(self, name), name, UNITS[name])
        if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
            raise InputError(f"{name} is {value!r}; give a number {wanted}")
        object.__setattr__(self, name, float(value))


def with_systems_own(system: System, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of :class:`Conditions` among the arguments, and the system's own for those left out.

    ``None`` for the temperature or for the pressure turns the system's barostat off.
    """
    names = [field.name for field in fields(Conditions)]
    given = {name: arguments[name] for name in names if arguments.get(name, AS_IN_SYSTEM) is not AS_IN_SYSTEM}
    thermostat, barostat, lacking = system._couplings
    if any(name in given and given[name] is None for name in ("temperature", "pressure")):
        return {**thermostat, **given}
    if lacking and "barostat" not in given:
        raise InputError(
            f"nbocl lacks {lacking}; choose another barostat (--barostat, or barostat=), or a constant "
            "volume (--pressure none, or pressure=None)"
        )
    if lacking or given.get("barostat") not in (None, barostat.get("barostat")):
        barostat = {name: barostat[name] for name in barostat.keys() & {"pressure"}}  # of another kind
    return {**thermostat, **barostat, **given}


def apart_from_numbers(options: dict[str, Any]) -> dict[str, Any]:
    """Return stored conditions and settings, less the values that can change while the lists stay."""
    return {name: value is None if name in SETTABLE else value for name, value in options.items()}
