"""What :meth:`Simulation.measure` returns."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..model import Floats
from ..model.arrays import frozen
from ..model.constants import BAR, BOLTZMANN, GRAMS_PER_ML
from .observables import Totals
from .run_data import RunSetup


@dataclass(frozen=True)
class Measurement:
    """A simulation at one step. Without a box, the last four are NaN.

    Attributes:
        step: The steps taken.
        time: In ps.
        terms: The potential energy by name, in kJ/mol: those of ``Result.terms``, and ``bond``,
            ``urey_bradley``, ``angle``, ``torsion``, ``improper`` and ``cmap``; and each :class:`Term`'s.
        potential: Their sum.
        kinetic: In kJ/mol.
        temperature: In K.
        pressure: In bar.
        volume: In nm³.
        density: In g/mL.
        pressure_tensor: 3 × 3 and symmetric, in bar. The mean of its diagonal is the pressure.
    """

    step: int
    time: float
    terms: dict[str, float]
    potential: float
    kinetic: float
    temperature: float
    pressure: float
    volume: float
    density: float
    pressure_tensor: Floats = field(default_factory=lambda: np.full((3, 3), math.nan), compare=False)


def measurement_of(setup: RunSetup, totals: Totals, step: int, time: float) -> Measurement:
    """Return a replica's totals in the user's units."""
    has_box = totals.volume < math.inf
    size = totals.volume if has_box else math.nan
    return Measurement(
        step=step,
        time=time,
        terms=totals.terms,
        potential=math.fsum(totals.terms.values()),
        kinetic=totals.kinetic,
        temperature=2 * totals.kinetic / (BOLTZMANN * max(setup.degrees_of_freedom, 1)),
        pressure=sum(totals.pressure.diagonal().tolist()) / 3 / BAR if has_box else math.nan,
        volume=size,
        density=setup.total_mass / size * GRAMS_PER_ML,
        pressure_tensor=frozen(totals.pressure / BAR if has_box else np.full((3, 3), math.nan)),
    )
