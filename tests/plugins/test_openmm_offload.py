"""The OpenMM plugin, against OpenMM's own forces."""

import copy
import itertools
import pickle

import numpy as np
import openmm
import pair_forces
import pyopencl as cl
import pytest
from openmm import app, unit
from samples import CHAIN, DATA, bare_peptide, few_waters, gromacs_top, openmm_state

import nbocl
from nbocl.plugins.openmm import offload

REFERENCE = openmm.Platform.getPlatformByName("Reference")


def in_nm(value):
    return np.array(value.value_in_unit(unit.nanometer))


def context_of(system, positions, integrator=None):
    context = openmm.Context(system, integrator or openmm.VerletIntegrator(0.001), REFERENCE)
    context.setPositions(positions)
    return context


def assert_same_answer(system, offloaded, positions):
    (energy, forces), (wanted_energy, wanted) = (
        openmm_state(each, positions) for each in (offloaded, system)
    )
    # float32 positions of up to 3 nm err by 1e-7 nm, which stiff contacts turn into 1e-5 of their force.
    assert energy == pytest.approx(wanted_energy, abs=5e-3, rel=1e-5)
    np.testing.assert_allclose(forces, wanted, atol=5e-5 * abs(wanted).max())


@pytest.fixture
def tip4p():
    force_field, model = app.ForceField("tip4pew.xml"), few_waters()
    model.addExtraParticles(force_field)
    return force_field.createSystem(model.topology), in_nm(model.positions)


@pytest.fixture
def nbfix(tmp_path):
    """Return a chain with a table of Lennard-Jones, and 1-4 pairs in a custom force."""
    path = tmp_path / "chain.top"
    text = gromacs_top(rule=3, parameters="[ nonbond_params ]\nA A 1 0.4 0.9")
    path.write_text(
        text.replace("A 6 12", "A A 6 12").replace("B 7 14", "B B 7 14")
    )  # OpenMM needs that column
    system = app.GromacsTopFile(str(path)).createSystem()
    forces = {type(force).__name__: force for force in system.getForces()}
    assert forces["CustomNonbondedForce"].getNumTabulatedFunctions() == 2
    for pair in (0, 3), (4, 1):  # with an NBFIX, OpenMM's reader finds no pairs in a chain without dihedrals
        forces["NonbondedForce"].addException(*pair, -0.1, 1, 0)
        forces["CustomNonbondedForce"].addExclusion(*pair)
        forces["CustomBondForce"].addBond(*pair, [2e-3, 4e-6])
    return system


def test_a_run_at_constant_pressure_has_openmms_energies():
    water = app.PDBFile(str(DATA / "water.pdb"))
    system = app.ForceField("amber14/tip3p.xml").createSystem(water.topology, app.PME, 0.9)
    (main,) = (force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    main.setPMEParameters(3.0, 24, 24, 24)
    barostat = openmm.MonteCarloBarostat(1, 300, 2)
    barostat.setRandomNumberSeed(1)
    system.addForce(barostat)
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.002)
    integrator.setRandomNumberSeed(1)
    context, volumes = context_of(offload(system), water.positions, integrator), set()
    for _ in range(4):
        integrator.step(10)
        state = context.getState(positions=True, energy=True, enforcePeriodicBox=True)
        box = in_nm(state.getPeriodicBoxVectors())
        expected, _ = openmm_state(system, state.getPositions(), box)
        assert state.getPotentialEnergy()._value == pytest.approx(expected, rel=1e-5)
        volumes.add(np.linalg.det(box))
    assert len(volumes) > 1


def test_virtual_sites_pass_their_forces_on(tip4p):
    assert_same_answer(tip4p[0], offload(tip4p[0]), tip4p[1])


def test_an_nbfix_and_custom_1_4_pairs_are_taken_over(nbfix):
    before = openmm.XmlSerializer.serialize(nbfix)
    offloaded = offload(nbfix)
    assert_same_answer(nbfix, offloaded, CHAIN)
    assert not [force for force in offloaded.getForces() if "Nonbonded" in type(force).__name__]
    assert not offloaded.usesPeriodicBoundaryConditions()
    assert openmm.XmlSerializer.serialize(nbfix) == before


