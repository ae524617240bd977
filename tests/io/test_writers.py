"""Trajectories that nbocl writes, read back by mdtraj and by nbocl."""

import re
import subprocess
import sys

import mdtraj
import numpy as np
import pytest
from gromacs import needs_gromacs
from scipy.io import netcdf_file
from scipy.spatial.transform import Rotation

from nbocl.io.outputs import FILE_START
from nbocl.io.trajectories.reader import Trajectory
from nbocl.io.trajectories.writer import TrajectoryWriter, WrittenFrame

SUFFIXES = [".xtc", ".trr", ".dcd", ".nc"]
SKEWED = np.array([[3.0, 0, 0], [0.5, 3.1, 0], [-0.7, 1.1, 2.9]])
POSITIONS = np.random.default_rng(0).uniform(0, 3, (3, 20, 3))


def write(path, positions, box):
    with TrajectoryWriter(path, False, dt=0.002, interval=50) as writer:
        for number, frame in enumerate(positions):
            writer.add(WrittenFrame(50 * number, box, frame))
    return list(Trajectory(path, positions.shape[1], "the test"))


def assert_holds(frames, positions, box, suffix):
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2], rel=1e-6)
    rounding = 5.1e-4 if suffix == ".xtc" else 1e-6
    np.testing.assert_allclose([frame.positions for frame in frames], positions, atol=rounding, rtol=0)
    for frame in frames:
        assert frame.box is None if box is None else np.allclose(frame.box, box, atol=1e-6)


@pytest.mark.parametrize("box", [SKEWED, None], ids=["skewed", "none"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frames_come_back_with_their_times_and_boxes(tmp_path, suffix, box):
    path = tmp_path / f"run{suffix}"
    assert_holds(write(path, POSITIONS, box), POSITIONS, box, suffix)
    with mdtraj.open(str(path)) as file:
        assert len(file) == len(file.read()[0]) == 3


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_turned_box_is_set_upright_with_its_atoms_and_none_is_mirrored(tmp_path, handedness):
    turn = Rotation.from_rotvec([0.3, -1.0, 2.0]).as_matrix()
    frames = write(tmp_path / "run.dcd", POSITIONS @ turn, handedness * SKEWED @ turn)
    assert_holds(frames, POSITIONS, SKEWED, ".dcd")


@pytest.mark.filterwarnings("ignore:.*netCDF4")
def test_netcdf_is_written_without_netcdf4_too(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    assert_holds(write(tmp_path / "run.nc", POSITIONS, SKEWED), POSITIONS, SKEWED, ".nc")


# A limit on the size of files stands in for a disk that fills up. It is set in a process of its own.
FILL = """
import resource, sys
from pathlib import Path
import numpy as np
from nbocl.io.files import describe_failure
from nbocl.io.trajectories.writer import TrajectoryWriter, WrittenFrame

positions = np.random.default_rng(0).uniform(0, 3, (100, 3))
for path in map(Path, sys.argv[1:]):
    with TrajectoryWriter(path, False, 0.002, 1) as writer:
        writer.add(WrittenFrame(0, 3 * np.eye(3), positions))
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            writer.add(WrittenFrame(0, 3 * np.eye(3), positions))
        except OSError as error:
            print(describe_failure(error))
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
"""


def test_a_frame_that_meets_a_full_disk_is_reported_and_the_earlier_ones_stay(tmp_path):
    pytest.importorskip("resource")
    paths = [tmp_path / f"run{suffix}" for suffix in (".xtc", ".trr", ".dcd", ".nc")]
    done = subprocess.run([sys.executable, "-B", "-c", FILL, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("File too large; free some space") == len(paths)
    for path in paths:
        trajectory = Trajectory(path, 100, "the test")
        assert len(list(trajectory)) == 1 and not trajectory.truncated


def write_moving(path):
    """Write three frames in a turned box, with a stop after the second, and return their velocities."""
    turn = Rotation.from_rotvec([0.3, -1.0, 2.0]).as_matrix()
    velocities, position = np.random.default_rng(1).normal(size=POSITIONS.shape), FILE_START
    for frames in ([0, 1], [2]):
        with TrajectoryWriter(path, True, 0.002, 50, position) as writer:
            for frame in frames:
                writer.add(
                    WrittenFrame(50 * frame, SKEWED @ turn, POSITIONS[frame] @ turn, velocities[frame] @ turn)
                )
            position = writer.sync()
    assert_holds(list(Trajectory(path, 20, "the test")), POSITIONS, SKEWED, path.suffix)
    return velocities


@needs_gromacs
def test_gromacs_reads_the_velocities_of_a_trr_file(tmp_path):
    velocities = write_moving(tmp_path / "run.trr")
    dump = subprocess.run(
        ["gmx", "dump", "-f", tmp_path / "run.trr"], capture_output=True, encoding="latin-1"
    )
    rows = [row.split(",") for row in re.findall(r" v\[ *\d+\]=\{(.*)\}", dump.stdout)]
    np.testing.assert_allclose(np.array(rows, float), velocities.reshape(-1, 3), rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*netCDF4")
@pytest.mark.parametrize("has_netcdf4", [True, False])
def test_netcdf_velocities_follow_ambers_convention(tmp_path, monkeypatch, has_netcdf4):
    if not has_netcdf4:
        monkeypatch.setitem(sys.modules, "netCDF4", None)
    velocities = write_moving(tmp_path / "run.nc")
    with netcdf_file(tmp_path / "run.nc", mmap=False) as file:
        stored = file.variables["velocities"]
        assert (file.Conventions, file.version_byte) == (b"AMBER", 2)
        assert stored.dimensions == ("frame", "atom", "spatial")
        assert (stored.units, stored.scale_factor) == (b"angstrom/picosecond", np.float32(20.455))
        np.testing.assert_allclose(stored[:] * 20.455, 10 * velocities, atol=1e-5)
