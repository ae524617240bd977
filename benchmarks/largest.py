"""Run ten million atoms of water, and check them against the small box of which they are copies.

python benchmarks/largest.py [--tiles 17] [--device gpu]
"""

import argparse

import numpy as np

import nbocl
from nbocl.bench.systems import tiled, water_box
from nbocl.opencl.memory import bytes_in_use

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--tiles", type=int, default=17, help="copies of 2,187 atoms along each edge")
parser.add_argument("--device")
options = parser.parse_args()

small = water_box(2187, options.device)
large, copies = tiled(small, options.tiles), options.tiles**3
expected = nbocl.reference.compute(small.particles, small.settings, small.positions, small.box)
with nbocl.Nonbonded(large.particles, large.settings, options.device) as nonbonded:
    before = bytes_in_use()
    result = nonbonded.compute(large.positions, large.box)
    atoms, used = len(large.particles), bytes_in_use() - before
    print(f"{atoms:,} atoms on {nonbonded.device}: {used / 2**30:.1f} GiB, {used / atoms:.0f} bytes an atom")
errors = result.forces.reshape(copies, -1, 3) - expected.forces
force_error = np.linalg.norm(errors) / np.sqrt(copies) / np.linalg.norm(expected.forces)
print(
    f"error of the energy {result.energy / copies / expected.energy - 1:.1e}, of the forces {force_error:.1e}"
)
with nbocl.Simulation(large, temperature=300, device=options.device) as simulation:
    simulation.step(100)
    now = simulation.measure()
    print(f"after 100 steps: {now.temperature:.1f} K, {3 * now.potential / atoms:.2f} kJ/mol a molecule")
