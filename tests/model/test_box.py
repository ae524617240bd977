"""Boxes: their checks, their reduction and nearest images."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.model.box import as_box, box_for, lower_triangular, nearest_image, reduction, shortest_translation

DODECAHEDRON = np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]])
OCTAHEDRON = np.array([[3, 0, 0], [-1, 8**0.5, 0], [-1, -(2**0.5), 6**0.5]]) / 3
IMAGES = np.array([image for image in itertools.product(range(-6, 7), repeat=3) if any(image)])


def random_lattice(seed):
    """Return a fairly square cell, and a turned, mirrored and badly sheared one for the same lattice."""
    random = np.random.default_rng(seed)
    cell = (np.eye(3) + np.tril(random.uniform(-0.5, 0.5, (3, 3)), -1)) * random.uniform(1, 3, 3)
    cell = cell @ Rotation.from_quat(random.normal(size=4)).as_matrix()
    shears = random.integers(-4, 5, (3, 3))
    return cell, random.permutation(
        (np.eye(3) + np.tril(shears, -1)) @ (np.eye(3) + np.triu(shears, 1))
    ) @ cell


@pytest.mark.parametrize("seed", range(30))
def test_reduction_keeps_the_lattice_and_squares_the_cell(seed):
    _, box = random_lattice(seed)
    transform = reduction(box)
    np.testing.assert_array_equal(transform, np.rint(transform))
    assert abs(np.linalg.det(transform)) == pytest.approx(1)
    reduced = transform @ box
    lower = lower_triangular(reduced)
    np.testing.assert_allclose(lower @ lower.T, reduced @ reduced.T, atol=1e-12)
    assert not np.triu(lower, 1).any()
    assert (abs(np.tril(lower, -1)) <= 0.5001 * np.diag(lower)).all()
    assert (np.diag(lower) >= 0.739 * lower[0, 0]).all()


@pytest.mark.parametrize("seed", range(30))
def test_nearest_images_are_those_of_an_exhaustive_search(seed):
    cell, box = random_lattice(seed)
    translations = IMAGES @ cell
    assert shortest_translation(box) == pytest.approx(np.linalg.norm(translations, axis=1).min())
    separations = np.random.default_rng(seed).uniform(0.5, 1.5, (50, 3)) @ cell
    candidates = separations[:, None] + np.vstack([translations, np.zeros(3)])
    expected = candidates[np.arange(50), np.linalg.norm(candidates, axis=2).argmin(axis=1)]
    np.testing.assert_allclose(nearest_image(separations + 40 * cell[1], box), expected, atol=1e-8)


@pytest.mark.parametrize("box", [np.eye(3), DODECAHEDRON, OCTAHEDRON])
def test_the_usual_cells_allow_half_their_edge(box):
    np.testing.assert_allclose(box_for(nbocl.Settings(cutoff=1.0), 2 * box), 2 * box)
    with pytest.raises(ValueError, match=r"cutoff is 1\.01 nm.* at most 1 nm"):
        box_for(nbocl.Settings(cutoff=1.01), 2 * box)


def test_long_vectors_do_not_hide_a_short_translation():
    with pytest.raises(ValueError, match=r"at most 0\.25 nm"):
        box_for(nbocl.Settings(), [[5, 0, 0], [5, 0.5, 0], [0, 0, 5]])


def test_only_pme_needs_a_box():
    assert box_for(nbocl.Settings(coulomb="reaction-field"), None) is None
    assert box_for(nbocl.Settings(cutoff=None), [3, 3, 3]) is None
    with pytest.raises(ValueError, match="PME needs a periodic box"):
        box_for(nbocl.Settings(), None)


@pytest.mark.parametrize(
    ("box", "message"),
    [
        (3.0, "three lengths or three row vectors"),
        ([3, 3, 3, 90, 90, 90], r"shape \(6,\)"),
        ([3, 0, 3], "above 0"),
        ([3, np.nan, 3], "finite"),
        ([[3, 0, 0], [0, 3, 0], [3, 3, 0]], "no volume"),
        (np.zeros((3, 3)), "no volume"),
        (["3", "3", "3"], "real numbers"),
    ],
)
def test_a_bad_box_is_refused(box, message):
    with pytest.raises(nbocl.Error, match=message):
        as_box(box)
