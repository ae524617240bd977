"""Positions count for what they mean, whatever their image, type or order in memory."""

import numpy as np
import pytest
from bounds import Expected, bits, check
from pool import BOX, FIELD, PME, SKEWED, TURN, lj_energy, lj_pair, on_x, scattered, small_atoms

import nbocl

both_splits = pytest.mark.parametrize("domains", [1, 2])


@both_splits
@pytest.mark.parametrize("x", [-1e-52, -1e-9, -0.0, 0.0, 1.5, np.nextafter(1.5, 0), np.nextafter(3, 0), 3.0])
def test_an_atom_on_a_face_keeps_its_pair(x, domains):
    with nbocl.Nonbonded(lj_pair(), FIELD, domains=domains) as nonbonded:
        for axis in range(3):
            for partner in (x + 0.4, x - 0.4):
                result = check(nonbonded, np.roll(on_x(x, partner), axis, axis=1), BOX, energy=True)
                assert result.energy == pytest.approx(-0.585209, abs=2e-6)


@both_splits
@pytest.mark.parametrize("box", [np.diag(BOX), SKEWED @ TURN], ids=["cubic", "triclinic"])
def test_atoms_a_thousand_boxes_away_change_nothing(box, domains):
    particles, positions = small_atoms(100, exclusions=np.arange(60).reshape(-1, 2)), scattered(100, box)
    far = positions + np.random.default_rng(0).integers(-1000, 1001, (100, 3)) @ box
    given, expected = far.copy(), Expected(particles, PME, positions, box)
    with nbocl.Nonbonded(particles, PME, domains=domains) as nonbonded:
        for frame in (far, positions, far):  # on a new list, and on an old one
            expected.check(nonbonded.compute(frame, box, virial=True))
    np.testing.assert_array_equal(far, given)


def test_without_a_box_a_molecule_far_from_the_origin_keeps_its_digits():
    with nbocl.Nonbonded(small_atoms(50), FIELD) as nonbonded:
        for offset in (0, 1e5, -2e6, 30):
            check(nonbonded, scattered(50) + offset, None)


def read_only(array):
    array = array.copy()
    array.setflags(write=False)
    return array


FORMS = {
    "list": np.ndarray.tolist,
    "float32": lambda array: array.astype(np.float32),
    "float16": lambda array: array.astype(np.float16),
    "Fortran order": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda array: array.astype(">f4"),
}


@both_splits
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_gives_the_same_bits(form, domains):
    positions = np.rint(scattered(100, SKEWED) * 256) / 256  # exact in every type
    results = []
    for convert in (np.copy, FORMS[form]):
        with nbocl.Nonbonded(small_atoms(100), FIELD, domains=domains) as nonbonded:
            results.append(bits(check(nonbonded, convert(positions), convert(SKEWED))))
    assert results[0] == results[1]


def test_whole_numbers_are_positions_and_a_box():
    with nbocl.Nonbonded(nbocl.Particles([1, -1], 0.0, 0.0), PME) as nonbonded:
        check(nonbonded, [[0, 0, 0], [1, 0, 1]], [3, 3, 3])


def test_a_box_changed_in_place_is_a_new_box():
    box = np.full(3, 5.0)
    with nbocl.Nonbonded(lj_pair(), FIELD) as nonbonded:
        assert nonbonded.compute(on_x(0.2, 2.8), box).energy == 0
        box[:] = 3
        assert nonbonded.compute(on_x(0.2, 2.8), box).energy == pytest.approx(lj_energy(0.4), rel=1e-5)


@both_splits
@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 9, 33, 63, 64, 65])
def test_fillers_add_nothing_beside_an_atom_at_the_origin(count, domains):
    positions = scattered(count, (2.0, 2.0, 2.0))
    positions -= positions[:1]
    for settings, box in ((PME, BOX), (FIELD, BOX), (FIELD, None)):
        with nbocl.Nonbonded(small_atoms(count), settings, domains=domains) as nonbonded:
            Expected(nonbonded.particles, settings, positions, box).check(
                nonbonded.compute(positions, box, virial=True)
            )


@both_splits
@pytest.mark.parametrize("first_call", [True, False], ids=["first call", "later call"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, 2.0**21])
def test_an_unusable_coordinate_is_named_and_the_calculator_goes_on(value, first_call, domains):
    positions = scattered(70)
    for settings, box, dtype in ((PME, BOX, np.float64), (FIELD, None, np.float32)):
        with nbocl.Nonbonded(small_atoms(70), settings, domains=domains) as nonbonded:
            if not first_call:
                nonbonded.compute(positions, box)
            broken = positions.astype(dtype)
            broken[41, 1] = value
            with pytest.raises(ValueError, match="atom 41 is at") as caught:
                nonbonded.compute(broken, box)
            assert isinstance(caught.value, nbocl.Error)
            check(nonbonded, positions, box)


@pytest.mark.parametrize("positions", [np.zeros((3, 3)), np.zeros(6), [[0, 0, 0], [1, 1]], None, "xyz"])
def test_positions_of_the_wrong_shape_are_refused(positions):
    with nbocl.Nonbonded(lj_pair(), FIELD) as nonbonded, pytest.raises(nbocl.Error, match="positions must"):
        nonbonded.compute(positions, BOX)
