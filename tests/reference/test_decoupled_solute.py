"""The reference's decoupling against closed forms, and what ``with_decoupling`` refuses."""

from dataclasses import replace

import numpy as np
import pytest
from pool import FIELD, on_x, softened_lj
from solutes import CHAIN, CUBE, SOLUTE, SWITCHED_PME, THIN, chain_in_gas, overlapping, system_of

import nbocl
from nbocl.model import COULOMB, InputError
from nbocl.model.digest import force_field_digest
from nbocl.model.molecules import Molecules
from nbocl.model.parts import differences, parts_of
from nbocl.reference.decoupling import compute

VACUUM = nbocl.Settings(cutoff=None)
FORCE_SWITCH = replace(FIELD, lj_modifier="force-switch", switch_distance=0.5, tail_correction=True)
CASES = {
    "pme": (replace(SWITCHED_PME, tail_correction=True), "lorentz-berthelot", THIN),
    "field": (FORCE_SWITCH, "table", CUBE),
    "gromacs field": (replace(FORCE_SWITCH, convention="gromacs"), "geometric", CUBE),
    "vacuum": (VACUUM, "table", None),
}


def energy(system, coulomb_off, lj_off):
    return compute(system, system.positions, system.box, coulomb_off, lj_off).energy


def part_of(system, atoms, settings):
    """Return the energy terms of the first or the last atoms, with no others."""
    particles, shift = system.particles, atoms[0]
    own = particles.exclusions[np.isin(particles.exclusions[:, 0], atoms)] - shift
    numbers = particles.charges[atoms], particles.sigma[atoms], particles.epsilon[atoms]
    part = nbocl.Particles(*numbers, exclusions=own, exceptions=None if shift else particles.exceptions)
    whole = Molecules(system).joined(system.positions, system.box)
    return nbocl.reference.compute(part, settings, whole[atoms], system.box).terms


@pytest.mark.parametrize("r", [0, 0.1, 0.35])
def test_two_atoms_have_the_soft_core_potential(r):
    particles = nbocl.Particles([0, 0], [0.2, 0.4], [0.5, 2.0])
    system = system_of(particles, VACUUM, on_x(1, 1 + r), None).with_decoupling([0])
    x = 1 / (0.4 / 2 + (r / 0.3) ** 6)
    assert energy(system, 1, 0.4) == pytest.approx(0.6 * 4 * (x**2 - x), rel=1e-12)


def test_a_pair_that_only_repels_has_the_core_of_the_default_sigma():
    particles = nbocl.Particles.from_table([0, 0], [0, 0], [[0]], [[1e-6]])
    system = system_of(particles, VACUUM, on_x(1, 1), None).with_decoupling([1])
    assert energy(system, 0, 0.5) == pytest.approx(0.5 * 1e-6 / (0.3**6 / 4) ** 2, rel=1e-12)


def test_the_switch_acts_on_the_soft_distance():
    settings = replace(FIELD, lj_modifier="potential-switch", switch_distance=0.5)
    particles, r = nbocl.Particles([0, 0], 0.8, 1.0), (0.75**6 - 0.8**6 / 4) ** (1 / 6)
    system = system_of(particles, settings, on_x(1, 1 + r), None).with_decoupling([0])
    x = (0.8 / 0.75) ** 6
    assert energy(system, 0, 0.5) == pytest.approx(0.5 * 0.5 * 4 * (x**2 - x), rel=1e-12)


