"""Atoms that constraints or virtual sites tie together, in the tables of ``kernels/groups.h``."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..engine.listed import Listed, pair_keys
from ..model.arrays import Floats, Indices
from ..model.bonded import Constraints
from ..model.errors import InputError
from ..model.sites import Sites
from .molecules import components

MOST_MEMBERS, MOST_SITES = 5, 2
SHAPE = np.dtype(
    [
        ("site_weights", np.float32, (MOST_SITES, 4)),
        ("coupling", np.float32, (4, 4)),
        ("lengths_squared", np.float32, 4),
        ("masses", np.float32, MOST_MEMBERS),
        ("inverse_masses", np.float32, MOST_MEMBERS),
        ("inverse_total", np.float32),
        ("triangle", np.int32),
    ]
)


@dataclass(frozen=True, eq=False)
class Groups:
    """Every atom of a system, in one of G groups. An index of -1 is a place left empty.

    Attributes:
        members: G × 5 atoms with mass; the first is the one to which the others are linked.
        sites: G × 2 virtual sites.
        lengths: G × 4, of the links, in nm; zero where there is none.
        triangles: Whether the third link joins members 1 and 2.
        site_weights: G × 2 × 3.
    """

    members: Indices
    sites: Indices
    lengths: Floats
    triangles: NDArray[np.bool_]
    site_weights: Floats

    def __len__(self) -> int:
        return len(self.members)

    @property
    def defines(self) -> dict[str, int]:
        """The sizes that are compiled into the kernels. A triangle's three links need four members' room."""
        return {
            "MEMBERS": 4 + int((self.members[:, 4] >= 0).any()),
            "SITES": int((self.sites >= 0).any(axis=0).sum()),
        }

    def leaders(self) -> Indices:
        """Return, for each atom, the first member of its group."""
        atoms = np.hstack([self.members, self.sites])
        leaders = np.empty((atoms >= 0).sum(), int)
        leaders[atoms[atoms >= 0]] = np.broadcast_to(atoms[:, :1], atoms.shape)[atoms >= 0]
        return leaders

    def tables(self, masses: Floats) -> tuple[NDArray, NDArray]:
        """Return the kernels' groups, and the distinct shapes to which they point."""
        shapes = np.zeros(len(self), SHAPE)
        shapes["masses"] = weights = np.where(self.members >= 0, masses[self.members], 0)
        shapes["lengths_squared"], shapes["triangle"] = self.lengths**2, self.triangles
        shapes["site_weights"][..., :3], shapes["inverse_total"] = self.site_weights, 1 / weights.sum(axis=1)
        _, first, which = np.unique(shapes.view(f"V{SHAPE.itemsize}"), return_index=True, return_inverse=True)
        shapes, weights = shapes[first], weights[first]
        inverses = shapes["inverse_masses"] = np.divide(1, weights, out=0 * weights, where=weights > 0)
        ends = np.tile(np.hstack([-np.ones((4, 1)), np.eye(4)]), (len(shapes), 1, 1))
        ends[self.triangles[first], 2] = 0, -1, 1, 0, 0
        ends *= self.lengths[first, :, None] > 0
        shapes["coupling"] = np.einsum("sca,sa,sda->scd", ends, inverses, ends)
        return np.column_stack([self.members, self.sites, which]).astype(np.int32), shapes


