"""Periodic boxes: three row vectors, in nm, in any orientation."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, as_floats, as_numbers
from .errors import InputError
from .settings import Settings, longest_cutoff, uses_pme

NEIGHBOUR_CELLS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
MOST_TILT = 0.5001  # in a reduced box; a dodecahedron sits at exactly one half, and should be left alone
DELTA = 0.99  # the reduction's δ


def as_box(box: ArrayLike) -> Floats:
    """Return the 3 × 3 row vectors of a box, which may be given as vectors or as three lengths."""
    given = as_numbers(box, "box", "nm")
    if given.shape not in ((3,), (3, 3)):
        raise InputError(f"box must be three lengths or three row vectors, but has shape {given.shape}")
    if given.ndim == 1 and (given <= 0).any():
        raise InputError(f"box lengths are {given.tolist()}; all three must be above 0")
    vectors = as_floats(np.diag(given) if given.ndim == 1 else given, "box", (3, 3))
    if volume(vectors) <= 1e-12 * math.prod(edge_lengths(vectors)):
        raise InputError(f"box {vectors.tolist()} has no volume; give three independent vectors")
    return vectors


def box_for(settings: Settings, box: ArrayLike | None) -> Floats | None:
    """Check the box against the settings and return its vectors, or None if the system is not periodic."""
    cutoff = longest_cutoff(settings)
    if cutoff is None:
        return None
    if box is None:
        if uses_pme(settings):
            raise InputError("PME needs a periodic box; give one, or use cutoff=None or a reaction field")
        if settings.lj_pme:
            raise InputError("LJ-PME needs a periodic box; give one, or set lj_pme=False")
        return None
    vectors = as_box(box)
    # No translation is shorter than the least height of the lower-triangular form, which is quickly found.
    (x, _, _), (_, y, _), (_, _, z) = _cholesky(vectors.tolist())
    if 2 * cutoff <= min(x, y, z):
        return vectors
    shortest = shortest_translation(vectors)
    # The slack lets a cutoff of exactly half the box pass when the box was stored in single precision.
    if 2 * cutoff > shortest * (1 + 2e-7):
        raise InputError(
            f"{'the cutoff' if cutoff == settings.cutoff else 'lj_cutoff'} is {cutoff:g} nm, but this box "
            f"allows at most {shortest / 2:.6g} nm, half the distance between an atom and its nearest image; "
            "shorten the cutoff or enlarge the box"
        )
    return vectors


def volume(box: Floats) -> float:
    """Return the volume in nm³."""
    a, b, c = box.tolist()
    return abs(_dot(_cross(a, b), c))


def inverse(box: Floats) -> Floats:
    """Return the inverse of the matrix of the vectors, in less time than numpy takes to start on it."""
    a, b, c = box.tolist()
    normal = _cross(b, c)
    return np.array([normal, _cross(c, a), _cross(a, b)]).T / _dot(a, normal)


def edge_lengths(box: Floats) -> list[float]:
    """Return the lengths of the three vectors in nm."""
    return [math.hypot(*vector) for vector in box.tolist()]


def reduction(box: Floats) -> Floats:
    """Return the integer matrix T for which ``T @ box`` is the same lattice in its most compact form.

    This is the reduction of Lenstra, Lenstra and Lovász, Math. Ann. 261, 515 (1982), with δ = 0.99. In
    lower-triangular form the result has off-diagonal elements of at most half their column's diagonal, and no
    diagonal element under 0.74 of the first.
    """
    # This uses Python floats: a box may change at every call, and numpy's overhead would exceed the work.
    vectors, transform, row = box.tolist(), np.eye(3).tolist(), 1
    while row < 3:
        lower = _cholesky(vectors)
        for earlier in reversed(range(row)):
            tilt = lower[row][earlier] / lower[earlier][earlier]
            if abs(tilt) > MOST_TILT:
                for rows in (vectors, transform, lower):
                    rows[row] = [a - round(tilt) * b for a, b in zip(rows[row], rows[earlier], strict=True)]
        if lower[row][row] ** 2 + lower[row][row - 1] ** 2 < DELTA * lower[row - 1][row - 1] ** 2:
            for rows in (vectors, transform):
                rows[row - 1], rows[row] = rows[row], rows[row - 1]
            row = max(row - 1, 1)
        else:
            row += 1
    return np.array(transform)


def lower_triangular(box: Floats) -> Floats:
    """Return the box rotated, or mirrored, so that its first vector lies along x and its second in xy."""
    return np.array(_cholesky(box.tolist()))


def shortest_translation(box: Floats) -> float:
    """Return the distance in nm from a point to its nearest periodic image."""
    return _translation_lengths(box)[0]


def least_edge_product(box: Floats) -> float:
    """Return a lower bound, in nm³, on the product of the edges of any box with the same lattice."""
    return max(volume(box), math.prod(_translation_lengths(box)[:3]))


def shortest_translations(boxes: Floats) -> Floats:
    """Return the same for each of some boxes that differ only by a small strain."""
    steps = NEIGHBOUR_CELLS[:13] @ reduction(boxes[0])
    return np.linalg.norm(steps @ boxes, axis=2).min(axis=1)


def nearest_image(separations: Floats, box: Floats | None) -> Floats:
    """Return the shortest periodic image of each of M × 3 vectors."""
    if box is None:
        return separations
    reduced = reduction(box) @ box
    close = separations - np.rint(separations @ np.linalg.inv(reduced)) @ reduced
    shifts = NEIGHBOUR_CELLS @ reduced
    return close + shifts[np.argmin(2 * close @ shifts.T + (shifts**2).sum(axis=1), axis=1)]


def _translation_lengths(box: Floats) -> list[float]:
    """Return the distances from a point to its images in the neighbouring cells, from the shortest."""
    return sorted(edge_lengths(NEIGHBOUR_CELLS[:13].dot(reduction(box).dot(box))))


def _cholesky(vectors: list[list[float]]) -> list[list[float]]:
    """Return the lower-triangular form. Cross products keep it accurate in a very skewed box."""
    a, b, c = vectors
    normal = _cross(a, b)
    length, area = math.hypot(*a), math.hypot(*normal)
    sideways = _dot(c, _cross(normal, a)) / (area * length)
    return [
        [length, 0.0, 0.0],
        [_dot(a, b) / length, area / length, 0.0],
        [_dot(a, c) / length, sideways, abs(_dot(normal, c)) / area],
    ]


def _cross(a: list[float], b: list[float]) -> list[float]:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _dot(a: list[float], b: list[float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
