"""The integrator's kernels and the MD loop, on small systems. `make test` runs these with the GPU's too."""

import dataclasses

import numpy as np
import pytest
from models import BOLTZMANN, bits, constraint_error, gas, mixture, moving, verlet, water
from samples import openmm_state
from scipy import stats

import nbocl
from nbocl.engine.pipeline import Pipeline
from nbocl.model.errors import BlowUpError


def warm_mixture(**conditions):
    simulation = nbocl.Simulation(nbocl.from_openmm(*mixture()), seed=1, **conditions)
    simulation.draw_velocities(300)
    return simulation


def test_constant_energy_follows_openmms_leapfrog_with_constraints_and_sites():
    with warm_mixture() as simulation:
        positions, velocities = verlet(
            mixture()[0], simulation.positions(), simulation.velocities(), 0.002, 30
        )
        simulation.step(30)
        # Single precision puts about 1e-8 nm into each step; a velocity is a difference over 0.002 ps.
        np.testing.assert_allclose(simulation.positions(), positions, atol=3e-6)
        real = nbocl.from_openmm(mixture()[0]).masses > 0
        np.testing.assert_allclose(simulation.velocities()[real], velocities[real], atol=5e-4)
        assert simulation.measure().potential == pytest.approx(
            openmm_state(mixture()[0], positions)[0], abs=0.01
        )


def test_constraints_hold_and_sites_follow_under_the_thermostat():
    system = nbocl.from_openmm(*mixture())
    with warm_mixture(temperature=400, friction=20, dt=0.004, hydrogen_mass=3) as simulation:
        for _ in range(10):
            positions = simulation.positions()
            assert constraint_error(system, positions) < 1e-5
            np.testing.assert_allclose(positions, system.place_sites(positions, None), atol=1e-7)
            simulation.step(30)


def test_the_energys_error_falls_with_the_square_of_the_step():
    def spread(dt):
        with warm_mixture(dt=dt) as simulation:
            totals = []
            for _ in range(50):
                simulation.step(round(0.004 / dt))
                totals.append((now := simulation.measure()).potential + now.kinetic)
        return np.std(totals)

    assert spread(0.001) / spread(0.0005) == pytest.approx(4, rel=0.1)


def test_far_from_the_origin_the_trajectory_is_the_same():
    with warm_mixture() as near:
        far_system = moving(mixture()[0], near.positions() + 4096, near.velocities())
        with nbocl.Simulation(far_system) as far:
            near.step(20)
            far.step(20)
            # Single precision would be spaced 5e-4 nm apart there.
            np.testing.assert_allclose(far.positions() - 4096, near.positions(), atol=3e-6)


