"""Series that are long enough for their frames to share launches."""

import functools

import numpy as np
import pyopencl.array
import pytest
from bounds import Expected
from chains import Chains, frame
from pool import FIELD, SKEWED, TURN, scattered, small_atoms
from solutes import system_of

import nbocl
from nbocl.engine.batch import evaluator, pme
from nbocl.engine.batch.boxes import frame_boxes
from nbocl.engine.box import checked_box
from nbocl.model.errors import ClashError
from nbocl.opencl.devices import choose_device
from nbocl.opencl.memory import bytes_in_use
from nbocl.opencl.staging import modes_of

SIZE, COUNT = 16, 41  # frames in a batch, and in a series
CHAINS = Chains.drawn("geometric")
# The same lattice is turned, given by needlessly long vectors, and stretched beyond what a cell grid takes.
SHAPES = np.array([SKEWED, 1.01 * SKEWED @ TURN, [[1, 0, 0], [1, 1, 0], [0, 1, 1]] @ SKEWED, 1.3 * SKEWED])
SHAPES = np.append(SHAPES, [SKEWED * [0.9, 1.1, 1]], axis=0)
FIVE = np.array([frame(box=box, seed=seed) for seed, box in enumerate(SHAPES)])
ROWS = np.arange(COUNT) % 5
FRAMES, BOXES = FIVE[ROWS], SHAPES[ROWS]


@pytest.fixture(autouse=True)
def alone(monkeypatch):
    """Makes batches small, and lists the positions of the frames that are evaluated outside one."""
    nbocl.Nonbonded(small_atoms(2), FIELD).close()  # the first-use check evaluates frames of its own
    monkeypatch.setattr(nbocl.calculators.nonbonded, "batch_size", lambda *_: SIZE)
    seen, launch = [], nbocl.Nonbonded._launch

    def noting(self, positions, *rest):
        seen.append(positions)
        return launch(self, positions, *rest)

    monkeypatch.setattr(nbocl.Nonbonded, "_launch", noting)
    return seen


@pytest.fixture
def nonbonded():
    with CHAINS.calculator() as nonbonded:
        yield nonbonded


@functools.cache
def expected_of(mixing="geometric", seed=0):
    chains = Chains.drawn(mixing, seed=seed)
    return [Expected(chains.particles(), chains.settings, *each) for each in zip(FIVE, SHAPES, strict=True)]


def check(series, expected=None, rows=ROWS):
    assert len(series.forces) == len(rows) and series.forces.dtype == np.float64
    for n, row in enumerate(rows):
        terms = series.terms and {name: values[n] for name, values in series.terms.items()}
        sums = [] if series.virial is None else [series.virial, series.shift_forces, series.shift_vectors]
        result = nbocl.Result(
            series.forces[n], terms and series.energy[n], terms, *(each[n] for each in sums)
        )
        (expected or expected_of())[row].check(result)


def in_one_buffer(items):
    buffer = np.empty_like(items[0])
    for item in items:
        buffer[:] = item
        yield buffer


@pytest.mark.parametrize("form", [np.array, list, in_one_buffer])
def test_each_frame_gets_its_own_result_in_its_own_box(nonbonded, alone, form):
    check(nonbonded.compute_frames(form(FRAMES), boxes=form(BOXES), virial=True))
    assert not alone


@pytest.mark.parametrize("mixing", ["table", "lj-pme"])
def test_the_mesh_the_background_and_the_tail_follow_each_box(alone, mixing):
    rows = np.array([0, 1, 4])[np.arange(COUNT) % 3]  # the boxes in which the grid is converged
    with Chains.drawn(mixing).calculator() as nonbonded:
        series = nonbonded.compute_frames(FIVE[rows], boxes=SHAPES[rows], virial=True)
        energies = nonbonded.compute_frames(FIVE[rows], boxes=SHAPES[rows], forces=False)
    check(series, expected_of(mixing), rows)
    assert energies.forces is energies.virial is None and not alone
    np.testing.assert_array_equal(energies.energy, series.energy)


