"""What the barostats, v-rescale, frequent measurements and a temperature ramp add to a step.

    python benchmarks/coupling_costs.py PDB [STEPS]

The file is of a protein in water, such as DHFR. The variants take turns, in ten rounds of STEPS steps, by
default 5000. The mean includes planning a changed box again. Two simulations of one kind can differ by more
than a coupling costs, so each variant has several, and their figures are averaged.
"""

import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

import nbocl
from nbocl.bench.systems import relaxed

ROUNDS, COPIES = 10, 4


def plain(simulation: nbocl.Simulation, steps: int) -> None:
    simulation.step(steps)


def measured(simulation: nbocl.Simulation, steps: int) -> None:
    for _ in range(steps // 10):
        simulation.step(10)
        simulation.measure()


def ramped(simulation: nbocl.Simulation, steps: int) -> None:
    for _ in range(steps // 100):
        simulation.temperature += 0.001
        simulation.step(100)


VARIANTS = {
    "constant volume": ({}, plain),
    "isotropic": ({"pressure": 1}, plain),
    "semi-isotropic": ({"pressure": 1, "barostat": "semi-isotropic"}, plain),
    "v-rescale": ({"thermostat": "v-rescale"}, plain),
    "measured every 10 steps": ({}, measured),
    "temperature set every 100": ({}, ramped),
}


def seconds_a_step(simulation: nbocl.Simulation, advance, steps: int) -> float:
    start = time.perf_counter()
    advance(simulation, steps)
    return (time.perf_counter() - start) / steps


def main() -> None:
    protein = nbocl.load(sys.argv[1], forcefield=["amber99sb.xml", "tip3p.xml"])
    protein = relaxed(replace(protein, settings=nbocl.Settings(cutoff=0.9)), None)
    steps = 100 * max(1, int(sys.argv[2]) // 100) if len(sys.argv) > 2 else 5000
    with ExitStack() as stack:
        runs = [
            (stack.enter_context(nbocl.Simulation(protein, temperature=300, seed=seed, **options)), advance)
            for seed in range(1, COPIES + 1)
            for options, advance in VARIANTS.values()
        ]
        for simulation, advance in runs:
            advance(simulation, 100)
        rounds = 1e6 * np.array([[seconds_a_step(*run, steps) for run in runs] for _ in range(ROUNDS)])
        print(runs[0][0].device)
    rounds = rounds.reshape(ROUNDS, COPIES, -1)
    of_copies, means = np.median(rounds, axis=0), rounds.mean(axis=(0, 1))
    medians = of_copies.mean(axis=0)
    for name, median, own, mean in zip(VARIANTS, medians, of_copies.T, means, strict=True):
        print(
            f"{name:28}median {median:8.1f} µs a step {100 * (median / medians[0] - 1):+6.1f}%"
            f" ({own.min():.1f} to {own.max():.1f})    mean {mean:8.1f} {100 * (mean / means[0] - 1):+6.1f}%"
        )


if __name__ == "__main__":
    main()
