"""The table of samples: a row for each window at each time. docs/free-energy.md has its columns."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...io.outputs import RecordFile, text_of_cell, write_row
from ...model import Floats, Indices

Windows = dict[str, list[float]]
"""The path: each parameter that the windows set, with its value in each."""
DERIVATIVE = "dhdl_"


class Samples(NamedTuple):
    """Arrays whose first two axes are the time and the window in which a sample was drawn.

    Attributes:
        energies: The reduced energy in that window.
        reduced: Along the last axis, the reduced energy in each window less that one.
        distances: Between an umbrella's groups, in nm.
        derivatives: Of the reduced energy by each parameter, if they were sampled.
    """

    times: Floats
    energies: Floats
    reduced: Floats
    distances: Floats | None
    derivatives: dict[str, Floats]


def varying(path: Windows) -> list[str]:
    """Return the names whose values differ between windows."""
    return [name for name, values in path.items() if len(set(values)) > 1]


def is_column(name: str) -> bool:
    """Say whether a parameter of this name could be taken for one of the table's own columns."""
    return bool(re.fullmatch(rf"time|window|replica|distance|energy|u_\d+|{DERIVATIVE}.*", name))


def write_header(table: RecordFile, path: Windows, observed: list[str]) -> None:
    """Begin a table. The ``observed`` columns are an umbrella's distance and the derivatives."""
    windows = len(next(iter(path.values())))
    names = ["time", "window", "replica", *path, *observed, "energy"]
    write_row(table, [*names, *(f"u_{window}" for window in range(windows))])


def sample_rows(time: float, path: Windows, assignment: Indices, reduced: Floats, observed: Floats) -> bytes:
    """Return one time's rows as one record. The last three arguments have a row for each replica."""
    windows, replicas = np.arange(len(assignment)), np.argsort(assignment)
    own = reduced[replicas, windows]
    labels = np.column_stack(
        [np.full(len(own), time), windows, replicas, *path.values(), observed[replicas], own]
    )
    line = ",".join(["%.10g"] * labels.shape[1] + ["%.6g"] * len(windows)) + "\n"
    rows = np.column_stack([labels, reduced[replicas] - own[:, None]])
    return (line * len(rows) % tuple(rows.ravel().tolist())).encode()


def read_samples(table: Path) -> Samples:
    with table.open(encoding="utf-8") as file:
        names = list(map(text_of_cell, next(csv.reader([file.readline()]))))
        first = names.index("u_0")
        rows = np.loadtxt(file, delimiter=",").reshape(-1, len(names) - first, len(names))
    columns = {name: rows[..., place] for place, name in enumerate(names[:first])}
    derivatives = {
        name.removeprefix(DERIVATIVE): columns[name] for name in columns if name.startswith(DERIVATIVE)
    }
    return Samples(
        columns["time"], columns["energy"], rows[..., first:], columns.get("distance"), derivatives
    )
