"""Many frames in one call."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .model import Floats, GroupEnergies, InputError, Result
from .model.units import refuse_foreign_unit
from .pending import Pending

MISSING = object()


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
        raise InputError("there are no frames; give at least one")
    results.append(_naming_frame(len(results), in_flight.pop().result))
    if with_forces and forces is None:
        forces = _stack([result.forces for result in results])
    names = vars(results[0]).keys() - {"forces"}
    return Series(forces, **{name: _stack([getattr(result, name) for result in results]) for name in names})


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
