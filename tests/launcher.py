"""Starting real MPI ranks."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

WATCHDOG = 600  # s; turns a hang into a failure
MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
)
# Open MPI's launcher has to be allowed more ranks than cores.
CROWDING = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def mpiexec(ranks, *arguments, folder=None, **environment):
    """Run Python on that many ranks, and return the finished process."""
    if reason := _why_not():
        pytest.skip(reason)
    return _launch(ranks, arguments, folder, environment)


def _launch(ranks, arguments, folder=None, environment=None):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    variables = os.environ | CROWDING | (environment or {})
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=variables, text=True, **pipes) as process:
        try:
            out, err = process.communicate(timeout=WATCHDOG)
        finally:
            process.terminate()  # which, unlike a kill, the launcher passes on to the ranks
    return subprocess.CompletedProcess(command, process.returncode, out, err)


@functools.cache
def _why_not():
    if MPIEXEC is None:
        return "there is no mpiexec; install the extra `test`"
    trial = _launch(2, ["-c", "from mpi4py import MPI; assert MPI.COMM_WORLD.size == 2"])
    return f"mpiexec cannot start two ranks of mpi4py: {trial.stderr[-300:]}" if trial.returncode else None
