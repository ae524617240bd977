"""Time nbocl and the other engines that are installed, alternately, on DHFR tiled M x M x M.

    python benchmarks/compare.py 5dfr_solv-cube_equil.pdb --device gpu --tiles 1 2 3 --json gpu.json
    python benchmarks/compare.py --draw gpu.json cpu.json --picture speed.png

docs/performance.md has the method. Each engine and size runs in a process of its own. All are set up at
once, and then only one works at a time.
"""

import argparse
import dataclasses
import json
import multiprocessing
import os
import shutil
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import nbocl
from nbocl.bench.systems import tiled
from nbocl.bench.timing import Stages, Workload, timed
from nbocl.model.settings import ewald_alpha

DRIFT_SAMPLES = 40
FIGURES = ("step", "step, tolerant", "call", "call with virial", "pair kernel")


class NboclEngine:
    def __init__(self, system, device, portable):
        if portable:
            os.environ["NBOCL_KERNELS"] = "portable"
        self.work, self.choice = Workload(system, device), device
        self.device = self.work.nonbonded.device
        self.work.step(0.5)  # lets the interval between searches settle
        self.work.call(0, with_virial=True)
        self.work.call(0)
        self.tolerant = self.work.new_simulation(drift_tolerance=0.005)

    def times(self, seconds):
        work = self.work
        return {
            "step": work.step(seconds),
            "step, tolerant": timed(self.tolerant.step, seconds / 2),
            "call": work.call(seconds / 2),
            "call with virial": work.call(seconds / 2, with_virial=True),
            "pair kernel": Stages.of(work.call_spans(30, overlap=False), 30).times["pair_forces"],
        }

    def forces(self, positions):
        return self.work.nonbonded.compute(positions, self.work.system.box, energy=False).forces

    def energies(self, steps, samples):
        with nbocl.Simulation(self.work.system, seed=1, device=self.choice) as simulation:
            simulation.draw_velocities(300)
            for _ in range(samples):
                simulation.step(steps)
                measured = simulation.measure()
                yield measured.potential + measured.kinetic


engine = None  # each worker process has one


def start(name, tile, times, options):
    global engine
    system = tiled(tile, times)
    if name == "GROMACS":
        from peer_gromacs import Gromacs

        engine = Gromacs(tile, system, options.gmx, options.device == "gpu")
    elif name.startswith("OpenMM"):
        from peer_openmm import OpenMM

        engine = OpenMM(system, name.split()[1], with_calls=times < 3 and "OpenCL" not in name)
    else:
        engine = NboclEngine(system, options.device, portable="portable" in name)


def time_engine(seconds):
    return engine.times(seconds)


def accuracy(positions, converged, drift_steps):
    """Return the relative RMS force error, and the energy drift in kJ/mol/ps an atom."""
    found = {"device": engine.device, "drift": getattr(engine, "drift", None)}
    if hasattr(engine, "energies"):
        steps = drift_steps // DRIFT_SAMPLES
        energies = list(engine.energies(steps, DRIFT_SAMPLES))
        found["drift"] = np.polyfit(0.002 * steps * np.arange(DRIFT_SAMPLES), energies, 1)[0] / len(positions)
    return found | {
        "force error": np.linalg.norm(engine.forces(positions) - converged) / np.linalg.norm(converged)
    }


def converged_forces(system):
    """Return Ewald forces whose real-space part has died away to 1e-7 at the cutoff."""
    alpha = ewald_alpha(dataclasses.replace(system.settings, tolerance=1e-6))
    settings = dataclasses.replace(system.settings, ewald_alpha=alpha)
    return nbocl.reference.compute(system.particles, settings, system.positions, system.box).forces


def engines_found(options):
    import openmm

    platforms = [openmm.Platform.getPlatform(n).getName() for n in range(openmm.Platform.getNumPlatforms())]
    wanted = ("CUDA", "OpenCL") if options.device == "gpu" else ("CPU",)
    names = ["nbocl", *["nbocl portable"] * (options.device == "gpu"), *["GROMACS"] * bool(options.gmx)]
    return names + [f"OpenMM {platform}" for platform in wanted if platform in platforms]


