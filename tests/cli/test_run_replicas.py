"""nbocl run --replicas."""

import shutil
import signal
import warnings
from pathlib import Path

import mdtraj
import numpy as np
import pytest
from gas import GAS, write_gas
from launcher import mpiexec
from runs import OFTEN, assert_fails, contents, log, start_and_wait

import nbocl

RUN = ["run", *GAS, *OFTEN, "--seed", 2, "--replicas", 3]
EVERYTHING = [*RUN, "--restrain", "name A", "--parameter", "restraint_k=50:10", "--temperature", "250:320"]
EVERYTHING += ["--pressure", 150, "--velocities", "--checkpoint-interval", 70, "--resume"]


@pytest.fixture(autouse=True)
def gas(tmp_path):
    write_gas(tmp_path)


def test_each_replica_has_its_own_files_and_the_next_stage_starts_where_each_ended(command):
    flags = "--steps", 100, "--pressure", 150
    outcome = command(*RUN, *flags, "--minimize", "-o", "a.trr", "--final", "end.gro", "--plot", "a.png")
    assert outcome.status == 0 and "Wrote 11 frames to a_0.trr ... a_2.trr" in outcome.out
    assert command(*RUN, "a.chk", *flags, "-o", "b.trr").status == 0
    ends = [log(f"a_{number}.csv")[-1] for number in range(3)]
    assert len({end["volume"] for end in ends}) == 3
    for number, end in enumerate(ends):
        frame = mdtraj.load(f"a_{number}.trr", top="a.pdb")[-1]
        assert frame.unitcell_volumes[0] == pytest.approx(end["volume"], rel=1e-5)
        final = nbocl.load("gas.top", f"end_{number}.gro")
        np.testing.assert_allclose(final.positions, frame.xyz[0], atol=6e-4)
        start = log(f"b_{number}.csv")[0]
        for name in ("potential", "kinetic", "volume"):
            assert start[name] == pytest.approx(end[name], rel=1e-4, abs=1e-3)

    before = contents()
    assert_fails(command("run", *GAS, "a.chk", *flags, "-o", "c.trr"), "holds 3 replicas", "--replicas 3")
    assert_fails(command(*RUN, "a.chk", *flags, "--restrain", "name A", "-o", "c.trr"), "--reference")
    assert_fails(command(*RUN, "--replicas", 2, "--resume", "-o", "a.trr"), "--replicas is 2")
    assert contents() == before


def test_replicas_that_start_from_one_state_draw_their_own_velocities(command):
    assert command("run", *GAS, "--steps", 10, "-o", "one.xtc").status == 0
    assert command(*RUN, "one.chk", "--steps", 10, "-o", "many.xtc").status == 0
    starts = [log(f"many_{number}.csv")[0] for number in range(3)]
    assert len({start["potential"] for start in starts}) == 1
    assert len({start["kinetic"] for start in starts}) == 3


def test_killed_replicas_resume_to_the_same_bits(command):
    arguments = [*EVERYTHING, "--steps", 1000]
    assert command(*arguments, "-o", "whole.trr").status == 0
    for share in (0.2, 0.5):
        size = share * Path("whole_1.csv").stat().st_size
        process = start_and_wait([*arguments, "-o", "run.trr"], size, "run_1.csv")
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert command("run", "gas.top", "gas.gro", "--resume", "-o", "run.trr").status == 0
    for name in (f"_{number}.{kind}" for number in range(3) for kind in ("trr", "csv")):
        assert Path("run" + name).read_bytes() == Path("whole" + name).read_bytes()
    last = log("run_2.csv")[-1]
    assert (last["step"], last["set_temperature"], last["set_restraint_k"]) == (1000, 320, 10)


def test_the_others_go_on_when_a_replica_blows_up(command, monkeypatch):
    step = nbocl.Replicas.step

    def sabotaged(replicas, steps):
        if replicas.steps == 40:
            replicas[1].set_state(velocities=np.full((43, 3), 1e4))
        step(replicas, steps)

    monkeypatch.setattr(nbocl.Replicas, "step", sabotaged)
    for steps in (100, 120):
        outcome = command(*RUN, "--steps", steps, "--resume", "-o", "run.xtc", "--final", "end.gro")
        assert_fails(outcome, "replica 1", "blew up")
        assert [log(f"run_{number}.csv")[-1]["step"] for number in range(3)] == [steps, 40, steps]
    assert sorted(path.name for path in Path().glob("end*")) == ["end_0.gro", "end_2.gro"]


def test_two_ranks_write_what_one_does(command):
    assert command(*EVERYTHING, "--steps", 100, "-o", "one.trr").status == 0
    process = mpiexec(2, "-m", "nbocl", *EVERYTHING, "--steps", 100, "-o", "two.trr", "--final", "end.gro")
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Wrote 11 frames") == 1 and Path("end_2.gro").exists()
    for number in range(3):
        for one, two in zip(log(f"one_{number}.csv"), log(f"two_{number}.csv"), strict=True):
            assert two == pytest.approx(one, rel=1e-3, abs=1e-2)


def test_replicas_of_version_1_go_on(command):
    for path in Path(__file__).with_name("stored").glob("replicas-1*"):
        shutil.copy(path, path.name)
    before = Path("replicas-1_1.csv").read_text()
    assert command("run", "gas.top", "gas.gro", "--resume", "--steps", 20, "-o", "replicas-1.xtc").status == 0
    assert Path("replicas-1_1.csv").read_text().startswith(before)
    assert len(mdtraj.load("replicas-1_1.xtc", top="gas.gro")) == 3
