"""Boxes so near a planned one that the host skips its checks, and the device derives their geometry."""

from dataclasses import replace

import numpy as np
import pytest
from bounds import check
from draws import draw_box
from pool import FIELD, PME, SKEWED, TURN, lj_pair, on_x, scattered, small_atoms

import nbocl
from nbocl.engine.box import Geometry, checked_box

UNREDUCED = np.array([[1, 0, 0], [2, 1, 0], [-1, 1, 1]]) @ SKEWED @ TURN


@pytest.fixture
def planned(monkeypatch):
    """The boxes whose geometry the host has worked out."""
    nbocl.Nonbonded(lj_pair()).close()  # which may check the device, in boxes of its own
    boxes, follow = [], Geometry.follow
    monkeypatch.setattr(Geometry, "follow", lambda self, box: boxes.append(box) or follow(self, box))
    return boxes


def strains(random, count, size):
    return np.eye(3) + size * random.uniform(-1, 1, (count, 3, 3))


@pytest.mark.parametrize("settings", [nbocl.Settings(), nbocl.Settings(lj_pme=True, lj_cutoff=1.1), FIELD])
def test_a_near_box_is_what_the_whole_check_makes_of_it(settings):
    random, near = np.random.default_rng(0), 0
    for _ in range(300):
        if (vectors := draw_box(random, settings)) is None:
            continue
        first = checked_box(settings, vectors * random.uniform(1, 1.02))
        for strain in strains(random, 10, 10 ** random.uniform(-4, -2)):
            try:
                alone = checked_box(settings, first.vectors @ strain)
            except nbocl.Error:
                with pytest.raises(nbocl.Error):
                    checked_box(settings, first.vectors @ strain, first)
                continue
            box = checked_box(settings, alone.vectors, first)
            assert box.volume == alone.volume and np.array_equal(box.vectors, alone.vectors)
            if alone.pme_grid is not None:
                assert box.pme_grid.points == alone.pme_grid.points
                np.testing.assert_array_equal(box.pme_grid.box, alone.pme_grid.box)
            if box.planned is not None:
                near += 1
                assert np.linalg.norm(strain - np.eye(3), 2) <= box.strain * (1 + 1e-9)
    assert 300 < near < 2700


@pytest.mark.parametrize(("settings", "box"), [(PME, SKEWED), (FIELD, UNREDUCED)], ids=["PME", "unreduced"])
@pytest.mark.parametrize("domains", [1, 2])
def test_sheared_boxes_give_the_references_results_in_far_images_too(planned, settings, box, domains):
    random = np.random.default_rng(1)
    fractions = scattered(150, box) @ np.linalg.inv(box) + random.integers(-300, 300, (150, 3))
    with nbocl.Nonbonded(small_atoms(150, exclusions=[[0, 1]]), settings, domains=domains) as nonbonded:
        for strain in (np.eye(3), *strains(random, 4, 2e-4), np.eye(3)):
            check(nonbonded, fractions @ box @ strain, box @ strain)
    assert domains > 1 or len(planned) == 1


def test_three_lengths_are_followed_too(planned):
    positions = scattered(60)
    with nbocl.Nonbonded(small_atoms(60), FIELD) as nonbonded:
        for scales in ([1, 1, 1], [1.004, 1, 0.997], [0.999, 1.002, 1]):
            check(nonbonded, positions * scales, np.multiply(3.0, scales))
    assert len(planned) == 1


def test_a_list_without_a_skin_reaches_the_cutoff_in_a_box_that_has_shrunk(planned):
    """The frames are too far apart to share a list. In the last, the pair is just within the cutoff."""
    settings = replace(FIELD, cutoff=1.0)
    with nbocl.Nonbonded(lj_pair(), settings) as nonbonded:
        for shift in (0, 0.7, 1.4):
            nonbonded.compute(on_x(shift, shift + 0.5), (3, 3, 3))
        assert check(nonbonded, on_x(0.1, 1.099), (2.97, 3, 3)).terms["lj"] < 0
    assert len(planned) == 1


def test_a_box_that_drifts_away_is_planned_again(planned):
    fractions = scattered(60, SKEWED) @ np.linalg.inv(SKEWED)
    with nbocl.Nonbonded(small_atoms(60), FIELD) as nonbonded:
        for scale in np.arange(1, 1.12, 0.002):
            check(nonbonded, fractions @ SKEWED * scale, SKEWED * scale)
    assert 3 < len(planned) < 30
