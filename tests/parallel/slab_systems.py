"""The systems that the tests of domains share. One set of kernels serves them all."""

import numpy as np
import pytest

import nbocl
from nbocl.opencl.devices import choose_device
from nbocl.validation.allowance import cutoff_allowance
from nbocl.validation.errors import Errors, relative_errors
from nbocl.validation.fluid import fluid_particles, fluid_positions

# Long enough along one vector that a halo is a part of a slab, not all of it.
BOX = np.array([[1.8, 0.0, 0.0], [0.5, 1.8, 0.0], [-0.6, 0.4, 7.2]])
SETTINGS = nbocl.Settings(cutoff=0.8, pme_grid=(16, 16, 60))
POSITIONS = fluid_positions(BOX, seed=1)
ATOMS = len(POSITIONS)
THIN_GRID = (8, 9, 8)
# The steps of an evaluation that the tests make fail on one rank.
STEPS = (
    "spread_visitors",
    "launch_local",
    "wait_planes",
    "convolve",
    "gather",
    "copy_back_local",
    "wait_local",
)
AGREEMENT = Errors(forces=1e-5, energy=1e-5, virial=1e-5, shift_forces=1e-5)


def _with_distant_pairs(fluid):
    """Add exceptions between molecules in random places, most of them far beyond any halo's reach."""
    distant = 4 * np.arange(24).reshape(12, 2)
    pairs = np.vstack([fluid.exceptions.pairs, distant])
    products = np.append(fluid.exceptions.charge_product, np.full(len(distant), 0.9))
    exceptions = nbocl.Exceptions(pairs, products, c6=5e-5, c12=1e-9)
    exclusions = np.vstack([fluid.exclusions, distant + 1])
    return nbocl.Particles(
        fluid.charges, fluid.sigma, fluid.epsilon, exclusions=exclusions, exceptions=exceptions
    )


PARTICLES = _with_distant_pairs(fluid_particles(ATOMS // 4, "lorentz-berthelot"))


def drifting(frames=12):
    """Yield frames in which the liquid flows 0.11 nm a frame along the long vector, and the box breathes."""
    random = np.random.default_rng(2)
    for frame in range(frames):
        scale = 1 + 0.004 * np.sin(frame)
        jitter = random.normal(0, 0.002, POSITIONS.shape)
        yield scale * (POSITIONS + jitter + 0.015 * frame * BOX[2]), scale * BOX


def regridded():
    """Yield the liquid in its box, in one with more grid points, and in one with needlessly long vectors."""
    yield POSITIONS, BOX
    yield 1.12 * POSITIONS, 1.12 * BOX
    yield 1.12 * POSITIONS, 1.12 * np.array([[1, 0, 0], [3, 1, 0], [0, 0, 1]]) @ BOX


def film():
    """Return the liquid in a box twice as long, of which it leaves half empty."""
    return POSITIONS, BOX * [[1], [1], [2]]


def assert_agree(result, expected, positions, box, particles=PARTICLES, settings=SETTINGS):
    """Compare as ``nbocl validate`` does, allowing only for pairs within rounding of the cutoff."""
    errors = relative_errors(result, expected, cutoff_allowance(particles, settings, positions, box))
    assert None not in errors and errors.within(AGREEMENT), errors


def assert_same_bits(result, expected):
    assert result.terms == expected.terms
    for name in ("forces", "virial", "shift_forces"):
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name))


def sub_devices(count):
    """Name that many sub-devices of the default device, using each again if it has too few."""
    device = choose_device()
    if device.most_sub_devices < 2:
        pytest.skip(f"{device.name} has no sub-devices")
    parts = 4 if device.most_sub_devices >= 4 else 2
    return [f"{device.index}:{number % parts + 1}/{parts}" for number in range(count)]
