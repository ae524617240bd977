"""Which bonds `nbocl.load` constrains."""

import cases
import numpy as np
import openmm
import pytest
from openmm import app
from samples import AMBER14, DATA, gromacs_top
from site_samples import write_lone_pair_files

import nbocl
from nbocl.workflows.inputs import Inputs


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
        assert as_set(system.constraints.pairs) == expected


def test_with_a_force_field():
    check_choices(DATA / "peptide.pdb", forcefield=AMBER14)


def test_in_a_prmtop():
    check_choices(*cases.files("amber-ala2-tip3p"))


def test_in_a_psf(tmp_path):
    check_choices(*write_lone_pair_files(tmp_path))


def test_in_a_gromacs_topology(tmp_path):
    (tmp_path / "chain.top").write_text(gromacs_top())
    check_choices(tmp_path / "chain.top")
    assert list(nbocl.load(tmp_path / "chain.top", constraints="all-bonds").constraints.lengths) == [0.15] * 4


def water_in_openmm(kind):
    """Return nbocl's arguments, and the same files' System from OpenMM's readers with nothing constrained."""
    if kind == "force field":
        topology, field = app.PDBFile(str(DATA / "peptide.pdb")).topology, app.ForceField(*AMBER14)
        return [DATA / "peptide.pdb"], AMBER14, field.createSystem(topology, rigidWater=False)
    if kind == "prmtop":
        files = cases.files("amber-ala2-tip3p")
        prmtop = next(app.AmberPrmtopFile(str(file)) for file in files if file.suffix == ".prmtop")
        return files, None, prmtop.createSystem(rigidWater=False)
    folder = cases.folder("charmm-ala3-nbfix")
    names = "ala3_solv.psf", "ala3_solv.crd", "par_all36_prot.prm", "toppar_water_ions.str"
    files = [str(folder / name) for name in names]
    parameters = app.CharmmParameterSet(*files[2:])
    return files, None, app.CharmmPsfFile(files[0]).createSystem(parameters, rigidWater=False)


@pytest.mark.parametrize("kind", ["force field", "prmtop", "psf"])
def test_flexible_water_has_openmms_bonds_and_angles(kind):
    files, forcefield, source = water_in_openmm(kind)
    options = dict(forcefield=forcefield, rigid_water=False, box=[4, 4, 4])
    system = nbocl.load(*files, constraints="none", **options)
    assert not len(system.constraints.pairs)
    for force in source.getForces():
        force.setForceGroup(int(isinstance(force, openmm.HarmonicBondForce | openmm.HarmonicAngleForce)))
    positions = system.positions + np.random.default_rng(0).normal(0, 0.003, system.positions.shape)
    context = openmm.Context(source, openmm.VerletIntegrator(1), openmm.Platform.getPlatform("Reference"))
    context.setPositions(positions)
    with nbocl.Potential(system) as potential:
        terms = potential.compute(positions, system.box).terms
    expected = context.getState(energy=True, groups={1}).getPotentialEnergy()._value
    assert terms["bond"] + terms["angle"] + terms.get("urey_bradley", 0) == pytest.approx(expected, rel=1e-5)

    held = nbocl.load(*files, **options)
    to_hydrogen = [bond for bond in held.topology.bonds if [a.element.symbol for a in bond].count("H") == 1]
    assert as_set(held.constraints.pairs) == as_set([[atom.index for atom in bond] for bond in to_hydrogen])


def test_velocity_verlet_conserves_the_energy_of_flexible_water():
    system = nbocl.load(DATA / "water.pdb", forcefield=AMBER14, constraints="none", rigid_water=False)
    x, masses, dt = system.positions.copy(), system.masses[:, None], 0.00025
    v, potentials, totals = np.zeros_like(x), [], []
    with nbocl.Potential(system) as potential:
        result = potential.compute(x, system.box)
        for _ in range(200):
            v += dt / 2 * result.forces / masses
            x += dt * v
            result = potential.compute(x, system.box)
            v += dt / 2 * result.forces / masses
            potentials.append(result.energy), totals.append(result.energy + np.sum(masses * v**2) / 2)
    assert np.ptp(totals) < 0.01 * np.ptp(potentials)


def test_the_commands_pass_their_flag_on(tmp_path):
    (tmp_path / "chain.top").write_text(gromacs_top())
    assert (
        len(Inputs(tmp_path / "chain.top", {"constraints": "all-bonds"}).load_system().constraints.pairs) == 4
    )


def test_a_choice_that_is_unknown_or_cannot_apply_is_refused(tmp_path):
    with pytest.raises(nbocl.Error, match=r"constraints is 'HBonds'; .*'h-bonds'"):
        nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14, constraints="HBonds")
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(openmm.System()))
    with pytest.raises(nbocl.Error, match="has its own constraints"):
        nbocl.load(tmp_path / "system.xml", constraints="all-bonds")
    with pytest.raises(nbocl.Error, match="has its own constraints; leave out rigid_water=False"):
        nbocl.load(tmp_path / "system.xml", rigid_water=False)
    with pytest.raises(nbocl.Error, match="rigid_water is 'no'; give True or False"):
        nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14, rigid_water="no")
