"""The time step, the thermostat and the barostat."""

import math
from dataclasses import dataclass
from numbers import Real

from ..model.constants import BAR, BOLTZMANN
from ..model.errors import InputError
from .stepper import Barostat, Motion

LONGEST_STEP = 0.1  # ps
COMPRESSIBILITY = 4.5e-5 / BAR  # water's; with the time below it sets how fast the volume relaxes, not where
PRESSURE_TIME = 2.0  # ps
BAROSTAT_INTERVAL = 25  # steps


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

    def motion(self) -> Motion:
        """Return the integrator's numbers."""
        if self.temperature is None:
            return Motion(kick=self.dt, dt=self.dt)
        damping = math.exp(-self.friction * self.dt)
        return Motion(self.dt, self.dt, damping, math.sqrt(BOLTZMANN * self.temperature * (1 - damping**2)))

    def barostat(self) -> Barostat | None:
        """Return the barostat's, if there is one."""
        if self.pressure is None or self.temperature is None:
            return None
        interval = max(1, min(BAROSTAT_INTERVAL, round(0.05 * PRESSURE_TIME / self.dt)))
        response = COMPRESSIBILITY * interval * self.dt / PRESSURE_TIME
        return Barostat(BOLTZMANN * self.temperature, self.pressure * BAR, response, interval)

    def _check(self, name: str, low: float, high: float, wanted: str) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
            raise InputError(f"{name} is {value!r}; give a number {wanted}")
        object.__setattr__(self, name, float(value))
