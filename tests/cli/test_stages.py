"""nbocl run in stages: restraints, ramps, what is written, and the last state in other engines."""

import signal
from pathlib import Path

import mdtraj
import numpy as np
import openmm
import pytest
from openmm import app, unit
from runs import FILES, OFTEN, assert_fails, assert_same_run, contents, log, start_and_wait
from samples import CHAIN, few_waters, gromacs_top, openmm_state, write_gro, write_pdb
from scipy.io import netcdf_file

import nbocl
from nbocl.io.checkpoint import read_checkpoint

pytestmark = pytest.mark.slow

WATER = ["run", *FILES, "--coulomb", "reaction-field"]
HELD = ["--restrain", "name O and resid 0 to 9"]
HELD_ATOMS = np.arange(0, 30, 3)
EVERYTHING = [
    *(*HELD, "--reference", "water.pdb", "--parameter", "restraint_k=2000:100", "--temperature", "250:320"),
    *("--thermostat", "v-rescale", "--friction", 5, "--pressure", 1, "--barostat", "semi-isotropic"),
    *("--surface-tension", 20, "--output-selection", "name O", "--velocities", "--pressure-tensor"),
    *(*OFTEN, "--seed", 5, "--minimize"),
]


@pytest.fixture(autouse=True)
def water(tmp_path):
    write_pdb(tmp_path / "water.pdb", few_waters(40))


def state_in(name):
    return nbocl.load("water.pdb", name, forcefield="amber14/tip3p.xml")


def restraint_energy(k, state, reference):
    """The reference keeps its fractional coordinates."""
    fractions = state.positions @ np.linalg.inv(state.box) - reference.positions @ np.linalg.inv(
        reference.box
    )
    return k / 2 * (((fractions - np.rint(fractions))[HELD_ATOMS] @ state.box) ** 2).sum()


def test_restrained_nvt_restrained_npt_and_production_each_start_where_the_last_ended(command):
    stages = {
        "nvt": ["--minimize", *HELD, "--restraint-k", 500],
        "npt": ["nvt.chk", *HELD, "--reference", "water.pdb", "--pressure", 8000],
        "md": ["npt.chk", "--pressure", 1],
    }
    for name, flags in stages.items():
        outcome = command(*WATER, *flags, "--steps", 100, "-o", f"{name}.trr", "--resume")
        assert outcome.status == 0 and ("Restrained: 10 atoms" in outcome.out) == (name != "md")
        assert "Note:" not in outcome.out
    nvt, npt, md = (log(f"{name}.csv") for name in stages)
    for before, after in ((nvt[-1], npt[0]), (npt[-1], md[0])):
        assert (before["step"], after["step"]) == (100, 0)
        for name in ("lj", "coulomb_short", "volume"):
            assert after[name] == pytest.approx(before[name], rel=1e-4)
        # A new run takes off the part of the half-step velocities that lies along the constraints.
        assert after["kinetic"] == pytest.approx(before["kinetic"], rel=3e-3)
    # Four moves of the barostat take off 3.6%, with a scatter of 0.5%.
    assert npt[-1]["volume"] < 0.995 * nvt[-1]["volume"] and "restraint" not in md[0]
    start = nbocl.load("water.pdb", forcefield="amber14/tip3p.xml")
    assert nvt[-1]["restraint"] == pytest.approx(restraint_energy(500, state_in("nvt.chk"), start), rel=1e-4)
    assert npt[-1]["restraint"] == pytest.approx(restraint_energy(1000, state_in("npt.chk"), start), rel=1e-4)
    assert len({read_checkpoint(Path(f"{name}.chk"))[0]["seed"] for name in stages}) == 3


def test_a_stage_resumes_with_its_own_reference_when_the_stage_before_has_moved_on(command):
    command(*WATER, "--steps", 20, "-o", "first.xtc")
    stage = [*WATER, "first.chk", *HELD, *OFTEN, "--seed", 2]
    command(*stage, "--steps", 60, "-o", "whole.xtc")
    command(*stage, "--steps", 25, "-o", "run.xtc")
    command(*WATER, "--steps", 40, "-o", "first.xtc", "--resume")
    resume = ["run", *FILES, "first.chk", "--steps", 60, "-o", "run.xtc", "--resume"]
    assert_fails(command(*resume, "--reference", "first.chk"), "--reference", "other points")
    outcome = command(*resume)
    assert outcome.status == 0 and "first.chk has moved on" in outcome.out
    assert_same_run("run.xtc", "whole.xtc")


