"""The hydration free energy of a water molecule, with Replicas and pymbar.

    python examples/free_energy.py [STEPS]

The default of 600 steps only shows how it goes. `nbocl free-energy` does all of this, and also finds the
transient, allows for correlation, and keeps a checkpoint.
"""

import sys
from pathlib import Path

import numpy as np
import pymbar

import nbocl

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 600
INTERVAL = min(500, STEPS // 20)
TEMPERATURE = 298.15
KT = 0.0083144626 * TEMPERATURE

water = nbocl.load(Path(__file__).parents[1] / "data/water.pdb", forcefield="amber14/tip3p.xml")
path = [{"coulomb_off": x} for x in (0, 0.15, 0.3, 0.5, 0.75, 1)]
path += [{"coulomb_off": 1, "lj_off": x} for x in (0.3, 0.55, 0.7, 0.85, 1)]

samples = []
with nbocl.Replicas(water.with_decoupling([0, 1, 2]), path, temperature=TEMPERATURE, pressure=1) as replicas:
    for _ in range(STEPS // INTERVAL):
        replicas.step(INTERVAL)
        by_state = np.argsort(replicas.assignment)  # exchanges move the states among the replicas
        samples.append(replicas.reduced_energies()[by_state])
        replicas.exchange()
    print("Swaps accepted:", replicas.acceptance.round(2))

kept = np.array(samples[len(samples) // 5 :])  # times × sampled states × evaluated states
mbar = pymbar.MBAR(kept.T.reshape(len(path), -1), [len(kept)] * len(path), initialize="BAR")
differences = mbar.compute_free_energy_differences()
value, error = (KT * differences[name][-1, 0] for name in ("Delta_f", "dDelta_f"))
print(f"Hydration free energy: {value:.1f} ± {error:.1f} kJ/mol")
