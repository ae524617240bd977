"""The mesh of the distributed calculator, on up to eight ranks, in a triclinic box."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest
from launcher import mpiexec
from slab_systems import BOX, PARTICLES, POSITIONS, SETTINGS, THIN_GRID, assert_agree, regridded

import nbocl
from nbocl.engine.box import checked_box

OWN_GRID = replace(SETTINGS, pme_grid=None)


def outcome(ranks, job, folder):
    process = mpiexec(ranks, Path(__file__).with_name("on_ranks.py"), job, folder)
    assert process.returncode == 0, process.stderr
    return pickle.loads((folder / "seen.pickle").read_bytes())


def assert_as_one_domain(result, settings, positions=POSITIONS, box=BOX):
    with nbocl.Nonbonded(PARTICLES, settings) as whole:
        assert_agree(result, whole.compute(positions, box, virial=True), positions, box, settings=settings)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return outcome(8, "on_eight", tmp_path_factory.mktemp("job"))


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_the_ranks_agree_with_one_domain(seen, ranks):
    assert_as_one_domain(seen[ranks]["result"], OWN_GRID)


@pytest.mark.parametrize("size", ["grid bytes", "FFT points", "grid bytes sent"])
def test_a_ranks_part_at_least_halves_from_two_ranks_to_eight(seen, size):
    two, eight = (max(sizes[size] for sizes in seen[ranks]["sizes"]) for ranks in (2, 8))
    assert 0 < 2 * eight <= two


def test_the_transposes_need_not_wait_for_the_local_pairs(seen):
    assert seen["openers"] == ["the step after the transposes"] * 3


def test_a_call_takes_two_reductions(seen):
    assert seen[8]["reductions"] == 2


def test_the_mesh_follows_a_box_that_changes_its_grid(seen):
    grids = [checked_box(OWN_GRID, box).pme_grid for _, box in regridded()]
    assert grids[0].points != grids[1].points and abs(grids[2].box - 1.12 * BOX).max() < 1e-9
    for result, (positions, box) in zip(seen["boxes"], regridded(), strict=True):
        assert_as_one_domain(result, OWN_GRID, positions, box)


def test_some_ranks_may_have_no_planes(seen):
    assert_as_one_domain(seen["thin"], replace(SETTINGS, pme_grid=THIN_GRID))


def test_ranks_may_run_different_kernels(tmp_path):
    assert_as_one_domain(outcome(2, "on_two_kinds", tmp_path)["result"], OWN_GRID)
