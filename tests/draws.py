"""Random systems, and random things to do to them, for test_properties.py."""

from dataclasses import dataclass, replace

import numpy as np
from pool import FIELD, FOR_EXPRESSION, LJ_PME, PME, TYPES, lj_table, pairs_within, softened_lj
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.model.box import nearest_image, shortest_translation
from nbocl.model.settings import longest_cutoff, uses_pme

CLOSEST = 0.06  # nm; for the largest σ here, a force of 2e7 kJ/mol/nm
LONGEST_UNDER_PME = 5.0  # nm; see pool.PME
FLAVOURS = [
    (PME, "lorentz-berthelot"),
    (FIELD, "lorentz-berthelot"),
    (FIELD, "table"),
    (
        nbocl.Settings(0.6, "cutoff", lj_modifier="force-switch", switch_distance=0.4, convention="gromacs"),
        "geometric",
    ),
    (nbocl.Settings(cutoff=None), "geometric"),
    (LJ_PME, "lorentz-berthelot"),
    (FOR_EXPRESSION, "expression"),
]


@dataclass
class Frame:
    positions: np.ndarray
    box: np.ndarray | None


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def draw_system(random):
    """Return particles, settings and a first frame."""
    settings, mixing = pick(random, *FLAVOURS[:2], *FLAVOURS)
    settings = replace(settings, tail_correction=pick(random, True, False))
    count = pick(random, random.integers(1, 20), random.integers(20, 100), random.integers(100, 260))
    count = (
        max(count, TYPES) if mixing in ("table", "expression") else count
    )  # the kernel is compiled for the types in use
    box = draw_box(random, settings)
    frame = Frame(draw_positions(random, count, box), box)
    return draw_particles(random, frame, mixing), settings, frame


def suits(settings, box):
    too_long = uses_pme(settings) and np.linalg.norm(box, axis=1).max() > LONGEST_UNDER_PME
    return not too_long and shortest_translation(box) >= 2 * (longest_cutoff(settings) or 0)


def draw_box(random, settings):
    if not uses_pme(settings) and random.random() < 0.15:
        return None
    least = 2 * (longest_cutoff(settings) or 1.0)
    while True:
        box = np.diag(
            [least * pick(random, 1, 1, random.uniform(1, 2), random.uniform(1, 12)) for _ in range(3)]
        )
        skew = pick(
            random, np.zeros((3, 3)), random.uniform(-0.5, 0.5, (3, 3)), random.choice([-0.5, 0, 0.5], (3, 3))
        )
        box = (np.eye(3) + np.tril(skew, -1)) @ box
        if random.random() < 0.3:  # flatter than the cutoff allows a rectangular box to be
            box[2, 2] *= random.uniform(0.7, 1)
        if random.random() < 0.3:
            box *= least / shortest_translation(box) * (1 + 1e-9)
        if random.random() < 0.3:
            box = (np.eye(3) + np.tril(random.integers(-2, 3, (3, 3)), -1)) @ box
        if random.random() < 0.5:
            box = random.permutation(box) @ Rotation.from_quat(random.normal(size=4)).as_matrix()
        if suits(settings, box):
            return box


def draw_positions(random, count, box):
    """Return a gas, a droplet, a sheet, a thread, several clumps or a lattice, anywhere in the box."""
    cell = np.diag(random.uniform(1, 8, 3)) if box is None else box
    shape = pick(random, "gas", "gas", "droplet", "sheet", "thread", "clumps", "lattice")
    fractions, centre = (
        random.random((count, 3)),
        pick(random, np.zeros(3), np.full(3, 0.5), random.random(3)),
    )
    if shape == "droplet":
        return centre @ cell + random.normal(0, random.uniform(0.04, 0.1) * count ** (1 / 3), (count, 3))
    if shape == "clumps":
        return fractions[random.integers(min(count, 5), size=count)] @ cell + random.normal(
            0, 0.25, (count, 3)
        )
    if shape == "lattice":  # with equal coordinates, which the sort has to tell apart
        side = int(np.ceil(count ** (1 / 3)))
        return ((np.indices((side,) * 3).reshape(3, -1).T[:count] + 0.25) / (side + random.random())) @ cell
    flat = random.permutation(3)[: {"gas": 0, "sheet": 1, "thread": 2}[shape]]
    fractions[:, flat] = centre[flat] + 1e-4  # off the face, where either wrapping would be right
    return fractions @ cell


