"""A small generated liquid with what real systems have: types, exclusions, 1-4 pairs and a net charge."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..model.arrays import Floats
from ..model.particles import Exceptions, Particles

LJ_SOURCES = ("lorentz-berthelot", "geometric", "table", "12-6-4", "expression")
BUCKINGHAM = "A*exp(-B*r) - C/(r^6 + 0.15^6)"
"""Its dispersion is damped, so that close atoms do not collapse."""

# Every molecule is a bent chain of four atoms. The last has no Lennard-Jones term, like a polar hydrogen.
CHAIN = np.array([[-0.09, -0.05, -0.03], [-0.03, 0.04, -0.03], [0.06, 0.02, 0.03], [0.06, -0.07, 0.05]])
CHARGES = np.array([-0.25, 0.65, -0.8, 0.4])
SIGMA = np.array([0.31, 0.22, 0.28, 0.1])
EPSILON = np.array([0.7, 0.3, 0.5, 0.0])
BONDED = np.array([[0, 1], [1, 2], [2, 3], [0, 2], [1, 3]])
SPACING = 0.45
"""The mean distance between neighbouring molecules, in nm."""


def fluid_particles(molecules: int, lj_source: str) -> Particles:
    """Return the parameters of that many chains, with a net charge of +1 on the first."""
    types = np.tile(np.arange(4), molecules)
    charges = CHARGES[types]
    charges[0] += 1
    starts = 4 * np.arange(molecules)
    exclusions = (starts[:, None, None] + BONDED).reshape(-1, 2)
    ends = np.column_stack([starts, starts + 3])
    exceptions = Exceptions(ends, charges[ends].prod(axis=1) / 1.2, c6=5e-5, c12=1e-9)
    if lj_source in ("lorentz-berthelot", "geometric"):
        return Particles(charges, SIGMA[types], EPSILON[types], lj_source, exclusions, exceptions)

    sigma, epsilon = np.add.outer(SIGMA, SIGMA) / 2, np.sqrt(np.outer(EPSILON, EPSILON))
    epsilon[0, 2] = epsilon[2, 0] = 1.1  # a pair that no mixing rule gives
    if lj_source == "expression":
        tables = {"A": 7e5 * epsilon, "B": 12.3 / sigma, "C": 4 * epsilon * sigma**6}
        return Particles.from_expression(charges, BUCKINGHAM, types, tables, exclusions, exceptions)
    c4 = 0.02 * epsilon if lj_source == "12-6-4" else None
    c6, c12 = 4 * epsilon * sigma**6, 4 * epsilon * sigma**12
    return Particles.from_table(charges, types, c6, c12, c4, exclusions, exceptions)


def fluid_positions(box: Floats, seed: int) -> Floats:
    """Return chains that fill the box, rotated at random about the points of a jittered lattice.

    The lattice starts at a corner, so many molecules straddle a face.
    """
    random = np.random.default_rng(seed)
    counts = np.rint(np.linalg.norm(box, axis=1) / SPACING).astype(int)
    centres = np.indices(counts).reshape(3, -1).T / counts @ box
    centres += random.uniform(-0.02, 0.02, centres.shape)
    rotations = Rotation.from_quat(random.normal(size=(len(centres), 4))).as_matrix()
    return (random.permutation(centres)[:, None] + CHAIN @ rotations).reshape(-1, 3)
