"""Pairs of atoms by the number of bonds between them, for the formats that derive exclusions from bonds."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array, triu

from ..model.arrays import Indices, are_among, unordered_pair_keys


def bonded_shells(atoms: int, bonds: Indices, count: int) -> Iterator[Indices]:
    """Yield the pairs that are 1, 2, ... ``count`` bonds apart by the shortest path, lower index first."""
    step, shell = _matrix(atoms, bonds), eye_array(atoms, dtype=bool, format="csr")
    before = shell
    for _ in range(count):
        # The pairs one bond further apart follow from the last two shells, so the work is that of the result.
        before, shell = shell, (shell @ step) > (shell + before)
        yield np.transpose(triu(shell, 1).nonzero()).astype(np.int64)


def inherited(atoms: int, pairs: Indices, sites: Indices, hosts: Indices) -> Indices:
    """Return the pairs in which a site, or two, stands for its host in one of these pairs."""
    stands_for = coo_array((np.ones(len(sites), bool), (sites, hosts)), shape=(atoms, atoms)).tocsr()
    spread = stands_for + eye_array(atoms, dtype=bool, format="csr")
    found = (stands_for @ _matrix(atoms, pairs) @ spread.T).nonzero()
    keys = np.unique(unordered_pair_keys(np.column_stack(found)))
    distinct = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
    return distinct[distinct[:, 0] != distinct[:, 1]]


def excluded_with_sites(atoms: int, exclusions: Indices, sites: Indices, hosts: Indices) -> Indices:
    """Add the sites' exclusions. Each has its host's, and is excluded from its host and that one's sites."""
    of_hosts = np.vstack([exclusions, np.column_stack([hosts, hosts])])
    return np.vstack([exclusions, inherited(atoms, of_hosts, sites, hosts)])


def without(pairs: Indices, others: Indices) -> Indices:
    """Return the pairs that are not among the others."""
    return pairs[~are_among(pairs, others)]


def _matrix(atoms: int, pairs: Indices) -> csr_array:
    one_way = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(atoms, atoms)).tocsr()
    return one_way + one_way.T
