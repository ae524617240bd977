"""The numbers by which atoms act on a mesh: their charges, or the roots of their C6."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model import Floats, Indices


class Sources:
    """One number for each atom, with sums that follow a change without a pass over all atoms.

    Args:
        exact: The numbers, which it changes in place.
        rounded: Where it keeps them as the device has them.
        unit: What one of them is on the device.

    Attributes:
        total: Of the exact numbers.
        squares: Of the rounded ones, since a self energy cancels most of what the device sums.
        scale: No number is over twice this, and some are over a quarter of it.
    """

    def __init__(self, exact: Floats, rounded: NDArray[np.float32], unit: float) -> None:
        self.exact, self.rounded, self.unit = exact, rounded, unit
        rounded[:] = exact * unit
        self.recount()

    def recount(self) -> None:
        """Sum over all atoms afresh."""
        sizes = np.abs(self.exact)
        self.total, self.scale = float(self.exact.sum()), float(sizes.max(initial=0))
        self.squares = self.squares_of(slice(None))
        self._large = int(np.count_nonzero(sizes >= self.scale / 4))

    def squares_of(self, atoms: Indices | slice) -> float:
        """Return the sum of the squares of some of the rounded numbers."""
        return float(np.square(self.rounded[atoms], dtype=np.float64).sum())

    def change(self, atoms: Indices, values: ArrayLike) -> None:
        """Give new numbers to these atoms."""
        old, old_rounded = self.exact[atoms].tolist(), self.rounded[atoms].astype(np.float64)
        self.exact[atoms] = values
        exact = self.exact[atoms]
        self.rounded[atoms] = exact * self.unit
        new, new_rounded = exact.tolist(), self.rounded[atoms].astype(np.float64)
        self.total += sum(new) - sum(old)
        self.squares += float(new_rounded.dot(new_rounded) - old_rounded.dot(old_rounded))
        large = self.scale / 4
        self._large += sum([abs(q) >= large for q in new]) - sum([abs(q) >= large for q in old])
        # Running sums would keep the rounding of a much larger number, and PME's fixed point must follow too.
        if not self._large or max(map(abs, new)) > 2 * self.scale:
            self.recount()
