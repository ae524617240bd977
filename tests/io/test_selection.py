"""Selections by index groups, chains and the names in a topology's file."""

from pathlib import Path

import pytest
from samples import AMBER14, DATA, gromacs_top

import nbocl
from nbocl.workflows.inputs import Inputs

INDEX = """\
[ System ]
   1    2    3    4    5
   6    7    8    9   10
[ Ends_&_tête ]
  10    1
[ empty ]
[ backbone ]
2 3
[ twice ]
4
[ twice ]
4
[ unclear ]
4
[ unclear ]
5
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(index=INDEX):
    Path("chain.top").write_text(gromacs_top(count=2))
    Path("index.ndx").write_bytes(index.encode())
    return Inputs(["index.ndx", "chain.top"], {}).read()


@pytest.mark.parametrize(
    ("text", "atoms"),
    [
        ("Ends_&_tête", [0, 9]),
        ("backbone", [1, 2]),  # which is a word of mdtraj's too
        ("TWICE", [3]),
        ("twice or backbone", [1, 2, 3]),
        ("index 7 or index 2", [2, 7]),
        ("MOL", list(range(10))),
    ],
)
def test_a_group_is_counted_from_1_and_serves_as_a_selection(text, atoms):
    assert read().select(text, "--restrain").tolist() == atoms


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + INDEX.replace("\n", "\r\n"),
        INDEX.replace("[ ", "[").replace(" ]", "]  ; a comment").rstrip(),
        INDEX.replace(" ", "\t").replace("\n", "\n\n"),
    ],
)
def test_an_index_may_be_saved_in_any_way(saved):
    expected = [(group.name, group.atoms.tolist()) for group in read().groups]
    assert [(group.name, group.atoms.tolist()) for group in read(saved).groups] == expected


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ("[ a ]\n1 2\n0 1", "line 3: there is no atom 0"),
        ("[ a ]\n11", "line 2: there is no atom 11"),
        ("[ a ]\n1,2", "line 2: '1,2' is not an atom's number"),
        ("[ a ]\n1\n[ b\n2", r"line 3: '\[' is not"),
        ("1 2\n[ a ]", "line 1: '1 2' is in no group"),
        ("; nothing", "holds no group"),
    ],
)
def test_a_faulty_index_is_refused_with_its_line(index, words):
    with pytest.raises(nbocl.Error, match=f"index.ndx,? {words}"):
        read(index)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("empty", "--restrain 'empty' selects no atom"),
        ("unclear", r"two different groups .*line 13.*line 15"),
        ("Protien", "cannot be read.* The index groups are System, Ends"),
        ("Protein", "selects no atom"),
    ],
)
def test_a_selection_that_gives_no_certain_atoms_is_refused(text, words):
    with pytest.raises(nbocl.Error, match=words):
        read().select(text, "--restrain")


def test_the_default_groups_of_gromacs_need_no_file():
    loaded = Inputs(DATA / "peptide.pdb", {"forcefield": AMBER14}).read()
    names = [atom.residue.name for atom in loaded.system.topology.atoms]
    assert len(loaded.select("System", "-")) == len(names)
    assert len(loaded.select("non-Water", "-")) == len(names) - names.count("HOH")
    assert {names[atom] for atom in loaded.select("Protein or NA", "-")} == set(names) - {"HOH", "CL"}


def test_a_chain_is_selected_by_its_letter_or_by_its_index():
    loaded = Inputs(DATA / "peptide.pdb", {"forcefield": AMBER14}).read()
    lines = [line for line in (DATA / "peptide.pdb").read_text().splitlines() if line[:4] in ("ATOM", "HETA")]
    for text in ("chain B", "chainid B", "chainid 1", "chainid eq 1", "chain B or chain Z"):
        assert loaded.select(text, "-").tolist() == [n for n, line in enumerate(lines) if line[21] == "B"]


def test_the_names_in_a_gromacs_topology_select_as_the_standard_ones_do():
    water = (
        "[ moleculetype ]\nSOL 2\n[ atoms ]\n1 A 1 SOL OW 1 0 16\n2 B 1 SOL HW1 1 0 1\n3 B 1 SOL HW2 1 0 1"
    )
    Path("wet.top").write_text(gromacs_top(molecule=water) + "SOL 1\n")
    loaded = Inputs("wet.top", {}).read()
    for text in ("resname SOL", "SOL", "resname HOH", "water and resname == 'SOL'"):
        assert loaded.select(text, "-").tolist() == [5, 6, 7]
    assert loaded.select("not resname SOL or name OW", "-").tolist() == [0, 1, 2, 3, 4, 5]
