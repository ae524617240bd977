"""What restraints and umbrellas add to a step.

    python benchmarks/terms.py PDB

The file is of a protein in water, such as DHFR. The variants take turns, and each one's best round counts.
"""

import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

import nbocl
from nbocl.bench.systems import relaxed
from nbocl.model.graphs import components

ROUNDS, SECONDS = 7, 0.3


def variants(system: nbocl.System) -> dict[str, nbocl.System]:
    labels = components(len(system.masses), np.vstack([system._bonded.bonds.atoms, system.constraints.pairs]))
    protein = np.flatnonzero(labels == np.bincount(labels).argmax())
    heavy = protein[system.masses[protein] > 4]

    def pulled(*groups: np.ndarray) -> nbocl.System:
        return system.with_terms(nbocl.Term("umbrella", "5*(r - r0)^2", [groups], parameters={"r0": 1}))

    return {
        "no term": system,
        f"{len(heavy)} heavy atoms restrained": system.with_restraints(heavy),
        "umbrella, 30 and 90 atoms": pulled(protein[:30], protein[-90:]),
        f"umbrella, 30 and {len(protein) - 30} atoms": pulled(protein[:30], protein[30:]),
    }


def seconds_a_step(simulation: nbocl.Simulation, steps: int) -> float:
    start = time.perf_counter()
    simulation.step(steps)
    return (time.perf_counter() - start) / steps


def main() -> None:
    protein = nbocl.load(sys.argv[1], forcefield=["amber99sb.xml", "tip3p.xml"])
    protein = replace(protein, settings=nbocl.Settings(cutoff=0.9))
    with ExitStack() as stack:
        runs = {
            name: stack.enter_context(nbocl.Simulation(system, temperature=300, seed=1))
            for name, system in variants(relaxed(protein, None)).items()
        }
        for simulation in runs.values():
            simulation.step(100)
        steps = max(int(SECONDS / seconds_a_step(runs["no term"], 100)), 20)
        best = np.min(
            [[seconds_a_step(each, steps) for each in runs.values()] for _ in range(ROUNDS)], axis=0
        )
        print(runs["no term"].device)
        for name, seconds in zip(runs, best, strict=True):
            print(f"{name:36}{1e6 * seconds:9.1f} µs a step {100 * (seconds / best[0] - 1):+6.1f}%")


if __name__ == "__main__":
    main()