def test_a_lone_ions_energy_with_its_images_falls_as_the_square_of_its_charge():
    settings = nbocl.Settings(tail_correction=False)
    with pytest.warns(UserWarning, match=r"net charge of \+2 e.*background"):
        system = system_of(nbocl.Particles([2], 0, 0), settings, on_x(1), CUBE).with_decoupling([0])
    assert energy(system, 0.25, 0) == pytest.approx(-2.837297479 * COULOMB * 1.5**2 / (2 * 3), rel=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_the_coupled_state_is_the_plain_system(case):
    plain = chain_in_gas(*CASES[case])
    found = compute(plain.with_decoupling(SOLUTE), plain.positions, plain.box, 0, 0)
    expected = nbocl.reference.compute(plain.particles, plain.settings, plain.positions, plain.box)
    assert found.terms == pytest.approx(expected.terms, rel=1e-10)
    for name in ("forces", "virial", "shift_forces"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("settings", [SWITCHED_PME, replace(FIELD, convention="gromacs"), FIELD])
def test_the_decoupled_state_is_the_rest_and_the_solute_apart_even_where_they_overlap(settings):
    plain = chain_in_gas(settings)
    plain, chain = replace(plain, positions=overlapping(plain)), np.arange(CHAIN)
    with pytest.warns(UserWarning, match="net charge"):
        found = energy(plain.with_decoupling(chain), 1, 1)
    rest, cut_off = part_of(plain, np.arange(CHAIN, 150), settings), part_of(plain, chain, settings)
    isolated = replace(plain, positions=Molecules(plain).joined(plain.positions, plain.box), box=None)
    alone = part_of(isolated, chain, replace(settings, coulomb="reaction-field"))
    assert abs(alone["lj"] - cut_off["lj"]) > 1e-7  # the chain does feel its image
    if settings.convention == "gromacs":
        alone |= {k: v for k, v in part_of(isolated, chain, VACUUM).items() if k.startswith("coulomb")}
    assert found == pytest.approx(sum(rest.values()) + sum(alone.values()), abs=1e-8)


def test_the_tail_loses_the_solutes_share_in_proportion():
    particles = nbocl.Particles(np.zeros(3), 0.3, 1.0)
    system = system_of(particles, replace(FIELD, tail_correction=True), on_x(0, 1.1, 2.2), 4 * np.eye(3))
    whole = 2 * np.pi * 9 / 64 * 4 * (0.3**12 / 9 - 0.3**6 / 3)
    # OpenMM's mean is over six pairs, and the solute is in three.
    found = compute(system.with_decoupling([0]), system.positions, system.box, 0, 0.4).terms["lj_tail"]
    assert found == pytest.approx(whole * (1 - 0.4 * 3 / 6), rel=1e-10)


@pytest.mark.parametrize("case", CASES)
def test_forces_and_virial_are_the_energys_derivatives(case):
    with pytest.warns(UserWarning, match="net charge"):
        system = chain_in_gas(*CASES[case], count=50, charge=1).with_decoupling(SOLUTE)
    result, random, step = (
        compute(system, system.positions, system.box, 0.3, 0.6),
        np.random.default_rng(0),
        1e-7,
    )

    def slope(move, strain):
        def at(t):
            stretch = np.eye(3) + t * strain
            box = None if system.box is None else system.box @ stretch
            return compute(system, (system.positions + t * move) @ stretch, box, 0.3, 0.6).energy

        return (at(step) - at(-step)) / (2 * step)

    move, strain = random.normal(size=(50, 3)), random.normal(size=(3, 3))
    assert slope(move, 0 * strain) == pytest.approx(-np.vdot(result.forces, move), rel=1e-6)
    assert slope(0 * move, strain) == pytest.approx(-np.vdot(result.virial, strain), rel=1e-6)


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        ([], "one or more indices"),
        ([20, 20], "atom 20 more than once"),
        ([150], "150"),
        ([31], "atom 31 is to be decoupled, but atom 30 of the same molecule is not"),
    ],
)
def test_atoms_that_are_no_solute_are_refused(atoms, message):
    with pytest.raises(InputError, match=message):
        chain_in_gas(FIELD).with_decoupling(atoms)


def test_a_second_solute_a_huge_one_and_a_pair_expression_are_refused():
    system = chain_in_gas(FIELD)
    with pytest.raises(InputError, match="already has a solute of 19 atoms"):
        system.with_decoupling(SOLUTE).with_decoupling([40])
    with pytest.raises(InputError, match="1,001 atoms, and the limit is 1,000"):
        replace(system, particles=nbocl.Particles(np.zeros(1001), 0.3, 1)).with_decoupling(range(1001))
    with pytest.raises(InputError, match="given as an expression cannot be decoupled"):
        replace(system, particles=softened_lj(np.zeros(150), np.zeros(150, int))).with_decoupling([0])


def test_digests_tell_solutes_apart_but_not_the_order_of_their_atoms():
    plain = system_of(nbocl.Particles(np.zeros(3), 0.3, 1.0), VACUUM, on_x(0, 1, 2), None)
    first, turned, other = (plain.with_decoupling(atoms) for atoms in ([0, 1], [1, 0], [0, 2]))
    assert len({force_field_digest(system) for system in (plain, first, turned, other)}) == 3
    assert force_field_digest(first) == force_field_digest(turned)
    assert differences(parts_of(first), parts_of(other)) == ["decoupled atoms"]
