"""The keywords and lookup rules of CHARMM's files, against the equations of its manual."""

import itertools

import numpy as np
import pytest
from charmm_samples import CHARGES, TYPES, WELLS, parameter_text, write_psf
from samples import CHAIN, COULOMB

import nbocl

NAMES = ("coulomb_short", "lj", "coulomb_14", "lj_14")
EXCLUDES_1_5 = "       1 !NNB\n       5\n       1       1       1       1       1"


def load(folder, psf=None, constraints=None, **changes):
    (folder / "a.prm").write_text(parameter_text(**changes))
    return nbocl.load(write_psf(folder / "a.psf", **psf or {}), folder / "a.prm", constraints=constraints)


def energies(system):
    settings = nbocl.Settings(cutoff=None, relative_permittivity=system.settings.relative_permittivity)
    terms = nbocl.reference.compute(system.particles, settings, CHAIN, None).terms
    return [terms[name] for name in NAMES]


def pair(first, second, special=False, geometric=False, well=None):
    """The Coulomb and Lennard-Jones energies in kJ/mol. ``well`` has a depth and a distance of its own."""
    (one, size), (other, other_size) = (WELLS[TYPES[atom]][2 * special :][:2] for atom in (first, second))
    mixed = 2 * (size * other_size) ** 0.5 if geometric else size + other_size
    depth, minimum = well or ((one * other) ** 0.5, mixed)
    distance = np.linalg.norm(CHAIN[first] - CHAIN[second])
    ratio = minimum / (10 * distance)
    return np.array(
        [COULOMB * CHARGES[first] * CHARGES[second] / distance, 4.184 * depth * (ratio**12 - 2 * ratio**6)]
    )


def special_pairs(**keywords):
    return pair(0, 3, True, **keywords) + pair(1, 4, True, **keywords)


@pytest.mark.parametrize("mode", [1, 2, 3, 4, -3])
def test_nbxmod_says_how_far_exclusions_reach(tmp_path, mode):
    pairs = [
        pair(*atoms) for atoms in itertools.combinations(range(5), 2) if atoms[1] - atoms[0] >= abs(mode)
    ]
    np.testing.assert_allclose(energies(load(tmp_path, options=f"NBXMod {mode}")), [*sum(pairs), 0, 0])


@pytest.mark.parametrize(
    "options", ["e14fac 0.4", "E14F 0.4", "atom -  ! goes on\n e14fac 0.4", "\natom e14fac .4"]
)
def test_e14fac_scales_the_charges_of_1_4_pairs(tmp_path, options):
    expected = [*pair(0, 4), *special_pairs() * [0.4, 1]]
    np.testing.assert_allclose(energies(load(tmp_path, options=options)), expected)


def test_eps_divides_every_coulomb_term(tmp_path):
    expected = np.ravel([pair(0, 4), special_pairs()]) / [4, 1, 4, 1]
    np.testing.assert_allclose(energies(load(tmp_path, options="cdiel eps 4.0")), expected)


@pytest.mark.parametrize("tail", ["", "NBFIX\nCB CB -0.3 3.0"])
def test_geometric_mixes_the_radii_so(tmp_path, tail):
    expected = [*pair(0, 4, geometric=True), *special_pairs(geometric=True)]
    np.testing.assert_allclose(energies(load(tmp_path, options="GEOMetric", tail=tail)), expected)


@pytest.mark.parametrize(
    ("line", "ordinary", "special"),
    [("CA X -0.3 3.0", (0.3, 3.0), (0.3, 3.0)), ("C% CA -0.3 3.0 -0.1", (0.3, 3.0), (0.1, 3.0))],
)
def test_an_nbfix_may_have_wildcards(tmp_path, line, ordinary, special):
    expected = [*pair(0, 4, well=ordinary), *pair(0, 3, well=special) + pair(1, 4, True)]
    np.testing.assert_allclose(energies(load(tmp_path, tail=f"NBFIX\nCA CC -9 9\n{line}")), expected)


def test_a_pattern_in_nonbonded_replaces_what_came_before(tmp_path):
    assert energies(load(tmp_path, nonbonded="C* 0 -0.2 1.5"))[1] == pytest.approx(
        pair(0, 4, well=(0.2, 3))[1]
    )


def test_a_psfs_own_exclusions_hold_unless_nbxmod_is_negative(tmp_path):
    psf = {"tail": EXCLUDES_1_5}
    np.testing.assert_allclose(energies(load(tmp_path, psf)), [0, 0, *special_pairs()])
    np.testing.assert_allclose(energies(load(tmp_path, psf, options="nbxmod -5"))[:2], pair(0, 4))
    psf = {"tail": EXCLUDES_1_5.replace("5", "4")}
    np.testing.assert_allclose(energies(load(tmp_path, psf)), [*pair(0, 4), *pair(1, 4, True)])


