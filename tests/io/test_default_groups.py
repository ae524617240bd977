"""The groups that need no index file are those of gmx make_ndx, and an mdp's are found as by grompp."""

import numpy as np
import pytest
from gromacs import needs_gromacs
from grompp import gmx
from test_selection_language import build

import nbocl
from nbocl.io.gromacs import default_groups
from nbocl.io.gromacs.index import IndexGroup, read_index
from nbocl.io.residues import name_in_file
from nbocl.io.selection import select, select_group

ATOMS = "N MN1 H1 H2 H3 HN CA HA CB 1HB hg MCG2 MCZ1 C O OC1 OT OT1 OXT O2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Keep nbocl from GROMACS's own residuetypes.dat, so that its built-in list is what is tested."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(default_groups, "library_folders", list)


def assert_groups_are_gromacs(folder, topology):
    lines = [
        f"{atom.residue.resSeq:5d}{name_in_file(atom.residue):5}{name_in_file(atom):>5}    1" + "   1.000" * 3
        for atom in topology.atoms
    ]
    (folder / "conf.gro").write_text("\n".join(["title", str(len(lines)), *lines, "3 3 3\n"]))
    gmx(folder, "make_ndx", "-f", "conf.gro", "-o", "index.ndx", answer="q\n")
    groups = read_index(folder / "index.ndx", len(lines))
    for group in groups:
        assert select(group.name, "-", topology, []).tolist() == group.atoms.tolist(), group.name
    return {group.name for group in groups}


@needs_gromacs
@pytest.mark.parametrize(("first", "kind"), [("LIG", "Other"), ("DA", "DNA"), ("RA", "RNA")])
def test_the_default_groups_are_those_of_make_ndx(tmp_path, first, kind):
    """Of the groups Other, DNA and RNA, make_ndx writes only the one whose residues come first."""
    proteins = [f"NLYS {ATOMS}", f"ILE {ATOMS}"]
    others = ["SEP N CA C", "CCYX N CA C", "TIP3 OH2 H1 H2", "3XQ C1", "SOD SOD", "Na Na", "hoh OW"]
    known = [f"{name} X" for name in default_groups.RESIDUE_TYPES]
    names = assert_groups_are_gromacs(tmp_path, build(f"{first} P", *proteins, *others, *known))
    assert names >= {kind, "Prot-Masses", "SideChain-H", "non-Water", "Water_and_ions", "Na", "NA"}


@needs_gromacs
def test_a_residuetypes_file_in_the_working_folder_counts(tmp_path):
    (tmp_path / "residuetypes.dat").write_text("ALA Protein\nSEP Protein\nPOPC Lipid\n")
    topology = build("ALA N CA C O CB", "SEP N CA C P", "POPC P", "GLY N CA")
    assert "Lipid" in assert_groups_are_gromacs(tmp_path, topology)


def test_a_group_of_an_mdp_is_never_an_expression():
    topology = build("ALA N CA C O", "all X")
    assert select_group("backbone", "-", topology, []).tolist() == [0, 1, 2]
    assert select_group("all", "-", topology, []).tolist() == [4]
    index = [IndexGroup("BACKBONE", np.array([3]), "a"), IndexGroup("backbone", np.array([1]), "b")]
    assert select_group("backbone", "-", topology, index).tolist() == [3]
    with pytest.raises(nbocl.Error, match=r"'everything' is no .*group.* The groups are System, Protein"):
        select_group("everything", "-", topology, [])
