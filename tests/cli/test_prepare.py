"""nbocl prepare: what it adds, what it says, and what it refuses."""

import gzip
import random
import re
from collections import Counter
from importlib import resources
from pathlib import Path

import mdtraj
import numpy as np
import openmm
import pytest
from openmm import app
from runs import assert_fails, contents, log
from samples import AMBER14, DATA, bare_peptide

import nbocl
from nbocl.model import nearest_image, shortest_translation

FORCE_FIELD = [word for name in AMBER14 for word in ("--forcefield", name)]
VACUUM = [*FORCE_FIELD, "--padding", "none", "--no-minimize", "-o", "system.xml"]
VILLIN = "LEU SER ASP GLU ASP PHE LYS ALA VAL PHE GLY MET THR ARG SER ALA PHE ALA ASN LEU PRO LEU TRP LYS GLN"
VILLIN = [*VILLIN.split(), "GLN", "HIS", "LEU", "LYS", "LYS", "GLU", "LYS", "GLY", "LEU", "PHE"]
CHARGE = 2  # five lysines and an arginine, against two aspartates and two glutamates
ATOMS = 582  # of that sequence at pH 7


def hetero(serial, name, residue, number, x, element):
    place = f"{x:8.3f}   0.000   0.000"
    return f"HETATM{serial:5} {name:4} {residue:>3} A{number:4}    {place}  1.00  0.00{element:>12}\n"


@pytest.fixture(scope="module")
def heavy():
    """The lines of the heavy atoms of the villin headpiece that OpenMM ships."""
    lines = (resources.files("openmm") / "app/data/test.pdb").read_text().splitlines(keepends=True)
    protein = [
        line for line in lines if line.startswith("ATOM") and line[17:20].replace("HIE", "HIS") in VILLIN
    ]
    lines = [line[:21] + "A" + line[22:] for line in protein if line[12:16].strip(" 123")[0] != "H"]
    return [line.replace("HIE", "HIS") for line in lines]


def write(lines, name="bare.pdb"):
    Path(name).write_text("".join(lines))
    return name


def without(lines, *numbers):
    return [line for line in lines if int(line[22:26]) not in numbers]


def seqres(names):
    rows = [" ".join(names[start : start + 13]) for start in range(0, len(names), 13)]
    return [f"SEQRES {number:3} A {len(names):4}  {row}\n" for number, row in enumerate(rows, 1)]


def written():
    return nbocl.load("system.xml", "system.pdb")


def test_a_bare_structure_becomes_a_neutral_system_that_runs_as_it_is(command, heavy):
    outcome = command(
        "prepare", write(heavy), *FORCE_FIELD, "--padding", 0.7, "--salt", 0.5, "-o", "system.xml"
    )
    assert outcome.status == 0
    system = written()
    counts = Counter(residue.name for residue in system.topology.residues)
    assert f"{ATOMS - len(heavy)} hydrogens" in outcome.out
    assert f"{counts['HOH']} HOH, {counts['NA']} NA, {counts['CL']} CL" in outcome.out
    assert counts["CL"] - counts["NA"] == CHARGE and abs(system.particles.charges.sum()) < 1e-4
    assert counts["NA"] / counts["HOH"] == pytest.approx(0.5 / 55.4, rel=0.05)
    assert system.settings == nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14).settings

    protein = system.positions[:ATOMS]
    longest = np.linalg.norm(protein[:, None] - protein, axis=2).max()
    assert longest + 1.4 <= shortest_translation(system.box) + 0.05 <= longest + 2
    np.testing.assert_allclose(protein.mean(axis=0) @ np.linalg.inv(system.box), 0.5, atol=0.1)
    before, after = (mdtraj.load(name) for name in ("bare.pdb", "system.pdb"))
    moves = (
        after.xyz[0, after.top.select("name CA and protein")] - before.xyz[0, before.top.select("name CA")]
    )
    assert moves.std(axis=0).max() < 0.02

    assert command("run", "system.xml", "system.pdb", "--steps", 100, "-o", "md.xtc").status == 0
    assert max(row["temperature"] for row in log("md.csv")) < 315


def test_the_files_are_openmms_and_python_writes_the_same_bytes(command, heavy):
    options = {"padding": 0.3, "shape": "octahedron", "cation": "K+", "minimize": False}
    flags = ["--padding", 0.3, "--shape", "octahedron", "--cation", "K+", "--no-minimize"]
    command("prepare", write(heavy), *FORCE_FIELD, *flags, "-o", "system.xml")
    state = random.getstate()
    system = nbocl.prepare("bare.pdb", AMBER14, output="python.xml", **options)
    assert random.getstate() == state
    for suffix in (".xml", ".pdb"):
        assert Path("python" + suffix).read_bytes() == Path("system" + suffix).read_bytes()
    np.testing.assert_allclose(system.positions, written().positions, atol=6e-5)

    structure = app.PDBFile("system.pdb")
    theirs = app.ForceField(*AMBER14).createSystem(structure.topology, app.PME, 0.9, app.HBonds)
    ours = openmm.XmlSerializer.deserialize(Path("system.xml").read_text())
    assert nbocl.model.parts.parts_of(nbocl.from_openmm(ours)) == nbocl.model.parts.parts_of(
        nbocl.from_openmm(theirs)
    )
    assert "K" in {residue.name for residue in structure.topology.residues()}
    with pytest.raises(nbocl.Error, match=r"bare\.pdb is one of the inputs"):
        nbocl.run(system, steps=1, output="bare.xtc", force=True)