@pytest.mark.parametrize(
    ("changes", "feature"),
    [
        ({"options": "rdiel"}, "line 19: RDIE"),
        ({"options": "nbxmod 0"}, "NBXMOD is 0"),
        ({"options": "vsigma"}, "option VSIGMA"),
        ({"nonbonded": "CA 1.65 5.0 2.1"}, "Slater-Kirkwood"),
        ({"tail": "EQUIvalence\nG 10 CA CB"}, "equivalence groups"),
        ({"tail": "HBOND CUTHB 4.5\nCA CC -3.5 2.9"}, "HBOND"),
        ({"ANGLES": "X CB X 5 -120"}, "harmonic in its cosine"),
        ({"ANGLES": "X CB X 5 120 cos"}, "harmonic in its cosine"),
        ({"ANGLES": "X CB X 5 120 30"}, "Urey-Bradley constant but no distance"),
        ({"BONDS": "CA CB 200"}, "line 8: 'CA CB 200' is no whole bond"),
        ({"BONDS": "CA CB 200 1.5"}, "none for bond CB-CB, bond CB-CC;"),
        ({"psf": {"flags": "PSF EXT DRUDE"}}, "Drude particles"),
        ({"psf": {"tail": "   2 !NTBEXCL\n 1 2"}}, "section !NTBEXCL"),
    ],
)
def test_what_nbocl_cannot_obey_is_named(tmp_path, changes, feature):
    with pytest.raises(nbocl.Error, match=feature) as error:
        load(tmp_path, **changes)
    assert "is whole" not in str(error.value)


@pytest.mark.filterwarnings("ignore:.*takes its own")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("nbxmod 5", (1.2, "force-switch", 1.0, False)),
        ("vfswitch ctonnb 8 ctofnb 10 lrc", (1.0, "force-switch", 0.8, True)),
        ("vswitch ctofnb 7.5", (0.75, "potential-switch", 0.55, False)),
        ("vswitch ctonnb 9 ctofnb 9", (0.9, "none", None, False)),
        ("vshift", (1.2, "potential-shift", None, False)),
        ("vfswitch ctofnb 12\nNONBONDED vswitch ctofnb 7.5", (1.2, "force-switch", 1.0, False)),
    ],
)
def test_the_nonbonded_line_gives_the_default_settings(tmp_path, options, expected):
    found = load(tmp_path, options=options).settings
    assert (found.cutoff, found.lj_modifier, found.switch_distance, found.tail_correction) == expected


def test_a_protein_that_has_lost_its_cmap_section_is_refused(tmp_path):
    psf = write_psf(tmp_path / "a.psf", atoms=atoms_with(c0="N CA 0 12", c1="CA CB 0 12", c2="C CB 0 12"))
    psf.write_text(psf.read_text().replace("PSF", "PSF CMAP", 1))
    (tmp_path / "a.prm").write_text(parameter_text())
    with pytest.raises(nbocl.Error, match="ends before the !NCRTERM section"):
        nbocl.load(psf, tmp_path / "a.prm")


@pytest.mark.filterwarnings("ignore:.*replaces all")
@pytest.mark.parametrize(
    ("lines", "periodic", "harmonic"),
    [
        ("CA CB CB CB 1 2 0\nCA CB CB CB 2 3 0", [[2, 0, 1], [3, 0, 2]], []),
        ("CA CB CB CB 1 2 0\nCA CB CB CB 2 3 0\nCA CA CA CA 1 1 0\nCB CB CB CA 4 1 0", [[1, 0, 4]], []),
        ("CA CB CB CB 1 2 0\nCA CB CB CB 3 0 0", [[2, 0, 1], [0, 0, 1.5]], []),
        ("CA CB CB CB 3 0 90", [], [[np.pi / 2, 3]]),
    ],
    ids=["terms add", "a new set replaces", "a later 0 is a constant", "a first 0 is harmonic"],
)
def test_the_lines_of_a_dihedral(tmp_path, lines, periodic, harmonic):
    bonded = load(tmp_path, {"NPHI": [(1, 2, 3, 4)]}, DIHEDRALS=f"{lines}\nX CB CB X 9 6 0")._bonded
    np.testing.assert_allclose(
        bonded.periodic_torsions.parameters / [1, 1, 4.184], np.reshape(periodic, (-1, 3))
    )
    np.testing.assert_allclose(bonded.impropers.parameters / [1, 4.184], np.reshape(harmonic, (-1, 2)))


def test_a_dihedral_that_loses_terms_to_a_later_set_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="line 19 replaces all 2 terms of the dihedral at .*line 16"):
        load(tmp_path, DIHEDRALS="X CB CB X 1 2 0\nX CB CB X 2 3 0\nX CA CA X 1 1 0\nX CB CB X 4 3 0")


