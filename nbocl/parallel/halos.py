"""Which atoms each domain needs from the others, and for how long that stays true."""

import math

import numpy as np
import scipy
from numpy.typing import NDArray

from ..model import Floats, Indices
from .slabs import BINS, MARGIN, Gather, SlabAxis, alone


def takes_pairs(domain: NDArray | int, other: NDArray | int, domains: int) -> NDArray:
    """Say whether it is this domain, and not the other, that evaluates the pairs between the two."""
    ahead = np.subtract(other, domain) % domains
    return (ahead > 0) & ((2 * ahead < domains) | ((2 * ahead == domains) & np.less(domain, other)))


class Halos:
    """The atoms that lie, across the slabs, within the cutoff and two margins of another domain's.

    They are right however the atoms are shared out, and small if each domain has a slab.
    """

    def __init__(self, axis: SlabAxis, positions: NDArray, box: Floats | None, cutoff: float | None) -> None:
        self._axis, self._cutoff = axis, cutoff
        normal = axis.normal(box)
        self._heights, self._bins = positions @ normal, axis.bins(positions, box)
        self._margins = 2 * MARGIN * float(np.linalg.norm(normal))
        self._reach = 1.0 if cutoff is None else (cutoff + 2 * MARGIN) * float(np.linalg.norm(normal))

    def find(
        self, atoms: Indices, owners: Indices, exclusions: Indices, domains: int, gather: Gather = alone
    ) -> list[Indices]:
        """Return, for each domain, the rows of the positions that belong in its halo.

        Args:
            atoms: The index in the whole system of each row.
            owners: The domain of every atom of the whole system.
            exclusions: These pairs hold at any distance, so they extend the halos.
            domains: How many there are.
            gather: Stacks an array from every process.
        """
        held_by = owners[atoms]
        occupied = np.zeros((domains, BINS), np.uint8)
        occupied[held_by, self._bins] = 1
        window = 2 * min(math.ceil(self._reach * BINS), BINS // 2) + 1
        near = scipy.ndimage.maximum_filter1d(gather(occupied).max(axis=0), window, mode="wrap").astype(bool)
        across = exclusions[owners[exclusions[:, 0]] != owners[exclusions[:, 1]]]
        across = np.vstack([across, across[:, ::-1]])
        halos = []
        for domain in range(domains):
            partners = np.zeros(len(owners), bool)
            partners[across[owners[across[:, 0]] == domain, 1]] = True
            taken = takes_pairs(domain, np.arange(domains), domains)
            halos.append(np.flatnonzero((near[domain, self._bins] | partners[atoms]) & taken[held_by]))
        return halos

    def margin_used(self, positions: NDArray, box: Floats | None) -> float:
        """Return the share of the margin that these atoms have used up. From 1 on, a pair may be missing."""
        if (box is None) != (self._axis.enclosing_box is not None):
            return math.inf
        if self._cutoff is None:
            return 0.0
        normal = self._axis.normal(box)
        # A growing box would leave the pairs more, but not the visitors of a distributed mesh.
        spare = min(self._reach - self._cutoff * float(np.linalg.norm(normal)), self._margins)
        with np.errstate(invalid="ignore", over="ignore"):
            moved = positions @ normal - self._heights
            moved -= np.rint(moved)
        farthest = float(np.abs(moved).max(initial=0))
        return 2 * farthest / spare if spare > 0 and math.isfinite(farthest) else math.inf
