"""Past a limit there is a refusal that names it, before memory is spent, and never a wrong number."""

import tracemalloc
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from bounds import check
from pool import BOX, FIELD, PME, lj_energy, lj_pair, lj_repulsion, on_x, scattered, small_atoms

import nbocl


@contextmanager
def refused_cheaply(message, megabytes=20):
    tracemalloc.start()
    try:
        with pytest.raises(nbocl.Error, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()


def dimers(count, distance):
    """Return pairs along x that are out of each other's range."""
    corners = 1.2 * np.indices((16, 16, 16)).reshape(3, -1).T[:count]
    return np.vstack([corners, corners + np.array([distance, 0, 0])])


def test_many_large_contributions_never_wrap_a_sum():
    with nbocl.Nonbonded(nbocl.Particles(np.zeros(8000), 0.3, 1.0), FIELD) as nonbonded:
        # Each force is in range, but the virial comes to 6.2e11, and a sum holds 5.5e11.
        with pytest.raises(nbocl.Error, match=r"0\.086 nm apart.*too large to add up"):
            nonbonded.compute(dimers(4000, 0.086), virial=True)
        for _ in range(3):  # what one call counts against the limit is not held against the next
            result = nonbonded.compute(dimers(4000, 0.097), virial=True)
            # Positions of up to 10 nm are rounded by 5e-7 nm, which the 12th power makes 1e-4.
            assert result.energy == pytest.approx(4000 * lj_energy(0.097), rel=1e-4)
            assert result.virial[0, 0] == pytest.approx(4000 * 0.097 * lj_repulsion(0.097), rel=1e-4)


@pytest.mark.parametrize(
    ("charge", "labels"),
    [(1500, [0]), (1500, [0, 1, 2]), (11, range(40))],
    ids=["in the largest group", "between groups", "from many small pairs"],
)
def test_group_energies_past_the_limit_are_refused_without_energy_too(charge, labels):
    """Each force is in range, but the pairs' energies come to over 2.7e11 kJ/mol."""
    sites = np.indices((30, 30, 30)).reshape(3, -1).T
    positions = 0.1 * sites if charge < 100 else 0.75 * sites[np.abs(sites - 15).max(axis=1) < 8]
    edge = 3.0 if charge < 100 else 11.25
    groups = nbocl.Groups(np.resize(labels, len(positions)))
    with nbocl.Nonbonded(nbocl.Particles(np.full(len(positions), charge), 0.0, 0.0), FIELD) as nonbonded:
        assert np.abs(nonbonded.compute(positions, [edge] * 3, energy=False).forces).max() < 1e8
        with pytest.raises(nbocl.Error, match="too large to add up"):
            nonbonded.compute(positions, [edge] * 3, energy=False, groups=groups)
        apart = nonbonded.compute(20 * positions, [20 * edge] * 3, groups=groups)
        assert apart.energy == 0 and not apart.groups.total.any()


def test_an_atom_that_has_flown_off_costs_the_others_no_digits():
    particles, positions = small_atoms(51), scattered(51)
    with nbocl.Nonbonded(particles, FIELD) as nonbonded:
        for bulk, stray in ((0, 1e6), (0, -1e3), (0, 2e6), (7e5, 7e5 + 50), (7e5, 0)):
            frame = positions + bulk
            frame[-1] = stray
            expected = nbocl.reference.compute(particles, FIELD, frame).forces
            error = nonbonded.compute(frame).forces - expected
            assert np.linalg.norm(error) < 3e-5 * np.linalg.norm(expected)


def test_a_box_too_large_for_single_precision_is_refused():
    with nbocl.Nonbonded(lj_pair(), FIELD) as nonbonded:
        with refused_cheaply("within 10,000 nm"):
            nonbonded.compute(on_x(0, 0.4), (3, 3, 1e5))
        assert nonbonded.compute(on_x(0, 0.4), (1e4, 1e4, 1e4)).energy == pytest.approx(
            lj_energy(0.4), rel=1e-5
        )


def test_a_box_that_needs_too_fine_a_grid_is_refused():
    with nbocl.Nonbonded(lj_pair()) as nonbonded, refused_cheaply("limit is 16,384 a side and"):
        nonbonded.compute(on_x(0, 0.4), (300, 300, 300))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pme_grid": (32768, 32, 32)}, "to 16384"),
        ({"pme_grid": (2048, 1024, 1024)}, "1,073,741,824 in all"),
        ({"pme_grid": (32, 32, 131)}, "prime factor over 127"),
        ({"pme_order": 9}, "from 4 to 8"),
        ({"ewald_alpha": 20}, "at most 8"),
    ],
)
def test_a_mesh_past_its_limits_is_refused(changes, message):
    with (
        pytest.raises(nbocl.Error, match=message),
        nbocl.Nonbonded(lj_pair(), replace(PME, **changes)) as nonbonded,
    ):
        nonbonded.compute(on_x(0, 0.4), BOX)


def test_a_force_out_of_range_is_called_a_clash_only_if_atoms_clash():
    stiff = nbocl.Exceptions([[0, 1]], 0, c6=0, c12=1e12)
    with (
        nbocl.Nonbonded(nbocl.Particles([0, 0], 0.3, 0.5, exceptions=stiff), FIELD) as nonbonded,
        pytest.raises(nbocl.Error, match="clashes with no other; check the force field's parameters"),
    ):
        nonbonded.compute(on_x(0, 0.9), BOX)


def test_too_many_atoms_are_refused():
    particles = nbocl.Particles([0], 0.0, 0.0)
    particles.charges = np.broadcast_to(0.0, 16_000_001)  # as many, without their memory
    with refused_cheaply("16,000,000 atoms"):
        nbocl.Nonbonded(particles, FIELD)


def test_a_heap_of_atoms_is_refused_before_its_list_is_made():
    atoms = 1_000_000
    positions = np.random.default_rng(0).random((atoms, 3))
    with (
        nbocl.Nonbonded(nbocl.Particles(np.zeros(atoms), 0.3, 1.0), FIELD) as nonbonded,
        refused_cheaply("check that positions are in nm", megabytes=200),
    ):
        nonbonded.compute(positions, BOX)


@pytest.mark.parametrize(
    "particles",
    [
        nbocl.Particles([1e25, 1e25], 0.3, 1.0),
        nbocl.Particles([0, 0], 1e5, 1.0),
        nbocl.Particles([0, 0], 0.3, 1e30),
    ],
    ids=["charge", "sigma", "epsilon"],
)
def test_parameters_that_overflow_give_an_error(particles):
    with pytest.raises(nbocl.Error), nbocl.Nonbonded(particles, FIELD) as nonbonded:
        check(nonbonded, on_x(0, 0.4), BOX)