@pytest.mark.parametrize("most_grids", [8, 1])
def test_each_frame_has_the_pme_grid_of_its_own_box(monkeypatch, alone, most_grids):
    monkeypatch.setattr(pme, "MOST_GRIDS", most_grids)
    particles, settings = small_atoms(60), nbocl.Settings(1.0, tolerance=1e-2)
    rows, lengths = np.random.default_rng(0).integers(0, 2, COUNT), np.array([[2.9] * 3, [3.05] * 3])
    frames = lengths[:, None] * scattered(60, (1, 1, 1), apart=0.05)
    with nbocl.Nonbonded(particles, settings) as nonbonded:
        series = nonbonded.compute_frames(frames[rows], boxes=lengths[rows])
        assert bool(alone) == (most_grids == 1)
        used = [nonbonded.settings_for(box) for box in lengths]
        own = np.array([nonbonded.compute(*each).forces for each in zip(frames, lengths, strict=True)])
    with nbocl.Nonbonded(particles, used[0]) as nonbonded:
        on_other_grid = nonbonded.compute(frames[1], lengths[1]).forces
    assert np.abs(series.forces - own[rows]).max() < 0.02 < 0.2 < np.abs(on_other_grid - own[1]).max()


def test_a_batch_takes_the_boxes_and_the_grids_that_a_call_does():
    random, settings = np.random.default_rng(0), nbocl.Settings(1.0)
    skews = random.choice([0, 0.01, 0.3, 1], (400, 1, 1)) * random.normal(size=(400, 3, 3))
    boxes = [*(random.uniform(1.8, 5, (400, 3, 1)) * (np.eye(3) + skews)), None, np.ones((2, 3))]
    boxes += [
        np.array(lengths) for lengths in ([3, 3, 3], [3, -3, 3], [3, np.inf, 3], [3, 3, 200], [2, 2, 2])
    ]
    boxes += [np.ones((3, 3)), np.full((3, 3), np.nan), 1e5 * np.eye(3)]
    expected = {}
    for number, box in enumerate(boxes):
        try:
            expected[number] = checked_box(settings, box)
        except ValueError:
            continue
    found = frame_boxes(settings, [], boxes)
    assert found.frames.tolist() == list(expected) and 200 < len(expected) < 400
    np.testing.assert_array_equal(found.pme_points, [box.pme_grid.points for box in expected.values()])
    np.testing.assert_array_equal(found.spanned, [box.pme_grid.box for box in expected.values()])
    np.testing.assert_allclose(found.volumes, [box.volume for box in expected.values()], rtol=1e-12)


def test_frames_may_have_no_box_or_lie_far_apart_or_on_the_device(nonbonded, alone):
    five = FIVE + np.array([0, 50, -7, 0, 0])[:, None, None]
    five[3, :4] += 100
    expected = [Expected(CHAINS.particles(), CHAINS.settings, positions, None) for positions in five]
    check(nonbonded.compute_frames(five[ROWS], virial=True), expected)
    assert len(alone) == np.count_nonzero(ROWS == 3)
    frames, boxes = (
        [*FRAMES, pyopencl.array.to_device(nonbonded.queue, FIVE[0]), five[1]],
        [*BOXES, SKEWED, None],
    )
    check(nonbonded.compute_frames(frames, boxes=boxes), expected_of() + expected, [*ROWS, 0, 6])


@pytest.mark.parametrize("memory", modes_of(choose_device()))
def test_every_memory_mode_takes_either_precision(alone, memory):
    single = FIVE[0].astype(np.float32)
    expected = [Expected(CHAINS.particles(), CHAINS.settings, single, SKEWED)]
    with nbocl.Nonbonded(CHAINS.particles(), CHAINS.settings, memory=memory) as nonbonded:
        frames = [single] * 40 + [single.astype(float)] * 20
        check(nonbonded.compute_frames(frames, SKEWED, energy=False), expected, [0] * 60)
    assert not alone


@pytest.mark.parametrize("has_room", [True, False])
def test_a_frame_that_overflows_the_list_is_done_again(monkeypatch, alone, has_room):
    particles, box = small_atoms(400), 8 * np.eye(3)
    two = np.array([scattered(400, box), scattered(400, (1.2, 1.2, 1.2))])
    rows = np.isin(np.arange(COUNT), [20, 21]).astype(int)
    if not has_room:
        monkeypatch.setattr(
            evaluator.BatchEvaluator, "_has_room", lambda _, capacity, grid: capacity.core < 200
        )
    with nbocl.Nonbonded(particles, FIELD) as nonbonded:
        series = nonbonded.compute_frames(two[rows], box)
        assert (nonbonded._series._evaluator._pipeline._capacities[0].core > 200) == has_room
    check(series, [Expected(particles, FIELD, positions, box) for positions in two], rows)
    assert len(alone) == (0 if has_room else SIZE)


