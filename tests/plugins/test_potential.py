"""``Potential`` against OpenMM's Reference platform, on its own and under ASE."""

import dataclasses

import numpy as np
import pyopencl.array
import pytest
from openmm import app, unit
from samples import AMBER14, bare_peptide, openmm_state
from whole import BOX, CHARGES, SITES, expected, openmm_system, slopes, start, system

import nbocl

EV = 96.485332  # kJ/mol


@pytest.fixture
def potential():
    with nbocl.Potential(system()) as made:
        yield made


def check(result, energy, forces):
    assert result.energy == pytest.approx(energy, abs=2e-3)
    np.testing.assert_allclose(result.forces, forces, atol=0.02)


def test_sites_are_placed_and_their_forces_passed_on(potential):
    positions = start()
    positions[SITES] = np.nan
    result = potential.compute(positions, BOX, virial=True)
    check(result, *expected(start()))
    assert not result.forces[SITES].any() and np.isnan(positions[SITES]).all()

    def strained(strain):
        return expected(start() @ strain, BOX @ strain)[0]

    lower = [0, 3, 4, 6, 7, 8]  # the strains that keep the box in OpenMM's form
    np.testing.assert_allclose(-result.virial.flat[lower], slopes(strained, np.eye(3), lower), atol=0.01)


def test_a_peptide_in_vacuum_has_openmms_energy_and_forces():
    model = bare_peptide()
    source = app.ForceField(*AMBER14).createSystem(model.topology)
    positions = np.array(model.positions.value_in_unit(unit.nanometer))
    with nbocl.Potential(nbocl.from_openmm(source)) as potential:
        result = potential.compute(positions)
    energy, forces = openmm_state(source, positions)
    assert result.energy == pytest.approx(energy, abs=2e-3)
    assert np.linalg.norm(result.forces - forces) < 2e-5 * np.linalg.norm(forces)


def test_a_parameter_counts_from_the_next_evaluation_on(potential):
    frames = [start(), start() + 0.01 * np.sin(np.arange(36)).reshape(12, 3)]
    potential.compute_frames(frames, BOX)  # which makes the second set of buffers
    pending = potential.submit(start(), BOX)
    potential.parameters["r0"] = 0.9
    check(pending.result(), *expected(start()))
    for _ in range(2):
        energies = potential.compute_frames(frames, BOX).energy
        np.testing.assert_allclose(energies, [expected(frame, r0=0.9)[0] for frame in frames], atol=2e-3)
        potential.park()  # which drops the second set
    potential.parameters["r0"] = 0.2
    check(potential.compute(start(), BOX), *expected(start(), r0=0.2))
    assert dict(potential.parameters) == {"r0": 0.2}


def test_charges_can_be_changed(potential):
    potential.update(range(12), charges=-0.5 * CHARGES[::-1])
    check(potential.compute(start(), BOX), *expected(start(), charges=-0.5 * CHARGES[::-1]))


def test_forces_go_to_an_array_on_the_host_or_the_device(potential):
    on_host, on_device = np.empty((12, 3), np.float32), pyopencl.array.empty(potential.queue, (12, 3), float)
    assert potential.compute(start(), BOX, out=on_host).forces is on_host
    given = pyopencl.array.to_device(potential.queue, start())
    assert potential.compute(given, BOX, out=on_device).forces is on_device
    for forces in (on_host, on_device.get()):
        np.testing.assert_allclose(forces, expected(start())[1], atol=0.02)


def test_a_pending_evaluation_keeps_its_positions_and_box(potential):
    positions, box = start(), BOX.copy()
    pending = potential.submit(positions, box)
    positions[:], box[:] = 0, 0
    check(pending.result(), *expected(start()))


def test_bad_input_is_named(potential):
    positions = start()
    positions[4] = np.inf
    with pytest.raises(nbocl.Error, match="atom 4 is at"):
        potential.compute(positions, BOX)
    with pytest.raises(nbocl.Error, match="no parameter 'k'; the system's are r0"):
        potential.parameters["k"] = 1
    with pytest.raises(nbocl.Error, match="system"):
        nbocl.Potential(system().particles)


def test_a_reference_without_a_box_has_no_virial_in_one():
    restrained = dataclasses.replace(system(), box=None).with_restraints([0])
    with nbocl.Potential(restrained) as potential, pytest.raises(nbocl.Error, match="its box before"):
        potential.compute(start(), BOX, virial=True)


def test_a_periodic_force_in_a_system_that_is_not_periodic_is_pointed_out():
    source = openmm_system()
    source.getForce(0).setNonbondedMethod(source.getForce(0).NoCutoff)
    with pytest.warns(UserWarning) as warned:
        nbocl.from_openmm(source)
    assert "spring is periodic, but the nonbonded forces are not" in str(warned[-1].message)


def test_wrapping_leaves_a_molecule_that_a_term_ties_to_a_place():
    source = openmm_system()
    source.removeForce(3)  # the spring, which would make one molecule of the two
    outside = nbocl.from_openmm(source, start() - 2 * BOX[1])
    with nbocl.Simulation(outside.with_terms(nbocl.Term("wall", "y^2", [[0]]))) as simulation:
        moved = (simulation.positions(wrap=True) - outside.positions) @ np.linalg.inv(BOX)
    np.testing.assert_allclose(moved, np.repeat([[0, 0, 0], [1, 2, -1]], 6, axis=0), atol=1e-6)


def test_ase_takes_a_potential_and_follows_its_parameters(potential):
    ase = pytest.importorskip("ase", reason="ASE is not installed")
    from nbocl.plugins.ase import Calculator

    atoms = ase.Atoms("C5XC5X", 10 * start(), cell=10 * BOX, pbc=True, calculator=Calculator(potential))
    for r0 in (0.5, 0.9):
        potential.parameters["r0"] = r0
        energy, forces = expected(start(), r0=r0)
        assert atoms.get_potential_energy() * EV == pytest.approx(energy, abs=2e-3)
        np.testing.assert_allclose(atoms.get_forces() * EV * 10, forces, atol=0.02)
    slope = slopes(lambda scale: expected(scale * start(), scale * BOX, r0=0.9)[0], np.ones(1), [0])
    assert atoms.get_stress()[:3].sum() * atoms.get_volume() * EV == pytest.approx(slope[0], abs=0.02)
    with pytest.raises(ase.calculators.calculator.PropertyNotImplementedError):
        atoms.get_potential_energies()
    with pytest.raises(nbocl.Error, match="its own settings"):
        Calculator(potential, nbocl.Settings())
