"""Time `nbocl rerun` on DHFR's serialized System, from the start of the process to its first row.

    python benchmarks/startup.py 5dfr_solv-cube_equil.pdb

The PDB file is that of OpenMM's benchmarks. Exits with status 1 if a median is over the target.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openmm
from openmm import app

TARGET = 3.0  # seconds, with the kernels cached


def serialize(structure: Path, folder: Path) -> tuple[Path, Path]:
    """Write the System, and a State with the structure's positions."""
    pdb = app.PDBFile(str(structure))
    system = app.ForceField("amber99sb.xml", "tip3p.xml").createSystem(pdb.topology, app.PME, 0.9, app.HBonds)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(pdb.positions)
    paths = folder / "system.xml", folder / "state.xml"
    for path, content in zip(paths, (system, context.getState(positions=True)), strict=True):
        path.write_text(openmm.XmlSerializer.serialize(content))
    return paths


def first_row(arguments: list[str]) -> tuple[float, str]:
    """Return the seconds until the first row of numbers, and the line that names the device."""
    start = time.perf_counter()
    command = [sys.executable, "-u", "-m", "nbocl", "rerun", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        lines = []
        for line in process.stdout:
            if line.startswith("0,") and line.endswith(",ok\n"):
                seconds = time.perf_counter() - start
                process.communicate()
                return seconds, next(each for each in lines if each.startswith("Device:")).strip()
            lines.append(line)
    sys.exit("nbocl rerun gave no row:\n" + "".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pdb", type=Path, help="DHFR in water")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    medians = []
    with tempfile.TemporaryDirectory() as folder:
        system, state = serialize(options.pdb, Path(folder))
        print(first_row([str(system), str(state)])[1])  # which also fills the cache of kernels
        for name, coordinates in (("State", state), ("PDB file", options.pdb)):
            times = [first_row([str(system), str(coordinates)])[0] for _ in range(options.repeats)]
            medians.append(statistics.median(times))
            print(
                f"System and {name}: median {medians[-1]:.2f} s, from {min(times):.2f} to {max(times):.2f} s"
            )
    if max(medians) > TARGET:
        sys.exit(f"over the target of {TARGET:g} s")


if __name__ == "__main__":
    main()