def test_missing_atoms_and_loops_are_built_and_tails_are_not(command, heavy):
    lines = [line for line in without(heavy, 11, 12) if line[12:26] != " NZ  LYS A   7"]
    outcome = command("prepare", write([*seqres(["GLY", "SER", *VILLIN]), *lines]), *VACUUM)
    for words in ("loop of 2 residues before THR A:13", "2 residues of the sequence before LEU A:1"):
        assert words in outcome.out
    assert "1 heavy atom, to LYS A:7" in outcome.out
    system = written()
    assert [residue.name for residue in system.topology.residues] == VILLIN and len(system.masses) == ATOMS
    assert system.box is None and system.settings.cutoff is None


def test_a_gap_that_cannot_be_built_is_refused_or_cut(command, heavy):
    assert_fails(
        command("prepare", write(without(heavy, 11, 12)), *VACUUM), "PHE A:10 and THR A:13", "SEQRES"
    )
    long = [*seqres(VILLIN), *without(heavy, *range(5, 30))]
    assert_fails(command("prepare", write(long), *VACUUM), "25 residues before LYS A:30", "--cut-gaps")
    assert "between GLU A:4 and LYS A:30" in command("prepare", "bare.pdb", *VACUUM, "--cut-gaps").out
    system = written()
    bonds = np.array([[atom.index for atom in bond] for bond in system.topology.bonds])
    assert np.linalg.norm(np.subtract(*system.positions[bonds.T]), axis=1).max() < 0.2
    assert len(system.topology.select("name OXT")) == 2


def test_a_residue_without_parameters_is_named_until_it_is_removed(command, heavy):
    others = [hetero(900, " S", "SO4", 101, 0, "S"), hetero(901, " O1", "SO4", 101, 1.5, "O")]
    others += [hetero(902, "ZN", "ZN", 102, 4, "ZN"), hetero(903, " O", "HOH", 103, 6.1, "O")]
    write([*heavy, *others, "CONECT  900  901\n", "CONECT  902  903\n"])  # and no TER
    before = contents()
    outcome = command("prepare", "bare.pdb", *VACUUM)
    assert_fails(outcome, "no parameters for SO4 A:101;")
    assert all(way in outcome.err for way in ("--remove 'resname SO4'", "--standardize", "antechamber"))
    assert contents() == before
    outcome = command("prepare", "bare.pdb", *VACUUM, "--remove", "resname SO4")
    assert "2 atoms, of SO4 A:101" in outcome.out and "1 water of the structure" in outcome.out
    assert len(written().masses) == ATOMS + 1 + 3
    assert written().particles.charges.sum() == pytest.approx(CHARGE + 2, abs=1e-4)


def test_only_selenomethionine_is_standardized_unasked(command, heavy):
    lines = [line.replace(" SD  MET", "SE   MSE").replace("MET", "MSE") for line in heavy]
    write([*seqres(["MSE" if name == "MET" else name for name in VILLIN]), *without(lines, 20)])
    assert "MSE A:12 by MET" in command("prepare", "bare.pdb", *VACUUM).out
    assert len(written().masses) == ATOMS
    write(line.replace("SER A   2", "SEP A   2") for line in heavy)
    assert_fails(command("prepare", "bare.pdb", *VACUUM, "--force"), "SEP A:2")
    assert "SEP A:2 by SER" in command("prepare", "bare.pdb", *VACUUM, "--force", "--standardize", "SEP").out


@pytest.mark.parametrize(
    ("ph", "names", "charge"),
    [
        (2, {}, CHARGE + 5),
        (6, {}, CHARGE + 1),
        (7, {"HIS": "HIP", "ASP A   3": "ASH A   3"}, CHARGE + 2),
        (6, {"HIS": "HSE", "LYS A   7": "LYN A   7"}, CHARGE - 1),
    ],
)
def test_the_charge_follows_from_the_names_and_else_from_the_ph(command, heavy, ph, names, charge):
    text = "".join(heavy)
    for old, new in names.items():
        text = text.replace(old, new)
    assert f"charge of {charge} e" in command("prepare", write(text), *VACUUM, "--ph", ph).out


def test_a_named_form_keeps_the_hydrogens_that_it_has(command, heavy):
    command("prepare", write(line.replace("LYS A   7", "LYN A   7") for line in heavy), *VACUUM)
    text = Path("system.pdb").read_text().replace("LYS A   7", "LYN A   7")
    write(text.replace("HZ1 LYN", "HZ3 LYN"), "named.pdb")  # as tleap has it
    outcome = command("prepare", "named.pdb", *VACUUM, "--force")
    assert "0 hydrogens" in outcome.out and f"charge of {CHARGE - 1} e" in outcome.out


