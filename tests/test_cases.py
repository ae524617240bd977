"""Real systems, loaded from their files, against the values that OpenMM's Reference platform gave."""

import dataclasses

import cases
import numpy as np
import pytest

import nbocl
from nbocl.validation.allowance import cutoff_allowance

TIGHT = [(case, name) for case, name in cases.RUNS if name.startswith("pme_tight")]
# The reference has no mesh, so it cannot repeat a coarse one. DHFR's other run would only add time.
MESH_FREE = TIGHT + [(case, name) for case, name in cases.RUNS if "pme" not in name and case != "dhfr"]


def force_error(run, settings, forces):
    """Return the relative RMS error over real atoms, less what pairs right at the cutoff may contribute."""
    system, real = run.system, run.system.masses > 0
    errors = np.linalg.norm(system.pass_site_forces(forces, run.positions, run.box) - run.forces, axis=1)
    allowed = cutoff_allowance(system.particles, settings, run.positions, run.box).forces
    # A site's allowance goes to its parents, as a force would.
    allowed = np.linalg.norm(
        system.pass_site_forces(np.outer(allowed, [1, 0, 0]), run.positions, run.box), axis=1
    )
    return np.linalg.norm(np.maximum(errors - allowed, 0)[real]) / np.linalg.norm(
        run.forces[real].astype(float)
    )


def assert_device_reproduces(run, settings, energy_limit, force_limit):
    with nbocl.Nonbonded(run.system.particles, settings) as nonbonded:
        result = nonbonded.compute(run.positions, run.box)
    assert result.energy == pytest.approx(run.energy, rel=energy_limit)
    if run.forces is not None:
        assert force_error(run, settings, result.forces) < force_limit


@pytest.mark.parametrize(("case", "name"), MESH_FREE)
def test_the_reference_gives_the_stored_values(case, name):
    run = cases.run(case, name)
    result = nbocl.reference.compute(run.system.particles, run.settings, run.positions, run.box)
    # What remains is the stored run's mesh error, and its forces' rounding to single precision.
    assert result.energy == pytest.approx(run.energy, rel=2e-7)
    if run.forces is not None:
        assert run.force_error(result.forces) < 2e-6


@pytest.mark.parametrize(("case", "name"), cases.RUNS)
def test_the_device_gives_the_stored_values_on_the_same_mesh(case, name):
    run = cases.run(case, name)
    assert_device_reproduces(run, run.settings, energy_limit=1e-5, force_limit=3e-5)


@pytest.mark.parametrize(("case", "name"), TIGHT)
def test_a_tolerance_of_1e_5_comes_close_to_the_converged_values(case, name):
    run = cases.run(case, name)
    settings = dataclasses.replace(
        run.settings, tolerance=1e-5, ewald_alpha=None, pme_grid=None, pme_order=None
    )
    assert_device_reproduces(run, settings, energy_limit=2e-5, force_limit=1e-4)
