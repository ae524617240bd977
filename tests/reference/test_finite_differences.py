"""In every flavour, the reference's forces, virial and shift forces are derivatives of its energy."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.model.settings import CONVENTIONS, COULOMB_METHODS, LJ_MODIFIERS
from nbocl.reference import compute
from nbocl.reference.pairs import wrapped
from nbocl.validation.fluid import LJ_SOURCES, fluid_particles, fluid_positions

BOX = np.array([[1.4, 0, 0], [0.3, 1.3, 0], [-0.2, 0.4, 1.3]]) @ Rotation.from_rotvec([1, 2, 3]).as_matrix()
POSITIONS = wrapped(fluid_positions(BOX, seed=2), BOX)
STEP = 1e-7
"""So short that no pair crosses the cutoff. Rounding then leaves about 1e-5 kJ/mol in each slope."""


def slope(energy_at):
    return (energy_at(STEP) - energy_at(-STEP)) / (2 * STEP)


def check_derivatives(particles, settings, box):
    """Compare along one random direction each, which a wrong element has no way to hide from."""
    random = np.random.default_rng(0)
    move, strain, change = (random.normal(size=shape) for shape in (POSITIONS.shape, (3, 3), (3, 3)))
    result = compute(particles, settings, POSITIONS, box)

    def moved(step):
        return compute(particles, settings, POSITIONS + step * move, box).energy

    def strained(step):
        stretch = np.eye(3) + step * strain
        return compute(
            particles, settings, POSITIONS @ stretch, None if box is None else box @ stretch
        ).energy

    def with_box_changed(step):
        terms = compute(particles, settings, POSITIONS, box + step * change).terms
        return sum(value for name, value in terms.items() if not name.endswith(("reciprocal", "tail")))

    assert -slope(moved) == pytest.approx(np.vdot(result.forces, move), abs=2e-4)
    assert -slope(strained) == pytest.approx(np.vdot(result.virial, strain), abs=2e-4)
    if box is not None:
        assert -slope(with_box_changed) == pytest.approx(np.vdot(result.shift_forces, change), abs=2e-4)


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("modifier", LJ_MODIFIERS)
@pytest.mark.parametrize("lj_source", LJ_SOURCES)
@pytest.mark.parametrize("coulomb", COULOMB_METHODS)
def test_with_a_cutoff(coulomb, lj_source, modifier, convention):
    settings = nbocl.Settings(
        cutoff=0.6,
        coulomb=coulomb,
        ewald_alpha=3.0,
        dielectric=10.0,
        lj_modifier=modifier,
        switch_distance=0.4 if modifier.endswith("switch") else None,
        convention=convention,
    )
    check_derivatives(fluid_particles(len(POSITIONS) // 4, lj_source), settings, BOX)


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize(("coulomb", "lj_cutoff"), [("pme", 0.5), ("reaction-field", 0.64)])
@pytest.mark.parametrize("lj_pme", [False, True])
def test_with_a_cutoff_for_each_term_and_a_permittivity(lj_pme, coulomb, lj_cutoff, convention):
    settings = nbocl.Settings(
        0.6, coulomb, convention=convention, lj_cutoff=lj_cutoff, lj_pme=lj_pme, relative_permittivity=3
    )
    check_derivatives(fluid_particles(len(POSITIONS) // 4, "12-6-4"), settings, BOX)


@pytest.mark.parametrize("lj_source", LJ_SOURCES)
def test_without_a_cutoff(lj_source):
    check_derivatives(fluid_particles(len(POSITIONS) // 4, lj_source), nbocl.Settings(cutoff=None), None)


def test_shift_forces_complete_the_virial():
    particles = fluid_particles(len(POSITIONS) // 4, "table")
    settings = nbocl.Settings(
        cutoff=0.6, coulomb="reaction-field", tail_correction=False, convention="gromacs"
    )
    far_away = POSITIONS + np.random.default_rng(1).integers(-1000, 1000, POSITIONS.shape) @ BOX
    result = compute(particles, settings, far_away, BOX)
    single_sum = POSITIONS.T @ result.forces + result.shift_vectors.T @ result.shift_forces
    np.testing.assert_allclose(single_sum, result.virial, atol=1e-6)


def test_the_ewald_sum_depends_on_neither_the_splitting_nor_the_choice_of_cell():
    particles = fluid_particles(len(POSITIONS) // 4, "geometric")
    settings = nbocl.Settings(cutoff=0.6, ewald_alpha=8.0)
    sheared = np.array([[1, 4, 0], [0, -1, 0], [3, -2, 1]]) @ BOX
    first = compute(particles, settings, POSITIONS, BOX)
    second = compute(particles, dataclasses.replace(settings, ewald_alpha=9.0), POSITIONS, sheared)
    assert second.energy == pytest.approx(first.energy, abs=1e-6)
    np.testing.assert_allclose(second.forces, first.forces, atol=1e-6)
    np.testing.assert_allclose(second.virial, first.virial, atol=1e-5)