def philox(counter, key):
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = (
            second >> 32 ^ counter[1] ^ key[0],
            second % 2**32,
            first >> 32 ^ counter[3] ^ key[1],
            first % 2**32,
        )
        key = (key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32
    return counter


def test_the_noise_is_philoxs_and_normal():
    # Two of the known answers that come with Random123.
    assert philox([0] * 4, [0] * 2) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox([2**32 - 1] * 4, [2**32 - 1] * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)
    atoms = 2000
    system = nbocl.from_openmm(
        gas([40] * atoms, edge=10), np.random.default_rng(0).uniform(0, 10, (atoms, 3))
    )
    draws = []
    with nbocl.Simulation(system, temperature=300, friction=1e6, seed=5 << 32 | 7) as simulation:
        for _ in range(10):  # at this friction a velocity is nothing but the step's noise
            simulation.step()
            draws.append(simulation.velocities() / np.sqrt(BOLTZMANN * 300 / 40))
    uniform = np.array([philox([atom, 0, 9, 0], [7, 5])[0] for atom in range(atoms)]) / 2**32
    np.testing.assert_allclose(np.exp(-0.5 * (draws[9][:, :2] ** 2).sum(axis=1)), uniform, atol=2e-6)
    assert stats.kstest(np.ravel(draws), "norm").pvalue > 0.001
    correlations = np.corrcoef(np.hstack(draws).T) - np.eye(30)
    assert np.abs(correlations).max() < 4.5 / np.sqrt(atoms)


@pytest.mark.parametrize(
    "conditions", [{}, {"temperature": 300, "pressure": 20000}], ids=["constant energy", "barostat"]
)
def test_calls_measurements_and_checkpoints_change_no_bit(tmp_path, conditions):
    def start(seed):
        simulation = nbocl.Simulation(water(), seed=seed, **conditions)
        simulation.draw_velocities(300)
        return simulation

    with start(1) as whole:
        whole.step(130)
        expected, last = bits(whole), whole.measure()
    with start(1) as cut:
        for steps in (1, 7, 0, 17, 24, 1, 13):
            cut.step(steps)
            cut.measure()
        cut.save(tmp_path / "run.chk")
        cut.step(67)
        assert bits(cut) == expected
    with start(None) as restored:
        restored.restore(tmp_path / "run.chk")
        restored.step(67)
        assert (bits(restored), restored.measure()) == (expected, last)


def test_a_list_that_goes_stale_and_overflows_misses_no_pair(monkeypatch):
    growths, make_room = [], Pipeline.make_room
    monkeypatch.setattr(Pipeline, "make_room", lambda *arguments: growths.append(1) or make_room(*arguments))
    random = np.random.default_rng(0)
    offsets = 0.7 * (np.indices((10, 10, 10)).reshape(3, -1).T - 4.5) + random.normal(0, 0.02, (1000, 3))
    system = gas([100] * 1000, random.choice([-0.3, 0.3], 1000), edge=7)
    start = 3.5 + offsets, -4 * offsets  # the lattice falls inwards, to a quarter of its size
    positions, velocities = verlet(system, *start, 0.002, 95)
    with nbocl.Simulation(moving(system, *start)) as simulation:
        simulation.step(95)
        assert growths
        # A pair 0.05 nm inside the cutoff, missed for one step, would change a velocity by 6e-5.
        np.testing.assert_allclose(simulation.velocities(), velocities, atol=3e-5)
        assert simulation.measure().potential == pytest.approx(openmm_state(system, positions)[0], rel=2e-5)


def test_a_box_that_shrinks_a_lot_is_planned_again():
    oxygens = np.repeat(water().positions[::3], 3, axis=0)
    system = dataclasses.replace(
        water(), positions=water().positions + 0.05 * oxygens, box=1.05 * water().box
    )
    with nbocl.Simulation(system, temperature=300, pressure=30000, friction=20, seed=1) as simulation:
        simulation.step(440)
        now, positions, box = simulation.measure(), simulation.positions(), simulation.box
    assert box[0, 0] < 0.93 * system.box[0, 0] and constraint_error(system, positions) < 1e-5
    exact = nbocl.reference.compute(system.particles, system.settings, positions, box)
    assert now.volume == pytest.approx(np.linalg.det(box))
    for name in ("lj", "lj_tail", "coulomb_short"):
        assert now.terms[name] == pytest.approx(exact.terms[name], rel=1e-5)
    assert now.potential == pytest.approx(exact.energy, rel=2e-4)  # the mesh's error


def test_the_minimiser_parts_molecules_that_coincide():
    system, positions = mixture()
    positions = positions.copy()
    positions[-9:-6] = positions[-12:-9]
    with nbocl.Simulation(nbocl.from_openmm(system, positions), seed=1) as simulation:
        with pytest.raises(nbocl.Error, match=r"atoms \d+ and \d+ are .* nm apart"):
            simulation.measure()
        simulation.minimize(max_steps=300)
        assert openmm_state(system, simulation.positions())[0] < openmm_state(*mixture())[0]


def test_a_blow_up_names_the_step_and_the_atom_and_a_checkpoint_ends_it(tmp_path):
    system = gas([1, 1], [1, 1])
    with nbocl.Simulation(moving(system, [[0, 0, 0], [0.01, 0, 0]], np.zeros((2, 3)))) as simulation:
        simulation.save(tmp_path / "start.chk")
        for _ in range(2):
            with pytest.raises(BlowUpError, match=r"step 1: atom 1 .* atom 0 is only 0.01 nm .* minimise"):
                simulation.step(50)
        simulation.restore(tmp_path / "start.chk")
        simulation.minimize(max_steps=100)
        simulation.step(50)
        assert simulation.steps == 50
