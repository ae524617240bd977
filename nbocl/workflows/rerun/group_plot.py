"""A picture of the energies between groups: a heat map of the means, and the strongest pairs in time."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from ...model import Floats, Indices
from ..messages import counted
from ..plots import drawing
from .selections import REST, NamedGroups
from .statistics import BlockAverages, RunningMean

MAX_LABELS, MAX_LINES = 180, 8
LINEAR_RANGE = 1.0  # kJ/mol; the colours are logarithmic beyond it


def plot_groups(
    path: Path, named: NamedGroups, averages: RunningMean, history: BlockAverages, note: str
) -> None:
    """Draw the heat map and the time series.

    Args:
        averages: The means of the matrix's upper triangle, with the total energy in the last row.
        history: Block averages of the frame's number, its time, and the total energy's upper triangle.
    """
    side = min(15.0, max(5.5, 0.09 * len(named.names)))  # inches
    with drawing(path, side + 2, side + 4.5) as figure:
        rows = figure.add_gridspec(2, height_ratios=[side + 0.8, 3.7])
        above, below = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
        _heat_map(above, named.names, averages, side)
        _time_series(below.subplots(), named, averages.mean[-1], history)
        below.supxlabel(textwrap.fill(f"{note}.", int(14 * (side + 2))), fontsize="small", color="0.3")


def _heat_map(figure: Any, names: list[str], averages: RunningMean, side: float) -> None:
    from matplotlib import colormaps
    from matplotlib.colors import SymLogNorm

    count, axes = len(names), figure.subplots()
    matrix, (first, second) = np.zeros((count, count)), np.triu_indices(count)
    matrix[first, second] = matrix[second, first] = averages.mean[-1]
    np.fill_diagonal(matrix, np.nan)  # energies within a group would dominate the colour scale
    limit = float(np.abs(np.nan_to_num(matrix)).max(initial=LINEAR_RANGE))
    scale = SymLogNorm(LINEAR_RANGE, linscale=0.5, vmin=-limit, vmax=limit)
    image = axes.imshow(matrix, colormaps["RdBu_r"].with_extremes(bad="0.75"), scale, interpolation="nearest")
    figure.colorbar(image, label="Coulomb + LJ (kJ/mol)", format="{x:g}", shrink=min(1, 5 / side))
    shown = range(count - 1, -1, -math.ceil(count / MAX_LABELS))
    labels, size = [names[group] for group in shown], min(10.0, 60 * side / len(shown))
    axes.set_xticks(shown, labels, rotation=90, fontsize=size)
    axes.set_yticks(shown, labels, fontsize=size)
    axes.tick_params(length=2)
    frames = counted(averages.count, "frame")
    axes.set_title(f"Mean energy between groups over {frames} (grey: within a group)", fontsize="medium")
    if count <= 12:
        for row, column in np.argwhere(~np.isnan(matrix)):
            value = matrix[row, column]
            colour = "white" if abs(image.norm(value) - 0.5) > 0.3 else "black"
            text = f"{value:z.{int(abs(value) < 100)}f}"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")


def _time_series(axes: Any, named: NamedGroups, means: Floats, history: BlockAverages) -> None:
    first, second = named.pairs
    pairs = _strongest(named, means)
    frames, times = history.means([0, 1]).T
    timed = np.isfinite(times).all() and (np.diff(times) > 0).all()
    marker = "." if len(frames) < 30 else ""
    lines = axes.plot(times if timed else frames, history.means(2 + pairs), linewidth=1, marker=marker)
    labels = [f"{named.names[first[pair]]} – {named.names[second[pair]]}" for pair in pairs]
    axes.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    averaged = f", as means of {history.length} frames" * (history.length > 1)
    axes.set_title(f"The strongest pairs{averaged}", fontsize="medium")
    axes.set(xlabel="Time (ps)" if timed else "Frame", ylabel="Coulomb + LJ (kJ/mol)")
    if not timed:
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _strongest(named: NamedGroups, means: Floats) -> Indices:
    """Return the strongest pairs, as indices into the upper triangle, of the first kind that has any.

    Pairs with the solvent or between bonded residues come last, since they would dwarf all the others.
    """
    first, second = named.pairs
    apart = first != second
    without_rest = apart & (np.array(named.names)[second] != REST)
    with_chosen = apart & (np.isin(first, named.chosen) | np.isin(second, named.chosen))
    kinds = (with_chosen & without_rest, with_chosen, without_rest & (second > first + 1), apart, ~apart)
    places = np.flatnonzero(next(kind for kind in kinds if kind.any()))
    return places[np.argsort(-np.abs(means[places]), kind="stable")[:MAX_LINES]]
