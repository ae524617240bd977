"""Changing a simulation's conditions and state, and going on after something has stopped it."""

import itertools
import signal
import warnings

import numpy as np
import pytest
from models import bits, constraint_error, gas, mixture, moving, water
from samples import openmm_state

import nbocl
from nbocl.dynamics.device_state import DeviceState
from nbocl.model.errors import BlowUpError
from nbocl.opencl import Launch, programs
from nbocl.opencl.timeline import recording

COUPLED = {"temperature": 300, "pressure": 1, "friction": 1, "dt": 0.002}
CHANGES = {"temperature": 900, "pressure": 3000, "friction": 7, "dt": 0.001}


def warm_mixture(**conditions):
    simulation = nbocl.Simulation(nbocl.from_openmm(*mixture()), seed=1, **conditions)
    simulation.draw_velocities(169)
    return simulation


def pair(edge=3):
    return moving(gas([12, 16], edge=edge), [[0, 0, 0], [1, 1, 1]], [[1, 0, 0], [0, -0.75, 0]])


@pytest.mark.parametrize("thermostat", ["langevin", "v-rescale"])
def test_a_new_temperature_takes_effect_with_no_new_plan(monkeypatch, thermostat):
    atoms = 2000
    positions = np.random.default_rng(0).uniform(0, 10, (atoms, 3))
    system = nbocl.from_openmm(gas([40] * atoms, edge=10), positions)
    with nbocl.Simulation(
        system, temperature=300, friction=0.01, thermostat=thermostat, seed=1
    ) as simulation:
        simulation.step(25)
        monkeypatch.setattr(DeviceState, "__init__", lambda *_: pytest.fail("the run was planned afresh"))
        simulation.temperature, simulation.friction = 400, 200
        simulation.step(25)
        assert (simulation.temperature, simulation.friction) == (400, 200)
        assert simulation.measure().temperature == pytest.approx(400, rel=3.5 * np.sqrt(2 / (3 * atoms)))


@pytest.mark.parametrize("name", CHANGES)
def test_a_condition_that_is_set_acts_as_if_it_had_been_given_and_compiles_nothing(name):
    with (
        nbocl.Simulation(water(), seed=1, **COUPLED) as changed,
        nbocl.Simulation(water(), seed=1, **COUPLED | {name: CHANGES[name]}) as given,
        nbocl.Simulation(water(), seed=1, **COUPLED) as unchanged,
    ):
        positions, velocities = unchanged.positions(), unchanged.velocities()
        for simulation in (changed, given, unchanged):
            simulation.set_state(positions, velocities)
        given.step(26), unchanged.step(26)
        compiled = programs._compile.cache_info().misses
        setattr(changed, name, CHANGES[name])
        changed.step(26)
        assert bits(changed) == bits(given) != bits(unchanged)
        assert programs._compile.cache_info().misses == compiled


@pytest.mark.parametrize(
    "options", [{}, {"drift_tolerance": 0.005, "thermostat": "v-rescale", "barostat": "anisotropic"}], ids=len
)
def test_changed_conditions_keep_the_bits_whether_they_are_set_before_a_restore_or_after(tmp_path, options):
    def change(simulation):
        for name, value in CHANGES.items():
            setattr(simulation, name, value)

    with nbocl.Simulation(water(), seed=1, **COUPLED, **options) as first:
        first.step(30)
        change(first)
        first.save(tmp_path / "just set.chk")
        first.step(9)
        first.save(tmp_path / "later.chk")
        first.step(41)
        expected = bits(first)
        assert first.time == pytest.approx(0.11)
    for name, conditions in itertools.product(("just set.chk", "later.chk"), (CHANGES, COUPLED)):
        with nbocl.Simulation(water(), **conditions, **options) as restored:
            restored.restore(tmp_path / name)
            change(restored)
            restored.step(80 - restored.steps)
            assert (bits(restored), restored.time) == (expected, pytest.approx(0.11))


def test_unchecked_lists_live_as_long_as_a_new_temperature_allows():
    def searches(first_temperature):
        options = dict(temperature=first_temperature, drift_tolerance=0.005, seed=1)
        with recording() as timeline, nbocl.Simulation(water(), **options) as simulation:
            simulation.step(2)
            simulation.temperature = 900
            timeline.take()
            simulation.step(100)
            return sum(span.name == "search_pairs" for span in timeline.take())

    assert searches(30) == pytest.approx(searches(900), abs=1)  # at 30 K there would be under a third as many


