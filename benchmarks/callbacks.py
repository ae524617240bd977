"""What a callback on 30 atoms adds to a step, beyond its own time.

    python benchmarks/callbacks.py PDB

The file is of a protein in water, such as DHFR. The variants take turns, and each one's best round counts.
A callback that keeps the host busy shows how much of its time the device's other work hides.
"""

import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from terms import ROUNDS, SECONDS, seconds_a_step

import nbocl
from nbocl.bench.systems import relaxed

ATOMS = 30
BUSY_TIMES = (0, 100e-6, 1000e-6)  # seconds in a call


def busy_for(seconds: float):
    forces = np.full((ATOMS, 3), 1e-3)

    def callback(positions: np.ndarray, box: np.ndarray) -> tuple[float, np.ndarray]:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass
        return 0.0, forces

    return callback


def main() -> None:
    protein = nbocl.load(sys.argv[1], forcefield=["amber99sb.xml", "tip3p.xml"])
    system = relaxed(replace(protein, settings=nbocl.Settings(cutoff=0.9)), None)
    variants = [[], *([(busy_for(seconds), range(ATOMS))] for seconds in BUSY_TIMES)]
    with ExitStack() as stack:
        runs = [
            stack.enter_context(nbocl.Simulation(system, temperature=300, seed=1, callbacks=callbacks))
            for callbacks in variants
        ]
        for simulation in runs:
            simulation.step(100)
        counts = [max(int(SECONDS / seconds_a_step(each, 100)), 20) for each in runs]
        rounds = [list(map(seconds_a_step, runs, counts)) for _ in range(ROUNDS)]
        plain, *others = np.min(rounds, axis=0)
        print(f"{runs[0].device}\n{'no callback':24}{1e6 * plain:9.1f} µs a step")
    for own, seconds in zip(BUSY_TIMES, others, strict=True):
        name, beyond = f"a callback of {1e6 * own:.0f} µs", seconds - plain - own
        print(f"{name:24}{1e6 * seconds:9.1f} µs a step {1e6 * beyond:+8.1f} µs beyond its own time")


if __name__ == "__main__":
    main()
