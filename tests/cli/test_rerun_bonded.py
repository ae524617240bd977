"""nbocl rerun --bonded."""

import csv
from pathlib import Path

import numpy as np
import openmm
import pytest
from openmm import app
from samples import AMBER14, DATA, openmm_state, peptide


def test_the_total_and_the_forces_are_openmms_for_the_whole_force_field(command):
    fields = [word for name in AMBER14 for word in ("--forcefield", name)]
    outcome = command(
        "rerun", DATA / "peptide.pdb", *fields, "--coulomb", "reaction-field", "--bonded", "--forces", "f.npy"
    )
    (row,) = outcome.rows
    system = app.ForceField(*AMBER14).createSystem(peptide().topology, app.CutoffPeriodic, 0.9, app.HBonds)
    energy, forces = openmm_state(system, peptide().positions)
    assert float(row["total"]) == pytest.approx(energy, rel=2e-5)
    for column, force in (
        ("bond", "HarmonicBond"),
        ("angle", "HarmonicAngle"),
        ("torsion", "PeriodicTorsion"),
    ):
        alone, _ = openmm_state(system, peptide().positions, classes=[force + "Force"])
        assert float(row[column]) == pytest.approx(alone, rel=2e-5)
    assert np.linalg.norm(np.load("f.npy")[0] - forces) < 1e-4 * np.linalg.norm(forces)


def test_a_custom_force_has_a_column_in_a_runs_log_and_in_its_scores(command):
    system = app.ForceField(*AMBER14).createSystem(peptide().topology, app.CutoffPeriodic, 0.9, app.HBonds)
    force = openmm.CustomBondForce("100*r^2")
    force.setName("ends, pulled"), force.addBond(0, 20), system.addForce(force)
    Path("system.xml").write_text(openmm.XmlSerializer.serialize(system))
    files = "system.xml", DATA / "peptide.pdb"
    assert not command("run", *files, "--steps", 2, "-o", "run.trr").status
    rows = command("rerun", *files, "-t", "run.trr", "--bonded").rows
    logged = list(csv.DictReader(Path("run.csv").read_text().splitlines()))
    assert list(rows[0])[-4:] == ["cmap", "ends, pulled", "total", "status"]
    assert list(logged[0])[-2:] == ["cmap", "ends, pulled"]
    # The run has moved the atoms onto their constraints, by up to 1e-4 nm.
    expected, _ = openmm_state(system, peptide().positions, classes=["CustomBondForce"])
    assert float(logged[0]["ends, pulled"]) == pytest.approx(expected, rel=1e-3)
    assert float(rows[-1]["ends, pulled"]) == pytest.approx(float(logged[-1]["ends, pulled"]), rel=1e-5)
    assert "ends, pulled" not in command("rerun", *files).rows[0]
