"""A picture of one group's energies with the others: sorted bars of Coulomb and Lennard-Jones."""

import textwrap
from pathlib import Path

import numpy as np

from ..messages import counted
from ..plots import drawing
from .selections import REST, NamedGroups
from .statistics import RunningMean

MAX_BARS = 30
BARS = (("Coulomb", "#2b6cb0", -0.2), ("Lennard-Jones", "#e08a1e", 0.2))  # with colours, and offsets in a row


def plot_against(path: Path, named: NamedGroups, averages: RunningMean, note: str) -> None:
    """Draw the groups that interact most, from the most attractive to the most repulsive.

    Args:
        averages: Of the rows Coulomb, LJ and total, with a column for each group.
    """
    assert named.against is not None
    names, means, spreads = named.names, averages.mean, averages.standard_deviation
    others = [group for group in range(len(names)) if group != named.against]
    # The solvent would dwarf every residue, so it goes into the caption.
    candidates = [group for group in others if names[group] != REST] or others or [named.against]
    strongest = sorted(candidates, key=lambda group: -np.abs(means[:, group]).max())[:MAX_BARS]
    shown = sorted(strongest, key=lambda group: means[2, group])
    rows = np.arange(len(shown))

    remarks = ["Whiskers are standard deviations over the frames"]
    if weaker := [group for group in candidates if group not in shown]:
        remarks.append(f"Not drawn: {len(weaker)} weaker groups, {means[2, weaker].sum():z.1f} kJ/mol in all")
    for rest in set(others) - set(candidates):
        remarks.append(f"With the rest of the system: {means[2, rest]:z.1f} ± {spreads[2, rest]:.1f} kJ/mol")
    caption = textwrap.fill(". ".join([*remarks, note[0].upper() + note[1:]]) + ".", 105)

    with drawing(path, 7.5, 2.4 + 0.28 * len(shown)) as figure:
        axes = figure.subplots()
        whiskers = {"elinewidth": 0.8, "ecolor": "0.25"}
        for part, (label, colour, offset) in enumerate(BARS):
            values, spread = means[part, shown], spreads[part, shown]
            axes.barh(rows + offset, values, 0.4, xerr=spread, color=colour, label=label, error_kw=whiskers)
        axes.plot(means[2, shown], rows, "D", color="black", markersize=3.5, label="Total")
        axes.axvline(0, color="0.25", linewidth=0.8)
        axes.set_yticks(rows, [names[group] for group in shown])
        axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel="Energy (kJ/mol)", axisbelow=True)
        axes.grid(axis="x", color="0.9")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small")
        frames = counted(averages.count, "frame")
        figure.suptitle(f"Mean energy with {names[named.against]} over {frames}", fontsize="medium")
        figure.supxlabel(caption, fontsize="small", color="0.3")
