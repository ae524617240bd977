"""The quasi-Newton minimiser: how low it gets, and what it gets through."""

import dataclasses

import numpy as np
import openmm
import pytest
from models import constraint_error, gas, mixture, water
from samples import openmm_state

import nbocl
from nbocl.dynamics import minimizer
from nbocl.dynamics.conditions import Conditions
from nbocl.dynamics.preparation import set_up
from nbocl.dynamics.state import State
from nbocl.opencl.devices import choose_device


def minimised(system, *arguments):
    """Return the force that is left, the positions, and the steps that were reported."""
    steps = []
    with nbocl.Simulation(system, seed=1) as simulation:
        return simulation.minimize(*arguments, steps.append), simulation.positions(), steps[-1]


def chain(stiffnesses):
    """Return stretched springs in a row, whose lengths at rest are 0.15 nm."""
    system, bonds = gas([12] * (len(stiffnesses) + 1)), openmm.HarmonicBondForce()
    for atom, k in enumerate(stiffnesses):
        bonds.addBond(atom, atom + 1, 0.15, k)
    system.addForce(bonds)
    return nbocl.from_openmm(system, np.outer(0.2 * np.arange(len(stiffnesses) + 1), [1, 0, 0]))


def test_it_reaches_openmms_minimum_with_constraints_and_sites():
    original, positions = mixture()
    context = openmm.Context(original, openmm.VerletIntegrator(1), openmm.Platform.getPlatform("Reference"))
    context.setPositions(positions)
    context.applyConstraints(1e-8)
    openmm.LocalEnergyMinimizer.minimize(context, 0.01)
    minimum = context.getState(positions=True).getPositions(asNumpy=True)._value
    # From close by, so that there is one minimum to find.
    start = nbocl.from_openmm(original, minimum + np.random.default_rng(1).normal(0, 0.003, minimum.shape))
    left, found, _ = minimised(start, 0.05, 5000)
    assert openmm_state(original, start.positions)[0] > openmm_state(original, minimum)[0] + 100
    assert openmm_state(original, found)[0] == pytest.approx(openmm_state(original, minimum)[0], abs=0.02)
    assert left <= 0.05 and constraint_error(start, found) < 1e-6


def test_springs_of_very_different_stiffness_take_few_steps():
    """Steepest descent would need about as many steps as the ratio of the stiffnesses, 10,000."""
    left, found, steps = minimised(chain([1e6, 1e2, 1e4]), 0.01, 5000)
    assert left <= 0.01 and steps <= 200
    np.testing.assert_allclose(np.diff(found[:, 0]), 0.15, atol=4e-4)  # all the force on the softest


def test_a_tolerance_under_the_rounding_of_the_forces_leaves_it_at_the_minimum():
    left, found, _ = minimised(chain([1e6, 3e5, 5e5]), 0, 2000)
    assert left < 0.05  # float32 rounds a length by 1e-8 nm
    np.testing.assert_allclose(np.diff(found[:, 0]), 0.15, atol=1e-7)


def test_no_steps_move_nothing_and_give_the_present_force():
    system = chain([1e3])
    left, found, steps = minimised(system, 0, 0)
    assert left == pytest.approx(1e3 * 0.05 / np.sqrt(3), rel=1e-5) and steps == 0
    np.testing.assert_allclose(found, system.positions, atol=1e-11)


def test_more_steps_never_end_higher():
    original, positions = mixture()
    system = nbocl.from_openmm(original, positions)
    energies = [openmm_state(original, minimised(system, 0, steps)[1])[0] for steps in range(0, 60, 4)]
    assert (np.diff(energies) < 0).all()


def test_waters_that_are_thrown_into_a_box_relax_to_the_same_bits_twice():
    molecules = water().positions.reshape(-1, 3, 3)
    places = np.random.default_rng(1).random((len(molecules), 1, 3)) @ water().box
    system = dataclasses.replace(water(), positions=(molecules - molecules[:, :1] + places).reshape(-1, 3))
    with nbocl.Simulation(system, seed=1) as simulation:
        assert simulation.minimize(max_steps=0) == np.inf
        assert simulation.minimize(50) <= 50
        # The liquid at 300 K has -40 kJ/mol a molecule, and ice about -55.
        assert -55 < simulation.measure().potential / len(molecules) < -35
    np.testing.assert_array_equal(minimised(system, 0, 40)[1], minimised(system, 0, 40)[1])


def test_moves_that_the_constraints_cannot_follow_are_shortened(monkeypatch):
    pulled = gas([12, 12, 12])
    pulled.addConstraint(0, 1, 0.008)
    springs = openmm.HarmonicBondForce()
    springs.addBond(1, 2, 0.15, 1e5)
    pulled.addForce(springs)
    system = nbocl.from_openmm(pulled, [[0, 0, 0], [0.008, 0, 0], [0, 0.25, 0]])
    left, found, _ = minimised(system, 1, 1000)
    assert left <= 1 and np.linalg.norm(found[2] - found[1]) == pytest.approx(0.15, abs=1e-4)
    monkeypatch.setattr(minimizer, "LONGEST_MOVES", minimizer.LONGEST_MOVES[:1])
    with pytest.raises(nbocl.Error, match="blew up"):
        minimised(system, 1, 1000)


@pytest.mark.exhaustive
def test_each_replica_goes_its_own_way():
    system = chain([1e6, 1e2, 1e4])
    conditions = [Conditions(0.002, None, None, 1.0, None, None)] * 2
    setup = set_up(system, system.settings, conditions, 1, choose_device())
    exact = np.rint(np.array([0.75 * system.positions, system.positions]) * 2.0**40).astype(np.int64)
    state, left, _ = minimizer.minimize(
        setup, State(0, exact, 0.0 * exact, np.zeros((2, 0)), None), 1, 500, None
    )
    np.testing.assert_array_equal(state.exact[0], exact[0])  # which was at its minimum
    np.testing.assert_allclose(state.of_replica(1)[0], minimised(system, 1, 500)[1], atol=1e-4)
    assert left <= 1
