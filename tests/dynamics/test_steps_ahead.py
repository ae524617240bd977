"""Steps that wait at the gate until they are asked for. A CPU runs them in a GPU's place."""

import pytest
from models import bits, water

import nbocl
from nbocl.dynamics import md_loop
from nbocl.dynamics.gate import Gate
from nbocl.model.errors import BlowUpError
from nbocl.opencl import choose_device, fusion, mailbox

pytestmark = pytest.mark.skipif(choose_device().kernels == "portable", reason="those are never fused")
CONDITIONS = {
    "constant energy": dict(seed=1),
    "couplings": dict(temperature=300, thermostat="v-rescale", pressure=2000, seed=1),
}


@pytest.fixture(autouse=True)
def held(monkeypatch, reaches_host_memory):
    """Launches wait from the second call on, however often they have waited in vain."""
    monkeypatch.setattr(fusion, "fuses", lambda *_: True)
    monkeypatch.setattr(md_loop, "HELD_SHARE", 1)
    monkeypatch.setattr(mailbox, "FIRST_CREDIT", 10**6)


@pytest.fixture
def releases(monkeypatch):
    steps, release = [], Gate.release
    monkeypatch.setattr(Gate, "release", lambda gate, step: (steps.append(step), release(gate, step)))
    return steps


@pytest.fixture
def waits(monkeypatch):
    """Whether each launch that could have been enqueued ahead was."""
    answers, holds_next = [], Gate.holds_next
    monkeypatch.setattr(Gate, "holds_next", lambda gate: answers.append(holds_next(gate)) or answers[-1])
    return answers


def loop(conditions, between):
    """Return all that a loop of 60 steps reads, with something done between its calls."""
    with nbocl.Simulation(water(), **conditions) as simulation:
        found = []
        for turn in range(30):
            simulation.step(2)
            found += [between(simulation, turn), simulation.measure() if turn < 20 else None]
        return found, bits(simulation)


def with_nothing_ahead(monkeypatch, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr(md_loop.LookAhead, "note_steps", lambda *_: None)
        return loop(*arguments)


def meddle(simulation, turn):
    if turn == 5:
        return simulation.positions().tobytes(), simulation.box.tobytes()
    if turn == 9:
        return simulation.forces().tobytes()
    if turn == 13:
        simulation.set_state(velocities=simulation.velocities() / 2)
    if turn in (18, 25):
        simulation.step(turn % 2 * 3)


@pytest.mark.parametrize("name", CONDITIONS)
def test_steps_that_have_waited_or_were_dismissed_change_no_bit(monkeypatch, patient, releases, name):
    expected = with_nothing_ahead(monkeypatch, CONDITIONS[name], meddle)
    assert not releases
    assert loop(CONDITIONS[name], meddle) == expected
    assert len(releases) > 12


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_launch_gives_up_by_itself_and_leaves_the_last_observation_alone(monkeypatch, waits, name):
    def dawdle(simulation, turn):
        if turn % 3:
            simulation._run.setup.queues.main.finish()

    assert loop(CONDITIONS[name], dawdle) == with_nothing_ahead(monkeypatch, CONDITIONS[name], dawdle)
    assert sum(waits) > 20


def test_a_slow_loop_soon_has_no_launch_waiting(monkeypatch, waits):
    monkeypatch.setattr(mailbox, "FIRST_CREDIT", 1)
    with nbocl.Simulation(water()) as simulation:
        for _ in range(20):
            simulation.step()
            simulation._run.setup.queues.main.finish()
    assert waits[0] and sum(waits) <= 2 and len(waits) >= 19


def test_replicas_wait_together(patient, releases):
    def run(calls):
        with nbocl.Replicas(water(), [{}, {"temperature": 400}], temperature=300, seed=1) as replicas:
            for steps in calls:
                replicas.step(steps)
            return [bits(replica) for replica in replicas]

    assert run([1] * 8) == run([8]) and releases == [2, 3, 4, 5, 6, 7]


def test_a_blow_up_in_steps_that_have_waited_is_named_at_its_step(patient, releases):
    def failure(steps):
        with nbocl.Simulation(water(), seed=1) as simulation:
            velocities = simulation.velocities()
            velocities[30:33, 0] = 40  # nm/ps, so that this water soon hits another
            simulation.set_state(velocities=velocities)
            with pytest.raises(BlowUpError) as raised:
                for _ in range(200):
                    simulation.step(steps)
            return str(raised.value), simulation.steps

    assert (found := failure(1)) == failure(200)
    assert releases[-1] == found[1] - 1
