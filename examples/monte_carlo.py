"""Metropolis Monte Carlo of rigid water, a molecule at a time, with PME."""

import numpy as np
from scipy.spatial.transform import Rotation

import nbocl

KT, SHIFT, TURN = 0.0083144626 * 300, 0.01, 0.15  # kJ/mol, nm, radians

system = nbocl.load("data/water.pdb", forcefield="amber14/tip3p.xml")
positions, random = system.positions.copy(), np.random.default_rng(0)
waters = np.arange(len(positions)).reshape(-1, 3)

with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
    energy, accepted = nonbonded.compute(positions, system.box).energy, 0
    for _ in range(5000):
        atoms = random.choice(waters)
        oxygen, turn = positions[atoms[0]], Rotation.from_rotvec(random.normal(0, TURN, 3))
        trial = oxygen + random.normal(0, SHIFT, 3) + turn.apply(positions[atoms] - oxygen)
        (change,) = nonbonded.try_moves(atoms, [trial])
        if change < KT * random.exponential():
            nonbonded.accept(0)
            positions[atoms], energy, accepted = trial, energy + change, accepted + 1
    print(f"accepted moves:       {accepted}")
    print(f"energy, added up:     {energy:.2f}")
    print(f"energy, found afresh: {nonbonded.compute(positions, system.box).energy:.2f}")
