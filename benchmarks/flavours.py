"""Time a step of DHFR with LJ-PME and with pair expressions, in nbocl and in OpenMM.

    python benchmarks/flavours.py 5dfr_solv-cube_equil.pdb --device gpu --platform CUDA

Each engine takes 2 fs Langevin steps at 300 K. They are timed in turn, and the table has the medians.
"""

import argparse
import statistics
from dataclasses import replace

import numpy as np
import openmm
from peer_openmm import as_openmm

import nbocl
from nbocl.bench.systems import tiled
from nbocl.bench.timing import timed
from nbocl.model.particles import pair_coefficients

# The exp-6 form with Lennard-Jones's depth and minimum.
BUCKINGHAM = "e1*e2*(0.75*exp(14*(1 - r/s)) - 1.75*(s/r)^6); s = s1 + s2"


def by_type(system):
    """Return the system with its Lennard-Jones terms as a table, and as two expressions."""
    old = system.particles
    _, examples, types = np.unique(old.sigma + 1j * old.epsilon, return_index=True, return_inverse=True)
    _, c6, c12 = pair_coefficients(old, examples[:, None], examples)
    sigma, epsilon = old.sigma[examples], old.epsilon[examples]
    mixed = {"sigma": np.add.outer(sigma, sigma) / 2, "epsilon": np.sqrt(np.outer(epsilon, epsilon))}
    listed, write = (old.exclusions, old.exceptions), nbocl.Particles.from_expression
    particles = {
        "LJ table": nbocl.Particles.from_table(old.charges, types, c6, c12, None, *listed),
        "A/r^12 - B/r^6": write(old.charges, "A/r^12 - B/r^6", types, {"A": c12, "B": c6}, *listed),
        "LJ by sigma and epsilon": write(
            old.charges, "4*epsilon*((sigma/r)^12 - (sigma/r)^6)", types, mixed, *listed
        ),
    }
    return {name: replace(system, particles=each) for name, each in particles.items()}


def with_lj_pme(system):
    source = as_openmm(system)
    source.getForce(0).setNonbondedMethod(openmm.NonbondedForce.LJPME)
    return source


def with_buckingham(system):
    source, force, particles = as_openmm(system), openmm.CustomNonbondedForce(BUCKINGHAM), system.particles
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(system.settings.cutoff)
    force.setForceGroup(1)  # the NonbondedForce's, so that OpenMM computes both in one kernel
    for name in ("s", "e"):
        force.addPerParticleParameter(name)
    for atom, (charge, sigma, epsilon) in enumerate(
        zip(particles.charges, particles.sigma, particles.epsilon, strict=True)
    ):
        source.getForce(0).setParticleParameters(atom, charge, 1, 0)
        force.addParticle([2 ** (1 / 6) / 2 * sigma if epsilon else 1, epsilon**0.5])
    for pair in particles.exclusions.tolist():
        force.addExclusion(*pair)
    source.addForce(force)
    return source


def openmm_steps(source, positions, platform):
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.002)
    context = openmm.Context(source, integrator, openmm.Platform.getPlatformByName(platform))
    context.setPositions(positions)
    context.applyConstraints(1e-6)
    context.setVelocitiesToTemperature(300, 1)

    def steps(count):
        integrator.step(count)
        context.getState(positions=True)  # waits for the device

    return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pdb")
    parser.add_argument("--device")
    parser.add_argument("--platform", default="CUDA")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    plain = tiled(nbocl.load(options.pdb, forcefield=["amber99sb.xml", "tip3p.xml"]), 1)
    sources = {"LJ-PME": with_lj_pme(plain), "Buckingham": with_buckingham(plain)}
    systems = {"mixing rule": plain, **by_type(plain)}
    systems |= {name: nbocl.from_openmm(source, plain.positions) for name, source in sources.items()}
    engines = {
        (name, "nbocl"): nbocl.Simulation(system, temperature=300, seed=0, device=options.device).step
        for name, system in systems.items()
    }
    engines |= {
        (name, "OpenMM"): openmm_steps(source, plain.positions, options.platform)
        for name, source in sources.items()
    }
    rounds = [
        {key: timed(steps, options.seconds) for key, steps in engines.items()}
        for _ in range(1 + options.rounds)
    ]
    times = {
        key: statistics.median(each[key] for each in rounds[1:]) for key in engines
    }  # the first warms up

    print(f"{'µs a step':26}{'nbocl':>8}{'/ table':>9}{'OpenMM ' + options.platform:>14}{'/ nbocl':>9}")
    for name in systems:
        ours, theirs = times[name, "nbocl"], times.get((name, "OpenMM"))
        peer = f"{theirs:14.1f}{theirs / ours:9.2f}" if theirs else ""
        print(f"{name:26}{ours:8.1f}{ours / times['LJ table', 'nbocl']:9.2f}{peer}")


if __name__ == "__main__":
    main()
