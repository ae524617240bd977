"""The energy that the minimiser reaches, and its time, beside OpenMM's LocalEnergyMinimizer.

    python benchmarks/minimizer.py PDB [PLATFORM] [all-bonds]

The file is of a protein in water, such as DHFR. OpenMM's platform is by default its fastest. nbocl scores
every result, so that the two engines' meshes do not enter the comparison. No time includes a compile.
"""

import sys
import time
from dataclasses import replace

import openmm
from peer_openmm import as_openmm

import nbocl

TOLERANCES = (10, 5, 2)  # kJ/mol/nm; the first is the default of both engines


def by_openmm(system: nbocl.System, platform: openmm.Platform) -> tuple[nbocl.System, float]:
    context = openmm.Context(as_openmm(system), openmm.VerletIntegrator(0.001), platform)
    for iterations in (2, 0):  # the first compiles, and 0 means no limit
        context.setPositions(system.positions)
        start = time.perf_counter()
        openmm.LocalEnergyMinimizer.minimize(context, TOLERANCES[0], iterations)
        positions = context.getState(positions=True).getPositions(asNumpy=True)._value
    return replace(system, positions=positions), time.perf_counter() - start


def show(name: str, simulation: nbocl.Simulation, seconds: float, steps: object = "") -> None:
    energy, force = simulation.measure().potential, simulation.minimize(max_steps=0)
    print(f"{name:28}{energy:14.1f}{force:12.2f}{seconds:9.3f}{steps:>8}", flush=True)


def main() -> None:
    path, *words = sys.argv[1:]
    constraints = "all-bonds" if "all-bonds" in words else "h-bonds"
    system = nbocl.load(path, forcefield=["amber99sb.xml", "tip3p.xml"], constraints=constraints)
    system = replace(system, settings=nbocl.Settings(cutoff=0.9))
    platforms = map(openmm.Platform.getPlatform, range(openmm.Platform.getNumPlatforms()))
    platform = max(platforms, key=lambda each: (each.getName() in words, each.getSpeed()))

    with nbocl.Simulation(system, seed=1) as simulation:
        print(f"{simulation.device}\n{'':28}{'kJ/mol':>14}{'RMS force':>12}{'seconds':>9}{'steps':>8}")
        show("start", simulation, 0)
    for tolerance in TOLERANCES:
        with nbocl.Simulation(system, seed=1) as simulation:
            steps, start = [], time.perf_counter()
            simulation.minimize(tolerance, 20_000, steps.append)
            show(f"nbocl, tolerance {tolerance}", simulation, time.perf_counter() - start, steps[-1])
    relaxed, seconds = by_openmm(system, platform)
    with nbocl.Simulation(relaxed, seed=1) as simulation:
        show(f"OpenMM {platform.getName()}, tolerance {TOLERANCES[0]}", simulation, seconds)


if __name__ == "__main__":
    main()
