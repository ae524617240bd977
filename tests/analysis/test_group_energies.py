"""The matrix of energies between groups, against closed forms and the reference."""

import numpy as np
import pytest
from chains import COULOMB_SCALE, SETTINGS, Chains, ExpectedShares, frame
from pair_energies import shares
from pool import BOX, SKEWED, TURN
from samples import CHAIN, COULOMB

import nbocl

POSITIONS = frame()
LABELS = np.random.default_rng(1).integers(0, 5, 120)


@pytest.mark.parametrize("mixing", SETTINGS)
def test_the_references_shares_sum_to_its_terms(mixing):
    arguments = Chains.drawn(mixing).particles(), SETTINGS[mixing], POSITIONS, SKEWED
    found, terms = shares(*arguments), nbocl.reference.compute(*arguments).terms
    assert found.coulomb.sum() == pytest.approx(terms["coulomb_short"] + terms["coulomb_14"], rel=1e-11)
    assert found.reciprocal.sum() == pytest.approx(terms["coulomb_reciprocal"], rel=1e-11)
    assert found.lj.sum() == pytest.approx(terms["lj"] + terms["lj_14"] + terms["lj_tail"], rel=1e-11)
    assert found.lj_reciprocal.sum() == pytest.approx(terms.get("lj_reciprocal", 0), rel=1e-11)


@pytest.mark.parametrize("mixing", SETTINGS)
def test_entries_are_the_references(mixing):
    chains, box, positions = Chains.drawn(mixing), SKEWED @ TURN, POSITIONS @ TURN
    expected = ExpectedShares(chains.particles(), chains.settings, positions, box)
    choices = [
        nbocl.Groups(LABELS),
        nbocl.Groups(LABELS, mesh=True),
        nbocl.Groups(LABELS, mesh=[3, 1]),
        nbocl.Groups(LABELS - 1, mesh=[0]),  # some atoms in no group
        nbocl.Groups(np.maximum(LABELS - 3, -1), mesh=True),  # most atoms in none
        nbocl.Groups(2 * LABELS, mesh=[1, 2]),  # groups without atoms
        nbocl.Groups(0 * LABELS, mesh=True),
        nbocl.Groups(np.arange(120)[::-1], mesh=[7]),
    ]
    with chains.calculator() as nonbonded:
        results = [nonbonded.compute(positions, box, groups=groups) for groups in choices * 2]
    for result, groups in zip(results, choices * 2, strict=True):
        expected.check_groups(result.groups, groups)


@pytest.mark.parametrize("mixing", SETTINGS)
def test_the_upper_triangle_sums_to_the_total_with_a_net_charge_and_a_tail(mixing):
    chains, groups = Chains.drawn(mixing), nbocl.Groups(LABELS, mesh=True)
    assert abs(chains.values["charges"].sum()) > 5
    with chains.calculator() as nonbonded:
        for scale in (1, 1.01, 1.3):
            result = nonbonded.compute(scale * POSITIONS, scale * SKEWED, groups=groups)
            lj = [
                result.terms[name]
                for name in ("lj", "lj_14", "lj_reciprocal" if mixing == "lj-pme" else "lj_tail")
            ]
            assert np.triu(result.groups.total).sum() == pytest.approx(result.energy, rel=1e-5)
            assert abs(np.triu(result.groups.lj).sum() - sum(lj)) < 1e-5 * sum(map(abs, lj)) < abs(lj[2])


def test_the_1_4_term_lies_between_the_end_atoms():
    charges, labels = np.array([0.4, -0.3, 0.2, -0.5]), np.array([2, 0, 3, 1])
    product, c6, c12 = COULOMB_SCALE * charges[0] * charges[3], 2e-3, 3e-6
    inner, groups = [[0, 1], [1, 2], [2, 3], [0, 2], [1, 3]], nbocl.Groups(labels, mesh=True)
    results = []
    for pairs in (
        {"exclusions": inner, "exceptions": nbocl.Exceptions([[0, 3]], product, c6, c12)},
        {"exclusions": [*inner, [0, 3]]},
    ):
        particles = nbocl.Particles(charges, 0.3, 1.0, **pairs)
        with nbocl.Nonbonded(particles, SETTINGS["lorentz-berthelot"]) as nonbonded:
            results.append(nonbonded.compute(CHAIN[:4], BOX, groups=groups))
    found, without = (result.groups for result in results)
    r, ends = np.linalg.norm(CHAIN[0] - CHAIN[3]), np.zeros((4, 4))
    ends[2, 1] = ends[1, 2] = 1
    # The entries are up to 100 kJ/mol, in float32.
    np.testing.assert_allclose(found.coulomb - without.coulomb, ends * COULOMB * product / r, atol=1e-4)
    np.testing.assert_allclose(found.lj - without.lj, ends * (c12 / r**12 - c6 / r**6), atol=1e-5)
    assert np.triu(found.total).sum() == pytest.approx(results[0].energy, rel=1e-5)


