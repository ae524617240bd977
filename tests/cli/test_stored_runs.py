"""Runs stored with each version of the checkpoint still resume, and only with their own force field.

``stored/version-N.*`` is what ``nbocl run chain.top chain.gro --nve --dt 0.0005 --seed 1 --steps 40
--log-interval 10 --output-interval 20 -o version-N.xtc`` wrote.
``stored/misread-1.*`` is what the first release wrote with those options from ``misread.top``.
``stored/restrained-3.*`` is of version 3, from ``nbocl run gas.top gas.gro restrained-3.mdp --seed 1
--restrain 'resname DUM' --output-selection 'resname DUM or resname 3XQ'``.
``stored/selected-3.*`` has no mdp, but ``--coulomb reaction-field --restrain 'resname DUM or mass 40'``.
That selection is now refused.
Never make them again.
"""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import mdtraj
import numpy as np
import pytest
from gas import write_gas
from openmm import app
from runs import assert_fails, log
from samples import CHAIN, DATA, gromacs_top, write_gro

import nbocl
from nbocl.io import recognition
from nbocl.io.checkpoint import read_checkpoint
from nbocl.model import nearest_image
from nbocl.model.digest import atoms_digest, force_field_digest

STORED = Path(__file__).with_name("stored")
FURTHER = """\
[ atoms ]
6 B 1 MOL M 6 0.1 0
[ angles ]
1 2 3 1 110 200
[ dihedrals ]
1 2 3 4 1 0 2 3
[ virtual_sites2 ]
6 4 5 1 0.4
[ exclusions ]
6 2 3 4 5
"""
TOPOLOGY = gromacs_top(molecule=FURTHER)


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_inputs(topology=TOPOLOGY):
    Path("chain.top").write_text(topology)
    write_gro(Path("chain.gro"), np.vstack([CHAIN, CHAIN[4]]))


def resume(command, version, topology=TOPOLOGY):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    write_inputs(topology)
    return command("run", "chain.top", "chain.gro", "--steps", 80, "--resume", "-o", f"version-{version}.xtc")


@pytest.mark.parametrize("version", [1, 3, 4])
def test_a_stored_run_goes_on_at_the_same_energy(command, version):
    outcome = resume(command, version)
    assert outcome.status == 0
    assert ("force field" in outcome.out) == ("too old for its force field" in outcome.out) == (version == 1)
    log = Path(f"version-{version}.csv").read_text()
    assert log.startswith((STORED / f"version-{version}.csv").read_text())
    rows = list(csv.DictReader(log.splitlines()))
    time, total, kinetic = (
        np.array([float(row[name]) for row in rows]) for name in ("time", "total", "kinetic")
    )
    np.testing.assert_allclose(time, 0.005 * np.arange(9))
    assert np.ptp(total) < 0.02 * np.ptp(kinetic)
    assert len(mdtraj.formats.XTCTrajectoryFile(f"version-{version}.xtc")) == 5


def test_a_restrained_run_of_version_3_goes_on_under_the_corrected_rules_and_says_so(command):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    write_gas(".")
    resume = ["run", "gas.top", "gas.gro", "--resume", "-o", "restrained-3.xtc", "--steps"]
    with pytest.warns(UserWarning, match="restraints have been corrected"):
        outcome = command(*resume, 400, "--final", "end.xml")
    assert outcome.status == 0
    assert "tau-p and compressibility" in outcome.out and "nstvout" in outcome.out
    assert len(mdtraj.load("restrained-3.xtc", top="restrained-3.pdb")) == 9
    assert read_checkpoint(Path("restrained-3.chk"))[0]["options"]["compressibility"] == [1e-3] * 3

    # The dumbbell's reference has kept its length, and its centre has followed the box.
    first, last = (nbocl.load("gas.top", name) for name in ("gas.gro", "end.xml"))
    points, scale = first.positions[:2], last.box[0, 0] / first.box[0, 0]
    arms = nearest_image(last.positions[:2] - points - (scale - 1) * points.mean(axis=0), last.box)
    assert scale < 0.95 and log("restrained-3.csv")[-1]["restraint"] == pytest.approx(
        500 * (arms**2).sum(), rel=1e-4
    )
    again = command(*resume, 450)
    assert again.status == 0 and "corrected" not in again.out


