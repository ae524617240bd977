"""Replicas: their states, reduced energies, exchanges, failures and checkpoints."""

from pathlib import Path

import numpy as np
import pair_forces
import pytest
from models import BAR, BOLTZMANN, bits, gas, water
from samples import openmm_state
from test_decoupled_runs import water_in_water

import nbocl
from nbocl.dynamics.exchange import ExchangeRecord
from nbocl.model.errors import BlowUpError, InputError
from nbocl.reference import decoupling

STORED = Path(__file__).with_name("replicas-1.chk")
PATH = [
    {"coulomb_off": 0, "lj_off": 0, "temperature": 300, "pressure": 1},
    {"coulomb_off": 0.1, "lj_off": 0.02, "temperature": 300.5, "pressure": 20},
    {"coulomb_off": 1, "lj_off": 1, "temperature": 330, "pressure": 500},
]
WELLS = [
    {"temperature": 300, "k": 400},
    {"temperature": 420, "k": 400},
    {"temperature": 420, "k": 700},
    {"temperature": 600, "k": 1500},
]
ATOMS = 4


def wells():
    """Return free atoms in a harmonic well, and in a box that a barostat may change."""
    well = nbocl.Term("well", "k/2 * (x^2 + y^2 + z^2)", np.arange(ATOMS)[:, None], parameters={"k": 400})
    positions = 0.05 * np.eye(ATOMS, 3)
    return nbocl.from_openmm(gas([12] * ATOMS, edge=6), positions).with_terms(well)


def advanced(replicas, rounds, steps=20):
    for _ in range(rounds):
        replicas.step(steps)
        replicas.exchange()
    return replicas.assignment.tolist(), [bits(replica) for replica in replicas]


def test_the_first_replica_is_the_simulation_with_its_seed_and_the_others_differ():
    options = dict(temperature=300, friction=5, seed=3)
    with (
        nbocl.Replicas(wells(), [{}] * 4, **options) as replicas,
        nbocl.Simulation(wells(), **options) as one,
    ):
        replicas.step(50), one.step(50)
        assert replicas.states == [{"temperature": 300, "k": 400}] * 4
        np.testing.assert_allclose(replicas[0].positions(), one.positions(), atol=1e-7)
        assert replicas[0].measure().kinetic == pytest.approx(one.measure().kinetic, rel=1e-5)
        assert len({replica.positions().round(3).tobytes() for replica in replicas}) == 4
        np.testing.assert_allclose(replicas[-1].forces(), -400 * replicas[3].positions(), rtol=1e-5)


def test_a_solutes_reduced_energies_are_the_references_and_follow_an_exchange():
    system = water_in_water()
    with nbocl.Replicas(system, PATH, dt=0.001, friction=50, seed=1) as replicas:
        replicas.step(60)
        reduced = replicas.reduced_energies()
        for replica, row in zip(replicas, reduced, strict=True):
            positions, box = replica.positions(), replica.box
            energies = np.array(
                [
                    decoupling.compute(system, positions, box, s["coulomb_off"], s["lj_off"]).energy
                    for s in PATH
                ]
            )
            found = row * [BOLTZMANN * s["temperature"] for s in PATH]
            found -= [BAR * s["pressure"] * np.linalg.det(box) for s in PATH]
            assert found[2] == pytest.approx(energies[2], abs=0.3)  # the mesh's error on 1,029 atoms
            np.testing.assert_allclose(found - found[2], energies - energies[2], atol=0.02, rtol=1e-5)
        assert len({replica.box[0, 0] for replica in replicas}) == 3

        before = [(replica.positions(), replica.velocities()) for replica in replicas]
        while replicas.assignment[0] == 0:
            replicas.exchange()
        assert replicas.assignment.tolist() == [1, 0, 2]
        assert (replicas[0].pressure, replicas[0].parameters["coulomb_off"]) == (20, 0.1)
        np.testing.assert_array_equal(replicas[0].positions(), before[0][0])
        np.testing.assert_allclose(replicas[0].velocities(), before[0][1] * (300.5 / 300) ** 0.5, rtol=3e-7)
        np.testing.assert_allclose(replicas.reduced_energies(), reduced, atol=0.02, rtol=1e-5)
        now = replicas[0].measure()
        own = (now.potential + BAR * 20 * now.volume) / (BOLTZMANN * 300.5)
        assert own == pytest.approx(reduced[0, 1], abs=0.02)


