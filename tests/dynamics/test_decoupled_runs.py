"""Dynamics with a decoupled solute."""

from dataclasses import replace

import numpy as np
import pytest
from solutes import SWITCHED_PME

import nbocl
from nbocl.bench.systems import water_lattice
from nbocl.model import InputError
from nbocl.model.constants import BOLTZMANN
from nbocl.reference import decoupling

SETTINGS = replace(SWITCHED_PME, tail_correction=True)


def water_in_water(overlap=False):
    water = replace(water_lattice(7), settings=SETTINGS)
    if overlap:
        water = replace(water, positions=np.vstack([water.positions[3:6], water.positions[3:]]))
    return water.with_decoupling([0, 1, 2])


def check_against_reference(system, run):
    expected = decoupling.compute(system, run.positions(), run.box, *run.parameters.values())
    terms = run.measure().terms
    # Single precision rounds the exclusions' 9e4 kJ/mol, which the self energy cancels, by up to 1e-6.
    assert {name: terms[name] for name in expected.terms} == pytest.approx(expected.terms, abs=0.09)
    assert terms["lj_tail"] == pytest.approx(expected.terms["lj_tail"], rel=1e-6)
    # A run leaves out the forces along constraints, which add nothing to a molecule's.
    on_molecules = (run.forces() - expected.forces).reshape(-1, 3, 3).sum(axis=1)
    np.testing.assert_allclose(on_molecules, 0, atol=0.1)


def test_new_parameters_count_at_once_and_last_through_searches():
    system = water_in_water()
    with nbocl.Simulation(system, dt=0.001, temperature=300, friction=50, seed=1) as simulation:
        simulation.step(2)
        simulation.parameters.update(coulomb_off=0.4, lj_off=0.1)
        check_against_reference(system, simulation)
        with pytest.raises(InputError, match="lj_off is 2"):
            simulation.parameters["lj_off"] = 2
        simulation.step(40)
        assert dict(simulation.parameters) == {"coulomb_off": 0.4, "lj_off": 0.1}
        check_against_reference(system, simulation)


def test_a_run_may_start_with_the_solute_exactly_on_the_solvent_and_resumes_to_the_bit(tmp_path):
    system, options = water_in_water(overlap=True), dict(dt=0.001, temperature=300, friction=50, seed=1)
    with nbocl.Simulation(system, **options) as first, nbocl.Simulation(system, **options) as second:
        first.parameters.update(coulomb_off=1, lj_off=0.7)
        check_against_reference(system, first)
        first.step(5)
        first.save(tmp_path / "run.chk")
        second.restore(tmp_path / "run.chk")
        first.step(5), second.step(5)
        assert second.parameters["lj_off"] == 0.7
        np.testing.assert_array_equal(first.positions(), second.positions())


@pytest.mark.slow
def test_each_replica_has_its_own_state_and_the_references_energies_at_all():
    system, path = water_in_water(), [(0, 0), (0.5, 0), (1, 0.4)]
    states = [dict(coulomb_off=charges, lj_off=lj) for charges, lj in path]
    with nbocl.Replicas(system, states, dt=0.001, temperature=300, friction=50, seed=1) as replicas:
        replicas.step(10)
        found = replicas.reduced_energies() * BOLTZMANN * 300
        for number, row in enumerate(found):
            frame = replicas[number].positions(), replicas[number].box
            expected = np.array([decoupling.compute(system, *frame, *state).energy for state in path])
            np.testing.assert_allclose(row - row[0], expected - expected[0], atol=0.01)
        check_against_reference(system, replicas[2])
