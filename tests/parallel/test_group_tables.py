"""``nbocl rerun`` with groups under mpiexec."""

import numpy as np
import pytest
from launcher import mpiexec
from samples import DATA, write_trajectory

import nbocl
from nbocl.cli import main

WATER = [DATA / "water.pdb", "--forcefield", "amber14/tip3p.xml", "--coulomb", "reaction-field"]


def test_ranks_write_the_groups_tables_of_one_process(tmp_path):
    system = nbocl.load(WATER[0], forcefield=[WATER[2]])
    frames = system.positions + np.random.default_rng(0).normal(0, 0.003, (5, *system.positions.shape))
    command = ["rerun", *WATER, write_trajectory(tmp_path / "run.trr", frames, system.box)]
    command += ["--by-residue", "resid 0 to 2", "--group", "some=resid 3 to 99", "-o"]
    with pytest.raises(SystemExit) as ending:
        main([*map(str, command), str(tmp_path / "one.csv")])
    process = mpiexec(2, "-m", "nbocl", *command, tmp_path / "two.csv")
    assert not ending.value.code and process.returncode == 0, process.stderr
    assert process.stdout.count("In the groups' energies") == 1

    for table, numbers in (("groups", [4, 5, 6]), ("means", [2, 3, 4, 5, 6, 7])):
        one, two = (
            np.loadtxt(tmp_path / f"{name}.{table}.csv", str, delimiter=",", skiprows=1)
            for name in ("one", "two")
        )
        np.testing.assert_array_equal(np.delete(two, numbers, axis=1), np.delete(one, numbers, axis=1))
        # The ranks' lists have other histories, which changes the order of sums of up to 2e4 kJ/mol.
        np.testing.assert_allclose(two[:, numbers].astype(float), one[:, numbers].astype(float), 1e-5, 0.02)
