"""What the host adds to a step: `nbocl run` with its default outputs, and a loop that measures every step.

    python benchmarks/host_share.py DHFR.pdb SMALL.prmtop SMALL.inpcrd

The command is timed from the rows of its log as they appear, over whole checkpoint intervals after the first.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nbocl
from nbocl.bench.timing import Workload, timed

FORCE_FIELD = ["amber99sb.xml", "tip3p.xml"]
ROW_STEPS, CHECKPOINT_STEPS = 500, 25_000  # the command's defaults


def step_of_command(pdb, steps):
    """Return its µs a step."""
    first_row, rows = 2 + CHECKPOINT_STEPS // ROW_STEPS + 1, steps // ROW_STEPS
    with tempfile.TemporaryDirectory() as folder:
        log, times = Path(folder, "run.csv"), []
        command = [
            sys.executable,
            "-m",
            "nbocl",
            "run",
            pdb,
            *(f"--forcefield={name}" for name in FORCE_FIELD),
        ]
        command += ["--steps", str(steps + CHECKPOINT_STEPS + 2 * ROW_STEPS), "-o", log.with_suffix(".xtc")]
        with subprocess.Popen(command, stdout=sys.stderr) as run:
            for lines in (first_row, first_row + rows):
                while not (log.exists() and log.read_bytes().count(b"\n") >= lines):
                    if run.poll():
                        raise SystemExit("nbocl run failed")
                    time.sleep(0.001)
                times.append(time.perf_counter())
    return 1e6 * (times[1] - times[0]) / steps


def outputs(pdb, steps):
    with nbocl.Simulation(nbocl.load(pdb, forcefield=FORCE_FIELD), temperature=300) as simulation:
        simulation.step(CHECKPOINT_STEPS)
        start = time.perf_counter()
        simulation.step(steps)
        bare = 1e6 * (time.perf_counter() - start) / steps
    whole = step_of_command(pdb, steps)
    print(f"A bare step takes {bare:.1f} µs, and one of nbocl run {whole:.1f}: {whole / bare - 1:+.1%}")


def loops(files):
    work = Workload(nbocl.load(*files), None)
    simulation, frames = work.simulation, itertools.cycle(work.frames + work.frames[-2:0:-1])
    boxes = itertools.cycle([work.system.box * (1 + 1e-5 * n) for n in range(10)])
    actions = {
        "step(1)": simulation.step,
        "step(1) and measure()": lambda: simulation.step() or simulation.measure(),
        "a call": lambda: work.nonbonded.compute(next(frames), work.system.box, energy=False),
        "a call in a changed box": lambda: work.nonbonded.compute(next(frames), next(boxes), energy=False),
    }
    print(f"{len(work.system.particles):,} atoms on {simulation.device}")
    for name, action in actions.items():
        turns = [timed(lambda count, do=action: [do() is None for _ in range(count)], 0.2) for _ in range(3)]
        print(f"{name:24}{np.median(turns):8.1f} µs")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb", help="DHFR in water")
    parser.add_argument("small", nargs="+", help="a small system's files")
    parser.add_argument("--checkpoints", type=int, default=3, help="how many intervals to time")
    options = parser.parse_args()
    loops(options.small)
    outputs(options.pdb, options.checkpoints * CHECKPOINT_STEPS)


if __name__ == "__main__":
    main()
