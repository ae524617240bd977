"""Pairs of atoms by the number of bonds between them, for the formats that derive exclusions from bonds."""

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array

from ..model.arrays import Indices, are_among, unordered_pair_keys


def bonded_shells(atoms: int, bonds: Indices) -> list[Indices]:
    """Return the 1-2, the 1-3 and the 1-4 pairs, by the shortest path. The lower index comes first."""
    step = _matrix(atoms, bonds) + eye_array(atoms, dtype=bool, format="csr")
    within_two = step @ step
    return [_pairs(step), _pairs(within_two > step), _pairs(within_two @ step > within_two)]


def inherited(atoms: int, pairs: Indices, sites: Indices, hosts: Indices) -> Indices:
    """Return the pairs in which a site, or two, stands for its host in one of these pairs."""
    stands_for = coo_array((np.ones(len(sites), bool), (sites, hosts)), shape=(atoms, atoms)).tocsr()
    spread = stands_for + eye_array(atoms, dtype=bool, format="csr")
    return _pairs(stands_for @ _matrix(atoms, pairs) @ spread.T)


def on_one_host(atoms: int, sites: Indices, hosts: Indices) -> Indices:
    """Return each site with its host, and with the host's other sites."""
    return inherited(atoms, np.column_stack([hosts, hosts]), sites, hosts)


def without(pairs: Indices, others: Indices) -> Indices:
    """Return the pairs that are not among the others."""
    return pairs[~are_among(pairs, others)]


def _matrix(atoms: int, pairs: Indices) -> csr_array:
    one_way = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(atoms, atoms)).tocsr()
    return one_way + one_way.T


def _pairs(matrix: csr_array) -> Indices:
    keys = np.unique(unordered_pair_keys(np.column_stack(matrix.nonzero())))
    pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
    return pairs[pairs[:, 0] != pairs[:, 1]]
