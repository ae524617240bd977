"""dH/dλ of each window, from the energies at two probes beside its own value of each parameter."""

import numpy as np

from ...dynamics.run import Run
from ...dynamics.thermodynamic_states import parameter_rows
from ...model import Floats

PROBE_STEP = 2**-10
"""Of a parameter's range. A shorter step would magnify the rounding of the energies, which are float32."""


class Derivatives:
    """Gives a run its probes. They lie within each parameter's range, beyond which it may not be defined.

    Args:
        names: The parameters, each of which differs between the states.
    """

    def __init__(self, run: Run, names: list[str]) -> None:
        rows, columns = parameter_rows(run.states), [list(run.states[0].parameters).index(n) for n in names]
        values = rows[:, columns, None]  # states × names × 1
        low, high = values.min(axis=0), values.max(axis=0)
        step = PROBE_STEP * (high - low)
        sides = np.where(values - step < low, [1, 2], np.where(values + step > high, [-1, -2], [-1, 1]))
        probed = values + sides * step
        probes = np.tile(rows[:, None, None], (1, len(names), 2, 1))
        for place, column in enumerate(columns):
            probes[:, place, :, column] = probed[:, place]
        run.probes = list(probes.reshape(-1, rows.shape[1]))
        # These weights give the slope of the parabola through three points, as the device rounds them.
        offsets = probed.astype(np.float32).astype(np.float64) - values.astype(np.float32)
        others = offsets[..., ::-1]
        self._run, self._weights = run, others / (offsets * (others - offsets))

    def now(self) -> Floats:
        """Return replicas × names of the derivative in each replica's own state, in kJ/mol."""
        energies, states = self._run.potential_energies()[0], self._run.record.assignment
        replicas = np.arange(len(states))
        at_probes = energies[:, len(states) :].reshape(len(states), *self._weights.shape)[replicas, states]
        rises = at_probes - energies[replicas, states, None, None]
        return (self._weights[states] * rises).sum(axis=2)
