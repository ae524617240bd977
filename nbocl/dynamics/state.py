"""All that the next step depends on, and its form in a checkpoint."""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from ..engine.layout import Layout
from ..model.arrays import Floats
from .schedule import Schedule

STRAIN_UNIT = 2.0**-28


@dataclass(frozen=True, eq=False)
class Sorting:
    """What rebuilds the sort and the list of the last search, bit for bit, and times the next."""

    layout: Layout
    anchors: NDArray[np.float32]
    schedule: Schedule


@dataclass(frozen=True, eq=False)
class State:
    """A run between two steps.

    Attributes:
        step: The steps taken.
        exact: N × 3 positions in units of 2⁻⁴⁰ nm, never wrapped.
        velocities: N × 4, half a step behind, in nm/ps.
        planned_box: The box for which the grids were planned, or ``None``.
        strain: How much the barostat has stretched it since, in ``STRAIN_UNIT``.
        sorting: ``None`` if the atoms are yet to be sorted.
    """

    step: int
    exact: NDArray[np.int64]
    velocities: NDArray[np.float32]
    planned_box: Floats | None
    strain: int = 0
    sorting: Sorting | None = None

    @property
    def box(self) -> Floats | None:
        return None if self.planned_box is None else self.planned_box * (1 + self.strain * STRAIN_UNIT)

    def unsorted(self) -> "State":
        """Return the state as one for which all is to be planned afresh."""
        return State(self.step, self.exact, self.velocities, self.box)

    def as_arrays(self) -> dict[str, NDArray]:
        """Return a sorted state by the names that docs/dynamics.md lists."""
        assert self.sorting is not None
        layout = self.sorting.layout
        arrays = {
            "step": self.step,
            "positions": self.exact,
            "velocities": self.velocities[:, :3],
            "box": self.planned_box,
            "strain": self.strain,
            "anchors": self.sorting.anchors[:, :3],
            "schedule": astuple(self.sorting.schedule),
            **{
                name: getattr(layout, name) for name in ("reduction", "lattice", "origin", "cells", "density")
            },
        }
        return {name: np.asarray(value) for name, value in arrays.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray]) -> "State":
        """Undo :meth:`as_arrays`."""
        layout = Layout(
            arrays.get("reduction"),
            arrays["lattice"],
            arrays["origin"],
            tuple(arrays["cells"].tolist()),
            float(arrays["density"]),
        )
        sorting = Sorting(layout, padded(arrays["anchors"]), Schedule(*arrays["schedule"].tolist()))
        velocities = padded(arrays["velocities"])
        return cls(
            int(arrays["step"]),
            arrays["positions"],
            velocities,
            arrays.get("box"),
            int(arrays["strain"]),
            sorting,
        )


def padded(vectors: NDArray) -> NDArray[np.float32]:
    """Return N × 3 vectors as the device's float4."""
    return np.pad(vectors.astype(np.float32), ((0, 0), (0, 1)), constant_values=-1)