def test_a_run_resumes_with_the_coordinates_that_it_began_from_or_with_none(command):
    Path("chain.top").write_text(gromacs_top())
    (
        write_gro(Path("one.gro"), CHAIN),
        write_gro(Path("pose.gro"), CHAIN[::-1]),
        write_gro(Path("box.gro"), CHAIN, "4 4 4"),
    )
    run = [
        "run",
        "chain.top",
        "--coulomb",
        "reaction-field",
        "--seed",
        1,
        "--dt",
        0.0005,
        "--restrain",
        "index 0",
        "--resume",
        "--steps",
    ]
    command(*run, 20, "one.gro", *OFTEN, "-o", "whole.xtc")
    command(*run, 10, "one.gro", *OFTEN, "-o", "run.xtc")
    before = contents()
    for other in ("pose.gro", "box.gro", "whole.chk"):
        assert_fails(command(*run, 20, other, "-o", "run.xtc"), "did not begin from", other, "or none")
    assert contents() == before
    assert command(*run, 20, "-o", "run.xtc").status == 0
    assert_same_run("run.xtc", "whole.xtc")


def test_a_user_who_gives_the_wrong_file_is_steered(command):
    command(*WATER, "--steps", 20, "--seed", 1, "-o", "first.xtc")
    again = ["--coulomb", "reaction-field", "--steps", 0, "--force", "-o"]
    outcome = command("run", "first.pdb", *FILES[1:], *again, "next.xtc")
    assert "FIRST frame" in outcome.out and "first.chk" in outcome.out
    assert "repeats its random forces" in command(*WATER, "first.chk", "--seed", 1, *again, "next.xtc").out
    before = contents()
    for flag in ("--force", "--resume"):
        assert_fails(command(*WATER, "first.chk", "--steps", 30, "-o", "first.xtc", flag), "own checkpoint")
    assert contents() == before
    failed = command(*WATER, "--steps", 1000, "--dt", 0.02, "-o", "failed.xtc", "--final", "failed.gro")
    assert failed.status == 1 and not Path("failed.gro").exists()
    assert "only step 0 of 1000" in command(*WATER, "failed.chk", *again, "next.xtc").out


def test_ramps_act_and_stay_at_their_ends_when_the_run_is_extended(command):
    ramps = [*HELD, "--parameter", "restraint_k=4000:1000", "--temperature", "100:400", "--friction", 200]
    command(
        *WATER,
        *ramps,
        "--seed",
        1,
        "--steps",
        300,
        "--log-interval",
        2,
        "--output-interval",
        50,
        "-o",
        "run.trr",
    )
    outcome = command("run", *FILES, "--steps", 400, "-o", "run.trr", "--resume", "--plot", "run.png")
    assert "ends at step 300" in outcome.out
    rows = {name: np.array([row[name] for row in log("run.csv")]) for name in log("run.csv")[0]}
    share = np.minimum(rows["step"] // 3 * 3 / 300, 1)  # a hundred levels
    np.testing.assert_allclose(rows["set_temperature"], 100 + 300 * share)
    np.testing.assert_allclose(rows["set_restraint_k"], 4000 - 3000 * share)
    # One row scatters by √(2/240), or 9%, and a part has 40 that are nearly independent at this friction.
    for part in np.array_split(rows["temperature"] / rows["set_temperature"], 5):
        assert part.mean() == pytest.approx(1, abs=0.08)
    frames, start = mdtraj.load("run.trr", top="run.pdb"), mdtraj.load("water.pdb").xyz[0]
    moves, edges = (frames.xyz - start)[1:, HELD_ATOMS], frames.unitcell_lengths[0]
    squares = ((moves - edges * np.rint(moves / edges)) ** 2).sum(axis=(1, 2))
    np.testing.assert_allclose(
        rows["restraint"][25::25], (4000 - 3000 * share[25::25]) / 2 * squares, rtol=1e-3
    )


@pytest.mark.exhaustive
def test_with_every_option_a_run_killed_at_random_moments_ends_with_the_same_bits(command):
    command(*WATER, "--steps", 10, "-o", "first.xtc")
    run = [*WATER, "first.chk", *EVERYTHING, "--checkpoint-interval", 67, "--steps", 1200]
    assert command(*run, "-o", "whole.trr", "--final", "whole.gro").status == 0
    for share in np.sort(np.random.default_rng(1).uniform(0.1, 0.8, 2)):
        size = share * Path("whole.csv").stat().st_size
        with start_and_wait([*run, "-o", "run.trr", "--final", "run.gro", "--resume"], size) as process:
            process.kill()
        assert process.returncode == -signal.SIGKILL and not Path("run.gro").exists()
    assert command("run", *FILES, "-o", "run.trr", "--resume").status == 0  # all else is in the checkpoint
    assert_same_run("run.trr", "whole.trr")
    assert Path("run.gro").read_text() == Path("whole.gro").read_text()


HEATED = ["--pressure", 1, "--temperature", "50:600", "--seed", 3, "--velocities"]


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(EVERYTHING, id="everything"),
        pytest.param([*HEATED, "--barostat", "anisotropic"], id="anisotropic"),
        pytest.param([*HEATED, "--drift-tolerance", 0.005], id="missed pairs", marks=pytest.mark.exhaustive),
    ],
)
def test_a_run_with_ramps_has_the_same_bits_wherever_it_is_stopped(command, flags, monkeypatch):
    run = [*WATER, *flags, "--steps", 230]
    assert command(*run, "-o", "whole.nc").status == 0
    step = nbocl.Simulation.step

    def stopping(simulation, steps):
        step(simulation, steps)
        if simulation.steps % 37 < 2:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(nbocl.Simulation, "step", stopping)
    statuses = [command(*run, "-o", "run.nc", "--resume").status for _ in range(14)]
    assert statuses.count(143) > 4 and statuses[-1] == 0
    assert_same_run("run.nc", "whole.nc")


