"""The reference against answers that can be worked out by hand."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy.integrate import quad

import nbocl
from nbocl.model.errors import ClashError
from nbocl.reference import compute
from nbocl.reference.tail import impulse_pressure

K = 138.935458
BOX = np.diag([3.0, 3.0, 3.0])
SETTINGS = nbocl.Settings(tail_correction=False)
CONVERGED = nbocl.Settings(tail_correction=False, tolerance=1e-10)
LJ_PAIR = nbocl.Particles([0, 0], 0.3, 1.0)


def along_x(*coordinates):
    return np.outer(coordinates, [1.0, 0, 0])


def lj(r, sigma=0.3, epsilon=1.0):
    return 4 * epsilon * ((sigma / r) ** 12 - (sigma / r) ** 6)


def ions(**keywords):
    return nbocl.Particles([1, -1], 0, 0, **keywords)


@pytest.mark.parametrize("x", [-1e-52, -1e-9, 0, np.nextafter(3, 0), 3])
def test_an_atom_on_a_box_face_keeps_its_neighbour(x):
    assert compute(LJ_PAIR, SETTINGS, along_x(x, 0.4), BOX).energy == pytest.approx(-0.585209, abs=1e-6)


def test_a_pair_meets_through_a_face_only_in_the_smaller_box():
    positions = along_x(0.2, 2.8)
    assert compute(LJ_PAIR, SETTINGS, positions, [5, 5, 5]).energy == 0
    result = compute(LJ_PAIR, SETTINGS, positions, BOX)
    assert result.energy == pytest.approx(-0.585209, abs=1e-6)
    # Lengthening the first box vector pulls the pair apart, against its attraction.
    attraction = 4 * (6 * 0.3**6 / 0.4**7 - 12 * 0.3**12 / 0.4**13)
    np.testing.assert_allclose(result.forces, along_x(-attraction, attraction))
    np.testing.assert_allclose(result.shift_forces, along_x(-attraction, 0, 0))
    np.testing.assert_array_equal(result.shift_vectors, BOX)


def test_a_close_pair_gives_its_huge_repulsion():
    result = compute(LJ_PAIR, SETTINGS, along_x(0, 0.05), BOX)
    assert (result.energy, result.forces[1, 0]) == pytest.approx((8.7069e9, 2.0897e12), rel=1e-4)


@pytest.mark.parametrize(("mixing", "sigma"), [("lorentz-berthelot", 0.325), ("geometric", 0.3)])
def test_mixing_rules(mixing, sigma):
    particles = nbocl.Particles([0, 0], [0.2, 0.45], [1, 4], mixing)
    assert compute(particles, SETTINGS, along_x(0, 0.4), BOX).energy == pytest.approx(lj(0.4, sigma, 2))


def test_a_table_gives_three_powers():
    off_diagonal = 1 - np.eye(2)
    particles = nbocl.Particles.from_table(
        [0, 0], [1, 0], 3 * off_diagonal, off_diagonal / 8, 5 * off_diagonal
    )
    assert compute(particles, SETTINGS, along_x(0, 0.5), BOX).energy == pytest.approx(
        2**9 - 3 * 2**6 - 5 * 2**4
    )


def test_the_potential_switch_is_one_half_at_its_middle():
    settings = dataclasses.replace(SETTINGS, lj_modifier="potential-switch", switch_distance=0.6)
    assert compute(LJ_PAIR, settings, along_x(0, 0.8), BOX).energy == pytest.approx(lj(0.8) / 2)
    assert compute(LJ_PAIR, settings, along_x(0, 0.5), BOX).energy == pytest.approx(lj(0.5))


def test_the_potential_shift_takes_off_the_value_at_the_cutoff():
    settings = dataclasses.replace(SETTINGS, lj_modifier="potential-shift")
    assert compute(LJ_PAIR, settings, along_x(0, 0.8), BOX).energy == pytest.approx(lj(0.8) - lj(1.0))


@pytest.mark.parametrize("coefficients", np.eye(3), ids=["c6", "c12", "c4"])
def test_the_force_switch_ends_smoothly_and_leaves_short_range_forces_alone(coefficients):
    particles = nbocl.Particles.from_table([0, 0], [0, 0], *coefficients.reshape(3, 1, 1))
    settings = dataclasses.replace(SETTINGS, lj_modifier="force-switch", switch_distance=0.6)
    # Just inside the cutoff the force goes as the square of the gap, and the energy as its cube.
    edge = compute(particles, settings, along_x(0, 1 - 1e-5), BOX)
    assert abs(edge.forces).max() < 1e-6
    assert abs(edge.energy) < 1e-11
    inner = along_x(0, 0.599)
    np.testing.assert_allclose(*(compute(particles, way, inner, BOX).forces for way in (settings, SETTINGS)))


@pytest.mark.parametrize(
    ("method", "potential"),
    [
        ({"cutoff": None}, 2),
        ({"cutoff": None, "convention": "gromacs"}, 2),
        ({"coulomb": "cutoff"}, 2),
        ({"coulomb": "reaction-field", "dielectric": 1}, 2 - 1),
        ({"coulomb": "reaction-field", "dielectric": 4}, 2 + 0.25 / 3 - 4 / 3),
        ({"coulomb": "reaction-field", "dielectric": np.inf}, 2 + 0.25 / 2 - 3 / 2),
        # The two self terms cancel the shift of a neutral pair.
        ({"coulomb": "cutoff", "convention": "gromacs"}, 2),
        ({"coulomb": "reaction-field", "dielectric": 4, "convention": "gromacs"}, 2 + 0.25 / 3),
    ],
)
def test_two_ions_half_a_nanometre_apart_without_a_box(method, potential):
    result = compute(ions(), nbocl.Settings(**method), along_x(0, 0.5))
    assert result.energy == result.terms["coulomb_short"] == pytest.approx(-K * potential)
    assert not result.shift_forces.any()
    assert not result.shift_vectors.any()


@pytest.mark.parametrize(
    ("convention", "distance", "energy"),
    [("openmm", 0.5, 0), ("gromacs", 0.5, -K / 8), ("gromacs", 1.2, -1.5 * K)],
)
def test_an_excluded_pair_in_a_reaction_field(convention, distance, energy):
    settings = nbocl.Settings(coulomb="reaction-field", dielectric=np.inf, convention=convention)
    result = compute(ions(exclusions=[(0, 1)]), settings, along_x(0, distance), BOX)
    assert result.energy == pytest.approx(energy)


@pytest.mark.parametrize("alpha", [2.5, 3.5, 5.0])
def test_one_charge_in_its_background_whatever_the_splitting(alpha):
    result = compute(nbocl.Particles([1], 0, 0), nbocl.Settings(ewald_alpha=alpha), [[0.3, 1, 2]], BOX)
    assert result.energy == pytest.approx(-65.7002, abs=1e-4)
    np.testing.assert_allclose(result.virial, -21.9001 * np.eye(3), atol=1e-4)


def test_rock_salt_has_the_madelung_energy():
    sites = np.array(list(itertools.product(range(8), repeat=3)))
    salt = nbocl.Particles((-1) ** sites.sum(axis=1), 0, 0)
    result = compute(salt, CONVERGED, 0.282 * sites, [8 * 0.282] * 3)
    assert result.energy / 256 == pytest.approx(-1.747564594633 * K / 0.282, rel=1e-8)
    assert abs(result.forces).max() < 1e-8


def test_excluding_a_pair_beyond_the_cutoff_removes_its_bare_coulomb_energy():
    free, excluded = (
        compute(ions(exclusions=pairs), CONVERGED, along_x(0, 1.5), [5, 5, 5]) for pairs in ([], [(0, 1)])
    )
    assert excluded.energy - free.energy == pytest.approx(92.6236, abs=1e-4)


def test_an_excluded_pair_may_be_split_by_a_face():
    split, whole = (
        compute(ions(exclusions=[(0, 1)]), SETTINGS, along_x(0.05, x), BOX) for x in (2.95, -0.05)
    )
    assert split.energy == pytest.approx(whole.energy)
    np.testing.assert_allclose(split.forces, whole.forces, atol=1e-9)
    np.testing.assert_allclose(split.virial, whole.virial, atol=1e-9)


@pytest.mark.parametrize("distance", [0, 1e-7, 1e-4])
def test_a_tiny_excluded_dipole_feels_only_the_conducting_boundary(distance):
    result = compute(ions(exclusions=[(0, 1)]), CONVERGED, along_x(0, distance), BOX)
    assert result.energy == pytest.approx(-2 * np.pi * K * distance**2 / (3 * 27), abs=1e-10)
    assert result.forces[1, 0] == pytest.approx(4 * np.pi * K * distance / (3 * 27), abs=1e-10)


def test_an_exception_has_no_cutoff_and_no_modifier():
    exceptions = nbocl.Exceptions([(1, 0)], -0.5, c6=2.0, c12=3.0)
    particles = nbocl.Particles([0, 0], 0.3, 1.0, exceptions=exceptions)
    settings = dataclasses.replace(SETTINGS, lj_modifier="potential-shift", convention="gromacs")
    terms = compute(particles, settings, along_x(0, 1.8), BOX).terms
    assert terms.pop("coulomb_14") == pytest.approx(-0.5 * K / 1.2)
    assert terms.pop("lj_14") == pytest.approx(3 / 1.2**12 - 2 / 1.2**6)
    assert not any(terms.values())


@pytest.mark.parametrize(
    ("modifier", "start"),
    [("none", None), ("potential-shift", None), ("potential-switch", 0.7), ("force-switch", 0.7)],
)
def test_the_tail_is_the_integral_of_what_a_pair_loses(modifier, start):
    settings = nbocl.Settings(coulomb="cutoff", lj_modifier=modifier, switch_distance=start)

    def lost(r):
        # Below the switch the loss is constant, and a difference of two huge energies would hide it.
        at = max(r, 0.5)
        return 4 * np.pi * r**2 * (lj(at) - compute(LJ_PAIR, settings, along_x(0, at)).energy)

    integral = quad(lost, 0, 1, points=[0.7])[0] + quad(lost, 1, np.inf)[0]
    tail = compute(LJ_PAIR, settings, along_x(0, 1.5), BOX).terms["lj_tail"]
    assert tail == pytest.approx(2**2 / (2 * 27) * integral, rel=1e-7)


def test_the_impulse_completes_the_textbook_tail_pressure():
    atoms = nbocl.Particles(np.zeros(2), 0.3, 1.0)
    settings = nbocl.Settings(coulomb="cutoff")
    textbook = 16 * np.pi / 3 * (2 / 27) ** 2 * (2 / 3 * 0.3**12 - 0.3**6)
    from_virial = np.trace(compute(atoms, settings, along_x(0, 1.5), BOX).virial) / (3 * 27)
    assert from_virial + impulse_pressure(atoms, settings, BOX) == pytest.approx(textbook)
    assert impulse_pressure(atoms, dataclasses.replace(settings, lj_modifier="potential-shift"), BOX) == 0


@pytest.mark.parametrize("convention", ["openmm", "gromacs"])
def test_no_atoms_have_no_energy(convention):
    result = compute(nbocl.Particles([], [], []), nbocl.Settings(convention=convention), [], BOX)
    assert (result.energy, result.forces.shape) == (0, (0, 3))


def test_atoms_at_one_place_are_named_unless_they_do_not_interact():
    with pytest.raises(ClashError, match="atoms 0 and 1"):
        compute(LJ_PAIR, SETTINGS, along_x(1, 1), BOX)
    assert compute(nbocl.Particles([0, 0], 0.3, [1, 0]), SETTINGS, along_x(1, 1), BOX).energy == 0


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_broken_coordinate_is_named(value):
    with pytest.raises(ValueError, match="atom 1 "):
        compute(LJ_PAIR, SETTINGS, [[0, 0, 0], [0, value, 0]], BOX)
