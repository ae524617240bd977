"""Many frames in one call."""

import numpy as np
import pytest
from bounds import Expected
from chains import Chains, ExpectedShares, frame
from pool import SKEWED

import nbocl
from nbocl.model.errors import ClashError

CHAINS = Chains.drawn("geometric")
SCALES = np.array([1, 1.01, 1.3, 0.98, 1])[:, None, None]
FRAMES, BOXES = SCALES * [frame(seed=seed) for seed in range(5)], SCALES * SKEWED


@pytest.fixture
def nonbonded():
    with CHAINS.calculator() as nonbonded:
        yield nonbonded


def check(series, boxes, chains=CHAINS):
    assert len(series.forces) == len(series.energy) == len(boxes)
    for n, box in enumerate(boxes):
        terms = {name: values[n] for name, values in series.terms.items()}
        sums = [] if series.virial is None else [series.virial, series.shift_forces, series.shift_vectors]
        result = nbocl.Result(series.forces[n], series.energy[n], terms, *(each[n] for each in sums))
        Expected(chains.particles(), chains.settings, FRAMES[n], box).check(result)


def in_one_buffer(frames):
    """Yield frames as a reader that reuses its array does."""
    buffer = np.empty_like(frames[0])
    for positions in frames:
        buffer[:] = positions
        yield buffer


@pytest.mark.parametrize("form", [np.array, list, iter, in_one_buffer])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_each_frame_gets_its_own_result_in_its_own_box(nonbonded, form, count):
    check(
        nonbonded.compute_frames(form(FRAMES[:count]), boxes=form(BOXES[:count]), virial=True), BOXES[:count]
    )


@pytest.mark.parametrize("asks_first", [True, False], ids=["asked for before", "asked for on the way"])
def test_a_generator_may_refill_the_staging_array(nonbonded, asks_first):
    def refilling(array):
        for number, positions in enumerate(FRAMES):
            if array is None and number == 0:
                yield positions
                continue
            array = nonbonded.staging() if array is None else array
            array[:] = np.nan  # a device that is still at the last frame would meet this
            under_way.append(nonbonded._pending is not None)
            array[:] = positions
            yield array

    under_way = []
    frames = refilling(nonbonded.staging() if asks_first else None)
    check(nonbonded.compute_frames(frames, boxes=BOXES, virial=True), BOXES)
    assert not any(under_way)


def test_one_box_serves_all_frames(nonbonded):
    series = nonbonded.compute_frames(FRAMES, BOXES[2])
    check(series, [BOXES[2]] * 5)
    assert series.virial is series.groups is series.potentials is None


def test_analyses_are_stacked_and_forces_can_be_left_out(nonbonded):
    groups = nbocl.Groups(np.arange(120) % 4)
    series = nonbonded.compute_frames(FRAMES, boxes=BOXES, forces=False, per_atom=True, groups=groups)
    assert series.forces is None
    for n, (coulomb, lj) in enumerate(zip(series.groups.coulomb, series.groups.lj, strict=True)):
        expected = ExpectedShares(CHAINS.particles(), CHAINS.settings, FRAMES[n], BOXES[n])
        expected.check_groups(nbocl.GroupEnergies(coulomb, lj, series.groups.complete, ""), groups)
        expected.check_atoms(series.atom_energies[n])


def test_every_frame_of_a_later_series_follows_an_update(nonbonded):
    changed = Chains.drawn("geometric", seed=1)
    nonbonded.compute_frames(FRAMES, boxes=BOXES)
    nonbonded.update(np.arange(120), **changed.values)
    check(nonbonded.compute_frames(FRAMES, boxes=BOXES), BOXES, changed)


@pytest.mark.parametrize("number", [0, 3, 4])
def test_an_error_names_its_frame_and_the_calculator_goes_on(nonbonded, number):
    def spoilt(items, item):
        return [*items[:number], item, *items[number + 1 :]]

    atoms, good = np.arange(120)[:, None], FRAMES[number]
    for frames, boxes, kind, words in [
        (spoilt(FRAMES, np.where(atoms == 9, np.nan, good)), BOXES, ValueError, "atom 9"),
        (spoilt(FRAMES, np.where(atoms == 9, good[50], good)), BOXES, ClashError, "9 and 50"),
        (spoilt(FRAMES, good[1:]), BOXES, ValueError, "shape"),
        (FRAMES, spoilt(BOXES, SKEWED / 3), ValueError, "cutoff"),
    ]:
        with pytest.raises(kind, match=f"frame {number}: .*{words}"):
            nonbonded.compute_frames(frames, boxes=boxes)
    check(nonbonded.compute_frames(FRAMES, boxes=BOXES), BOXES)


@pytest.mark.parametrize(
    ("frames", "boxes", "words"),
    [
        ([], {"box": SKEWED}, "no frames"),
        (None, {"box": SKEWED}, "frames is None"),
        (FRAMES[0], {"box": SKEWED}, "frame 0: positions must have shape"),
        (FRAMES, {"boxes": 3.0}, "boxes is 3.0"),
        (FRAMES, {"boxes": BOXES[:3]}, "boxes end after 3"),
        (FRAMES[:2], {"boxes": BOXES}, "frames end after 2"),
        (FRAMES, {"box": SKEWED, "boxes": BOXES}, "both box and boxes"),
    ],
)
def test_bad_input_is_refused(nonbonded, frames, boxes, words):
    with pytest.raises(ValueError, match=words):
        nonbonded.compute_frames(frames, **boxes)
