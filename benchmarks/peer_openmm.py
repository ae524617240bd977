"""The benchmark in OpenMM."""

import itertools
import time

import numpy as np
import openmm

from nbocl.bench.timing import timed

KILOJOULES = openmm.unit.kilojoule_per_mole


def as_openmm(system):
    """Return an openmm.System of an Amber-like nbocl System, with the nonbonded force in group 1."""
    particles, exceptions, bonded = system.particles, system.particles.exceptions, system._bonded
    copy, nonbonded = openmm.System(), openmm.NonbondedForce()
    copy.setDefaultPeriodicBoxVectors(*system.box)
    nonbonded.setNonbondedMethod(nonbonded.PME)
    nonbonded.setCutoffDistance(system.settings.cutoff)
    nonbonded.setEwaldErrorTolerance(system.settings.tolerance)
    nonbonded.setForceGroup(1)
    for mass, *own in np.column_stack(
        [system.masses, particles.charges, particles.sigma, particles.epsilon]
    ).tolist():
        copy.addParticle(mass)
        nonbonded.addParticle(*own)
    own = np.column_stack([exceptions.charge_product, *sigma_and_epsilon(exceptions)]).tolist()
    special = dict(zip(map(tuple, np.sort(exceptions.pairs).tolist()), own, strict=True))
    for pair in map(tuple, particles.exclusions.tolist()):
        nonbonded.addException(*pair, *special.get(pair, (0, 1, 0)))
    for pair, length in zip(*(array.tolist() for array in system.constraints), strict=True):
        copy.addConstraint(*pair, length)
    bonds, angles, torsions = (
        openmm.HarmonicBondForce(),
        openmm.HarmonicAngleForce(),
        openmm.PeriodicTorsionForce(),
    )
    for add, terms in ((bonds.addBond, bonded.bonds), (angles.addAngle, bonded.angles)):
        for atoms, values in zip(*(array.tolist() for array in terms), strict=True):
            add(*atoms, *values)
    for atoms, (n, *values) in zip(*(array.tolist() for array in bonded.periodic_torsions), strict=True):
        torsions.addTorsion(*atoms, int(n), *values)
    for force in (nonbonded, bonds, angles, torsions):
        copy.addForce(force)
    return copy


def sigma_and_epsilon(exceptions):
    has_lj = exceptions.c6 > 0
    c6, c12 = np.where(has_lj, exceptions.c6, 1), np.where(has_lj, exceptions.c12, 1)
    return (c12 / c6) ** (1 / 6), has_lj * c6**2 / c12 / 4


class OpenMM:
    """A platform in its default precision, which on a GPU is the fastest: single."""

    def __init__(self, system, platform, with_calls):
        self.system, self.platform = as_openmm(system), openmm.Platform.getPlatformByName(platform)
        self.start = system.positions
        self.context = self.new_context(openmm.LangevinMiddleIntegrator(300, 1, 0.002))
        self.device = platform
        if platform != "CPU":
            self.device = self.platform.getPropertyValue(self.context, "DeviceName")
        self.steps(20)
        self.frames = []
        for _ in range(30 * with_calls):
            self.steps(1)
            self.frames.append(self.context.getState(positions=True).getPositions(asNumpy=True)._value)

    def new_context(self, integrator):
        context = openmm.Context(self.system, integrator, self.platform)
        context.setPositions(self.start)
        context.applyConstraints(1e-6)
        context.setVelocitiesToTemperature(300, 1)
        return context

    def steps(self, count):
        self.context.getIntegrator().step(count)
        self.context.getState(energy=True)

    def forces(self, positions):
        self.context.setPositions(positions)
        return self.context.getState(forces=True, groups={1}).getForces(asNumpy=True)._value

    def times(self, seconds):
        # Reading the energy makes it wait for the device; that one evaluation is subtracted from the time.
        start = time.perf_counter()
        self.context.getState(energy=True)
        waiting = time.perf_counter() - start
        found = {"step": timed(self.steps, seconds, waiting)}
        if self.frames:
            state, frames = (
                self.context.createCheckpoint(),
                itertools.cycle(self.frames + self.frames[-2:0:-1]),
            )
            found["call"] = timed(
                lambda count: [self.forces(next(frames)) is None for _ in range(count)], seconds
            )
            self.context.loadCheckpoint(state)
        return found

    def energies(self, steps, samples):
        context = self.new_context(openmm.VerletIntegrator(0.002))
        for _ in range(samples):
            context.getIntegrator().step(steps)
            state = context.getState(energy=True)
            yield (state.getPotentialEnergy() + state.getKineticEnergy()).value_in_unit(KILOJOULES)
