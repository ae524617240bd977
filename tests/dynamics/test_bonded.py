"""Bonded terms against OpenMM's Reference platform, and whole force fields against stored totals."""

import dataclasses

import cases
import numpy as np
import openmm
import pytest
from models import gas
from samples import openmm_state

import nbocl

CHAINS = 40
STARTS = range(0, 5 * CHAINS, 5)


def random_chains():
    """Return chains of five atoms, whose dihedrals cover the circle and whose angles are not extreme."""
    random, chains = np.random.default_rng(1), []
    while len(chains) < CHAINS:
        steps = random.normal(size=(5, 3))
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        if np.abs((steps[1:] * steps[:-1]).sum(axis=1)).max() < 0.8:
            chains.append(np.cumsum(steps * random.uniform(0.12, 0.17, (5, 1)), axis=0) + len(chains))
    return np.vstack(chains)


def bonds(random):
    force = openmm.HarmonicBondForce()
    for i in STARTS:
        force.addBond(i, i + 1, random.uniform(0.1, 0.2), 2e5)
    return [force]


def angles(random):
    force = openmm.HarmonicAngleForce()
    for i in STARTS:
        force.addAngle(i, i + 1, i + 2, random.uniform(1.5, 2.2), 400)
    return [force]


def urey_bradley(random):
    across, idle = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    for i in STARTS:
        across.addBond(i, i + 2, random.uniform(0.2, 0.25), 2e4)
        idle.addAngle(i, i + 1, i + 2, 2.0, 0)
    return [across, idle]


def periodic_torsions(random):
    force = openmm.PeriodicTorsionForce()
    for i in STARTS:
        force.addTorsion(
            i, i + 1, i + 2, i + 3, 1 + i % 6, random.uniform(-np.pi, np.pi), random.uniform(1, 9)
        )
    return [force]


def ryckaert_bellemans(random):
    force = openmm.RBTorsionForce()
    for i in STARTS:
        force.addTorsion(i, i + 1, i + 2, i + 3, *random.normal(3, 5, 6))
    return [force]


def impropers(random):
    force = openmm.CustomTorsionForce(
        "k*min(dtheta, 2*pi-dtheta)^2; dtheta=abs(theta-theta0); pi=3.141592653589793"
    )
    force.addPerTorsionParameter("k")
    force.addPerTorsionParameter("theta0")
    for i in STARTS:
        force.addTorsion(i, i + 1, i + 2, i + 3, [300, random.uniform(-np.pi, np.pi)])
    return [force]


def cmap(random):
    force = openmm.CMAPTorsionForce()
    for size in (24, 9):
        force.addMap(size, random.normal(5, 4, size * size))
    for i in STARTS:
        force.addTorsion(i % 2, *range(i, i + 4), *range(i + 1, i + 5))
    return [force]


def evaluate(forces, positions):
    system = gas([12] * len(positions))
    for force in forces:
        system.addForce(force)
    ours = nbocl.from_openmm(system)
    with nbocl.Potential(ours) as calculator:
        return system, calculator.compute(positions, virial=True)


@pytest.mark.parametrize(
    ("make", "term"),
    [
        (bonds, "bond"),
        (angles, "angle"),
        (urey_bradley, "urey_bradley"),
        (periodic_torsions, "torsion"),
        (ryckaert_bellemans, "torsion"),
        (impropers, "improper"),
        (cmap, "cmap"),
    ],
)
def test_each_kind_gives_openmms_energy_forces_and_strain_derivative(make, term):
    positions = random_chains()
    system, result = evaluate(make(np.random.default_rng(2)), positions)
    energy, forces = openmm_state(system, positions)
    # Each term is a few dozen operations in single precision.
    assert result.terms[term] == pytest.approx(energy, rel=5e-6)
    assert result.energy == pytest.approx(energy, rel=5e-6)
    np.testing.assert_allclose(result.forces, forces, atol=1e-5 * np.abs(forces).max())

    def strained(strain):
        return openmm_state(system, positions + positions @ strain)[0]

    virial = [(strained(-strain) - strained(strain)) / 2e-6 for strain in 1e-6 * np.eye(9).reshape(9, 3, 3)]
    np.testing.assert_allclose(result.virial.ravel(), virial, atol=1e-5 * np.abs(virial).max())


@pytest.mark.parametrize("bend", [0, 1e-4, 1e-2])
def test_a_nearly_straight_angle_has_the_force_of_its_closed_form(bend):
    force = openmm.HarmonicAngleForce()
    force.addAngle(0, 1, 2, np.pi, 4000)
    positions = 0.125 * np.array([[-1, 0, 0], [0, 0, 0], [np.cos(bend), np.sin(bend), 0]])
    _, result = evaluate([force], positions)
    # An angle near π is rounded by up to 2.4e-7; its arccosine would be wrong by 3e-4.
    np.testing.assert_allclose(result.forces[0], [0, -4000 * bend / 0.125, 0], atol=4000 * 5e-7 / 0.125)


@pytest.mark.parametrize("case", cases.MOLECULAR)
def test_a_simulation_starts_from_the_stored_total_potential_energy(case):
    run = cases.run(case, "no_cutoff" if "vacuum" in case else "pme_default")
    # The stored value is of the files' coordinates, which a simulation would first move onto its constraints.
    loose = type(run.system.constraints)(np.zeros((0, 2), int), np.zeros(0))
    with nbocl.Simulation(dataclasses.replace(run.system, constraints=loose), run.settings) as simulation:
        assert simulation.measure().potential == pytest.approx(run.total_energy, rel=2e-5)
