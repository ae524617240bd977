"""No result depends on what a calculator was given before."""

import numpy as np
import pytest
from bounds import check
from pool import BOX, FIELD, PME, lj_energy, lj_pair, lj_repulsion, on_x, scattered, small_atoms

import nbocl

pytestmark = pytest.mark.parametrize("domains", [1, 2])


def test_a_pair_that_closes_in_from_both_sides_counts(domains):
    with nbocl.Nonbonded(lj_pair(), FIELD, domains=domains) as nonbonded:
        assert nonbonded.compute(on_x(0.5, 1.8), BOX).energy == 0
        energy = nonbonded.compute(on_x(0.66, 1.64), BOX).energy
        assert energy == pytest.approx(lj_energy(0.98), abs=2e-7)  # sums have steps of 6e-8


@pytest.mark.parametrize("start", [1.02, 1.2, 1.249, 1.251, 1.3, 1.45])
def test_a_pair_counts_from_the_call_in_which_it_comes_in_range(start, domains):
    with nbocl.Nonbonded(nbocl.Particles([1, 1], 0.0, 0.0), FIELD, domains=domains) as nonbonded:
        for distance in (start, start, start - 0.01, 1.001, 0.999, 1.001, 0.9):
            result = check(nonbonded, on_x(1.4 - distance / 2, 1.4 + distance / 2), BOX)
            assert result.forces.any() == (distance < 1)


def test_a_smaller_box_brings_an_image_in_range(domains):
    with nbocl.Nonbonded(lj_pair(), FIELD, domains=domains) as nonbonded:
        assert nonbonded.compute(on_x(0.2, 2.8), (5, 5, 5)).energy == 0
        assert nonbonded.compute(on_x(0.2, 2.8), BOX).energy == pytest.approx(-0.585209, abs=3e-6)


def test_a_box_that_shrinks_slowly_under_fixed_atoms_brings_an_image_in_range(domains):
    with nbocl.Nonbonded(nbocl.Particles([1, 1], 0.0, 0.0), FIELD, domains=domains) as nonbonded:
        for length in np.arange(10.005, 9.2, -0.02):
            assert check(nonbonded, on_x(0.2, 8.8), (length, 3, 3)).forces.any() == (length < 9.6)


def test_a_box_may_come_and_go(domains):
    with nbocl.Nonbonded(small_atoms(100), FIELD, domains=domains) as nonbonded:
        for box in (BOX, None, BOX, None):
            check(nonbonded, scattered(100), box)


@pytest.mark.parametrize("energy", [True, False])
def test_a_clash_is_right_or_named_and_never_wrapped(energy, domains):
    with nbocl.Nonbonded(lj_pair(), FIELD, domains=domains) as nonbonded:
        for distance in (0.1, 0.09, 0.08, 0.07, 0.05, 0.01, 1e-4, 0, 0.4):
            try:
                result = nonbonded.compute(on_x(0, distance), BOX, energy=energy)
            except nbocl.Error as error:
                assert "atoms 0 and 1" in str(error)
                assert distance < 0.09
            else:
                assert result.forces[1, 0] == pytest.approx(lj_repulsion(distance), rel=1e-5)
                assert not energy or result.energy == pytest.approx(lj_energy(distance), rel=1e-5)


def test_a_clash_among_many_atoms_is_named_and_leaves_nothing_behind(domains):
    positions = scattered(200)
    clashing = positions.copy()
    clashing[150] = clashing[30] + [3, 0.001, 0]
    with nbocl.Nonbonded(small_atoms(200), PME, domains=domains) as nonbonded:
        for _ in range(2):
            with pytest.raises(nbocl.Error, match="atoms 30 and 150"):
                nonbonded.compute(clashing, BOX, virial=True)
            check(nonbonded, positions, BOX)


def test_a_gas_may_condense_and_evaporate(domains):
    box = (12.0, 12.0, 12.0)
    gas, droplet = scattered(900, box), scattered(900, (1.5, 1.5, 1.5)) - 0.7
    with nbocl.Nonbonded(small_atoms(900), FIELD, domains=domains) as nonbonded:
        for positions in (gas, droplet, gas):
            check(nonbonded, positions, box)


def test_an_atom_may_be_excluded_from_hundreds(domains):
    everything = np.column_stack(np.triu_indices(400, 1))
    particles = small_atoms(500, exclusions=everything)
    with nbocl.Nonbonded(particles, FIELD, domains=domains) as nonbonded:
        check(nonbonded, scattered(500, (2.0, 2.0, 2.0)), (2.0, 2.0, 2.0))
