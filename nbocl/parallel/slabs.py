"""Cutting a system into slabs, and finding the halo of each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import Floats, Indices
from ..model.box import reduction

MARGIN = 0.3
"""In nm: how far an atom may move across the slabs before they are cut again."""


def takes_pairs(domain: NDArray | int, other: NDArray | int, domains: int) -> NDArray:
    """Say whether it is this domain, and not the other, that evaluates the pairs between the two."""
    ahead = np.subtract(other, domain) % domains
    return (ahead > 0) & ((2 * ahead < domains) | ((2 * ahead == domains) & np.less(domain, other)))


@dataclass(frozen=True, eq=False)
class Partition:
    """Slabs with equal numbers of atoms, across the system's widest direction.

    Attributes:
        homes: Each domain's atoms.
        halos: The other domains' atoms whose pairs with those it evaluates.
        axis: The direction across the slabs: in fractional coordinates of a box, else Cartesian.
        periodic: Whether there was a box.
        heights: Each atom's coordinate along the axis at the cut.
        reach: How far past its slab a halo goes, in the same units.
    """

    homes: list[Indices]
    halos: list[Indices]
    axis: Floats
    periodic: bool
    heights: Floats
    reach: float

    def holds(self, positions: NDArray, box: Floats | None, cutoff: float | None) -> bool:
        """Say whether the halos still hold every pair within the cutoff."""
        if self.periodic != (box is not None):
            return False
        if cutoff is None:
            return True
        normal = _normal(self.axis, box)
        moved = positions @ normal - self.heights
        if self.periodic:
            moved -= np.rint(moved)
        return bool(cutoff * np.linalg.norm(normal) + 2 * np.abs(moved).max(initial=0) < self.reach)


def cut(
    positions: NDArray, box: Floats | None, cutoff: float | None, exclusions: Indices, domains: int
) -> Partition:
    """Return a partition of these atoms. Excluded pairs hold at any distance, so they extend the halos."""
    if box is None:
        axis = np.eye(3)[np.argmax(np.ptp(positions, axis=0)) if len(positions) else 0]
    else:
        axis = min(np.linalg.inv(reduction(box)).T, key=lambda row: float(np.linalg.norm(_normal(row, box))))
    normal = _normal(axis, box)
    heights = positions @ normal if box is None else positions @ normal % 1
    reach = np.inf if cutoff is None else (cutoff + 2 * MARGIN) * float(np.linalg.norm(normal))

    homes = [np.sort(atoms) for atoms in np.array_split(np.argsort(heights, kind="stable"), domains)]
    owners = np.empty(len(positions), int)
    for domain, atoms in enumerate(homes):
        owners[atoms] = domain
    both_ways = np.vstack([exclusions, exclusions[:, ::-1]])
    halos = []
    for domain, atoms in enumerate(homes):
        needed = np.zeros(len(positions), bool)
        if len(atoms):
            low, high = heights[atoms].min(), heights[atoms].max()
            offsets = heights - (low + high) / 2
            needed = (
                np.abs(offsets if box is None else offsets - np.rint(offsets)) <= (high - low) / 2 + reach
            )
        needed[both_ways[owners[both_ways[:, 0]] == domain, 1]] = True
        halos.append(np.flatnonzero(needed & takes_pairs(domain, owners, domains)))
    return Partition(homes, halos, axis, box is not None, heights, reach)


def _normal(axis: Floats, box: Floats | None) -> Floats:
    """Return the vector whose product with a position is its height."""
    return axis if box is None else np.linalg.solve(box, axis)
