"""A checked box, remembered from call to call."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..model.arrays import Floats, as_numbers
from ..model.box import box_for, volume
from ..model.errors import InputError
from ..model.settings import Settings, uses_pme
from .meshplan import MeshPlan, plan_mesh

LONGEST_BOX = 10_000
"""In nm. Half-way across such a box, float32 has steps of 0.0005 nm."""


@dataclass(frozen=True, eq=False)
class Cell:
    """A box, or none, that suits the settings, and what follows from the two.

    Attributes:
        key: The box as the caller gave it, for telling whether it has changed.
        box: Row vectors in nm, or ``None``.
        volume: In nm³; infinite without a box.
        mesh: The PME mesh for this box, if the settings use one.
    """

    key: tuple | None
    box: Floats | None
    volume: float
    mesh: MeshPlan | None

    @cached_property
    def reciprocal(self) -> Floats:
        """The rows whose products with a position are its fractional coordinates. It needs a box."""
        assert self.box is not None
        return np.asarray(np.linalg.inv(self.box).T, float)


def cell_for(settings: Settings, box: "ArrayLike | Cell | None", last: Cell | None) -> Cell:
    """Return the cell of a box. Checking a box costs about as much as a whole call, so the last is reused."""
    if isinstance(box, Cell):
        return box
    given = None if box is None else as_numbers(box, "box")
    key = None if given is None else (given.shape, given.dtype, given.tobytes())
    if last is not None and last.key == key:
        return last
    vectors = box_for(settings, given)
    if vectors is None:
        return Cell(key, None, np.inf, None)
    if np.abs(vectors).max() > LONGEST_BOX:
        raise InputError(
            f"box {vectors.tolist()} is too large for single precision; keep it within {LONGEST_BOX:,} nm, "
            "or give no box"
        )
    return Cell(key, vectors, volume(vectors), plan_mesh(settings, vectors) if uses_pme(settings) else None)