def test_umbrellas_between_centres_and_callbacks_count_in_every_state():
    def spring(positions, box):
        return 5 * (positions**2).sum(), -10 * positions

    umbrella = nbocl.Term("umbrella", "500 * (distance(p1, p2) - r0)^2", [[[0, 1], [2, 3]]], {}, {"r0": 0})
    states = [{"r0": r0, "k": k} for r0, k in [(0.1, 400), (0.2, 300), (0.3, 400), (0.1, 0)]]
    options = dict(temperature=300, callbacks=[(spring, [1, 2])], seed=1)
    with nbocl.Replicas(wells().with_terms(umbrella), states, **options) as replicas:
        replicas.step(100)
        for replica, row in zip(replicas, replicas.reduced_energies(), strict=True):
            x = replica.positions()
            apart = np.linalg.norm(x[:2].mean(axis=0) - x[2:].mean(axis=0))
            expected = [500 * (apart - s["r0"]) ** 2 + s["k"] / 2 * (x**2).sum() for s in states]
            np.testing.assert_allclose(row * BOLTZMANN * 300, expected + spring(x[1:3], None)[0], rtol=1e-5)


def test_a_pair_expressions_parameters_give_openmms_energies_with_the_tail():
    def with_lambda(value):
        source, _ = pair_forces.liquid()
        pair_forces.add_custom(source, pair_forces.SOFT_CORE, pair_forces.SIZES, **{"lambda": value})
        return source

    system, values = nbocl.from_openmm(with_lambda(1), pair_forces.POSITIONS), [0.3, 0.9]
    with nbocl.Replicas(system, [{"lambda": x} for x in values], dt=1e-4, temperature=300) as replicas:
        replicas.step(5)
        expected = [[openmm_state(with_lambda(x), r.positions())[0] for x in values] for r in replicas]
        np.testing.assert_allclose(replicas.reduced_energies() * BOLTZMANN * 300, expected, rtol=2e-5)
        assert replicas[1].measure().potential == pytest.approx(expected[1][1], rel=2e-5)


def test_exchange_keeps_each_states_distribution_and_has_the_closed_form_acceptance():
    energies, kinetic = [], []
    with nbocl.Replicas(wells(), WELLS, dt=0.02, friction=10, seed=1) as replicas:
        replicas.step(100)
        for _ in range(1500):
            replicas.step(10)
            replicas.exchange()
            holders = np.argsort(replicas.assignment)
            energies.append(replicas.reduced_energies()[holders, range(4)])
            kinetic.append([replicas[holder].measure().temperature for holder in holders])
        acceptance, round_trips = replicas.acceptance, replicas.round_trips
    # In each state U/kT has a gamma distribution of shape 6. Its mean has an error of 1.5% here.
    np.testing.assert_allclose(np.mean(energies, axis=0), 1.5 * ATOMS, rtol=0.05)
    np.testing.assert_allclose(np.var(energies, axis=0), 1.5 * ATOMS, rtol=0.2)
    np.testing.assert_allclose(np.mean(kinetic, axis=0), [s["temperature"] for s in WELLS], rtol=0.05)
    stiffness = np.array([s["k"] / s["temperature"] for s in WELLS])
    ratios = stiffness[1:] / stiffness[:-1]
    low, high = np.random.default_rng(0).gamma(1.5 * ATOMS, size=(2, 100_000, 1))
    expected = np.minimum(1, np.exp(-low * (ratios - 1) - high * (1 / ratios - 1))).mean(axis=0)
    np.testing.assert_allclose(acceptance, expected, atol=0.05)
    assert round_trips.min() > 30


def test_with_every_swap_accepted_each_replica_makes_a_round_trip_in_as_many_exchanges_as_states():
    record = ExchangeRecord.at_start(6)
    for step in range(60):
        record = record.after_exchange(np.zeros((6, 6)), 1, step)
    assert record.swaps.tolist() == [60] * 5
    assert set(record.round_trips.tolist()) == {9, 10}  # a replica that starts elsewhere must first come home


