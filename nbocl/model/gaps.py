"""Where to cut a periodic box so that what lies together stays together.

Points are given as fractional coordinates, and ``heights`` are the box's along its three axes, in nm.
"""

import numpy as np

from .arrays import Floats

LEAST_GAP = 0.3  # nm; points that leave no wider gap along an axis fill the box
CONTACT = 0.6  # nm; the α carbons of two chains that touch come this close


def cuts_around(points: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """Return each axis's cut, and the width in nm of the widest gap between the points.

    The cut is in the middle of that gap, or at 0 if the points fill the box.
    """
    middles, widths = _widest_gaps(points)
    return np.where(widths * heights > LEAST_GAP, middles, 0), widths * heights


def better_cuts(points: Floats, centres: Floats, heights: Floats) -> Floats:
    """Return a cut for each axis along which the present one parts these points needlessly, and else NaN.

    Args:
        centres: Those of all molecules. Their images show where the box is cut at present.
    """
    low, high = centres.min(axis=0), centres.max(axis=0)
    margins = np.minimum(points.min(axis=0) - low, high - points.max(axis=0))
    present, (middles, widths) = (1 - (high - low) + 2 * margins) * heights, _widest_gaps(points)
    is_better = (present < CONTACT) & (widths * heights > np.maximum(LEAST_GAP, 2 * present))
    return np.where(is_better, middles, np.nan)


def _widest_gaps(points: Floats) -> tuple[Floats, Floats]:
    """Return the middle and the width of the widest gap along each axis."""
    ordered = np.sort(points % 1, axis=0)
    gaps = np.diff(ordered, axis=0, append=ordered[:1] + 1)
    return (ordered + gaps / 2)[gaps.argmax(axis=0), range(3)], gaps.max(axis=0)
