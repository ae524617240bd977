"""The time step, and what the thermostat and the barostat aim at."""

import math
from dataclasses import dataclass
from numbers import Real

from ..model import InputError

LONGEST_STEP = 0.1  # ps


@dataclass(frozen=True)
class Conditions:
    """:class:`Simulation`'s arguments of these names."""

    dt: float
    temperature: float | None
    pressure: float | None
    friction: float
    hydrogen_mass: float | None
    drift_tolerance: float | None

    def __post_init__(self) -> None:
        self._check("dt", 0, LONGEST_STEP, f"of ps above 0 and under {LONGEST_STEP}; 2 fs is 0.002")
        self._check("friction", 0, math.inf, "above 0, in 1/ps")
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

    def _check(self, name: str, low: float, high: float, wanted: str) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
            raise InputError(f"{name} is {value!r}; give a number {wanted}")
        object.__setattr__(self, name, float(value))
