"""Trial moves, against the difference of two evaluations."""

from dataclasses import replace

import numpy as np
import pytest
from bounds import check
from chains import SETTINGS, Chains, frame
from models import solvated_peptide, water
from pool import FIELD, SKEWED, TURN, scattered, small_atoms
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.engine import diagnosis
from nbocl.engine.probes import prober, trials
from nbocl.model import InputError

CLOSE = {"abs": 0.02, "rel": 1e-5}  # kJ/mol; the relative part is for trials in which atoms overlap
POSITIONS = frame()


def reference_energy(particles, settings, positions, box):
    return nbocl.reference.compute(particles, settings, positions, box).energy


def moved(positions, atoms, trial):
    result = np.array(positions)
    result[atoms] = trial
    return result


def expected_changes(energy, positions, atoms, tried):
    return [energy(moved(positions, atoms, trial)) - energy(positions) for trial in tried]


def turned_and_shifted(positions, count, random, reach):
    centre, turns = positions.mean(axis=0), Rotation.random(count, random).as_matrix()
    return (positions - centre) @ turns + centre + random.uniform(-reach, reach, (count, 1, 3))


@pytest.mark.parametrize("mixing", SETTINGS)
@pytest.mark.parametrize("atoms", [[8, 9, 10, 11], [3], [17, 40, 16, 19]], ids=["chain", "one", "parts"])
def test_a_trial_is_the_difference_of_two_references(mixing, atoms):
    """The trials go anywhere, in any image, so a part of a chain is torn from its exclusions."""
    chains, random = Chains.drawn(mixing), np.random.default_rng(0)
    particles, tried = chains.particles(), POSITIONS[atoms] + random.normal(0, 0.02, (4, len(atoms), 3))
    tried[2:] += random.uniform(-9, 9, (2, 1, 3))
    expected = expected_changes(
        lambda x: reference_energy(particles, chains.settings, x, SKEWED), POSITIONS, atoms, tried
    )
    with chains.calculator() as nonbonded:
        nonbonded.compute(POSITIONS, SKEWED)
        assert nonbonded.try_moves(atoms, tried) == pytest.approx(expected, **CLOSE)


@pytest.mark.parametrize("mixing", SETTINGS)
def test_a_chain_is_removed_and_inserted_with_its_tail_and_its_exceptions(mixing):
    chains, atoms = Chains.drawn(mixing), [12, 13, 14, 15]
    whole = {name: values[atoms] for name, values in chains.values.items()}
    absent = {name: 0 for name in whole if name != "sigma"}
    elsewhere = POSITIONS[atoms] + [0.4, -0.7, 1.1]

    def energy(positions):
        return reference_energy(chains.particles(), chains.settings, positions, SKEWED)

    with chains.calculator() as nonbonded:
        first = nonbonded.compute(POSITIONS, SKEWED)
        (removal,) = nonbonded.try_moves(atoms, [POSITIONS[atoms]], **absent)
        assert nonbonded.compute(POSITIONS, SKEWED).energy == pytest.approx(first.energy, abs=1e-3)
        nonbonded.try_moves(atoms, [POSITIONS[atoms]], **absent), nonbonded.accept()
        (insertion,) = nonbonded.try_moves(atoms, [elsewhere], **whole)
        assert not nonbonded.particles.charges[atoms].any()
    here, there = energy(POSITIONS), energy(moved(POSITIONS, atoms, elsewhere))
    for name in absent:
        chains.values[name][atoms] = 0
    assert removal == pytest.approx(energy(POSITIONS) - here, **CLOSE)
    assert insertion == pytest.approx(there - energy(POSITIONS), **CLOSE)


@pytest.mark.parametrize(
    ("settings", "box"),
    [
        (FIELD, SKEWED @ TURN),
        (FIELD, None),
        (replace(FIELD, cutoff=1.5), SKEWED),
        (nbocl.Settings(None), None),
    ],
    ids=["turned", "no box", "half the box", "no cutoff"],
)
def test_trials_see_atoms_that_have_moved_since_the_search(settings, box):
    particles, random = small_atoms(400), np.random.default_rng(1)
    start = scattered(400, SKEWED if box is None else box, apart=0.2)
    later, tried = start + random.uniform(-0.03, 0.03, start.shape), random.uniform(-1, 4, (12, 1, 3))
    expected = expected_changes(lambda x: reference_energy(particles, settings, x, box), later, [7], tried)
    with nbocl.Nonbonded(particles, settings) as nonbonded:
        nonbonded.compute(start, box), nonbonded.compute(later, box)
        assert nonbonded.try_moves([7], tried) == pytest.approx(expected, **CLOSE)


