"""Runs stored with each version of the checkpoint still resume, and only with their own force field.

``stored/version-N.*`` is what ``nbocl run chain.top chain.gro --nve --dt 0.0005 --seed 1 --steps 40
--log-interval 10 --output-interval 20 -o version-N.xtc`` wrote. Never make them again.
"""

import csv
import shutil
from pathlib import Path

import mdtraj
import numpy as np
import pytest
from samples import CHAIN, gromacs_top, write_gro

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


def write_inputs(topology=TOPOLOGY):
    Path("chain.top").write_text(topology)
    write_gro(Path("chain.gro"), np.vstack([CHAIN, CHAIN[4]]))


def resume(command, version, topology=TOPOLOGY):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    write_inputs(topology)
    return command("run", "chain.top", "chain.gro", "--steps", 80, "--resume", "-o", f"version-{version}.xtc")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_goes_on_at_the_same_energy(command, version):
    assert resume(command, version).status == 0
    log = Path(f"version-{version}.csv").read_text()
    assert log.startswith((STORED / f"version-{version}.csv").read_text())
    rows = list(csv.DictReader(log.splitlines()))
    time, total, kinetic = (
        np.array([float(row[name]) for row in rows]) for name in ("time", "total", "kinetic")
    )
    np.testing.assert_allclose(time, 0.005 * np.arange(9))
    assert np.ptp(total) < 0.02 * np.ptp(kinetic)
    assert len(mdtraj.formats.XTCTrajectoryFile(f"version-{version}.xtc")) == 5


def test_the_choice_of_constraints_comes_from_the_checkpoint(command):
    write_inputs()
    run = ["run", "chain.top", "chain.gro", "-o", "run.xtc", "--resume", "--steps"]
    assert command(*run, 2, "--constraints", "all-bonds").status == 0
    assert "11 degrees of freedom" in command(*run, 4).out  # 15, less four bonds
    assert command(*run, 6, "--constraints", "all-bonds").status == 0
    assert "has --constraints all-bonds" in command(*run, 8, "--constraints", "none").err


@pytest.mark.parametrize(
    ("old", "new"),
    [("yes 0.5 0.8", "yes 0.5 0.7"), ("yes 0.5", "yes 0.6"), ("1 2 yes", "1 3 yes"), ("5 1 0.4", "5 1 0.5")],
    ids=["fudgeQQ", "fudgeLJ", "mixing rule", "site"],
)
def test_any_change_of_the_force_field_is_refused(command, old, new):
    outcome = resume(command, 2, TOPOLOGY.replace(old, new))
    assert outcome.status == 1 and "another system or force field" in outcome.err
