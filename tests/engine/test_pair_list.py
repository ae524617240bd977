"""The lists hold each of the reference's pairs once, and no excluded one."""

from collections import Counter

import numpy as np
import pytest
from internals import listed
from pool import FIELD, SKEWED, TURN, pairs_within, scattered, small_atoms
from protocol import evaluate

import nbocl
from nbocl.model.box import nearest_image

BOXES = {
    "skewed": SKEWED,
    "rotated": SKEWED @ TURN,
    "unreduced": np.array([[1, 0, 0], [3, 1, 0], [-2, 4, 1]]) @ SKEWED,
    "left-handed": SKEWED[::-1] @ TURN,
    "twice the cutoff": np.diag([2.0, 2.0, 2.0]),
    "smallest dodecahedron": np.array([[2, 0, 0], [0, 2, 0], [1, 1, 2**0.5]]),
    "none": None,
}
ATOMS = 500


def assert_lists_match(domain, particles, positions, box, home):
    first, second, separations = listed(domain)
    close = np.linalg.norm(separations, axis=1) < 1.001
    first, second, separations = first[close], second[close], separations[close]
    nearest = nearest_image(positions[first] - positions[second], box)
    # The buffer may hold further images of a pair. The one that counts is the nearest.
    in_range = (np.linalg.norm(nearest, axis=1) < 1) & (abs(separations - nearest).max(axis=1) < 1e-4)
    found = Counter(map(tuple, np.sort(np.column_stack([first, second])[in_range]).tolist()))
    pairs = pairs_within(positions, box, 1.0)[:, :2]
    wanted = set(map(tuple, pairs[np.isin(pairs, home).any(axis=1)].tolist()))
    wanted -= set(map(tuple, particles.exclusions.tolist()))
    assert len(wanted) > ATOMS
    assert found == Counter(wanted)


@pytest.mark.parametrize("home_atoms", [ATOMS, 200], ids=["local", "local and nonlocal"])
@pytest.mark.parametrize("name", BOXES)
def test_every_pair_in_range_is_listed_once(name, home_atoms):
    box = BOXES[name]
    for seed in range(3):
        random = np.random.default_rng(seed)
        positions = scattered(ATOMS, SKEWED if box is None else box, seed)
        near = pairs_within(positions, box, 0.6)[:, :2]
        particles = small_atoms(ATOMS, exclusions=near[random.random(len(near)) < 0.2])
        home, halo = np.split(random.permutation(ATOMS), [home_atoms])
        with nbocl.Domain(particles, FIELD, home=home, halo=halo) as domain:
            evaluate(domain, positions[home], positions[halo], box)
            assert_lists_match(domain, particles, positions, box, home)


def test_an_ageing_list_holds_every_pair_while_the_atoms_drift_and_the_box_shears():
    random, particles = np.random.default_rng(1), small_atoms(ATOMS)
    positions, box, velocities = scattered(ATOMS, SKEWED), SKEWED, random.normal(0, 0.008, (ATOMS, 3))
    particles = nbocl.Particles(particles.charges, 0.0, 0.0)  # they pass through each other
    home, halo = np.split(random.permutation(ATOMS), [300])
    strain = np.array([[0.996, 0, 0], [0.003, 0.998, 0], [0, -0.003, 1.002]])
    with nbocl.Domain(particles, FIELD, home=home, halo=halo) as domain:
        for _ in range(20):
            positions, box = positions @ strain + velocities, box @ strain
            evaluate(domain, positions[home], positions[halo], box)
            assert_lists_match(domain, particles, positions, box, home)
