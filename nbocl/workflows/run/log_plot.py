"""A plot of a run's log."""

from pathlib import Path

import numpy as np

from ..plots import drawing
from .names import listed
from .protocol import Protocol

LABELS = {
    "potential": "Potential energy (kJ/mol)",
    "total": "Total energy (kJ/mol)",
    "temperature": "Temperature (K)",
    "pressure": "Pressure (bar)",
    "density": "Density (g/mL)",
}


def plot_logs(logs: list[Path], path: Path, protocol: Protocol) -> None:
    """Draw a panel for each quantity that changes, with a line for each log, the target and the mean."""
    tables = [np.genfromtxt(log, delimiter=",", names=True, ndmin=1) for log in logs]
    rows = max(tables, key=len)
    shown = {"total": protocol.nve, "density": protocol.pressure is not None}
    shown["pressure"] = bool(np.isfinite(rows["pressure"]).any())
    # Under a surface tension, only the pressure along z has the target.
    targets = {"pressure": None if protocol.surface_tension else protocol.pressure}
    if not (
        protocol.nve or protocol.temperature.changes or any("temperature" in each for each in protocol.states)
    ):
        targets["temperature"] = protocol.temperature.first
    names = [name for name in LABELS if shown.get(name, True)]
    with drawing(path, 8, 0.6 + 2.1 * len(names)) as figure:
        figure.suptitle(f"{listed([Path(log.name) for log in logs])}: {protocol}", size="medium", wrap=True)
        for name, axes in zip(names, figure.subplots(len(names), sharex=True), strict=True):
            for table in tables:
                axes.plot(table["time"], table[name], linewidth=1, marker="." if len(rows) < 30 else "")
            mean = np.concatenate([table[name][len(rows) // 2 :] for table in tables]).mean()
            note = f"mean of the second half {mean:.6g}"
            if (target := targets.get(name)) is not None:
                axes.axhline(target, color="0.4", linestyle="--", linewidth=0.8)
                note += f"; target {target:g} (dashed)"
            elif f"set_{name}" in (rows.dtype.names or ()):
                axes.plot(rows["time"], rows[f"set_{name}"], color="0.4", linestyle="--", linewidth=0.8)
                note = "target dashed"
            axes.set_title(note, loc="right", fontsize="small", color="0.3")
            axes.set_ylabel(LABELS[name])
        axes.set_xlabel("Time (ps)")
        figure.align_ylabels()
