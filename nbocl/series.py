"""Many frames in one call."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .model.arrays import Floats
from .model.errors import InputError
from .model.groups import GroupEnergies
from .model.result import Result
from .pending import Pending

MISSING = object()


@dataclass(frozen=True, eq=False)
class Series:
    """The fields of :class:`Result`, each with a first axis for the frames; ``None`` where not asked for.

    In ``groups``, that holds for ``coulomb`` and ``lj``.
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


def in_turns(
    submits: Sequence[Callable[..., Pending]],
    frames: Iterable[ArrayLike],
    box: ArrayLike | None,
    boxes: Iterable[ArrayLike] | None,
) -> Iterator[Result]:
    """Yield each frame's result, with one frame under way on each calculator. An error names its frame."""
    if box is not None and boxes is not None:
        raise InputError("both box and boxes are given; give one box for all frames, or one for each")
    pairs = (
        zip(frames, itertools.repeat(box))
        if boxes is None
        else itertools.zip_longest(frames, boxes, fillvalue=MISSING)
    )
    under_way: deque[tuple[int, Pending]] = deque()
    for number, (positions, vectors) in enumerate(pairs):
        if positions is MISSING or vectors is MISSING:
            raise InputError(
                f"there are only {number} {'frames' if positions is MISSING else 'boxes'}; give a box for each frame"
            )
        under_way.append((number, _of_frame(number, submits[number % len(submits)], positions, vectors)))
        if len(under_way) == len(submits):
            oldest, pending = under_way.popleft()
            yield _of_frame(oldest, pending.result)
    for number, pending in under_way:
        yield _of_frame(number, pending.result)


def stacked(results: Iterable[Result], with_forces: bool) -> Series:
    """Return the results as arrays."""
    rows = [vars(result) | ({} if with_forces else {"forces": None}) for result in results]
    if not rows:
        raise InputError("there are no frames; give at least one")
    return Series(**{name: _stack([row[name] for row in rows]) for name in rows[0]})


def _stack(values: list) -> Any:
    first = values[0]
    if isinstance(first, dict):
        return {name: np.array([terms[name] for terms in values]) for name in first}
    if isinstance(first, GroupEnergies):
        return replace(
            first, coulomb=_stack([each.coulomb for each in values]), lj=_stack([each.lj for each in values])
        )
    return None if first is None else np.array(values)


def _of_frame(number: int, action: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return action(*arguments)
    except InputError as error:
        raise type(error)(f"frame {number}: {error}") from error
