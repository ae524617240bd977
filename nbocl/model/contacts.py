"""The nearest neighbours of points, through the faces of a periodic box too."""

import numpy as np
from scipy.spatial import KDTree

from .arrays import Floats, Indices
from .box import NEIGHBOUR_CELLS, reduction


def contacts(points: Floats, box: Floats | None, reach: float, most: int) -> tuple[Indices, Floats]:
    """Return each point paired with up to ``most`` of its nearest neighbours within ``reach`` nm.

    Returns:
        The pairs, and for each the box vector that takes its second point to the image beside its first.
    """
    owners, shifts = np.arange(len(points)), np.zeros_like(points)
    if box is not None:
        # The points are wrapped into the cell, and those near its faces are followed by their images.
        cell = reduction(box) @ box
        reciprocal = np.linalg.inv(cell)
        cells, fractions = np.divmod(points @ reciprocal, 1)
        limits = 0.5 + reach * np.linalg.norm(reciprocal, axis=0)
        steps = sorted(NEIGHBOUR_CELLS, key=np.any)
        near = [np.flatnonzero((abs(fractions + step - 0.5) <= limits).all(axis=1)) for step in steps]
        owners = np.concatenate(near)
        shifts = (np.repeat(steps, list(map(len, near)), axis=0) - cells[owners]) @ cell
    images = points[owners] + shifts
    _, found = KDTree(images).query(images[: len(points)], most + 1, distance_upper_bound=reach)
    first, column = np.nonzero((found < len(images)) & (found != np.arange(len(points))[:, None]))
    second = found[first, column]
    return np.column_stack([first, owners[second]]), shifts[second] - shifts[first]