def test_the_thermostat_and_the_barostat_can_be_turned_on_and_off():
    with nbocl.Simulation(pair(), seed=1) as simulation:
        with pytest.raises(ValueError, match="needs a thermostat"):
            simulation.pressure = 1
        simulation.temperature, simulation.pressure = 300, 5000
        assert simulation.degrees_of_freedom == 6
        simulation.step(60)
        box, velocities = simulation.box, simulation.velocities()
        simulation.pressure = simulation.temperature = None
        simulation.step(60)
        assert simulation.degrees_of_freedom == 3 and box[0, 0] < 2.999
        np.testing.assert_array_equal(simulation.box, box)
        np.testing.assert_array_equal(simulation.velocities(), velocities)
    with warm_mixture(temperature=300) as simulation, pytest.raises(ValueError, match="needs a periodic box"):
        simulation.pressure = 1


def test_a_new_time_step_keeps_the_time_and_the_total_energy():
    with warm_mixture(dt=0.002) as simulation:
        simulation.step(12)
        before = simulation.measure()
        simulation.dt = 0.0005
        after = simulation.measure()
        simulation.step(8)
        assert simulation.time == pytest.approx(0.028)
    assert (after.time, after.kinetic) == pytest.approx((before.time, before.kinetic), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "value", "error", "words"),
    [
        ("temprature", 400, AttributeError, "did you mean 'temperature'"),
        ("hydrogen_mass", 3, AttributeError, "no attribute 'hydrogen_mass'"),
        ("positions", np.zeros((2, 3)), AttributeError, "set_state"),
        ("steps", 0, AttributeError, "steps"),
        ("temperature", -1, ValueError, "temperature is -1"),
        ("dt", None, ValueError, "dt is None"),
    ],
)
def test_what_cannot_be_set_is_refused_and_changes_nothing(name, value, error, words):
    with nbocl.Simulation(pair(), temperature=300) as simulation:
        with pytest.raises(error, match=words):
            setattr(simulation, name, value)
        assert (simulation.temperature, simulation.dt, simulation.positions()[1, 0]) == (300, 0.002, 1)


def test_a_subclass_may_have_attributes_of_its_own():
    class Labelled(nbocl.Simulation):
        pass

    with Labelled(pair(), temperature=300) as simulation:
        simulation.label, simulation.temperature = "hot", 400
        assert (simulation.label, simulation._run.setup.conditions[0].temperature) == ("hot", 400)


def test_the_forces_are_openmms_with_those_of_the_sites_passed_on():
    with warm_mixture() as simulation:
        simulation.step(5)
        forces, (_, expected) = simulation.forces(), openmm_state(mixture()[0], simulation.positions())
    is_site = nbocl.from_openmm(mixture()[0]).masses == 0
    assert is_site.any() and not forces[is_site].any()
    np.testing.assert_allclose(forces[~is_site], expected[~is_site], atol=2e-5 * np.abs(expected).max())


def test_under_pme_the_forces_hold_the_correction_within_rigid_molecules():
    system = water()
    with nbocl.Simulation(system, temperature=300, seed=1) as simulation:
        before, forces = simulation.measure(), simulation.forces()
        exact = nbocl.reference.compute(system.particles, system.settings, simulation.positions(), system.box)
        assert np.linalg.norm(forces - exact.forces) < 1e-3 * np.linalg.norm(exact.forces)
        assert simulation.measure() == before


def test_set_state_replaces_what_is_given_and_keeps_the_rest():
    system = water()
    with nbocl.Simulation(system, temperature=300, pressure=1, seed=1) as simulation:
        simulation.step(30)
        positions, velocities, box = simulation.positions(), simulation.velocities(), simulation.box
        simulation.step(30)
        later = simulation.box
        simulation.set_state(positions % later.diagonal(), -velocities)
        np.testing.assert_array_equal(simulation.box, later)
        simulation.set_state(positions, box=box.diagonal())
        np.testing.assert_allclose(simulation.positions(), positions, atol=1e-7)
        # Half-step velocities lose the little that they have along the constraints.
        assert np.linalg.norm(simulation.velocities() + velocities) < 0.05 * np.linalg.norm(velocities)
        assert simulation.steps == 60 and constraint_error(system, simulation.positions()) < 1e-6
        exact = nbocl.reference.compute(system.particles, system.settings, positions, box)
        assert simulation.measure().terms["coulomb_short"] == pytest.approx(
            exact.terms["coulomb_short"], 1e-5
        )


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"positions": np.zeros((3, 3))}, r"positions must have shape \(2, 3\)"),
        ({"positions": [[0, 0, 0], [np.nan, 0, 0]]}, "atom 1"),
        ({"velocities": 0}, r"velocities must have shape \(2, 3\)"),
        ({"velocities": [[0, 0, 0], [np.inf, 0, 0]]}, r"velocities\[1, 0\] is inf"),
        ({"positions": np.eye(3)[:2], "box": [1, 3, 3]}, "this box allows at most 0.5"),
    ],
)
def test_a_bad_state_is_refused_and_the_old_one_stays(state, words):
    with nbocl.Simulation(pair()) as simulation:
        before = bits(simulation)
        with pytest.raises(ValueError, match=words):
            simulation.set_state(**state)
        assert bits(simulation) == before