def test_a_replica_that_blows_up_is_named_and_the_others_take_their_steps(tmp_path):
    options = dict(temperature=300, pressure=1, seed=1)
    states, system = [{}, {"temperature": 320}], water()
    with nbocl.Replicas(system, states, **options) as replicas, nbocl.Simulation(system, **options) as alone:
        replicas.step(5)
        positions, velocities = replicas[1].positions(), replicas[1].velocities()
        replicas[1].set_state(velocities=velocities + 500 * (np.arange(len(positions)) // 3 == 10)[:, None])
        with pytest.raises(BlowUpError, match=r"replica 1: .*atom 3[012]"):
            replicas.step(25)
        alone.step(30)
        assert replicas.steps == 30
        np.testing.assert_allclose(replicas[0].positions(), alone.positions(), atol=1e-4)

        replicas.save(tmp_path / "run.chk")
        replicas.restore(tmp_path / "run.chk")
        for refused in (replicas[1].positions, replicas.step, replicas.exchange, replicas.minimize):
            with pytest.raises(BlowUpError, match="replica 1"):
                refused()
        replicas[1].set_state(positions, velocities)
        replicas.step(5), alone.step(5)
        np.testing.assert_allclose(replicas[0].positions(), alone.positions(), atol=1e-4)
        assert (replicas[1].temperature, replicas[1].measure().step) == (320, 35)


@pytest.mark.parametrize("options", [{}, {"thermostat": "v-rescale", "pressure": 2}], ids=str)
def test_a_checkpoint_keeps_the_bits_the_assignment_and_the_counts(tmp_path, options):
    with (
        nbocl.Replicas(wells(), WELLS, seed=1, **options) as first,
        nbocl.Replicas(wells(), WELLS, **options) as second,
    ):
        assert advanced(first, 7)[0] != [0, 1, 2, 3]
        first.save(tmp_path / "run.chk")
        second.restore(tmp_path / "run.chk")
        assert advanced(second, 7) == advanced(first, 7)
        assert second.acceptance.tolist() == first.acceptance.tolist()
        assert second.round_trips.tolist() == first.round_trips.tolist()


def test_a_stored_checkpoint_of_replicas_opens():
    stored = np.load(STORED)
    with nbocl.Replicas(wells(), WELLS) as replicas:
        replicas.restore(STORED)
        assert (replicas.steps, replicas.seed) == (140, 1)
        assert replicas.assignment.tolist() == stored["assignment"].tolist() != [0, 1, 2, 3]
        assert replicas.acceptance.tolist() == (stored["swaps"] / 7).tolist()
        np.testing.assert_array_equal(replicas[2].positions(), stored["positions"][2] / 2**40)
        replicas.step(1)


def test_a_checkpoint_of_another_number_of_replicas_is_refused(tmp_path):
    with nbocl.Simulation(wells()) as one, nbocl.Replicas(wells(), WELLS[:2]) as two:
        one.save(tmp_path / "one.chk")
        for run, path, message in [
            (one, STORED, "holds 4 replicas"),
            (two, STORED, "holds 4 replicas, not 2"),
            (two, tmp_path / "one.chk", "a single simulation"),
        ]:
            with pytest.raises(InputError, match=message):
                run.restore(path)


def test_each_replica_is_minimised_in_its_own_state_and_a_changed_state_lasts():
    atoms = np.arange(ATOMS)  # each has its own pull along y, since atoms at one minimum would clash
    offset = nbocl.Term("offset", "-f * x - g * y", atoms[:, None], {"g": 40.0 * atoms}, {"f": 0})
    with nbocl.Replicas(wells().with_terms(offset), [{"f": f} for f in (0, 40, 80, 120)]) as replicas:
        replicas[1].parameters["k"] = 800
        assert replicas.minimize(tolerance=0.01) < 0.01
        found = [replica.positions()[:, 0].mean() for replica in replicas]
        np.testing.assert_allclose(found, [0, 0.05, 0.2, 0.3], atol=1e-4)
        assert replicas.states[1] == {"k": 800, "f": 40}
        with pytest.raises(InputError, match="need a temperature"):
            replicas.exchange()
        with pytest.raises(InputError, match="state 0 has a temperature and state 1 has none"):
            replicas[0].temperature = 300
        with pytest.raises(AttributeError, match=r"replicas\[0\].temperature"):
            replicas.temperature = 300
        with pytest.raises(IndexError, match="no replica 4"):
            replicas[4]


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ([], "a dict for each replica"),
        ({"temperature": 300}, "a dict for each replica"),
        (4, "states is 4"),
        ([300, 310], "state 0 is 300"),
        ([{"temperature": 300}, {"temperature": -1}], "state 1: temperature is -1"),
        ([{"temprature": 300}], "did you mean 'temperature'"),
        ([{"k": 1}, {"k": float("nan")}], "state 1: .*k"),
        ([{"temperature": 300, "pressure": 1}, {"temperature": 300}], "state 1 has none"),
        ([{"lj_off": 0.5}], "may set temperature, pressure, k"),
    ],
)
def test_bad_states_are_refused_by_their_number(states, message):
    with pytest.raises(InputError, match=message):
        nbocl.Replicas(wells(), states)


def test_a_bad_parameter_leaves_the_states_as_they_were():
    with pytest.raises(InputError, match="state 2: lj_off is 2"):
        nbocl.Replicas(water_in_water(), [*PATH[:2], PATH[2] | {"lj_off": 2}])
    with nbocl.Replicas(water_in_water(), PATH, dt=0.001) as replicas:
        with pytest.raises(InputError, match="lj_off is 2"):
            replicas[2].parameters["lj_off"] = 2
        assert replicas.states == PATH
        replicas.step(1)
