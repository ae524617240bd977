"""The mean of each series in a table, with its error and its drift."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..io.tables import TimeSeries
from ..model import Floats, InputError
from .correlation import Correlation

FEWEST_ROWS = 4  # for an error
MOST_BLOCKS = 4096
"""A longer series is first averaged in blocks, since its error follows from its slowest waves alone."""
SERIES_AT_A_TIME = 1024


class Average(NamedTuple):
    """What is known of one series, in its own unit. What too few rows cannot tell is NaN.

    Attributes:
        error: One standard error of the mean, which allows for correlation.
        spread: The standard deviation.
        drift: How much a fitted straight line rises from the first row to the last.
    """

    subject: str
    column: str
    mean: float
    error: float
    spread: float
    drift: float


def rows_between(table: TimeSeries, begin: float | None, end: float | None) -> TimeSeries:
    """Return the rows from one time to another, in ps, less those of frames that could not be scored."""
    is_kept = ~np.isnan(table.values).all(axis=(1, 2))
    if not is_kept.any():
        raise InputError("no row of the table has a number; see its column status")
    if begin is not None or end is not None:
        if np.isnan(table.times).any():
            raise InputError("the table has no times, so none can be chosen; leave out --begin and --end")
        is_kept &= (table.times >= (-math.inf if begin is None else begin)) & (
            table.times <= (math.inf if end is None else end)
        )
        if not is_kept.any():
            raise InputError(
                f"the table's rows go from {table.times.min():g} to {table.times.max():g} ps; give --begin "
                "and --end around some of them"
            )
    kept = slice(None) if is_kept.all() else is_kept
    return table._replace(times=table.times[kept], progress=table.progress[kept], values=table.values[kept])


def averages(table: TimeSeries) -> Iterator[Average]:
    """Yield those of each subject's columns, except of one that is all NaN, as a pressure without a box."""
    series = table.values.reshape(len(table.values), -1)
    for start in range(0, series.shape[1], SERIES_AT_A_TIME):
        some = series[:, start : start + SERIES_AT_A_TIME]
        with np.errstate(invalid="ignore", over="ignore"):  # an energy in a distant window may be infinite
            figures = _figures(some, table.progress).T.tolist()
        for number in np.flatnonzero(~np.isnan(some).all(axis=0)).tolist():
            subject, column = divmod(start + number, len(table.columns))
            yield Average(table.subjects[subject], table.columns[column], *figures[number])


def _figures(series: Floats, progress: Floats) -> Floats:
    """Return the means, errors, spreads and drifts of the columns."""
    rows, means = len(series), series.mean(axis=0)
    errors, spreads, drifts = np.full((3, len(means)), np.nan)
    deviations, along = series - means, progress - progress.mean()
    deviations[:, (series == series[0]).all(axis=0)] = 0  # a constant's mean may be rounded
    if rows > 1:
        spreads = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / (rows - 1))
        drifts = along @ deviations / (along @ along) * (along[-1] - along[0])
    if rows >= FEWEST_ROWS:
        length = math.ceil(rows / MOST_BLOCKS)
        blocks = deviations[: rows - rows % length].reshape(-1, length, len(means)).mean(axis=1)
        errors = np.sqrt(Correlation().variance_of_sums(blocks)) / len(blocks)
    return np.array([means, errors, spreads, drifts])
