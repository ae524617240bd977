"""What more threads than cores cost a CPU's step, which shows any work that grows with the threads.

python benchmarks/threads.py 5dfr_solv-cube_equil.pdb --threads 2 32 64
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import nbocl
from nbocl.bench.timing import WARM_UP_STEPS, timed

simulation = None  # each worker process has one


def start(pdb, threads):
    global simulation
    os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["POCL_CPU_MAX_CU_COUNT"] = str(threads)
    system = nbocl.load(pdb, forcefield=["amber99sb.xml", "tip3p.xml"])
    simulation = nbocl.Simulation(system, temperature=300, seed=0, device="cpu")
    simulation.step(WARM_UP_STEPS)
    if simulation._run.loop._pipeline.localities[0].pair_list.threads != threads:
        raise SystemExit(f"the device did not take {threads} threads")


def step_time(seconds):
    return timed(simulation.step, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb", help="DHFR in water, from OpenMM's benchmarks")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 32, 64])
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()
    workers = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in options.threads]
    for worker, threads in zip(workers, options.threads, strict=True):
        worker.submit(start, options.pdb, threads).result()
    times = np.array(
        [[each.submit(step_time, 1.5).result() for each in workers] for _ in range(options.turns)]
    )
    ratios = np.median(times / times[:, :1], axis=0)
    for threads, time, ratio in zip(options.threads, np.median(times, axis=0), ratios, strict=True):
        print(f"{threads:3} threads: {time / 1e3:.1f} ms a step ({ratio:.2f})")


if __name__ == "__main__":
    main()
