"""Runs of equal molecules. A molecule type's arrays are built once, and repeated for its copies."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.arrays import Indices
from .molecule_type import MoleculeType


class Block(NamedTuple):
    """Copies of a molecule, one after another from the system's atom ``first`` on."""

    molecule: MoleculeType
    copies: int
    first: int


def tiled_values(blocks: Sequence[Block], build: Callable[[MoleculeType], NDArray]) -> NDArray:
    """Return the rows that ``build`` gives for a molecule type, repeated for every molecule."""
    once = cache(build)
    return np.concatenate([np.tile(once(molecule).T, copies).T for molecule, copies, _ in blocks])


def tiled_atoms(blocks: Sequence[Block], build: Callable[[MoleculeType], Indices]) -> Indices:
    """Do the same for rows of atoms, which are numbered on from copy to copy."""
    once, parts = cache(build), []
    for molecule, copies, first in blocks:
        starts = first + len(molecule.atoms) * np.arange(copies)
        parts.append((once(molecule) + starts[:, None, None]).reshape(-1, once(molecule).shape[1]))
    return np.concatenate(parts)
