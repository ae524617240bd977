"""The cuts and the halos, against all pairs counted on the host."""

import numpy as np
import pytest
from slab_systems import BOX

from nbocl.model.box import nearest_image
from nbocl.parallel import slabs
from nbocl.parallel.halos import Halos

CUTOFF = 0.8
NO_PAIRS = np.zeros((0, 2), int)


def neighbours(positions, box):
    i, j = np.triu_indices(len(positions), 1)
    close = np.linalg.norm(nearest_image(positions[i] - positions[j], box), axis=1) < CUTOFF
    return np.column_stack([i[close], j[close]])


def partition(positions, box, domains, exclusions=NO_PAIRS):
    axis, owners = slabs.cut(positions, box, CUTOFF, np.full(domains, 1 / domains))
    borders = Halos(axis, positions, box, CUTOFF)
    return owners, borders, borders.find(np.arange(len(positions)), owners, exclusions, domains)


def times_counted(pairs, owners, halos):
    in_halo = np.array([np.isin(np.arange(len(owners)), halo) for halo in halos], int)
    i, j = pairs.T
    return (owners[i] == owners[j]) + in_halo[owners[i], j] + in_halo[owners[j], i]


@pytest.mark.parametrize("box", [BOX, None], ids=["triclinic", "no box"])
@pytest.mark.parametrize("domains", [2, 3, 4, 9])
def test_every_pair_is_counted_once_until_the_margin_is_worn(box, domains):
    random = np.random.default_rng(domains)
    positions, distant = random.random((400, 3)) @ BOX, np.arange(20).reshape(10, 2)
    owners, borders, halos = partition(positions, box, domains, distant)
    across = np.array([0, 0, slabs.MARGIN]) * random.choice([-1, 1], (400, 1))
    assert (
        borders.margin_used(positions + 0.99 * across, box)
        < 1
        <= borders.margin_used(positions + 1.01 * across, box)
    )
    pairs = np.vstack([neighbours(positions + 0.99 * across, box), distant])
    np.testing.assert_array_equal(times_counted(pairs, owners, halos), 1)


def test_a_halo_is_one_layer_of_the_cutoff_and_two_margins():
    positions = np.random.default_rng(0).random((40_000, 3)) @ BOX
    _, _, halos = partition(positions, BOX, 3)
    layer = len(positions) * (CUTOFF + 2 * slabs.MARGIN) / BOX[2, 2]
    np.testing.assert_allclose([len(halo) for halo in halos], layer, rtol=0.04)  # Poisson noise is 1.1%


def test_a_dense_region_gets_a_thinner_slab_with_fewer_atoms():
    random = np.random.default_rng(0)
    box = np.diag([4.0, 4.0, 19.3])
    heights = np.append(random.uniform(0, 0.25, 15_000), random.uniform(0.25, 1, 15_000))
    positions = np.column_stack([random.random((30_000, 2)), heights]) @ box
    _, owners = slabs.cut(positions, box, CUTOFF, np.full(3, 1 / 3))
    density = np.where(heights < 0.25, 15_000 / 0.25, 15_000 / 0.75) / np.linalg.det(box)
    work = np.bincount(owners, slabs.OVERHEAD + density * 4 / 3 * np.pi * CUTOFF**3)
    np.testing.assert_allclose(work, work.mean(), rtol=0.02)
    assert (owners == 0).sum() < 0.6 * (owners == 2).sum()


def test_a_thin_film_in_a_tall_box_is_cut_along_its_plane():
    positions = np.random.default_rng(0).random((2000, 3)) * [8, 8, 1]
    axis, _ = slabs.cut(positions, np.diag([8.0, 8, 20]), CUTOFF, np.full(4, 0.25))
    assert axis.direction[2] == 0


def test_a_shrinking_box_wears_the_margin():
    positions = np.random.default_rng(0).random((400, 3)) @ BOX
    _, borders, _ = partition(positions, BOX, 3)
    assert (
        borders.margin_used(0.9 * positions, 0.9 * BOX) < 1 <= borders.margin_used(0.5 * positions, 0.5 * BOX)
    )
    assert borders.margin_used(positions, None) >= 1
