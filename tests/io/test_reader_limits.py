"""Small files that stand for a vast amount of work are refused before that work is done."""

import pytest
from samples import gromacs_top

import nbocl
from nbocl.io import repetition
from nbocl.io.amber.prmtop import Prmtop
from nbocl.io.charmm.parameter_files import read_parameters
from nbocl.io.gromacs import molecule_type
from nbocl.io.gromacs.topology import read_gromacs
from nbocl.io.topologies import Rigidity

DOUBLING_MACROS = "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(12))


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    """The real limit takes a few seconds to reach."""
    monkeypatch.setattr(repetition, "MOST_REPEATED", 300_000)


def read_top(folder, text, **keywords):
    (folder / "topol.top").write_text(text)
    return read_gromacs(folder / "topol.top", [], Rigidity("none"), **keywords)


def test_files_that_each_include_the_next_twice(tmp_path):
    for number in range(30):
        (tmp_path / f"{number}.itp").write_text(f'#include "{number + 1}.itp"\n' * 2)
    (tmp_path / "30.itp").write_text("\n")
    assert len(read_top(tmp_path, '#include "26.itp"\n' + gromacs_top()).system.masses) == 5
    with pytest.raises(nbocl.Error, match="included over and over"):
        read_top(tmp_path, '#include "0.itp"\n' + gromacs_top())


def test_macros_that_double_many_lines(tmp_path):
    with pytest.raises(nbocl.Error, match="far more text than the files hold"):
        read_top(tmp_path, DOUBLING_MACROS + "M0\n" * 100 + gromacs_top())


def test_the_number_of_atoms_is_checked_before_they_are_built(tmp_path):
    def refuse(atoms):
        raise LookupError(atoms)

    with pytest.raises(LookupError, match="15000000"):
        read_top(tmp_path, gromacs_top(count=3_000_000), check_size=refuse)
    with pytest.raises(nbocl.Error, match="these make 30,000,000 atoms"):
        read_top(tmp_path, gromacs_top(count=3_000_000) + "MOL 3000000\n")


def test_an_nrexcl_beyond_the_molecule(tmp_path, monkeypatch):
    assert len(read_top(tmp_path, gromacs_top(nrexcl=10**12)).system.particles.exclusions) == 10
    monkeypatch.setattr(molecule_type, "MOST_EXCLUSIONS_PER_ATOM", 1)
    monkeypatch.setattr(molecule_type, "MOST_EXCLUSIONS_BEYOND", 0)
    with pytest.raises(nbocl.Error, match="nrexcl 9 excludes over 7 pairs"):
        read_top(tmp_path, gromacs_top(nrexcl=9))


@pytest.mark.parametrize(("files", "copies"), [(30, 2), (400, 1)])
def test_streams_that_stream_each_other(tmp_path, files, copies):
    for number in range(files):
        (tmp_path / f"{number}.str").write_text(f"stream {number + 1}.str\n" * copies)
    (tmp_path / f"{files}.str").write_text("return\n")
    with pytest.raises(nbocl.Error, match="streamed too often or too deeply"):
        read_parameters([tmp_path / "0.str"])


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("label again\ngoto again", "does not come to an end"),
        ("set a x\n" + "set a @a@a\n" * 60, "over 4096 characters"),
        ("set a " + "x" * 4000 + "\necho @a" * 100, "far longer than the files"),
        ("if 1 eq 1 " * 1000 + "return", "line is over 4096 characters"),
    ],
    ids=["loop", "value", "lines", "conditions"],
)
def test_a_script_that_grows_without_end(tmp_path, script, words):
    (tmp_path / "a.str").write_text(script)
    with pytest.raises(nbocl.Error, match=words):
        read_parameters([tmp_path / "a.str"])


def test_a_format_that_would_pad_each_line_to_gigabytes():
    prmtop = Prmtop(
        "%FLAG POINTERS\n%FORMAT(30I2)\n" + " 1" * 30 + "\n%FLAG ATOM_NAME\n%FORMAT(999999999a4)\nCA\n"
    )
    with pytest.raises(ValueError, match="lines of 3999999996 characters"):
        prmtop.names("ATOM_NAME", 1)
