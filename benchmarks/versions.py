"""Time this checkout against other copies of nbocl, in turns, to see whether a change costs speed.

    git worktree add ../before COMMIT
    python benchmarks/versions.py 5dfr_solv-cube_equil.pdb ../before ../before . --device gpu

Each system has a process, which holds all copies: calls differ by up to a tenth between two processes of
the same code. The systems are set up side by side, and then timed one at a time. A ratio is the median over
the turns of a copy's time divided by the first copy's, so below 1 is faster. A copy that is given twice
shows the noise.
"""

import argparse
import dataclasses
import multiprocessing
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np

SYSTEMS = ("dhfr", "dhfr-8", "dhfr-table-switch", "water")
PME_KERNELS = ("whole", "spread", "forward", "convolve", "inverse", "gather")


def install(copy, package):
    """Lay a copy out as an installed package of another name."""
    shutil.copytree(copy / "nbocl", package, ignore=shutil.ignore_patterns("kernels", "__pycache__"))
    shutil.copytree(copy / "kernels", package / "kernels")
    for module in package.rglob("*.py"):
        text = module.read_text("utf-8").replace('"nbocl.kernels"', f'"{package.name}.kernels"')
        module.write_text(text, "utf-8")


def system_named(name, package, options):
    nbocl, systems = import_module(package), import_module(f"{package}.bench.systems")
    if name == "water":
        return systems.water_box(2200, options.device)
    system = nbocl.load(options.pdb, forcefield=["amber99sb.xml", "tip3p.xml"])
    settings, particles = nbocl.Settings(cutoff=0.9), system.particles
    if name == "dhfr-table-switch":
        settings = nbocl.Settings(cutoff=1.2, lj_modifier="force-switch", switch_distance=1.0)
        kinds, types = np.unique([particles.sigma, particles.epsilon], axis=1, return_inverse=True)
        sixth, depth = (np.add.outer(kinds[0], kinds[0]) / 2) ** 6, 4 * np.sqrt(np.outer(kinds[1], kinds[1]))
        tables = depth * sixth, depth * sixth**2, None
        particles = nbocl.Particles.from_table(
            particles.charges, types, *tables, particles.exclusions, particles.exceptions
        )
    system = dataclasses.replace(system, settings=settings, particles=particles)
    return systems.tiled(system, 2) if name == "dhfr-8" else system


def timer(name, package, options):
    """Set a system up under one copy, and return what times it once. The times are in µs."""
    nbocl, timing = import_module(package), import_module(f"{package}.bench.timing")
    work, seconds = timing.Workload(system_named(name, package, options), options.device), options.seconds
    npt = nbocl.Simulation(work.system, temperature=300, pressure=1, seed=0, device=options.device)
    npt.step(100), work.step(0.3), work.call(0, True), work.call(0), work.call_spans(1, overlap=False)
    print(name, package, work.nonbonded.device, flush=True)

    def single_steps(count):
        for _ in range(count):
            work.simulation.step()

    def turn():
        kernels = timing.Stages.of(work.call_spans(30, overlap=False), 30).times
        return {
            "step": work.step(seconds),
            "step at 1 bar": timing.timed(npt.step, seconds),
            "step(1)": timing.timed(single_steps, seconds),
            "call": work.call(seconds),
            "call with virial": work.call(seconds, True),
            "pair kernel": kernels["pair_forces"],
            "PME kernels": sum(time for kernel, time in kernels.items() if kernel.startswith(PME_KERNELS)),
        }

    return turn


def compare(name, packages, options, all_are_ready, device_is_free):
    """Print a system's table."""
    try:
        timers = [timer(name, package, options) for package in packages]
    finally:  # after a failure, the other systems are still timed
        all_are_ready.wait()
    with device_is_free:
        turns = [[turn() for turn in timers] for _ in range(options.turns)]
        print(f"\n{name + ', µs':20}" + "".join(f"{copy.resolve().name:>20}" for copy in options.copies))
        for figure in turns[0][0]:
            times = np.array([[each[figure] for each in copies] for copies in turns]).T
            cells = (f"{np.median(own):.1f} ({np.median(own / times[0]):.3f})" for own in times)
            print(f"{figure:20}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb")
    parser.add_argument("copies", nargs="+", type=Path)
    parser.add_argument("--device", required=True, choices=("gpu", "cpu"))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each figure in each turn")
    options = parser.parse_args()
    packages, count = [f"nbocl_{number}" for number in range(len(options.copies))], len(options.systems)
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Manager() as manager:
        for copy, package in zip(options.copies, packages, strict=True):
            install(copy, Path(folder, package))
        sys.path.append(folder)
        shared = packages, options, manager.Barrier(count), manager.Lock()
        with ProcessPoolExecutor(count) as processes:
            for table in [processes.submit(compare, name, *shared) for name in options.systems]:
                table.result()


if __name__ == "__main__":
    main()
