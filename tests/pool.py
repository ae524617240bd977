"""The few settings that the engine's tests share, since each costs a compilation, and systems for them."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.reference.pairs import pair_blocks

BOX = (3.0, 3.0, 3.0)
FIELD = nbocl.Settings(coulomb="reaction-field", dielectric=2.0, tail_correction=False)
"""With its low dielectric, a pair just inside the cutoff has a force that cannot be overlooked."""
PME = nbocl.Settings(pme_grid=(48, 50, 54), pme_order=8, tail_correction=False)
"""Converged for box vectors of up to 5 nm."""
SHARP_PME = replace(PME, ewald_alpha=3.8)
"""Converged in real space too, for box vectors of up to 3.5 nm. It goes with the geometric rule."""
LJ_PME = replace(PME, lj_pme=True, lj_cutoff=1.1, relative_permittivity=2.0)
"""It goes with the Lorentz-Berthelot rule."""
FOR_EXPRESSION = replace(
    FIELD,
    lj_cutoff=0.8,
    lj_modifier="force-switch",
    switch_distance=0.6,
    relative_permittivity=1.5,
    convention="gromacs",
)
TYPES = 20

SKEWED = np.array([[3, 0, 0], [1.5, 3, 0], [1.5, 1.5, 3]])
TURN = Rotation.from_rotvec([0.7, -1.1, 0.4]).as_matrix()


def lj_pair():
    return nbocl.Particles([0, 0], 0.3, 1.0)


def lj_energy(r):
    return 4 * ((0.3 / r) ** 12 - (0.3 / r) ** 6)


def lj_repulsion(r):
    return 24 * (2 * (0.3 / r) ** 12 - (0.3 / r) ** 6) / r


def on_x(*coordinates):
    return np.array([[x, 1.0, 1.0] for x in coordinates])


def small_atoms(count, seed=0, exclusions=None):
    """Return charged atoms that may come within 0.1 nm of each other. A third have no Lennard-Jones term."""
    random = np.random.default_rng(seed)
    charges = random.choice([-1, 1], count) * random.uniform(0.3, 1, count)
    epsilon = random.uniform(0.2, 1, count) * (np.arange(count) % 3 != 2)
    return nbocl.Particles(charges, random.uniform(0.08, 0.13, count), epsilon, exclusions=exclusions)


def lj_table():
    """Return C6 and C12 for distinct types. The first has neither, and the second only repels."""
    random = np.random.default_rng(0)
    sigma, epsilon = ((half + half.T) / 2 for half in random.uniform(0.5, 1, (2, TYPES, TYPES)))
    c6, c12 = 4 * epsilon * (0.15 * sigma) ** 6, 4 * epsilon * (0.15 * sigma) ** 12
    c6[:2] = c6[:, :2] = c12[0] = c12[:, 0] = 0
    return c6, c12


def softened_lj(charges, types, **pairs):
    """Return particles with an expression that is no larger, term by term, than ``lj_table``'s potential."""
    tables = dict(zip(("c6", "c12"), lj_table(), strict=True))
    return nbocl.Particles.from_expression(charges, "c12*exp(-r)/r^12 - c6/r^6", types, tables, **pairs)


def scattered(count, box=BOX, seed=0, apart=0.1):
    """Return random positions in a box, no two of them close."""
    random, box = np.random.default_rng(seed), np.diag(box) if np.ndim(box) == 1 else box
    positions = random.random((count, 3)) @ box
    while len(close := np.unique(pairs_within(positions, box, apart)[:, 1])):
        positions[close] = random.random((len(close), 3)) @ box
    return positions


def pairs_within(positions, box, distance):
    """Return rows (i, j, n₁, n₂, n₃), with i < j, for which ``x[i] - x[j] + n @ box`` is in range."""
    blocks = pair_blocks(positions, box, distance)
    rows = [np.column_stack([pairs.first, pairs.second, pairs.images]) for pairs in blocks]
    return np.vstack([np.zeros((0, 5), np.int64), *rows])
