"""What :meth:`Simulation.measure` returns."""

import math
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from ..engine.constants import FIXED_PER_UNIT, MOST_SUMS
from ..engine.energies import tensor_rows
from ..engine.force_field import ForceField
from ..model import Floats, volume
from ..model.arrays import frozen
from ..model.constants import BAR, BOLTZMANN, GRAMS_PER_ML
from .host_terms import uniform_virial, with_parameters
from .run_data import CENTRES, KINETIC, SUM_FIELDS, RunSetup

ROW_LENGTH = len(SUM_FIELDS) * MOST_SUMS  # the sums in a replica's observables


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


class Measurer:
    """A measurer puts observables into the user's units. docs/dynamics.md defines the pressure.

    All that the device contributes is linear in its sums, so one product finds it. That suits a loop that
    measures after every step.
    """

    def __init__(self, force_field: ForceField) -> None:
        self._names = force_field.energy_names
        # Each sum stands for its unit vector, so the results come out as rows of the matrix.
        sums, mesh, groups = np.eye(ROW_LENGTH).reshape(len(SUM_FIELDS), -1, ROW_LENGTH) / FIXED_PER_UNIT
        elements = (sums + mesh - groups)[:6] + 2 * groups[CENTRES : CENTRES + 6]
        energies = force_field.add_energies({name: np.zeros(ROW_LENGTH) for name in self._names}, sums, mesh)
        self._matrix = np.vstack([tensor_rows(elements), groups[KINETIC], *energies.values()])
        self._host_parts = lru_cache(maxsize=1024)(partial(_host_parts, force_field))

    def measurement(
        self, setup: RunSetup, parameters: Floats, sums: NDArray, box: Floats | None, step: int, time: float
    ) -> Measurement:
        """Return one replica's measurement, from its named parameters and the row of :func:`sums_of`."""
        size = math.nan if box is None else volume(box)
        constant, by_volume = self._host_parts(tuple(parameters.tolist()), box is not None)
        results = self._matrix.dot(sums) + constant
        if box is not None:
            results += by_volume / size
        kinetic, *energies = results[9:].tolist()
        pressures = frozen(results[:9] / (size * BAR))
        return Measurement(
            step=step,
            time=time,
            terms=dict(zip(self._names, energies, strict=True)),
            potential=math.fsum(energies),
            kinetic=kinetic,
            temperature=2 * kinetic / (BOLTZMANN * max(setup.degrees_of_freedom, 1)),
            pressure=sum(pressures.tolist()[::4]) / 3,
            volume=size,
            density=setup.total_mass / size * GRAMS_PER_ML,
            pressure_tensor=pressures.reshape(3, 3),
        )


def sums_of(observables: NDArray, replica: int) -> NDArray[np.int64]:
    """Return all of a replica's sums in a row."""
    return np.frombuffer(observables, np.int64, ROW_LENGTH, replica * observables.itemsize)


def _host_parts(field: ForceField, parameters: tuple[float, ...], has_box: bool) -> tuple[Floats, Floats]:
    """Return the host's share of a measurer's results: a constant part, and one to divide by the volume."""
    field = with_parameters(field, parameters)
    constant, by_volume = field.host_energy_parts(has_box)
    virial = uniform_virial(field, 1.0) * np.eye(3)
    # The results are the nine elements of the tensor, the kinetic energy, and the potential's terms.
    return np.r_[np.zeros(9), 0, constant], np.r_[virial.ravel(), 0, by_volume]