def test_an_improper_takes_its_wildcards_in_the_manuals_order(tmp_path):
    patterns = ["CA CB CB CC", "CC X X CA", "X CB CB CC", "X CB CB X", "X X CB CC"]
    for best in range(5):
        lines = "\n".join(f"{patterns[rank]} {rank + 1} 0 0" for rank in range(best, 5))
        bonded = load(tmp_path, {"NIMPHI": [(1, 2, 3, 5)]}, IMPROPER=lines)._bonded
        np.testing.assert_allclose(bonded.impropers.parameters, [[0, 4.184 * (best + 1)]])


def test_an_improper_with_a_periodicity_is_a_cosine(tmp_path):
    bonded = load(tmp_path, {"NPHI": [], "NIMPHI": [(1, 2, 3, 5)]}, IMPROPER="CA X X CC 1.1 2 180")._bonded
    np.testing.assert_allclose(bonded.periodic_torsions.parameters, [[2, np.pi, 1.1 * 4.184]])
    assert len(bonded.impropers.atoms) == 0


def atoms_with(**changed):
    """The chain's atoms, with another name, type, charge, mass and flag for those given as c0 to c4."""
    usual = [f"C{index} {TYPES[index]} {CHARGES[index]} 12.011 0" for index in range(5)]
    return [f"A 1 MOL {changed.get(f'c{index}', atom)}" for index, atom in enumerate(usual)]


@pytest.mark.parametrize(("choice", "springs"), [("none", 4), ("h-bonds", 3), ("all-bonds", 0)])
def test_each_bond_is_either_a_term_or_a_constraint_whatever_its_names(tmp_path, choice, springs):
    atoms = atoms_with(c0="DUM CA 0 12 0", c1="OM CB 0 16 0", c2="LP1 CB 0 12 0", c4="H5 CC 0 1.008 0")
    system = load(tmp_path, {"atoms": atoms}, choice)
    assert len(system._bonded.bonds.atoms) == springs
    every = np.vstack([system._bonded.bonds.atoms, system.constraints.pairs]).tolist()
    assert sorted(every) == [[0, 1], [1, 2], [2, 3], [3, 4]]


@pytest.mark.parametrize("shape", [{"NTHETA": [(2, 1, 3)]}, {"NBOND": [(1, 2), (1, 3), (2, 3), (1, 4)]}])
def test_water_of_any_name_is_rigid_and_has_its_extra_point(tmp_path, shape):
    atoms = [
        f"W 1 XYZ {atom}" for atom in ("OH2 CA 0 16", "H1 CB 0.5 1.008", "H2 CB 0.5 1.008", "OM CC -1 0")
    ]
    psf = {"atoms": atoms, "NBOND": [(1, 2), (1, 3), (1, 4)], "NTHETA": [], "NPHI": []} | shape
    bonds = "CA CB 450 1.0\nCB CB 0 1.6\nCA CC 0 0.15"
    angle = f"CB CA CB 55 {np.degrees(2 * np.arcsin(0.8))}"
    system = load(tmp_path, psf, "none", BONDS=bonds, ANGLES=angle)
    np.testing.assert_allclose(system.constraints.lengths, [0.1, 0.1, 0.16])
    assert len(system._bonded.bonds.atoms) == len(system._bonded.angles.atoms) == 0
    assert len(system.particles.exclusions) == 6
    placed = system.place_sites([[0, 0, 0], [0.06, 0.08, 0], [0.06, -0.08, 0], [1, 1, 1]], None)
    np.testing.assert_allclose(placed[3], [0.015, 0, 0], atol=1e-12)


def with_lone_pair(folder, entry, hosts, **changes):
    """The chain's last atom is the lone pair."""
    tail = f"1 {len(hosts) + 1} !NUMLP NUMLPH\n{len(hosts)} 1 {entry}\n5 {' '.join(map(str, hosts))}"
    atoms = atoms_with(c0="O CA 0.3 16 0", c4="LP CC 0.2 0 -1")
    psf = {"atoms": atoms, "NTHETA": [], "NPHI": [], "tail": tail}
    return load(folder, psf, **changes)


def test_lone_pairs_that_are_scaled_or_centres(tmp_path):
    def place(entry, hosts):
        return with_lone_pair(tmp_path, entry, hosts).place_sites(CHAIN, None)[4]

    bond = CHAIN[3] - CHAIN[2]
    np.testing.assert_allclose(
        place("F 1.6 0.5 0", [4, 3]), CHAIN[3] + (0.5 + 0.16 / np.linalg.norm(bond)) * bond
    )
    np.testing.assert_allclose(place("F 0 0 0", [4]), CHAIN[3])
    np.testing.assert_allclose(place("F 0 0 0", [1, 2, 3, 4]), CHAIN[:4].mean(axis=0))
    np.testing.assert_allclose(place("T 0 0 0", [1, 2]), np.average(CHAIN[:2], axis=0, weights=[16, 12.011]))