def test_after_a_blow_up_the_run_goes_on_from_a_new_state_under_a_new_step():
    with nbocl.Simulation(moving(gas([1, 1], [1, 1]), [[0, 0, 0], [1e-5, 0, 0]], np.zeros((2, 3)))) as run:
        with pytest.raises(nbocl.Error, match="at step 0, atoms 0 and 1"):
            run.forces()
        with pytest.raises(BlowUpError):
            run.step()
        run.dt = 0.001
        with pytest.raises(BlowUpError):
            run.set_state(positions=[[0, 0, 0], [1, 0, 0]])
        with pytest.raises(ValueError, match="has no box"):
            run.set_state([[0, 0, 0], [1, 0, 0]], np.zeros((2, 3)), [3, 3, 3])
        run.set_state([[0, 0, 0], [1, 0, 0]], np.zeros((2, 3)))
        run.step()
        assert run.velocities()[1, 0] == pytest.approx(0.001 * 138.935458, rel=1e-6)


@pytest.mark.parametrize("temperature", [None, 169])
@pytest.mark.parametrize("changes", [{"dt": 0.004}, {"dt": 0.004, "hydrogen_mass": 3}], ids=len)
def test_a_checkpoint_keeps_its_time_and_temperature_under_other_masses_and_steps(
    tmp_path, temperature, changes
):
    with (
        warm_mixture(temperature=temperature) as first,
        warm_mixture(temperature=temperature, **changes) as second,
    ):
        first.step(100)
        for saved, restored in ((first, second), (second, first)):
            saved.save(tmp_path / "run.chk")
            restored.restore(tmp_path / "run.chk")
            before, after = saved.measure(), restored.measure()
            assert after.time == pytest.approx(0.2)
            # With other masses, the constraints hold another part of the half-step's kick.
            assert after.temperature == pytest.approx(
                before.temperature, rel=0.02 if temperature is None else 0.002
            )


def test_restore_warns_that_it_takes_the_checkpoints_seed_in_place_of_a_given_one(tmp_path):
    with nbocl.Simulation(pair(), seed=11) as simulation:
        simulation.save(tmp_path / "run.chk")
    for seed in (11, None):
        with nbocl.Simulation(pair(), seed=seed) as simulation, warnings.catch_warnings(action="error"):
            simulation.restore(tmp_path / "run.chk")
    with nbocl.Simulation(pair(), seed=22) as simulation:
        with pytest.warns(UserWarning, match="seed 11 .* not with 22.* independent .*nbocl.load") as caught:
            simulation.restore(tmp_path / "run.chk")
        assert simulation.seed == 11 and caught[0].filename == __file__


@pytest.mark.parametrize("barostat", ["isotropic", "semi-isotropic", "anisotropic"])
def test_a_box_that_reaches_twice_the_cutoff_leaves_a_state_to_read_save_and_go_on_from(tmp_path, barostat):
    options = dict(temperature=300, barostat=barostat, seed=1)
    with nbocl.Simulation(pair(1.9), pressure=20000, **options) as simulation:
        with pytest.raises(nbocl.Error, match=r"barostat has shrunk .* step \d+.*cutoff of 0.9") as caught:
            simulation.step(1000)
        assert f"step {simulation.steps}:" in str(caught.value)
        assert 1.8 <= simulation.box.diagonal().min() < 1.8 * 1.015
        assert simulation.measure().volume == pytest.approx(np.linalg.det(simulation.box))
        simulation.save(tmp_path / "run.chk")
        simulation.pressure = -20000
        simulation.step(200)
        expected = bits(simulation)
        assert simulation.box.diagonal().min() > 1.82
    with nbocl.Simulation(pair(1.9), pressure=-20000, **options) as restored:
        restored.restore(tmp_path / "run.chk")
        restored.step(200)
        assert bits(restored) == expected


@pytest.mark.usefixtures("separate_launches")
@pytest.mark.parametrize("before", ["measure_groups", "rescale_box", "strain_geometry"])
def test_ctrl_c_in_a_barostat_step_leaves_it_whole(monkeypatch, heeds_ctrl_c, before):
    def interrupting(launch, *arguments):
        if launch.name == before:
            monkeypatch.undo()
            signal.raise_signal(signal.SIGINT)
        return enqueue(launch, *arguments)

    enqueue, options = Launch.__call__, dict(temperature=300, pressure=5000, seed=1)
    with nbocl.Simulation(water(), **options) as whole, nbocl.Simulation(water(), **options) as stopped:
        monkeypatch.setattr(Launch, "__call__", interrupting)
        with pytest.raises(KeyboardInterrupt):
            stopped.step(80)
        assert 25 <= stopped.steps < 80
        stopped.step(80 - stopped.steps), whole.step(80)
        assert bits(stopped) == bits(whole)
