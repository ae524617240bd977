"""Rigid water at constant energy: leapfrog in numpy, with nbocl for the forces and the constraints."""

import numpy as np

import nbocl

DT = 0.002  # ps

system = nbocl.load("data/water.pdb", forcefield="amber14/tip3p.xml")
with nbocl.Simulation(system, temperature=300, seed=0) as simulation:  # for a start that is in equilibrium
    simulation.step(200)
    positions, velocities, box = simulation.positions(), simulation.velocities(), simulation.box
masses = system.masses[:, None]

with nbocl.Potential(system) as potential:
    print(f"{len(system.constraints.pairs)} constraints on {potential.device}\n step  potential      total")
    for step in range(1, 301):
        result = potential.compute(positions, box)
        unconstrained = positions + DT * (velocities + DT * result.forces / masses)
        moved = potential.constrain(unconstrained, positions, box)
        earlier, velocities, positions = velocities, (moved - positions) / DT, moved
        if step % 50 == 0:  # the velocities are half a step before and after the energy
            kinetic = np.sum(masses * (earlier**2 + velocities**2)) / 4
            print(f"{step:5} {result.energy:10.2f} {result.energy + kinetic:10.2f}")
