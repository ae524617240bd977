"""What the host adds to a step: `nbocl run` and `Simulation.run`, with their default outputs.

    python benchmarks/host_share.py DHFR.pdb

The command is timed from the rows of its log as they appear, over whole checkpoint intervals after the first.
The method is timed by a reporter over the same intervals, in the simulation whose bare steps are timed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbocl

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


def step_of_method(simulation, steps):
    """Return its µs a step. A reporter is called just before a checkpoint, so each interval holds one."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        simulation.run(
            steps + CHECKPOINT_STEPS,
            output=Path(folder, "run.xtc"),
            reporters=[(lambda _: times.append(time.perf_counter()), CHECKPOINT_STEPS)],
        )
    return 1e6 * (times[-1] - times[0]) / steps


def outputs(pdb, steps):
    with nbocl.Simulation(nbocl.load(pdb, forcefield=FORCE_FIELD), temperature=300) as simulation:
        simulation.step(CHECKPOINT_STEPS)
        start = time.perf_counter()
        simulation.step(steps)
        bare = 1e6 * (time.perf_counter() - start) / steps
        times = {"Simulation.run": step_of_method(simulation, steps)}
    times["nbocl run"] = step_of_command(pdb, steps)
    print(f"A bare step takes {bare:.1f} µs")
    for name, whole in times.items():
        print(f"A step of {name} takes {whole:.1f} µs: {whole / bare - 1:+.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb", help="DHFR in water")
    parser.add_argument("--checkpoints", type=int, default=3, help="how many intervals to time")
    options = parser.parse_args()
    outputs(options.pdb, options.checkpoints * CHECKPOINT_STEPS)


if __name__ == "__main__":
    main()
