"""States that nbocl writes, read back by OpenMM, mdtraj, ASE and GROMACS."""

from dataclasses import replace

import ase.io
import mdtraj
import numpy as np
import openmm
import pytest
from gromacs import needs_gromacs
from grompp import gmx
from openmm import app, unit
from samples import CHAIN, gromacs_top
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.io.structures import Snapshot, write_pdb, write_structure

REDUCED = np.array([[3.0, 0, 0], [0.5, 3.1, 0], [-0.7, 1.1, 2.9]])
VELOCITIES = np.random.default_rng(0).normal(size=(5, 3))


@pytest.fixture
def chain(tmp_path):
    """Five atoms with names and numbers that fill their columns."""
    topology = mdtraj.Topology()
    lipid = topology.add_residue("POPC", topology.add_chain("L"), -3)
    atoms = [topology.add_atom(name, mdtraj.element.carbon, lipid) for name in ("C1", "C210", "C3")]
    ligand = topology.add_residue("LIG", topology.add_chain("X"), 1030)
    atoms += [topology.add_atom(name, mdtraj.element.chlorine, ligand) for name in ("CL1", "CL2")]
    for one, other in ((0, 1), (1, 2), (3, 4)):
        topology.add_bond(atoms[one], atoms[other])
    (tmp_path / "chain.top").write_text(gromacs_top())
    return replace(nbocl.load(tmp_path / "chain.top"), topology=topology)


def read_with_openmm(path):
    """Return the positions, the box and the velocities, or None for those that it does not read."""
    if path.suffix == ".xml":
        state = openmm.XmlSerializer.deserialize(path.read_text())
        values = state.getPositions(), state.getPeriodicBoxVectors(), state.getVelocities()
    elif path.suffix == ".rst7":
        file = app.AmberInpcrdFile(str(path))
        values = file.positions, file.boxVectors, file.velocities
    elif path.suffix == ".gro":
        file = app.GromacsGroFile(str(path))
        values = file.positions, file.getPeriodicBoxVectors(), None
    else:
        file = app.PDBFile(str(path))
        values = file.positions, file.topology.getPeriodicBoxVectors(), None
    md = unit.md_unit_system
    return [each and np.array([row.value_in_unit_system(md) for row in each]) for each in values]


@pytest.mark.parametrize(
    ("suffix", "rounding"), [(".gro", 5e-4), (".rst7", 1e-7), (".xml", 1e-12), (".pdb", 3e-4)]
)
def test_a_turned_and_skewed_box_comes_back_in_the_form_that_engines_need(tmp_path, chain, suffix, rounding):
    turn = Rotation.from_rotvec([0.3, -1.0, 2.0]).as_matrix()
    skewed = np.array([[1, 0, 0], [1, 1, 0], [-2, 1, 1]]) @ REDUCED
    path = tmp_path / f"state{suffix}"
    write_structure(path, chain, Snapshot(CHAIN @ turn, skewed @ turn, VELOCITIES @ turn, 2.5))
    positions, box, velocities = read_with_openmm(path)
    np.testing.assert_allclose(positions, CHAIN, atol=rounding, rtol=0)
    np.testing.assert_allclose(box, REDUCED, atol=rounding, rtol=0)
    if velocities is not None:
        np.testing.assert_allclose(velocities, VELOCITIES, atol=2e-7)
    loaded = nbocl.load(tmp_path / "chain.top", path)
    np.testing.assert_allclose(loaded.positions, CHAIN, atol=rounding, rtol=0)
    if suffix != ".pdb":
        np.testing.assert_allclose(loaded.velocities, VELOCITIES, atol=5e-5 if suffix == ".gro" else 2e-7)


@pytest.mark.parametrize("suffix", [".gro", ".pdb"])
def test_names_and_numbers_are_the_systems(tmp_path, chain, suffix):
    write_structure(tmp_path / f"state{suffix}", chain, Snapshot(CHAIN, REDUCED))
    topology = mdtraj.load(tmp_path / f"state{suffix}").topology
    assert list(map(str, topology.atoms)) == [
        "POPC-3-C1",
        "POPC-3-C210",
        "POPC-3-C3",
        "LIG1030-CL1",
        "LIG1030-CL2",
    ]
    if suffix == ".pdb":
        assert [each.chain_id for each in topology.chains] == ["L", "X"]
        assert [atom.element.symbol for atom in topology.atoms] == ["C", "C", "C", "Cl", "Cl"]
        assert sorted((one.index, other.index) for one, other in topology.bonds) == [(0, 1), (1, 2), (3, 4)]


def test_a_selection_keeps_its_own_bonds(tmp_path, chain):
    write_pdb(tmp_path / "part.pdb", chain, Snapshot(CHAIN, None), np.array([0, 3, 4]), "part")
    frame = mdtraj.load(tmp_path / "part.pdb")
    np.testing.assert_allclose(frame.xyz[0], CHAIN[[0, 3, 4]], atol=1e-4)
    assert [(one.name, other.name) for one, other in frame.topology.bonds] == [("CL1", "CL2")]


def test_a_long_number_loses_decimals_and_one_that_cannot_fit_loses_nothing(tmp_path, chain):
    path = tmp_path / "far.pdb"
    write_structure(path, chain, Snapshot(CHAIN - 2000, None))
    np.testing.assert_allclose(read_with_openmm(path)[0], CHAIN - 2000, atol=0.01)
    before = path.read_bytes()
    with pytest.raises(nbocl.Error, match=r"far.pdb has no room .*\.xml"):
        write_structure(path, chain, Snapshot(CHAIN + 1e8, None))
    assert path.read_bytes() == before and not list(tmp_path.glob("*.part"))


