"""Update groups: atoms that constraints or virtual sites tie together, and that one work-item moves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..engine.forces.exclusions import pair_keys
from ..model import Floats, Indices, InputError
from ..model.bonded import Constraints
from ..model.molecules import components
from ..model.sites import Sites
from ..opencl import struct

MOST_MEMBERS, MOST_SITES = 5, 2
UPDATE_GROUP = struct("UpdateGroup", 16, atoms=f"int[{MOST_MEMBERS}]", sites=f"int[{MOST_SITES}]", type="int")
GROUP_TYPE = struct(
    "GroupType",
    site_weights=f"float4[{MOST_SITES}]",  # on the arms to members 1 and 2, and on their cross product
    coupling="float[4][4]",  # how a unit impulse along one constraint moves the ends of another
    lengths_squared="float[4]",
    masses=f"float[{MOST_MEMBERS}]",
    inverse_masses=f"float[{MOST_MEMBERS}]",
    inverse_total="float",
    triangle="int",
)


@dataclass(frozen=True, eq=False)
class UpdateGroups:
    """Every atom of a system, in one of G groups. An index of -1 is a place left empty."""

    members: Indices  # G × 5 atoms with mass; the first is the one to which the others are constrained
    sites: Indices  # G × 2 virtual sites
    lengths: Floats  # G × 4, of the constraints, in nm; zero where there is none
    triangles: NDArray[np.bool_]  # whether the third constraint joins members 1 and 2
    site_weights: Floats  # G × 2 × 3

    def __len__(self) -> int:
        return len(self.members)

    @property
    def defines(self) -> dict[str, int]:
        """The sizes that are compiled into the kernels. A triangle's three constraints need four members."""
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
        """Return the kernels' groups, and the distinct types to which they point."""
        types = np.zeros(len(self), GROUP_TYPE.dtype)
        types["masses"] = weights = np.where(self.members >= 0, masses[self.members], 0)
        types["lengths_squared"], types["triangle"] = self.lengths**2, self.triangles
        types["site_weights"][..., :3], types["inverse_total"] = self.site_weights, 1 / weights.sum(axis=1)
        _, first, which = np.unique(types.view(f"V{types.itemsize}"), return_index=True, return_inverse=True)
        types, weights = types[first], weights[first]
        inverses = types["inverse_masses"] = np.divide(1, weights, out=0 * weights, where=weights > 0)
        ends = np.tile(np.hstack([-np.ones((4, 1)), np.eye(4)]), (len(types), 1, 1))
        ends[self.triangles[first], 2] = 0, -1, 1, 0, 0
        ends *= self.lengths[first, :, None] > 0
        types["coupling"] = np.einsum("sca,sa,sda->scd", ends, inverses, ends)
        groups = np.zeros(len(self), UPDATE_GROUP.dtype)
        groups["atoms"], groups["sites"], groups["type"] = self.members, self.sites, which
        return groups, types

    def are_rigid(self, pairs: Indices, constraints: Constraints) -> NDArray[np.bool_]:
        """Say which pairs are at a fixed distance: those that are constrained, or within a rigid triangle."""
        first, second = self.leaders()[pairs].T
        triangles = self.members[self.triangles & (self.lengths[:, :3] > 0).all(axis=1), 0]
        constrained = np.isin(pair_keys(pairs), pair_keys(constraints.pairs))
        return constrained | (first == second) & np.isin(first, triangles)


def find_update_groups(masses: Floats, constraints: Constraints, sites: Sites) -> UpdateGroups:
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

    sited, site_weights = _site_tables(sites, labels, row_of, column_of, len(members))
    order = np.argsort(-(members >= 0).sum(axis=1) - triangles / 2, kind="stable")  # alike in one team
    return UpdateGroups(members[order], sited[order], lengths[order], triangles[order], site_weights[order])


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
