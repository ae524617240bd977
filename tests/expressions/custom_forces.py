"""One of each of OpenMM's custom forces, on chains of five atoms, and OpenMM's answers for them."""

import copy
import functools

import numpy as np
import openmm

CHAINS = 12
STARTS = range(0, 5 * CHAINS, 5)
BOX = np.array([[3.0, 0, 0], [0.6, 3.2, 0], [-0.5, 0.8, 3.4]])

# A term that ties atoms to places also exerts a torque. Its virial is then compared along the axes only.
WITH_TORQUE = ("well", "field", "tether", "map", "points", "centres")
DIAGONAL = [0, 3, 5]


@functools.cache
def _chains():
    """Return chains whose angles are not extreme. They lie up to ten boxes from the origin."""
    random, made = np.random.default_rng(1), []
    while len(made) < CHAINS:
        steps = random.normal(size=(5, 3))
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        if np.abs((steps[1:] * steps[:-1]).sum(axis=1)).max() < 0.8:
            start = random.uniform(0, 0.5, 3) + random.integers(-10, 10, 3) @ BOX
            made.append(start + np.cumsum(steps * random.uniform(0.12, 0.17, (5, 1)), axis=0))
    return np.vstack(made)


def chains():
    return _chains().copy()


def filled(force, word, rows, periodic=False, parameters=None, **values):
    for name in values:
        getattr(force, f"addPer{word}Parameter")(name)
    for name, value in (parameters or {}).items():
        force.addGlobalParameter(name, value)
    for n, row in enumerate(rows):
        getattr(force, f"add{word}")(*row, [column[n] for column in values.values()])
    if periodic:
        force.setUsesPeriodicBoundaryConditions(True)
    return force


def custom_forces():
    """Return forces by their names."""
    random, x = np.random.default_rng(2), chains()[STARTS]

    def spread(low, high):
        return random.uniform(low, high, CHAINS)

    def runs(length):
        return [range(i, i + length) for i in STARTS]

    def lists(length):
        return [[list(run)] for run in runs(length)]

    near = dict(zip(("x0", "y0", "z0"), (x + random.normal(0, 0.05, x.shape)).T, strict=True))
    central = dict(zip(("x0", "y0", "z0"), random.uniform(0, 0.5, (3, CHAINS)), strict=True))
    across = [(i, (i + 7) % (5 * CHAINS)) for i in STARTS]
    forces = {
        "morse": filled(
            openmm.CustomBondForce("scale*D*(1-exp(-20*(r-r0)))^2"), "Bond", runs(2),
            parameters={"scale": 0.7}, D=spread(300, 400), r0=spread(0.1, 0.15),
        ),
        "direct": filled(openmm.CustomBondForce("k*r"), "Bond", across, k=spread(1, 2)),
        "imaged": filled(openmm.CustomBondForce("k/r"), "Bond", across, True, k=spread(1, 2)),
        "cosine": filled(
            openmm.CustomAngleForce("200*(cos(theta)-cos(t))^2+theta"), "Angle", runs(3), t=spread(1.5, 2.2)
        ),
        "twist": filled(
            openmm.CustomTorsionForce("scale*theta^3 + sin(n*theta)"), "Torsion", runs(4),
            parameters={"scale": 0.7}, n=np.arange(CHAINS) % 4,
        ),
        "improper": filled(
            openmm.CustomTorsionForce("k*(theta-theta0)^2"), "Torsion", runs(4),
            k=spread(1, 2), theta0=spread(-3, 3),
        ),
        "well": filled(
            openmm.CustomExternalForce("500*((x-x0)^2+(y0-y)^2+(z-z0)^2)"), "Particle", runs(1), **near
        ),
        "field": filled(openmm.CustomExternalForce("3*z + 0.1*x*y"), "Particle", runs(1)),
        "tether": filled(
            openmm.CustomExternalForce("5*periodicdistance(x,y,z,x0,y0,z0)^2"), "Particle", runs(1), **central
        ),
        "map": filled(
            openmm.CustomCompoundBondForce(
                5, "surface(dihedral(p1,p2,p3,p4), dihedral(p2,p3,p4,p5))*distance(p5,p1) + angle(p1,p3,p5)"
                " + depth(kind)*(z1-z4)"
            ), "Bond", lists(5), kind=np.arange(CHAINS) % 3,
        ),
        "points": filled(
            openmm.CustomCompoundBondForce(
                3, "pointdistance(x1,y1,z1,x2,y2,z2) + pointangle(x1,y1,z1,x2,y2,z2,x3,y3,z3)"
                " + pointdihedral(x1,y1,z1,x2,y2,z2,x3,y3,z3,a,distance(p1,p3),x1/50)"
            ), "Bond", lists(3), True, a=spread(0.6, 0.7),
        ),
        "centres": openmm.CustomCentroidBondForce(3, "k*(distance(g1,g2)-0.1)^2 + angle(g1,g2,g3) + 0.1*z3"),
    }  # fmt: skip
    grid = np.pad(random.normal(5, 4, (8, 8)), (0, 1), "wrap").ravel()
    forces["map"].addTabulatedFunction(
        "surface", openmm.Continuous2DFunction(9, 9, grid, *[-np.pi, np.pi] * 2, True)
    )
    forces["map"].addTabulatedFunction("depth", openmm.Discrete1DFunction([3, -2, 7]))
    for i in STARTS:
        forces["centres"].addGroup([i, i + 1])
        forces["centres"].addGroup([i + 2, i + 3, i + 4], [1, 2, 0.5])
    groups = [[[2 * n, 2 * n + 1, (2 * n + 2) % (2 * CHAINS)]] for n in range(CHAINS)]
    filled(forces["centres"], "Bond", groups, True, k=spread(100, 200))
    for name, force in forces.items():
        force.setName(name)
    return forces


def system_of(forces, atoms=5 * CHAINS):
    """Return a periodic system with copies of these forces, and no other energy."""
    system, pairs = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*BOX)
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    pairs.setCutoffDistance(0.9)
    pairs.setForceGroup(1)  # so that OpenMM need not go through its pairs
    for atom in range(atoms):
        system.addParticle(1 + atom % 7)
        pairs.addParticle(0, 0.3, 0)
    for force in (pairs, *forces):
        system.addForce(copy.deepcopy(force))
    return system


def openmm_answers(system, positions, parameters=None):
    """Return the energy, the forces, and the virial's upper triangle by finite differences."""
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    for name, value in (parameters or {}).items():
        context.setParameter(name, value)

    def state(strain):
        context.setPeriodicBoxVectors(*BOX + BOX @ strain)
        context.setPositions(positions + positions @ strain)
        return context.getState(getEnergy=True, getForces=True, groups={0})

    def energy(strain):
        return state(strain).getPotentialEnergy()._value

    # OpenMM's boxes are triangular, which leaves six of the nine strains.
    strains = [1e-7 * np.outer(np.eye(3)[j], np.eye(3)[i]) for i, j in zip(*np.triu_indices(3), strict=True)]
    virial = np.array([(energy(-strain) - energy(strain)) / 2e-7 for strain in strains])
    return energy(np.zeros((3, 3))), state(np.zeros((3, 3))).getForces(asNumpy=True)._value, virial
