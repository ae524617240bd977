"""Droplets in a huge box: the cells follow the atoms, so the empty space costs next to nothing."""

import dataclasses

import numpy as np
import pytest
from internals import pipeline_of
from pool import FIELD, SKEWED, TURN, pairs_within, scattered, small_atoms
from protocol import evaluate
from samples import AMBER14, DATA
from test_pair_list import assert_lists_match

import nbocl

HUGE = np.diag([2000.0] * 3)


def droplet(atoms):
    """Return a ball about the origin, as dense as water."""
    lattice = 0.215 * (np.indices((46, 46, 46)).reshape(3, -1).T - 22.5) @ TURN
    return lattice[np.argsort(np.linalg.norm(lattice, axis=1), kind="stable")[:atoms]]


def work(nonbonded):
    """Return the cells, the list's entries, and the comparisons that rank the atoms within their cells."""
    (locality,), queue = pipeline_of(nonbonded).localities, nonbonded.queue
    rows, cells = locality.pair_list.rows.read(queue), locality.i.tickets.read(queue)[0, :, 0]
    entries = sum(rows[section].sum() for section in ("masked", "core", "skin"))
    return np.array([locality.i.cell_starts.count, entries, (np.bincount(cells) ** 2).sum()])


def test_droplets_in_a_huge_box_take_about_the_work_of_one_in_a_tight_box():
    whole, half = droplet(43_000), droplet(21_500)
    vapour = np.random.default_rng(0).random((500, 3)) @ HUGE
    frames = {
        "one": (whole, HUGE),
        "across the faces": (whole + 1000, HUGE),
        "in a tall box": (whole, (12, 12, 9000)),
        "with vapour": (np.vstack([whole[:-500], vapour]), HUGE),
        "two along x": (np.vstack([half, half + np.array([1000, 0, 0])]), HUGE),
        "two along a diagonal": (np.vstack([half, half + 577]), HUGE),
        "two without a box": (np.vstack([half, half + 577]), None),
    }
    particles = nbocl.Particles(np.zeros(43_000), 0.1, 1.0)
    with nbocl.Nonbonded(particles, FIELD) as nonbonded:
        energy = nonbonded.compute(whole, (12, 12, 12)).energy
        _, entries, comparisons = work(nonbonded)
    for name, (positions, box) in frames.items():
        with nbocl.Nonbonded(particles, FIELD) as nonbonded:
            result = nonbonded.compute(positions, box)
            assert (work(nonbonded) < [9 * 43_000, 1.5 * entries, 4 * comparisons]).all(), name
        if name == "one":
            assert result.energy == pytest.approx(energy, rel=1e-6)


@pytest.mark.parametrize(
    ("box", "home_atoms"),
    [(60 * SKEWED @ TURN, 2400), (np.diag([900, 40.0, 5.0]), 1500), (None, 1500)],
    ids=["skewed", "sheet, with a halo", "no box, with a halo"],
)
def test_every_pair_is_listed_once_wherever_the_droplets_go(box, home_atoms):
    random, lumps = np.random.default_rng(0), [scattered(800, seed=seed) for seed in range(3)]
    near = pairs_within(lumps[0], None, 0.4)[:, :2]
    particles = nbocl.Particles(small_atoms(2400).charges, 0.0, 0.0, exclusions=near[::3])
    home, halo = np.split(random.permutation(2400), [home_atoms])
    vectors = np.diag([200.0] * 3) if box is None else box
    with nbocl.Domain(particles, FIELD, home=home, halo=halo) as domain:
        for corner in (0.5, 0.0):  # the first lies across all faces
            places = np.vstack([np.full(3, corner), random.random((2, 3))]) @ vectors - 1.5
            positions = np.vstack([lump + place for lump, place in zip(lumps, places, strict=True)])
            evaluate(domain, positions[home], positions[halo], box)
            assert domain._call.pipeline.geometries[0].cell_grid.bins is not None
            assert_lists_match(domain, particles, positions, box, home)


@pytest.mark.exhaustive
def test_a_droplet_runs_on_from_a_checkpoint_to_the_same_bits(tmp_path):
    """A repeated sort must find the same walls."""
    system = dataclasses.replace(
        nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14), box=300 * np.eye(3), settings=FIELD
    )
    with (
        nbocl.Simulation(system, temperature=300, seed=1) as first,
        nbocl.Simulation(system, temperature=300) as second,
    ):
        first.step(15)
        first.save(tmp_path / "droplet.chk")
        second.restore(tmp_path / "droplet.chk")
        first.step(20), second.step(20)
        assert second._run.loop._pipeline.geometries[0].cell_grid.bins is not None
        np.testing.assert_array_equal(first.positions(), second.positions())
