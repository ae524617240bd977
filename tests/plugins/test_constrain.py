"""Constraints for an integrator of one's own."""

from dataclasses import replace

import numpy as np
import openmm
import pytest
from models import solvated_peptide, water
from samples import AMBER14, DATA

import nbocl
from nbocl.model import InputError, nearest_image
from nbocl.model.bonded import Constraints


def openmm_step(system, old, new):
    """Without forces, OpenMM's leapfrog step is SHAKE on the move."""
    bare, integrator = openmm.System(), openmm.VerletIntegrator(1.0)
    for mass in system.masses:
        bare.addParticle(mass)
    for (i, j), length in zip(*(each.tolist() for each in system.constraints), strict=True):
        bare.addConstraint(i, j, length)
    integrator.setConstraintTolerance(1e-10)
    context = openmm.Context(bare, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(old), context.setVelocities(new - old), integrator.step(1)
    return context.getState(positions=True).getPositions(asNumpy=True)._value


def all_bonds():
    return nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14, constraints="all-bonds")


@pytest.mark.parametrize("make", [solvated_peptide, all_bonds])
def test_it_is_openmms_shake_in_any_images(make):
    system, random = make(), np.random.default_rng(0)
    old = openmm_step(system, system.positions, system.positions)
    new = old + random.normal(0, 0.002, old.shape)
    old_shifts, new_shifts = random.integers(-2, 3, (2, *old.shape)) @ system.box
    with nbocl.Potential(system) as potential:
        found = potential.constrain(new + new_shifts, old + old_shifts, system.box) - new_shifts
        in_other_box = potential.constrain(new, old, 1.2 * system.box)
    # The solvers stop at a few roundings of float32 in a bond of 0.1 nm.
    np.testing.assert_allclose([found, in_other_box], [openmm_step(system, old, new)] * 2, atol=2e-7)
    pairs, lengths = system.constraints
    distances = np.linalg.norm(nearest_image(found[pairs[:, 0]] - found[pairs[:, 1]], system.box), axis=1)
    np.testing.assert_allclose(distances, lengths, rtol=1e-6)


def test_without_a_box_two_atoms_keep_their_centre_of_mass():
    system = replace(water(), constraints=Constraints(np.array([[0, 1]]), np.array([0.1])))
    old = system.positions + 500
    old[1] = old[0] + [0.1, 0, 0]
    new = old.copy()
    new[1, 0] += 0.017
    with nbocl.Potential(system, nbocl.Settings(cutoff=None)) as potential:
        for _ in range(2):
            moves = potential.constrain(new, old) - old
            np.testing.assert_allclose(
                moves[:2, 0], 0.017 * system.masses[1] / system.masses[:2].sum(), atol=1e-8
            )
            assert not moves[2:].any()


def test_bad_steps_are_named_and_the_next_is_right():
    system = water()
    old, new = system.positions, system.positions.copy()
    with nbocl.Potential(system) as potential:
        expected = potential.constrain(old, old, system.box)
        with pytest.raises(InputError, match=r"old must have shape \(\d+, 3\)"):
            potential.constrain(new, old[1:], system.box)
        new[7] += 0.3
        with pytest.raises(
            InputError, match=r"constraints at atom [678] cannot be met .* shorten the time step"
        ):
            potential.constrain(new, old, system.box)
        new[7] = np.nan
        with pytest.raises(InputError, match=r"atom 7 is at \[nan"):
            potential.constrain(new, old, system.box)
        np.testing.assert_array_equal(potential.constrain(old, old, system.box), expected)


def test_a_loop_that_ignores_the_constraints_is_told_of_them():
    system = water()
    positions, velocities = system.positions.copy(), 0
    with (
        nbocl.Potential(system) as potential,
        pytest.raises(InputError, match=r"Potential\.constrain") as caught,
    ):
        for _ in range(2000):
            velocities += 0.001 * potential.compute(positions, system.box).forces / system.masses[:, None]
            positions += 0.001 * velocities
    assert "minimise" not in str(caught.value)