def test_a_run_of_version_3_keeps_the_atoms_that_its_selection_took(command):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    write_gas(".")
    points = read_checkpoint(Path("selected-3.chk"))[1]["run_reference_0"]
    for steps in (40, 60):
        outcome = command("run", "gas.top", "--resume", "-o", "selected-3.xtc", "--steps", steps)
        assert "Restrained: 2 atoms" in outcome.out and "keep the atoms that they took" in outcome.out
        np.testing.assert_array_equal(read_checkpoint(Path("selected-3.chk"))[1]["run_reference_0"], points)


def test_the_choice_of_constraints_comes_from_the_checkpoint(command):
    write_inputs()
    run = ["run", "chain.top", "chain.gro", "-o", "run.xtc", "--resume", "--steps"]
    assert command(*run, 2, "--constraints", "all-bonds").status == 0
    assert "11 degrees of freedom" in command(*run, 4).out  # 15, less four bonds
    assert command(*run, 6, "--constraints", "all-bonds").status == 0
    assert "has --constraints all-bonds" in command(*run, 8, "--constraints", "none").err


CHANGES = {
    "fudgeQQ": ("yes 0.5 0.8", "yes 0.5 0.7", "1-4 pairs"),
    "fudgeLJ": ("yes 0.5", "yes 0.6", "1-4 pairs"),
    "mixing rule": ("1 2 yes", "1 3 yes", "Lennard-Jones parameters, 1-4 pairs"),
    "site": ("5 1 0.4", "5 1 0.5", "virtual sites"),
    "charge": ("MOL M 6 0.1", "MOL M 6 0.2", "charges"),
    "angle": ("110 200", "110 201", "angles"),
    "exclusion": ("6 2 3 4 5", "6 1 2 3 4 5", "exclusions (13 before, 14 now)"),
}


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("change", CHANGES)
def test_any_change_of_the_force_field_is_refused(command, change, version):
    old, new, parts = CHANGES[change]
    outcome = resume(command, version, TOPOLOGY.replace(old, new))
    assert_fails(outcome, "another system or force field", f"differs in {parts};")
    assert all(Path(path.name).read_bytes() == path.read_bytes() for path in STORED.iterdir())


def test_a_changed_c4_is_another_force_field():
    system = nbocl.load(STORED / "misread.top")
    tables = np.zeros(11, int), [[1e-3]], [[1e-6]]
    before, after = (
        replace(system, particles=nbocl.Particles.from_table(system.particles.charges, *tables, [[c4]]))
        for c4 in (0.01, 0.02)
    )
    header = {"system": atoms_digest(before), "force_field": force_field_digest(before)}
    header |= recognition.provenance(before) | {"files": "others"}
    with pytest.raises(nbocl.Error, match="differs in Lennard-Jones parameters;"):
        recognition.check_system(Path("run.chk"), header, (np.zeros((11, 3)), None), after, True)


MISREAD = ["run", "misread.top", "misread.gro", "--resume", "-o", "misread-1.xtc", "--steps"]


def test_a_run_whose_files_were_misread_goes_on_from_its_state_and_says_so(command):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    outcome = command(*MISREAD, 40, "--final", "start.xml")
    assert outcome.status == 0 and "24 degrees of freedom" in outcome.out  # 33, less 6 constraints and 3
    assert "to be confirmed. Its masses, charges or exclusions differ" in outcome.out
    start, stored = nbocl.load("misread.top", "start.xml"), np.load(STORED / "misread-1.chk")
    np.testing.assert_allclose(start.positions[:5], stored["positions"][:5] / 2**40, atol=1e-9)
    np.testing.assert_allclose(start.velocities[:5], stored["velocities"][:5], atol=1e-6)
    assert np.linalg.norm(start.positions[6] - start.positions[7]) == pytest.approx(0.1633, rel=1e-5)

    outcome = command(*MISREAD, 140)
    assert outcome.status == 0 and "force field" not in outcome.out
    assert Path("misread-1.csv").read_text().startswith((STORED / "misread-1.csv").read_text())
    total, kinetic = (
        np.array([row[name] for row in log("misread-1.csv")[5:]]) for name in ("total", "kinetic")
    )
    assert len(total) == 10 and np.ptp(total) < 0.02 * np.ptp(kinetic)


