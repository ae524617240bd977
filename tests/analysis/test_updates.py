"""Parameters changed in place give what a new calculator gives, without a new kernel or a new list."""

import numpy as np
import pyopencl as cl
import pytest
from bounds import Expected, bits
from chains import SETTINGS, Chains, ExpectedShares, frame
from pool import SKEWED, TYPES

import nbocl
from nbocl.opencl.timeline import recording

POSITIONS = frame()
GROUPS = nbocl.Groups(np.arange(120) % 3, mesh=[1])


def change(nonbonded, chains, atoms, **changes):
    nonbonded.update(atoms, **changes)
    for name, values in changes.items():
        chains.values[name][atoms] = values


def change_at_random(nonbonded, chains, random):
    """Half of the new epsilons and types have no Lennard-Jones term."""
    count = random.choice([1, 4, 10, 90])
    kept = random.integers(0, 2, count)
    drawn = {
        "charges": random.uniform(-1, 1, count),
        "sigma": random.uniform(0.1, 0.2, count),
        "epsilon": random.uniform(0.2, 1, count) * kept,
        "types": random.integers(1, TYPES, count) * kept,
    }
    names = random.choice(list(chains.values), random.integers(1, len(chains.values) + 1), replace=False)
    change(nonbonded, chains, random.permutation(120)[:count], **{name: drawn[name] for name in names})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mixing", SETTINGS)
def test_any_sequence_of_updates_and_calls_ends_as_a_new_calculator(mixing, seed):
    chains, random = Chains.drawn(mixing, seed=seed), np.random.default_rng(seed)
    with chains.calculator() as nonbonded:
        # 1.3 needs a new layout, and 1.01 only a new geometry.
        for scale in random.permutation([1, 1, 1, 1, 1.01, 1.01, 1.3, 1.3]):
            for _ in range(random.integers(0, 4)):
                change_at_random(nonbonded, chains, random)
            positions, box = scale * POSITIONS + random.normal(0, 0.005, (120, 3)), scale * SKEWED
            pending = nonbonded.submit(positions, box, virial=True, per_atom=True, groups=GROUPS)
            submitted = chains.particles()
            if random.random() < 0.5:
                change_at_random(nonbonded, chains, random)
            Expected(submitted, chains.settings, positions, box).check(pending.result())

        with chains.calculator() as new:
            found, fresh = (
                each.compute(positions, box, virial=True, per_atom=True, groups=GROUPS)
                for each in (nonbonded, new)
            )
            assert nonbonded.impulse_pressure(box) == pytest.approx(new.impulse_pressure(box), rel=1e-10)
        for name in ("charge_product", "c6", "c12"):
            values = (getattr(each.particles.exceptions, name) for each in (nonbonded, new))
            np.testing.assert_allclose(*values, rtol=1e-12)
    # The two lists have other histories, which changes the order of the sums.
    for name in ("forces", "virial", "potentials", "atom_energies"):
        wanted = getattr(fresh, name)
        np.testing.assert_allclose(getattr(found, name), wanted, rtol=0, atol=1e-5 * abs(wanted).max())
    assert found.energy == pytest.approx(fresh.energy, abs=1e-6 * sum(map(abs, fresh.terms.values())))
    ExpectedShares(chains.particles(), chains.settings, positions, box).check_groups(found.groups, GROUPS)


@pytest.mark.parametrize("mixing", SETTINGS)
@pytest.mark.usefixtures("separate_launches")
def test_an_update_needs_no_compiler_and_no_search(mixing, monkeypatch):
    chains, random = Chains.drawn(mixing), np.random.default_rng(0)
    with recording() as timeline, chains.calculator() as nonbonded:
        nonbonded.compute(POSITIONS, SKEWED)
        first = {span.name for span in timeline.take()}
        nonbonded.compute(POSITIONS, SKEWED)
        usual = {span.name for span in timeline.take()}
        assert any("search" in name for name in first - usual)
        change(nonbonded, chains, [0], charges=0.5)
        nonbonded.compute(POSITIONS, SKEWED)  # the update's own two kernels are compiled here, once

        monkeypatch.setattr(cl, "Program", lambda *_: pytest.fail("a program was compiled"))
        without_lj = {"types": 0} if "types" in chains.values else {"epsilon": 0}
        with_lj = {"types": 5} if "types" in chains.values else {"epsilon": 1}
        charges = random.uniform(-1, 1, 120)
        for changes in ({"charges": charges}, without_lj, with_lj, {"charges": np.append(100, charges[1:])}):
            change(nonbonded, chains, np.arange(120), **changes)
            result = nonbonded.compute(POSITIONS, SKEWED)
            Expected(chains.particles(), chains.settings, POSITIONS, SKEWED).check(result)
        assert {span.name for span in timeline.take()} - usual <= {
            "update_atoms",
            "update_exceptions",
            "upload",
        }


