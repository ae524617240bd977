"""Run ``nbocl validate`` and a short NPT run of water on Intel's OpenCL runtime for CPUs.

python .ci/check_intel.py PREFIX    # a conda environment that holds intel-opencl-rt
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

# The platform's name. "Intel" alone would also match PoCL's device on an Intel processor.
PLATFORM = "Intel(R) OpenCL"
WATER = [Path(__file__).resolve().parents[1] / "data/water.pdb", "--forcefield", "amber14/tip3p.xml"]
# TIP3P at 300 K and 1 bar. Each margin is about four standard deviations of such means over seeds.
EXPECTED = {"temperature": (300, 15), "density": (0.985, 0.04)}


def nbocl(*arguments):
    """Run a command, and stop unless it succeeds and says that it ran on Intel's runtime."""
    command = [sys.executable, "-m", "nbocl", *arguments, "--device", PLATFORM]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(done.stdout, flush=True)
    if done.returncode:
        sys.exit(f"nbocl {arguments[0]} failed on Intel's runtime")
    if not any(line.startswith("Device:") and PLATFORM in line for line in done.stdout.splitlines()):
        sys.exit(f"nbocl {arguments[0]} did not run on {PLATFORM}")


libraries = Path(sys.argv[1]).resolve() / "lib"
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "intel.icd").write_text(f"{libraries}/intel-ocl-cpu/libintelocl.so\n")
    os.environ.update(OCL_ICD_VENDORS=folder, LD_LIBRARY_PATH=str(libraries))
    nbocl("validate")
    nbocl("run", *WATER, "--pressure", "1", "--steps", "2000", "--seed", "1", "-o", f"{folder}/npt.xtc")
    log = np.genfromtxt(f"{folder}/npt.csv", delimiter=",", names=True)

for name, (expected, margin) in EXPECTED.items():
    mean = log[name][len(log) // 2 :].mean()
    print(f"Mean {name} of the second half: {mean:.4g}; expected {expected} ± {margin}")
    if not abs(mean - expected) < margin:  # written so that NaN fails
        sys.exit(f"the {name} is wrong on Intel's runtime")
if not np.ptp(log["volume"]) > 0:
    sys.exit("the barostat did not change the volume on Intel's runtime")
