"""A single process needs no MPI, whichever launcher has started it."""

import os
import sys

import pytest

import nbocl
from nbocl.parallel.ranks import launched


@pytest.fixture
def launch(monkeypatch):
    """Return what starts a job with only these launcher's variables, where mpi4py is not installed."""
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    for name in [name for name in os.environ if name.startswith(("PMI", "OMPI_", "MV2_", "SLURM_"))]:
        monkeypatch.delenv(name)

    def with_variables(assignments):
        for assignment in assignments.split():
            monkeypatch.setenv(*assignment.split("="))
        return launched()

    return with_variables


@pytest.mark.parametrize(
    "assignments",
    [
        "PMIX_RANK=0 SLURM_NTASKS=1",
        "PMIX_RANK=0 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=1",
        "PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=1 SLURM_NTASKS=8",
        "PMIX_RANK=0 PMI_SIZE=1",
        "SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=8",
    ],
)
def test_a_process_on_its_own_needs_no_mpi(launch, assignments):
    assert launch(assignments).size == 1


@pytest.mark.parametrize(
    "assignments",
    [
        "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2",
        "PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=1",
        "PMIX_RANK=1 SLURM_STEP_NUM_TASKS=1",
        "PMIX_RANK=0",
        "MV2_COMM_WORLD_SIZE=2",
    ],
)
def test_a_process_that_may_have_partners_asks_for_mpi(launch, assignments):
    with pytest.raises(nbocl.Error, match="install nbocl's extra `mpi`"):
        launch(assignments)
