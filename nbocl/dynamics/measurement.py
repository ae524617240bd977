"""What :meth:`Simulation.measure` returns."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..engine.constants import FIXED_PER_UNIT
from ..engine.energies import tensor_of
from ..model import Floats, volume
from ..model.arrays import frozen
from ..model.constants import BAR, BOLTZMANN, GRAMS_PER_ML
from .run_data import CENTRES, KINETIC, SUM_FIELDS, RunSetup


@dataclass(frozen=True)
class Measurement:
    """The energies and thermodynamic quantities at one step, as :meth:`Simulation.measure` returns them.

    Without a box, ``pressure``, ``volume``, ``density`` and ``pressure_tensor`` are NaN.

    Attributes:
        step: The number of steps taken.
        time: The simulated time in ps.
        terms: The terms of the potential energy by name, in kJ/mol. They are the nonbonded terms of
            ``Result.terms``; the bonded terms ``bond``, ``urey_bradley``, ``angle``, ``torsion``,
            ``improper`` and ``cmap``; one for each :class:`Term`; and ``callback`` if there are callbacks.
        potential: The potential energy in kJ/mol, which is the sum of ``terms``.
        kinetic: The kinetic energy in kJ/mol.
        temperature: The instantaneous temperature in K.
        pressure: The instantaneous pressure in bar.
        volume: The volume of the box in nm³.
        density: The mass density in g/mL.
        pressure_tensor: The symmetric 3 × 3 pressure tensor in bar. The mean of its diagonal is ``pressure``.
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


def measurement_of(
    setup: RunSetup, parameters: Floats, observables: np.void, box: Floats | None, step: int, time: float
) -> Measurement:
    """Return a replica's observables in the user's units. docs/dynamics.md defines the pressure.

    It works on Python's floats, since a loop may measure after every step, and numpy is slow on a few.
    """
    count = max(setup.force_field.sum_count, CENTRES + 6)
    sums, mesh, groups = ((observables[name][:count] / FIXED_PER_UNIT).tolist() for name in SUM_FIELDS)
    size, kinetic = math.nan if box is None else volume(box), groups[KINETIC]
    energies, uniform = setup.host_terms.at(tuple(parameters.tolist()), math.inf if box is None else size)
    terms = setup.force_field.add_energies(dict(energies), sums, mesh)
    pressures = [
        (sums[n] + mesh[n] - groups[n] + 2 * groups[CENTRES + n] + (n < 3) * uniform) / size / BAR
        for n in range(6)
    ]
    return Measurement(
        step=step,
        time=time,
        terms=terms,
        potential=math.fsum(terms.values()),
        kinetic=kinetic,
        temperature=2 * kinetic / (BOLTZMANN * max(setup.degrees_of_freedom, 1)),
        pressure=sum(pressures[:3]) / 3,
        volume=size,
        density=setup.total_mass / size * GRAMS_PER_ML,
        pressure_tensor=frozen(tensor_of(np.array(pressures))),
    )
