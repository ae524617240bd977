"""LJ-PME on the device: a lattice sum, a total that does not depend on the cutoff, and a run."""

from dataclasses import replace

import numpy as np
import pytest
from bounds import Expected, check
from pool import LJ_PME, SKEWED, scattered, small_atoms
from samples import DATA, argon_crystal

import nbocl
from nbocl.reference.tail import impulse_pressure
from nbocl.validation.checks import Comparison, limits_for


def test_a_crystal_gives_its_lattice_sum():
    particles, positions, box, energy, virial = argon_crystal(6)
    with nbocl.Nonbonded(particles, nbocl.Settings(1.55, "cutoff", 1e-6, lj_pme=True)) as nonbonded:
        result = nonbonded.compute(positions, box, virial=True)
    assert result.energy == pytest.approx(energy, rel=1e-5)
    np.testing.assert_allclose(result.virial, virial * np.eye(3), atol=3e-5 * abs(energy))


def test_waters_total_at_the_default_tolerance_is_the_references_and_hardly_depends_on_the_cutoff():
    water = nbocl.load(DATA / "peptide.pdb", forcefield=["amber14-all.xml", "amber14/tip3p.xml"])
    frame, totals = (water.positions, water.box), []
    for cutoff in (0.9, 1.2):
        settings = nbocl.Settings(0.9, lj_cutoff=cutoff, lj_pme=True)
        with nbocl.Nonbonded(water.particles, settings) as nonbonded:
            terms = nonbonded.compute(*frame).terms
        totals.append(terms["lj"] + terms["lj_reciprocal"])
    assert (
        Comparison(water.particles, settings, *frame)
        .errors(settings, None, 1, "energy")
        .within(limits_for(settings))
    )
    tail = nbocl.reference.tail.tail(water.particles, nbocl.Settings(0.9), water.box)[0]
    assert abs(totals[0] - totals[1]) < 0.05 * abs(tail)  # the share that docs/physics.md states


@pytest.mark.parametrize("distance", [0, 1e-4, 0.1, 0.72, 0.73, 1.4])
def test_an_excluded_pair_is_taken_off_the_mesh_at_any_distance(distance):
    """The kernel changes from a series to the closed form at 0.725 nm."""
    with nbocl.Nonbonded(nbocl.Particles([0, 0], 0.5, 5.0, exclusions=[[0, 1]]), LJ_PME) as nonbonded:
        result = check(nonbonded, [[1, 1, 1], [1 + distance, 1, 1]], SKEWED)
    assert result.terms["lj_reciprocal"] < -4 and abs(result.energy) < 0.05  # an image at 1.6 nm gives 0.02


def test_the_mesh_follows_a_c6_that_grows_and_shrinks_a_millionfold():
    positions = scattered(20, SKEWED, apart=0.5)
    with nbocl.Nonbonded(small_atoms(20), LJ_PME) as nonbonded:
        for sigma in (0.1, 1.0, 0.1):
            nonbonded.update([0], sigma=sigma)
            check(nonbonded, positions, SKEWED)


def test_domains_add_up_two_grids():
    particles, positions = small_atoms(40), scattered(40, SKEWED)
    homes, halos, forces, parts = np.arange(40).reshape(2, 20), [np.arange(20, 40), []], np.zeros((40, 3)), []
    domains = [
        nbocl.Domain(particles, LJ_PME, None, *own, long_range=True) for own in zip(homes, halos, strict=True)
    ]
    for domain, home in zip(domains, homes, strict=True):
        domain.launch_local(positions[home], SKEWED, virial=True)
    total = sum(domain.wait_charges() for domain in domains)
    roots = 2 * np.sqrt(particles.epsilon) * particles.sigma**3
    assert total.sum(axis=(1, 2, 3), dtype=float) == pytest.approx(
        [particles.charges.sum(), roots.sum()], rel=1e-4
    )
    for domain, home, halo in zip(domains, homes, halos, strict=True):
        domain.launch_mesh(total)
        domain.launch_nonlocal(positions[halo])
        domain.copy_back_nonlocal()
        domain.copy_back_local()
        forces[halo] += domain.wait_nonlocal()
        parts.append(domain.wait_local())
        forces[home] += parts[-1].forces
        domain.close()
    Expected(particles, LJ_PME, positions, SKEWED).check(nbocl.model.summed(parts, forces))


@pytest.mark.parametrize("convention", ["openmm", "gromacs"])
def test_the_impulse_is_that_of_the_pairs_with_the_mesh_taken_off(convention):
    particles, settings = small_atoms(30), replace(LJ_PME, convention=convention)
    with nbocl.Nonbonded(particles, settings) as nonbonded:
        found = nonbonded.impulse_pressure(SKEWED)
    assert found == pytest.approx(impulse_pressure(particles, settings, SKEWED), rel=1e-9, abs=1e-20)
    assert (found == 0) == (convention == "openmm")
