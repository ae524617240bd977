"""The time step, and what the thermostat and the barostat aim at."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from ..model import InputError, without_unit

LONGEST_STEP = 0.1  # ps
THERMOSTATS = ("langevin", "v-rescale")
COUPLED_AXES = {"isotropic": 3, "semi-isotropic": 2, "anisotropic": 1}
"""For each barostat, how many axes, from x on, are scaled alike."""
DEFAULTS = {"thermostat": "langevin", "barostat": "isotropic", "surface_tension": 0.0}
"""What a run had whose checkpoint does not name these."""
SETTABLE = ("dt", "temperature", "pressure", "friction")
UNITS = dict(dt="ps", temperature="K", pressure="bar", friction="1/ps", hydrogen_mass="g/mol")
UNITS |= dict(drift_tolerance="kJ/mol/ps", surface_tension="bar nm")


@dataclass(frozen=True)
class Conditions:
    """:class:`Simulation`'s arguments of these names."""

    dt: float
    temperature: float | None
    pressure: float | None
    friction: float
    hydrogen_mass: float | None
    drift_tolerance: float | None
    thermostat: str = "langevin"
    barostat: str = "isotropic"
    surface_tension: float = 0.0

    def __post_init__(self) -> None:
        self._check("dt", 0, LONGEST_STEP, f"of ps above 0 and under {LONGEST_STEP}; 2 fs is 0.002")
        self._check("friction", 0, math.inf, "above 0, in 1/ps")
        self._check("surface_tension", -math.inf, math.inf, "in bar nm")
        for name, choices in (("thermostat", THERMOSTATS), ("barostat", tuple(COUPLED_AXES))):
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
        return {name: value for name, value in asdict(self).items() if (name, value) not in DEFAULTS.items()}

    def _check(self, name: str, low: float, high: float, wanted: str) -> None:
        value = without_unit(getattr(self, name), name, UNITS[name])
        if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
            raise InputError(f"{name} is {value!r}; give a number {wanted}")
        object.__setattr__(self, name, float(value))


def apart_from_numbers(options: dict[str, Any]) -> dict[str, Any]:
    """Return stored conditions and settings, less the values that can change while the lists stay."""
    return {name: value is None if name in SETTABLE else value for name, value in options.items()}
