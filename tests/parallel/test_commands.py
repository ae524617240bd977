"""``nbocl rerun`` under mpiexec and with ``--memory``, and ``nbocl devices --bandwidth``."""

import re

import numpy as np
import pytest
from launcher import mpiexec
from samples import DATA, write_trajectory

import nbocl
from nbocl.cli import main
from nbocl.io.trajectories.reader import Trajectory
from nbocl.opencl.devices import choose_device
from nbocl.opencl.staging import modes_of

WATER = [DATA / "water.pdb", "--forcefield", "amber14/tip3p.xml", "--coulomb", "reaction-field"]
FRAMES, CLASHING, BOXLESS = 15, 4, 8


def status_of(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return ending.value.code or 0


def table(path):
    """Return the numbers and the statuses."""
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
    return cells[:, :-1].astype(float), cells[:, -1].tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a trajectory with a clash, and one in which a box is too small."""
    folder, system = tmp_path_factory.mktemp("rerun"), nbocl.load(WATER[0], forcefield=[WATER[2]])
    frames = system.positions + np.random.default_rng(0).normal(0, 0.003, (FRAMES, *system.positions.shape))
    boxes = np.tile(system.box, (FRAMES, 1, 1))
    boxes[BOXLESS] /= 4
    write_trajectory(folder / "shrunk.trr", frames, boxes)
    frames[CLASHING, 3] = frames[CLASHING, 0] + 1e-3
    write_trajectory(folder / "run.trr", frames, system.box)
    return folder


def test_ranks_write_the_table_and_the_forces_of_one_process(folder):
    def arguments(name):
        outputs = ["-o", folder / f"{name}.csv", "--forces", folder / f"{name}.npy"]
        return ["rerun", *WATER, folder / "run.trr", "--stride", 2, *outputs]

    process = mpiexec(3, "-m", "nbocl", *arguments("ranks"))
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Wrote 8 frames") == 1 and ", 3 ranks" in process.stdout
    assert process.stderr.count(f"frame {CLASHING}: atoms 0 and 3") == 1
    assert status_of(*arguments("one")) == 0

    (numbers, statuses), (expected, expected_statuses) = (
        table(folder / "ranks.csv"),
        table(folder / "one.csv"),
    )
    assert numbers[:, 0].tolist() == list(range(0, FRAMES, 2)) and statuses == expected_statuses
    # The ranks' lists have other histories, which changes the order of the sums.
    np.testing.assert_allclose(numbers, expected, rtol=1e-5)
    forces, expected_forces = np.load(folder / "ranks.npy"), np.load(folder / "one.npy")
    np.testing.assert_allclose(forces, expected_forces, atol=1e-5 * np.nanstd(expected_forces), rtol=1e-5)


def test_a_bad_frame_on_one_rank_ends_all_and_keeps_the_frames_before_it(folder):
    process = mpiexec(3, "-m", "nbocl", "rerun", *WATER, folder / "shrunk.trr", "-o", folder / "shrunk.csv")
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert process.stderr.count(f"error: frame {BOXLESS}: the cutoff is") == 1
    assert table(folder / "shrunk.csv")[0][:, 0].tolist() == list(range(BOXLESS))


def test_an_output_that_the_first_rank_refuses_ends_all(folder):
    (folder / "old.csv").write_text("kept")
    process = mpiexec(2, "-m", "nbocl", "rerun", *WATER, "-o", folder / "old.csv")
    assert process.returncode == 1 and process.stderr.count("old.csv exists") == 1
    assert (folder / "old.csv").read_text() == "kept"


@pytest.mark.parametrize("suffix", ["xtc", "dcd", "nc", "pdb", "gro", "xyz"])
def test_a_rank_reads_its_own_frames_of_any_format_even_if_there_are_none(tmp_path, suffix):
    positions = np.random.default_rng(0).random((5, 12, 3))
    path = write_trajectory(tmp_path / f"run.{suffix}", positions, np.eye(3))
    for first, numbers in ((0, [0, 3]), (1, [1, 4]), (2, [2]), (5, [])):
        frames = list(Trajectory(path, 12, "the test", stride=3, first=first))
        assert [frame.number for frame in frames] == numbers
        for frame in frames:
            np.testing.assert_allclose(frame.positions, positions[frame.number], atol=1e-3)


def test_rerun_takes_every_memory_mode_and_refuses_others(capfd):
    tables = set()
    for mode in modes_of(choose_device()):
        assert status_of("rerun", *WATER, "--memory", mode) == 0
        tables.add(capfd.readouterr().out)
    assert len(tables) == 1
    assert "memory is 'swap'" in status_of("rerun", *WATER, "--memory", "swap")


def test_bandwidth_gives_every_rate_and_each_modes_round_trip(capfd):
    assert status_of("devices", "--bandwidth") == 0
    device = choose_device()
    section = capfd.readouterr().out.split(f"\n\n{device.index}: ")[1].split("\n\n")[0]
    rates = dict(re.findall(r"    (\S.*?) +([\d.]+) GB/s", section))
    assert {"write", "read", "map", "unmap", "copy from mapped", "copy to mapped"} <= rates.keys()
    assert re.findall(r"(\S+) +[\d.]+ µs", section) == modes_of(device)
    assert section.count("(default)") == 1
