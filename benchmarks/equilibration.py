"""Take DHFR from a box that is 2.5% too long through minimisation, restrained NPT and production.

    python benchmarks/equilibration.py 5dfr_solv-cube_equil.pdb --device gpu

The commands are the README's. A second run has no restraints at any stage, to show the volume that the
restrained one must reach. Every mean is over the second half of a stage, with one standard error.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import mdtraj
import numpy as np
from ensemble import block_means, mean_and_error
from openmm.app import PDBFile

STRETCH = 1.025
FORCE_FIELD = "--forcefield", "amber99sb.xml", "--forcefield", "tip3p.xml"
RESTRAINED = "protein and mass > 2"


def loosened(structure):
    """Move each water away from the protein's centre, as in a box that has just been solvated."""
    positions, edges = structure.xyz[0], structure.unitcell_lengths[0]
    oxygens = structure.topology.select("water and mass > 2")
    centre = positions[structure.topology.select("protein")].mean(axis=0)
    arms = positions[oxygens] - centre
    shifts = centre + STRETCH * (arms - np.rint(arms / edges) * edges) - positions[oxygens]
    for atom in range(3):
        positions[oxygens + atom] += shifts
    structure.unitcell_lengths *= STRETCH
    return structure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb", type=Path)
    parser.add_argument("--device", required=True)
    parser.add_argument("--steps", type=int, default=100_000, help="of 2 fs, in each stage")
    options = parser.parse_args()
    topology = mdtraj.Topology.from_openmm(PDBFile(str(options.pdb)).topology)
    start = loosened(mdtraj.load(options.pdb, top=topology))
    atoms = start.topology.select(RESTRAINED)
    radius = mdtraj.compute_rg(start.atom_slice(atoms))[0]
    print(f"{'start':12} volume {start.unitcell_volumes[0]:.2f} nm³, radius of gyration {radius:.4f} nm")
    shared = *FORCE_FIELD, "--pressure", "1", "--device", options.device
    lengths = "--steps", str(options.steps), "--output-interval", str(options.steps // 200)
    stages = {
        "restrained": ("start.rst7", "--minimize", "--restrain", RESTRAINED),
        "production": ("restrained.chk",),
        "free": ("start.rst7", "--minimize"),
    }
    with tempfile.TemporaryDirectory() as folder:
        start.save(f"{folder}/start.rst7")
        for seed, (name, own) in enumerate(stages.items(), 1):
            command = "nbocl", "run", options.pdb.resolve(), *own, *shared, *lengths
            command += "--seed", str(seed), "-o", f"{name}.xtc"
            subprocess.run([sys.executable, "-m", *command], cwd=folder, check=True, stdout=sys.stderr)
            frames = mdtraj.load(Path(folder, f"{name}.xtc"), top=start)[101:]
            volume, radius = (
                mean_and_error(block_means(each))
                for each in (frames.unitcell_volumes, mdtraj.compute_rg(frames.atom_slice(atoms)))
            )
            print(f"{name:12} volume {volume[0]:.2f} ± {volume[1]:.2f} nm³", end=", ")
            print(f"radius of gyration {radius[0]:.4f} ± {radius[1]:.4f} nm", flush=True)


if __name__ == "__main__":
    main()
