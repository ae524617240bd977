"""from_openmm keeps all of the nonbonded energy, wherever OpenMM holds it, or refuses by name."""

import subprocess
import sys

import numpy as np
import openmm
import pytest
from openmm import app, unit
from samples import AMBER14, bare_peptide, openmm_state

import nbocl

NONBONDED = ("NonbondedForce", "CustomNonbondedForce", "CustomBondForce")
POSITIONS = np.array([[0, 0, 0], [0.4, 0, 0], [0.1, 0.45, 0], [0.3, 0.3, 0.4]])
TABLE = np.array([[1.0, 2.0], [2.0, 3.5]])


def four_atoms(epsilon=0.0, method="CutoffPeriodic"):
    system, main = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*3 * np.eye(3))
    for index, charge in enumerate([0.5, -0.2, 0.3, -0.6]):
        system.addParticle(12)
        main.addParticle(charge, 0.25 + 0.02 * index, epsilon)
    main.addException(0, 1, 0, 1, 0)
    main.addException(3, 0, -0.15, 0.3, 0.1)
    main.setNonbondedMethod(getattr(main, method))
    system.addForce(main)
    return system, main


def add_custom(system, expression, parameters, tables=None):
    force = openmm.CustomNonbondedForce(expression)
    for name in parameters:
        force.addPerParticleParameter(name)
    for values in zip(*parameters.values(), strict=True):
        force.addParticle(values)
    for name, size in (tables or {}).items():
        force.addTabulatedFunction(name, openmm.Discrete2DFunction(2, 2, size * TABLE.ravel()))
    force.addExclusion(1, 0)
    force.addExclusion(0, 3)
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setUseLongRangeCorrection(True)
    system.addForce(force)
    return force


def add_roots(system):
    return add_custom(system, "A1*A2/r^12-C1*C2/r^6", {"C": [0.05] * 4, "A": [0.001] * 4})


def assert_matches_openmm(system, positions):
    loaded = nbocl.from_openmm(system, positions=positions)
    result = nbocl.reference.compute(loaded.particles, loaded.settings, loaded.positions, loaded.box)
    energy, forces = openmm_state(system, positions, classes=NONBONDED)
    # OpenMM integrates a custom force's tail numerically, to about this accuracy.
    assert result.energy == pytest.approx(energy, rel=1e-6)
    np.testing.assert_allclose(result.forces, forces, atol=1e-7 * np.abs(forces).max())
    return loaded


TYPES = {"type": [0, 1, 1, 0]}
LOOK_UP = "r6=r^6; a=acoef(type1, type2); b=bcoef(type1,type2)"
FORMS = {
    "nbfix": (f"(a/r6)^2 - b/r6; {LOOK_UP};", TYPES, {"acoef": 1e-3, "bcoef": 2e-3}, "table"),
    "12-6-4": (
        f"(a/r6)^2-b/r6-c/r^4; c=ccoef(type1,type2); {LOOK_UP}",
        TYPES,
        {"acoef": 1e-3, "bcoef": 2e-3, "ccoef": 1e-2},
        "table",
    ),
    "charmm36": (
        "acoef(type1, type2)/r^12 - bcoef(type1, type2)/r^6;",
        TYPES,
        {"acoef": 1e-6, "bcoef": 2e-3},
        "table",
    ),
    "roots": (
        "A1*A2/r^12-C1*C2/r^6",
        {"C": [0.05, 0.03, 0, 0.04], "A": [1e-3, 2e-3, 0, 1e-3]},
        {},
        "geometric",
    ),
    "repulsion only": ("A1*A2/r^12-C1*C2/r^6", {"A": [1e-3] * 4, "C": [0.05, 0.03, 0, 0.04]}, {}, "table"),
    "opls": (
        "4*epsilon*((sigma/r)^12-(sigma/r)^6); sigma=sqrt(sigma1*sigma2); epsilon=sqrt(epsilon1*epsilon2)",
        {"sigma": [0.3, 0.2, 0.25, 0.35], "epsilon": [0.5, 0.1, 0.2, 0.3]},
        {},
        "geometric",
    ),
}


@pytest.mark.parametrize("own_epsilon", [0.0, 0.4])
@pytest.mark.parametrize("form", FORMS)
def test_custom_lennard_jones_gives_openmms_answer(form, own_epsilon):
    *custom, mixing = FORMS[form]
    system, _ = four_atoms(own_epsilon)
    add_custom(system, *custom)
    assert assert_matches_openmm(system, POSITIONS).particles.mixing == ("table" if own_epsilon else mixing)


def test_a_c4_table_adds_to_the_main_forces_lennard_jones():
    system, _ = four_atoms(0.4)
    add_custom(system, "-c/r^4; c=ccoef(type1, type2)", TYPES, {"ccoef": 1e-2})
    assert_matches_openmm(system, POSITIONS)


def test_custom_lennard_jones_may_stand_alone():
    system, _ = four_atoms()
    system.removeForce(0)
    add_roots(system)
    assert_matches_openmm(system, POSITIONS)


