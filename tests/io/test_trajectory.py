"""Trajectories give back the frames that were written, whatever their format or their end."""

import gzip
import struct
import threading
import tracemalloc

import mdtraj
import numpy as np
import pytest
from openmm import Vec3, app, unit
from samples import few_waters, write_trajectory

import nbocl
from nbocl.io.trajectories.read_ahead import read_ahead
from nbocl.io.trajectories.reader import Trajectory
from nbocl.model.box import lower_triangular, reduction

pytestmark = pytest.mark.filterwarnings("ignore:the trajectory stores box lengths only")

ATOMS = 36
POSITIONS = np.random.default_rng(0).uniform(0.1, 2.9, (5, ATOMS, 3))
BOXES = np.array([np.diag([3.0, 3.1, 3.2]) * (1 + frame / 100) for frame in range(5)])
TIMES = 0.2 * np.arange(1, 6)
TIMED = ["xtc", "trr", "nc", "gro"]
STREAMED = [*TIMED, "dcd", "pdb", "mdcrd", "xyz", "lammpstrj"]


def write(folder, suffix, box=BOXES):
    # mdtraj gives every model of a PDB or mmCIF file the first cell.
    return write_trajectory(folder / f"run.{suffix}", POSITIONS, box, times=TIMES)


def read(path, **keywords):
    trajectory = Trajectory(path, ATOMS, "system.top", **keywords)
    return trajectory, list(trajectory)


def assert_frames(frames, numbers):
    assert [frame.number for frame in frames] == list(numbers)
    np.testing.assert_allclose([frame.positions for frame in frames], POSITIONS[list(numbers)], atol=6e-4)


@pytest.mark.parametrize("stride", [1, 2, 7])
@pytest.mark.parametrize("suffix", [*STREAMED, "cif"])
def test_frames_come_back_with_their_numbers_times_and_boxes(tmp_path, suffix, stride):
    trajectory, frames = read(write(tmp_path, suffix), stride=stride)
    assert_frames(frames, range(0, 5, stride))
    assert not trajectory.truncated
    np.testing.assert_allclose(
        [frame.time for frame in frames], TIMES[::stride] if suffix in TIMED else np.nan
    )
    if suffix == "xyz":
        assert all(frame.box is None for frame in frames)
    else:
        boxes = BOXES[:1] if suffix in ("pdb", "cif") else BOXES[::stride]
        np.testing.assert_allclose([frame.box for frame in frames][: len(boxes)], boxes, atol=1e-4)


@pytest.mark.parametrize("suffix", STREAMED)
def test_a_cut_anywhere_in_the_last_frame_is_reported(tmp_path, suffix):
    path = write(tmp_path, suffix)
    data = path.read_bytes()
    start = (
        write_trajectory(tmp_path / f"four.{suffix}", POSITIONS[:4], BOXES[:4], times=TIMES[:4])
        .stat()
        .st_size
    )
    # A PDB file's model begins at its first atom and is whole after its last z.
    first, last = (start + 100, data.rindex(b"ATOM") + 53) if suffix == "pdb" else (start + 6, len(data) - 2)
    for length in {first, last, last - 6, *range(first, last, 37)}:
        path.write_bytes(data[:length])
        trajectory, frames = read(path)
        assert (len(frames), trajectory.truncated) == (4, True), f"cut to {length} of {len(data)} bytes"
        assert_frames(frames, range(4))


