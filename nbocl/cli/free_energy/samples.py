"""The table of samples: a row for each window at each time. docs/free-energy.md has its columns."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...io.outputs import RecordFile, write_row
from ...model import Floats, Indices


class Samples(NamedTuple):
    """Arrays whose first two axes are the time and the window in which a sample was drawn.

    Attributes:
        energies: The reduced energy in that window.
        reduced: Along the last axis, the reduced energy in each window less that one.
        distances: Between an umbrella's groups, in nm.
    """

    times: Floats
    energies: Floats
    reduced: Floats
    distances: Floats | None


def write_header(table: RecordFile, path: dict[str, list[float]], has_distance: bool) -> None:
    windows = len(next(iter(path.values())))
    names = ["time", "window", "replica", *path, *["distance"] * has_distance, "energy"]
    write_row(table, [*names, *(f"u_{window}" for window in range(windows))])


def sample_rows(
    time: float, path: dict[str, list[float]], assignment: Indices, reduced: Floats, distances: Floats | None
) -> bytes:
    """Return one time's rows as one record. The last three arguments have a row for each replica."""
    windows, replicas = np.arange(len(assignment)), np.argsort(assignment)
    own = reduced[replicas, windows]
    columns: list[ArrayLike] = [np.full(len(own), time), windows, replicas, *path.values()]
    columns += [own] if distances is None else [distances[replicas], own]
    line = ",".join(["%.10g"] * len(columns) + ["%.6g"] * len(windows)) + "\n"
    rows = np.column_stack([*columns, reduced[replicas] - own[:, None]])
    return (line * len(rows) % tuple(rows.ravel().tolist())).encode()


def read_samples(table: Path) -> Samples:
    with table.open(encoding="utf-8") as file:
        names = file.readline().strip().split(",")
        first = names.index("u_0")
        rows = np.loadtxt(file, delimiter=",").reshape(-1, len(names) - first, len(names))
    distances = rows[..., names.index("distance")] if "distance" in names else None
    return Samples(rows[..., 0], rows[..., names.index("energy")], rows[..., first:], distances)
