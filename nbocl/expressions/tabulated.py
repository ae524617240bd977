"""OpenMM's tabulated functions. A call of one becomes arithmetic on numbers loaded from its table."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model.errors import InputError
from .graph import ONE, ZERO, Node, call

MOST_NUMBERS = 2**24
"""In one table. Single precision holds every whole number up to this, and so every row's index."""


class Tabulated:
    """A function of one to three arguments, given by its values on a grid.

    Args:
        values: With an axis for each argument, in their order.
        ranges: The first and last point along each axis. Between them the function is a natural cubic spline,
            and beyond them it is 0. Without ranges the function is discrete: its arguments are rounded to
            indices, and beyond the table it is NaN.
        periodic: The spline repeats. The last value along each axis must be the first.

    Attributes:
        arity: The number of arguments.
        rows: One for each cell, with the coefficients of its polynomial; or one for each discrete value.
    """

    def __init__(
        self, values: ArrayLike, ranges: Sequence[tuple[float, float]] | None = None, periodic: bool = False
    ) -> None:
        grid = np.array(values, np.float64)
        self.arity, self._ranges, self._periodic = grid.ndim, ranges, periodic
        self._cells = [size - (ranges is not None) for size in grid.shape]
        if not 1 <= grid.ndim <= 3 or min(self._cells) < 1 or not np.isfinite(grid).all():
            raise InputError(
                f"a tabulated function has values of shape {grid.shape}; give finite numbers along one to "
                "three axes, and at least two along each for a spline"
            )
        numbers = math.prod(self._cells) * (1 if ranges is None else 4**grid.ndim)
        if numbers > MOST_NUMBERS:
            raise InputError(
                f"a tabulated function of shape {grid.shape} takes {numbers:,} numbers, and the limit is "
                f"{MOST_NUMBERS:,}; use a coarser grid"
            )
        if ranges is not None and not all(-math.inf < low < high < math.inf for low, high in ranges):
            raise InputError(f"a tabulated function has the ranges {ranges}; each must be finite, and rise")
        self.rows = grid.reshape(-1, 1) if ranges is None else _polynomials(grid, periodic)
        self._digest = hashlib.blake2b(self.rows.tobytes(), digest_size=16).hexdigest()

    def __repr__(self) -> str:
        return f"<Tabulated {self._cells} {self._ranges} {self._periodic} {self._digest}>"

    def __call__(self, *arguments: Node) -> Node:
        """Return the function's value at these arguments."""
        row, inside, fractions = ZERO, ONE, []
        for axis, (argument, cells) in enumerate(zip(arguments, self._cells, strict=True)):
            if self._ranges is None:
                cell = call("floor", argument + 0.5)
                inside *= call("step", cell) * call("step", cells - 1 - cell)
            else:
                low, high = self._ranges[axis]
                along = (argument - low) / (high - low)
                if self._periodic:
                    along -= call("floor", along)
                else:
                    inside *= call("step", argument - low) * call("step", high - argument)
                cell = call("min", call("floor", along * cells), cells - 1)
                fractions.append(along * cells - cell)
            row = row * cells + cell
        terms = [Node("load", (row,), (self, column)) for column in range(self.rows.shape[1])]
        for t in reversed(fractions):
            terms = [((a * t + b) * t + c) * t + d for a, b, c, d in zip(*[iter(terms)] * 4, strict=True)]
        return call("select", inside, terms[0], math.nan if self._ranges is None else 0)


def _polynomials(grid: NDArray[np.float64], periodic: bool) -> NDArray[np.float64]:
    """Return each cell's coefficients in fractions of the cell: highest power first, last axis fastest."""
    from scipy.interpolate import CubicSpline

    axes = grid.ndim
    for axis in range(axes):
        lines = np.moveaxis(grid, axis, 0).copy()
        if periodic:
            if not np.allclose(lines[0], lines[-1], rtol=1e-6, atol=1e-6 * np.abs(lines).max()):
                raise InputError("a periodic tabulated function must end on the values with which it begins")
            lines[-1] = lines[0]
        spline = CubicSpline(np.arange(len(lines)), lines, bc_type="periodic" if periodic else "natural")
        grid = np.moveaxis(spline.c, (0, 1), (-1, axis))
    return grid.reshape(-1, 4**axes)
