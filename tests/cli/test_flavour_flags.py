"""The flags for LJ-PME, the LJ cutoff and the permittivity reach the tables, and a run resumes with them."""

import csv
import dataclasses

import pytest
from samples import DATA

import nbocl

WATER = [DATA / "water.pdb", "--forcefield", "amber14/tip3p.xml"]
FLAGS = ["--cutoff", 0.8, "--tolerance", 1e-5, "--lj-cutoff", 0.9, "--lj-pme", "--relative-permittivity", 1.2]


def test_rerun_has_a_column_for_the_mesh(command):
    outcome = command("rerun", *WATER, *FLAGS)
    system = nbocl.load(WATER[0], forcefield=WATER[2])
    settings = dataclasses.replace(
        system.settings, cutoff=0.8, tolerance=1e-5, lj_cutoff=0.9, lj_pme=True, relative_permittivity=1.2
    )
    expected = nbocl.reference.compute(system.particles, settings, system.positions, system.box)
    (row,) = outcome.rows
    for name in ("lj", "lj_reciprocal", "coulomb_short"):
        assert float(row[name]) == pytest.approx(expected.terms[name], rel=2e-5)
    assert float(row["total"]) == pytest.approx(expected.energy, rel=2e-5)
    assert all(words in outcome.err for words in ("LJ-PME", "LJ cutoff 0.9 nm", "permittivity 1.2"))


def test_a_run_resumes_with_its_own_settings_and_no_others(command):
    common = "run", *WATER, "-o", "run.xtc"
    assert command(*common, *FLAGS, "--steps", 10, "--log-interval", 10).status == 0
    assert "--lj-cutoff is 1.0" in command(*common, "--resume", "--steps", 20, "--lj-cutoff", 1.0).err
    assert command(*common, "--resume", "--steps", 20).status == 0
    with open("run.csv") as log:
        assert [float(row["lj_reciprocal"]) < -100 for row in csv.DictReader(log)] == [True] * 3