def test_the_mesh_follows_charges_that_grow_and_shrink_a_hundredfold_and_more():
    chains = Chains.drawn("lorentz-berthelot")
    start = chains.values["charges"].copy()
    with chains.calculator() as nonbonded:
        for factor in (1, 100, 1000, 1, 0, 1):
            change(nonbonded, chains, np.arange(120), charges=start * (factor > 0))
            change(nonbonded, chains, [5], charges=factor * start[5])
            result = nonbonded.compute(POSITIONS, SKEWED, virial=True)
            Expected(chains.particles(), chains.settings, POSITIONS, SKEWED).check(result)


def test_an_absurd_value_that_is_taken_back_leaves_no_trace():
    chains = Chains.drawn("lorentz-berthelot")
    with chains.calculator() as nonbonded:
        nonbonded.update([3], charges=1e9, sigma=300, epsilon=1)
        nonbonded.update([3], **{name: values[3] for name, values in chains.values.items()})
        result = nonbonded.compute(POSITIONS, SKEWED, virial=True)
    Expected(chains.particles(), chains.settings, POSITIONS, SKEWED).check(result)


def test_the_callers_particles_stay_as_they_were():
    chains = Chains.drawn("geometric")
    particles = chains.particles()
    with nbocl.Nonbonded(particles, chains.settings) as nonbonded:
        nonbonded.update([1, 2], charges=[0.25, 0.5])
        between = nonbonded.particles
        nonbonded.update(1, charges=-1)
        assert (between.charges[1], nonbonded.particles.charges[1]) == (0.25, -1)
    np.testing.assert_array_equal(particles.charges, chains.values["charges"])


@pytest.mark.parametrize(
    ("mixing", "atoms", "changes", "words"),
    [
        ("geometric", [120], {"charges": 1}, "atoms holds 120"),
        ("geometric", [-1], {"charges": 1}, "atoms holds -1"),
        ("geometric", [0.5], {"charges": 1}, "atoms holds 0.5"),
        ("geometric", [True], {"charges": 1}, "plain real numbers"),
        ("geometric", [3, 4, 3], {"charges": 1}, "atom 3 is given more than once"),
        ("geometric", [1], {}, "nothing to change"),
        ("geometric", [1, 2], {"charges": [1, 2, 3]}, r"shape \(2,\)"),
        ("geometric", [1, 2], {"charges": [1, np.nan]}, "is nan"),
        ("geometric", [1], {"charges": 1, "sigma": np.inf}, "is inf"),
        ("geometric", [1], {"charges": 1, "epsilon": -1}, "must not be negative"),
        ("geometric", [1], {"types": 1}, "change sigma and epsilon"),
        ("table", [1], {"sigma": 0.3}, "change types"),
        ("table", [1], {"charges": 1, "types": TYPES}, f"types holds {TYPES}"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(mixing, atoms, changes, words):
    with Chains.drawn(mixing).calculator() as nonbonded:
        nonbonded.compute(POSITIONS, SKEWED)
        before = bits(nonbonded.compute(POSITIONS, SKEWED))
        with pytest.raises(ValueError, match=words):
            nonbonded.update(atoms, **changes)
        assert bits(nonbonded.compute(POSITIONS, SKEWED)) == before


def test_an_update_needs_one_domain_and_an_open_calculator():
    chains = Chains.drawn("geometric")
    nonbonded = nbocl.Nonbonded(chains.particles(), chains.settings, domains=2)
    with nonbonded, pytest.raises(ValueError, match="single domain"):
        nonbonded.update([0], charges=1)
    with pytest.raises(nbocl.Error, match="closed"):
        nonbonded.update([0], charges=1)