@pytest.mark.parametrize("suffix", STREAMED)
def test_a_file_without_one_whole_frame_is_named(tmp_path, suffix):
    path = write(tmp_path, suffix)
    data = path.read_bytes()
    for damaged in (b"", data[:20], data[: len(data) // 10], bytes(range(256)) * 20):
        path.write_bytes(damaged)
        with pytest.raises(nbocl.Error, match=path.name):
            read(path)


@pytest.mark.parametrize("suffix", STREAMED)
def test_names_and_compression_change_nothing(tmp_path, suffix):
    data = write(tmp_path, suffix).read_bytes()
    saved = {f"é tat.{suffix.upper()}": data, f"run.{suffix}.gz": gzip.compress(data)}
    if suffix not in ("xtc", "trr", "nc", "dcd"):
        saved[f"windows.{suffix}"] = data.replace(b"\n", b"\r\n")
        saved[f"no last line end.{suffix}"] = data.rstrip()
        saved[f"blank end.{suffix}"] = data + b"\n\n"
    for name, content in saved.items():
        (tmp_path / name).write_bytes(content)
        trajectory, frames = read(tmp_path / name)
        assert_frames(frames, range(5))
        assert not trajectory.truncated, name


@pytest.mark.parametrize("suffix", STREAMED)
def test_another_number_of_atoms_gives_both_counts_and_both_names(tmp_path, suffix):
    with pytest.raises(nbocl.Error, match=f"run.{suffix} has 36 atoms but system.top has 40"):
        list(Trajectory(write(tmp_path, suffix), 40, "system.top"))


@pytest.mark.parametrize("atoms", [30, 35, 40])
def test_an_mdcrd_of_another_number_of_atoms_gives_no_frame(tmp_path, atoms):
    with pytest.raises(nbocl.Error, match=f"run.mdcrd has 36 atoms but system.top has {atoms}"):
        next(iter(Trajectory(write(tmp_path, "mdcrd"), atoms, "system.top")))


def test_an_mdcrd_takes_its_angles_from_the_system(tmp_path):
    octahedron = 3 * np.array([[1, 0, 0], [-1 / 3, 8**0.5 / 3, 0], [-1 / 3, -(2**0.5) / 3, 6**0.5 / 3]])
    _, frames = read(write(tmp_path, "mdcrd", 3.3 * np.eye(3)), system_box=octahedron)
    np.testing.assert_allclose(frames[0].box, 1.1 * octahedron, atol=1e-6)


def test_a_dcd_with_a_zero_cell_has_no_box(tmp_path):
    with mdtraj.formats.DCDTrajectoryFile(str(tmp_path / "run.dcd"), "w") as file:
        file.write(np.float32(10 * POSITIONS), np.zeros((5, 3), np.float32), np.full((5, 3), 90, np.float32))
    assert [frame.box for frame in read(tmp_path / "run.dcd")[1]] == [None] * 5


def test_a_dcd_from_openmm_has_its_times_and_a_skewed_box(tmp_path):
    box = np.array([[3, 0, 0], [1, 3, 0], [-1, 0.5, 3]])
    with open(tmp_path / "run.dcd", "wb") as file:
        writer = app.DCDFile(file, few_waters().topology, 0.002, firstStep=100, interval=100)
        for positions in POSITIONS:
            writer.writeModel(positions, periodicBoxVectors=[Vec3(*row) for row in box] * unit.nanometer)
    _, frames = read(tmp_path / "run.dcd")
    np.testing.assert_allclose([frame.time for frame in frames], TIMES, rtol=1e-6)
    np.testing.assert_allclose(lower_triangular(reduction(frames[0].box) @ frames[0].box), box, atol=1e-6)


def test_a_big_endian_dcd_with_fixed_atoms_and_charmms_shape_matrix(tmp_path):
    def record(content):
        return struct.pack(">i", len(content)) + content + struct.pack(">i", len(content))

    free = np.arange(10, ATOMS)
    control = struct.pack(">9if10i", 2, 0, 1, 0, 0, 0, 0, 0, 10, 1.0, 1, *[0] * 8, 36)
    parts = [b"CORD" + control, bytes(4), struct.pack(">i", ATOMS), (free + 1).astype(">i4").tobytes()]
    for stored in (POSITIONS[0], POSITIONS[1, free]):
        parts += [struct.pack(">6d", 30, -5, 31, -6, -7, 32), *(10 * stored.T).astype(">f4", order="C")]
    (tmp_path / "run.dcd").write_bytes(b"".join(record(bytes(part)) for part in parts))
    _, (_, second) = read(tmp_path / "run.dcd")
    np.testing.assert_allclose(second.positions, np.vstack([POSITIONS[0, :10], POSITIONS[1, 10:]]), atol=1e-6)
    np.testing.assert_allclose(second.box, [[3, -0.5, -0.6], [-0.5, 3.1, -0.7], [-0.6, -0.7, 3.2]])


def test_trr_frames_without_positions_are_passed_over(tmp_path):
    data = write(tmp_path, "trr").read_bytes()
    frames = [
        bytearray(data[start : start + len(data) // 5]) for start in range(0, len(data), len(data) // 5)
    ]
    frames[1][52:60] = frames[1][56:60] + frames[1][52:56]  # its positions become velocities
    (tmp_path / "run.trr").write_bytes(b"".join(frames))
    _, frames = read(tmp_path / "run.trr")
    np.testing.assert_allclose([frame.positions for frame in frames], POSITIONS[[0, 2, 3, 4]], atol=1e-6)


@pytest.mark.parametrize("suffix", ["xtc", "dcd", "nc", "pdb"])
def test_memory_does_not_grow_with_the_length(tmp_path, suffix):
    positions = np.random.default_rng(1).uniform(0, 3, (200, 300, 3))
    path = write_trajectory(tmp_path / f"long.{suffix}", positions, 3 * np.eye(3))
    next(iter(Trajectory(path, 300, "system.top")))  # imports
    tracemalloc.start()
    count = sum(1 for _ in read_ahead(iter(Trajectory(path, 300, "system.top"))))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 200
    assert peak < positions.nbytes / 4


def test_reading_runs_ahead_and_an_error_waits_its_turn():
    reached = threading.Event()

    def items():
        yield from (1, 2)
        reached.set()
        raise ValueError("damaged")

    ahead = read_ahead(items())
    assert next(ahead) == 1
    assert reached.wait(60)
    assert next(ahead) == 2
    with pytest.raises(ValueError, match="damaged"):
        next(ahead)
