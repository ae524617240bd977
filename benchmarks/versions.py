"""Time this checkout against other copies of nbocl, in turns, to see whether a change costs speed.

    git worktree add ../before COMMIT
    python benchmarks/versions.py 5dfr_solv-cube_equil.pdb ../before . --device gpu

Each copy runs in a process of its own for each system, and only one works at a time. A ratio is the median
over the turns of a copy's time divided by the first copy's, so below 1 is faster.
"""

import argparse
import dataclasses
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SYSTEMS = ("dhfr", "dhfr-8", "dhfr-table-switch", "water")


def system_named(name, pdb, device):
    import nbocl
    from nbocl.bench.systems import tiled, water_box

    if name == "water":
        return water_box(2200, device)
    system = nbocl.load(pdb, forcefield=["amber99sb.xml", "tip3p.xml"])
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
    return tiled(system, 2) if name == "dhfr-8" else system


def serve(name, options):
    """Set a system up, and then time it once for each line that comes in."""
    import nbocl
    from nbocl.bench.timing import Stages, Workload, timed

    work, seconds = Workload(system_named(name, options.pdb, options.device), options.device), options.seconds
    npt = nbocl.Simulation(work.system, temperature=300, pressure=1, seed=0, device=options.device)
    npt.step(100), work.step(0.3), work.call(0, True), work.call(0)
    print(json.dumps(work.nonbonded.device), flush=True)
    for _ in sys.stdin:
        stages = Stages.of(work.call_spans(30, overlap=False), 30).times
        times = {
            "step": work.step(seconds),
            "step at 1 bar": timed(npt.step, seconds),
            "call": work.call(seconds),
            "call with virial": work.call(seconds, True),
            "pair kernel": stages["pair_forces"],
            "PME kernels": sum(time for stage, time in stages.items() if is_pme(stage)),
        }
        print(json.dumps(times), flush=True)


def is_pme(stage):
    return stage.startswith(("whole", "spread", "forward", "convolve", "inverse", "gather"))


def start(copy, name, folder):
    """Start a server on a copy's package, laid out as an installed one is."""
    package = Path(tempfile.mkdtemp(dir=folder)) / "nbocl"
    shutil.copytree(copy / "nbocl", package, ignore=shutil.ignore_patterns("kernels"))
    shutil.copytree(copy / "kernels", package / "kernels")
    path = os.pathsep.join([str(package.parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, __file__, *sys.argv[1:], "--serve", name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, **pipes)


def turn(server):
    print(file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb")
    parser.add_argument("copies", nargs="+", type=Path)
    parser.add_argument("--device", required=True, choices=("gpu", "cpu"))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each figure in each turn")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve, options)
    with tempfile.TemporaryDirectory() as folder:
        servers = {name: [start(copy, name, folder) for copy in options.copies] for name in options.systems}
        print(*{json.loads(server.stdout.readline()) for row in servers.values() for server in row})
        for name, row in servers.items():
            turns = [[turn(server) for server in row] for _ in range(options.turns)]
            print(f"\n{name + ', µs':20}" + "".join(f"{copy.resolve().name:>20}" for copy in options.copies))
            for figure in turns[0][0]:
                times = np.array([[each[figure] for each in copies] for copies in turns]).T
                cells = (f"{np.median(own):.1f} ({statistics.median(own / times[0]):.3f})" for own in times)
                print(f"{figure:20}" + "".join(f"{cell:>20}" for cell in cells), flush=True)
            for server in row:
                server.communicate()


if __name__ == "__main__":
    main()
