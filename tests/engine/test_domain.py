"""The public protocol of Domain."""

import numpy as np
import pytest
from bounds import Expected, bits
from pool import BOX, FIELD, on_x, scattered, small_atoms
from protocol import evaluate, evaluate_all, launch

import nbocl
from nbocl.opencl.timeline import recording

ATOMS = 150
PARTICLES = small_atoms(ATOMS, exclusions=np.arange(100).reshape(-1, 2))
POSITIONS = scattered(ATOMS)
HOME, HALO = np.split(np.random.default_rng(0).permutation(ATOMS), [90])
NOBODY = np.zeros(0, int)


@pytest.fixture
def domain():
    with nbocl.Domain(PARTICLES, FIELD, home=HOME, halo=HALO) as domain:
        yield domain


def assert_whole(domain):
    """With a domain for the halo's own pairs, it gives the reference's result."""
    with nbocl.Domain(PARTICLES, FIELD, home=HALO) as other:
        result = evaluate_all([domain, other], [(HOME, HALO), (HALO, NOBODY)], POSITIONS, BOX)
    Expected(PARTICLES, FIELD, POSITIONS, BOX).check(result)


def test_domains_add_up_to_the_whole(domain):
    assert_whole(domain)


def test_a_domain_takes_new_atoms(domain):
    domain.assign(HALO[:20], HOME[:7])
    evaluate(domain, POSITIONS[HALO[:20]], POSITIONS[HOME[:7]], BOX)
    domain.assign(HOME, HALO)
    assert_whole(domain)


def test_without_a_halo_the_nonlocal_queue_does_nothing():
    with recording() as timeline, nbocl.Domain(PARTICLES, FIELD) as domain:
        halo_forces, result = evaluate(domain, POSITIONS, (), BOX, virial=True)
        assert {span.queue for span in timeline.take()} == {"local"}
    assert halo_forces.shape == (0, 3)
    Expected(PARTICLES, FIELD, POSITIONS, BOX).check(result)


def test_without_home_atoms_nothing_is_launched():
    with recording() as timeline, nbocl.Domain(PARTICLES, FIELD, home=(), halo=HALO) as domain:
        halo_forces, result = evaluate(domain, (), POSITIONS[HALO], BOX, virial=True)
        assert not timeline.take()
    np.testing.assert_array_equal(halo_forces, np.zeros((len(HALO), 3)), strict=True)
    assert (result.forces.shape, result.energy, result.virial.any()) == ((0, 3), 0, False)


def test_a_nonlocal_list_may_empty_and_fill_again_with_no_home_pairs():
    particles, box = small_atoms(2), (6, 6, 6)
    with nbocl.Domain(particles, FIELD, home=[0], halo=[1]) as domain:
        for x in (1.4, 4.0, 4.0, 1.5):
            result = evaluate_all([domain], [([0], [1])], on_x(1, x), box)
            Expected(particles, FIELD, on_x(1, x), box).check(result)
            assert result.forces.any() == (x < 2)


@pytest.mark.parametrize("mover", [0, 1], ids=["home", "halo"])
def test_a_stale_list_is_redone_before_the_halo_forces_are_released(mover):
    particles, positions = small_atoms(2), on_x(1, 4)
    with nbocl.Domain(particles, FIELD, home=[0], halo=[1]) as domain:
        evaluate(domain, positions[:1], positions[1:], (6, 6, 6))
        positions[mover] = positions[1 - mover] + 0.3
        result = evaluate_all([domain], [([0], [1])], positions, (6, 6, 6))
    Expected(particles, FIELD, positions, (6, 6, 6)).check(result)


def test_the_waits_may_be_repeated_or_swapped(domain):
    halo_forces, result = evaluate(domain, POSITIONS[HOME], POSITIONS[HALO], BOX)
    launch(domain, POSITIONS[HOME], POSITIONS[HALO], BOX)
    for _ in range(2):
        assert bits(domain.wait_local()) == bits(result)
        np.testing.assert_array_equal(domain.wait_nonlocal(), halo_forces)


def steps_of(domain):
    return {
        "launch_local": lambda: domain.launch_local(POSITIONS[HOME] + 0.01, BOX, virial=True),
        "launch_nonlocal": lambda: domain.launch_nonlocal(POSITIONS[HALO]),
        "copy_back_nonlocal": domain.copy_back_nonlocal,
        "copy_back_local": domain.copy_back_local,
        "wait_nonlocal": domain.wait_nonlocal,
        "wait_local": domain.wait_local,
    }


@pytest.mark.parametrize("taken", range(4))
def test_a_call_out_of_turn_names_the_one_that_is_due(domain, taken):
    steps = steps_of(domain)
    names = list(steps)
    for name in names[:taken]:
        steps[name]()
    for name in set(names[1:]) - {names[taken]}:
        with pytest.raises(nbocl.Error, match=f"{names[taken]} (was due|has not been called)"):
            steps[name]()
    for name in names[taken:]:
        steps[name]()


@pytest.mark.parametrize("taken", range(1, 6))
def test_an_abandoned_evaluation_leaves_nothing_behind(domain, taken):
    evaluate(domain, POSITIONS[HOME], POSITIONS[HALO], BOX)
    for step in list(steps_of(domain).values())[:taken]:
        step()
    assert_whole(domain)


@pytest.mark.parametrize("atom", [HOME[5], HALO[5]], ids=["home", "halo"])
def test_no_halo_forces_are_released_beside_an_unusable_position(domain, atom):
    broken = POSITIONS.copy()
    broken[atom] = np.nan
    launch(domain, broken[HOME], broken[HALO], BOX)
    with pytest.raises(nbocl.Error, match=f"atom {atom} is at"):
        domain.wait_nonlocal()
    with pytest.raises(nbocl.Error):
        domain.wait_local()
    assert_whole(domain)


@pytest.mark.parametrize(
    ("home", "halo", "message"),
    [
        ([1, 2], [2], "more than once"),
        ([1, 1], [], "more than once"),
        ([ATOMS], [], "0 to 149"),
        ([0], [-1], "halo"),
    ],
)
def test_a_wrong_assignment_is_refused_and_changes_nothing(domain, home, halo, message):
    with pytest.raises(ValueError, match=message):
        domain.assign(home, halo)
    assert_whole(domain)
