"""The earlier readers still give the digests that the first release stored. Never make these again."""

import cases
import pytest
from samples import gromacs_top

import nbocl
from nbocl.io.earlier_readers import read_as_before
from nbocl.io.recognition import _version_1_digest, corrections
from nbocl.model.digest import atoms_digest, force_field_digest

# The start of the header's ``system``, and of its run's ``parameters``.
RELEASED = {
    "amber-ala2-tip3p": ("9dae565ce824c620", "24d28bab20749c9c"),
    "amber-ala2-vacuum": ("4beaa40fdfa8b654", "c5cb86a7b40b18f3"),
    "amber-ff14ipq-nbfix": ("226544d28b69d6d4", "e932d51f15d29874"),
    "amber-mg-1264-charged": ("e3e074adcef8c2d3", "ef6834e0b4f42fce"),
    "amber-tz2-truncoct": ("11b9ff9d2a4cac62", "674e0cdae0ee7d7a"),
    "charmm-ala3-nbfix": ("1a43d4325e941bdd", "c0b12ffb57ae2e4d"),
    "gromacs-opls-ionic-liquid": ("3fd2812b091ea51e", "b262b49c4644caf2"),
    "gromacs-tip4pew-dodecahedron": ("5fc2af788330ce55", "9ea25c5851413da1"),
}
QUICK = ("amber-ala2-vacuum", "amber-mg-1264-charged", "charmm-ala3-nbfix")


@pytest.mark.parametrize(
    "case", [case if case in QUICK else pytest.param(case, marks=pytest.mark.exhaustive) for case in RELEASED]
)
def test_a_case_is_read_as_the_first_release_read_it(case):
    earlier = read_as_before(cases.system(case)._origin, version=1)
    assert (atoms_digest(earlier)[:16], _version_1_digest(earlier)[:16]) == RELEASED[case]


def test_a_term_that_is_only_spelt_differently_is_no_correction(tmp_path):
    (tmp_path / "gromos.top").write_text(gromacs_top().replace(" 1 0.15 1000", " 2 0.15 1000"))
    system = nbocl.load(tmp_path / "gromos.top")
    earlier = read_as_before(system._origin, version=2)
    header = {"version": 2, "system": atoms_digest(earlier), "force_field": force_field_digest(earlier)}
    assert corrections(tmp_path / "run.chk", header, 5, system, whole=True) == []
