"""States that nbocl writes, read back by OpenMM and by mdtraj."""

from dataclasses import replace

import mdtraj
import numpy as np
import openmm
import pytest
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
    ("suffix", "rounding"), [(".gro", 1e-7), (".rst7", 1e-7), (".xml", 1e-12), (".pdb", 3e-4)]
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
        np.testing.assert_allclose(loaded.velocities, VELOCITIES, atol=2e-7)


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
