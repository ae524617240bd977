"""A plot of a free-energy result."""

from pathlib import Path
from typing import Any

import numpy as np

from ..messages import counted
from ..plots import drawing
from .report import LEAST_OVERLAP


def plot_result(result: dict[str, Any], path: Path) -> None:
    """Draw the profile, the convergence and the overlap."""
    with drawing(path, 13, 4.2) as figure:
        left, middle, right = figure.subplots(1, 3, width_ratios=(1.2, 1.1, 1))
        if "profile" in result:
            title = "Potential of mean force between {!s:.60} and {!s:.60}".format(*result["umbrella"])
            _draw_profile(left, result["profile"])
        elif "decouple" in result:
            solute = result["decouple"]
            name = solute if isinstance(solute, str) else counted(len(solute), "atom")
            title = "Solvation of {}: {delta_g:.2f} ± {error:.2f} kJ/mol".format(name, **result)
            _draw_path(left, result["windows"])
        else:
            title = "From the first state to the last: {delta_g:.2f} ± {error:.2f} kJ/mol".format(**result)
            _draw_states(left, result["windows"])
        _draw_convergence(middle, result)
        _draw_overlap(right, np.array(result["overlap"]))
        if count := len(result["warnings"]):
            title += f" ({counted(count, 'warning')})"
        figure.suptitle(title)


def _draw_band(axes: Any, x: Any, values: Any, errors: Any, **style: Any) -> None:
    values, errors = np.array(values, float), np.array(errors, float)
    (line,) = axes.plot(x, values, marker=".", **style)
    axes.fill_between(x, values - errors, values + errors, color=line.get_color(), alpha=0.25, linewidth=0)


def _draw_profile(axes: Any, profile: dict[str, Any]) -> None:
    _draw_band(axes, profile["distance"], profile["pmf"], profile["error"])
    axes.set(title="Profile", xlabel="Distance (nm)", ylabel="−kT ln(p(r) / 4πr²) (kJ/mol)")


def _draw_path(axes: Any, windows: dict[str, Any]) -> None:
    progress = np.add(windows["coulomb_off"], windows["lj_off"])
    _draw_band(axes, progress, windows["free_energy"], windows["error"])
    axes.set_xticks([0, 1, 2], ["solvated", "no charges", "in vacuum"])
    axes.set(title="Along the path", xlabel="coulomb_off + lj_off", ylabel="Free energy (kJ/mol)")


def _draw_states(axes: Any, windows: dict[str, Any]) -> None:
    _draw_band(axes, range(len(windows["error"])), windows["free_energy"], windows["error"])
    axes.locator_params(axis="x", integer=True)
    axes.set(title="Along the path", xlabel="Window", ylabel="Free energy (kJ/mol)")


def _draw_convergence(axes: Any, result: dict[str, Any]) -> None:
    convergence, samples = result["convergence"], result["samples"]
    times = np.array(convergence["share"]) * samples["used"] * samples["stride"] * samples["interval"]
    for name, label in (("forward", "from the start"), ("backward", "from the end")):
        _draw_band(axes, times, *np.transpose(convergence[name]), label=label)
    axes.axhline(convergence["forward"][-1][0], color="0.4", linestyle="--", linewidth=0.8)
    quantity = "Solvation free energy" if "decouple" in result else "Last window less the first"
    axes.set(title="Convergence", xlabel="Time used, of each window (ps)", ylabel=f"{quantity} (kJ/mol)")
    axes.set_xlim(left=0)
    axes.legend()


def _draw_overlap(axes: Any, overlap: np.ndarray) -> None:
    axes.figure.colorbar(axes.imshow(overlap, cmap="Blues", vmin=0, origin="lower"), shrink=0.8)
    neighbours = np.diagonal(overlap, 1)
    poor = np.flatnonzero(neighbours < LEAST_OVERLAP)
    axes.plot([*poor, *poor + 1], [*poor + 1, *poor], "x", color="tab:red")
    axes.locator_params(integer=True)
    axes.set(title=f"Overlap (neighbours: at least {neighbours.min():.2f})", xlabel="Window", ylabel="Window")
