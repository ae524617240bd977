"""Amber's topologies and restarts, against the equations of the format."""

import numpy as np
import pytest
from amber_samples import CHARGES, chain, write_prmtop
from samples import CHAIN, COULOMB, write_gro

import nbocl

OH, HOH, HH = 0.9572, 104.52, 2 * 0.9572 * np.sin(np.radians(104.52 / 2))
WATER = [("OW", 8, 16.0, -0.8), ("HW1", 1, 1.008, 0.4), ("HW2", 1, 1.008, 0.4)]
ARMS = [(0, 1, 553, OH), (0, 2, 553, OH)]


def terms(path):
    return nbocl.reference.compute(nbocl.load(path).particles, nbocl.Settings(cutoff=None), CHAIN, None).terms


def pair(first, second):
    """The unscaled Coulomb and Lennard-Jones energies in kJ/mol."""
    distance = np.linalg.norm(CHAIN[first] - CHAIN[second])
    lj = 4.184 * (9e5 / (10 * distance) ** 12 - 600 / (10 * distance) ** 6)
    return np.array([COULOMB * CHARGES[first] * CHARGES[second] / distance, lj])


def held(system):
    return {tuple(sorted(atoms)): length for atoms, length in zip(*system.constraints, strict=True)}


@pytest.mark.parametrize("number", [6, 0, -1])
def test_a_bond_to_hydrogen_is_held_whatever_its_other_atom(tmp_path, number):
    system = nbocl.load(chain(tmp_path / "a.prmtop", ("H5", 1, 1.008), ("C4", number, 12.01)))
    assert held(system) == pytest.approx({(3, 4): 0.14})
    assert len(system._bonded.bonds.atoms) == 3
    assert system.topology.atom(3).element.symbol == "C"


@pytest.mark.parametrize(("name", "mass"), [("H5", 1.008), ("X5", 1.008), ("HE2", 3.024), ("1HB", 4.032)])
def test_a_hydrogen_of_atomic_number_0_is_constrained(tmp_path, name, mass):
    path = chain(tmp_path / "a.prmtop", (name, 0, mass))
    assert held(nbocl.load(path)) == pytest.approx({(3, 4): 0.14})
    assert held(nbocl.load(path, constraints="none")) == {}


def test_a_carbon_that_gave_its_mass_to_hydrogens_is_no_hydrogen(tmp_path):
    assert held(nbocl.load(chain(tmp_path / "a.prmtop", ("CB", 0, 3.02)))) == {}


@pytest.mark.parametrize("choice", ["none", "h-bonds", "all-bonds"])
@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("name", ["WAT", "SOL", "SPCE"])
@pytest.mark.parametrize("shape", [{"bonds": [*ARMS, (1, 2, 553, HH)]}, {"angles": [(1, 0, 2, 100, HOH)]}])
def test_water_is_rigid_however_it_was_converted(tmp_path, shape, name, stated, choice):
    atoms = [(atom, number * stated, mass, charge) for atom, number, mass, charge in WATER]
    path = write_prmtop(tmp_path / "a.prmtop", atoms, residues=[(name, 0)], **{"bonds": ARMS} | shape)
    system = nbocl.load(path, constraints=choice)
    assert held(system) == pytest.approx({(0, 1): OH / 10, (0, 2): OH / 10, (1, 2): HH / 10})
    assert len(system._bonded.bonds.atoms) == len(system._bonded.angles.atoms) == 0


def test_a_flexible_model_of_water_stays_flexible(tmp_path):
    bonds = [(0, 1, 529.58, 1.012), (0, 2, 529.58, 1.012)]
    path = write_prmtop(
        tmp_path / "a.prmtop", WATER, bonds, [(1, 0, 2, 37.95, 113.24)], residues=[("WAT", 0)]
    )
    system = nbocl.load(path, constraints="none")
    assert held(system) == {}
    assert (len(system._bonded.bonds.atoms), len(system._bonded.angles.atoms)) == (2, 1)


def test_water_without_a_shape_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="nothing keeps their shape"):
        nbocl.load(write_prmtop(tmp_path / "a.prmtop", WATER, ARMS))


def placed_water(folder, name, distances):
    """Return the extra points of a water whose oxygen is at 0, with the hydrogens towards x and in xy."""
    atoms = WATER + [(f"M{index}", 0, 0, 0.0) for index in range(len(distances))]
    bonds = ARMS + [(0, 3 + index, 553, distance) for index, distance in enumerate(distances)]
    path = write_prmtop(folder / "a.prmtop", atoms, bonds, [(1, 0, 2, 100, HOH)], residues=[(name, 0)])
    x, y = OH / 10 * np.cos(np.radians(HOH / 2)), HH / 20
    return nbocl.load(path).place_sites(
        [[0, 0, 0], [x, y, 0], [x, -y, 0], *[[1, 1, 1]] * len(distances)], None
    )[3:]


