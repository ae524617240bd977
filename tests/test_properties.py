"""Random systems through random sequences of calls, against the reference.

NBOCL_PROPERTY_CASES sets how many. Case n is the same whatever their number.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
from bounds import Expected
from draws import draw_change, draw_system, parted, pick
from pool import BOX, FIELD, PME, pairs_within, scattered, small_atoms

import nbocl
from nbocl.reference.pairs import listed_pairs

CASES = int(os.environ.get("NBOCL_PROPERTY_CASES", "60"))
CALLS = 5


def refused_call(random, nonbonded, frame):
    positions, box = frame.positions.copy(), frame.box
    fault = pick(random, "coordinate", "box", "shape")
    if fault == "box" and nonbonded.settings.cutoff:
        box, message = np.full(3, nonbonded.settings.cutoff), "allows at most"
    elif fault == "shape":
        positions, message = positions[1:], "must have shape"
    else:
        atom = random.integers(len(positions))
        positions[atom, random.integers(3)], message = (
            pick(random, np.nan, np.inf, -1e9),
            f"atom {atom} is at",
        )
    with pytest.raises(nbocl.Error, match=message):
        nonbonded.compute(positions, box, virial=True)


@pytest.mark.parametrize("seed", range(CASES))
def test_any_sequence_of_calls_gives_the_references_results(seed):
    random = np.random.default_rng(seed)
    particles, settings, frame = draw_system(random)
    domains, memory = pick(random, 1, 1, 2, 2, 3, 5), pick(random, None, "pinned", "mapped")
    with nbocl.Nonbonded(particles, settings, domains=domains, memory=memory) as nonbonded:
        for _ in range(CALLS):
            frame = parted(random, frame, particles.exclusions)
            if random.random() < 0.15:
                refused_call(random, nonbonded, frame)
            if random.random() < 0.1:
                nonbonded.park()
            positions = frame.positions
            if abs(positions).max() < 50 and random.random() < 0.3:
                positions = positions.astype(np.float32)
            energy, virial = pick(random, (False, False), (True, False), (True, True), (False, True))
            result = nonbonded.compute(positions, frame.box, energy, virial)
            Expected(particles, settings, positions, frame.box).check(result)
            frame = draw_change(random, settings, frame)


@pytest.mark.parametrize("settings", [FIELD, PME], ids=["reaction field", "PME"])
def test_the_bounds_let_no_missing_pair_through(settings):
    particles, positions = small_atoms(200), scattered(200)
    expected = Expected(particles, settings, positions, BOX)
    pairs = listed_pairs(
        particles, pairs_within(positions, np.diag(BOX), 1.0)[:, :2], positions, np.diag(BOX)
    )
    for pair in np.argsort(pairs.distances)[-20:]:  # the weakest, just inside the cutoff
        atoms = [pairs.first[pair], pairs.second[pair]]
        product = 138.9 * particles.charges[atoms].prod()
        forces = expected.result.forces.copy()
        forces[atoms] -= (
            product * (0.003 if settings is PME else 0.6) * np.outer([1, -1], pairs.separations[pair])
        )
        with pytest.raises(AssertionError):
            expected.check(replace(expected.result, forces=forces))