@pytest.mark.parametrize("excess", [0, 2e-16, 1e-7, 3e-6])
@pytest.mark.parametrize("sign", [1, -1])
def test_openmm_takes_a_box_that_leans_by_a_rounded_half(tmp_path, chain, sign, excess):
    half = sign * (0.5 + excess)
    box = 7.0 * np.array([[1, 0, 0], [half, 1, 0], [half, half, 0.5**0.5]])
    write_structure(tmp_path / "end.xml", chain, Snapshot(CHAIN, box, VELOCITIES))
    vectors = read_with_openmm(tmp_path / "end.xml")[1]
    openmm.System().setDefaultPeriodicBoxVectors(*vectors)  # which has the same test as a Context
    multiples = vectors @ np.linalg.inv(box)
    np.testing.assert_allclose(multiples, multiples.round(), atol=1e-14)


def awkward_topology(waters):
    """Return a ligand with repeated names and sites, two residues of one number, and four-site waters."""
    topology = mdtraj.Topology()
    ligand = [
        ("CL", "Cl"),
        ("CL", "Cl"),
        ("CL2", "Cl"),
        ("H1234", "H"),
        ("H1235", "H"),
        ("LP", "VS"),
        ("HS", "VS"),
    ]
    water = [("OW", "O"), ("HW1", "H"), ("HW2", "H"), ("MW", "VS")]
    residues = [("LIG", 1, ligand), *[("GLY", 52, [("CA", "C")])] * 2]
    chain = topology.add_chain("A")
    for name, number, atoms in [*residues, *(("SOL", 53 + n, water) for n in range(waters))]:
        residue = topology.add_residue(name, chain, number)
        for atom, symbol in atoms:
            topology.add_atom(atom, mdtraj.element.get_by_symbol(symbol), residue)
    return topology


def read_with_gromacs(path):
    gmx(path.parent, "editconf", "-f", path, "-o", "copy.g96")
    text = (path.parent / "copy.g96").read_text()
    rows, box = (text.split(f"{block}\n")[1].split("END")[0] for block in ("POSITION", "BOX"))
    vectors = np.array(box.split(), float)[[0, 3, 4, 5, 1, 6, 7, 8, 2]].reshape(3, 3)
    return np.array([row.split()[-3:] for row in rows.splitlines()], float), vectors


def read_with_ase(path):
    atoms = ase.io.read(path)
    return atoms.positions / 10, atoms.cell[:] / 10


def read_with_mdtraj(path):
    frame = mdtraj.load(path)
    return frame.xyz[0], frame.unitcell_vectors[0]


@pytest.mark.parametrize("waters", [2, pytest.param(25_000, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("suffix", [".gro", ".pdb"])
@pytest.mark.parametrize(
    "read",
    [read_with_openmm, read_with_mdtraj, read_with_ase, pytest.param(read_with_gromacs, marks=needs_gromacs)],
)
def test_other_programs_find_every_atom_in_its_place(tmp_path, chain, read, suffix, waters):
    topology, path = awkward_topology(waters), tmp_path / f"end{suffix}"
    positions, velocities = np.random.default_rng(1).uniform(-1, 1, (2, topology.n_atoms, 3))
    state = Snapshot(150 * positions, 50 * REDUCED, 20 * velocities)  # so that the columns run together
    write_structure(path, replace(chain, topology=topology), state)
    found, box, *_ = read(path)
    # Below −1000 Å a PDB file has two decimals, and its angles have two.
    np.testing.assert_allclose(found, state.positions, atol=1.1e-3, rtol=0)
    np.testing.assert_allclose(box, state.box, atol=0.02, rtol=0)


def test_a_pdb_file_tells_repeated_names_and_numbers_apart(tmp_path, chain):
    system = replace(chain, topology=awkward_topology(0))
    write_pdb(tmp_path / "run.pdb", system, Snapshot(np.zeros((9, 3)), None), None, "first frame")
    topology = app.PDBFile(str(tmp_path / "run.pdb")).topology
    assert [residue.id + residue.insertionCode.strip() for residue in topology.residues()] == [
        "1",
        "52",
        "52A",
    ]
    assert [atom.name for atom in topology.atoms()][:3] == ["CL", "CL3", "CL2"]
    assert [atom.element for atom in topology.atoms()][5:7] == [None, None]


def test_a_gro_file_refuses_a_position_that_would_move_its_decimal_point(tmp_path, chain):
    with pytest.raises(nbocl.Error, match=r"far.gro has no room .*\.xml"):
        write_structure(tmp_path / "far.gro", chain, Snapshot(CHAIN - 2000, None))


@pytest.mark.exhaustive
def test_bonds_past_atom_99999_are_read(tmp_path, chain):
    topology = mdtraj.Topology()
    gas = topology.add_chain("A")
    for number in range(1, 50_004):
        residue = topology.add_residue("NN", gas, number)
        topology.add_bond(
            *(topology.add_atom(name, mdtraj.element.nitrogen, residue) for name in ("N1", "N2"))
        )
    path, state = tmp_path / "gas.pdb", Snapshot(np.zeros((100_006, 3)), None)
    write_structure(path, replace(chain, topology=topology), state)
    bonds = [(one.index, other.index) for one, other in app.PDBFile(str(path)).topology.bonds()]
    assert sorted(bonds) == [(atom, atom + 1) for atom in range(0, 100_006, 2)]
