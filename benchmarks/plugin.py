"""What a Python loop pays: calls, single steps, Monte Carlo trials, fields at points and constraints.

    python benchmarks/plugin.py DHFR.pdb PHENOL DIPEPTIDE.prmtop DIPEPTIDE.inpcrd --device gpu

The systems and the frames are those of compare.py. Each system has a process; all are set up at once, and
then timed one at a time. Within a system the figures take turns, and so does OpenMM if it has the platform.
"""

import argparse
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from compare import POTENTIAL_SWITCH

import nbocl
from nbocl.bench.systems import tiled
from nbocl.bench.timing import Workload, timed

SYSTEMS = ("small box", "dipeptide", "DHFR", "DHFR × 8")
MANY = 10_000


def system_named(name, options):
    if name == "dipeptide":
        return nbocl.load(*options.dipeptide)
    if name == "small box":
        small = nbocl.load(options.small / "topol.top", options.small / "conf.gro")
        return replace(small, settings=POTENTIAL_SWITCH)
    return tiled(
        nbocl.load(options.pdb, forcefield=["amber99sb.xml", "tip3p.xml"]), 1 if name == "DHFR" else 2
    )


def repeated(action):
    """Return what times an action, in µs."""
    return partial(timed, lambda count: [action() is None for _ in range(count)])


def calls(work):
    frames, box = itertools.cycle(work.frames + work.frames[-2:0:-1]), work.system.box
    boxes = itertools.cycle([box * (1 + 1e-5 * n) for n in range(10)])
    compute = work.nonbonded.compute
    return {
        "call": repeated(lambda: compute(next(frames), box, False)),
        "with energy and virial": repeated(lambda: compute(next(frames), box, True, True)),
        "in a changed box": repeated(lambda: compute(next(frames), next(boxes), False)),
    }


def probes(work):
    """Every trial is of another water, and the many are spread through the box."""
    positions, box, random = work.frames[0], work.system.box, np.random.default_rng(0)
    waters = np.flatnonzero(np.isclose(work.system.particles.charges, -0.834))[:, None] + np.arange(3)
    chosen = random.choice(waters, 1000)
    moves = itertools.cycle(
        [(atoms, positions[None, atoms] + random.normal(0, 0.002, 3)) for atoms in chosen]
    )
    points = random.random((MANY, 3)) @ box
    many = positions[waters[0]] - positions[waters[0, 0]] + points[:, None]
    trying, accepting = work.new_calculator(), work.new_calculator()
    for calculator in (trying, accepting):
        calculator.compute(positions, box, False)
    each_of_many = repeated(lambda: trying.try_moves(waters[0], many))
    each_point = repeated(lambda: trying.field_at(points))
    return {
        "one trial of a water": repeated(lambda: trying.try_moves(*next(moves))),
        "and its acceptance": repeated(lambda: (accepting.try_moves(*next(moves)), accepting.accept())),
        f"each of {MANY:,} trials": lambda seconds: each_of_many(seconds) / MANY,
        "the field at 100 points": repeated(lambda: trying.field_at(points[:100])),
        f"each of {MANY:,} points": lambda seconds: each_point(seconds) / MANY,
    }


def whole_force_field(work, device):
    frames, box = itertools.cycle(work.frames + work.frames[-2:0:-1]), work.system.box
    potential, (before, now) = nbocl.Potential(work.system, device=device), work.frames[:2]
    unconstrained = 2 * now - before
    return {
        "Potential's call": repeated(lambda: potential.compute(next(frames), box, False)),
        "constrain": repeated(lambda: potential.constrain(unconstrained, now, box)),
    }


def openmm_call(system, platform):
    import openmm
    from peer_openmm import OpenMM

    if platform not in [
        openmm.Platform.getPlatform(n).getName() for n in range(openmm.Platform.getNumPlatforms())
    ]:
        return {}
    peer = OpenMM(system, platform, with_calls=True)
    frames = itertools.cycle(peer.frames + peer.frames[-2:0:-1])
    return {f"OpenMM {platform}'s call": repeated(lambda: peer.forces(next(frames)))}


def figures_of(name, options):
    work = Workload(system_named(name, options), options.device)
    simulation, figures = work.simulation, {"step": work.step}
    if name == "dipeptide":
        figures["step(1)"] = repeated(simulation.step)
        figures["step(1) and measure()"] = repeated(lambda: simulation.step() or simulation.measure())
    else:
        figures |= calls(work) | whole_force_field(work, options.device)
    if name.startswith("DHFR"):
        figures |= probes(work) | openmm_call(work.system, "CUDA" if options.device == "gpu" else "CPU")
    for figure in figures.values():
        figure(0)  # which compiles
    return f"{name}, {len(work.system.particles):,} atoms on {simulation.device}", figures


def time_system(name, options, all_are_ready, device_is_free):
    try:
        title, figures = figures_of(name, options)
    finally:  # after a failure, the other systems are still timed
        all_are_ready.wait()
    with device_is_free:
        turns = [[figure(options.seconds) for figure in figures.values()] for _ in range(options.turns)]
        print(f"\n{title}\n{'µs':28}{'median':>10}{'least':>10}")
        for figure, times in zip(figures, np.transpose(turns), strict=True):
            print(f"{figure:28}{np.median(times):10.2f}{times.min():10.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb", help="DHFR in water")
    parser.add_argument("small", type=Path, help="a folder with topol.top and conf.gro")
    parser.add_argument("dipeptide", nargs="+", help="the files of alanine dipeptide in water")
    parser.add_argument("--device", required=True, choices=("gpu", "cpu"))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.05, help="for each figure in each turn")
    options = parser.parse_args()
    count = len(options.systems)
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(count) as processes:
        shared = options, manager.Barrier(count), manager.Lock()
        for table in [processes.submit(time_system, name, *shared) for name in options.systems]:
            table.result()


if __name__ == "__main__":
    main()
