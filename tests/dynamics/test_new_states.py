"""Drawing velocities, giving replicas their own states, and saving a state under another format's name."""

import numpy as np
import pytest
from models import bits, gas

import nbocl
from nbocl.dynamics import run
from nbocl.dynamics.md_loop import MdLoop

POSITIONS = np.random.default_rng(0).uniform(0, 4, (30, 3))


def atoms():
    source = gas([40] * len(POSITIONS), edge=4)
    source.addConstraint(0, 1, 0.2)
    return nbocl.from_openmm(source, np.vstack([POSITIONS[1] + [0.2, 0, 0], POSITIONS[1:]]))


def shots(path, count, **options):
    """Return the first velocities of some shots from a checkpoint, and those that the thermostat leaves."""
    found = []
    with nbocl.Simulation(atoms(), temperature=300, friction=1e4, **options) as simulation:
        for _ in range(count):
            simulation.restore(path)
            simulation.draw_velocities(300)
            found.append(simulation.velocities()[2:].ravel())
            simulation.step(5)
            found.append(simulation.velocities()[2:].ravel())
    return np.array(found)


def test_every_shot_has_its_own_velocities_and_random_forces_and_a_seed_repeats_them(tmp_path):
    with nbocl.Simulation(atoms(), temperature=300, friction=1e4, seed=1) as simulation:
        first = simulation.velocities()[2:].ravel()
        simulation.save(path := tmp_path / "start.chk")
    seeded = shots(path, 3, seed=1)
    np.testing.assert_array_equal(shots(path, 3, seed=1), seeded)
    correlations = np.corrcoef(np.vstack([first, seeded, shots(path, 1), shots(path, 1)]))
    assert np.abs(np.triu(correlations, 1)).max() < 5.5 / np.sqrt(len(first))


def test_a_checkpoint_between_two_draws_changes_no_bit(tmp_path):
    with (
        nbocl.Simulation(atoms(), temperature=300, seed=1) as whole,
        nbocl.Simulation(atoms(), temperature=300, seed=1) as restored,
    ):
        whole.draw_velocities(300)
        whole.save(tmp_path / "run.chk")
        restored.restore(tmp_path / "run.chk")
        for each in (whole, restored):
            each.step(3), each.draw_velocities(300), each.step(3)
        assert bits(restored) == bits(whole)


def test_giving_each_replica_its_own_state_loads_the_device_once(monkeypatch):
    system, loads = atoms(), []
    with nbocl.Replicas(system, [{}] * 6, temperature=300, seed=1) as replicas:
        monkeypatch.setattr(run, "MdLoop", lambda *given, **named: loads.append(1) or MdLoop(*given, **named))
        for number, replica in enumerate(replicas):
            replica.set_state(replica.positions() + number)
            replica.draw_velocities(0)
        replicas.step(0)
        assert len(loads) == 1
        for number, replica in enumerate(replicas):
            np.testing.assert_allclose(replica.positions(), system.positions + number, atol=1e-6)
            assert not replica.velocities().any()


def test_a_state_that_cannot_be_constrained_is_refused_at_once_and_the_others_are_kept():
    system = atoms()
    broken = system.positions.copy()
    broken[0] = broken[1]
    with nbocl.Replicas(system, [{}] * 3, temperature=300, seed=1) as replicas:
        replicas[0].set_state(system.positions + 1)
        with pytest.raises(nbocl.Error, match=r"replica 1: .*constraint"):
            replicas[1].set_state(broken)
        np.testing.assert_allclose(
            [each.positions() - system.positions for each in replicas][:2],
            [1 + 0 * broken, 0 * broken],
            atol=1e-6,
        )


def test_a_name_of_another_format_gets_that_format_or_is_refused(tmp_path):
    with nbocl.Simulation(atoms(), temperature=300) as one, nbocl.Replicas(atoms(), [{}]) as several:
        one.save(tmp_path / "end.gro")
        rows = (tmp_path / "end.gro").read_text().splitlines()[2:-1]
        written = [[float(row[start : start + 8]) for start in (20, 28, 36)] for row in rows]
        np.testing.assert_allclose(written, one.positions(wrap=True), atol=6e-4)
        for simulation, name in ((one, "end.xtc"), (one, "end.pdb.gz"), (several, "end.pdb")):
            with pytest.raises(nbocl.Error, match=f"{name} is the name of another format"):
                simulation.save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["end.gro"]
