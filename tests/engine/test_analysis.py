"""Each kernel of the analyses and the updates, once. tests/analysis has the rest."""

import numpy as np
import pytest
from bounds import Expected, bits
from chains import Chains, ExpectedShares, frame
from pool import SKEWED

import nbocl

POSITIONS = frame(400)


@pytest.mark.parametrize("bulk", [0, 300], ids=["even groups", "one large group"])
def test_energies_by_atom_and_by_group_follow_an_update(bulk):
    chains, random = Chains.drawn("lorentz-berthelot", 400), np.random.default_rng(bulk)
    labels = random.permutation(np.append(np.full(bulk, 2), random.integers(-1, 9, 400 - bulk)))
    groups, atoms = nbocl.Groups(labels, mesh=[2, 5]), np.arange(0, 400, 5)
    with chains.calculator() as nonbonded:
        for changes in ({"sigma": 0.14}, {"charges": random.uniform(-1, 1, 80), "epsilon": 0.7}):
            nonbonded.update(atoms, **changes)
            for name, values in changes.items():
                chains.values[name][atoms] = values
            result = nonbonded.compute(POSITIONS, SKEWED, per_atom=True, groups=groups)
            Expected(chains.particles(), chains.settings, POSITIONS, SKEWED).check(result)
            expected = ExpectedShares(chains.particles(), chains.settings, POSITIONS, SKEWED)
            expected.check_groups(result.groups, groups)
            expected.check_atoms(result.atom_energies)


def test_analyses_leave_the_bits_of_later_results_alone():
    chains, groups = Chains.drawn("lorentz-berthelot", 400), nbocl.Groups(np.arange(400) % 3, mesh=[1])
    asked = [{"groups": groups}, {"per_atom": True}, {"groups": groups, "per_atom": True}, {}] * 2
    with chains.calculator() as plain, chains.calculator() as analysed:
        for step, extra in enumerate(asked):
            positions = POSITIONS + 0.05 * step  # far enough for a new list now and then
            found = analysed.compute(positions, SKEWED, virial=True, **extra)
            assert bits(found) == bits(plain.compute(positions, SKEWED, virial=True))
