"""nbocl summary."""

import math
from pathlib import Path
from typing import Annotated

import typer

from ..io.tables import read_table
from ..workflows.messages import counted
from ..workflows.summary import Average, averages, rows_between
from .values import picoseconds


def summary(
    table: Annotated[
        Path, typer.Argument(help="A .csv file of run, rerun or free-energy.", show_default=False)
    ],
    begin: Annotated[
        str | None,
        typer.Option(help="Leave out the rows before this time: ps, or as in 2ns.", metavar="TIME"),
    ] = None,
    end: Annotated[str | None, typer.Option(help="Leave out those after this time.", metavar="TIME")] = None,
) -> None:
    """Print each column's mean, its standard error, the spread and the drift.

    The error allows for correlation between rows. The drift is a straight line's rise over all of them.

    Example: nbocl summary run.csv --begin 1ns
    """
    first, last = picoseconds(begin, "--begin"), picoseconds(end, "--end")
    series = rows_between(read_table(table), first, last)
    start, stop = series.times[[0, -1]]
    span = f", from {start:g} to {stop:g} ps" if math.isfinite(start + stop) else ""
    print(f"{counted(len(series.times), 'row')}{' each' * (len(series.subjects) > 1)}{span}")
    found = list(averages(series))
    names = [f"{each.subject}  {each.column}".strip() for each in found]
    width = max(map(len, names))
    print(f"{'':{width}}{'mean':>16}{'error':>12}{'spread':>12}{'drift':>12}")
    print("\n".join(f"{name:{width}}{_figures(each)}" for name, each in zip(names, found, strict=True)))


def _figures(average: Average) -> str:
    others = (
        "-" if math.isnan(each) else f"{each:.3g}" for each in (average.error, average.spread, average.drift)
    )
    return f"{average.mean:16.9g}" + "".join(f"{text:>12}" for text in others)
