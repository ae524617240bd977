"""What is held rigid in Amber's and CHARMM's topologies, which leave that to the input of a run."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..model import site_kinds
from ..model.arrays import Floats, Indices, frozen, unordered_pair_keys
from ..model.bonded import Constraints, Terms
from ..model.graphs import components
from ..model.sites import Sites
from .topologies import Rigidity

# O-H in nm and H-O-H in degrees of the models meant to bend: SPC/Fw, q-SPC/Fw, TIP3P/Fw, TIP4P/2005f.
FLEXIBLE_WATERS = np.array([[0.1012, 113.24], [0.1, 112.0], [0.096, 104.5], [0.09419, 107.4]])
HALF_TETRAHEDRAL = np.radians(54.735)  # to the digits that Amber has


@dataclass(frozen=True, eq=False)
class Waters:
    """The molecules of one oxygen and two hydrogens, whatever their names.

    Attributes:
        atoms: M × 3: the oxygen, then the hydrogens in the order of the file.
        lengths: M × 3, in nm: the two O-H distances, and H-H.
        angle_rows: The row of the angle that gives H-H; −1 where a bond between the hydrogens does.
        is_rigid: False for a model of ``FLEXIBLE_WATERS``.
    """

    atoms: Indices
    lengths: Floats
    angle_rows: Indices
    is_rigid: NDArray[np.bool_]


def find_waters(numbers: Indices, bonds: Terms, angles: Terms) -> Waters:
    """Find the waters, from atomic numbers that are 0 for virtual sites."""
    molecules = components(len(numbers), bonds.atoms[(numbers[bonds.atoms] != 0).all(axis=1)])
    sizes, oxygens, hydrogens = (np.bincount(molecules, each) for each in (None, numbers == 8, numbers == 1))
    members = np.flatnonzero(((sizes == 3) & (oxygens == 1) & (hydrogens == 2))[molecules])
    atoms = members[np.lexsort((-numbers[members], molecules[members]))].reshape(-1, 3)
    bond_rows = _rows_of(atoms[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2), bonds.atoms).reshape(-1, 3)
    angle_rows = _rows_of(atoms[:, 1:], angles.atoms[:, ::2])

    # The row −1, for a term that is missing, picks the NaN.
    lengths = np.append(bonds.parameters[:, 0], np.nan)[bond_rows]
    bend = np.append(angles.parameters[:, 0], np.nan)[angle_rows]
    angle_rows[bond_rows[:, 2] >= 0] = -1
    one, other, stated = lengths.T
    by_cosine_rule = np.sqrt(one**2 + other**2 - 2 * one * other * np.cos(bend))
    lengths[:, 2] = np.where(angle_rows < 0, stated, by_cosine_rule)
    geometry = np.column_stack([one, np.degrees(bend)])
    is_flexible = (np.abs(geometry[:, None] - FLEXIBLE_WATERS) < [1e-6, 5e-3]).all(axis=2).any(axis=1)
    whole = np.isfinite(lengths).all(axis=1)
    if not whole.all():
        warnings.warn(
            f"{(~whole).sum()} waters, the first at atom {atoms[~whole][0, 0]}, have no angle and no "
            "bond between their hydrogens, so nothing keeps their shape; add one before dynamics",
            stacklevel=2,
        )
    return Waters(atoms[whole], lengths[whole], angle_rows[whole], ~is_flexible[whole])


def constrained(
    choice: Rigidity,
    bonds: Terms,
    angles: Terms,
    has_hydrogen: NDArray[np.bool_],
    waters: Waters,
    is_fixed: NDArray[np.bool_],
) -> tuple[Terms, Terms, Constraints]:
    """Return the bonds and angles that stay terms, and the constraints that replace the others.

    Args:
        choice: Which bonds the user wants held, and whether water.
        bonds: All of them.
        angles: Likewise.
        has_hydrogen: Which bonds are to a hydrogen.
        waters: As ``find_waters`` gives them.
        is_fixed: Which atoms do not move. Two of those need no constraint.
    """
    is_rigid = waters.is_rigid & choice.water
    held = (choice.bonds == "all-bonds") | (has_hydrogen & (choice.bonds == "h-bonds"))
    if not choice.water:  # Amber's water has a bond between its hydrogens in place of an angle
        held &= ~np.isin(bonds.atoms, waters.atoms[:, 1:]).all(axis=1)
    held |= np.isin(bonds.atoms, waters.atoms[is_rigid]).all(axis=1)
    held &= ~is_fixed[bonds.atoms].all(axis=1)
    by_angle = is_rigid & (waters.angle_rows >= 0) & ~is_fixed[waters.atoms[:, 1:]].all(axis=1)
    rows = waters.angle_rows[by_angle]
    pairs = np.vstack([bonds.atoms[held], angles.atoms[rows][:, ::2]])
    lengths = np.concatenate([bonds.parameters[held, 0], waters.lengths[by_angle, 2]])
    once = np.sort(np.unique(unordered_pair_keys(pairs), return_index=True)[1])
    bends = np.delete(np.arange(len(angles.atoms)), rows)
    constraints = Constraints(frozen(pairs[once]), frozen(lengths[once]))
    return selected(bonds, ~held), selected(angles, bends), constraints


def selected(terms: Terms, rows: NDArray) -> Terms:
    """Return some of the terms."""
    return Terms(terms.atoms[rows], terms.parameters[rows])


def water_sites(waters: Waters, sites: Indices, hosts: Indices, distances: Floats) -> Sites:
    """Return those of the sites that are bonded to a water's oxygen, each at its distance in nm.

    One lies between the hydrogens, as in TIP4P. Two lie behind the oxygen, as in TIP5P.
    """
    rows = _index_in(hosts, waters.atoms[:, 0])
    counts = np.bincount(hosts)[hosts] * (rows >= 0)
    parts = []
    for count in (1, 2):
        chosen = np.flatnonzero(counts == count)
        chosen = chosen[np.argsort(sites[chosen])]
        parents, (arm, _, base) = waters.atoms[rows[chosen]], waters.lengths[rows[chosen]].T
        height = np.sqrt(arm**2 - base**2 / 4)
        share = distances[chosen] / height / 2
        if count == 1:
            weights = np.column_stack([1 - 2 * share, share, share])
            parts.append(site_kinds.average_sites(sites[chosen], parents, weights))
        else:
            side = np.ones(len(chosen))
            side[np.unique(hosts[chosen], return_index=True)[1]] = -1
            back = -np.cos(HALF_TETRAHEDRAL) * share
            cross = side * np.sin(HALF_TETRAHEDRAL) * distances[chosen] / (height * base)
            parts.append(site_kinds.gromacs_sites("3out", sites[chosen], parents, np.c_[back, back, cross]))
    return Sites.joined(parts)


def _rows_of(pairs: Indices, among: Indices) -> Indices:
    return _index_in(unordered_pair_keys(pairs), unordered_pair_keys(among))


def _index_in(wanted: Indices, keys: Indices) -> Indices:
    """Return where each wanted value stands among the keys, or −1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)
