"""nbocl run: its files, its refusals, and going on after it was stopped."""

import itertools
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import mdtraj
import numpy as np
import openmm
import pytest
from openmm import app
from runs import FILES, OFTEN, WATER, assert_fails, assert_same_run, contents, log, start_and_wait
from samples import AMBER14, CHAIN, DATA, bare_peptide, few_waters, gromacs_top, write_gro, write_pdb

import nbocl
from nbocl.io.checkpoint import read_checkpoint
from nbocl.workflows.run import workflow

LONG = [*WATER, *OFTEN, "--checkpoint-interval", 70, "--pressure", 1, "--steps", 1500]


@pytest.fixture(autouse=True)
def water(tmp_path):
    write_pdb(tmp_path / "water.pdb", few_waters(40))


def test_the_frames_and_the_log_are_the_librarys_and_rerun_gives_the_logs_energies(command):
    peptide = [DATA / "peptide.pdb", "--forcefield", AMBER14[0], "--forcefield", AMBER14[1]]
    conditions = {
        "dt": 0.004,
        "hydrogen_mass": 3,
        "temperature": 310,
        "friction": 2,
        "pressure": 5,
        "seed": 3,
    }
    flags = [word for name, value in conditions.items() for word in ("--" + name.replace("_", "-"), value)]
    intervals = ["--output-interval", 15, "--log-interval", 15]
    outcome = command("run", *peptide, *flags, *intervals, "--steps", 30, "-o", "run.nc", "--plot", "run.png")
    assert outcome.status == 0 and "ns/day" in outcome.out
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")

    with nbocl.Simulation(nbocl.load(peptide[0], forcefield=AMBER14), **conditions) as simulation:
        simulation.step(30)
        now, positions = simulation.measure(), simulation.positions(wrap=True)
    frames, rows = mdtraj.load("run.nc", top="run.pdb"), log("run.csv")
    np.testing.assert_allclose(frames.xyz[-1], positions, atol=1e-6)
    np.testing.assert_allclose(frames.time, [0, 0.06, 0.12], rtol=1e-6)
    for name in ("step", "time", "potential", "kinetic", "temperature", "pressure", "volume", "density"):
        assert rows[-1][name] == pytest.approx(getattr(now, name), rel=1e-11)
    bonds = [(first.index, second.index) for first, second in frames.topology.bonds]
    assert mdtraj.compute_distances(frames, bonds, periodic=False).max() < 0.2

    scored = command("rerun", *peptide, "-t", "run.nc", "--bonded").rows
    assert [float(row["total"]) for row in scored] == pytest.approx(
        [row["potential"] for row in rows], rel=2e-5
    )


@pytest.mark.parametrize("suffix", [".xtc", ".trr", ".dcd", ".nc"])
def test_resuming_cuts_back_to_the_checkpoint_and_takes_its_options(command, suffix):
    options = [*WATER, *OFTEN, "--pressure", 1, "--temperature", 280, "--box", 2.6]
    assert command(*options, "--steps", 80, "-o", "whole" + suffix).status == 0
    command(*options, "--steps", 33, "-o", "run" + suffix)
    earlier = Path("run.chk").read_bytes()
    command(*options, "--steps", 55, "-o", "run" + suffix, "--resume")
    Path("run.chk").write_bytes(earlier)
    for name in ("run" + suffix, "run.csv"):
        with open(name, "ab") as file:
            file.write(b"half a record")

    outcome = command("run", *FILES, "--steps", 80, "-o", "run" + suffix, "--resume")
    assert outcome.status == 0 and "Resuming at step 33" in outcome.out and "9 frames" in outcome.out
    assert_same_run("run" + suffix, "whole" + suffix)


