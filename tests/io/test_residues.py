"""Residue numbers and chains are those of the files, and a PDB file gives all of its atoms."""

import mdtraj
import numpy as np
import openmm
import pytest
from amber_samples import chain
from charmm_samples import CHARGES, TYPES, parameter_text, write_psf
from samples import CHAIN

import nbocl
from nbocl.io.coordinates import read_coordinates
from nbocl.io.files import Kind
from nbocl.io.structures import Snapshot, write_structure
from nbocl.io.trajectories.reader import Trajectory

RESIDUES = [("ALA", 0), ("GLY", 2), ("LIG", 4)]
OWNERS = [0, 0, 1, 1, 2]


def residues(system):
    return [(residue.chain.chain_id, residue.resSeq) for residue in system.topology.residues]


def pdb_line(position, name="C", residue="   1", chain=" ", location=" ", kind="MOL", segment=""):
    x, y, z = 10 * np.asarray(position)
    return (
        f"ATOM      1 {name:^4}{location}{kind:4}{chain}{residue:5}   {x:8.3f}{y:8.3f}{z:8.3f}{segment:>22}\n"
    )


def write_coordinates(path, numbers, chains="   "):
    rows = [(10 * CHAIN[atom], numbers[owner], chains[owner]) for atom, owner in enumerate(OWNERS)]
    if path.suffix == ".pdb":
        lines = [pdb_line(at / 10, "C", f"{number:4d}", name) for at, number, name in rows]
    elif path.suffix == ".gro":
        lines = [
            f"{number:5d}MOL      C    1" + "".join(f"{x / 10:8.3f}" for x in at) + "\n"
            for at, number, _ in rows
        ]
        lines = ["title\n5\n", *lines, "3 3 3\n"]
    else:
        lines = ["* title\n*\n    5\n"] + [
            "    1    1 MOL  C   " + "".join(f"{x:10.5f}" for x in at) + f" {name:4} {number:<4}   0.00000\n"
            for at, number, name in rows
        ]
    path.write_text("".join(lines))
    return path


def test_a_prmtop_that_stores_numbers_and_chains(tmp_path):
    path = chain(
        tmp_path / "a.prmtop", residues=RESIDUES, RESIDUE_NUMBER=[30, 31, 30], RESIDUE_CHAINID=[*"AAB"]
    )
    system = nbocl.load(path)
    assert residues(system) == [("A", 30), ("A", 31), ("B", 30)]
    assert system.topology.select("resSeq 30 and chainid 0").tolist() == [0, 1]
    write_structure(
        tmp_path / "out.pdb", system, Snapshot(positions=CHAIN, box=None, velocities=None, time=0)
    )
    written = mdtraj.load_topology(tmp_path / "out.pdb").residues
    assert [(residue.chain.chain_id, residue.resSeq) for residue in written] == residues(system)


def test_a_psfs_segments_and_ids(tmp_path):
    places = ["PROA 30 HSD", "PROA 30A GLY", "HETA -1 LIG"]
    atoms = [f"{places[OWNERS[atom]]} C {TYPES[atom]} {CHARGES[atom]} 12" for atom in range(5)]
    (tmp_path / "a.prm").write_text(parameter_text())
    files = write_psf(tmp_path / "a.psf", atoms), tmp_path / "a.prm"
    # VMD gives a chain the first letter of its segment.
    for more in ([], [write_coordinates(tmp_path / "a.pdb", [1, 2, 3], "PPH")]):
        system = nbocl.load(*files, *more)
        assert [name for name, _ in residues(system)] == ["PROA", "PROA", "HETA"]
        assert system.topology.select("segname PROA and resname HIS").tolist() == [0, 1]
    assert [number for _, number in residues(nbocl.load(*files))] == [30, 30, -1]


@pytest.mark.parametrize("suffix", ["pdb", "gro", "crd"])
def test_coordinates_number_the_residues_of_a_topology(tmp_path, suffix):
    top = chain(tmp_path / "a.prmtop", residues=RESIDUES)
    system = nbocl.load(top, write_coordinates(tmp_path / f"a.{suffix}", [30, 31, 500], "AAB"))
    assert residues(system) == list(zip([None] * 3 if suffix == "gro" else "AAB", [30, 31, 500], strict=True))
    assert [residue.name for residue in system.topology.residues] == ["ALA", "GLY", "LIG"]
    assert system.topology.n_bonds == 4
    np.testing.assert_allclose(system.positions, CHAIN)


@pytest.mark.parametrize("numbers", [[1, 2, 3], [7, 7, 7]], ids=["a plain count", "other residues"])
def test_a_topology_keeps_its_numbers_against_coordinates_that_know_less(tmp_path, numbers):
    top = chain(tmp_path / "a.prmtop", residues=RESIDUES, RESIDUE_NUMBER=[30, 31, 32])
    system = nbocl.load(top, write_coordinates(tmp_path / "a.gro", numbers))
    assert [number for _, number in residues(system)] == [30, 31, 32]


