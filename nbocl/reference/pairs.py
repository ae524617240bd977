"""The reference's neighbour search: the pairs within a distance, and their periodic images."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from ..model import Floats, Indices
from ..model.box import nearest_image, reduction
from ..model.particles import Particles, are_direct

ATOMS_PER_BLOCK = 128


@dataclass(frozen=True)
class Pairs:
    """M pairs of atoms, with ``separations = x[first] - x[second] + images @ box``, in nm."""

    first: Indices
    second: Indices
    images: Indices
    separations: Floats

    @property
    def distances(self) -> Floats:
        return np.linalg.norm(self.separations, axis=1)

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Pairs":
        return Pairs(self.first[chosen], self.second[chosen], self.images[chosen], self.separations[chosen])

    def are_among(self, sorted_keys: Indices) -> NDArray[np.bool_]:
        """Say of each pair whether its key is one of these."""
        keys = pair_keys(self.first, self.second)
        return np.greater(sorted_keys.searchsorted(keys, "right"), sorted_keys.searchsorted(keys, "left"))


def pair_keys(first: Indices, second: Indices) -> Indices:
    """Return one number for each pair, which sorts as the pairs do."""
    return first << 32 | second


def wrapped(positions: Floats, box: Floats | None) -> Floats:
    """Return the positions moved by whole box vectors to fractional coordinates in [0, 1)."""
    if box is None:
        return positions
    fractions = positions @ np.linalg.inv(box)
    cells = np.floor(fractions)
    cells += fractions - cells == 1  # a tiny negative fraction would round up to the far face
    return positions - cells @ box


def listed_pairs(particles: Particles, indices: Indices, positions: Floats, box: Floats | None) -> Pairs:
    """Return M × 2 excluded pairs, each through its nearest image unless the particles say otherwise."""
    first, second = indices.T
    direct = positions[first] - positions[second]
    separations = np.where(are_direct(particles, indices)[:, None], direct, nearest_image(direct, box))
    return with_images(first, second, separations, wrapped(positions, box), box)


def pair_blocks(positions: Floats, box: Floats | None, distance: float) -> Iterator[Pairs]:
    """Yield each image of a pair i < j under the distance, excluded or not, in blocks to save memory."""
    if box is None:
        in_cell, copies, originals = positions, positions, np.arange(len(positions))
    else:
        cell = reduction(box) @ box
        in_cell = wrapped(positions, cell)
        copies, originals = _copies_near_cell(in_cell, cell, distance)
    tree = scipy.spatial.KDTree(copies)
    for start in range(0, len(in_cell), ATOMS_PER_BLOCK):
        block = scipy.spatial.KDTree(in_cell[start : start + ATOMS_PER_BLOCK])
        found = block.sparse_distance_matrix(tree, distance, output_type="ndarray")
        found = found[(start + found["i"] < originals[found["j"]]) & (found["v"] < distance)]
        first, copy = start + found["i"], found["j"]
        yield with_images(first, originals[copy], in_cell[first] - copies[copy], positions, box)


def _copies_near_cell(in_cell: Floats, cell: Floats, distance: float) -> tuple[Floats, Indices]:
    """Return every periodic copy of an atom that could be in range of the cell, and which atom each is."""
    inverse = np.linalg.inv(cell)
    fractions = in_cell @ inverse
    reach = distance * np.linalg.norm(inverse, axis=0) + 1e-9  # the distance in fractional coordinates
    copies, originals = [], []
    for image in itertools.product(*(range(-cells, cells + 1) for cells in np.ceil(reach).astype(int))):
        near = np.flatnonzero((abs(fractions + image - 0.5) <= 0.5 + reach).all(axis=1))
        copies.append(in_cell[near] + image @ cell)
        originals.append(near)
    return np.vstack(copies), np.concatenate(originals)


def with_images(
    first: Indices, second: Indices, separations: Floats, positions: Floats, box: Floats | None
) -> Pairs:
    """Return the pairs that have these separations."""
    shifts = separations - (positions[first] - positions[second])
    images = np.zeros_like(shifts) if box is None else np.rint(shifts @ np.linalg.inv(box))
    return Pairs(first, second, images.astype(np.int64), separations)
