"""What a checkpoint of :class:`Replicas` holds beyond a run's: the states, the exchanges and the ranks."""

from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..model import InputError
from ..parallel.ranks import Alone
from .exchange import ExchangeRecord
from .state import State
from .storage import Arrays, Header

VERSION = 1  # of the header's section ``replicas``, and of the arrays that go with it
COMMON_ARRAYS = ("step", "time", "masses", "charges", "schedule")  # the others have a row for each replica


class StoredReplicas(NamedTuple):
    """All replicas of a checkpoint. With the same ranks, the state has this rank's schedule of searches."""

    state: State
    record: ExchangeRecord
    failures: dict[int, str]
    has_same_ranks: bool


def joined(
    parts: list[Arrays], states: list[dict[str, float]], record: ExchangeRecord, failures: dict[int, str]
) -> tuple[Header, Arrays]:
    """Return the header's section, and one set of arrays from a part for each rank."""
    if len(steps := {int(part["step"]) for part in parts}) > 1:
        raise InputError(
            f"an error has left the ranks at the steps {sorted(steps)}; call step(0) to bring them together"
        )
    arrays = {
        name: first if name in COMMON_ARRAYS else np.concatenate([part[name] for part in parts])
        for name, first in parts[0].items()
    }
    arrays |= {name: np.asarray(value) for name, value in vars(record).items()}
    arrays["schedules"] = np.array([part["schedule"] for part in parts])
    return {"version": VERSION, "states": states, "failures": list(failures.items())}, arrays


def stored_replicas(path: Path, header: Header, arrays: Arrays, count: int, ranks: Alone) -> StoredReplicas:
    """Undo :func:`joined`, for a run of so many replicas."""
    if (section := header.get("replicas")) is None:
        raise InputError(
            f"{path} is a checkpoint of a single simulation; to start replicas from its state, give it to "
            "nbocl.load as the coordinates"
        )
    if section["version"] > VERSION:
        raise InputError(
            f"the replicas in {path} have format version {section['version']}, and this nbocl reads up to "
            f"{VERSION}; upgrade nbocl"
        )
    if (stored := len(section["states"])) != count:
        raise InputError(
            f"{path} holds {stored} replicas, not {count}; give the states that it was made with"
        )
    has_same_ranks = len(arrays["schedules"]) == ranks.size
    state = State.from_arrays(arrays | {"schedule": arrays["schedules"][ranks.rank * has_same_ranks]})
    record = ExchangeRecord(*(arrays[field.name] for field in fields(ExchangeRecord)))
    return StoredReplicas(state, record, dict(section["failures"]), has_same_ranks)