def find_groups(masses: Floats, constraints: Constraints, sites: Sites) -> Groups:
    """Return the groups of a system, or refuse one whose constraints or sites have another form."""
    sites.require_complete()
    is_site = np.zeros(len(masses), bool)
    is_site[sites.indices] = True
    for atom in np.flatnonzero((masses <= 0) & ~is_site)[:1]:
        raise InputError(f"atom {atom} has no mass and is no virtual site; nbocl cannot hold atoms fixed")
    ties = np.vstack([constraints.pairs, sites.parents[:, :2], sites.parents[:, ::2]])
    _, once = np.unique(pair_keys(ties), return_index=True)
    labels = components(len(masses), ties)

    # The leader is the atom on which sites are built or, failing that, the one with the most ties.
    priority = np.bincount(ties[once].ravel(), minlength=len(masses))
    priority[sites.parents[:, 0]] += MOST_MEMBERS
    real = np.flatnonzero(~is_site)
    ordered = real[np.lexsort((real, -priority[real], labels[real]))]
    rows, columns = _rows_and_columns(labels[ordered])
    _refuse(labels, ordered[columns >= MOST_MEMBERS])
    members = np.full((rows.max(initial=-1) + 1, MOST_MEMBERS), -1)
    members[rows, columns] = ordered
    row_of, column_of = np.full((2, len(masses)), -1)
    row_of[ordered], column_of[ordered] = rows, columns

    first_ends = constraints.pairs[:, 0]
    low, high = np.sort(column_of[constraints.pairs], axis=1).T
    closing = (low == 1) & (high == 2) & (members[row_of[first_ends], 3] < 0)
    _refuse(labels, first_ends[(low != 0) & ~closing])
    lengths, triangles = np.zeros((len(members), 4)), np.zeros(len(members), bool)
    lengths[row_of[first_ends], np.where(closing, 2, high - 1)] = constraints.lengths
    triangles[row_of[first_ends[closing]]] = True

    site_table, site_weights = _site_tables(sites, labels, row_of, column_of, len(members))
    order = np.argsort(-(members >= 0).sum(axis=1) - triangles / 2, kind="stable")  # like beside like
    return Groups(members[order], site_table[order], lengths[order], triangles[order], site_weights[order])


def rigid_last(listed: Listed, groups: Groups, constraints: Constraints) -> Listed:
    """Put last the excluded pairs whose distance is fixed. Constraints undo all that their forces do."""
    pairs, leaders = listed.terms["atoms"][:, :2].astype(np.int64), groups.leaders()
    whole = groups.members[groups.triangles & (groups.lengths[:, :3] > 0).all(axis=1), 0]
    rigid = (leaders[pairs[:, 0]] == leaders[pairs[:, 1]]) & np.isin(leaders[pairs[:, 0]], whole)
    rigid |= np.isin(pair_keys(pairs), pair_keys(constraints.pairs))
    return replace(listed, terms=listed.terms[np.argsort(rigid, kind="stable")], rigid=int(rigid.sum()))


def _site_tables(
    sites: Sites, labels: Indices, row_of: Indices, column_of: Indices, count: int
) -> tuple[Indices, Floats]:
    order = np.argsort(row_of[sites.parents[:, 0]], kind="stable")
    parents, weights = sites.parents[order], sites.weights[order]
    rows, places = row_of[parents[:, 0]], column_of[parents]
    _, columns = _rows_and_columns(rows)
    _refuse(labels, parents[(places[:, 0] != 0) | (places > 2).any(axis=1) | (columns >= MOST_SITES), 0])
    table, on_arms = np.full((count, MOST_SITES), -1), np.zeros((count, MOST_SITES, 3))
    table[rows, columns] = sites.indices[order]
    for parent in (1, 2):
        on_arms[rows, columns, places[:, parent] - 1] += weights[:, parent - 1]
    on_arms[rows, columns, 2] = weights[:, 2] * (places[:, 2] - places[:, 1])
    return table, on_arms


def _rows_and_columns(labels: Indices) -> tuple[Indices, Indices]:
    """Return, for sorted labels, which run of equal ones each is in, and its place in that run."""
    _, starts, rows = np.unique(labels, return_index=True, return_inverse=True)
    return rows, np.arange(len(labels)) - starts[rows]


def _refuse(labels: Indices, culprits: Indices) -> None:
    for atom in culprits[:1]:
        atoms = np.flatnonzero(labels == labels[atom])
        raise InputError(
            f"nbocl cannot integrate the constraints or virtual sites that tie the {len(atoms)} atoms "
            f"{', '.join(map(str, atoms[:6]))}{', ...' * (len(atoms) > 6)} together; it takes rigid "
            "water with up to two sites, and up to four constrained bonds at one atom, so constrain only "
            "bonds to hydrogen"
        )
