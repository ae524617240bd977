"""All that the next step depends on, and its form in a checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.box import strained
from ..engine.constants import EXACT_PER_NM
from ..engine.neighbours.cell_grid import CellGrid
from ..engine.neighbours.rebuild import SearchSchedule
from ..model import Floats

GRID_FIELDS = [field.name for field in fields(CellGrid)]
STORED_FIELDS = {"exact": "positions", "planned_boxes": "box", "strains": "strain"}
STORED_FIELDS |= {name: name for name in ("velocities", "parameters", "stiffness", "noise_keys")}
"""The name in a checkpoint of each of a state's arrays."""
NOT_GIVEN: Any = None


@dataclass(frozen=True, eq=False)
class LastSearch:
    """What rebuilds the sort and the list of the last search, bit for bit, and says when the next is due."""

    cell_grids: list[CellGrid]
    x_at_search: NDArray[np.float32]
    schedule: SearchSchedule


@dataclass(frozen=True, eq=False)
class State:
    """A run between two steps. Each array's first axis is for the R replicas."""

    step: int  # the steps taken
    exact: NDArray[np.int64]  # R × N × 3 positions in units of 2⁻⁴⁰ nm, never wrapped
    velocities: NDArray  # R × N × 3, half a step behind, in nm/ps
    parameters: Floats  # R × P values of the force field's named parameters
    planned_boxes: Floats | None  # R × 3 × 3: the boxes for which the grids were planned
    strains: NDArray[np.int32] | None = None  # R × 3 × 3: the barostat's change since, in STRAIN_UNIT
    last_search: LastSearch | None = None  # None if the atoms are yet to be sorted
    stiffness: Floats = NOT_GIVEN  # R × 3 × 3, for `box_response`; NaN if it is yet to be measured
    noise_keys: NDArray[np.int64] = NOT_GIVEN  # R numbers that join the seed; each draw of velocities has one

    def __post_init__(self) -> None:
        if self.stiffness is NOT_GIVEN:
            object.__setattr__(self, "stiffness", np.full((len(self.exact), 3, 3), np.nan))
        if self.noise_keys is NOT_GIVEN:
            object.__setattr__(self, "noise_keys", np.zeros(len(self.exact), np.int64))

    @property
    def boxes(self) -> Floats | None:
        return strained(self.planned_boxes, self.strains)

    def of_replica(self, replica: int) -> tuple[Floats, Floats | None]:
        """Return a replica's positions in nm, and its box."""
        return self.exact[replica] / EXACT_PER_NM, None if self.boxes is None else self.boxes[replica]

    def of_replicas(self, replicas: Sequence[int]) -> "State":
        """Return a copy with these replicas, in this order."""
        rows, search = list(replicas), self.last_search
        if search is not None:
            grids = [search.cell_grids[row] for row in rows]
            search = LastSearch(grids, search.x_at_search[rows], search.schedule)
        arrays: dict = {name: array[rows] for name, array in self._by_replica().items()}
        return replace(self, last_search=search, **arrays)

    def with_replicas(self, others: Mapping[int, "State"]) -> "State":
        """Return a copy in which each of these replicas is its state's only one. All must be unsorted."""
        arrays: dict = {name: array.copy() for name, array in self._by_replica().items()}
        for replica, other in others.items():
            for name, array in arrays.items():
                array[replica] = getattr(other, name)[0]
        return replace(self, **arrays)

    def _by_replica(self) -> dict[str, NDArray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def unsorted(self) -> "State":
        """Return the same state, with its grids to be planned afresh."""
        return replace(self, planned_boxes=self.boxes, strains=None, last_search=None)

    def as_arrays(self) -> dict[str, NDArray]:
        """Return a sorted state by the names that docs/checkpoints.md lists."""
        search = self.last_search
        assert search is not None
        arrays = {"step": self.step, **{name: getattr(self, field) for field, name in STORED_FIELDS.items()}}
        arrays |= {"x_at_search": search.x_at_search, "schedule": astuple(search.schedule)}
        for name in GRID_FIELDS:
            values = [getattr(grid, name) for grid in search.cell_grids]
            arrays[name] = None if values[0] is None else values
        return {name: np.asarray(value) for name, value in arrays.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray]) -> "State":
        """Undo :meth:`as_arrays`."""
        reductions = arrays.get("reduction", [None] * len(arrays["positions"]))
        rows = zip(reductions, *(arrays[name] for name in GRID_FIELDS[1:]), strict=True)
        grids = [CellGrid(r, lattice, at, tuple(cells.tolist()), rho) for r, lattice, at, cells, rho in rows]
        search = LastSearch(grids, arrays["x_at_search"], SearchSchedule(*arrays["schedule"].tolist()))
        stored: dict[str, Any] = {field: arrays.get(name) for field, name in STORED_FIELDS.items()}
        return cls(int(arrays["step"]), last_search=search, **stored)
