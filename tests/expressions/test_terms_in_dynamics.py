"""Terms and named parameters in a simulation, on an ideal gas whose answers have closed forms."""

from dataclasses import replace

import numpy as np
import openmm
import pytest
from custom_forces import BOX, filled, system_of
from loops import measured

import nbocl
from nbocl.dynamics.conditions import Conditions
from nbocl.dynamics.md_loop import MdLoop
from nbocl.dynamics.preparation import set_up
from nbocl.dynamics.state import State
from nbocl.model.digest import force_field_digest
from nbocl.model.hydrogen_mass import repartitioned_masses
from nbocl.opencl import programs
from nbocl.opencl.devices import choose_device

THERMAL = 0.00831446261815324 * 300
ATOMS = 200
POSITIONS = (np.random.default_rng(1).uniform(size=(ATOMS, 3)) + 3) @ BOX


def gas():
    return nbocl.from_openmm(system_of([], ATOMS), POSITIONS)


def umbrella(rows=((range(150), range(150, 200)),), **changes):
    return nbocl.Term("umbrella", "k/2 * (distance(p1, p2) - r0)^2", rows, {"k": 1000}, {"r0": 0.5} | changes)


def separation(system, positions):
    first, second = (
        np.average(positions[part], 0, system.masses[part]) for part in (slice(150), slice(150, 200))
    )
    return np.linalg.norm(first - second)


@pytest.mark.parametrize("barostat", ["isotropic", "semi-isotropic", "anisotropic"])
def test_restrained_atoms_have_the_thermal_variance_about_a_reference_that_follows_the_barostat(barostat):
    system, conditions = gas().with_restraints(range(100), k=400), dict(pressure=3000, barostat=barostat)
    with nbocl.Simulation(system, temperature=300, friction=10, seed=1, **conditions) as simulation:
        simulation.step(300)
        squares = []
        for _ in range(10):
            simulation.step(100)
            reference = POSITIONS @ np.linalg.solve(BOX, simulation.box)
            squares.append((simulation.positions() - reference)[:100] ** 2)
            assert simulation.measure().terms["restraint"] == pytest.approx(200 * squares[-1].sum(), rel=2e-5)
    assert np.abs(reference - POSITIONS).min() > 0.1
    # 3,000 nearly independent squares have a relative error of 2.6%.
    assert np.mean(squares) == pytest.approx(THERMAL / 400, rel=0.1)


def test_a_parameter_changes_with_no_compilation_and_the_energy_is_conserved_after_it():
    system = gas().with_terms(umbrella())
    with nbocl.Simulation(system, dt=0.01) as simulation:
        simulation.step(1), simulation.measure()
        compiled = programs._compile.cache_info().misses
        simulation.parameters["r0"] = 0.8
        assert simulation.parameters == {"r0": 0.8}
        start = simulation.measure()
        expected = 500 * (separation(system, simulation.positions()) - 0.8) ** 2
        assert start.terms["umbrella"] == pytest.approx(expected, rel=5e-6)
        simulation.step(50)
        end = simulation.measure()
        assert end.kinetic > 0.5 * expected
        assert end.kinetic + end.potential == pytest.approx(start.kinetic + start.potential, rel=1e-3)
        assert programs._compile.cache_info().misses == compiled

        with pytest.raises(KeyError, match="no parameter 'r1'; the system's are r0"):
            simulation.parameters["r1"] = 1
        with pytest.raises(nbocl.Error, match="finite"):
            simulation.parameters["r0"] = np.nan
        assert "r1" not in simulation.parameters


def test_a_checkpoint_keeps_a_changed_parameter_and_the_bits(tmp_path):
    system = gas().with_terms(umbrella()).with_restraints(range(100))
    with (
        nbocl.Simulation(system, temperature=300, seed=1) as one,
        nbocl.Simulation(system, temperature=300) as other,
    ):
        one.step(7)
        one.parameters.update(r0=0.9, restraint_k=20)
        one.step(7), one.save(tmp_path / "run.chk"), other.restore(tmp_path / "run.chk")
        assert other.parameters == {"r0": 0.9, "restraint_k": 20}
        one.step(20), other.step(20)
        np.testing.assert_array_equal(one.positions(), other.positions())


