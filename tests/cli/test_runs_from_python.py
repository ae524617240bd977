"""Simulation.run, Replicas.run and nbocl.run: the command's files, and what only Python can add."""

import errno
import logging
import os
import signal
from dataclasses import replace
from pathlib import Path

import mdtraj
import numpy as np
import pytest
from runs import FILES, OFTEN, WATER, assert_fails, assert_same_run, contents, log
from samples import few_waters, write_pdb

import nbocl
from nbocl.io.trajectories.writer import TrajectoryWriter

INTERVALS = {"output_interval": 10, "log_interval": 4}
TETHER = nbocl.Term("tether", "k * distance(p1, p2)^2", [[0, 3]], parameters={"k": 5.0})


@pytest.fixture(autouse=True)
def water(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pdb(tmp_path / "water.pdb", few_waters(40))


def load():
    system = nbocl.load("water.pdb", forcefield=["amber14/tip3p.xml"])
    return replace(system, settings=replace(system.settings, coulomb="reaction-field"))


def simulate(system=None, **conditions):
    return nbocl.Simulation(system or load(), **{"temperature": 300, "seed": 7} | conditions)


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("suffix", [".xtc", ".trr", ".dcd", ".nc"])
def test_python_and_the_command_write_the_same_bytes(command, suffix):
    for folder in ("command", "method", "function"):
        os.mkdir(folder)
    assert command(*WATER, *OFTEN, "--pressure", 1, "--steps", 50, "-o", f"command/md{suffix}").status == 0
    with simulate(pressure=1) as simulation:
        assert simulation.run(50, output=f"method/md{suffix}", **INTERVALS)
    options = {"forcefield": FILES[2], "coulomb": "reaction-field", "seed": 7, "pressure": 1} | INTERVALS
    assert nbocl.run("water.pdb", time=0.1, output=f"function/md{suffix}", **options)
    assert set(files_in("command")) == {"md" + each for each in (suffix, ".csv", ".pdb", ".chk")}
    for name, written in files_in("command").items():
        assert files_in("method")[name] == written, name
        assert files_in("function")[name] == written, name


@pytest.mark.parametrize("other_error", [False, True])
def test_a_frame_that_cannot_be_written_is_reported_and_no_checkpoint_counts_it(
    monkeypatch, caplog, other_error
):
    def add_until_full(writer, frame):
        if frame.step == 30:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        add(writer, frame)

    def step_or_fail(simulation, steps=1):
        if other_error and simulation.steps == 30:
            raise KeyError
        step(simulation, steps)

    add, step = TrajectoryWriter.add, nbocl.Simulation.step
    monkeypatch.setattr(TrajectoryWriter, "add", add_until_full)
    monkeypatch.setattr(nbocl.Simulation, "step", step_or_fail)
    with simulate() as simulation, pytest.raises(KeyError if other_error else OSError):
        simulation.run(1000, output="md.xtc", output_interval=10, log_interval=1000, checkpoint_interval=20)
    assert np.load("md.chk")["step"] == 20
    assert bool(other_error) == ("not written either: [Errno 28]" in caplog.text)


def test_each_resumes_the_others_files(command):
    options = [*WATER, *OFTEN, "--pressure", 1, "--minimize"]
    command(*options, "--steps", 90, "-o", "whole.xtc")
    with simulate(pressure=1) as simulation:
        simulation.run(23, output="md.xtc", minimize=True, resume=True, **INTERVALS)
    assert command("run", *FILES, "--steps", 57, "-o", "md.xtc", "--resume").status == 0
    with simulate(pressure=1, seed=None) as simulation:
        simulation.run(90, output="md.xtc", resume=True)
        assert (simulation.steps, simulation.seed) == (90, 7)
    assert_same_run("md.xtc", "whole.xtc")


def test_replicas_write_the_commands_files_and_each_resumes_the_others(command):
    command(*WATER, *OFTEN, "--replicas", 2, "--steps", 60, "-o", "whole.xtc")
    for steps in (15, 60):
        with nbocl.Replicas(load(), [{}] * 2, temperature=300, seed=7) as replicas:
            replicas.run(steps, output="md.xtc", resume=True, **INTERVALS)
        assert command("run", *FILES, "--steps", max(steps, 33), "-o", "md.xtc", "--resume").status == 0
    for name in ("_0.xtc", "_1.xtc", "_0.csv", "_1.csv"):
        assert Path("md" + name).read_bytes() == Path("whole" + name).read_bytes()


def test_the_command_resumes_replicas_of_different_states_with_those_states(command):
    def run(steps, name):
        states = [{"temperature": 280}, {"temperature": 350}]
        with nbocl.Replicas(load(), states, seed=7) as replicas:
            replicas.run(steps, output=name, **INTERVALS)

    run(40, "whole.xtc")
    run(13, "md.xtc")
    assert command("run", *FILES, "--steps", 40, "-o", "md.xtc", "--resume").status == 0
    assert Path("md_1.xtc").read_bytes() == Path("whole_1.xtc").read_bytes()


def test_a_reporter_is_called_at_its_interval_and_changes_no_bit():
    calls = []
    with simulate() as simulation:
        simulation.step(50)
        expected = simulation.positions()
    with simulate() as simulation:
        simulation.run(50, reporters=[(lambda each, n=n: calls.append((each.steps, n)), n) for n in (15, 20)])
        np.testing.assert_array_equal(simulation.positions(), expected)
    assert calls == [(15, 15), (20, 20), (30, 15), (40, 20), (45, 15)]
    assert list(contents()) == [Path("water.pdb")]


def test_what_a_reporter_has_set_is_resumed():
    def heat(simulation):
        simulation.temperature += 10
        simulation.parameters["k"] *= 2

    for name, stops in (("whole.xtc", [50]), ("md.xtc", [20, 35, 50])):
        for steps in stops:
            with simulate(load().with_terms(TETHER)) as simulation:
                simulation.run(steps, output=name, resume=True, reporters=[(heat, 10)], **INTERVALS)
                now = simulation.temperature, simulation.parameters["k"]
        assert now == (350, 5 * 2**5)
    assert_same_run("md.xtc", "whole.xtc")
    assert log("md.csv")[0]["tether"] > 0


def test_stages_of_one_simulation_count_their_own_steps_and_resume():
    def stages(name, steps):
        with simulate() as simulation:
            simulation.run(13, output=f"{name}_nvt.xtc", resume=True, **INTERVALS)
            simulation.pressure = 1
            simulation.run(steps, output=f"{name}.xtc", resume=True, **INTERVALS)
            return simulation.steps

    assert [stages("whole", 40), stages("md", 22), stages("md", 40)] == [53, 35, 53]
    assert_same_run("md.xtc", "whole.xtc")
    assert [row["step"] for row in log("md.csv")] == list(range(13, 54, 4))
    np.testing.assert_allclose(mdtraj.load("md.xtc", top="md.pdb").time, 0.002 * np.arange(13, 54, 10))


def test_a_thermostat_that_the_run_has_turned_on_is_resumed_to_the_bit():
    for name, stops in (("whole.xtc", [60]), ("md.xtc", [15, 60])):
        for steps in stops:
            with simulate(temperature=None) as simulation:
                simulation.run(steps, output=name, resume=True, temperature=300, **INTERVALS)
    assert_same_run("md.xtc", "whole.xtc")


def script(steps=20, first=10, shift=0, stretch=1, k=9, **conditions):
    """Run two stages, as a program does that is started again after its user has edited it."""
    system = load().with_terms(TETHER)
    if shift or stretch != 1:
        system = replace(system, positions=system.positions + shift, box=system.box * stretch)
    with simulate(system, **conditions) as simulation:
        simulation.parameters["k"] = k
        simulation.step(first)
        simulation.run(steps, output="md.xtc", resume=True, reporters=[(lambda _: None, 5)])


@pytest.mark.parametrize(
    ("before", "edit", "words"),
    [
        ({}, {"shift": 0.1}, "did not begin from this system's positions"),
        ({"shift": 0.1}, {"shift": 0}, "did not begin from this system's positions"),
        ({}, {"stretch": 1.01}, "did not begin from this system's positions"),
        ({}, {"first": 30}, "began at step 10, but the simulation is at step 30"),
        ({}, {"temperature": 350}, "`temperature` is 350"),
        ({}, {"pressure": 1}, "`pressure` is 1"),
        ({}, {"k": 99}, "k=99"),
        ({}, {"k": 5}, "k=5"),
    ],
)
def test_an_edited_program_does_not_go_on_with_its_old_run(before, edit, words):
    script(**before)
    script(25, **before)
    written = contents()
    with pytest.raises(nbocl.Error, match=words):
        script(40, **before | edit)
    assert contents() == written


def test_a_run_goes_on_from_other_positions_with_a_note_or_after_restore(caplog):
    with simulate() as simulation:
        simulation.run(10, output="md.xtc")
        simulation.run(15, output="md.xtc", resume=True)
    assert not caplog.text
    with simulate() as simulation:
        simulation.minimize(max_steps=20)
        simulation.run(20, output="md.xtc", resume=True)
    assert "began from other positions" in caplog.text
    with simulate(replace(load(), positions=load().positions + 0.1)) as simulation:
        simulation.restore("md.chk")
        assert simulation.run(30, output="md.xtc", resume=True) and simulation.steps == 30


def test_the_log_says_which_state_a_replica_has_as_a_reporter_exchanges_them():
    def run(steps, hottest=300.1):
        def exchange(replicas):
            assignments.append(replicas.assignment[0])
            replicas.exchange()

        with nbocl.Replicas(load(), [{"temperature": 300}, {"temperature": hottest}], seed=7) as replicas:
            replicas.run(steps, output="md.xtc", resume=True, reporters=[(exchange, 4)], **INTERVALS)

    assignments = [0]
    run(12), run(24)
    assert [row["state"] for row in log("md_0.csv")] == assignments and 1 in assignments
    with pytest.raises(nbocl.Error, match="`states`"):
        run(36, hottest=400)


def test_a_pair_of_values_is_the_commands_ramp(command):
    command(*WATER, *OFTEN, "--temperature", "100:300", "--steps", 60, "-o", "whole.xtc")
    with simulate(temperature=100) as simulation:
        simulation.run(60, output="md.xtc", temperature=(100, 300), **INTERVALS)
        assert simulation.temperature == 300
    assert_same_run("md.xtc", "whole.xtc")


def test_indices_select_the_atoms_of_the_trajectory():
    with simulate() as simulation:
        simulation.run(10, output="md.trr", output_selection=[3, 4, 5], final="end.gro", **INTERVALS)
        expected = simulation.positions(wrap=True)
    np.testing.assert_allclose(mdtraj.load("md.trr", top="md.pdb").xyz[-1], expected[3:6], atol=1e-6)
    np.testing.assert_allclose(mdtraj.load("end.gro").xyz[0], expected, atol=6e-4)


def test_a_run_that_is_out_of_time_returns_false():
    with simulate() as simulation:
        assert not simulation.run(10**9, output="md.xtc", max_hours=1e-9)
        assert simulation.run(5, output="md.xtc", resume=True) and simulation.steps == 5


@pytest.mark.parametrize("steps", [100, 12])
def test_a_signal_reaches_the_program_once_the_checkpoint_is_written(heeds_ctrl_c, steps):
    interrupt = (lambda _: signal.raise_signal(signal.SIGINT), 12)
    with simulate() as simulation, pytest.raises(KeyboardInterrupt):
        simulation.run(steps, output="md.xtc", reporters=[interrupt])
    with simulate() as simulation:
        simulation.restore("md.chk")
        assert simulation.steps == 12


def test_the_command_resumes_a_program_that_restrained_the_same_selection(command):
    system, text = load(), "name O and resid 0 to 3"
    assert nbocl.select_atoms(system, text).tolist() == [0, 3, 6, 9]
    command(*WATER, *OFTEN, "--restrain", text, "--steps", 30, "-o", "whole.xtc")
    with simulate(system.with_restraints(nbocl.select_atoms(system, text))) as simulation:
        simulation.run(13, output="md.xtc", **INTERVALS)
    assert command(*WATER, "--restrain", text, "--steps", 30, "-o", "md.xtc", "--resume").status == 0
    assert Path("md.xtc").read_bytes() == Path("whole.xtc").read_bytes()


def test_the_command_does_not_go_on_without_a_programs_forces(command):
    with simulate(load().with_terms(TETHER)) as simulation:
        simulation.run(10, output="term.xtc")
    with simulate(callbacks=[(lambda positions, box: (0.0, np.zeros((1, 3))), [0])]) as simulation:
        simulation.run(10, output="callback.xtc")
    before = contents()
    for name, words in (("term.xtc", "tether"), ("callback.xtc", "1 callback")):
        assert_fails(command("run", *FILES, "--steps", 20, "-o", name, "--resume"), words)
    assert contents() == before


def test_a_program_does_not_go_on_with_another_term_than_the_run_had(command):
    command(*WATER, "--steps", 10, "-o", "md.xtc")
    with simulate(load().with_terms(TETHER)) as simulation, pytest.raises(nbocl.Error, match="tether"):
        simulation.run(20, output="md.xtc", resume=True)


def test_the_logger_gets_what_the_command_prints(caplog, capfd):
    with simulate() as simulation:
        simulation.run(5, output="quiet.xtc")
        assert capfd.readouterr() == ("", "")
        with caplog.at_level(logging.INFO, "nbocl"):
            simulation.run(5, output="md.xtc")
    assert "Reached step 10" in caplog.text and "Wrote 6 frames to md.xtc" in caplog.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "give `steps` or `time`"),
        ({"steps": 5, "time": 1}, "keep one"),
        ({"steps": 2.5}, "`steps` is 2.5"),
        ({"time": "1ns"}, "`time`"),
        ({"steps": 5, "output": "old.xtc"}, "old.chk exists.*`resume`.*`force`"),
        ({"steps": 9, "output": "old.xtc", "resume": True, "log_interval": 3}, "`log_interval` is 3"),
        ({"steps": 5, "velocities": np.zeros((3, 3))}, "True or False"),
        ({"steps": 5, "output": 3}, "name of a file"),
        ({"steps": 5, "resume": True}, "`resume` has no effect without `output`"),
        ({"steps": 5, "reporters": [print]}, "pairs of a function and an interval"),
        ({"steps": 5, "reporters": [(print, 0)]}, "interval"),
        ({"steps": 5, "output": "md.xtc", "parameter": {"k": 1}}, "'k'"),
        ({"steps": 5, "output": "md.xtc", "output_selection": [10**6]}, "1000000"),
        ({"steps": 5, "output": "md.xtc", "final": "water.pdb", "force": True}, "water.pdb"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(options, words):
    with simulate() as simulation:
        simulation.run(2, output="old.xtc")
    before = contents()
    with simulate() as simulation:
        with pytest.raises(nbocl.Error, match=words):
            simulation.run(**options)
        assert simulation.steps == 0 and contents() == before


def test_a_reporter_may_not_take_steps():
    with simulate() as simulation, pytest.raises(nbocl.Error, match="has changed the step"):
        simulation.run(10, reporters=[(lambda each: each.step(), 5)])


def test_an_unknown_option_gets_the_nearest_name():
    with pytest.raises(nbocl.Error, match="'presure'; did you mean 'pressure'"):
        nbocl.run(load(), steps=5, presure=1)


def test_rerun_returns_the_commands_table_and_writes_its_bytes(command):
    command(*WATER, "--steps", 20, "--output-interval", 4, "--log-interval", 4, "-o", "md.trr")
    flags = ["--coulomb", "reaction-field", "--bonded", "--virial"]
    rows = command("rerun", *FILES, "-t", "md.trr", *flags).rows
    command("rerun", *FILES, "-t", "md.trr", *flags, "-o", "command.csv")
    table = nbocl.rerun(load(), "md.trr", bonded=True, virial=True, output="python.csv")
    assert Path("python.csv").read_bytes() == Path("command.csv").read_bytes()
    assert list(table) == list(rows[0]) and table["frame"].tolist() == list(range(6))
    assert table["total"] == pytest.approx([row["potential"] for row in log("md.csv")], rel=1e-4, abs=0.01)


def test_rerun_scores_a_programs_own_terms():
    system = load()
    table = nbocl.rerun(system.with_terms(TETHER), bonded=True)
    (apart,) = nbocl.model.nearest_image(system.positions[[0]] - system.positions[3], system.box)
    assert table["tether"] == pytest.approx([5 * apart @ apart], rel=1e-5)
