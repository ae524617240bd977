"""A small periodic system with a little of everything, for the tests of ``Potential`` and its plugins."""

import functools

import numpy as np
import openmm
from samples import CHAIN, openmm_state

import nbocl

BOX = np.array([[2.2, 0, 0], [0.3, 2.3, 0], [-0.4, 0.5, 2.4]])
CHARGES = np.tile([0.4, -0.5, 0.3, -0.3, 0.35, -0.2], 2)
SITES = [5, 11]
ALPHA, GRID = 3.0, (48, 48, 48)


def openmm_system(charges=CHARGES, r0=0.5):
    """Return two chains, each with a lone pair, joined by a spring whose length is the parameter r0."""
    system, nonbonded = openmm.System(), openmm.NonbondedForce()
    bonds, angles = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    for atom, charge in enumerate(charges):
        system.addParticle(0 if atom in SITES else 12)
        nonbonded.addParticle(charge, 0.3, 0 if atom in SITES else 0.4)
    links = []
    for first in (0, 6):
        for atom in range(first, first + 4):
            bonds.addBond(atom, atom + 1, 0.148, 2e4)
            links.append((atom, atom + 1))
        angles.addAngle(first, first + 1, first + 2, 2.0, 300)
        system.setVirtualSite(first + 5, openmm.OutOfPlaneSite(first + 4, first + 3, first + 2, -0.4, 0.1, 2))
        links.append((first + 4, first + 5))
    nonbonded.createExceptionsFromBonds(links, 0.8, 0.5)
    nonbonded.setNonbondedMethod(nonbonded.PME)
    nonbonded.setCutoffDistance(1.0)
    nonbonded.setUseSwitchingFunction(True)
    nonbonded.setSwitchingDistance(0.8)
    nonbonded.setPMEParameters(ALPHA, *GRID)
    nonbonded.setExceptionsUsePeriodicBoundaryConditions(True)
    spring = openmm.CustomBondForce("50*(r - r0)^2")
    spring.setName("spring")
    spring.addGlobalParameter("r0", r0)
    spring.addBond(0, 8)
    for force in (bonds, angles, spring):
        force.setUsesPeriodicBoundaryConditions(True)
    for force in (nonbonded, bonds, angles, spring):
        system.addForce(force)
    system.setDefaultPeriodicBoxVectors(*BOX)
    return system


def start():
    """Return positions in which the second chain lies in another image, and the sites anywhere."""
    first = np.vstack([CHAIN, [0, 0, 0]])
    return np.vstack([first, first[:, [1, 2, 0]] + [0.3, -0.45, 0.2] + BOX[2] - BOX[0]])


@functools.cache
def system():
    return nbocl.from_openmm(openmm_system(), start())


def expected(positions, box=BOX, **changes):
    """Return OpenMM's energy and forces, with none left on the sites."""
    energy, forces = openmm_state(openmm_system(**changes), positions, box)
    forces[SITES] = 0
    return energy, forces


def slopes(energy_at, values, indices, step=1e-4):
    """Return the central differences of a function by these elements of its array."""
    nudges = [step * (np.arange(values.size) == index).reshape(values.shape) for index in indices]
    return np.array([energy_at(values + nudge) - energy_at(values - nudge) for nudge in nudges]) / (2 * step)
