"""The ways in which programs write the same trajectory format."""

import struct

import numpy as np
import pytest
import scipy.linalg
from scipy.io import netcdf_file

import nbocl
from nbocl.io.trajectories.reader import Trajectory

POSITIONS = np.random.default_rng(0).uniform(0.1, 2.9, (3, 20, 3)).round(4)
SKEWED = np.array([[3, 0, 0], [-1, 3.2, 0], [0.5, -0.7, 3.4]])
LENGTHS = 10 * np.linalg.norm(SKEWED, axis=1)
ANGLES = np.degrees(np.arccos((100 * SKEWED @ SKEWED.T / np.outer(LENGTHS, LENGTHS))[[1, 0, 0], [2, 2, 1]]))


def read(path, content, atoms=20, **keywords):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    trajectory = Trajectory(path, atoms, "system.top", **keywords)
    frames = list(trajectory)
    assert not trajectory.truncated
    return frames


def check(frames, box, atoms=20):
    np.testing.assert_allclose([frame.positions for frame in frames], POSITIONS[:, :atoms], atol=1e-6)
    for frame in frames:
        assert frame.box is None if box is None else np.allclose(frame.box, box, atol=1e-4)


def spaced(values):
    return " ".join(f"{value:.6f}" for value in np.ravel(values))


def record(content, size=None):
    marker = struct.pack("<i", size or len(content))
    return marker + content + marker


def dcd(cell=None, version=24, title=None, charges=False):
    control = struct.pack("<9if10i", 3, 0, 1, *[0] * 6, 1, cell is not None, 0, charges, *[0] * 6, version)
    parts = [record(b"CORD" + control), title or record(bytes(4)), record(struct.pack("<i", 20))]
    for positions in POSITIONS:
        parts += [] if cell is None else [record(struct.pack("<6d", *cell))]
        parts += [
            record(np.float32(10 * axis).tobytes()) for axis in (*positions.T, *[np.ones(20)] * charges)
        ]
    return b"".join(parts)


@pytest.mark.parametrize(
    ("lengths", "angles"), [([40] * 3, [109.4712] * 3), ([40, 42, 44], [90, 91.5, 90]), ([140] * 3, [60] * 3)]
)
def test_charmms_shape_matrix_is_known_by_its_version(tmp_path, lengths, angles):
    a, b, c = np.cos(np.radians(angles))
    shape = scipy.linalg.sqrtm(np.outer(lengths, lengths) * [[1, c, b], [c, 1, a], [b, a, 1]]).real
    check(read(tmp_path / "a.dcd", dcd(shape[np.tril_indices(3)], version=42)), shape / 10)


@pytest.mark.parametrize("skew", [ANGLES, np.cos(np.radians(ANGLES))], ids=["degrees", "cosines"])
def test_other_programs_store_a_cell_in_a_dcd(tmp_path, skew):
    cell = [LENGTHS[0], skew[2], LENGTHS[1], skew[1], skew[0], LENGTHS[2]]
    check(read(tmp_path / "a.dcd", dcd(cell)), SKEWED)


def test_a_dcd_with_a_title_of_the_wrong_length_or_with_charges(tmp_path):
    check(read(tmp_path / "a.dcd", dcd(title=record(struct.pack("<i", 3) + bytes(240), 164))), None)
    check(read(tmp_path / "a.dcd", dcd(version=42, charges=True)), None)


def mdcrd(atoms, cell=(), header=""):
    lines = ["title"]
    for positions in POSITIONS:
        fields = [f"{value:8.3f}" for value in 10 * positions[:atoms].ravel()]
        lines += [header] * bool(header) + ["".join(fields[at : at + 10]) for at in range(0, len(fields), 10)]
        lines += ["".join(f"{value:8.3f}" for value in cell)] * bool(len(cell))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("header", ["", "REMD         1        2     1000  300.000"])
@pytest.mark.parametrize("atoms", [1, 2, 7, 10, 11, 12, 20])
def test_an_mdcrd_has_a_box_of_no_three_or_six_numbers(tmp_path, atoms, header):
    check(read(tmp_path / "a.mdcrd", mdcrd(atoms, (), header), atoms), None, atoms)
    for cell in (LENGTHS, [*LENGTHS, *ANGLES]):
        frames = read(
            tmp_path / "a.mdcrd",
            mdcrd(atoms, cell, header),
            atoms,
            system_box=SKEWED * 0.9 ** (len(cell) == 3),
        )
        check(frames, SKEWED, atoms)


def test_three_box_numbers_and_no_box_in_the_system_give_right_angles_and_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="takes the angles for 90°"):
        check(read(tmp_path / "a.mdcrd", mdcrd(20, [30, 31, 32])), np.diag([3.0, 3.1, 3.2]))


