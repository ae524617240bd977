"""From the frames and boxes that a caller gives, to one series of their results."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model import InputError
from ..model.arrays import as_numbers, as_positions
from ..model.result import Series, as_series, map_arrays
from ..model.units import refuse_foreign_unit
from ..opencl import DeviceArray
from .frame_queue import Block

MISSING = object()


def joined(outcomes: Iterable[tuple[int, Any]], with_forces: bool, forces: NDArray | None) -> Series:
    """Return a frame queue's outcomes as one series, with the forces in any array that is given for them."""
    parts, done = [], 0
    for count, outcome in outcomes:
        if isinstance(outcome, InputError):
            raise type(outcome)(f"frame {done}: {outcome}") from outcome
        part = as_series(outcome)
        if forces is not None:
            forces[done : done + count] = part.forces  # which copies nothing if they were written in place
        parts.append(part if with_forces and forces is None else replace(part, forces=None))
        done += count
    if not parts:
        raise InputError("there are no frames; give at least one")
    series = map_arrays(lambda *arrays: np.concatenate(arrays, dtype=np.float64), *parts)
    return series if forces is None else replace(series, forces=forces)


def blocks_of(atoms: int, size: int, frames: Any, box: Any, boxes: Any) -> Iterator[Block]:
    """Yield the frames, checked: those of an array a batch at a time, and others as copies, one by one.

    With a ``size`` of 0 each frame is evaluated as it comes, and needs neither the check nor the copy.
    """
    if size and _is_plain(frames) and frames.shape[1:] == (atoms, 3):
        every = boxes if box is None else None
        if boxes is None:
            with suppress(InputError):  # the first frame will say so
                vectors = None if box is None else as_numbers(box, "box", "nm").astype(np.float64)
                every = [vectors] * len(frames)
        elif not (_is_plain(boxes) and boxes.shape[:1] == frames.shape[:1]):
            every = None
        if every is not None:
            for start in range(0, len(frames), size):
                yield Block(frames[start : start + size], every[start : start + size])
            return
    for positions, vectors in _with_boxes(frames, box, boxes):
        yield _copied(positions, atoms, vectors) if size else Block([positions], [vectors], is_checked=False)


def _is_plain(array: Any) -> bool:
    return type(array) in (np.ndarray, np.memmap) and array.dtype in (np.float32, np.float64)


def _copied(positions: Any, atoms: int, box: Any) -> Block:
    """Return a frame in arrays of its own, since an iterable may fill the same ones again."""
    if not isinstance(positions, DeviceArray):
        with suppress(InputError):  # evaluating it will say so, in its turn
            vectors = None if box is None else as_numbers(box, "box", "nm").copy()
            return Block([as_positions(positions, atoms).copy()], [vectors])
    return Block([positions], [box], is_checked=False)


def _with_boxes(frames: Any, box: ArrayLike | None, boxes: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each frame's positions and box."""
    if box is not None and boxes is not None:
        raise InputError("both box and boxes are given; give one box for all frames, or one for each")
    if boxes is None:
        yield from zip(_iterator(frames, "frames"), itertools.repeat(box))
        return
    pairs = itertools.zip_longest(_iterator(frames, "frames"), _iterator(boxes, "boxes"), fillvalue=MISSING)
    for number, (positions, vectors) in enumerate(pairs):
        if positions is MISSING or vectors is MISSING:
            short = "frames" if positions is MISSING else "boxes"
            raise InputError(f"the {short} end after {number}; give one box for each frame")
        yield positions, vectors


def _iterator(values: Iterable[ArrayLike], name: str) -> Iterator[ArrayLike]:
    refuse_foreign_unit(values, name, "nm")  # its items may be bare, as those of a NetCDF variable are
    try:
        return iter(values)
    except TypeError as error:
        raise InputError(f"{name} is {values!r}; give an iterable with an item for each frame") from error
