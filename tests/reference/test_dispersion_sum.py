"""LJ-PME in the reference: lattice sums, and a total that does not depend on where the sum is split."""

import numpy as np
import pytest
from samples import argon_crystal

import nbocl
from nbocl.model.settings import CONVENTIONS
from nbocl.reference import compute
from nbocl.validation.fluid import fluid_particles, fluid_positions


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_crystal_gives_its_lattice_sum(convention):
    particles, positions, box, energy, virial = argon_crystal(8)
    settings = nbocl.Settings(2.1, "cutoff", 1e-8, convention=convention, lj_pme=True)
    result = compute(particles, settings, positions, box)
    # The repulsion beyond the cutoff is 1e-8 of the energy, and a shift makes that four times as much.
    assert result.energy == pytest.approx(energy, rel=1e-7)
    np.testing.assert_allclose(result.virial, virial * np.eye(3), atol=1e-6 * abs(energy))
    assert result.terms["lj_tail"] == 0


@pytest.mark.parametrize(
    ("convention", "tolerance", "share"),
    [("openmm", 5e-4, 0.05), ("openmm", 1e-5, 0.003), ("gromacs", 5e-4, 0.001)],
)
def test_the_total_depends_on_the_cutoff_by_no_more_than_its_stated_share_of_the_tail(
    convention, tolerance, share
):
    box = np.diag([2.7, 2.7, 2.7])
    positions = fluid_positions(box, seed=3)
    fluid = fluid_particles(len(positions) // 4, "geometric")
    particles = nbocl.Particles(0 * fluid.charges, fluid.sigma, fluid.epsilon, "geometric", fluid.exclusions)

    def terms(cutoff, lj_pme):
        settings = nbocl.Settings(cutoff, "cutoff", tolerance, convention=convention, lj_pme=lj_pme)
        return compute(particles, settings, positions, box).terms

    short, long = terms(0.9, True), terms(1.2, True)
    assert abs(short["lj_reciprocal"] - long["lj_reciprocal"]) > abs(terms(0.9, False)["lj_tail"])
    assert abs(sum(short.values()) - sum(long.values())) < share * abs(terms(0.9, False)["lj_tail"])


def test_a_permittivity_divides_every_coulomb_term_and_no_other():
    box = np.diag([1.9, 1.9, 2.2])
    positions = fluid_positions(box, seed=1)
    particles = fluid_particles(len(positions) // 4, "table")
    for coulomb in ("pme", "reaction-field"):
        plain, divided = (
            compute(
                particles, nbocl.Settings(0.9, coulomb, relative_permittivity=value), positions, box
            ).terms
            for value in (1, 15)
        )
        assert divided == pytest.approx(
            {k: v / 15 if k.startswith("coulomb") else v for k, v in plain.items()}
        )


def test_it_needs_a_box_which_the_longer_cutoff_must_fit():
    particles, positions = nbocl.Particles([0, 0], 0.3, 1), [[0, 0, 0], [0.4, 0, 0]]
    with pytest.raises(nbocl.Error, match="LJ-PME needs a periodic box"):
        compute(particles, nbocl.Settings(coulomb="cutoff", lj_pme=True), positions)
    with pytest.raises(nbocl.Error, match=r"lj_cutoff is 1\.4 nm, but this box allows at most 1\.25"):
        compute(particles, nbocl.Settings(lj_cutoff=1.4), positions, [2.5] * 3)