@pytest.mark.parametrize(
    "fields", [["   0", "   1"], ["A000", "A001"], ["2710", "2711"], ["10000", "10001"]], ids=" ".join
)
def test_numbers_go_on_past_the_width_of_their_column(tmp_path, fields):
    lines = [pdb_line(CHAIN[0], residue=field) for field in ["9999", *fields, fields[1]]]
    (tmp_path / "a.pdb").write_text("".join([*lines, pdb_line(CHAIN[0], residue="   0", chain="B")]))
    assert read_coordinates(tmp_path / "a.pdb", Kind.PDB).numbering.numbers == [9999, 10000, 10001, 10001, 0]


def serialized_chain(folder):
    system, force = openmm.System(), openmm.NonbondedForce()
    for charge in CHARGES:
        system.addParticle(12)
        force.addParticle(charge, 0.3, 0)
    system.addForce(force)
    (folder / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    return folder / "system.xml"


@pytest.mark.filterwarnings("error")
def test_a_pdb_whose_atom_names_repeat_gives_all_atoms_in_order(tmp_path):
    names = ["C", "O", "C", "C", "O"]
    (tmp_path / "a.pdb").write_text("".join(map(pdb_line, CHAIN, names)))
    np.testing.assert_allclose(nbocl.load(chain(tmp_path / "a.prmtop"), tmp_path / "a.pdb").positions, CHAIN)
    system = nbocl.load(serialized_chain(tmp_path), tmp_path / "a.pdb")
    np.testing.assert_allclose(system.positions, CHAIN)
    assert [(atom.name, atom.element.symbol) for atom in system.topology.atoms] == [(n, n) for n in names]


@pytest.mark.parametrize("second", ["more atoms", "another frame"])
def test_what_follows_end_in_a_pdb(tmp_path, second):
    lines = [pdb_line(position, f"C{index}") for index, position in enumerate(CHAIN)]
    moved = [pdb_line(position + 1, f"C{index}") for index, position in enumerate(CHAIN)]
    parts = (lines[:2], lines[2:]) if second == "more atoms" else (lines, moved)
    (tmp_path / "a.pdb").write_text("".join([*parts[0], "END\n", *parts[1], "END\n"]))
    np.testing.assert_allclose(nbocl.load(serialized_chain(tmp_path), tmp_path / "a.pdb").positions, CHAIN)


def test_a_serial_number_of_six_digits_loses_no_atom(tmp_path):
    (tmp_path / "a.pdb").write_text("".join(map(pdb_line, CHAIN)).replace("ATOM      1", "ATOM 100000"))
    assert nbocl.load(serialized_chain(tmp_path), tmp_path / "a.pdb").topology.n_atoms == 5


def test_a_topologys_own_names_outlast_new_chains(tmp_path):
    top = chain(tmp_path / "a.prmtop", residues=[("HIE", 0), ("GLY", 2), ("LIG", 4)])
    system = nbocl.load(top, write_coordinates(tmp_path / "a.pdb", [30, 31, 500], "AAB"))
    write_structure(tmp_path / "out.gro", system, Snapshot(CHAIN, None))
    assert system.topology.residue(0).name == "HIS"
    assert (tmp_path / "out.gro").read_text().splitlines()[2].startswith("   30HIE")


def test_each_atom_is_taken_at_its_first_location(tmp_path):
    other = np.full(3, 9.0)
    lines = [
        pdb_line(CHAIN[0], "C1", location="A"),
        pdb_line(other, "C1", location="B"),
        pdb_line(CHAIN[1], "C2"),
        pdb_line(CHAIN[2], "C1", "   2", location="B"),
        pdb_line(CHAIN[3], "C2", "   2", location="B"),
        pdb_line(other, "C1", "   2", location="C"),
        pdb_line(CHAIN[4], "C1", "   3", location="A", kind="SER"),
        pdb_line(other, "N1", "   3", location="B", kind="LYS"),
    ]
    (tmp_path / "a.pdb").write_text("".join(lines))
    np.testing.assert_allclose(nbocl.load(serialized_chain(tmp_path), tmp_path / "a.pdb").positions, CHAIN)
    np.testing.assert_allclose(next(iter(Trajectory(tmp_path / "a.pdb", 5, "top"))).positions, CHAIN)


def test_a_crd_whose_columns_run_together_or_that_lacks_a_position(tmp_path):
    top, crd = chain(tmp_path / "a.prmtop"), write_coordinates(tmp_path / "a.crd", [1, 1, 1])
    text = crd.read_text()
    crd.write_text(text.replace("  10.00000" * 3, "-100.00000" * 3))
    np.testing.assert_allclose(nbocl.load(top, crd).positions, [[-10] * 3, *CHAIN[1:]])
    crd.write_text(text.replace("  10.00000" * 3, "9999.00000" * 3))
    with pytest.raises(nbocl.Error, match="atom 1 is at 9999"):
        nbocl.load(top, crd)
