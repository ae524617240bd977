"""The hydration free energy of a small solute by Widom's insertions, against the published one.

    python benchmarks/insertion.py FOLDER

The folder and the conditions are those of hydration.py. The water moves with the solute decoupled. Each frame
then has the solute tried at random places and in random orientations, in one call of try_moves.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from compare import POTENTIAL_SWITCH
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.model.constants import BOLTZMANN
from nbocl.model.graphs import components

TEMPERATURE, PRESSURE, BLOCKS = 298.15, 1.01325, 10


def boltzmann_factors(system, solute, options):
    """Yield each frame's volume, and the mean Boltzmann factor of its insertions."""
    whole = {name: getattr(system.particles, name)[solute] for name in ("charges", "epsilon")}
    random, conditions = np.random.default_rng(1), {"temperature": TEMPERATURE, "pressure": PRESSURE}
    turns = Rotation.random(options.insertions, random).as_matrix()
    with (
        nbocl.Simulation(system.with_decoupling(solute), **conditions, seed=1) as simulation,
        nbocl.Nonbonded(system.particles, system.settings) as nonbonded,
    ):
        print(simulation.device)
        nonbonded.update(solute, charges=0, epsilon=0)
        simulation.parameters.update(coulomb_off=1, lj_off=1)
        simulation.step(20 * options.steps)
        for _ in range(options.frames):
            simulation.step(options.steps)
            positions, box = simulation.positions(), simulation.box
            shapes = (positions[solute] - positions[solute[0]]) @ turns
            nonbonded.compute(positions, box, energy=False)
            changes = nonbonded.try_moves(solute, shapes + random.random((len(turns), 1, 3)) @ box, **whole)
            yield np.linalg.det(box), np.exp(-changes / (BOLTZMANN * TEMPERATURE)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=200, help="between frames")
    parser.add_argument("--insertions", type=int, default=20_000, help="in each frame")
    options, started = parser.parse_args(), time.perf_counter()
    system = nbocl.load(options.folder / "topol.top", options.folder / "conf.gro")
    system = replace(system, settings=POTENTIAL_SWITCH)
    labels = components(len(system.masses), np.vstack([system._bonded.bonds.atoms, system.constraints.pairs]))
    volumes, factors = np.transpose(
        list(boltzmann_factors(system, np.flatnonzero(labels == labels[0]), options))
    )

    weighted, thermal = volumes * factors / volumes.mean(), BOLTZMANN * TEMPERATURE
    blocks = [block.mean() for block in np.array_split(weighted, BLOCKS)]
    error = thermal * np.std(blocks, ddof=1) / np.sqrt(BLOCKS) / weighted.mean()
    published = json.loads((options.folder / "hydration.json").read_text())
    free_energy, seconds = -thermal * np.log(weighted.mean()), time.perf_counter() - started
    print(
        f"{free_energy:.2f} ± {error:.2f} kJ/mol in {seconds:.0f} s; "
        f"published {published['published_calculated']:.2f} ± {published['published_uncertainty']:.2f}"
    )


if __name__ == "__main__":
    main()
