"""Runs with LJ-PME and with a pair expression: OpenMM's trajectory, and the reference's terms."""

import dataclasses

import numpy as np
import pair_forces
import pytest
from models import moving, verlet, water
from pair_forces import POSITIONS

import nbocl
from nbocl.dynamics.conditions import Conditions
from nbocl.dynamics.preparation import set_up
from nbocl.opencl.devices import choose_device


@pytest.mark.parametrize("name", ["lj_pme", "everything"])
def test_steps_are_openmms(name):
    source, velocities = (
        getattr(pair_forces, name)(),
        np.random.default_rng(0).normal(0, 0.5, POSITIONS.shape),
    )
    with nbocl.Simulation(moving(source, POSITIONS, velocities), dt=0.0005) as simulation:
        simulation.step(10)
        found = simulation.positions()
    expected, _ = verlet(source, POSITIONS, velocities, 0.0005, 10)
    # The forces move an atom by about 1e-3 nm in that time.
    np.testing.assert_allclose(found, expected, atol=3e-7)


def test_a_barostat_keeps_the_terms_right_and_a_checkpoint_the_bits(tmp_path):
    settings = nbocl.Settings(0.8, tolerance=1e-5, lj_cutoff=0.9, lj_pme=True, relative_permittivity=1.2)
    system, conditions = (
        dataclasses.replace(water(), settings=settings),
        dict(temperature=300, pressure=1, seed=1),
    )
    with (
        nbocl.Simulation(system, **conditions) as simulation,
        nbocl.Simulation(system, **conditions) as resumed,
    ):
        simulation.step(30)
        simulation.save(tmp_path / "run.chk")
        resumed.restore(tmp_path / "run.chk")
        for each in (simulation, resumed):
            each.step(30)
        np.testing.assert_array_equal(resumed.positions(), simulation.positions())
        terms, box = simulation.measure().terms, simulation.box
        expected = nbocl.reference.compute(system.particles, settings, simulation.positions(), box).terms
    assert not np.array_equal(box, system.box)
    for name in ("lj", "lj_reciprocal", "lj_tail", "coulomb_short"):
        assert terms[name] == pytest.approx(expected[name], rel=2e-5)


def test_a_pair_expressions_parameter_changes_its_terms_and_the_pressure_as_a_new_default_would():
    source, still = pair_forces.everything(), np.zeros_like(POSITIONS)
    with nbocl.Simulation(moving(source, POSITIONS, still)) as simulation:
        before = simulation.measure()
        simulation.parameters["lambda"] = 0.1
        changed = simulation.measure()
    source.getForce(2).setGlobalParameterDefaultValue(0, 0.1)
    system = moving(source, POSITIONS, still)
    expected = nbocl.reference.compute(system.particles, system.settings, POSITIONS, system.box).terms
    with nbocl.Simulation(system) as simulation:
        assert changed.pressure == pytest.approx(simulation.measure().pressure, rel=1e-7)
    for name in ("lj", "lj_tail"):
        assert changed.terms[name] == pytest.approx(expected[name], rel=1e-5)
        assert before.terms[name] != pytest.approx(expected[name], rel=1e-3)


def test_a_lists_lifetime_follows_an_expressions_force_at_its_own_cutoff():
    def lifetime(c6, written):
        old = water().particles
        oxygens = (old.epsilon > 0).astype(int)
        table = np.diag([0, c6])
        if written:
            particles = nbocl.Particles.from_expression(0 * old.charges, "-C/r^6", oxygens, {"C": table})
        else:
            particles = nbocl.Particles.from_table(0 * old.charges, oxygens, table, 0 * table)
        system = dataclasses.replace(water(), particles=particles)
        conditions = Conditions(0.002, 300, None, 1.0, None, 1e-4)
        return set_up(
            system, nbocl.Settings(0.9, lj_cutoff=0.7), [conditions], 1, choose_device()
        ).list_lifetime

    assert lifetime(1.0, True) == lifetime(1.0, False) < lifetime(0.003, False) == lifetime(0.003, True)
