"""The steps of a large, dense system use a mesh of their own, which is compared with the Ewald sum."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import openmm
import pytest
from openmm import app

import nbocl

DT = 0.001  # ps
FEWEST_ATOMS, LEAST_DENSITY = 10_000, 50  # from docs/dynamics.md; the second is per nm³
VOLUME = 112  # nm³, which holds about 11,000 atoms of water
SHAPES = {
    "cube": np.eye(3),
    "dodecahedron": [[1, 0, 0], [0, 1, 0], [1 / 2, 1 / 2, 2**0.5 / 2]],
    "octahedron": [[1, 0, 0], [1 / 3, 8**0.5 / 3, 0], [-1 / 3, 2**0.5 / 3, 6**0.5 / 3]],
    "triclinic": [[1, 0, 0], [0.45, 0.9, 0], [-0.4, 0.42, 1.2]],
}


@functools.cache
def water(shape):
    """Return the positions of the waters that fill a box of this shape, and the box."""
    box = np.array(SHAPES[shape]) * (VOLUME / np.linalg.det(SHAPES[shape])) ** (1 / 3)
    model = app.Modeller(app.Topology(), [])
    model.addSolvent(app.ForceField("tip3p.xml"), boxVectors=[openmm.Vec3(*row) for row in box.tolist()])
    return np.array(model.positions.value_in_unit(openmm.unit.nanometer)), box


def at_rest(positions, box, **settings):
    """Return TIP3P's charges without bonds or constraints. The last molecule may lack atoms."""
    system, nonbonded = openmm.System(), openmm.NonbondedForce()
    for atom in range(len(positions)):
        system.addParticle(10)
        nonbonded.addParticle(0.417 if atom % 3 else -0.834, 0.3, 0)
        for other in range(atom - atom % 3, atom):
            nonbonded.addException(other, atom, 0, 1, 0)
    nonbonded.setNonbondedMethod(nonbonded.PME)
    system.addForce(nonbonded)
    system.setDefaultPeriodicBoxVectors(*np.diag(np.abs(box).max(axis=1)))
    settings = nbocl.Settings(**{"cutoff": 0.9} | settings)
    return replace(nbocl.from_openmm(system, positions), box=box, settings=settings, velocities=0 * positions)


class Forces(NamedTuple):
    of_step: np.ndarray
    of_call: np.ndarray

    @property
    def are_of_one_mesh(self):
        """Two meshes differ by their errors, of about 1e-4 or more. One differs only by float32 rounding."""
        return np.linalg.norm(self.of_step - self.of_call) < 1e-5 * np.linalg.norm(self.of_call)


def forces_of(system):
    """One leapfrog step from rest gives each atom the velocity F dt / m."""
    with nbocl.Simulation(system, dt=DT) as simulation:
        of_call = simulation.forces()
        simulation.step()
        return Forces(simulation.velocities() * system.masses[:, None] / DT, of_call)


def with_long_vectors():
    positions, box = water("dodecahedron")
    return at_rest(positions, np.array([[1, 0, 0], [1, 1, 0], [-1, 1, 1]]) @ box)


def first_atoms(count):
    positions, box = water("dodecahedron")
    return at_rest(positions[:count], box)


def slab(density):
    positions, box = water("triclinic")
    return at_rest(positions, box * [1, 1, len(positions) / density / VOLUME])


SYSTEMS = {
    **{shape: lambda shape=shape: at_rest(*water(shape)) for shape in SHAPES},
    "needlessly long vectors": with_long_vectors,
    "short cutoff": lambda: at_rest(*water("octahedron"), cutoff=0.7),
    "long cutoff": lambda: at_rest(*water("octahedron"), cutoff=1.5),
    "fewest atoms, and a net charge": lambda: first_atoms(FEWEST_ATOMS),
    "least density": lambda: slab(1.001 * LEAST_DENSITY),
}


@functools.cache
def forces_and_errors(name):
    """Return the forces, and the relative errors of a step's and of a call's."""
    system = SYSTEMS[name]()
    converged = replace(system.settings, tolerance=1e-7)
    exact = nbocl.reference.compute(system.particles, converged, system.positions, system.box).forces
    forces = forces_of(system)
    return forces, *(np.linalg.norm(each - exact) / np.linalg.norm(exact) for each in forces)


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_steps_have_their_own_mesh_which_is_nearer_to_ewald_than_a_calls(name):
    forces, step_error, call_error = forces_and_errors(name)
    assert not forces.are_of_one_mesh
    assert step_error < call_error < 1e-3  # twice the default tolerance


def test_a_smaller_or_thinner_system_has_one_mesh():
    assert forces_of(first_atoms(FEWEST_ATOMS - 1)).are_of_one_mesh
    assert forces_of(slab(0.999 * LEAST_DENSITY)).are_of_one_mesh


@pytest.mark.parametrize(
    "choice",
    [
        {"ewald_alpha": 3.1},
        {"pme_grid": (48, 48, 48)},
        {"pme_order": 5},
        {"tolerance": 4e-4},
        {"lj_pme": True},
    ],
    ids=lambda choice: next(iter(choice)),
)
def test_a_users_own_mesh_is_kept(choice):
    assert forces_of(at_rest(*water("cube"), **choice)).are_of_one_mesh
