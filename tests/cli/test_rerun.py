"""nbocl rerun, from the files to the table."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import mdtraj
import numpy as np
import openmm
import pytest
from mdtraj.utils import lengths_and_angles_to_box_vectors
from openmm import app
from samples import AMBER14, DATA, bare_peptide, few_waters, openmm_state, write_pdb, write_trajectory

import nbocl

TERMS = ["lj", "lj_14", "lj_tail", "coulomb_short", "coulomb_14", "coulomb_reciprocal"]
PEPTIDE = [DATA / "peptide.pdb", "--forcefield", AMBER14[0], "--forcefield", AMBER14[1]]
WATER = ["water.pdb", "--forcefield", "amber14/tip3p.xml"]
# Most tests are about files, and use the method whose kernels compile fastest.
QUICK = [*WATER, "--coulomb", "reaction-field"]
BOX = 2.5 * np.eye(3)


@pytest.fixture
def frames(tmp_path):
    """Five frames of a cluster of waters, whose PDB file is written too."""
    model = few_waters(60)
    write_pdb(tmp_path / "water.pdb", model)
    return np.array(model.positions._value) + np.random.default_rng(0).normal(0, 0.003, (5, 180, 3))


def openmm_energies(frames, box=BOX):
    system = app.ForceField("amber14/tip3p.xml").createSystem(
        few_waters(60).topology, app.CutoffPeriodic, 0.9
    )
    return [openmm_state(system, positions, box, ["NonbondedForce"])[0] for positions in frames]


def totals(rows):
    return [float(row["total"]) for row in rows]


def assert_fails(outcome, *words):
    assert outcome.status == 1
    (message,) = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
    assert all(word in message for word in words), message


def test_the_peptides_trajectory_gets_openmms_energies_and_forces(command):
    mesh = ["--ewald-alpha", 3.0, "--pme-grid", 30, 30, 30, "--pme-order", 5]
    outcome = command(
        "rerun",
        *PEPTIDE,
        "-t",
        DATA / "peptide.xtc",
        *mesh,
        "--stride",
        4,
        "-o",
        "e.csv",
        "--forces",
        "f.npy",
    )
    assert (outcome.status, outcome.err) == (0, "")
    assert (
        "Device:" in outcome.out and "cutoff 0.9 nm, PME (alpha 3/nm, grid 30x30x30, order 5)" in outcome.out
    )
    rows, forces = list(csv.DictReader(Path("e.csv").read_text().splitlines())), np.load("f.npy")
    assert list(rows[0]) == ["frame", "time", *TERMS, "total", "status"]
    assert [(row["frame"], row["time"]) for row in rows] == [("0", "0.2"), ("4", "1"), ("8", "1.8")]

    trajectory = mdtraj.load(DATA / "peptide.xtc", top=DATA / "peptide.pdb")[::4]
    system = app.ForceField(*AMBER14).createSystem(app.PDBFile(str(PEPTIDE[0])).topology, app.PME, 0.9)
    (nonbonded,) = (force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    nonbonded.setPMEParameters(3.0, 30, 30, 30)
    for row, found, positions, box in zip(
        rows, forces, trajectory.xyz, trajectory.unitcell_vectors, strict=True
    ):
        energy, expected = openmm_state(system, positions, box.round(6).astype(float), ["NonbondedForce"])
        assert float(row["total"]) == pytest.approx(energy, rel=1e-5)
        assert sum(float(row[term]) for term in TERMS) == pytest.approx(float(row["total"]), rel=1e-10)
        assert np.linalg.norm(found - expected) < 3e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("count", [1, 40])
def test_sites_are_placed_and_their_forces_and_virial_passed_on(command, count):
    model = few_waters(60)
    model.addExtraParticles(app.ForceField("tip5p.xml"))
    system = nbocl.load(write_pdb(Path("water.pdb"), model), forcefield="tip5p.xml")
    stored = system.positions + (system.masses == 0)[:, None] * 0.02
    write_trajectory(Path("run.trr"), np.array([stored] * count), BOX)
    arguments = ["water.pdb", "run.trr", "--forcefield", "tip5p.xml", "--coulomb", "reaction-field"]
    row = command("rerun", *arguments, "--virial", "--forces", "f.npy").rows[count - 1]

    settings = nbocl.Settings(coulomb="reaction-field")
    expected = nbocl.reference.compute(system.particles, settings, system.positions, BOX)
    forces = system.pass_site_forces(expected.forces, system.positions, BOX, expected.virial)
    virial = [[float(row[f"virial_{first}{second}"]) for second in "xyz"] for first in "xyz"]
    assert float(row["total"]) == pytest.approx(expected.energy, abs=0.02)
    np.testing.assert_allclose(virial, expected.virial, atol=0.1)
    np.testing.assert_allclose(np.load("f.npy"), [forces] * count, atol=0.2)


def test_a_serialized_system_needs_no_other_topology(command, frames):
    system = app.ForceField("amber14/tip3p.xml").createSystem(
        few_waters(60).topology, app.CutoffPeriodic, 0.9
    )
    Path("system.xml").write_text(openmm.XmlSerializer.serialize(system))
    outcome = command("rerun", "system.xml", "-t", write_trajectory(Path("run.dcd"), frames, BOX))
    np.testing.assert_allclose(totals(outcome.rows), openmm_energies(frames), atol=0.02)
    assert_fails(command("rerun", "system.xml"), "no coordinates", "-t")


def test_an_isolated_system_ignores_the_box_of_its_trajectory(command, frames):
    system = app.ForceField("amber14/tip3p.xml").createSystem(few_waters(60).topology, app.CutoffNonPeriodic)
    Path("system.xml").write_text(openmm.XmlSerializer.serialize(system))
    outcome = command("rerun", "system.xml", "-t", write_trajectory(Path("run.trr"), frames[:1], BOX))
    energy, _ = openmm_state(system, frames[0], classes=["NonbondedForce"])
    assert totals(outcome.rows) == pytest.approx([energy], abs=0.02)


@pytest.mark.parametrize("method", ["pme", "reaction-field"])
@pytest.mark.parametrize("name", ["water.pdb", "run.dcd", "run.xyz"])
def test_a_periodic_method_without_a_box_names_the_option(command, frames, name, method):
    arguments = [*WATER, "--coulomb", method]
    if name == "water.pdb":
        lines = [line for line in Path(name).read_text().splitlines(True) if not line.startswith("CRYST1")]
        Path(name).write_text("CRYST1    1.000    1.000    1.000  90.00  90.00  90.00 P 1\n" + "".join(lines))
    elif name == "run.dcd":
        with mdtraj.formats.DCDTrajectoryFile(name, "w") as file:
            file.write(np.float32(10 * frames), np.zeros((5, 3), np.float32), np.zeros((5, 3), np.float32))
    else:
        write_trajectory(Path(name), frames)
    arguments += [] if name == "water.pdb" else ["-t", name]
    assert_fails(command("rerun", *arguments, "-o", "e.csv"), name, "no box", "--box")
    assert not Path("e.csv").exists()
    if method == "reaction-field" and name == "run.dcd":
        outcome = command("rerun", *arguments, "--box", 2.5, 2.5, 2.5)
        np.testing.assert_allclose(totals(outcome.rows), openmm_energies(frames), atol=0.02)


@pytest.mark.parametrize("angles", [(70, 80, 100), (109.4712219,) * 3, (109.4712206,) * 3])
def test_a_skewed_cell_gives_the_same_energy_in_every_format(command, frames, angles):
    box = np.array(lengths_and_angles_to_box_vectors(3.4, 3.4, 3.4, *angles), float)
    # Whole cells apart, and on XTC's grid, so that a wrong box shows and the rounding does not.
    cells = np.repeat(np.random.default_rng(1).integers(-1, 2, (60, 3)), 3, axis=0)
    positions = (frames[:1] + cells @ box).round(3)
    system = nbocl.load("water.pdb", forcefield="amber14/tip3p.xml")
    settings = nbocl.Settings(cutoff=0.9, coulomb="reaction-field")
    expected = nbocl.reference.compute(system.particles, settings, positions[0], box).energy
    for suffix in ("dcd", "xtc", "gro", "nc"):
        outcome = command("rerun", *QUICK, "-t", write_trajectory(Path(f"run.{suffix}"), positions, box))
        assert totals(outcome.rows) == pytest.approx([expected], abs=0.1), suffix


@pytest.mark.parametrize("status", ["clash", "not-finite", "out-of-range"])
def test_a_bad_frame_is_flagged_and_the_others_are_right(command, frames, status):
    expected = np.delete(openmm_energies(frames), 2)
    frames[2, 30] = {"clash": frames[2, 0] + 1e-3, "not-finite": np.nan, "out-of-range": 1e9}[status]
    path = write_trajectory(Path("run.trr"), frames, BOX)
    outcome = command("rerun", *QUICK, "-t", path, "--forces", "f.npy")
    assert outcome.status == 0 and "frame 2" in outcome.err and "30" in outcome.err
    assert [row["status"] for row in outcome.rows] == ["ok", "ok", status, "ok", "ok"]
    assert np.isnan(totals(outcome.rows)[2])
    np.testing.assert_allclose(np.delete(totals(outcome.rows), 2), expected, atol=0.02)
    assert np.isnan(np.load("f.npy")).any(axis=(1, 2)).tolist() == [False, False, True, False, False]
    assert_fails(command("rerun", *QUICK, "-t", write_trajectory(path, frames[2:3], BOX)), "no frame")


def test_a_long_trajectory_keeps_its_order_its_bad_frames_and_the_rows_before_an_error(command, frames):
    rows, bad = np.arange(150) % 5, {3: "clash", 64: "not-finite", 65: "out-of-range", 139: "clash"}
    expected, many, boxes = np.array(openmm_energies(frames))[rows], frames[rows], np.tile(BOX, (150, 1, 1))
    for number, status in bad.items():
        places = {"clash": many[number, 0] + 1e-3, "not-finite": np.nan, "out-of-range": 1e9}
        many[number, 30], expected[number] = places[status], np.nan
    boxes[140] /= 2
    path = write_trajectory(Path("run.trr"), many, boxes)
    outcome = command("rerun", *QUICK, "-t", path, "--forces", "f.npy", "--virial")
    assert_fails(outcome, "frame 140", "cutoff")
    assert [(row["frame"], row["status"]) for row in outcome.rows] == [
        (str(n), bad.get(n, "ok")) for n in range(140)
    ]
    np.testing.assert_allclose(totals(outcome.rows), expected[:140], atol=0.02)
    system, settings = nbocl.load(WATER[0], forcefield=WATER[2]), nbocl.Settings(0.9, "reaction-field")
    last, forces = nbocl.reference.compute(system.particles, settings, many[138], BOX), np.load("f.npy")
    assert np.flatnonzero(np.isnan(forces).any(axis=(1, 2))).tolist() == list(bad)
    np.testing.assert_allclose(forces[138], last.forces, atol=0.2)
    assert float(outcome.rows[138]["virial_xy"]) == pytest.approx(last.virial[0, 1], abs=0.1)


def test_the_whole_frames_of_a_cut_trajectory_are_scored(command, frames):
    path = write_trajectory(Path("run.dcd"), frames, BOX)
    path.write_bytes(path.read_bytes()[:-100])
    outcome = command("rerun", *QUICK, "-t", path)
    assert outcome.status == 0 and "run.dcd is cut off" in outcome.err
    np.testing.assert_allclose(totals(outcome.rows), openmm_energies(frames[:4]), atol=0.02)


def test_a_box_that_shrinks_too_far_stops_the_run_and_keeps_the_rows(command, frames):
    path = write_trajectory(Path("run.xtc"), frames, [BOX, BOX, BOX, BOX / 2, BOX])
    assert_fails(command("rerun", *QUICK, "-t", path, "-o", "e.csv"), "frame 3", "cutoff")
    assert len(Path("e.csv").read_text().splitlines()) == 1 + 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-t", DATA / "peptide.xtc"], ["peptide.xtc has 2514 atoms", "water.pdb has 180"]),
        (["-t", "missing.xtc"], ["missing.xtc", "No such file", "check the name"]),
        (["-o", "water.pdb", "--force"], ["water.pdb is one of the inputs"]),
        (["-o", "missing/e.csv"], ["no folder missing"]),
        (["-o", "."], ["is a folder"]),
        (["-o", "f.npy", "--forces", "f.npy"], ["two outputs"]),
        (["--device", "no such device"], ["no such device"]),
        (["--box", 3, 3], ["--box is '3,3'"]),
    ],
)
def test_a_mistake_gets_one_message(command, frames, arguments, words):
    assert_fails(command("rerun", *QUICK, *arguments), *words)


def test_an_output_is_overwritten_only_with_force_and_only_by_a_result(command, frames):
    Path("e.csv").write_text("precious")
    assert_fails(command("rerun", *QUICK, "-o", "e.csv"), "e.csv exists", "--force")
    assert_fails(command("rerun", *QUICK, "-o", "e.csv", "--force", "--cutoff", 5), "cutoff")
    assert Path("e.csv").read_text() == "precious"
    assert command("rerun", *QUICK, "-o", "e.csv", "--force").status == 0
    assert Path("e.csv").read_text().startswith("frame,time,")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_names_the_file(command, frames):
    assert_fails(command("rerun", *QUICK, "-o", "/dev/full"), "/dev/full", "No space left", "free some")


@pytest.mark.skipif(not hasattr(os, "setresuid"), reason="needs POSIX permissions and user ids")
def test_an_unwritable_folder_is_named(command, frames):
    Path("locked").mkdir()
    Path("locked/old.csv").write_text("precious")
    for name, mode in (("locked/old.csv", 0o444), ("locked", 0o555), (".", 0o755)):
        Path(name).chmod(mode)
    users = os.getresuid()
    if users[0] == 0:  # root may write anywhere; the check goes by the real user, who is nobody for a while
        os.setresuid(65534, -1, -1)
    try:
        for name in ("locked/e.csv", "locked/old.csv"):
            outcome = command("rerun", *QUICK, "-o", name, "--force")
            assert_fails(outcome, name, "permission denied", "choose another place")
    finally:
        os.setresuid(*users)
    assert Path("locked/old.csv").read_text() == "precious"


def test_a_failure_as_a_program_has_no_traceback(tmp_path):
    path = write_pdb(tmp_path / "peptide.pdb", bare_peptide())
    done = subprocess.run([sys.executable, "-m", "nbocl", "rerun", path], capture_output=True, text=True)
    assert done.returncode == 1
    assert (
        done.stderr.startswith("error: ") and done.stderr.count("\n") == 1 and "--forcefield" in done.stderr
    )


def test_devices_marks_the_one_that_rerun_uses(command, frames, monkeypatch):
    (marked,) = [line for line in command("devices").out.splitlines() if "(default)" in line]
    name = marked.split("(default)")[1].strip().split("  ")[0]
    assert name in command("rerun", *QUICK).err
    monkeypatch.setenv("NBOCL_DEVICE", "no such device")
    outcome = command("devices")
    assert name in outcome.out
    assert_fails(outcome, "no such device")
