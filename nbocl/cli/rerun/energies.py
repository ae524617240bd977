"""From a trajectory's frames to their energies."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine.diagnosis import unusable_position
from ...io.trajectories.reader import Frame, Trajectory
from ...model import ClashError, GroupEnergies, Groups, InputError, OutOfRangeError, System
from ...nonbonded import Nonbonded
from ..options import SystemOptions

VIRIAL_COLUMNS = tuple(f"virial_{row}{column}" for row in "xyz" for column in "xyz")


@dataclass(frozen=True)
class Score:
    """A frame's row of the table, and its forces if they are wanted. With a ``problem`` they are NaN."""

    row: list[Any]
    forces: NDArray | None
    problem: str | None = None
    groups: GroupEnergies | None = None


def frames_to_score(
    system: System, source: Trajectory | None, options: SystemOptions, origin: object
) -> Generator[Frame, None, None]:
    """Yield each frame with the box in which to score it, and with its virtual sites placed."""
    if source is None and system.positions is None:
        raise InputError(
            f"there are no coordinates in {origin}; give a coordinate file, or -t and a trajectory"
        )
    for frame in source or [Frame(0, math.nan, np.asarray(system.positions), system.box)]:
        where = f"frame {frame.number} of {origin}" if frame.number else origin
        frame = frame._replace(box=options.box_for(system, frame.box, where))
        if len(system._sites.indices) and np.isfinite(frame.positions).all():
            frame = frame._replace(positions=frame.positions.astype(np.float64))
            system._sites.place(frame.positions, frame.box)
        yield frame


def evaluate_frame(
    nonbonded: Nonbonded,
    system: System,
    frame: Frame,
    terms: tuple[str, ...],
    virial: bool,
    keep_forces: bool,
    groups: Groups | None,
) -> Score:
    """Compute one frame. A clash or a NaN is reported in its row, and does not stop the run."""

    def failure(status: str, problem: str) -> Score:
        numbers = [math.nan] * (len(terms) + 1 + len(VIRIAL_COLUMNS) * virial)
        forces = np.full(frame.positions.shape, np.nan, np.float32) if keep_forces else None
        return Score([frame.number, frame.time, *numbers, status], forces, problem)

    if not np.isfinite(frame.positions).all():
        atom = np.argwhere(~np.isfinite(frame.positions))[0, 0]
        return failure("not-finite", f"atom {atom} is at {frame.positions[atom].tolist()}")
    if (too_far := unusable_position(np.arange(len(frame.positions)), frame.positions)) is not None:
        return failure("out-of-range", str(too_far))
    try:
        result = nonbonded.compute(frame.positions, frame.box, virial=virial, groups=groups)
    except OutOfRangeError as error:
        return failure("clash" if isinstance(error, ClashError) else "out-of-range", str(error))
    except InputError as error:
        raise InputError(f"frame {frame.number}: {error}") from error
    assert result.terms is not None and result.energy is not None
    forces = result.forces
    if (keep_forces or virial) and len(system._sites.indices):
        forces = system.pass_site_forces(forces, frame.positions, frame.box, result.virial)
    elements = [] if result.virial is None else result.virial.ravel().tolist()
    numbers = [*(float(result.terms[name]) for name in terms), float(result.energy), *elements]
    kept = forces.astype(np.float32) if keep_forces else None
    return Score([frame.number, frame.time, *numbers, "ok"], kept, groups=result.groups)
