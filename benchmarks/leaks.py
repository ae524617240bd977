"""Check that memory stays flat over many calls and many calculators. Exits with status 1 if it does not.

Host memory is the resident size from /proc, so this needs Linux. A GPU's is read with nvidia-smi if that is
there; it counts other programs too, so keep the GPU free of them.
"""

import argparse
import gc
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import nbocl
from nbocl.validation.fluid import fluid_particles, fluid_positions

BOX = np.diag([1.8, 1.8, 1.8])
SETTINGS = nbocl.Settings(cutoff=0.8, pme_grid=(16, 16, 16))
ROUNDS = 10
ALLOWED_GROWTH = 8.0  # MiB after the first rounds, in which allocators fill their pools
WARM_ROUNDS = 2


def memory_in_use() -> dict[str, float]:
    """Return the MiB in use on the host and, if they can be read, on the device."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    used = {"host": pages * os.sysconf("SC_PAGE_SIZE") / 2**20}
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        used["device"] = sum(map(float, subprocess.check_output(query, text=True).split()))
    return used


def stays_flat(name: str, count: int, work: Callable[[int], object]) -> bool:
    """Do the work so many times, and print the memory in use after each tenth."""
    samples = []
    for numbers in np.array_split(np.arange(count), ROUNDS):
        for number in numbers.tolist():
            work(number)
        samples.append(memory_in_use())
    flat = True
    for place in samples[0]:
        used = [sample[place] for sample in samples]
        growth = used[-1] - max(used[:WARM_ROUNDS])
        flat &= growth <= ALLOWED_GROWTH
        print(f"{count:,} {name}, {place} MiB: {' '.join(f'{size:.1f}' for size in used)} ({growth:+.1f})")
    return flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--calculators", type=int, default=1_000)
    parser.add_argument("--device")
    options = parser.parse_args()
    frames = [fluid_positions(BOX, seed) for seed in range(2)]
    particles = fluid_particles(len(frames[0]) // 4, "lorentz-berthelot")

    def call(number: int) -> None:
        """Change the outputs at every call, the box at every 20th and the list at every 50th."""
        scale = 1 + 0.001 * (number // 20 % 3)
        positions = scale * frames[number // 50 % 2]
        nonbonded.compute(positions, scale * BOX, energy=number % 2 == 0, virial=number % 10 == 0)

    def calculator(number: int) -> None:
        """Close some, and leave the others to the garbage collector."""
        made = nbocl.Nonbonded(particles, SETTINGS, options.device, domains=1 + number % 2)
        made.compute(frames[0], BOX)
        if number % 3:
            made.close()

    with nbocl.Nonbonded(particles, SETTINGS, options.device) as nonbonded:
        print(f"{len(particles)} atoms on {nonbonded.device}")
        flat = stays_flat("calls", options.calls, call)
    flat &= stays_flat("calculators", options.calculators, calculator)
    sys.exit(0 if flat else f"memory grew by more than {ALLOWED_GROWTH} MiB")


if __name__ == "__main__":
    main()
