"""Which bonds `nbocl.load` constrains."""

import cases
import numpy as np
import openmm
import pytest
from samples import AMBER14, DATA, gromacs_top
from site_samples import write_lone_pair_files

import nbocl
from nbocl.cli.options import SystemOptions


def as_set(pairs):
    return set(map(frozenset, np.asarray(pairs).tolist()))


def check_choices(*files, **keywords):
    """The topology's own bonds say what each choice must hold. Water has three constraints under all."""
    for choice in ("none", "h-bonds", "all-bonds", None):
        system = nbocl.load(*files, constraints=choice, **keywords)
        waters = [residue for residue in system.topology.residues if residue.is_water]
        expected = {
            frozenset((residue.atom(one).index, residue.atom(other).index))
            for residue in waters
            for one, other in ((0, 1), (0, 2), (1, 2))
        }
        for bond in system.topology.bonds:
            has_hydrogen = any(atom.element.symbol == "H" for atom in bond)
            if choice == "all-bonds" or (has_hydrogen and choice != "none"):
                expected.add(frozenset(atom.index for atom in bond))
        assert as_set(system._constraints.pairs) == expected


def test_with_a_force_field():
    check_choices(DATA / "peptide.pdb", forcefield=AMBER14)


def test_in_a_prmtop():
    check_choices(*cases.files("amber-ala2-tip3p"))


def test_in_a_psf(tmp_path):
    check_choices(*write_lone_pair_files(tmp_path))


def test_in_a_gromacs_topology(tmp_path):
    (tmp_path / "chain.top").write_text(gromacs_top())
    check_choices(tmp_path / "chain.top")
    assert (
        list(nbocl.load(tmp_path / "chain.top", constraints="all-bonds")._constraints.lengths) == [0.15] * 4
    )


def test_the_commands_pass_their_flag_on(tmp_path):
    (tmp_path / "chain.top").write_text(gromacs_top())
    assert len(SystemOptions(constraints="all-bonds").load([tmp_path / "chain.top"])._constraints.pairs) == 4


def test_a_choice_that_is_unknown_or_cannot_apply_is_refused(tmp_path):
    with pytest.raises(nbocl.Error, match=r"constraints is 'HBonds'; .*'h-bonds'"):
        nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14, constraints="HBonds")
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(openmm.System()))
    with pytest.raises(nbocl.Error, match="has its own constraints"):
        nbocl.load(tmp_path / "system.xml", constraints="all-bonds")