def test_the_trajectory_and_the_log_hold_what_was_asked_for(command):
    flags = [
        "--pressure",
        1,
        "--barostat",
        "semi-isotropic",
        "--thermostat",
        "v-rescale",
        "--surface-tension",
        20,
    ]
    written = ["--output-selection", "name O and resid 3 to 12", "--velocities", "--pressure-tensor"]
    assert command(*WATER, *flags, *written, "--seed", 4, "--steps", 50, "-o", "run.nc").status == 0
    system = nbocl.load("water.pdb", forcefield="amber14/tip3p.xml")
    conditions = {
        "pressure": 1,
        "barostat": "semi-isotropic",
        "thermostat": "v-rescale",
        "surface_tension": 20,
    }
    settings = nbocl.Settings(cutoff=0.9, coulomb="reaction-field")
    with nbocl.Simulation(system, settings, temperature=300, seed=4, **conditions) as simulation:
        simulation.step(50)
        positions, velocities = simulation.positions(wrap=True), simulation.velocities()
        tensor, box = simulation.measure().pressure_tensor, simulation.box
    atoms, frames, row = np.arange(9, 39, 3), mdtraj.load("run.nc", top="run.pdb"), log("run.csv")[-1]
    assert [str(atom) for atom in frames.topology.atoms] == [f"HOH{number}-O" for number in range(4, 14)]
    np.testing.assert_allclose(frames.xyz[-1], positions[atoms], atol=1e-6)
    np.testing.assert_allclose(frames.xyz[0], mdtraj.load("run.pdb").xyz[0], atol=6e-5)
    with netcdf_file("run.nc", mmap=False, maskandscale=True) as file:
        np.testing.assert_allclose(file.variables["velocities"][-1] / 10, velocities[atoms], atol=1e-6)
    np.testing.assert_allclose([[row[f"pressure_{a}{b}"] for b in "xyz"] for a in "xyz"], tensor, rtol=1e-10)
    np.testing.assert_allclose([row[f"box_{axis}"] for axis in "xyz"], box.diagonal(), rtol=1e-10)
    assert row["box_x"] == row["box_y"] != row["box_z"]


def test_openmm_reads_each_final_file_and_gives_the_logs_energy(command):
    run = [*WATER, "--no-tail-correction", "--pressure", 1, "--steps", 50, "-o", "run.xtc", "--resume"]
    for suffix in ("gro", "rst7", "pdb", "xml"):  # a finished run takes no more steps
        assert command(*run, "--final", f"end.{suffix}").status == 0
    row, pdb = log("run.csv")[-1], app.PDBFile("end.pdb")
    system = app.ForceField("amber14/tip3p.xml").createSystem(pdb.topology, app.CutoffPeriodic, 0.9)
    for force in system.getForces():
        if isinstance(force, openmm.NonbondedForce):
            force.setUseDispersionCorrection(False)
    gro, restart = app.GromacsGroFile("end.gro"), app.AmberInpcrdFile("end.rst7")
    # A PDB file rounds to 1e-4 nm, against forces of some 300 kJ/mol/nm on each of 360 coordinates. A gro
    # file rounds to 1e-3 nm.
    for positions, box, error in (
        (gro.positions, gro.getPeriodicBoxVectors(), 5.0),
        (restart.positions, restart.boxVectors, 0.01),
        (pdb.positions, pdb.topology.getPeriodicBoxVectors(), 1.0),
    ):
        vectors = [vector.value_in_unit(unit.nanometer) for vector in box]
        assert openmm_state(system, positions, vectors)[0] == pytest.approx(row["potential"], abs=error)
    reference = openmm.Platform.getPlatformByName("Reference")
    simulation = app.Simulation(
        pdb.topology, system, openmm.LangevinMiddleIntegrator(300, 1, 0.002), reference
    )
    simulation.loadState("end.xml")
    state = simulation.context.getState(getEnergy=True)
    assert state.getPotentialEnergy()._value == pytest.approx(row["potential"], abs=0.01)
    assert state.getKineticEnergy()._value == pytest.approx(row["kinetic"], rel=1e-5)
    assert state.getTime()._value == pytest.approx(0.1)