@pytest.mark.parametrize("name", ["WAT", "SOL"])
def test_extra_points_lie_where_tip4p_and_tip5p_have_them(tmp_path, name):
    np.testing.assert_allclose(placed_water(tmp_path, name, [0.15]), [[0.015, 0, 0]], atol=1e-9)
    back, out = 0.07 * np.cos(np.radians(109.47 / 2)), 0.07 * np.sin(np.radians(109.47 / 2))
    expected = [[-back, 0, out], [-back, 0, -out]]
    np.testing.assert_allclose(placed_water(tmp_path, name, [0.7, 0.7]), expected, atol=1e-9)


def test_another_extra_point_has_its_atoms_pairs_and_refuses_to_be_placed(tmp_path):
    path = chain(tmp_path / "a.prmtop", ("EP", 0, 0))
    assert terms(path)["coulomb_14"] == pytest.approx((pair(0, 3) + pair(0, 4))[0] / 1.2)
    with pytest.raises(nbocl.Error, match=r"extra point .*atom 5"):
        nbocl.load(path).place_sites(CHAIN, None)


@pytest.mark.parametrize(
    ("changes", "first", "second"),
    [
        ({}, [1 / 1.2, 1 / 2], [1 / 1.2, 1 / 2]),
        ({"SCEE_SCALE_FACTOR": [1.0, 0.0], "SCNB_SCALE_FACTOR": [4.0, 0.0]}, [1, 1 / 4], 0),
        ({"torsions": [(0, 1, -2, 3, 1, 3, 0), (1, 2, 3, -4, 1, 2, 0)]}, 0, 0),
        ({"torsions": [(3, 2, 1, 0, 1, 3, 0), (0, 1, 2, 3, 1, 2, 0)]}, [1 / 1.2, 1 / 2], 0),
        ({"torsions": [(3, 2, 1, 0, 1, 3, 0)]}, [1 / 1.2, 1 / 2], 0),
    ],
    ids=["defaults", "stated", "signs", "twice counts once", "ends at the first atom"],
)
def test_1_4_pairs_follow_the_torsions(tmp_path, changes, first, second):
    found = terms(chain(tmp_path / "a.prmtop", **changes))
    np.testing.assert_allclose(
        [found["coulomb_14"], found["lj_14"]], first * pair(0, 3) + second * pair(1, 4)
    )


def test_a_pair_that_only_repels_keeps_its_1_4_term(tmp_path):
    found = terms(chain(tmp_path / "a.prmtop", LENNARD_JONES_BCOEF=[0.0]))
    distances = 10 * np.linalg.norm(CHAIN[[0, 1, 0]] - CHAIN[[3, 4, 4]], axis=1)
    assert found["lj_14"] == pytest.approx(4.184 * 9e5 / 2 * (distances[:2] ** -12).sum())
    assert found["lj"] == pytest.approx(4.184 * 9e5 / distances[2] ** 12)


def test_an_empty_10_12_term_leaves_the_charges(tmp_path):
    found = terms(
        chain(tmp_path / "a.prmtop", NONBONDED_PARM_INDEX=[-1], HBOND_ACOEF=[0.0], HBOND_BCOEF=[0.0])
    )
    assert found["lj"] == found["lj_14"] == 0
    assert found["coulomb_14"] == pytest.approx((pair(0, 3) + pair(1, 4))[0] / 1.2)


def test_a_negative_periodicity_adds_the_next_type(tmp_path):
    path = chain(tmp_path / "a.prmtop", torsions=[(0, 1, 2, 3, 0.5, -3, 0), (1, 2, 3, 4, 0.7, 2, 0)])
    atoms, values = nbocl.load(path)._bonded.periodic_torsions
    np.testing.assert_allclose(
        np.c_[atoms[:, 0], values / [1, 1, 4.184]], [[0, 3, 0, 0.5], [1, 2, 0, 0.7], [0, 2, 0, 0.7]]
    )


@pytest.mark.parametrize("phase", [168.5, np.radians(168.5)])
def test_a_chamber_file_has_charmms_charges_impropers_and_settings(tmp_path, phase):
    path = chain(
        tmp_path / "a.prmtop",
        CTITLE=["t"],
        CHARGE=[332.0716**0.5 * charge for charge in CHARGES],
        CHARMM_NUM_IMPROPERS=[1],
        CHARMM_IMPROPERS=[1, 2, 3, 4, 1],
        CHARMM_NUM_IMPR_TYPES=[1],
        CHARMM_IMPROPER_FORCE_CONSTANT=[10.0],
        CHARMM_IMPROPER_PHASE=[phase],
    )
    system = nbocl.load(path, box=[4, 4, 4])
    np.testing.assert_allclose(system.particles.charges, CHARGES, rtol=1e-8)
    np.testing.assert_allclose(system._bonded.impropers.parameters, [[np.radians(168.5), 41.84]])
    assert system.settings.lj_modifier == "force-switch"