def test_only_a_term_that_ties_atoms_to_places_frees_the_total_momentum():
    for system, free in ((gas().with_terms(umbrella()), 597), (gas().with_restraints([0]), 600)):
        with nbocl.Simulation(system) as simulation:
            assert simulation.degrees_of_freedom == free


def test_a_hydrogen_on_a_custom_bond_takes_its_mass_from_its_partner():
    system = gas().with_terms(nbocl.Term("bond", "r^4", [[0, 6]]))
    np.testing.assert_array_equal(repartitioned_masses(system, 3)[[0, 6, 7]], [3, 5, 1])


def test_a_term_on_a_virtual_site_acts_on_its_parents():
    source = system_of([filled(openmm.CustomBondForce("50*r^2"), "Bond", [(2, 3)])], 4)
    source.setParticleMass(2, 0), source.setVirtualSite(2, openmm.TwoParticleAverageSite(0, 1, 0.25, 0.75))
    positions = np.array([[0, 0, 0], [0.4, 0, 0], [9, 9, 9], [2.3, 0, 0]])
    with nbocl.Simulation(nbocl.from_openmm(source, positions), dt=0.001) as simulation:
        simulation.step(1)
        momenta = simulation.velocities()[:, 0] * [1, 2, 0, 4]
    np.testing.assert_allclose(momenta, 0.001 * 200 * np.array([0.25, 0.75, 0, -1]), rtol=1e-5)


def test_the_digest_tells_terms_apart():
    systems = [
        gas(),
        gas().with_terms(umbrella()),
        gas().with_terms(umbrella(r0=0.6)),
        gas().with_terms(umbrella([[range(149), range(150, 200)]])),
        gas().with_terms(replace(umbrella(), values={"k": 999})),
        gas().with_terms(replace(umbrella(), expression="k*(r-r0)^2")),
        gas().with_restraints([0]),
        gas().with_restraints([0], reference=POSITIONS + 0.01),
    ]
    for height in (1, 2):
        force = filled(openmm.CustomCompoundBondForce(1, "f(x1)"), "Bond", [[[0]]])
        force.addTabulatedFunction("f", openmm.Continuous1DFunction([0, height, 0], 0, 1))
        systems.append(nbocl.from_openmm(system_of([force], ATOMS)))
    assert len(set(map(force_field_digest, systems))) == len(systems)
    assert force_field_digest(gas().with_terms(umbrella())) == force_field_digest(systems[1])


def test_replicas_have_their_own_parameters_and_centres():
    system = gas().with_terms(umbrella())
    setup = set_up(
        system, system.settings, [Conditions(0.002, None, None, 1, None, None)] * 2, 1, choose_device()
    )
    frames, rests = np.array([POSITIONS, POSITIONS[::-1]]), np.array([[0.5], [0.9]])
    state = State(0, np.rint(frames * 2.0**40).astype(np.int64), 0 * frames, rests, np.array([BOX, BOX]))
    for totals, positions, (rest,) in zip(measured(MdLoop(setup, state)), frames, rests, strict=True):
        assert totals.terms["umbrella"] == pytest.approx(
            500 * (separation(system, positions) - rest) ** 2, rel=5e-6
        )


def test_a_run_that_leaves_a_terms_domain_names_the_term():
    system = gas().with_terms(nbocl.Term("root", "-sqrt(top - z)", [[3]], parameters={"top": 100}))
    with nbocl.Simulation(system) as simulation:
        simulation.step(2)
        simulation.parameters["top"] = 0
        for act in (simulation.measure, simulation.step):
            with pytest.raises(nbocl.Error, match="row 0 of the term 'root'"):
                act()
