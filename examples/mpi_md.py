"""Liquid argon at constant energy, with its atoms shared out among MPI ranks.

mpiexec -n 4 python examples/mpi_md.py [steps]
"""

import sys

import numpy as np
from mpi4py import MPI

import nbocl

CELLS, SPACING = 16, 0.362  # a cubic lattice at the liquid's density, in nm
MASS, SIGMA, EPSILON = 39.948, 0.3405, 0.996  # g/mol, nm, kJ/mol
BOLTZMANN = 0.0083144626  # kJ/mol/K
TEMPERATURE, DT = 120, 0.01  # K, ps

comm = MPI.COMM_WORLD
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
count, box = CELLS**3, np.full(3, CELLS * SPACING)
particles = nbocl.Particles(np.zeros(count), SIGMA, EPSILON)
settings = nbocl.Settings(coulomb="cutoff", lj_modifier="potential-shift")

with nbocl.DistributedNonbonded(particles, settings, comm) as nonbonded:
    # Each rank makes only the atoms that it starts with.
    positions = SPACING * np.column_stack(np.unravel_index(nonbonded.atoms, (CELLS,) * 3))
    speed = np.sqrt(BOLTZMANN * TEMPERATURE / MASS)
    velocities = np.random.default_rng(comm.rank).normal(0, speed, positions.shape)
    forces = nonbonded.compute(positions, box).forces

    for step in range(1, steps + 1):  # velocity Verlet
        velocities += DT / 2 * forces / MASS
        positions += DT * velocities
        positions, velocities = nonbonded.migrate(positions, box, velocities)
        result = nonbonded.compute(positions, box)
        forces = result.forces
        velocities += DT / 2 * forces / MASS

        if step % max(steps // 10, 1) == 0:
            kinetic = comm.allreduce(MASS / 2 * np.square(velocities).sum())
            counts = comm.gather(len(nonbonded.atoms))
            if comm.rank == 0:
                temperature, total = kinetic / (1.5 * count * BOLTZMANN), result.energy + kinetic
                print(
                    f"step {step:5}  {temperature:6.1f} K  total {total:.2f} kJ/mol  atoms by rank {counts}"
                )