@pytest.mark.parametrize("name", ["a.arc", "a.xyz"])
@pytest.mark.parametrize("box", [None, SKEWED])
def test_a_tinker_archive(tmp_path, name, box):
    lines = []
    for positions in POSITIONS:
        lines += ["    20  a title", *[spaced([LENGTHS, ANGLES])] * (box is not None)]
        lines += [
            f"{atom + 1:6d}  CT  {spaced(10 * at)}    83" + "     2" * (atom % 3)
            for atom, at in enumerate(positions)
        ]
    check(read(tmp_path / name, "\n".join(lines)), box)


def test_an_extended_xyz_file_has_its_lattice_and_columns(tmp_path):
    comment = f'Lattice="{spaced(10 * SKEWED)}" Properties=species:S:1:forces:R:3:pos:R:3 pbc="T T T"'
    frames = (["20", comment, *(f"Ar 7.0 8.0 9.0 {spaced(10 * at)}" for at in frame)] for frame in POSITIONS)
    text = "\n".join(line for frame in frames for line in frame)
    check(read(tmp_path / "a.xyz", text), SKEWED)
    check(read(tmp_path / "a.xyz", text.replace("T T T", "F F F")), None)


ORIGIN = np.array([-1.5, 0.2, 0.3])
IMAGES = np.random.default_rng(1).integers(-2, 3, (20, 3))


def dump(columns, convert, start="", scale=10, boundaries="pp pp pp"):
    """Write the atoms in reverse. The bounds of a tilted box are those of the upright box around it."""
    corners = ORIGIN + np.indices((2, 2, 2)).reshape(3, -1).T @ SKEWED
    bounds = scale * np.column_stack([corners.min(axis=0), corners.max(axis=0), SKEWED[[1, 2, 2], [0, 0, 1]]])
    lines = []
    for positions in POSITIONS:
        lines += [start + "ITEM: TIMESTEP", "0", "ITEM: NUMBER OF ATOMS", "20"]
        lines += [
            f"ITEM: BOX BOUNDS xy xz yz {boundaries}",
            *map(spaced, bounds),
            f"ITEM: ATOMS type id {columns}",
        ]
        lines += [f"1 {atom + 1} {' '.join(map(str, row))}" for atom, row in enumerate(convert(positions))][
            ::-1
        ]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("columns", "convert"),
    [
        ("x y z", lambda x: 10 * x),
        ("xu yu zu q", lambda x: np.c_[10 * x, np.ones(20)]),
        ("xs ys zs", lambda x: (x - ORIGIN) @ np.linalg.inv(SKEWED)),
        ("xsu ysu zsu", lambda x: (x - ORIGIN) @ np.linalg.inv(SKEWED)),
        ("ix iy iz x y z", lambda x: np.c_[IMAGES, 10 * (x - IMAGES @ SKEWED)]),
    ],
)
def test_each_kind_of_lammps_coordinates(tmp_path, columns, convert):
    check(read(tmp_path / "a.lammpstrj", dump(columns, convert)), SKEWED)


def test_a_lammps_dump_that_states_its_units_and_times(tmp_path):
    frames = read(
        tmp_path / "a.lammpstrj", dump("x y z", np.asarray, "ITEM: UNITS\nnano\nITEM: TIME\n0.5\n", 1)
    )
    check(frames, SKEWED)
    assert frames[0].time == 500


@pytest.mark.parametrize(
    ("name", "content", "feature"),
    [
        ("a.lammpstrj", dump("vx vy vz", np.asarray), "have no positions"),
        ("a.lammpstrj", dump("x y z", np.asarray, "ITEM: UNITS\nlj\n"), "units are lj"),
        ("a.lammpstrj", dump("x y z", np.asarray, boundaries="pp pp fs"), "periodic on some axes only"),
        ("a.dcd", dcd().replace(b"CORD", b"VELD"), "holds velocities"),
        ("a.mdcrd", mdcrd(20).replace(f"{10 * POSITIONS[1, 0, 0]:8.3f}", "*" * 8), "asterisks"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_whole_file_that_cannot_be_scored_says_why(tmp_path, name, content, feature):
    with pytest.raises(nbocl.Error, match=feature) as error:
        read(tmp_path / name, content)
    assert "is whole" not in str(error.value)


def test_a_netcdf_file_of_velocities_says_so(tmp_path):
    with netcdf_file(tmp_path / "a.nc", "w", version=2) as file:
        for name, size in (("frame", None), ("atom", 20), ("spatial", 3)):
            file.createDimension(name, size)
        file.createVariable("velocities", "f", ("frame", "atom", "spatial"))[:] = POSITIONS
    with pytest.raises(nbocl.Error, match="holds velocities; give the trajectory of the positions"):
        list(Trajectory(tmp_path / "a.nc", 20, "system.top"))
