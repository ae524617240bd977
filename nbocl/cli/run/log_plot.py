"""A plot of a run's log."""

from pathlib import Path

import numpy as np

from .protocol import Protocol

LABELS = {
    "potential": "Potential energy (kJ/mol)",
    "total": "Total energy (kJ/mol)",
    "temperature": "Temperature (K)",
    "pressure": "Pressure (bar)",
    "density": "Density (g/mL)",
}


def plot_log(log: Path, path: Path, protocol: Protocol) -> None:
    """Draw a panel against time for each quantity that changes, with its target and its mean."""
    from matplotlib.figure import Figure

    rows = np.genfromtxt(log, delimiter=",", names=True, ndmin=1)
    shown = {
        "total": protocol.nve,
        "pressure": np.isfinite(rows["pressure"]).any(),
        "density": protocol.pressure is not None,
    }
    is_steady = not (protocol.nve or protocol.temperature.changes)
    targets = {
        "temperature": protocol.temperature.first if is_steady else None,
        "pressure": protocol.pressure,
    }
    if protocol.surface_tension:  # then only the pressure along z has that target
        del targets["pressure"]
    names = [name for name in LABELS if shown.get(name, True)]
    figure = Figure(figsize=(8, 0.6 + 2.1 * len(names)), layout="constrained")
    figure.suptitle(f"{log.name}: {protocol}", fontsize="medium", wrap=True)
    for name, axes in zip(names, figure.subplots(len(names), sharex=True), strict=True):
        axes.plot(rows["time"], rows[name], linewidth=1, marker="." if len(rows) < 30 else "")
        note = f"mean of the second half {rows[name][len(rows) // 2 :].mean():.6g}"
        if (target := targets.get(name)) is not None:
            axes.axhline(target, color="0.4", linestyle="--", linewidth=0.8)
            note += f"; target {target:g} (dashed)"
        elif f"set_{name}" in (rows.dtype.names or ()):
            axes.plot(rows["time"], rows[f"set_{name}"], color="0.4", linestyle="--", linewidth=0.8)
            note = "target dashed"
        axes.set_title(note, loc="right", fontsize="small", color="0.3")
        axes.set_ylabel(LABELS[name])
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Time (ps)")
    figure.align_ylabels()
    figure.savefig(path, dpi=130)
