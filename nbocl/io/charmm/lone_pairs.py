"""CHARMM's lone pairs, as virtual sites."""

import math
from collections import defaultdict

import numpy as np

from ...model.arrays import Floats, Indices
from ...model.site_kinds import local_coordinates_sites
from ...model.sites import Sites
from ..units import ANGSTROM
from .psf import LonePair


def lone_pair_sites(lone_pairs: list[LonePair], masses: Floats, bonds: Indices) -> Sites:
    """Return the sites of lone pairs that have hosts, given the bonds between other atoms."""
    neighbours = defaultdict(list)
    seconds = [pair.hosts[1] for pair in lone_pairs if len(pair.hosts) == 2]
    for one, other in bonds[np.isin(bonds, seconds).any(axis=1)].tolist():
        neighbours[one].append(other)
        neighbours[other].append(one)
    alike = defaultdict(list)
    for pair in sorted(lone_pairs):
        parents, weights, local = _frame(pair, masses, neighbours)
        alike[len(parents)].append((pair.atom, parents, np.transpose(weights), local))
    return Sites.joined(local_coordinates_sites(*zip(*rows, strict=True)) for rows in alike.values())


def _frame(
    pair: LonePair, masses: Floats, neighbours: dict[int, list[int]]
) -> tuple[list[int], list, Floats]:
    """Return the parents; their weights in the origin, in x and in y; and the place in that frame, in nm."""
    hosts, (distance, second, third) = pair.hosts, pair.values
    if len(hosts) == 2 and (distance or second):  # colinear: a distance and a multiple of the bond beyond it
        # A third parent does not move the site. It is there so that stored checkpoints know the system.
        parents = hosts + [atom for atom in neighbours[hosts[1]] if atom != hosts[0]][-1:]
        weights = np.array([[1 + second, -second, 0], [1, -1, 0], [0, -1, 1]])
        weights[2] *= len(parents) == 3
        return parents, list(weights[:, : len(parents)]), np.array([ANGSTROM * distance, 0, 0])
    if len(hosts) == 3 and distance:  # an angle and a dihedral, from the second host or from the bisector
        angle, turn = math.radians(second), math.radians(180 - third)
        direction = [math.cos(angle), math.sin(angle) * math.cos(turn), math.sin(angle) * math.sin(turn)]
        local = ANGSTROM * abs(distance) * np.array(direction)
        along = [-1, 0, 1] if distance > 0 else [-1, 0.5, 0.5]
        return [hosts[0], hosts[2], hosts[1]], [[1, 0, 0], along, [0, -1, 1]], local * (np.abs(local) > 1e-10)
    shares = masses[hosts] if pair.by_mass else np.ones(len(hosts))
    return hosts, [shares / shares.sum(), 0 * shares, 0 * shares], np.zeros(3)