def test_thousands_of_groups():
    chains, positions, random = Chains.drawn("geometric", 600), frame(600), np.random.default_rng(0)
    groups = nbocl.Groups(random.permutation(2500)[:600])
    with chains.calculator() as nonbonded:
        found = nonbonded.compute(positions, SKEWED, groups=groups).groups
    assert len(found.lj) > 2400
    ExpectedShares(chains.particles(), chains.settings, positions, SKEWED).check_groups(found, groups)


def test_without_a_box_there_is_no_tail():
    chains, groups = Chains.drawn("geometric"), nbocl.Groups(LABELS)
    with chains.calculator() as nonbonded:
        result = nonbonded.compute(POSITIONS, groups=groups, per_atom=True)
    expected = ExpectedShares(chains.particles(), chains.settings, POSITIONS, None)
    expected.check_groups(result.groups, groups)
    expected.check_atoms(result.atom_energies)
    assert "no LJ tail" in result.groups.note


def test_a_matrix_is_right_after_an_error_and_after_parking():
    chains, groups = Chains.drawn("lorentz-berthelot"), nbocl.Groups(LABELS, mesh=[0])
    expected = ExpectedShares(chains.particles(), chains.settings, POSITIONS, SKEWED)
    with chains.calculator() as nonbonded:
        nonbonded.compute(POSITIONS, SKEWED, groups=groups)
        with pytest.raises(nbocl.Error, match="atom 0"):
            nonbonded.compute(np.nan * POSITIONS, SKEWED, groups=groups)
        pending = nonbonded.submit(POSITIONS, SKEWED, groups=groups)
        nonbonded.park()
        expected.check_groups(nonbonded.compute(POSITIONS, SKEWED, groups=groups).groups, groups)
        expected.check_groups(pending.result().groups, groups)


@pytest.mark.parametrize(
    ("mesh", "words"), [(False, "short-range only"), ([1, 2], "2 of"), (True, "all entries")]
)
def test_the_note_says_where_the_mesh_part_is(mesh, words):
    with Chains.drawn("lorentz-berthelot").calculator() as nonbonded:
        note = nonbonded.compute(POSITIONS, SKEWED, groups=nbocl.Groups(LABELS, mesh)).groups.note
    assert all(each in note for each in (words, "self term", "background", "tail"))


@pytest.mark.parametrize(
    ("labels", "mesh", "words"),
    [
        ([], False, "at least one atom"),
        ([-1, -1], False, "at least one atom"),
        ([[0, 1]], False, "a number for each atom"),
        ([0, -2], False, "holds -2"),
        ([0, 1.5], False, "holds 1.5"),
        ([0, np.nan], False, "holds nan"),
        (["a", "b"], False, "plain real numbers"),
        ([0, 8192], False, "limit is 8,192"),
        ([0, 1e30], False, "limit is 8,192"),
        ([0, 1], [2], "mesh holds 2"),
        ([0, 1], "all", "mesh must hold"),
    ],
)
def test_bad_groups_are_refused(labels, mesh, words):
    with pytest.raises(ValueError, match=words):
        nbocl.Groups(labels, mesh)


def test_groups_must_fit_the_calculator():
    chains = Chains.drawn("geometric")
    with chains.calculator() as nonbonded:
        for groups in (LABELS, nbocl.Groups(LABELS[1:])):
            with pytest.raises(ValueError, match="each of the 120 atoms"):
                nonbonded.compute(POSITIONS, SKEWED, groups=groups)
    with nbocl.Nonbonded(chains.particles(), chains.settings, domains=2) as nonbonded:
        for asked in ({"groups": nbocl.Groups(LABELS)}, {"per_atom": True}):
            with pytest.raises(ValueError, match="single domain"):
                nonbonded.compute(POSITIONS, SKEWED, **asked)