def test_a_run_killed_at_random_moments_ends_with_the_same_bits(command):
    command(*LONG, "-o", "whole.xtc")
    shares = np.sort(np.random.default_rng(0).uniform(0.05, 0.8, 3))
    for share in (0, *shares):  # the first falls as the outputs are being opened
        with start_and_wait(
            [*LONG, "-o", "run.xtc", "--resume"], share * Path("whole.csv").stat().st_size
        ) as process:
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert command(*LONG, "-o", "run.xtc", "--resume").status == 0
    assert_same_run("run.xtc", "whole.xtc")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_leaves_a_checkpoint_of_the_step_at_which_it_came(command, number):
    endless = [*WATER, *OFTEN, "--checkpoint-interval", 10**9]
    with start_and_wait([*endless, "--steps", 10**9, "-o", "run.xtc"], 2000) as process:
        process.send_signal(number)
        message = process.stderr.read()
    step = int(read_checkpoint(Path("run.chk"))[1]["step"])
    assert process.returncode == 128 + number and f"{number.name} at step {step};" in message
    assert log("run.csv")[-1]["step"] == step // 4 * 4 > 0
    command(*endless, "--steps", step + 20, "-o", "run.xtc", "--resume")
    command(*endless, "--steps", step + 20, "-o", "whole.xtc")
    assert_same_run("run.xtc", "whole.xtc")


def test_a_run_that_is_out_of_time_says_so_by_its_status_and_goes_on_to_the_same_bits(command, monkeypatch):
    options, hours = [*WATER, *OFTEN, "--steps", 60], itertools.count()
    assert command(*options, "--max-hours", 1, "-o", "whole.xtc").status == 0
    monkeypatch.setattr("nbocl.workflows.run.request.monotonic", lambda: 0)
    monkeypatch.setattr("nbocl.workflows.run.signals.monotonic", lambda: 3600 * next(hours))
    outcome = command(*options, "--max-hours", 3.5, "-o", "run.xtc", "--resume")
    step = int(read_checkpoint(Path("run.chk"))[1]["step"])
    assert outcome.status == 75 and f"--max-hours at step {step};" in outcome.err and 0 < step < 60
    assert command(*options, "-o", "run.xtc", "--resume").status == 0
    assert_same_run("run.xtc", "whole.xtc")


def test_a_time_gives_the_steps_under_the_runs_own_time_step(command):
    Path("run.mdp").write_text(
        "integrator = sd\ndt = 0.001\nnsteps = -1\ntc-grps = System\ntau-t = 1\nref-t = 300"
    )
    options = [*WATER, *OFTEN, "-o", "run.xtc", "--resume"]
    for time, steps in (("0.02", 20), ("40 fs", 40), ("5.95e-5ns", 60)):
        assert command(*options, "run.mdp", "--time", time).status == 0
        assert (log("run.csv")[-1]["step"], log("run.csv")[-1]["time"]) == (steps, steps / 1000)
    assert_fails(command(*options, "run.mdp", "--time", "10fs"), "--time is 10 steps", "at step 60")
    assert command(*WATER, *OFTEN, "--time", "16fs", "-o", "plain.xtc").status == 0
    assert log("plain.csv")[-1]["step"] == 8


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--time", "1h"], "as in 100ns"),
        (["--time", "-1ns"], "as in 100ns"),
        (["--time", 1, "--steps", 5], "keep one"),
        (["--time", 1, "--dt", 0], "--dt above 0"),
        (["--steps", 5, "--max-hours", "nan"], "above 0"),
    ],
)
def test_a_bad_length_is_refused_before_anything_is_written(command, options, words):
    before = contents()
    assert_fails(command(*WATER, *options, "-o", "run.xtc"), words)
    assert contents() == before


def test_without_a_terminal_the_speed_and_the_time_left_are_printed_each_minute(command, monkeypatch):
    seconds, step = [0], nbocl.Simulation.step

    def slow_step(simulation, steps):
        seconds[0] += 10 * steps
        step(simulation, steps)

    monkeypatch.setattr(nbocl.Simulation, "step", slow_step)
    monkeypatch.setattr("nbocl.workflows.run.stepping.time", SimpleNamespace(perf_counter=lambda: seconds[0]))
    lines = command(*WATER, "--steps", 403, "-o", "run.xtc").out.splitlines()
    reports = [line for line in lines if line.startswith("Step ")]
    assert len(reports) == 402 // 6 and reports[0] == "Step 7 of 403, at 0.0 ns/day; 1 h 6 min left"


