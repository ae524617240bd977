"""Lennard-Jones parameters that are zero, or that are many."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from bounds import check
from pool import BOX, FIELD, SHARP_PME, TYPES, lj_table, scattered

import nbocl
from nbocl.engine.particle_parameters import ParticleParameters

WITH_TAIL = replace(FIELD, tail_correction=True)


@pytest.mark.parametrize(("mixing", "settings"), [("lorentz-berthelot", FIELD), ("geometric", SHARP_PME)])
def test_a_zero_sigma_or_epsilon_mixes_as_the_rule_says(mixing, settings):
    sigma, epsilon = np.tile([[0, 1, 0, 0.3], [0, 0, 1, 1]], 30)
    particles = nbocl.Particles(np.zeros(120), sigma, epsilon, mixing)
    with nbocl.Nonbonded(particles, replace(settings, tail_correction=True)) as nonbonded:
        assert check(nonbonded, scattered(120, apart=0.25), BOX).terms["lj"] != 0


def test_a_type_may_repel_without_attracting():
    types = np.append(np.arange(TYPES), np.ones(200, int))
    particles = nbocl.Particles.from_table(np.zeros(len(types)), types, *lj_table())
    with nbocl.Nonbonded(particles, WITH_TAIL) as nonbonded:
        assert check(nonbonded, scattered(len(types)), BOX).terms["lj"] > 0


def test_types_that_act_alike_are_merged():
    kinds = np.random.default_rng(0).permutation(600) % TYPES
    c6, c12 = (table[np.ix_(kinds, kinds)] for table in lj_table())
    particles = nbocl.Particles.from_table(np.zeros(600), np.arange(600), c6, c12)
    assert ParticleParameters(particles, WITH_TAIL).defines["LJ_TYPES"] == TYPES
    with nbocl.Nonbonded(particles, WITH_TAIL) as nonbonded:
        check(nonbonded, scattered(600), BOX)


def test_50000_atoms_with_parameters_of_their_own_take_little_memory():
    atoms, box, kinds = 50_000, (26.6, 26.6, 26.6), np.arange(50_000) % TYPES
    particles = nbocl.Particles(np.zeros(atoms), 0.1 + 0.002 * kinds, 0.5 + 0.01 * kinds)
    positions = 0.7 * np.indices((38, 38, 38)).reshape(3, -1).T[:atoms]
    positions += np.random.default_rng(0).uniform(-0.27, 0.27, positions.shape)
    with nbocl.Nonbonded(nbocl.Particles([0], 0.1, 1.0), WITH_TAIL) as nonbonded:
        nonbonded.compute([[0, 0, 0]], box)  # compiles, which is not to be counted
    tracemalloc.start()
    try:
        with nbocl.Nonbonded(particles, WITH_TAIL) as nonbonded:
            nonbonded.compute(positions, box)
            assert (
                tracemalloc.get_traced_memory()[1] < 1000 * atoms
            )  # a table by atom would take 400 times this
            tracemalloc.stop()
            check(nonbonded, positions, box)
    finally:
        tracemalloc.stop()
