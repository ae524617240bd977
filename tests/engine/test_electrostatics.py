"""PME against closed forms, where exclusions, net charges and crystals have broken other codes."""

import numpy as np
import pytest
from bounds import check
from pool import BOX, PME, SHARP_PME, on_x

import nbocl
from nbocl.model.constants import COULOMB

MADELUNG = 1.747564594633  # of rock salt
WIGNER = 2.837297479481  # of a simple cubic lattice in its background

both_splits = pytest.mark.parametrize("domains", [1, 2])


def ions(positions, box, exclusions, domains):
    particles = nbocl.Particles([1, -1], 0.0, 0.0, exclusions=exclusions)
    with nbocl.Nonbonded(particles, PME, domains=domains) as nonbonded:
        return check(nonbonded, positions, box)


@both_splits
def test_an_excluded_pair_is_the_same_across_a_face(domains):
    across, whole = (ions(on_x(0.05, x), BOX, [[0, 1]], domains) for x in (2.95, -0.05))
    # These are what is left of terms of 400 kJ/mol and 100 kJ/mol/nm that cancel.
    assert across.energy == pytest.approx(whole.energy, abs=1e-3)
    np.testing.assert_allclose(across.forces, whole.forces, atol=1e-3)
    np.testing.assert_allclose(across.virial, whole.virial, atol=1e-3)


@both_splits
def test_an_exclusion_holds_beyond_the_cutoff(domains):
    excluded, free = (ions(on_x(1, 2.5), (5, 5, 5), pairs, domains) for pairs in ([[0, 1]], None))
    assert excluded.energy - free.energy == pytest.approx(COULOMB / 1.5, rel=2e-6)


@both_splits
@pytest.mark.parametrize("distance", [0, 1e-7, 1e-4])
def test_excluded_opposite_charges_at_one_place_vanish(distance, domains):
    result = ions(on_x(1, 1 + distance), BOX, [[0, 1]], domains)
    # The self energy that has to cancel is 412 kJ/mol. A dipole of 1e-4 e nm has 1e-7 of its own.
    assert result.energy == pytest.approx(0, abs=1e-3)
    np.testing.assert_allclose(result.forces, 0, atol=5e-3)


@pytest.mark.parametrize(("settings", "mixing"), [(PME, "lorentz-berthelot"), (SHARP_PME, "geometric")])
def test_one_charge_has_the_energy_of_its_lattice_at_any_alpha(settings, mixing):
    with nbocl.Nonbonded(nbocl.Particles([1], 0.0, 0.0, mixing), settings) as nonbonded:
        result = nonbonded.compute([[0.31, 1.7, 2.2]], BOX, virial=True)
    energy = -COULOMB * WIGNER / (2 * 3)
    assert result.energy == pytest.approx(energy, rel=1e-5)
    np.testing.assert_allclose(result.virial, energy / 3 * np.eye(3), atol=3e-5 * abs(energy))


def rock_salt(side):
    sites = np.indices((side, side, side)).reshape(3, -1).T
    particles = nbocl.Particles(1 - 2 * (sites.sum(axis=1) % 2), 0.0, 0.0, "geometric")
    return particles, 0.282 * sites, np.full(3, 0.282 * side)


@both_splits
def test_rock_salt_has_its_madelung_energy(domains):
    particles, positions, box = rock_salt(8)
    with nbocl.Nonbonded(particles, SHARP_PME, domains=domains) as nonbonded:
        result = nonbonded.compute(positions, box, virial=True)
    assert result.energy / 256 == pytest.approx(-COULOMB * MADELUNG / 0.282, rel=1e-5)
    assert np.trace(result.virial) == pytest.approx(result.energy, rel=3e-5)
    np.testing.assert_allclose(result.forces, 0, atol=1e-5 * COULOMB / 0.282**2)


def test_a_cell_under_twice_the_cutoff_is_refused_with_the_limit():
    particles, positions, box = rock_salt(2)
    with (
        nbocl.Nonbonded(particles, SHARP_PME) as nonbonded,
        pytest.raises(ValueError, match=r"at most 0\.282 nm"),
    ):
        nonbonded.compute(positions, box)