def test_a_second_run_of_the_same_files_is_refused_until_the_first_is_killed(command):
    endless = [*WATER, *OFTEN, "--checkpoint-interval", 50, "-o", "run.xtc"]
    with start_and_wait([*endless, "--steps", 10**9, "--resume"], 4000) as process:
        try:
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            before = contents()
            Path("link.csv").symlink_to("run.csv")
            before[Path("link.csv")] = before[Path("run.csv")]
            for other in (
                [*endless, "--steps", 10**9, "--resume"],
                [*endless, "--steps", 10**9, "--force"],
                [*endless, "--steps", 10, "--force", "-o", "run.dcd"],
                [*endless, "--steps", 10, "--force", "--replicas", 2],
                [*endless, "--steps", 10, "--force", "-o", "other.xtc", "--final", "run.pdb"],
                [*WATER, "--steps", 0, "--force", "--final", "run.pdb"],
                ["rerun", *FILES, "--force", "-o", "run.csv"],
                ["rerun", *FILES, "--force", "-o", "link.csv"],
                ["free-energy", *FILES, "--decouple", "resid 0", "--force", "-o", "run.json"],
                ["bench", "--force", "--trace", "run.chk"],
            ):
                assert_fails(command(*other), "another run is writing")
            assert contents() == before
        finally:
            process.kill()
    steps = int(log("run.csv")[-1]["step"]) + 20
    assert command(*endless, "--steps", steps, "--resume").status == 0
    command(*endless, "--steps", steps, "-o", "whole.xtc")
    assert_same_run("run.xtc", "whole.xtc")