@pytest.mark.parametrize(
    ("changes", "feature"),
    [
        ({"IFCAP": 1}, "solvent cap"),
        ({"IFPERT": 1}, "perturbed state"),
        ({"NPARM": 1}, "locally enhanced sampling"),
        ({"IPOL": [1], "POLARIZABILITY": [1.0] * 5}, "induced dipoles"),
        ({"AMOEBA_FORCEFIELD": [1]}, "AMOEBA"),
        ({"LENNARD_JONES_DCOEF": [1]}, "C4 terms for single pairs"),
        ({"NONBONDED_PARM_INDEX": [-1], "HBOND_ACOEF": [7557.0], "HBOND_BCOEF": [2385.0]}, "10-12"),
        ({"torsions": [(0, 1, 2, 3, 1, 1.5, 0)]}, "periodicity 1.5"),
        ({"exclusions": []}, "1-4 pair that is not excluded"),
    ],
)
def test_a_feature_that_nbocl_lacks_is_named(tmp_path, changes, feature):
    with pytest.raises(nbocl.Error, match=f"a.prmtop.*{feature}") as error:
        nbocl.load(chain(tmp_path / "a.prmtop", **changes))
    assert "is whole" not in str(error.value)


def test_an_unknown_section_with_parameters_is_refused(tmp_path):
    with pytest.raises(nbocl.Error, match="numbers in %FLAG OWN_FORCE_CONSTANT, which nbocl does not know"):
        nbocl.load(chain(tmp_path / "a.prmtop", OWN_FORCE_CONSTANT=[0.0, 2.5]))


def test_polarizabilities_that_are_switched_off_and_unknown_sections_do_not_stop_loading(tmp_path):
    path = chain(tmp_path / "a.prmtop", IPOL=[0], POLARIZABILITY=[1.0] * 5, OWN_TERM=[1])
    with pytest.warns(UserWarning, match="%FLAG OWN_TERM, which nbocl does not know"):
        assert terms(path)["lj"] == pytest.approx(pair(0, 4)[1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"MASS": [12.0] * 4}, "MASS has 4 numbers, where there should be 5"),
        ({"ATOM_TYPE_INDEX": [1, 1, 1, 1, 0]}, "ATOM_TYPE_INDEX points to entry 0 of 1"),
        ({"bonds": [(0, 1, 1, 1)], "BONDS_WITHOUT_HYDROGEN": [0, 15, 1]}, "points to entry 6 of 5"),
        ({"CHARGE": None}, "no %FLAG CHARGE"),
    ],
)
def test_a_damaged_section_is_named(tmp_path, changes, cause):
    with pytest.raises(nbocl.Error, match=cause):
        nbocl.load(chain(tmp_path / "a.prmtop", **changes))


@pytest.mark.parametrize(
    ("kind", "angle", "volume"), [(1, 90.0, 27), (1, 60.0, 27 * 0.75**0.5), (2, 109.4712206, 12 * 3**0.5)]
)
def test_the_one_angle_gives_the_shape_of_the_box(tmp_path, kind, angle, volume):
    path = chain(tmp_path / "a.prmtop", IFBOX=kind, BOX_DIMENSIONS=[angle, 30.0, 30.0, 30.0])
    assert np.linalg.det(nbocl.load(path).box) == pytest.approx(volume)


def test_a_triclinic_box_must_come_from_the_coordinates(tmp_path):
    path = chain(tmp_path / "a.prmtop", IFBOX=3, BOX_DIMENSIONS=[60.0, 30.0, 30.0, 30.0])
    assert nbocl.load(path).box is None and nbocl.load(path).settings.cutoff == 0.9
    np.testing.assert_allclose(nbocl.load(path, write_gro(tmp_path / "a.gro", CHAIN)).box, 3 * np.eye(3))


def write_restart(path, *blocks):
    lines = ["title", "    5  0.1000000E+02"]
    for block in map(np.ravel, blocks):
        lines += ["".join(f"{value:12.7f}" for value in block[at : at + 6]) for at in range(0, len(block), 6)]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("cell", [[30, 31, 32], [30, 31, 32, 90, 90, 90]])
def test_a_restart_whose_columns_run_together(tmp_path, cell):
    restart = write_restart(tmp_path / "a.rst7", -10 * CHAIN - 100, np.full((5, 3), 0.5), cell)
    system = nbocl.load(chain(tmp_path / "a.prmtop"), restart)
    np.testing.assert_allclose(system.positions, -CHAIN - 10)
    np.testing.assert_allclose(system.velocities, 0.5 * 2.0455)
    np.testing.assert_allclose(system.box, np.diag([3.0, 3.1, 3.2]))


def test_restarts_that_cannot_serve_are_explained(tmp_path):
    top, restart = chain(tmp_path / "a.prmtop"), write_restart(tmp_path / "a.rst", 10 * CHAIN)
    restart.write_text(restart.read_text().replace("  10.0000000", "*" * 12, 1))
    with pytest.raises(nbocl.Error, match="overflowed into asterisks; use a NetCDF"):
        nbocl.load(top, restart)
    restart.write_text("REST    37     1\n\n       1 !NTITLE followed by title\n* t\n\n !NATOM,NPRIV\n 5\n")
    with pytest.raises(nbocl.Error, match=r"restart file of CHARMM, .*; .*\.crd"):
        nbocl.load(top, restart)