def test_the_ions_of_an_old_solvent_go_with_its_water(command):
    outcome = command("prepare", DATA / "peptide.pdb", *VACUUM, "--remove", "water")
    assert "ions of the old solvent" in outcome.out
    assert len(written().masses) == bare_peptide().topology.getNumAtoms()


def test_a_file_as_users_save_it_gives_the_same_system(command, heavy):
    command("prepare", write(heavy), *VACUUM)
    expected = contents()
    first, second = (heavy[5][:16] + place + heavy[5][17:] for place in "AB")
    model = ["MODEL        1\n", *heavy[:5], first, second, *heavy[6:], "ENDMDL\n"]
    Path("saved.pdb.gz").write_bytes(
        gzip.compress(("\ufeff" + "".join(model * 2)).replace("\n", "\r\n").encode())
    )
    structure = app.PDBFile("bare.pdb")
    app.PDBxFile.writeFile(structure.topology, structure.positions, "saved.cif", keepIds=True)
    for name, unread in (("saved.pdb.gz", len(heavy) + 2), ("saved.cif", 0)):
        outcome = command("prepare", name, *VACUUM, "--force")
        assert re.findall(r"(\d+) atoms of later models", outcome.out) == [str(unread)] * bool(unread)
        assert all(Path(each).read_bytes() == expected[Path(each)] for each in ("system.xml", "system.pdb"))


@pytest.mark.parametrize(
    ("names", "sites", "cutoff"),
    [(["amber14-all.xml", "amber14/opc.xml"], 4, 0.9), (["amber99sbildn.xml", "tip5p.xml"], 5, 0.9)],
)
def test_the_force_field_chooses_the_water_and_the_box_suits_its_cutoff(tmp_path, names, sites, cutoff):
    path = tmp_path / "water.pdb"
    write([hetero(1, " O", "HOH", 1, 0, "O")], path)
    system = nbocl.prepare(path, names, padding=0.1, salt=0, minimize=False)
    assert {residue.n_atoms for residue in system.topology.residues} == {sites}
    assert shortest_translation(system.box) > 2.05 * cutoff
    oxygens = system.positions[::sites]
    assert np.linalg.norm(nearest_image(oxygens[1:] - oxygens[0], system.box), axis=1).min() > 0.25


def test_charmm_patches_the_ends_of_a_chain_and_keeps_its_cutoff(command, heavy):
    force_field = ["--forcefield", "charmm36.xml", "--forcefield", "charmm36/water.xml"]
    outcome = command(
        "prepare", write(heavy), *force_field, "--padding", 0.1, "--no-minimize", "-o", "system.xml"
    )
    assert "--lj-modifier force-switch" in outcome.out
    settings = written().settings
    assert (settings.cutoff, settings.switch_distance, settings.tail_correction) == (1.2, 1.0, False)


def test_several_files_are_put_together_where_they_are(command, heavy):
    write([hetero(1, "MG", "MG", 1, 0, "MG")], "ion.pdb")
    command("prepare", write(heavy), "ion.pdb", *VACUUM)
    assert written().topology.atom(ATOMS).name == "MG" and not written().positions[ATOMS].any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--padding", 20], "not in Å"),
        (["--padding", 0], "above 0"),
        (["--padding", "1nm"], "'1nm'"),
        (["--salt", 150], "mol/L"),
        (["--ph", "nan"], "--ph"),
        (["--shape", "sphere"], "dodecahedron"),
        (["--cation", "Mg2+"], "K+"),
        (["--constraints", "HBonds"], "h-bonds"),
        (["--remove", "all"], "every atom"),
        (["--remove", "resname LIG"], "LIG"),
        (["--standardize", "ALA"], "'ALA'"),
        (["-o", "system.top"], ".xml"),
        (["-o", "bare.xml", "--force"], "bare.pdb is one of the inputs"),
        (["-o", "old.xml"], "old.pdb exists"),
        (["conf.gro"], "PDB or mmCIF"),
        (["old.pdb"], "N of LEU A:1 in bare.pdb is 0.00 nm from"),
        (["--forcefield", "amber14/opc.xml"], "one water model"),
        ([DATA / "peptide.pdb"], "in water already"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, heavy, options, words):
    write(heavy), write(heavy, "old.pdb"), write("title\n0\n1 1 1\n", "conf.gro")
    before = contents()
    assert_fails(command("prepare", "bare.pdb", *FORCE_FIELD, "-o", "system.xml", *options), words)
    assert contents() == before


def test_a_force_field_without_water_or_without_proteins_is_named(command, heavy):
    for name, words in (("amber14-all.xml", "has no water"), ("amber14/tip3p.xml", "35 amino acids")):
        assert_fails(command("prepare", write(heavy), "--forcefield", name, "-o", "system.xml"), words)
    with pytest.raises(nbocl.Error, match="has no ion CL"):
        nbocl.prepare("bare.pdb", ["amber14-all.xml", "tip3p.xml"], padding=0.1, salt=0)
