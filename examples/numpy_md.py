"""Liquid argon at constant energy: velocity Verlet in numpy, with nbocl for the forces."""

import numpy as np

import nbocl

MASS, DT, TEMPERATURE, BOLTZMANN = 39.948, 0.005, 120.0, 0.0083144626  # g/mol, ps, K, kJ/mol/K

positions = 0.36 * np.indices((8, 8, 8)).reshape(3, -1).T
box, atoms = np.full(3, 8 * 0.36), len(positions)
velocities = np.random.default_rng(0).normal(0, np.sqrt(BOLTZMANN * TEMPERATURE / MASS), (atoms, 3))

particles = nbocl.Particles(charges=np.zeros(atoms), sigma=0.3405, epsilon=0.996)
settings = nbocl.Settings(cutoff=1.0, coulomb="cutoff", lj_modifier="potential-shift")

with nbocl.Nonbonded(particles, settings) as nonbonded:
    print(f"{atoms} atoms on {nonbonded.device}\n step  potential      total (kJ/mol)")
    result = nonbonded.compute(positions, box)
    for step in range(1, 501):
        velocities += DT / 2 * result.forces / MASS
        positions += DT * velocities  # there is no need to wrap them into the box
        result = nonbonded.compute(positions, box, energy=step % 100 == 0)
        velocities += DT / 2 * result.forces / MASS
        if result.energy is not None:
            kinetic = MASS / 2 * np.sum(velocities**2)
            print(f"{step:5} {result.energy:10.2f} {result.energy + kinetic:10.2f}")