def test_no_steps_only_minimise(command):
    outcome = command(*WATER, "--minimize", "--steps", 0, "--final", "low.rst7")
    assert outcome.status == 0 and {path.name for path in contents()} == {"water.pdb", "low.rst7"}
    before, after = (
        float(command("rerun", *WATER[1:], *more).rows[0]["total"]) for more in ([], ["low.rst7"])
    )
    assert after < before - 100 and state_in("low.rst7").velocities is None
    assert float(outcome.out.split("Minimised to ")[1].split()[0]) == pytest.approx(after, abs=0.06)
    assert_fails(command(*WATER, "--minimize", "--steps", 0, "--final", "low.rst7"), "low.rst7 exists")
    for flags, missing in (
        (["--steps", 5, "--final", "end.gro"], "--output"),
        (["-o", "run.xtc"], "--steps"),
    ):
        outcome = command(*WATER, *flags)
        assert outcome.status == 1 and missing.strip("-") in outcome.err


def test_a_stage_after_one_that_only_minimised_draws_its_own_velocities(command):
    command(*WATER, "--minimize", "--steps", 0, "-o", "low.xtc")
    command(*WATER, "low.chk", "--temperature", "50:300", "--seed", 1, "--steps", 2, "-o", "run.xtc")
    assert log("run.csv")[0]["temperature"] == pytest.approx(50, rel=4 * (2 / 240) ** 0.5)


MDP = """\
nsteps = 30
dt = 0.001
coulombtype = reaction-field
epsilon-rf = 78.3
vdw-modifier = none
DispCorr = EnerPres
rcoulomb = 0.9
rvdw = 0.9
tcoupl = nose-hoover
tc-grps = System
tau-t = 0.5
ref-t = 280
nstenergy = 10
"""


def test_an_mdp_gives_defaults_that_flags_override_and_its_edits_are_not_ignored(command):
    Path("md.mdp").write_text(MDP)
    run = ["run", *FILES, "md.mdp", "--convention", "openmm", "-o", "run.xtc", "--resume"]
    outcome = command(*run, "--temperature", 310)
    assert (
        "30 steps of 1 fs, 310 K, v-rescale at 2/ps" in outcome.out and "tcoupl = nose-hoover" in outcome.out
    )
    Path("md.mdp").write_text(MDP.replace("= 30", "= 50") + "; longer\n")
    assert "50 steps of 1 fs, 310 K" in command(*run).out
    assert [row["step"] for row in log("run.csv")] == [0, 10, 20, 30, 40, 50]
    Path("md.mdp").write_text(MDP.replace("rvdw = 0.9", "rvdw = 0.8"))
    assert_fails(command(*run, "--steps", 60), "md.mdp gives rvdw as 0.8", "0.9")


def test_an_index_group_selects_and_may_not_change_under_a_run(command):
    Path("index.ndx").write_text("[ Some ]\n1 4 7\n")
    run = [*WATER, "index.ndx", "-o", "run.xtc", "--resume", "--steps"]
    assert command(*run, 2, "--output-selection", "Some").status == 0
    assert mdtraj.load("run.xtc", top="run.pdb").n_atoms == 3
    Path("index.ndx").write_text("[ Some ]\n1 4 10\n")
    assert_fails(command(*run, 4), "'Some' now selects other atoms")


def test_a_box_that_shrinks_too_far_leaves_a_checkpoint_of_its_last_state(command):
    outcome = command(*WATER, "--pressure", 50_000, "--steps", 100_000, "-o", "run.xtc")
    step = int(read_checkpoint(Path("run.chk"))[1]["step"])
    assert_fails(outcome, "shrunk the box", f"checkpoint is of step {step}")
    assert step > 0 and 1.8 <= state_in("run.chk").box.min(initial=9, where=np.eye(3, dtype=bool)) < 1.85