@pytest.mark.parametrize("number", [0, 17, 40])
def test_an_error_names_its_frame_and_the_calculator_goes_on(nonbonded, number):
    def spoilt(items, item):
        return [*items[:number], item, *items[number + 1 :]]

    atoms, good = np.arange(120)[:, None], FRAMES[number]
    clash = spoilt(FRAMES, np.where(atoms == 9, good[50], good))
    for frames, boxes, kind, words in [
        (spoilt(FRAMES, np.where(atoms == 9, np.nan, good)), BOXES, ValueError, "atom 9"),
        (np.array(clash), BOXES, ClashError, "9 and 50"),
        ([*clash, good], BOXES, ClashError, "9 and 50"),  # which comes before the end of the boxes
        (spoilt(FRAMES, good[1:]), BOXES, ValueError, "shape"),
        (FRAMES, np.array(spoilt(BOXES, SKEWED / 3)), ValueError, "cutoff"),
        (FRAMES, spoilt(BOXES, "cube"), ValueError, "box"),
    ]:
        with pytest.raises(kind, match=f"frame {number}: .*{words}"):
            nonbonded.compute_frames(frames, boxes=boxes)
        check(nonbonded.compute_frames(FRAMES, boxes=BOXES))


@pytest.mark.parametrize(
    ("frames", "boxes", "words"),
    [
        (iter([]), {"box": SKEWED}, "no frames"),
        (FRAMES[0], {"box": SKEWED}, "frame 0: positions must have shape"),
        (FRAMES, {"box": "cube"}, "frame 0: box"),
        (FRAMES, {"boxes": BOXES[:35]}, "boxes end after 35"),
        (FRAMES, {"box": SKEWED, "boxes": BOXES}, "both box and boxes"),
    ],
)
def test_bad_input_is_refused(nonbonded, frames, boxes, words):
    with pytest.raises(ValueError, match=words):
        nonbonded.compute_frames(frames, **boxes)


def test_a_generator_may_update_park_or_start_another_series(nonbonded, alone):
    def frames():
        yield from FRAMES
        nonbonded.update(np.arange(120), **Chains.drawn("geometric", seed=1).values)
        yield from FRAMES
        check(nonbonded.compute_frames(FRAMES, boxes=BOXES), expected_of(seed=1))
        nonbonded.park()
        yield from FRAMES

    series = nonbonded.compute_frames(frames(), boxes=[*BOXES] * 3)
    check(series, expected_of() + expected_of(seed=1), [*ROWS, *ROWS + 5, *ROWS + 5])
    assert len(alone) == COUNT % SIZE  # the inner series left these too few for a batch


def test_the_buffers_do_not_grow_with_the_series_and_are_freed():
    before = bytes_in_use()
    with CHAINS.calculator() as nonbonded:
        sizes = []
        for count in (COUNT, 5 * COUNT):
            nonbonded.compute_frames([FIVE[0]] * count, SKEWED, forces=False)
            sizes.append(bytes_in_use() - before)
        nonbonded.park()
        assert sizes[0] == sizes[1] > 10 * (bytes_in_use() - before)


def test_pinned_staging_takes_a_row_for_each_frame():
    sizes = {}
    for memory in ("mapped", "pinned"):  # the first is not among the workspaces' buffers
        before = bytes_in_use()
        with nbocl.Nonbonded(CHAINS.particles(), CHAINS.settings, memory=memory) as nonbonded:
            nonbonded.compute_frames([FIVE[0]] * COUNT, SKEWED)
            sizes[memory] = bytes_in_use() - before
    assert 36 < (sizes["pinned"] - sizes["mapped"]) / (2 * SIZE * 120) < 72  # bytes an atom, in two batches


def test_a_potential_has_its_terms_and_follows_their_parameters(alone):
    system = system_of(CHAINS.particles(), CHAINS.settings, FIVE[0], SKEWED)
    formula = "k * periodicdistance(x1, y1, z1, x2, y2, z2)^2"
    system = system.with_terms(nbocl.Term("spring", formula, [[0, 9]], parameters={"k": 1.0}))
    arms = [nbocl.model.nearest_image(x[[0]] - x[[9]], box) for x, box in zip(FRAMES, BOXES, strict=True)]
    squares = np.square(arms).sum(axis=(1, 2))

    def frames():
        for k in (2, 5):
            potential.parameters["k"] = k
            yield from FRAMES

    with nbocl.Potential(system) as potential:
        series = potential.compute_frames(frames(), boxes=[*BOXES] * 2)
    np.testing.assert_allclose(series.terms["spring"], [*2 * squares, *5 * squares], rtol=1e-5)
    assert not alone