@pytest.mark.parametrize("force_field", [AMBER14, ["charmm36.xml"]])
def test_a_peptide_gives_openmms_answer(force_field):
    model = bare_peptide()
    if force_field != AMBER14:  # its caps are patches of their neighbours, not residues
        model = app.Modeller(app.Topology(), [])
        model.add(bare_peptide().topology, bare_peptide().positions)
        model.delete([residue for residue in model.topology.residues() if residue.name in ("ACE", "NME")])
        last = list(model.topology.residues())[-1]
        model.topology.addAtom("OXT", app.element.oxygen, last)
        atoms = {atom.name: atom for atom in last.atoms()}
        model.topology.addBond(atoms["C"], atoms["OXT"])
        model.positions.append(model.positions[atoms["C"].index] + openmm.Vec3(0.1, 0.05, 0) * unit.nanometer)
        model.addHydrogens(platform=openmm.Platform.getPlatformByName("Reference"))
    system = app.ForceField(*force_field).createSystem(model.topology)
    loaded = assert_matches_openmm(system, model.positions)
    assert loaded.settings.cutoff is None and loaded.box is None
    assert loaded._bonded.unsupported == ()


def test_scales_are_recovered_and_empty_exceptions_are_plain_exclusions():
    system, main = four_atoms(0.4)
    main.addException(1, 2, -0.2 * 0.3 / 1.2, 0.28, 0.2)
    particles = nbocl.from_openmm(system).particles
    assert particles.exclusions.tolist() == [[0, 1], [0, 3], [1, 2]]
    assert np.sort(particles.exceptions.pairs).tolist() == [[0, 3], [1, 2]]
    np.testing.assert_allclose(particles.exceptions.coulomb_scale, [0.5, 1 / 1.2])
    np.testing.assert_allclose(particles.exceptions.lj_scale, [np.nan, 0.5])  # the first has a σ of its own


def test_the_stated_settings_are_kept():
    system, main = four_atoms(0.4, "PME")
    main.setCutoffDistance(1.1)
    main.setUseSwitchingFunction(True)
    main.setSwitchingDistance(0.8)
    main.setUseDispersionCorrection(False)
    main.setEwaldErrorTolerance(1e-4)
    main.setPMEParameters(3.0, 30, 32, 36)
    assert nbocl.from_openmm(system).settings == nbocl.Settings(
        cutoff=1.1,
        tolerance=1e-4,
        ewald_alpha=3.0,
        pme_grid=(30, 32, 36),
        pme_order=5,
        lj_modifier="potential-switch",
        switch_distance=0.8,
        tail_correction=False,
    )


def test_a_non_periodic_cutoff_has_no_box():
    assert assert_matches_openmm(four_atoms(0.4, "CutoffNonPeriodic")[0], POSITIONS).box is None


def test_positions_may_carry_a_unit():
    loaded = nbocl.from_openmm(four_atoms()[0], positions=10 * POSITIONS * unit.angstrom)
    np.testing.assert_allclose(loaded.positions, POSITIONS)
    assert not loaded.positions.flags.writeable


def add_pair_force(system, expression, atoms):
    force = openmm.CustomBondForce(expression)
    force.addPerBondParameter("C")
    force.addPerBondParameter("A")
    force.addBond(*atoms, [1e-3, 1e-6])
    system.addForce(force)


def add_offset(_, main):
    main.addGlobalParameter("strength", 1)
    main.addParticleParameterOffset("strength", 0, 0.1, 0, 0)


REFUSALS = {
    "GBSAOBCForce": lambda system, _: system.addForce(openmm.GBSAOBCForce()),
    "AmoebaMultipoleForce": lambda system, _: system.addForce(openmm.AmoebaMultipoleForce()),
    "DrudeForce": lambda system, _: system.addForce(openmm.DrudeForce()),
    "parameter offsets": add_offset,
    "direct space": lambda _, main: main.setIncludeDirectSpace(False),
    "2 forces of class NonbondedForce": lambda system, _: system.addForce(openmm.NonbondedForce()),
    "atoms 1 and 2 are excluded in only one": lambda system, _: add_roots(system).addExclusion(1, 2),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_would_change_the_answer_is_refused_by_name(name):
    system, main = four_atoms()
    REFUSALS[name](system, main)
    with pytest.raises(nbocl.Error, match=name):
        nbocl.from_openmm(system)


@pytest.mark.parametrize(
    ("expression", "atoms", "terms"),
    [("-C/r^6+A/r^12", (0, 1), 0), ("-C/r^6+A/r^12", (1, 2), 1), ("A/r^9-C/r^6", (0, 1), 1)],
)
def test_only_lennard_jones_between_excluded_atoms_is_taken_for_1_4_pairs(expression, atoms, terms):
    system, _ = four_atoms()
    add_pair_force(system, expression, atoms)
    loaded = nbocl.from_openmm(system)
    assert (len(loaded._terms), len(loaded.particles.exceptions.pairs)) == (terms, 2 - terms)


def test_an_unknown_bonded_force_is_refused_only_when_bonded_terms_are_wanted():
    system, _ = four_atoms()
    system.addForce(openmm.RGForce())
    for coupling in (openmm.MonteCarloBarostat(1, 300), openmm.AndersenThermostat(300, 1)):
        system.addForce(coupling)
    bonded = nbocl.from_openmm(system)._bonded
    assert bonded.unsupported == ("RGForce",)
    with pytest.raises(nbocl.Error, match="RGForce"):
        bonded.require_complete()


def test_importing_nbocl_imports_neither_openmm_nor_mdtraj():
    check = "import sys, nbocl; sys.exit(' '.join({'openmm', 'mdtraj'} & set(sys.modules)) or None)"
    subprocess.run([sys.executable, "-c", check], check=True)