def sample_water(nonbonded, system, box, accepted, random):
    """Return the positions after so many accepted moves of Metropolis's, and the sum of their changes."""
    positions, total = system.positions.copy(), 0.0
    nonbonded.compute(positions, box)
    while accepted:
        atoms = 3 * random.integers(len(positions) // 3) + np.arange(3)
        tried = positions[atoms] + random.normal(0, 0.01, (2, 1, 3))
        changes = nonbonded.try_moves(atoms, tried)
        if changes[1] < 2.5 * random.exponential():
            nonbonded.accept(1)
            positions[atoms], total, accepted = tried[1], total + changes[1], accepted - 1
    return positions, total


@pytest.mark.parametrize("accepted", [300, pytest.param(100_000, marks=pytest.mark.exhaustive)])
def test_trials_stay_right_after_accepted_moves_in_a_skewed_box(accepted):
    system, random = water(), np.random.default_rng(2)
    box = np.array([[1, 0, 0], [1, 1, 0], [-1, 1, 1]]) @ system.box
    settings = replace(system.settings, tolerance=1e-5)
    with nbocl.Nonbonded(system.particles, settings) as nonbonded:
        positions, total = sample_water(nonbonded, system, box, accepted, random)
        tried = positions[30:33] + random.normal(0, 0.01, (3, 3, 3))
        changes = nonbonded.try_moves([30, 31, 32], tried)

    def energy(x):
        return reference_energy(system.particles, settings, x, box)

    assert changes == pytest.approx(expected_changes(energy, positions, [30, 31, 32], tried), abs=0.02)
    # Each change is rounded by itself, so their errors add up as a random walk's steps do.
    assert total == pytest.approx(energy(positions) - energy(system.positions), abs=0.003 * accepted**0.5)


def test_trials_on_the_default_mesh_agree_with_two_calls_and_with_the_reference():
    system, random = water(), np.random.default_rng(3)
    tried = turned_and_shifted(system.positions[:3], 6, random, 0.02)
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        nonbonded.compute(system.positions, system.box)
        changes = nonbonded.try_moves([0, 1, 2], tried)
        own = expected_changes(
            lambda x: nonbonded.compute(x, system.box).energy, system.positions, [0, 1, 2], tried
        )
    exact = expected_changes(
        lambda x: reference_energy(system.particles, system.settings, x, system.box),
        system.positions,
        [0, 1, 2],
        tried,
    )
    assert changes == pytest.approx(own, abs=0.005) and changes == pytest.approx(exact, abs=0.02)


def test_many_trials_take_several_launches_and_equal_single_ones(monkeypatch):
    for module in (prober, trials):
        monkeypatch.setattr(module, "MOST_PROBES", 64)
    system = water()
    tried = turned_and_shifted(system.positions[:3], 50, np.random.default_rng(4), 0.02)
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        nonbonded.compute(system.positions, system.box)
        alone = [nonbonded.try_moves([0, 1, 2], [trial])[0] for trial in tried]
        assert nonbonded.try_moves([0, 1, 2], tried) == pytest.approx(alone, abs=1e-3, rel=1e-5)
        assert nonbonded.try_moves([0, 1, 2], tried[:0]).shape == (0,)


def test_a_clash_is_infinite_and_cannot_be_accepted():
    system = water()
    on_oxygen = system.positions[:3] - system.positions[0] + system.positions[30]
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        nonbonded.compute(system.positions, system.box)
        changes = nonbonded.try_moves([0, 1, 2], [on_oxygen, on_oxygen + 0.02, system.positions[:3]])
        assert changes == pytest.approx([np.inf, np.inf, 0], abs=1e-3)
        with pytest.raises(InputError, match="trial 1 is a clash"):
            nonbonded.accept(1)
        nonbonded.accept(2)


def test_bad_calls_are_named_and_change_nothing():
    chains, tried = Chains.drawn("lorentz-berthelot"), POSITIONS[None, :2] + 0.01
    with chains.calculator() as nonbonded:
        with pytest.raises(InputError, match="call compute first"):
            nonbonded.try_moves([0, 1], tried)
        nonbonded.compute(POSITIONS, SKEWED)
        with pytest.raises(InputError, match="call try_moves first"):
            nonbonded.accept(0)
        (change,) = nonbonded.try_moves([0, 1], tried)
        for call, words in [
            (lambda: nonbonded.try_moves([0, 1], tried[0]), r"shape \(2, 3\) for 2 atoms"),
            (lambda: nonbonded.try_moves([], tried[:, :0]), "one or more atoms"),
            (lambda: nonbonded.try_moves([0, 120], tried), "holds 120"),
            (lambda: nonbonded.try_moves([1, 1], tried), "atom 1 is given more than once"),
            (lambda: nonbonded.try_moves([0, 1], tried * [[1], [np.nan]]), r"atom 1 is at \[nan"),
            (lambda: nonbonded.try_moves([0, 1], tried, types=0), "no types"),
            (lambda: nonbonded.accept(1), "no trial 1; try_moves was given 1"),
            (lambda: nonbonded.accept(-1), "the trial is -1"),
        ]:
            with pytest.raises(InputError, match=words):
                call()
        nonbonded.accept(0)
        with pytest.raises(InputError, match="call try_moves first"):
            nonbonded.accept(0)
        assert nonbonded.try_moves([0, 1], POSITIONS[None, :2]) == pytest.approx([-change], abs=1e-3)
        nonbonded.compute_frames([POSITIONS] * 3, SKEWED)
        with pytest.raises(InputError, match="call compute first"):
            nonbonded.try_moves([0, 1], tried)
        check(nonbonded, POSITIONS, SKEWED)


def test_trials_follow_updates_new_boxes_analyses_and_parking():
    chains, tried = Chains.drawn("lorentz-berthelot"), POSITIONS[None, 4:8] + 0.05
    groups = nbocl.Groups(np.arange(120) % 2, mesh=[0])

    def check_trial(box):
        energy = lambda x: reference_energy(nonbonded.particles, chains.settings, x, box)  # noqa: E731
        expected = expected_changes(energy, POSITIONS, range(4, 8), tried)
        assert nonbonded.try_moves(range(4, 8), tried) == pytest.approx(expected, **CLOSE)

    with chains.calculator() as nonbonded:
        for box in (SKEWED, 1.02 * SKEWED, 1.3 * SKEWED):
            nonbonded.compute(POSITIONS, box), check_trial(box)
        nonbonded.update([5, 50], charges=[3, -0.5]), check_trial(box)
        nonbonded.compute(POSITIONS, box, groups=groups), check_trial(box)
        nonbonded.park(), check_trial(box)
        nonbonded.submit(POSITIONS, SKEWED), nonbonded.update([6], charges=0.1), check_trial(SKEWED)


def check_potential(potential, positions, box, atoms, tried):
    potential.compute(positions, box)
    changes = potential.try_moves(atoms, tried)
    potential.accept(1)
    (back,) = potential.try_moves(atoms, [positions[atoms]])
    expected = expected_changes(lambda x: potential.compute(x, box).energy, positions, atoms, tried)
    assert changes == pytest.approx(expected, **CLOSE) and back == pytest.approx(-expected[1], **CLOSE)


@pytest.mark.parametrize("atoms", [[4], [6, 8, 9, 14], range(20), range(90)], ids=lambda atoms: len(atoms))
def test_a_potentials_trials_have_its_bonded_terms_and_restraints(atoms):
    system = solvated_peptide().with_restraints([8], k=5000)
    tried = system.positions[atoms] + np.random.default_rng(5).normal(0, 0.004, (3, len(atoms), 3))
    tried[1, 0] += system.box[1]
    with nbocl.Potential(system) as potential:
        check_potential(potential, system.positions, system.box, list(atoms), tried)


def test_virtual_sites_follow_their_parents_in_a_trial():
    pytest.importorskip("openmm")
    from openmm import app

    modeller = app.Modeller(app.Topology(), [])
    modeller.addSolvent(field := app.ForceField("tip4pew.xml"), "tip4pew", boxSize=[2.0] * 3)
    built = field.createSystem(modeller.topology, app.PME, 0.9)
    system, positions = nbocl.from_openmm(built), np.array(modeller.positions._value)
    tried = turned_and_shifted(positions[4:8], 3, np.random.default_rng(6), 0.01)
    tried[:, 3] = np.nan
    with nbocl.Potential(system) as potential:
        check_potential(potential, positions, system.box, [4, 5, 6, 7], tried)
        check_potential(potential, positions, system.box, [4, 5, 6], tried[:, :3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_staging_array_keeps_its_numbers_through_accepted_moves(dtype):
    system = water()
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        staged = nonbonded.staging(dtype)
        staged[:] = system.positions
        nonbonded.compute(staged, system.box)
        nonbonded.try_moves([0, 1, 2], [system.positions[:3] + 0.01])
        nonbonded.accept()
        nonbonded.field_at([[1, 1, 1]])
        np.testing.assert_array_equal(staged, system.positions.astype(dtype))


def test_a_trial_in_another_image_takes_its_molecule_along_as_a_call_does():
    system = water().with_terms(nbocl.Term("slope", "10*x1", atoms=[[1]]))
    with nbocl.Potential(system) as potential:
        potential.compute(system.positions, system.box)
        (change,) = potential.try_moves([0], [system.positions[:1] + system.box[0]])
    assert change == pytest.approx(10 * system.box[0, 0], **CLOSE)


def test_a_ghost_on_top_of_an_atom_is_named_though_another_atom_has_the_largest_force():
    system, forces = water(), np.zeros_like(water().positions)
    positions, forces[642] = moved(system.positions, 0, system.positions[3] + [5e-4, 0, 0]), 1000
    error = diagnosis.out_of_range(system.particles, np.arange(len(forces)), positions, forces, system.box)
    assert str(error).startswith("atoms 0 and 3 are under 0.001 nm apart")