def test_a_lone_pair_has_its_hosts_1_4_pairs(tmp_path):
    system = with_lone_pair(tmp_path, "F 1.6 0 0", [4, 3], options="e14fac 0.5")
    expected = (pair(0, 3, True) + pair(0, 4, True)) * [0.5, 1]
    np.testing.assert_allclose(energies(system), [0, 0, *expected])


def test_fixed_atoms_stay_fixed(tmp_path):
    atoms = atoms_with(c3="C3 CB 0 12 1", c4="H CC 0 1.008 1")
    with pytest.warns(UserWarning, match="marks 2 atoms as fixed"):
        system = load(tmp_path, {"atoms": atoms})
    assert (system.masses == 0).tolist() == [False] * 3 + [True] * 2
    assert len(system.constraints.pairs) == 0


def test_numbered_types_need_their_mass_lines(tmp_path):
    atoms = [f"A 1 MOL C {number} {charge} 12" for number, charge in zip("12223", CHARGES, strict=True)]
    np.testing.assert_allclose(energies(load(tmp_path, {"atoms": atoms})), [*pair(0, 4), *special_pairs()])
    with pytest.raises(nbocl.Error, match=r"no MASS line has the number 1; .*X-PLOR"):
        load(tmp_path, {"atoms": atoms}, ATOMS="MASS -1 CA 12.011")


STREAMS = {
    "toppar.str": """\
* Stream file for topology and parameter reading
*
set folder = toppar
open read card unit 10 name toppar/top.rtf
read  rtf card unit 10
open read card unit 20 name @folder/par.prm
read para card unit 20 flex
!stream toppar/absent.str
stream toppar/Fix.str
""",
    "named.str": """\
read rtf card name "toppar/top.rtf"
read param card flex name TOPPAR/PAR.PRM
stream toppar/Fix.str""",
    "openmm/toppar.str": "../toppar/top.rtf\n../toppar/par.prm\n../toppar/Fix.str\n\n",
}
FIX = """\
* A fix
*
set nat ?NATC
set app
if "@NAT" ne "?NATC" if @nat ne 0 set app append
read rtf card @app
31 1
RESI AAA 0.0
ATOM C CA 0.0
BOND C C
PATCH FIRST NONE
END
read para card flex @app
* title
*
NBFIX
CA CC -0.3 3.0 ! of the ends
CA ABSENT -0.1 3.0
END
return
read para card
NBFIX
CA CC -9 9
"""


@pytest.fixture
def gui(tmp_path):
    """A folder as CHARMM-GUI lays it out."""
    texts = {"toppar/top.rtf": "* t\n*\n36 1\nMASS -1 CA 12.011 C\nEND\n", "toppar/par.prm": parameter_text()}
    for name, text in (texts | {"toppar/Fix.str": FIX} | STREAMS).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    write_psf(tmp_path / "step3_input.psf")
    return tmp_path


@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_file_brings_the_files_that_it_names(gui, stream):
    system = nbocl.load(gui / "step3_input.psf", gui / stream)
    np.testing.assert_allclose(energies(system), [*pair(0, 4, well=(0.3, 3.0)), *special_pairs()])


def test_charmm_guis_box_comes_from_its_stream_file(gui):
    values = {"BOXTYPE": "RECT", "A": 30, "B": 31, "C": 32, "ALPHA": 90.0, "BETA": 90.0, "GAMMA": 90.0}
    (gui / "step3_pbcsetup.str").write_text(
        "".join(f" SET {name:8} = {value}\n" for name, value in values.items())
    )
    system = nbocl.load(gui / "step3_input.psf", gui / "toppar.str", gui / "step3_pbcsetup.str")
    np.testing.assert_allclose(system.box, np.diag([3.0, 3.1, 3.2]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nstream toppar/absent.str", "own.str, line 2: there is no file toppar/absent.str"),
        ("stream own.str", "streams itself"),
        ("if @a eq 1 stream toppar.str", "cannot evaluate CHARMM's IF"),
        ("if @a eq 1 then\nread para card\nendif", "line 2: .*IF"),
        ("stream toppar.str\nscalar charge set 0", "command SCALAR"),
        ("stream toppar/Fix.str", r"none for type CA \(in MOL\), type CB"),
    ],
)
def test_a_stream_file_that_cannot_serve_says_what_to_give(gui, text, cause):
    (gui / "own.str").write_text(text)
    with pytest.raises(nbocl.Error, match=cause):
        nbocl.load(gui / "step3_input.psf", gui / "own.str")
