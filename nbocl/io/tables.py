"""Reading back the CSV tables that the commands write, as series in time."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields, structured_to_unstructured
from numpy.typing import NDArray

from ..model import Floats, Indices, InputError
from .files import open_text
from .outputs import text_of_cell


class Layout(NamedTuple):
    """A kind of table, which is known by its ``labels``: the columns that say what a row is of.

    Attributes:
        order: The column by which the rows follow each other, unless there is one row for each subject.
        subject: The columns that say whose values a row has, where a table has several series.
        text: The columns that are not numbers.
    """

    labels: tuple[str, ...]
    order: str | None
    subject: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


PAIR = "first", "second"
LAYOUTS = (
    Layout(("step", "time"), "step"),  # the log of `run`
    Layout(("frame", "time", *PAIR), "frame", PAIR, PAIR),  # the energies between groups
    Layout(("frame", "time"), "frame", text=("status",)),  # the table of `rerun`
    Layout(PAIR, None, PAIR, (*PAIR, "complete")),  # the means between groups
    Layout(("time", "window", "replica"), "time", ("window",)),  # the samples of `free-energy`
)
OWN_NAMES = {name for layout in LAYOUTS for name in layout.labels + layout.text}
"""These columns are known in any case, since a spreadsheet may have capitalised the header."""


class TimeSeries(NamedTuple):
    """A table's results, in order.

    Attributes:
        subjects: The names of its pairs of groups or of its windows, or else one empty name.
        times: In ps, or NaN.
        progress: The step, the frame or the time of each row.
        values: Rows × subjects × columns.
    """

    subjects: list[str]
    columns: list[str]
    times: Floats
    progress: Floats
    values: Floats


def read_table(path: Path) -> TimeSeries:
    """Return a table's series. Its rows may have been sorted, and it may still be being written."""
    with open_text(path) as file:
        header = file.readline(2**20).replace("\0", "")
        separator = max(",;\t", key=header.count)
        cells = next(csv.reader([header], delimiter=separator, skipinitialspace=True), [])
        names = [name.lower() if name.lower() in OWN_NAMES else name for name in map(str.strip, cells)]
        layout = _layout_of(list(filter(None, names)), path)
        blocks = iter(partial(file.readlines, 2**18), [])
        filled = (
            _filled(each, separator, len(names)) if _has_gaps(each, separator) else each for each in blocks
        )
        rows = _rows(chain.from_iterable(filled), separator, names, layout, path)
    columns = [name for name in names if name and name not in layout.labels + layout.text]
    progress = rows[layout.order] if layout.order else np.zeros(len(rows))
    subjects, subject_of = _subjects(rows, layout)
    by_row = _in_order(progress, subject_of, path)
    values = structured_to_unstructured(repack_fields(rows[columns])).take(by_row, axis=0)
    times = rows["time"][by_row[:, 0]] if "time" in layout.labels else np.full(len(by_row), np.nan)
    return TimeSeries(subjects, list(map(text_of_cell, columns)), times, progress[by_row[:, 0]], values)


def _layout_of(names: list[str], path: Path) -> Layout:
    for layout in LAYOUTS:
        is_match = set(layout.labels) <= set(names)
        if is_match and len(names) == len(set(names)) and set(names) - {*layout.labels, *layout.text}:
            return layout
    raise InputError(
        f"{path} begins {','.join(names)[:60]!r}, which is not the header of one of nbocl's tables; give a "
        ".csv file of run, rerun or free-energy"
    )


def _has_gaps(lines: list[str], separator: str) -> bool:
    """Say whether any cell may be empty or missing. Asking that of each line would double the time."""
    text = np.frombuffer("".join(["\n", *lines]).encode(errors="replace"), np.uint8)
    is_between = (text == ord(separator)) | (text <= ord(" "))
    return not lines[-1].endswith("\n") or bool((is_between[1:] & is_between[:-1]).any())


def _filled(lines: Iterable[str], separator: str, columns: int) -> Iterator[str]:
    """Yield the rows, with NaN in empty cells. A last one that its command has not finished is left out."""
    gap, empty_cell = 2 * separator, re.compile(f"(?<={separator})(?={separator}|$)")
    for line in lines:
        is_whole = line.endswith("\n") or line.count(separator) >= columns - 1
        if is_whole and line.strip(separator + " \n"):
            has_gap = gap in line or line.endswith((separator, separator + "\n"))
            yield empty_cell.sub("nan", line) if has_gap else line


def _rows(lines: Iterable[str], separator: str, names: list[str], layout: Layout, path: Path) -> NDArray:
    # A column without a name, such as pandas's index, is read too, so that a row with a cell too many shows.
    kinds = [np.float64 if name and name not in layout.text else object for name in names]
    record = np.dtype([(name or f" {place}", kinds[place]) for place, name in enumerate(names)])
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy warns of an empty table
            rows = np.loadtxt(lines, record, comments=None, delimiter=separator, quotechar='"', ndmin=1)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise InputError(
            f"{path}, counting from below its header: {cause}; give plain numbers with a decimal point, "
            "or delete that row"
        ) from None
    if not len(rows):
        raise InputError(f"{path} has no rows; try again when its command has written some")
    return rows


def _subjects(rows: NDArray, layout: Layout) -> tuple[list[str], Indices]:
    """Return the subjects' names, and each row's subject."""
    if layout.subject == PAIR:
        numbers: dict[tuple[str, str], int] = {}
        of_rows = [numbers.setdefault(pair, len(numbers)) for pair in rows[list(PAIR)].tolist()]
        return [" ".join(map(text_of_cell, pair)) for pair in numbers], np.array(of_rows)
    if layout.subject:
        windows, window_of = np.unique(rows["window"], return_inverse=True)
        return [f"window {window:g}" for window in windows], window_of
    return [""], np.zeros(len(rows), np.int64)


def _in_order(progress: Floats, subject_of: Indices, path: Path) -> Indices:
    """Return the rows' numbers as times × subjects, without a last time that only some subjects have."""
    subjects, order = subject_of.max() + 1, np.lexsort((subject_of, progress))
    by_row = order[: len(order) - len(order) % subjects].reshape(-1, subjects)
    is_mixed = (subject_of[by_row] != np.arange(subjects)) | (progress[by_row] != progress[by_row[:, :1]])
    is_faulty = is_mixed.any(axis=1) | (np.diff(progress[by_row[:, 0]], prepend=-np.inf) == 0)
    for row in by_row[is_faulty][:1, 0]:
        raise InputError(
            f"{path} repeats or lacks rows that begin with {progress[row]:g}; give one run's table, as it "
            "was written"
        )
    return by_row
