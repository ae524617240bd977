"""Hydration free energies by nbocl free-energy, against published ones, and their scatter among seeds.

    python benchmarks/hydration.py table FOLDER...   # a run of the default length for each molecule
    python benchmarks/hydration.py seeds FOLDER      # five shorter runs of one

A FOLDER holds topol.top, whose first residue is the solute, conf.gro, and hydration.json with
published_calculated and published_uncertainty. The conditions are FreeSolv's. Each time is that of the whole
command, in a process of its own.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.stats import chi2

CONDITIONS = "--temperature 298.15 --pressure 1.01325 --lj-modifier potential-switch --switch-distance 0.9"
SEEDS, SHORT_RUN = 5, 50_000


def solvate(folder, output, seed, steps):
    """Return the result of one command, and its seconds."""
    command = [sys.executable, "-m", "nbocl", "free-energy", folder / "topol.top", folder / "conf.gro"]
    command += ["--decouple", "resid 0", *CONDITIONS.split(), "--seed", str(seed), "-o", output, "--force"]
    started = time.perf_counter()
    subprocess.run(command + ["--steps", str(steps)] * bool(steps), check=True, stdout=sys.stderr)
    return json.loads(output.read_text()), time.perf_counter() - started


def table(options):
    print("| Solute | nbocl | Published | Difference, in errors | Seconds |\n|---|---|---|---|---|")
    for folder in options.folders:
        result, seconds = solvate(folder, options.output / f"{folder.name}.json", 1, options.steps)
        published = json.loads((folder / "hydration.json").read_text())
        theirs, their_error = published["published_calculated"], published["published_uncertainty"]
        score = (result["delta_g"] - theirs) / np.hypot(result["error"], their_error)
        print(
            f"| {folder.name} | {result['delta_g']:.2f} ± {result['error']:.2f} | {theirs:.2f} ± "
            f"{their_error:.2f} | {score:+.1f} | {seconds:.0f} |",
            flush=True,
        )


def seeds(options):
    for folder in options.folders:
        results = [
            solvate(folder, options.output / f"{folder.name}-{seed}.json", seed, options.steps or SHORT_RUN)[
                0
            ]
            for seed in range(11, 11 + SEEDS)
        ]
        values, errors = (np.array([result[name] for result in results]) for name in ("delta_g", "error"))
        squares = (((values - np.average(values, weights=errors**-2)) / errors) ** 2).sum()
        print(f"{folder.name}:", ", ".join(f"{x:.2f} ± {e:.2f}" for x, e in zip(values, errors, strict=True)))
        print(
            f"They scatter by {values.std(ddof=1):.2f} kJ/mol, and their errors say {errors.mean():.2f}. "
            f"χ² is {squares:.1f} for {SEEDS - 1} degrees of freedom: p = {chi2.sf(squares, SEEDS - 1):.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["table", "seeds"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, help="of each window")
    parser.add_argument("--output", type=Path, default=Path("hydration"), help="a folder for the runs' files")
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    {"table": table, "seeds": seeds}[options.check](options)


if __name__ == "__main__":
    main()
