"""Many frames in one call."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..engine.batch.evaluator import Stacked
from ..model import Floats, GroupEnergies, InputError, Result
from ..model.arrays import as_numbers, as_positions
from ..model.units import refuse_foreign_unit
from ..opencl import DeviceArray
from .frame_queue import FEWEST_FRAMES, Block, FrameQueue
from .pending import Pending

MISSING = object()
NO_FRAMES = "there are no frames; give at least one"


@dataclass(frozen=True, eq=False)
class Series:
    """The fields of :class:`Result`, each with a first axis for the frames; ``None`` where not asked for.

    In ``groups``, only ``coulomb`` and ``lj`` have that axis.
    """

    forces: Floats | None
    energy: Floats | None
    terms: dict[str, Floats] | None
    virial: Floats | None
    shift_forces: Floats | None
    shift_vectors: Floats | None
    atom_energies: Floats | None
    potentials: Floats | None
    groups: GroupEnergies | None


def series_of(
    submit: Callable[[int, ArrayLike, ArrayLike | None, NDArray | None], Pending],
    atoms: int,
    frames: Iterable[ArrayLike],
    box: ArrayLike | None,
    boxes: Iterable[ArrayLike] | None,
    with_forces: bool,
) -> Series:
    """Return the frames' results, with two frames under way at a time. An error names its frame.

    ``submit`` takes the frame's number, its positions, its box and an array for its forces.
    """
    pairs = _with_boxes(frames, box, boxes)
    # If the number of frames is known, each frame's forces are written directly into the result.
    forces = np.empty((len(frames), atoms, 3)) if with_forces and isinstance(frames, Sized) else None
    scratch = None if with_forces else np.empty((atoms, 3), np.float32)
    results: list[Result] = []
    in_flight: deque[Pending] = deque()
    for number, (positions, vectors) in enumerate(pairs):
        out = scratch if forces is None else forces[number]
        in_flight.append(_naming_frame(number, submit, number, positions, vectors, out))
        if len(in_flight) == 2:
            results.append(_naming_frame(len(results), in_flight.popleft().result))
    if not in_flight:
        raise InputError(NO_FRAMES)
    results.append(_naming_frame(len(results), in_flight.pop().result))
    if with_forces and forces is None:
        forces = _stack([result.forces for result in results])
    names = vars(results[0]).keys() - {"forces"}
    return Series(forces, **{name: _stack([getattr(result, name) for result in results]) for name in names})


def is_short(frames: object) -> bool:
    """Say whether the frames are known to be too few for a batch."""
    is_scalar = getattr(frames, "ndim", 1) == 0  # it has __len__, but no length
    return is_scalar or (isinstance(frames, Sized) and len(frames) < FEWEST_FRAMES)


def series_in_batches(
    queue: FrameQueue,
    atoms: int,
    frames: Iterable[ArrayLike],
    box: ArrayLike | None,
    boxes: Iterable[ArrayLike] | None,
    with_forces: bool,
) -> Series:
    """Return the frames' results through a queue, which gives a ``Result`` for a frame that goes alone."""
    forces = np.empty((len(frames), atoms, 3)) if with_forces and isinstance(frames, Sized) else None
    parts: list[Stacked] = []
    done = 0
    for outcome in queue.outcomes(_blocks(atoms, queue.size, frames, box, boxes)):
        if isinstance(outcome, InputError):
            raise type(outcome)(f"frame {done}: {outcome}") from outcome
        part = Stacked.of(outcome, with_forces) if isinstance(outcome, Result) else outcome
        if forces is not None:
            forces[done : done + part.frames], part = part.forces, part._replace(forces=None)
        parts.append(part)
        done += part.frames
    if not parts:
        raise InputError(NO_FRAMES)
    fields = {name: _join([getattr(part, name) for part in parts]) for name in Stacked._fields[1:]}
    if forces is not None:
        fields["forces"] = forces
    return Series(**fields, atom_energies=None, potentials=None, groups=None)


def _blocks(atoms: int, size: int, frames: Any, box: Any, boxes: Any) -> Iterator[Block]:
    """Yield the frames, checked: those of an array a batch at a time, and others as copies, one by one."""
    if _is_plain(frames) and frames.shape[1:] == (atoms, 3):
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
        yield _copied(positions, atoms, vectors)


def _is_plain(array: Any) -> bool:
    return type(array) in (np.ndarray, np.memmap) and array.dtype in (np.float32, np.float64)


def _copied(positions: Any, atoms: int, box: Any) -> Block:
    """Return a frame in arrays of its own, since an iterable may fill the same ones again."""
    if not isinstance(positions, DeviceArray):
        with suppress(InputError):  # evaluating it will say so, in its turn
            vectors = None if box is None else as_numbers(box, "box", "nm").copy()
            return Block([as_positions(positions, atoms).copy()], [vectors])
    return Block([positions], [box], is_checked=False)


def _join(values: list) -> Any:
    if isinstance(values[0], dict):
        return {name: _join([terms[name] for terms in values]) for name in values[0]}
    return None if values[0] is None else np.concatenate(values, dtype=np.float64)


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
        raise InputError(
            f"{name} is {values!r}; give an array or an iterable, with an item a frame"
        ) from error


def _stack(values: list) -> Any:
    first = values[0]
    if isinstance(first, dict):
        return {name: np.array([terms[name] for terms in values]) for name in first}
    if isinstance(first, GroupEnergies):
        coulomb, lj = _stack([each.coulomb for each in values]), _stack([each.lj for each in values])
        return replace(first, coulomb=coulomb, lj=lj)
    return None if first is None else np.array(values)


def _naming_frame(number: int, action: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return action(*arguments)
    except InputError as error:
        raise type(error)(f"frame {number}: {error}") from error
