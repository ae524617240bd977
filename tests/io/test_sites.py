"""Virtual sites are placed, and their forces passed on, as OpenMM does it."""

import numpy as np
import openmm
import pytest
from openmm import app, unit
from samples import few_waters, openmm_state

import nbocl


def waters(model_name):
    force_field, model = app.ForceField(model_name), few_waters()
    model.addExtraParticles(force_field)
    system = force_field.createSystem(model.topology)
    positions = np.array(model.positions.value_in_unit(unit.nanometer))
    positions[[system.isVirtualSite(index) for index in range(len(positions))]] = 0
    return system, nbocl.from_openmm(system, positions=positions)


def evaluate(system, positions):
    return nbocl.reference.compute(
        system.particles, system.settings, system.place_sites(positions, None), None
    )


@pytest.mark.parametrize("model_name", ["tip4pew.xml", "tip5p.xml"])
def test_forces_on_the_parents_are_openmms(model_name):
    original, system = waters(model_name)
    result = nbocl.reference.compute(system.particles, system.settings, system.positions, None)
    passed = system.pass_site_forces(result.forces, system.positions, None)
    energy, forces = openmm_state(original, system.positions, classes=["NonbondedForce"])
    real = system.masses > 0
    assert result.energy == pytest.approx(energy, rel=1e-9)
    np.testing.assert_allclose(passed[real], forces[real], atol=1e-6)
    assert not passed[~real].any() and result.forces[~real].any()


def test_parents_may_lie_in_different_images():
    _, system = waters("tip5p.xml")
    box = np.array([[3, 0, 0], [1, 3, 0], [-1, 1.2, 3]])
    generator = np.random.default_rng(0)
    scattered = system.positions + generator.integers(-2, 3, system.positions.shape) @ box
    cells = (system.place_sites(scattered, box) - system.positions) @ np.linalg.inv(box)
    np.testing.assert_allclose(cells, np.rint(cells), atol=1e-12)
    forces = generator.normal(size=scattered.shape)
    np.testing.assert_allclose(
        system.pass_site_forces(forces, scattered, box),
        system.pass_site_forces(forces, system.positions, None),
        atol=1e-12,
    )


def test_the_virial_of_out_of_plane_sites_is_the_strain_derivative():
    _, system = waters("tip5p.xml")
    result, step = evaluate(system, system.positions), 1e-6
    derivative = np.zeros((3, 3))
    for row, column in np.ndindex(3, 3):
        strain = step * np.outer(np.eye(3)[row], np.eye(3)[column])
        ahead, behind = (evaluate(system, system.positions @ (np.eye(3) + way * strain)) for way in (1, -1))
        derivative[row, column] = -(ahead.energy - behind.energy) / (2 * step)
    virial = result.virial.copy()
    system.pass_site_forces(result.forces, system.positions, None, virial=virial)
    np.testing.assert_allclose(virial, derivative, atol=1e-4)
    assert np.abs(result.virial - derivative).max() > 0.1


def with_site(site):
    original, system = waters("tip4pew.xml")
    original.setVirtualSite(3, site)
    return nbocl.from_openmm(original, positions=system.positions), system.positions


def test_a_site_with_two_parents():
    system, given = with_site(openmm.TwoParticleAverageSite(1, 2, 0.25, 0.75))
    np.testing.assert_allclose(system.positions[3], 0.25 * given[1] + 0.75 * given[2])


def test_another_kind_of_site_keeps_its_position_and_is_refused_where_it_matters():
    system, given = with_site(
        openmm.LocalCoordinatesSite(0, 1, 2, (1, 0, 0), (-1, 1, 0), (-1, 0, 1), (0, 0, 1))
    )
    np.testing.assert_allclose(system.positions, given)
    with pytest.raises(nbocl.Error, match="LocalCoordinatesSite"):
        system.place_sites(given, None)
    with pytest.raises(nbocl.Error, match="LocalCoordinatesSite"):
        system.pass_site_forces(given, given, None)