def parted(random, frame, exclusions):
    """Return the frame without clashes, and without excluded pairs that have two nearest images."""
    positions, nudge = frame.positions.copy(), 3e-5 * np.array([1, 2**0.5, 5**0.5])
    while True:
        between = positions[exclusions[:, 0]] - positions[exclusions[:, 1]]
        jump = nearest_image(between + nudge, frame.box) - nearest_image(between - nudge, frame.box)
        pairs = np.vstack(
            [pairs_within(positions, frame.box, CLOSEST)[:, :2], exclusions[abs(jump).max(axis=1) > 0.1]]
        )
        if not len(pairs):
            return Frame(positions, frame.box)
        atoms = np.unique(pairs[:, 1])
        positions[atoms] += random.normal(0, 0.1, (len(atoms), 3))


def draw_particles(random, frame, mixing):
    count = len(frame.positions)
    charges = random.uniform(-1, 1, count) * (random.random(count) < pick(random, 0, 0.5, 1, 1, 1))
    near = pairs_within(frame.positions, frame.box, 0.5)[:, :2]
    anywhere = random.integers(count, size=(pick(random, 0, 3, count), 2))
    hub = np.column_stack([np.zeros(count, int), np.arange(count)])[: pick(random, 0, 0, count)]
    exclusions = np.vstack([near[random.random(len(near)) < pick(random, 0, 0.1, 0.9)], anywhere, hub])
    exclusions = np.unique(np.sort(exclusions[exclusions[:, 0] != exclusions[:, 1]]), axis=0)
    excepted = random.permuted(exclusions[random.random(len(exclusions)) < pick(random, 0, 0.3)], axis=1)
    exceptions = nbocl.Exceptions(excepted, *random.random((3, len(excepted))) * [[-0.5], [1e-6], [1e-12]])
    if mixing == "expression":
        return softened_lj(
            charges, random.permutation(count) % TYPES, exclusions=exclusions, exceptions=exceptions
        )
    if mixing == "table":
        types = random.permutation(count) % TYPES
        return nbocl.Particles.from_table(charges, types, *lj_table(), None, exclusions, exceptions)
    epsilon = random.random(count) * (random.random(count) < pick(random, 0, 0.3, 1, 1))
    return nbocl.Particles(
        charges, random.uniform(0.05, 0.14, count), epsilon, mixing, exclusions, exceptions
    )


def draw_change(random, settings, frame):
    """Return the next frame. Most changes are of about the size at which a list goes stale."""
    positions, box, count = frame.positions.copy(), frame.box, len(frame.positions)
    reach = longest_cutoff(settings) or 1.0
    change = pick(
        random, "rest", "jiggle", "jump", "approach", "images", "slide", "strain", "strain", "scatter", "box"
    )
    if change == "jiggle":
        positions += random.uniform(-1, 1, (count, 3)) * reach * pick(random, 0.005, 0.04, 0.07, 0.2)
    elif change == "jump":
        positions[random.integers(count)] += random.normal(0, 2, 3)
    elif change == "approach":
        towards = nearest_image(positions[random.integers(count)] - positions, box)
        positions += (
            towards / (np.linalg.norm(towards, axis=1)[:, None] + 0.1) * reach * random.uniform(0.05, 0.16)
        )
    elif change == "images" and box is not None:
        positions += random.integers(-1, 2, (count, 3)) * pick(random, 1, 1000) @ box
    elif change == "slide":
        positions += random.normal(0, pick(random, 0.05, 1, 100), 3)
    elif change == "strain" and box is not None:
        strain = np.eye(3) + random.uniform(-1, 1, (3, 3)) * pick(random, 0.002, 0.02, 0.045, 0.1)
        if suits(settings, box @ strain):
            positions, box = pick(random, positions, positions @ strain), box @ strain
    elif change == "scatter":
        positions = draw_positions(random, count, box)
    elif change == "box":
        box = draw_box(random, settings)
    return Frame(positions, box)
