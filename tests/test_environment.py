"""A machine that lacks something, or a fork, gives right results or a clear error: no hang, no abort."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from platformdirs import user_cache_path
from pool import lj_energy
from samples import DATA

import nbocl
from nbocl import cli
from nbocl.opencl import Program, Workspace
from nbocl.opencl.devices import choose_device

PATIENCE = 300  # s; turns a hang into a failure
PRELUDE = """
import os, sys
import nbocl

FRAME = [[0, 0, 0], [0.4, 0, 0]], [3, 3, 3]

def calculator():
    settings = nbocl.Settings(coulomb="reaction-field", dielectric=2.0, tail_correction=False)
    return nbocl.Nonbonded(nbocl.Particles([0, 0], 0.3, 1.0), settings)

def report(call):
    try:
        print(call(), flush=True)
    except nbocl.Error as error:
        print("refused:", error, flush=True)
"""
ENERGY = "report(lambda: calculator().compute(*FRAME).energy)"


def printed_by(script, **environment):
    """Run a script in a new process, with these variables set or, if None, removed."""
    environment = {name: value for name, value in (os.environ | environment).items() if value is not None}
    outcome = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        env=environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout.splitlines()


def assert_right(line):
    assert float(line) == pytest.approx(lj_energy(0.4), rel=1e-5)


NO_PLATFORM = """
import pyopencl
def no_platform():
    raise pyopencl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")
pyopencl.get_platforms = no_platform
"""


@pytest.mark.parametrize(
    "driver", [NO_PLATFORM, "import pyopencl; pyopencl.get_platforms = list\n"], ids=["loader", "empty"]
)
def test_without_a_device_the_error_says_what_to_install(driver):
    (line,) = printed_by(driver + ENERGY)
    assert line.startswith("refused: no OpenCL")
    assert "install" in line


def test_without_a_linker(tmp_path):
    (line,) = printed_by(ENERGY, PATH=str(tmp_path))
    if "PoCL 3.0" in choose_device().version:
        assert "install binutils" in line
    else:
        assert_right(line)


@pytest.mark.parametrize("home", ["unwritable", "unset"])
def test_without_a_home_to_cache_kernels_in(home, tmp_path):
    # Nothing can be made below a file, whereas permissions would not stop root.
    (tmp_path / "file").touch()
    folder = str(tmp_path / "file" / "home") if home == "unwritable" else None
    (line,) = printed_by(ENERGY, HOME=folder, XDG_CACHE_HOME=None, POCL_CACHE_DIR=None, TMPDIR=str(tmp_path))
    assert_right(line)


QUOTA = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, -1))  # a write past this fails, as on a full disk
report(lambda: calculator().compute(*FRAME).energy)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""
SHORTAGE = """
import resource
import numpy as np

def lattice(edge):
    return np.zeros(edge**3), 0.4 * np.indices((edge, edge, edge)).reshape(3, -1).T, [0.4 * edge] * 3

def energy(charges, positions, box):
    with nbocl.Nonbonded(nbocl.Particles(charges, 0.3, 1.0), calculator().settings) as nonbonded:
        return nonbonded.compute(positions, box).energy / len(charges)

print(energy(*lattice(6)))
large = lattice(60)
for megabytes in range(10, 1000, 25):  # numpy fails first, and then the driver
    in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + megabytes * 2**20, -1))
    try:
        print(energy(*large))
        break
    except MemoryError as error:
        print(isinstance(error, nbocl.Error), error)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")


@on_linux
def test_a_kernel_cache_that_cannot_take_a_file_is_named_and_can_be_outlived():
    refusal, later = printed_by(QUOTA + ENERGY)
    assert refusal.startswith(f"refused: the disk of {user_cache_path()} has no room")
    assert "XDG_CACHE_HOME" in refusal
    assert_right(later)


def test_a_disk_that_fills_up_later_is_named_before_the_next_build(monkeypatch, tmp_path):
    def usage(folder):
        return SimpleNamespace(free=0 if folder == str(tmp_path) else 2**40)

    workspace = Workspace(choose_device())
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", usage)
    with pytest.raises(nbocl.Error, match=r"No space left on device.*POCL_CACHE_DIR") as caught:
        Program(workspace, "neighbours/sort.cl", {"NEVER_BUILT": True}).kernel("count_atoms")
    assert str(tmp_path) in str(caught.value)


@on_linux
def test_too_little_host_memory_is_named_wherever_it_runs_out_and_can_be_outlived():
    if choose_device().kind != "cpu":
        pytest.skip("a GPU's driver needs address space of its own")
    small, *refusals, large = printed_by(SHORTAGE)
    assert refusals and all(line.startswith("True the host has too little memory") for line in refusals)
    assert float(large) == pytest.approx(float(small), rel=1e-4)  # the same lattice


def test_a_command_reports_too_little_host_memory_in_one_line(monkeypatch):
    monkeypatch.setattr(cli, "app", lambda *_, **__: np.empty(2**50, np.uint8))
    with pytest.raises(SystemExit, match=r"^error: the host has too little memory \(Unable to allocate 1"):
        cli.main(["devices"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_fork_works_before_opencl_starts_and_is_refused_after():
    early, *late, parent = printed_by("""
def in_child(*calls):
    if os.fork() == 0:
        for call in calls:
            report(call)
        os._exit(0)
    assert os.wait()[1] == 0

in_child(lambda: calculator().compute(*FRAME).energy)
nonbonded = calculator()
pending = nonbonded.submit(*FRAME)
in_child(calculator, pending.done, pending.result, lambda: nonbonded.compute(*FRAME), nonbonded.close)
report(lambda: pending.result().energy)
""")
    assert_right(early)
    assert [line.startswith("refused") and "spawn" in line for line in late] == [True] * 5
    assert_right(parent)


def test_a_process_may_end_with_a_call_pending():
    assert printed_by("pending = calculator().submit(*FRAME); print('submitted')") == ["submitted"]


CUT_SHORT = """
import subprocess
os.putenv("OCL_ICD_FILENAMES", "first.so")  # as the system's loader does when OpenMM is imported
nbocl.load("data/water.pdb", forcefield="amber14/tip3p.xml")
subprocess.run([sys.executable, "-c", "import os; print(os.environ['OCL_ICD_FILENAMES'])"])
"""


def test_a_child_process_gets_the_whole_list_of_drivers_after_a_load():
    script = CUT_SHORT.replace("data/water.pdb", str(DATA / "water.pdb"))
    assert printed_by(script, OCL_ICD_FILENAMES="first.so:second.so") == ["first.so:second.so"]


def test_a_child_process_gets_the_whole_list_of_drivers_after_openmm_is_imported(tmp_path):
    (tmp_path / "openmm.py").write_text("import os; os.putenv('OCL_ICD_FILENAMES', 'first.so')")
    script = f"sys.path.insert(0, {str(tmp_path)!r}); import openmm; os.system('echo $OCL_ICD_FILENAMES')"
    assert printed_by(script, OCL_ICD_FILENAMES="first.so:second.so") == ["first.so:second.so"]
