"""The speed of replicas: against a window of GROMACS, against one large box, and against separate runs.

    python benchmarks/replicas.py windows FOLDER --device gpu
    python benchmarks/replicas.py scaling FOLDER --device gpu

FOLDER holds topol.top, whose first molecule MOL is the solute, conf.gro, and hydration.json with the lists
coulomb_off and lj_off. The sides take turns, and every figure is a median.
"""

import argparse
import json
import math
import os
import re
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from peer_gromacs import GRAPHS, RESIDENT, run_gmx

import nbocl
from nbocl.bench.systems import tiled
from nbocl.bench.timing import Stages
from nbocl.opencl.memory import bytes_in_use
from nbocl.opencl.timeline import recording

SETTINGS = nbocl.Settings(1.0, lj_modifier="potential-switch", switch_distance=0.9, convention="gromacs")
CONDITIONS = dict(temperature=298.15, seed=1)
INTERVAL = 500  # steps between exchanges, and between GROMACS's energies at all states
TILES = (4, 4, 2)


def microseconds(advance, steps):
    start = time.perf_counter()
    advance(steps)
    return 1e6 * (time.perf_counter() - start) / steps


class GromacsWindow:
    """One window at constant volume, all on the device. The first timing chooses among the variants."""

    def __init__(self, folder, work, path, on_gpu):
        self.folder, self.work, self.on_gpu = folder.resolve(), work, on_gpu
        self.options = {
            **{"dt": 0.002, "nstlist": 20, "constraints": "h-bonds", "gen-vel": "yes"},
            **{"coulombtype": "PME", "rcoulomb": 1, "ewald-rtol": 2e-4, "fourierspacing": 0.125},
            **{"rvdw": 1, "vdw-modifier": "potential-switch", "rvdw-switch": 0.9},
            **{"tcoupl": "v-rescale", "tc-grps": "System", "tau-t": 1, "ref-t": 298.15, "nsttcouple": 100},
            **dict.fromkeys(("nstcalcenergy", "nstenergy", "nstcomm"), INTERVAL),
        }
        coupling = {"free-energy": "yes", "couple-moltype": "MOL", "couple-intramol": "yes", "sc-alpha": 0.5}
        coupling |= {"couple-lambda0": "vdw-q", "couple-lambda1": "none", "calc-lambda-neighbors": -1}
        for theirs, ours in (("coul-lambdas", "coulomb_off"), ("vdw-lambdas", "lj_off")):
            coupling[theirs] = " ".join(str(state[ours]) for state in path)
        self.prepare("window", coupling | {"init-lambda-state": len(path) // 2, "nstdhdl": INTERVAL})
        self.variants = [(["-nb", "cpu"], {})]
        if on_gpu:
            flags = [*RESIDENT, "-nstlist", "100", "-nbfe"]
            self.variants = [([*flags, "gpu"], {}), ([*flags, "gpu"], GRAPHS), ([*flags, "cpu"], {})]

    def prepare(self, name, more):
        lines = (f"{key} = {value}\n" for key, value in (self.options | more).items())
        (self.work / f"{name}.mdp").write_text("".join(lines))
        files = "-c", self.folder / "conf.gro", "-p", self.folder / "topol.top"
        run_gmx("gmx", self.work, "grompp", "-f", name, *files, "-o", name, "-maxwarn", "5")

    def mdrun(self, name, *flags, environment=None):
        threads = "-ntmpi", "1", "-ntomp", str(min(8, len(os.sched_getaffinity(0))))
        flags = "-s", name, "-deffnm", "out", "-noconfout", *threads, *flags
        run_gmx("gmx", self.work, "mdrun", *flags, environment=environment)
        return (self.work / "out.log").read_text(encoding="latin-1")

    def step(self, steps):
        def timed(flags, environment):
            timing = "-nsteps", str(2 * steps), "-resethway", "-notunepme"
            log = self.mdrun("window", *flags, *timing, environment=environment)
            self.device = re.search(r"#0: (.*?), compute cap" if self.on_gpu else r"Brand: +(.*)", log)[1]
            self.drift = float(re.search(r"Conserved energy drift: (\S+)", log)[1])
            return 0.002 * 86400e3 / float(re.search(r"Performance: +(\S+)", log)[1])

        times = [timed(*variant) for variant in self.variants]
        self.variants = [self.variants[np.argmin(times)]]
        return min(times)

    def forces(self):
        self.prepare("frame", {"continuation": "yes", "gen-vel": "no", "nstfout": 1})
        self.mdrun("frame", "-rerun", self.folder / "conf.gro", "-nb", "gpu" if self.on_gpu else "cpu")
        run_gmx("gmx", self.work, "traj", "-f", "out.trr", "-s", "frame", "-of", "f.xvg", "-fp", answer="0\n")
        return np.loadtxt(self.work / "f.xvg", comments=("#", "@"))[1:].reshape(-1, 3)


def force_errors(system, gromacs, device):
    """Return each engine's RMS error in the coupled state, relative to converged nonbonded Ewald forces."""
    converged = replace(SETTINGS, tolerance=1e-7)
    exact = nbocl.reference.compute(system.particles, converged, system.positions, system.box).forces
    with (
        nbocl.Nonbonded(system.particles, SETTINGS, device) as nonbonded,
        nbocl.Potential(system, device=device) as whole,
    ):
        ours = nonbonded.compute(system.positions, system.box).forces
        bonded = whole.compute(system.positions, system.box).forces - ours
    sides = {"nbocl": ours, "GROMACS": gromacs.forces() - bonded}
    return {name: np.linalg.norm(forces - exact) / np.linalg.norm(exact) for name, forces in sides.items()}


def drift(window, state, steps, device):
    """Return a window's drift at constant energy, in kJ/mol/ps an atom."""
    start = replace(window, positions=state.positions(), velocities=state.velocities(), box=state.box)
    with nbocl.Simulation(start, device=device) as simulation:
        simulation.parameters.update(state.parameters)
        times, energies = [], []
        for _ in range(40):
            simulation.step(steps // 40)
            now = simulation.measure()
            times.append(now.time), energies.append(now.potential + now.kinetic)
    return np.polyfit(times, energies, 1)[0] / len(window.particles)


def windows(system, options):
    lists = json.loads((options.folder / "hydration.json").read_text())
    path = [
        dict(coulomb_off=c, lj_off=lj) for c, lj in zip(lists["coulomb_off"], lists["lj_off"], strict=True)
    ]
    decoupled = system.with_decoupling(system.topology.select("resid 0"))
    conditions = CONDITIONS | {"pressure": 1.01325, "device": options.device}

    def with_exchanges(steps):
        for _ in range(steps // INTERVAL):
            replicas.step(INTERVAL)
            replicas.reduced_energies()
            replicas.exchange()

    with tempfile.TemporaryDirectory() as work, nbocl.Replicas(decoupled, path, **conditions) as replicas:
        gromacs = GromacsWindow(options.folder, Path(work), path, options.device == "gpu")
        with_exchanges(options.steps)
        turns = np.array(
            [
                (microseconds(with_exchanges, options.steps) / len(path), gromacs.step(options.steps))
                for _ in range(options.turns)
            ]
        )
        (ours, theirs), ratio = np.median(turns, axis=0), np.median(turns[:, 1] / turns[:, 0])
        errors = force_errors(system, gromacs, options.device)
        our_drift = drift(decoupled, replicas[len(path) // 2], 5 * options.steps, options.device)
        print(f"{len(path)} windows on {replicas.device}; GROMACS runs one, on {gromacs.device}")
    print("Turns:", turns.round(2).tolist(), "GROMACS's variant:", *gromacs.variants)
    for name, step, its_drift in (("nbocl", ours, our_drift), ("GROMACS", theirs, gromacs.drift)):
        print(
            f"{name:8}{step:9.2f} µs a window and step, force error {errors[name]:.1e}, "
            f"drift {its_drift:.1e} kJ/mol/ps an atom"
        )
    print(f"nbocl is {ratio:.1f} times as fast")
    if options.profile:
        with recording(overlap=False) as timeline, nbocl.Replicas(decoupled, path, **conditions) as replicas:
            with_exchanges(INTERVAL), timeline.take(), with_exchanges(INTERVAL)
            stages = Stages.of(timeline.take(), INTERVAL)
        for name, each in sorted(stages.times.items(), key=lambda item: -item[1]):
            print(f"{name:24}{each:9.1f} µs a step, in {stages.launches[name]:.3f} launches")


def scaling(system, options):
    count, conditions = math.prod(TILES), CONDITIONS | {"device": options.device}
    makers = {
        f"{count} replicas": lambda: [nbocl.Replicas(system, [{}] * count, **conditions)],
        "one box of as many atoms": lambda: [nbocl.Simulation(tiled(system, TILES), **conditions)],
        f"{count} runs, one by one": lambda: [nbocl.Simulation(system, **conditions) for _ in range(count)],
    }
    with ExitStack() as stack:
        sides, sizes = [], []
        for make in makers.values():
            before = bytes_in_use()
            sides.append([stack.enter_context(run) for run in make()])
            for run in sides[-1]:
                run.step(options.steps // len(sides[-1]) + 20)
            sizes.append(bytes_in_use() - before)
        # The separate runs are slow on a GPU, so each takes fewer steps there.
        counts = [options.steps // (8 if len(runs) > 1 and options.device == "gpu" else 1) for runs in sides]
        turns = [
            [sum(microseconds(run.step, n) for run in runs) for runs, n in zip(sides, counts, strict=True)]
            for _ in range(options.turns)
        ]
        print(f"{count} × {len(system.particles)} atoms on {sides[0][0].device}")
    for name, step, size in zip(makers, np.median(turns, axis=0), sizes, strict=True):
        print(f"{name:28}{step:10.1f} µs a step {size / 2**20:8.1f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["windows", "scaling"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--steps", type=int, default=4000, help="of each timing; for windows, in 500s")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--profile", action="store_true", help="for windows: time each kernel too")
    options = parser.parse_args()
    system = nbocl.load(options.folder / "topol.top", options.folder / "conf.gro")
    {"windows": windows, "scaling": scaling}[options.check](replace(system, settings=SETTINGS), options)


if __name__ == "__main__":
    main()