def test_molecules_that_only_1_4_pairs_join_stay_joined(nbfix):
    names = [type(force).__name__ for force in nbfix.getForces()]
    nbfix.removeForce(names.index("HarmonicBondForce"))
    native, offloaded = (context_of(each, CHAIN).getMolecules() for each in (nbfix, offload(nbfix)))
    assert offloaded == native and len(native) == 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda system: pickle.loads(pickle.dumps(system))])
def test_a_system_that_has_run_can_be_copied_and_saved(tip4p, duplicate):
    system, positions = tip4p
    offloaded = offload(system)
    context_of(offloaded, positions).getState(energy=True)
    assert_same_answer(system, duplicate(offloaded), positions)


def test_the_force_group_is_kept_and_a_split_one_is_refused(nbfix):
    nonbonded = [force for force in nbfix.getForces() if "Custom" in type(force).__name__]
    for force in nonbonded:
        force.setForceGroup(3)
    with pytest.raises(nbocl.Error, match=r"NonbondedForce is in force group 0.*put them in one group"):
        offload(nbfix)
    for force in nbfix.getForces():
        force.setForceGroup(3 * (type(force).__name__ not in ("HarmonicBondForce", "CMMotionRemover")))
    native, offloaded = (
        context_of(each, CHAIN).getState(energy=True, groups={3}).getPotentialEnergy()._value
        for each in (nbfix, offload(nbfix))
    )
    assert offloaded == pytest.approx(native, rel=1e-5)


def test_reciprocal_space_in_a_group_of_its_own_is_refused():
    system = app.ForceField("amber14/tip3p.xml").createSystem(few_waters().topology, app.PME)
    (main,) = (force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    main.setReciprocalSpaceForceGroup(1)
    with pytest.raises(nbocl.Error, match="reciprocal space is in force group 1"):
        offload(system)


def test_an_error_in_an_evaluation_keeps_its_message_and_the_context_goes_on(tip4p):
    system, positions = tip4p
    clashing = positions.copy()
    clashing[4] = clashing[0] + 1e-4
    context = context_of(offload(system), clashing)
    with pytest.raises(openmm.OpenMMException, match="atoms 0 and 4"):
        context.getState(energy=True)
    context.setPositions(positions)
    context.computeVirtualSites()
    energy = context.getState(energy=True).getPotentialEnergy()._value
    assert energy == pytest.approx(openmm_state(system, positions)[0], abs=5e-3)


def test_what_cannot_be_offloaded_is_refused_at_once(tip4p):
    with pytest.raises(nbocl.Error, match="no such device"):
        offload(tip4p[0], device="no such device")
    with pytest.raises(nbocl.Error, match="PythonForce 'nbocl'"):
        offload(offload(tip4p[0]))
    implicit = app.ForceField("amber99sb.xml", "amber99_obc.xml").createSystem(bare_peptide().topology)
    with pytest.raises(nbocl.Error, match="GBSAOBCForce"):
        offload(implicit)


def test_lj_pme_gives_openmms_answer():
    system = pair_forces.lj_pme()
    assert_same_answer(system, offload(system), pair_forces.POSITIONS)


def test_custom_forces_follow_the_contexts_global_parameters_with_no_compilation(monkeypatch):
    system = pair_forces.everything()
    contexts = [
        context_of(each, pair_forces.POSITIONS)
        for each in (pickle.loads(pickle.dumps(offload(system))), system)
    ]
    for changes in ({}, {"lambda": 0.1}, {"k": -1.0, "lambda": 1.0}, {"k": 0.3, "lambda": 0.6}):
        for context, (name, value) in itertools.product(contexts, changes.items()):
            context.setParameter(name, value)
        found, wanted = (context.getState(energy=True, forces=True) for context in contexts)
        assert found.getPotentialEnergy()._value == pytest.approx(
            wanted.getPotentialEnergy()._value, abs=5e-3
        )
        forces = wanted.getForces(asNumpy=True)._value
        np.testing.assert_allclose(
            found.getForces(asNumpy=True)._value, forces, atol=5e-5 * abs(forces).max()
        )
        monkeypatch.setattr(cl, "Program", lambda *_: pytest.fail("a program was compiled"))


def test_derivatives_by_parameters_are_refused():
    system = pair_forces.everything()
    system.getForce(1).addEnergyParameterDerivative("k")
    with pytest.raises(nbocl.Error, match="derivative by 'k'"):
        offload(system)
