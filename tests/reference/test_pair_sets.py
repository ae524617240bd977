"""The reference finds the pairs that a search of every image finds."""

import itertools

import numpy as np
import pytest
from pool import pairs_within

from nbocl.reference.pairs import wrapped

BOXES = {
    "cube": np.diag([3.0, 3.0, 3.0]),
    "skewed": np.array([[3, 0, 0], [1.5, 3, 0], [1.5, 1.5, 3]]),
    "unreduced": np.array([[3, 0, 0], [7.5, 3, 0], [-1.5, 4.5, -3]]),
}


@pytest.mark.parametrize("distance", [1.0, 1.5, 3.2])
@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
def test_every_image_in_range_is_found_once(box, distance):
    positions = np.random.default_rng(3).uniform(-0.2, 1.2, (140, 3)) @ box
    first, second = np.triu_indices(len(positions), 1)
    separations = positions[first] - positions[second]
    limits = np.ceil(1.4 + distance * np.linalg.norm(np.linalg.inv(box), axis=0)).astype(int)
    expected = []
    for image in itertools.product(*(range(-limit, limit + 1) for limit in limits)):
        near = np.linalg.norm(separations + image @ box, axis=1) < distance
        expected += [[i, j, *image] for i, j in zip(first[near], second[near], strict=True)]

    assert sorted(pairs_within(positions, box, distance).tolist()) == sorted(expected)


def test_a_pair_at_exactly_the_distance_is_out():
    assert pairs_within(np.outer([0, 1, 1.5], [1.0, 0, 0]), None, 1.0).tolist() == [[1, 2, 0, 0, 0]]


def test_wrapping_never_lands_on_the_far_face():
    inside = wrapped(np.outer([-1e-52, 0, 3, -3, 7], [1.0, 0, 0]), BOXES["cube"])
    np.testing.assert_allclose(inside[:, 0], [0, 0, 0, 0, 1], atol=1e-15)
