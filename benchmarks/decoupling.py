"""What decoupling adds to a step of one run and of 20 replicas, and what the energies at all states cost.

    python benchmarks/decoupling.py TOP GRO [STEPS]

The files are of a solute in water. The variants take turns, and each one's best round counts.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import nbocl
from nbocl.opencl.timeline import recording

ROUNDS, STEPS = 5, int(sys.argv[3]) if len(sys.argv) > 3 else 1000
SETTINGS = nbocl.Settings(lj_modifier="potential-switch", switch_distance=0.9)
CONDITIONS: dict[str, Any] = {"temperature": 298.15, "pressure": 1.01325, "seed": 1}
PATH = [{"coulomb_off": x} for x in np.linspace(0, 1, 5)]
PATH += [{"coulomb_off": 1, "lj_off": x} for x in np.linspace(0, 1, 16)[1:]]


def microseconds(work: Callable[..., object], *arguments: int) -> float:
    start = time.perf_counter()
    work(*arguments)
    return 1e6 * (time.perf_counter() - start)


def print_kernels(system: nbocl.System, states: list[dict]) -> None:
    """Print each kernel's median time with the device to itself."""
    with recording(overlap=False) as timeline, nbocl.Replicas(system, states, **CONDITIONS) as replicas:
        replicas.step(STEPS // 10)
        replicas.reduced_energies()
        times = defaultdict(list)
        for span in timeline.take():
            times[span.name].append(span.end - span.start)
    print("  " + ", ".join(f"{name} {np.median(spans):.1f}" for name, spans in times.items()))


def main() -> None:
    plain = replace(nbocl.load(*sys.argv[1:3]), settings=SETTINGS)
    assert plain.topology is not None
    decoupled = plain.with_decoupling(plain.topology.select("not water"))
    runs: dict[str, Any] = {
        "one run, plain": nbocl.Simulation(plain, **CONDITIONS),
        "one run, with decoupling": nbocl.Simulation(decoupled, **CONDITIONS),
        "20 replicas, plain": nbocl.Replicas(plain, [{}] * len(PATH), **CONDITIONS),
        "20 replicas, with decoupling": (windows := nbocl.Replicas(decoupled, PATH, **CONDITIONS)),
    }
    best = np.min([[microseconds(run.step, STEPS) for run in runs.values()] for _ in range(ROUNDS)], axis=0)
    print(windows.device)
    for name, spent in zip(runs, best, strict=True):
        print(f"{name:32}{spent / STEPS:9.1f} µs a step")
    for name, work in {
        "one measure": lambda: windows[0].measure(),
        "all states": windows.reduced_energies,
    }.items():
        rounds = [(windows.step(10), microseconds(work))[1] for _ in range(ROUNDS)]
        print(f"{name:32}{min(rounds):9.1f} µs")
    print("Kernels of 20 replicas in µs, plain and with decoupling:")
    print_kernels(plain, [{}] * len(PATH))
    print_kernels(decoupled, PATH)


if __name__ == "__main__":
    main()