def test_of_two_runs_that_start_together_only_the_first_writes(command, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.setattr(workflow, "make_first_state", prepare)
        assert_fails(command(*WATER, "--steps", 8, "-o", "run.xtc", "--resume"), "another run")
        prepare(*arguments)

    prepare = workflow.make_first_state
    monkeypatch.setattr(workflow, "make_first_state", overtaken)
    assert command(*WATER, "--steps", 4, "-o", "run.xtc", "--resume").status == 0
    assert log("run.csv")[-1]["step"] == 4 and not list(Path().glob(".*"))


def test_an_empty_file_does_not_keep_a_run_from_starting(command):
    Path("run.csv").touch()
    assert command(*WATER, "--steps", 4, "-o", "run.xtc", "--resume").status == 0


@pytest.mark.parametrize("name", ["run.xtc", "run.trr", "run.dcd", "run.nc", "run.csv"])
def test_an_output_that_was_overwritten_in_the_middle_is_refused(command, name):
    run = [*WATER, *OFTEN, "--resume", "-o", "run.xtc" if name == "run.csv" else name]
    command(*run, "--steps", 20)
    command(*run, "--steps", 40)
    content = bytearray(Path(name).read_bytes())
    content[len(content) // 3] ^= 1
    Path(name).write_bytes(content)
    before = contents()
    assert_fails(command(*run, "--steps", 60), f"{name} no longer holds")
    assert contents() == before


def test_a_resume_that_cannot_go_on_changes_nothing(command):
    outcome = command(*WATER, "--steps", 20, "-o", "run.xtc", "--resume")
    assert outcome.status == 0 and "starts afresh" in outcome.out
    before = contents()
    again = ["--steps", 40, "-o", "run.xtc"]
    for flags in (
        ["--dt", 0.001],
        ["--temperature", 310],
        ["--pressure", 1],
        ["--nve"],
        ["--minimize"],
        ["--seed", 8],
        ["--log-interval", 5],
        ["--cutoff", 1.0],
        ["--box", 3],
        ["--no-tail-correction"],
        ["--temperature", "300:310"],
        ["--thermostat", "v-rescale"],
        ["--barostat", "anisotropic"],
        ["--surface-tension", 10],
        ["--restrain", "name O"],
        ["--restraint-k", 10],
        ["--parameter", "k=1"],
        ["--output-selection", "name O"],
        ["--velocities"],
        ["--pressure-tensor"],
    ):
        assert_fails(
            command("run", *FILES, *again, "--resume", *flags), flags[0].removeprefix("--no-"), "run.chk"
        )
    other = ["water.pdb", "--forcefield", "amber14/spce.xml"]
    assert_fails(command("run", *other, *again, "--resume"), "another system or force field")
    assert_fails(command(*WATER, "--steps", 10, "-o", "run.xtc", "--resume"), "--steps is 10", "step 20")
    assert_fails(command(*WATER, "--steps", 40, "-o", "run.dcd", "--resume"), "run.dcd no longer holds")
    assert_fails(command(*WATER, *again), "run.chk exists", "--resume", "--force")
    assert contents() == before

    Path("run.csv").write_text("someone else's table\n" * 1000)
    assert_fails(command(*WATER, *again, "--resume"), "run.csv no longer holds")
    Path("run.chk").unlink()
    assert_fails(command(*WATER, *again, "--resume"), "run.xtc exists", "no checkpoint")
    assert Path("run.xtc").read_bytes() == before[Path("run.xtc")]
    assert command(*WATER, *again, "--force").status == 0 and log("run.csv")[-1]["step"] == 40


def test_a_run_redraws_its_own_picture_only(command):
    Path("other.svg").write_text("precious")
    command(*WATER, "--steps", 5, "-o", "run.xtc", "--plot", "run.svg")
    resume = [*WATER, "--steps", 10, "-o", "run.xtc", "--resume"]
    assert_fails(command(*resume, "--plot", "other.svg"), "other.svg exists")
    assert command(*resume, "--plot", "run.svg").status == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-o", "run.h5"], ["run.h5", ".xtc"]),
        (["-o", "water.xtc", "--force"], ["water.pdb is one of the inputs"]),
        (["-o", "missing/run.xtc"], ["no folder missing"]),
        (["-o", "run.xtc", "--plot", "run.txt"], ["run.txt", ".png"]),
        (["-o", "run.xtc", "--dt", 2], ["dt is 2", "0.002"]),
        (["-o", "run.xtc", "--nve", "--pressure", 1], ["--pressure", "--nve"]),
        (["-o", "run.xtc", "--nve", "--temperature", -1], ["temperature is -1"]),
        (["-o", "run.xtc", "--box", "none", "--pressure", 1], ["needs a periodic box"]),
        (["-o", "run.xtc", "--box", "none", "--pressure-tensor"], ["needs a periodic box"]),
        (["-o", "run.xtc", "--final", "end.txt"], ["end.txt", ".gro"]),
        (["-o", "run.xtc", "--final", "run.pdb"], ["run.pdb is given for two outputs"]),
        (["-o", "run.xtc", "--final", "water.pdb", "--force"], ["water.pdb is one of the inputs"]),
        (["-o", "run.xtc", "--velocities"], ["--velocities", ".trr or .nc"]),
        (["-o", "run.xtc", "--output-selection", "protein"], ["--output-selection", "HOH"]),
        (["-o", "run.xtc", "--restrain", "protein"], ["--restrain", "HOH"]),
        (["-o", "run.xtc", "--restraint-k", 10], ["--restraint-k", "without --restrain"]),
        (["-o", "run.xtc", "--reference", "water.pdb"], ["reference water.pdb has no effect"]),
        (["-o", "run.xtc", "--parameter", "k=1"], ["no parameter 'k'"]),
        (["-o", "run.xtc", "--parameter", "k=1", "--parameter", "k=2"], ["sets k twice"]),
        (["-o", "run.xtc", "--parameter", "k=1:nan"], ["finite"]),
        (["-o", "run.xtc", "--temperature", "300:0"], ["300:0", "above 0"]),
        (["-o", "run.xtc", "--temperature", "1:300", "--nve"], ["1:300", "--nve"]),
        (["-o", "run.xtc", "--temperature", "1:300", "--steps", 0], ["FROM:TO", "--steps"]),
        (["-o", "run.xtc", "--thermostat", "berendsen"], ["berendsen", "v-rescale"]),
        (["-o", "run.xtc", "--barostat", "semi-isotropic"], ["--barostat", "without --pressure"]),
        (["-o", "run.xtc", "--pressure", 1, "--surface-tension", 5], ["semi-isotropic"]),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(command, flags, words):
    before = contents()
    assert_fails(command(*WATER, "--steps", 10, *flags), *words)
    assert contents() == before


def test_the_files_velocities_are_used(command):
    Path("chain.top").write_text(gromacs_top())
    write_gro(Path("chain.gro"), CHAIN, velocities=np.tile([0.5, 0, 0], (5, 1)))
    outcome = command("run", "chain.top", "chain.gro", "--cutoff", "none", "--steps", 0, "-o", "run.xtc")
    assert "velocities in the files" in outcome.out
    assert [row["kinetic"] for row in log("run.csv")] == pytest.approx([0.5 * 64 * 0.5**2])


def test_a_blow_up_keeps_what_was_written(command):
    outcome = command(
        *WATER, "--dt", 0.012, "--steps", 1000, "--output-interval", 1, "--log-interval", 1, "-o", "run.dcd"
    )
    assert_fails(outcome, "step", "atom", "checkpoint is of step 0")
    steps = [row["step"] for row in log("run.csv")]
    assert 1 < len(steps) < 1000 and steps == list(range(len(steps)))
    assert len(mdtraj.load("run.dcd", top="run.pdb")) >= len(steps)


def test_a_clash_is_named_and_minimize_cures_it(command):
    model = few_waters(40)
    positions = np.array(model.positions._value)
    positions[3:6] = positions[:3] + 0.002
    model.positions = positions * openmm.unit.nanometer
    write_pdb("water.pdb", model)
    assert_fails(command(*WATER, "--steps", 20, "-o", "run.xtc"), "atoms 0 and 3", "minimise")
    assert command(*WATER, "--steps", 20, "-o", "run.xtc", "--minimize").status == 0
    assert log("run.csv")[0]["potential"] < 0
    assert log("run.csv")[0]["temperature"] == pytest.approx(300, rel=4 * (2 / 240) ** 0.5)


def test_an_unnamed_molecule_without_a_box_runs_at_constant_energy(command):
    model = bare_peptide()
    system = app.ForceField(*AMBER14).createSystem(model.topology, constraints=app.HBonds)
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    context.setPositions(model.positions)
    Path("system.xml").write_text(openmm.XmlSerializer.serialize(system))
    Path("state.xml").write_text(openmm.XmlSerializer.serialize(context.getState(getPositions=True)))
    arguments = ["run", "system.xml", "state.xml", "--nve", "--dt", 0.0005, "--seed", 1, "-o", "run.dcd"]
    assert command(*arguments, "--steps", 100, "--plot", "run.pdf").status == 0
    assert command(*arguments, "--steps", 200, "--resume").status == 0
    frames, rows = mdtraj.load("run.dcd", top="run.pdb"), log("run.csv")
    assert [atom.element.symbol for atom in frames.topology.atoms] == [
        atom.element.symbol for atom in model.topology.atoms()
    ]
    assert frames.unitcell_vectors is None and np.isnan(rows[-1]["pressure"])
    assert np.std([row["total"] for row in rows]) < 0.01 * np.std([row["kinetic"] for row in rows])