def test_a_run_of_version_1_is_refused_for_other_atoms(command):
    other = TOPOLOGY.replace("MOL M 6 0.1", "MOL M 6 0.2").replace(" 1 0.15 1000", " 1 0.4 1000")
    assert_fails(resume(command, 1, other), "another system or force field", "masses, charges or exclusions")
    assert all(Path(path.name).read_bytes() == path.read_bytes() for path in STORED.iterdir())


def test_the_library_restores_a_run_whose_files_were_misread_with_a_warning():
    with nbocl.Simulation(
        nbocl.load(STORED / "misread.top", STORED / "misread.gro"), dt=0.0005
    ) as simulation:
        with pytest.warns(UserWarning, match="confirmed.*exclusions differ"):
            simulation.restore(STORED / "misread-1.chk")
        assert simulation.steps == 40


def edit_header(change):
    arrays = dict(np.load("run.chk"))
    change(header := json.loads(str(arrays["header"])))
    with open("run.chk", "wb") as file:
        np.savez(file, **arrays | {"header": json.dumps(header)})


def misread_angles(header):
    header["force_field"] = header["parts"]["angles"][1] = "as a faulty reader had it"


RUN = ["--nve", "--dt", 0.0005, "--resume", "-o", "run.xtc", "--steps"]


@pytest.mark.parametrize("edit", ["", "; a comment\n"], ids=["the same files", "an edited include"])
def test_another_force_field_is_accepted_only_from_the_same_files(command, edit):
    write_inputs('#include "whole.itp"\n')
    Path("whole.itp").write_text(TOPOLOGY)
    command("run", "chain.top", "chain.gro", *RUN, 2)
    edit_header(misread_angles)
    Path("whole.itp").write_text(TOPOLOGY + edit)
    outcome = command("run", "chain.top", "chain.gro", *RUN, 4)
    if edit:
        assert_fails(outcome, "another system or force field, which differs in angles;")
    else:
        assert outcome.status == 0 and "differs in angles. The run goes on" in outcome.out


def test_an_edited_index_group_of_restrained_atoms_is_refused(command):
    write_inputs()
    Path("chain.ndx").write_text("[ held ]\n1 2\n")
    run = ["run", "chain.top", "chain.gro", "chain.ndx", "--restrain", "held", *RUN]
    assert command(*run, 2).status == 0
    Path("chain.ndx").write_text("[ held ]\n1 3\n")
    assert_fails(command(*run, 4), "another system or force field, which differs in the term 'restraint';")


def test_an_edited_include_of_a_force_field_is_refused(command):
    tip3p = (Path(app.__file__).parent / "data" / "tip3p.xml").read_text()
    Path("inner.xml").write_text(tip3p)
    Path("outer.xml").write_text('<ForceField><Include file="inner.xml"/></ForceField>')
    run = ["run", DATA / "water.pdb", "outer.xml", *RUN]
    assert command(*run, 2).status == 0
    Path("inner.xml").write_text(tip3p.replace('sigma="0.315', 'sigma="0.316'))
    assert_fails(command(*run, 4), "which differs in Lennard-Jones parameters;")


def test_atoms_that_a_program_has_edited_are_not_those_of_the_files():
    write_inputs()
    system = nbocl.load("chain.top", "chain.gro")
    with nbocl.Simulation(system, dt=0.0005) as simulation:
        simulation.save("run.chk")
    heavier = nbocl.Simulation(replace(system, masses=2 * system.masses), dt=0.0005)
    with heavier, pytest.raises(nbocl.Error, match="another system, which differs in masses;"):
        heavier.restore("run.chk")


def test_the_version_that_no_release_wrote_is_refused():
    shutil.copy(STORED / "version-3.chk", "run.chk")
    edit_header(lambda header: header.update(version=2))
    with pytest.raises(nbocl.Error, match="version 2, which no release"):
        read_checkpoint(Path("run.chk"))
