"""A selection takes what it says or is refused, and knows the residues' names in every force field."""

import functools
import sys

import mdtraj
import numpy as np
import pytest
from samples import AMBER14, DATA

import nbocl
from nbocl.io.gromacs.index import IndexGroup
from nbocl.io.residues import Numbering, atomic_number, named_topology
from nbocl.io.selection import select

AMINO = "N CA C O CB"


def build(*residues, bonds=(), numbers=None):
    """Return the topology of residues such as "ALA N CA". An atom's first letter is its element."""
    rows = [residue.split() for residue in residues]
    names = [name for row in rows for name in row[1:]]
    starts = np.cumsum([0] + [len(row) - 1 for row in rows[:-1]]).tolist()
    elements = np.array([atomic_number(name[0]) if name[0] in "CHNOP" else 0 for name in names])
    blank = [""] * len(rows)
    numbering = Numbering(numbers or range(1, len(rows) + 1), blank, blank, blank)
    pairs = np.array(bonds, int).reshape(-1, 2)
    return named_topology(names, elements, starts, [row[0] for row in rows], numbering, pairs)


def taken(text, topology, **groups):
    index = [IndexGroup(name, np.array(atoms), "index.ndx") for name, atoms in groups.items()]
    return select(text, "--restrain", topology, index).tolist()


AWKWARD = build(
    "3XQ O5' H5'' C1* 1HB",  # 0 to 3
    '1E5 H5" None',  # 4 and 5
    "001 in type",  # 6 and 7
    "NA+ NA+",  # 8
    "Cl- Cl-",  # 9
    "all or",  # 10
    "ALA N CA",  # 11 and 12
    "CA CA",  # 13
    "SOL OW HW1 HW2",  # 14 to 16
    numbers=[-2, -1, 0, 1, 2, 3, 4, 5, 6],
)


@pytest.mark.parametrize(
    ("text", "atoms"),
    [
        ("resname ALA or resname 3XQ", [0, 1, 2, 3, 11, 12]),
        ("resname 1E5 001", [4, 5, 6, 7]),
        ("resname == 1E5 or resname 1 100000.0", [4, 5]),
        ("name O5' or name H5'' or name C1*", [0, 1, 2]),
        ("""name "O5'" 'H5''' H5\"""", [0, 1, 4]),
        (r"name 'O5\''", [0]),
        ("name 1HB None in type", [3, 5, 6, 7]),
        ("resname NA+ Cl- K+", [8, 9]),
        ("NA+ or cl- or 001", [6, 7, 8, 9]),
        ("resname all and name 'or'", [10]),
        ("resSeq -2 to -1", [0, 1, 2, 3, 4, 5]),
        ("resSeq -1 1 to 2 5", [4, 5, 8, 9, 13]),
        ("2<index<=4||index>15", [3, 4, 16]),
        ("water and name =~ 'H.*'", [15, 16]),
        (r"name =~ '\d' or name =~ '(O|H)5.$'", [0, 3, 4]),
        ("index 0 or resid 1 and name None", [0, 5]),
        ("not index 1 to 16 or index 2", [0, 2]),
        ("!(index ge 2)&&name!=O5'", [1]),
        ("not name == OW and water", [15, 16]),
        ("name O H1 or name HW2", [14, 15, 16]),
        ("water and name ne OW", [15, 16]),
        ("resname Na+ NA+", [8]),
        ("Protein and not C-alpha", [11]),
        ("site and not (index 1 or 'my group')", [0]),
        ("my group or !odd(1)", [2, 5]),
    ],
)
def test_a_selection_takes_what_it_says(text, atoms):
    assert taken(text, AWKWARD, site=[0, 1, 2], **{"my group": [2], "!odd(1)": [5]}) == atoms


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1", "1 is only a number; give a group's name"),
        ("True", "'True' is no group"),
        ("name", "it ends too early"),
        ("water or resname", "it ends too early"),
        ("resid 1 or 2", "write 'resid 2'"),
        ("name N or CA", "write 'name CA'"),
        ("water or resname ala", "some have 'ALA'"),
        ("water or name Ca", "some have 'CA'"),
        ("water or element c", "some have 'C'"),
        ("water or type CT", "'CT' is no chemical element"),
        ("water or name H*", "no wildcards"),
        ("water or name N,CA", "spaces between them"),
        ("resname ALA OR resname 3XQ", "'OR'; join clauses"),
        ("water or name N+CA", "spaces between them"),
        ("water or type OS", "'OS' is no chemical element"),
        ("name =~ 'H*'", "matches every name"),
        ("resname ALA resseq 4", "'resseq'; join clauses"),
        ("resname ALA noh", "lacks that keyword"),
        ("resname ALA name CA", "'name'; join clauses"),
        ("name CA Protein", "'Protein'; join clauses"),
        ("water or resSeq 1-5", "'1-5' is none"),
        ("water or resSeq 5 to 1", "lower end first"),
        ("water or index -1", "counts 0, 1, 2"),
        ("water or mass 12", "give a range"),
        ("resname ALA to GLY", "no order or range"),
        ("name =~ '('", "no regular expression"),
        ("name 'CA", "is out of place"),
        ("water protein", "'protein' is out of place"),
        ("(" * 2000 + "water" + ")" * 2000, "nested too deeply"),
        ("backbone and resid 6", "both a keyword and an index group; write is_backbone"),
    ],
    ids=lambda text: text[:30],
)
def test_a_doubtful_selection_is_refused_with_its_word(text, words):
    with pytest.raises(nbocl.Error, match=words):
        taken(text, AWKWARD, backbone=[0])


