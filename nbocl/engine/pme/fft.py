"""The shapes and tables of ``kernels/pme/solve.h``."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model import Floats, InputError
from ...opencl import Device
from ...opencl.structs import sized_struct

LARGEST_PRIME = 127

# Along x and y, waves and weights are in the order of a transformed line.
FFT_TABLES = sized_struct(
    "FftTables",
    **{f"roots_{axis}": f"float2[POINTS_{axis.upper()}]" for axis in "xyz"},  # exp(−2πi k / length)
    **{
        f"{name}_{axis}": f"float[{length}]"
        for name in ("waves", "weights")  # the signed frequency, and what undoes the splines' smoothing
        for axis, length in zip("xyz", ("POINTS_X", "POINTS_Y", "PADDED_Z"), strict=True)
    },
    places_z="int[PLACES_Z]",  # where each frequency lies in a transformed row
)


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
    if len(factors) > 4:  # only 750 has five
        factors[1:3] = [factors[1] * factors[2]]
    return factors + [1] * (4 - len(factors))


def transform_sizes(device: Device, grid: tuple[int, int, int], order: int) -> dict[str, Any]:
    """Return the sizes of the grids, and of the tiles in which a work-group transforms them."""
    x, y, z = grid
    on_cpu = device.kernels == "cpu"
    width = 8 if on_cpu else 1
    depth = math.ceil((z // 2 + 1) / width)
    capacity = (min(device.handle.local_mem_size, 48 * 1024) - 1024) // 8  # complex numbers in local memory
    whole_planes = not on_cpu and z * (math.ceil(y / 2) | 1) + y * depth <= capacity
    lines = 1 if on_cpu else next(n for n in (16, 8, 4, 2, 1) if n * max(x, y) + 1024 <= capacity)
    rows = 16 if on_cpu else 2 * next(n for n in (8, 4, 2, 1) if (n | 1) * z <= capacity)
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
        "ROWS": y if whole_planes else rows,
        **{f"RADICES_{axis}": str(radices(n))[1:-1] for axis, n in zip("XYZ", grid, strict=True)},
        "PADDED_Z": depth * width,
        "PLACES_Z": z + 1,
        "LARGEST_RADIX": max(8, *(radix for length in grid for radix in radices(length))),
    }


def tile_capacity(device: Device, box: Floats) -> int:
    """Return the points in a tile for spreading. Along skewed axes a column of atoms spans more of them."""
    skewed = np.count_nonzero(np.abs(box) > 0.05 * np.abs(box).max(axis=1, keepdims=True)) > 3
    return min(11_000 if skewed else 6000, device.handle.local_mem_size // 4 - 256)


def tables(sizes: dict[str, Any]) -> NDArray:
    """Return the ``FFT_TABLES`` for these sizes."""
    record = np.zeros((), FFT_TABLES(sizes).dtype)
    for axis in "xyz":
        length = sizes[f"POINTS_{axis.upper()}"]
        record[f"roots_{axis}"] = np.exp(-2j * np.pi * np.arange(length) / length).view(float).reshape(-1, 2)
        order = np.arange(length // 2 + 1) if axis == "z" else _frequencies(length)
        waves = order if axis == "z" else np.fft.fftfreq(length, 1 / length)[order]
        record[f"waves_{axis}"][: len(order)] = waves
        record[f"weights_{axis}"][: len(order)] = _weights(length, sizes["ORDER"])[order]
    record["places_z"][:-1] = np.argsort(_frequencies(sizes["POINTS_Z"]))
    return record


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
