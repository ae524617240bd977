"""The shapes and tables of ``kernels/solve.h``."""

import math

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import Floats
from ..model.errors import InputError
from ..opencl.devices import Device

LARGEST_PRIME = 127


def radices(length: int) -> list[int]:
    """Return four factors of a length of at most 1024, some perhaps 1, that take few passes."""
    factors, rest = [], length
    for radix in (8, 4, 2, 9, *range(3, LARGEST_PRIME + 1, 2)):
        while rest % radix == 0:
            factors.append(radix)
            rest //= radix
    if rest > 1:
        raise InputError(
            f"pme_grid has {length} points along an axis; "
            f"choose a number with no prime factor over {LARGEST_PRIME}"
        )
    if len(factors) > 4:  # 750 alone
        factors[1:3] = [factors[1] * factors[2]]
    return factors + [1] * (4 - len(factors))


def shape_defines(device: Device, grid: tuple[int, int, int], order: int) -> dict[str, int]:
    """Return the sizes of the grids, and of the tiles in which a work-group transforms them."""
    x, y, z = grid
    on_cpu = device.kernels == "cpu"
    width = 8 if on_cpu else 1
    depth = math.ceil((z // 2 + 1) / width)
    room = (min(device.handle.local_mem_size, 48 * 1024) - 1024) // 8  # complex numbers in local memory
    whole_planes = not on_cpu and z * (math.ceil(y / 2) | 1) + y * depth <= room
    lines = 1 if on_cpu else next(n for n in (16, 8, 4, 2, 1) if n * max(x, y) + 1024 <= room)
    rows = y if whole_planes else 16 if on_cpu else 2 * next(n for n in (8, 4, 2, 1) if (n | 1) * z <= room)
    return {
        "POINTS_X": x,
        "POINTS_Y": y,
        "POINTS_Z": z,
        "ORDER": order,
        "ROW": 8 * math.ceil((z + (7 if on_cpu else order - 1)) / 8),  # a CPU takes 8 points from any start
        "DEPTH": depth,
        "WIDTH": width,
        "WHOLE_PLANES": whole_planes,
        "LINES": lines,
        "ROWS": rows,
        "THREADS": 1 if on_cpu else min(256 if whole_planes else 128, device.handle.max_work_group_size),
        "SPREAD_THREADS": 1 if on_cpu else 32 * order,
        "LARGEST_RADIX": max(8, *(radix for length in grid for radix in radices(length))),
    }


def tile_room(device: Device, box: Floats) -> int:
    """Return the points in a tile for spreading. Along skewed axes a column of atoms spans more of them."""
    skewed = np.count_nonzero(np.abs(box) > 0.05 * np.abs(box).max(axis=1, keepdims=True)) > 3
    return min(11_000 if skewed else 6000, device.handle.local_mem_size // 4 - 256)


def tables(grid: tuple[int, int, int], order: int, padded_z: int) -> NDArray[np.float32]:
    """Return the ``Tables`` of the kernels. ``padded_z`` is the length of the spectrum along z."""
    x, y, z = grid
    roots = [np.exp(-2j * np.pi * np.arange(length) / length).view(float) for length in grid]
    waves = [np.fft.fftfreq(length, 1 / length)[_frequencies(length)] for length in (x, y)]
    weights = [_weights(length, order)[_frequencies(length)] for length in (x, y)]
    padding = (0, padded_z - (z // 2 + 1))
    waves.append(np.pad(np.arange(z // 2 + 1.0), padding))
    weights.append(np.pad(_weights(z, order)[: z // 2 + 1], padding))
    places = np.append(np.argsort(_frequencies(z)), 0).astype(np.int32)
    return np.concatenate([*roots, *waves, *weights, places.view(np.float32)], dtype=np.float32)


def _frequencies(length: int) -> NDArray:
    """Return the frequency at each place of a transformed line: the place with its digits reversed."""
    return np.arange(length).reshape(radices(length)[::-1]).T.ravel()


def _weights(length: int, order: int) -> Floats:
    """Return one over the power spectrum of a B-spline sampled at the grid points."""
    spline = np.array([0.0, 1.0])
    for degree in range(2, order):
        knots = np.arange(degree + 1)
        spline = (knots * np.append(spline, 0) + (degree + 1 - knots) * np.append(0, spline)) / degree
    power = np.abs(np.fft.fft(spline, length)) ** 2
    # An odd order has no power at the Nyquist frequency. OpenMM takes its neighbours' mean there.
    return 1 / np.where(power < 1e-7, (np.roll(power, 1) + np.roll(power, -1)) / 2, power)