def measure(options):
    loaded = nbocl.load(options.pdb, forcefield=["amber99sb.xml", "tip3p.xml"])
    tile = tiled(loaded, 1)
    spawn, names = multiprocessing.get_context("spawn"), engines_found(options)
    workers = {(name, times): ProcessPoolExecutor(1, spawn) for times in options.tiles for name in names}
    starting = [worker.submit(start, name, tile, times, options) for (name, times), worker in workers.items()]
    converged = converged_forces(tile)
    for future in starting:
        future.result()
    rows = {
        (name, times): {"engine": name, "atoms": times**3 * len(tile.particles), "turns": []}
        for name, times in workers
    }
    for _ in range(options.turns):
        for key, worker in workers.items():
            rows[key]["turns"].append(worker.submit(time_engine, options.seconds).result())
            print(*key, {name: round(us, 1) for name, us in rows[key]["turns"][-1].items()}, file=sys.stderr)
    drift_steps = options.drift_steps or (40_000 if options.device == "gpu" else 400)
    checks = {
        key: workers[key].submit(accuracy, tile.positions, converged, drift_steps)
        for key in workers
        if key[1] == 1
    }
    for key, check in checks.items():
        rows[key] |= check.result()
        if options.device == "gpu" and any(
            word in rows[key]["device"].lower() for word in ("cpu", "pthread")
        ):
            raise SystemExit(f"{key[0]} ran on {rows[key]['device']}, which is no GPU")
    return list(rows.values())


def median(row, figure):
    values = [turn[figure] for turn in row["turns"] if figure in turn]
    return statistics.median(values) if values else None


def print_table(rows):
    print(f"{'us (x nbocl)':16}{'atoms':>8}" + "".join(f"{figure:>20}" for figure in FIGURES))
    for row in rows:
        ours = next(other for other in rows if other["engine"] == "nbocl" and other["atoms"] == row["atoms"])
        cells = []
        for figure in FIGURES:
            turns = [
                (theirs[figure], own[figure])
                for theirs, own in zip(row["turns"], ours["turns"], strict=True)
                if figure in theirs
            ]
            ratio = turns and statistics.median(theirs / own for theirs, own in turns)
            cells.append(f"{median(row, figure):,.1f} ({ratio:.2f})" if turns else "")
        print(f"{row['engine']:16}{row['atoms']:8}" + "".join(f"{cell:>20}" for cell in cells))
    for row in rows:
        if "device" in row:
            drift = "not given" if row["drift"] is None else f"{row['drift']:.1e} kJ/mol/ps an atom"
            print(
                f"{row['engine']:16}force error {row['force error']:.1e}, drift {drift}, on {row['device']}"
            )


def draw(runs, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    colours = {
        "nbocl": "#c2410c",
        "nbocl portable": "#fb923c",
        "GROMACS": "#1d4ed8",
        "OpenMM OpenCL": "#94a3b8",
    }
    panels = [
        (rows, figure) for rows in runs for figure in ("step", "call") if figure == "step" or rows is runs[0]
    ]
    picture = Figure(figsize=(4 * len(panels), 3.7), layout="constrained")
    for axes, (rows, figure) in zip(picture.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for name in dict.fromkeys(row["engine"] for row in rows):
            points = [
                (row["atoms"], median(row, figure))
                for row in rows
                if row["engine"] == name and median(row, figure)
            ]
            if points:
                axes.loglog(*zip(*points, strict=True), "o-", label=name, color=colours.get(name, "#0f766e"))
        sizes = sorted({row["atoms"] for row in rows})
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set_yticks([], minor=True)
        title = "MD step" if figure == "step" else "Forces for a numpy array"
        axes.set(
            xlabel="atoms",
            ylabel="µs (lower is faster)",
            title=f"{title}\n{rows[0]['device'].split(' (')[0].removeprefix('pthread-')}",
        )
        axes.grid(axis="y", which="both", alpha=0.2)
        axes.legend(frameon=False, fontsize=8)
    picture.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pdb", nargs="?", help="DHFR in water, from OpenMM's examples/benchmarks")
    parser.add_argument("--device", choices=("gpu", "cpu"), default="gpu")
    parser.add_argument("--tiles", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.6, help="the length of each timing")
    parser.add_argument("--drift-steps", type=int)
    parser.add_argument("--gmx", default=shutil.which("gmx"), help="GROMACS, built for this device")
    parser.add_argument("--json", type=Path, help="where to save the figures")
    parser.add_argument("--draw", type=Path, nargs="*", default=[], help="saved figures to show too")
    parser.add_argument("--picture", type=Path, default=Path("speed.png"))
    options = parser.parse_args()
    runs = ([measure(options)] if options.pdb else []) + [
        json.loads(path.read_text()) for path in options.draw
    ]
    if not runs:
        parser.error("give the PDB file, or --draw")
    if options.json:
        options.json.write_text(json.dumps(runs[0], indent=1) + "\n")
    for rows in runs:
        print_table(rows)
    draw(runs, options.picture)


if __name__ == "__main__":
    main()
