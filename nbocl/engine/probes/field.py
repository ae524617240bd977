"""The electrostatic potential and field at points, by ``kernels/probes/field.cl``."""

import numpy as np

from ...model import Floats
from ...opencl import Staging
from ..box import Box
from ..pipeline import Pipeline
from ..pme.mesh import Mesh
from ..pme.pme import background_energy
from .prober import MOST_PROBES, Prober


class FieldKernel:
    """It serves for as long as the pipeline keeps its cell grid and its mesh."""

    def __init__(self, pipeline: Pipeline, mesh: Mesh | None, mode: type[Staging]) -> None:
        self._field = pipeline.force_field
        self._prober = Prober(pipeline, mesh, mode, ("probes/field.cl", "field_at_points", {}), 0, 4)

    def at(self, points: Floats, box: Box) -> tuple[Floats, Floats]:
        """Return the potentials in kJ/mol/e and the fields in kJ/mol/nm/e; NaN at an unusable point."""
        sums, unit = np.empty((len(points), 4)), self._field.parameters.charges.unit
        for start in range(0, len(points), MOST_PROBES):
            some = points[start : start + MOST_PROBES]
            parts = self._prober.ask(some, len(some)).reshape(len(some), -1, 4)
            parts.sum(axis=1, dtype=np.float64, out=sums[start : start + MOST_PROBES])
        background = 2 * background_energy(self._field.settings) * self._field.net_charge / box.volume
        return unit * (sums[:, 3] + unit * background), unit * sums[:, :3]
