"""A system whose free energies have closed forms: a dumbbell, and one atom that an ideal gas feels."""

from pathlib import Path

import numpy as np

GAS_ATOMS, EDGE = 40, 2.2
SIGMA, EPSILON = 0.4, 0.6  # of the solute with the gas
LENGTH, STIFFNESS = 0.5, 300.0  # of the dumbbell
TOPOLOGY = f"""
[ defaults ]
1 2 no 1 1
[ atomtypes ]
G 18 40 0 A 0 0
S 18 40 0 A 0 0
D 18 40 0 A 0 0
[ nonbond_params ]
S G 1 {SIGMA} {EPSILON}
[ moleculetype ]
Dumbbell 1
[ atoms ]
1 D 1 DUM A 1 0
2 D 1 DUM B 2 0
[ bonds ]
1 2 1 {LENGTH} {STIFFNESS}
[ moleculetype ]
Solute 1
[ atoms ]
1 S 1 MOL S 1 0
[ moleculetype ]
Gas 1
[ atoms ]
1 G 1 GAS G 1 0
[ system ]
Gas
[ molecules ]
Dumbbell 1
Solute 1
Gas {GAS_ATOMS}
"""
GAS = ["gas.top", "gas.gro", "--coulomb", "reaction-field", "--lj-modifier", "potential-shift"]
GAS += ["--no-tail-correction", "--dt", 0.02, "--friction", 2]


def write_gas(folder):
    names = [
        (1, "DUM", "A"),
        (1, "DUM", "B"),
        (2, "MOL", "S"),
        *((3 + n, "GAS", "G") for n in range(GAS_ATOMS)),
    ]
    sites = (np.indices((4, 4, 4)).reshape(3, -1).T + 0.5) * EDGE / 4
    lines = [
        f"{residue:5}{kind:5}{name:>5}{number + 1:5}" + "".join(f"{x:8.3f}" for x in sites[number])
        for number, (residue, kind, name) in enumerate(names)
    ]
    Path(folder, "gas.top").write_text(TOPOLOGY)
    Path(folder, "gas.gro").write_text("\n".join(["Gas", str(len(names)), *lines, f"{EDGE} {EDGE} {EDGE}\n"]))
