"""The potential and the field at points, against a test charge in the reference."""

import numpy as np
import pytest
from models import water
from pool import FIELD, LJ_PME, PME, SKEWED, scattered, small_atoms

import nbocl
from nbocl.engine.probes import field, prober
from nbocl.model import COULOMB, InputError

ATOMS = 200
PARTICLES, EVERYWHERE = small_atoms(ATOMS), scattered(ATOMS + 6, SKEWED)
POSITIONS, POINTS = EVERYWHERE[:ATOMS], EVERYWHERE[ATOMS:] + 3 * SKEWED[2]


def by_test_charge(particles, settings, positions, box, point):
    """The energy is quadratic in the charge, so a central difference is exact."""

    def with_charge(charge):
        charges = np.append(particles.charges, charge)
        probed = nbocl.Particles(charges, 0.1, 0, exclusions=particles.exclusions)
        return nbocl.reference.compute(probed, settings, np.vstack([positions, point]), box)

    plus, minus = with_charge(1), with_charge(-1)
    return (plus.energy - minus.energy) / 2, (plus.forces[-1] - minus.forces[-1]) / 2


def check_points(found, particles, settings, positions, box, points, error=2e-5):
    potentials, fields = zip(
        *(by_test_charge(particles, settings, positions, box, x) for x in points), strict=True
    )
    np.testing.assert_allclose(found[0], potentials, atol=error * np.std(potentials) * 5)
    np.testing.assert_allclose(found[1], fields, atol=error * np.std(fields) * 5)


@pytest.mark.parametrize(("settings", "box"), [(PME, SKEWED), (LJ_PME, SKEWED), (FIELD, SKEWED)])
def test_the_field_is_the_force_on_a_test_charge(settings, box):
    """The system has a net charge, so the potential has the background's too."""
    with nbocl.Nonbonded(PARTICLES, settings) as nonbonded:
        nonbonded.compute(POSITIONS, box)
        check_points(nonbonded.field_at(POINTS), PARTICLES, settings, POSITIONS, box, POINTS)


def test_without_a_cutoff_it_is_coulombs_law_even_far_away():
    points = np.vstack([POINTS, [[300, -20, 5]]])
    arms = points[:, None] - POSITIONS
    distances = np.linalg.norm(arms, axis=2)
    with nbocl.Nonbonded(PARTICLES, nbocl.Settings(cutoff=None)) as nonbonded:
        nonbonded.compute(POSITIONS)
        potentials, fields = nonbonded.field_at(points)
    np.testing.assert_allclose(potentials, COULOMB / distances @ PARTICLES.charges, rtol=1e-4)
    expected = np.einsum("pa,pax,a->px", COULOMB / distances**3, arms, PARTICLES.charges)
    assert (np.linalg.norm(fields - expected, axis=1) < 1e-4 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize("settings", [PME, FIELD])
def test_a_point_on_an_atom_leaves_that_atom_out(settings):
    """Without exclusions or Lennard-Jones terms, that gives the atom's force and dU/dq."""
    charged = nbocl.Particles(PARTICLES.charges, 0.1, 0)
    with nbocl.Nonbonded(charged, settings) as nonbonded:
        nonbonded.compute(POSITIONS, SKEWED)
        potentials, fields = nonbonded.field_at(POSITIONS - SKEWED[0])
    exact = nbocl.reference.compute(charged, settings, POSITIONS, SKEWED)
    np.testing.assert_allclose(
        fields * charged.charges[:, None], exact.forces, atol=1e-4 * exact.forces.std()
    )
    assert potentials @ charged.charges / 2 == pytest.approx(exact.energy, abs=0.02)


def test_on_the_default_mesh_the_field_in_water_is_as_accurate_as_the_forces():
    system = water()
    points = np.random.default_rng(0).random((8, 3)) @ system.box
    exact = nbocl.reference.compute(system.particles, system.settings, system.positions, system.box).forces
    expected = [
        by_test_charge(system.particles, system.settings, system.positions, system.box, x)[1] for x in points
    ]
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        forces = nonbonded.compute(system.positions, system.box).forces
        _, fields = nonbonded.field_at(points)
    # Eight points give their RMS error to within a quarter.
    assert (fields - expected).std() < 1.5 * ((forces - exact) / system.particles.charges[:, None]).std()


def test_it_follows_accepted_moves_and_updates_in_any_number_of_launches(monkeypatch):
    for module in (prober, field):
        monkeypatch.setattr(module, "MOST_PROBES", 4)
    positions = POSITIONS.copy()
    positions[3] += 0.03
    with nbocl.Nonbonded(PARTICLES, PME) as nonbonded:
        nonbonded.compute(POSITIONS, SKEWED)
        nonbonded.try_moves([3], positions[None, 3:4]), nonbonded.accept()
        check_points(nonbonded.field_at(POINTS), PARTICLES, PME, positions, SKEWED, POINTS)
        nonbonded.update([8], charges=4)
        check_points(nonbonded.field_at(POINTS), nonbonded.particles, PME, positions, SKEWED, POINTS)


def test_bad_points_are_named():
    with nbocl.Nonbonded(PARTICLES, PME) as nonbonded:
        with pytest.raises(InputError, match="call compute first"):
            nonbonded.field_at(POINTS)
        nonbonded.compute(POSITIONS, SKEWED)
        with pytest.raises(InputError, match=r"points has shape \(3,\)"):
            nonbonded.field_at(POINTS[0])
        with pytest.raises(InputError, match=r"point 1 is at \[0.0, inf"):
            nonbonded.field_at([[0, 0, 0], [0, np.inf, 0]])
        assert [each.shape for each in nonbonded.field_at(np.zeros((0, 3)))] == [(0,), (0, 3)]
