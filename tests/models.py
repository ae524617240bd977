"""Systems for the tests of dynamics. They share few settings, since each new one compiles kernels."""

import dataclasses
import functools

import numpy as np
import openmm
from openmm import app, unit
from samples import AMBER14, DATA, bare_peptide

import nbocl

BOLTZMANN = 0.00831446261815324  # kJ/mol/K
BAR = 0.0602214076  # kJ/mol/nm³
TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3)


def gas(masses, charges=None, edge=None):
    """Return an OpenMM System without Lennard-Jones: in a cube with a reaction field, or with no cutoff."""
    system, nonbonded = openmm.System(), openmm.NonbondedForce()
    for mass, charge in zip(masses, np.zeros(len(masses)) if charges is None else charges, strict=True):
        system.addParticle(mass)
        nonbonded.addParticle(charge, 0.3, 0)
    if edge is not None:
        system.setDefaultPeriodicBoxVectors(*edge * np.eye(3))
        nonbonded.setNonbondedMethod(nonbonded.CutoffPeriodic)
        nonbonded.setCutoffDistance(0.9)
    system.addForce(nonbonded)
    return system


def moving(system, positions, velocities):
    """Return an OpenMM System as nbocl's, in this state."""
    return dataclasses.replace(nbocl.from_openmm(system, positions), velocities=np.array(velocities, float))


@functools.cache
def water():
    return nbocl.load(DATA / "water.pdb", forcefield="amber14/tip3p.xml")


@functools.cache
def solvated_peptide():
    return nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14)


@functools.cache
def mixture():
    """Return the OpenMM System and positions of a peptide, a methane, and waters of 3, 4 and 5 sites."""
    model = bare_peptide()
    positions = np.array(model.positions.value_in_unit(unit.nanometer))
    system = app.ForceField(*AMBER14).createSystem(
        model.topology, constraints=app.HBonds, removeCMMotion=False
    )
    forces = {type(force).__name__: force for force in system.getForces()}
    nonbonded = forces["NonbondedForce"]

    def add(masses, charges):
        atoms = [system.addParticle(mass) for mass in masses]
        for atom, charge in zip(atoms, charges, strict=True):
            nonbonded.addParticle(charge, 0.32, 0.7 * (atom == atoms[0]))
            for other in range(atoms[0], atom):
                nonbonded.addException(other, atom, 0, 1, 0)
        return atoms

    carbon, *hydrogens = add([12.011] + [1.008] * 4, [-0.24] + [0.06] * 4)
    for hydrogen in hydrogens:
        system.addConstraint(carbon, hydrogen, 0.109)
        for other in range(hydrogens[0], hydrogen):
            forces["HarmonicAngleForce"].addAngle(other, carbon, hydrogen, 1.911, 290)
    shapes = [np.vstack([[0, 0, 0], 0.109 * TETRAHEDRON])]
    for charges, sites in (
        ([-0.83, 0.415, 0.415], []),
        ([0, 0.52, 0.52, -1.04], [(openmm.ThreeParticleAverageSite, 0.78, 0.11, 0.11)]),
        ([0, 0.24, 0.24, -0.24, -0.24], [(openmm.OutOfPlaneSite, -0.34, -0.34, w) for w in (6.4, -6.4)]),
    ):
        atoms = add([15.999, 1.008, 1.008] + [0] * len(sites), charges)
        for first, second, length in ((0, 1, 0.09572), (0, 2, 0.09572), (1, 2, 0.15139)):
            system.addConstraint(atoms[first], atoms[second], length)
        for atom, (kind, *weights) in zip(atoms[3:], sites, strict=True):
            system.setVirtualSite(atom, kind(*atoms[:3], *weights))
        shapes.append(np.vstack([[0, 0, 0], 0.096 * TETRAHEDRON[: len(atoms) - 1]]))
    edge = positions[positions[:, 0].argmax()] + [0.55, 0, 0]
    return system, np.vstack(
        [positions, *(edge + 0.22 * TETRAHEDRON[n] + shape for n, shape in enumerate(shapes))]
    )


def verlet(system, positions, velocities, dt, steps):
    """Return the positions and velocities after steps of OpenMM's Reference platform."""
    integrator = openmm.VerletIntegrator(dt)
    integrator.setConstraintTolerance(1e-10)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(positions)
    context.setVelocities(velocities)
    context.computeVirtualSites()
    integrator.step(steps)
    state = context.getState(getPositions=True, getVelocities=True)
    return state.getPositions(asNumpy=True)._value, state.getVelocities(asNumpy=True)._value


def constraint_error(system, positions):
    """Return the largest relative error of a constrained distance."""
    pairs, lengths = system.constraints
    return np.abs(np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1) / lengths - 1).max()


def samples(simulation, count, interval):
    for _ in range(count):
        simulation.step(interval)
        yield simulation


def bits(simulation):
    return simulation.steps, *(
        array.tobytes() for array in (simulation.positions(), simulation.velocities(), simulation.box)
    )
