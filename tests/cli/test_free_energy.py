"""nbocl free-energy, against closed forms."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from gas import EDGE, EPSILON, GAS, GAS_ATOMS, LENGTH, SIGMA, STIFFNESS, write_gas
from launcher import mpiexec
from runs import assert_fails, contents, log, start_and_wait
from scipy.integrate import quad

import nbocl
from nbocl.io.checkpoint import read_checkpoint
from nbocl.model import BOLTZMANN

KT = BOLTZMANN * 300
BOTH = ["free-energy", *GAS, "--seed", 3, "--sample-interval", 20]
SOLVATION = [*BOTH, "--decouple", "resname MOL", "--windows", 4]
UMBRELLAS = [*BOTH, "--umbrella", "name A", "name B", "0.3:0.8:6"]


@pytest.fixture(autouse=True)
def gas(tmp_path):
    write_gas(tmp_path)


def result(name):
    return json.loads(Path(name).read_text())


def assert_same_result(first, second):
    for suffix in (".json", ".csv"):
        assert Path(first + suffix).read_text() == Path(second + suffix).read_text()
    one, other = (read_checkpoint(Path(name + ".chk"))[1] for name in (first, second))
    assert {name: one[name].tobytes() for name in one} == {name: other[name].tobytes() for name in other}


def test_solvation_in_an_ideal_gas_has_the_closed_form(command, pymbar):
    def lj(r):
        return 4 * EPSILON * ((SIGMA / r) ** 12 - (SIGMA / r) ** 6)

    excluded, _ = quad(lambda r: -4 * np.pi * r**2 * np.expm1(-(lj(r) - lj(1)) / KT), 1e-3, 1, points=[SIGMA])
    exact = -GAS_ATOMS * KT * np.log1p(-excluded / EDGE**3)
    outcome = command(*SOLVATION, "--steps", 30000, "-o", "out.json", "--plot", "out.png")
    assert outcome.status == 0 and "warning" not in outcome.err
    found = result("out.json")
    assert found["error"] < 0.15 * exact
    assert found["delta_g"] == pytest.approx(exact, abs=3 * found["error"])
    assert f"Solvation free energy: {found['delta_g']:.2f} ± {found['error']:.2f} kJ/mol" in outcome.out
    assert found["round_trips"] > 10 and Path("out.png").read_bytes().startswith(b"\x89PNG")

    stored = np.load("out.npz")
    again = pymbar.MBAR(stored["u_kn"], stored["N_k"]).compute_free_energy_differences()
    assert stored["kT"] * again["Delta_f"][-1, 0] == pytest.approx(found["delta_g"], abs=1e-6)
    assert stored["kT"] * again["dDelta_f"][-1, 0] <= found["error"] * 1.001


def test_the_potential_of_mean_force_of_a_harmonic_bond_is_its_energy(command):
    outcome = command(*UMBRELLAS, "--steps", 20000, "-o", "out.json", "--plot", "out.svg")
    assert outcome.status == 0 and "warning" not in outcome.err
    profile = {name: np.array(result("out.json")["profile"][name]) for name in ("distance", "pmf", "error")}
    np.testing.assert_allclose(profile["distance"], np.linspace(0.3, 0.8, 11))
    within = profile["distance"][:, None] + np.linspace(-0.025, 0.025, 201)
    factors = np.exp(-STIFFNESS / 2 * (within - LENGTH) ** 2 / KT)
    exact = -KT * np.log(np.average(factors, axis=1, weights=within**2))
    exact -= exact[profile["pmf"].argmin()]
    assert exact.max() > 12 and profile["error"].max() < 0.4
    assert np.all(np.abs(profile["pmf"] - exact) <= 3.5 * profile["error"])


def test_poor_overlap_and_few_samples_are_warnings_that_say_what_to_change(command):
    outcome = command(*UMBRELLAS, "--umbrella-k", 20000, "--dt", 0.002, "--steps", 400, "-o", "out.json")
    assert outcome.status == 0
    for words in ("overlap by only", "a lower --umbrella-k", "--resume --steps 1600"):
        assert words in outcome.err and words in " ".join(result("out.json")["warnings"])
    outcome = command(*UMBRELLAS, "--umbrella-k", 1, "--steps", 400, "-o", "weak.json")
    assert "no sample lies at" in outcome.err and result("weak.json")["profile"]["pmf"][-1] is None


def test_a_killed_run_resumes_to_the_same_bits_and_can_be_extended(command):
    arguments = [*SOLVATION, "--pressure", 150, "--checkpoint-interval", 130, "--resume"]
    assert command(*arguments, "--steps", 4000, "-o", "whole.json").status == 0
    size = Path("whole.csv").stat().st_size
    for share, number in ((0.2, signal.SIGKILL), (0.4, signal.SIGTERM)):
        process = start_and_wait([*arguments, "--steps", 3500, "-o", "run.json"], share * size)
        process.send_signal(number)
        process.communicate()
        assert (
            process.returncode == (-9 if number == signal.SIGKILL else 143) and not Path("run.json").exists()
        )
    assert command("free-energy", "gas.top", "gas.gro", "--resume", "-o", "run.json").status == 0
    assert result("run.json")["steps"] == 3500
    assert command(*arguments, "--steps", 4000, "-o", "run.json").status == 0
    assert_same_result("whole", "run")


def test_two_ranks_give_the_samples_of_one_and_resume(command):
    arguments = [*SOLVATION, "--resume", "--steps"]
    assert command(*arguments, 400, "-o", "one.json").status == 0
    for steps in (200, 400):
        process = mpiexec(2, "-m", "nbocl", *arguments, steps, "-o", "two.json")
        assert process.returncode == 0, process.stderr
        assert process.stdout.count("Solvation free energy") == 1 and "2 ranks" in process.stdout
    for one, two in zip(log("one.csv"), log("two.csv"), strict=True):
        assert two == pytest.approx(one, rel=0.02, abs=0.02)  # rounding grows in the collisions
    process = mpiexec(2, "-m", "nbocl", *SOLVATION, "-o", "two.json")
    assert process.returncode == 1 and process.stderr.count("two.chk exists") == 1


def blowing_up(monkeypatch, at_steps):
    """Throw an atom of replica 2 out of range whenever the run reaches the next of these steps."""

    def step(replicas, steps):
        if at_steps and replicas.steps <= at_steps[0] < replicas.steps + steps:
            at_steps.pop(0)
            replicas[2].set_state(velocities=replicas[2].velocities() + 100 * np.eye(GAS_ATOMS + 3, 3))
        take_steps(replicas, steps)

    take_steps = nbocl.Replicas.step
    monkeypatch.setattr(nbocl.Replicas, "step", step)


def test_a_window_that_blows_up_is_repeated_and_counted(command, monkeypatch):
    command(*SOLVATION, "--steps", 2400, "-o", "calm.json")
    blowing_up(monkeypatch, [1110, 1050, 1070, 2200])
    outcome = command(*SOLVATION, "--steps", 2400, "-o", "out.json")
    found, rows, calm = result("out.json"), log("out.csv"), log("calm.csv")
    assert outcome.status == 0 and "blew up 4 times" in outcome.err
    assert found["repeats"] == sum(found["windows"]["repeats"]) == 4 and result("calm.json")["repeats"] == 0
    assert [(row["time"], row["window"]) for row in rows] == [(row["time"], row["window"]) for row in calm]
    assert max(abs(row["energy"]) for row in rows) < 100


def test_a_run_that_keeps_blowing_up_goes_on_with_a_shorter_step(command, monkeypatch):
    blowing_up(monkeypatch, [110] * 12)
    run = [*SOLVATION, "--steps", 400, "--checkpoint-interval", 20, "--resume", "-o", "out.json"]
    assert_fails(command(*run), "replica 2", "--resume --dt 0.01")
    assert_fails(command(*run, "--dt", 0.03), "--dt is 0.03")
    assert command(*run, "--dt", 0.01).status == 0
    assert result("out.json")["dt"] == 0.01 and result("out.json")["samples"]["drawn"] == 20


def test_a_profile_ends_where_the_barostat_has_shrunk_the_box_to(command):
    Path("quick.mdp").write_text(
        "integrator = sd\ntc-grps = System\ntau-t = 1\nref-t = 300\npcoupl = C-rescale\nref-p = 240\n"
        "compressibility = 2e-3\ntau-p = 1\nrcoulomb = 0.6\nrvdw = 0.6"
    )
    umbrellas = ["--umbrella", "name A", "name B", "0.5:1.08:8", "quick.mdp", "--steps", 3000]
    outcome = command(*BOTH, *umbrellas, "-o", "out.json")
    last, edge = result("out.json")["profile"]["distance"][-1], (43 * KT / (240 * 0.0602)) ** (1 / 3)
    assert 0.75 * edge / 2 < last < edge / 2 and "the profile ends before" in outcome.err


def test_a_b_state_is_refused_until_it_is_read(command):
    topology = Path("gas.top").read_text()
    Path("gas.top").write_text(topology.replace(f"{STIFFNESS}", f"0 {LENGTH} 4184"))
    assert_fails(command(*SOLVATION, "-o", "out.json"), "gas.top, line 16", "B state")


def test_a_run_of_version_1_goes_on(command):
    for path in Path(__file__).with_name("stored").glob("free-energy-1.*"):
        shutil.copy(path, path.name)
    before = Path("free-energy-1.csv").read_text()
    outcome = command(
        "free-energy", "gas.top", "gas.gro", "--resume", "--steps", 400, "-o", "free-energy-1.json"
    )
    assert outcome.status == 0 and "Resuming at step 200" in outcome.out
    assert Path("free-energy-1.csv").read_text().startswith(before)
    assert result("free-energy-1.json")["samples"]["drawn"] == 20


def test_bad_input_is_named_and_nothing_is_written(command):
    assert command(*SOLVATION, "--steps", 200, "-o", "done.json").status == 0
    before, umbrella = contents(), [*BOTH, "--umbrella", "name A"]
    for arguments, *words in (
        (BOTH, "either --decouple"),
        ([*UMBRELLAS, "--decouple", "all"], "either --decouple"),
        ([*BOTH, "--decouple", "resname XYZ"], "--decouple", "XYZ"),
        ([*BOTH, "--decouple", "name A"], "molecule"),
        ([*umbrella, "name A", "0.3:0.8:6"], "the same atoms"),
        ([*umbrella, "name B", "3:8:6"], "reaches 8 nm", "1.100 nm"),
        ([*umbrella, "name B", "0.3:0.8:1"], "1 windows"),
        ([*umbrella, "name B", "0:1e-200:3"], "0:1e-200:3", "0.0001"),
        ([*SOLVATION, "--restrain", "all", "--parameter", "restraint_k=-5"], "restraint_k is -5"),
        ([*UMBRELLAS, "--umbrella-k", -1], "--umbrella-k is -1"),
        ([*SOLVATION, "--steps", 100], "at least 200 steps"),
        ([*SOLVATION, "--temperature", "300:350"], "one temperature"),
        ([*SOLVATION, "--parameter", "lj_off=1"], "sets lj_off"),
    ):
        assert_fails(command(*arguments, "-o", "out.json"), *words)
    assert_fails(command(*SOLVATION, "-o", "out.csv"), ".json")
    assert_fails(command(*SOLVATION, "-o", "done.json"), "done.chk exists")
    assert_fails(command(*SOLVATION, "--windows", 9, "--resume", "-o", "done.json"), "--windows is 9")
    assert_fails(command("run", *GAS, "--resume", "-o", "done.xtc"), "not written by nbocl run")
    assert contents() == before
