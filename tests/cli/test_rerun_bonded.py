"""nbocl rerun --bonded."""

import numpy as np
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