def test_random_selections_of_plain_names_mean_what_they_do_in_mdtraj(request):
    request.addfinalizer(functools.partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(3000)  # mdtraj's parser takes hundreds of frames for each bracket
    topology, random = mdtraj.load_topology(DATA / "peptide.pdb"), np.random.default_rng(0)
    clauses = ["protein", "backbone", "sidechain", "water", "all", "name CA CB", "resname LYS NA", "code K"]
    clauses += ["resid 2 to 5", "resSeq 3", "mass > 2", "element O", "index < 40", "chainid 0", "10 <= index"]
    forms = ["{} or {} and {}", "not {} and {} or {}", "({} or {}) and not {}"]
    # mdtraj binds "not" more tightly than a comparison, so the comparisons get brackets.
    clauses = [f"({clause})" if {"<", ">"} & set(clause) else clause for clause in clauses]
    mixed = [str(form).format(*random.choice(clauses, 3)) for form in random.choice(forms, 20)]
    for text in [*clauses, *mixed, "name =~ 'C[AB]'", "resname != HOH"]:
        assert taken(f"{text} or index 0", topology) == sorted({0, *topology.select(text)}), text


@pytest.mark.parametrize(
    ("parent", "names"),
    [
        ("HIS", "HID HIE HIP HSD HSE HSP HISA HISB HISD HISE HISH HIS1 NHIE CHIP"),
        ("LYS", "LYN LSN LYSH NLYS CLYS"),
        ("CYS", "CYX CYM CYS2 CYSH NCYX CCYX"),
        ("ASP", "ASH ASPP ASPH AS4"),
        ("GLU", "GLH GLUP GLUH CGLU"),
    ],
)
def test_every_form_of_an_amino_acid_is_protein(parent, names):
    for name in names.split():
        topology = build("LIG C1", f"{name} N CA C OC1 CB H1 HA")
        assert taken("protein", topology) == taken(f"resname {parent}", topology) == list(range(1, 8))
        assert taken(f"resname {name}", topology) == list(range(1, 8))
        assert (taken("backbone", topology), taken("sidechain", topology)) == ([1, 2, 3, 4], [5])


def test_a_residue_of_another_name_is_protein_by_its_bonds():
    chain = ["ACE CH3 C O", f"ALA {AMINO}", f"XYZ {AMINO}", f"SEP {AMINO}", "NH2 N"]
    # mdtraj takes the first three for amino acids: CHARMM's calcium, a usual name of ligands, and a cofactor.
    others = ["CAL CAL", "UNK C1 C2", f"SAH {AMINO}", "CYN C N", "HEM C1"]
    topology = build(*chain, *others, bonds=[(1, 3), (5, 8), (10, 13), (15, 18), (7, 29)])
    assert taken("protein", topology) == list(range(19))


def test_martinis_beads_are_protein_and_water():
    topology = build("ALA BB SC1", "HIH BB SC1 CA", "W W", "PW W WP WM", "POPC NC3 PO4")
    assert (taken("backbone", topology), taken("sidechain", topology)) == ([0, 2], [1, 3])
    assert taken("water", topology) == [5, 6, 7, 8]


def test_water_is_known_by_its_name_or_by_its_atoms():
    topology = build("TIP3 OH2 H1 H2", "OWN OW HW1 HW2 MW", "SPCE X Y Z", "OH O H", f"OPC {AMINO} C2 C3")
    assert taken("water", topology) == taken("resname HOH", topology) == list(range(10))


def test_a_modified_nucleotide_belongs_to_its_strand():
    topology = build("DA5 C1' O3'", "PSU P O3'", "RU3 P C1'", "I I", "ATP P C1'", bonds=[(1, 2), (3, 4)])
    assert taken("nucleic", topology) == list(range(6))


def test_a_pdb_file_with_a_force_field_keeps_its_own_names(tmp_path):
    text = (DATA / "peptide.pdb").read_text().replace(" O   HOH", " OW  HOH").replace("HOH", "WAT")
    (tmp_path / "own.pdb").write_text(text)
    topology = nbocl.load(tmp_path / "own.pdb", forcefield=AMBER14).topology
    oxygens = topology.select("water and name O").tolist()
    assert oxygens and taken("index 0 or resname WAT and name OW", topology) == [0, *oxygens]
