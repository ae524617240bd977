"""The distributed calculator, on real ranks. One job of four ranks gathers what most of these tests judge."""

import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from launcher import mpiexec
from slab_systems import ATOMS, BOX, PARTICLES, POSITIONS, STEPS, assert_agree, film

import nbocl

SCRIPT = Path(__file__).with_name("on_ranks.py")
EXAMPLE = Path(__file__).parents[2] / "examples" / "mpi_md.py"
CACHES = ("POCL_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH")

any_size = pytest.mark.parametrize("ranks", [1, 2, 3, 4])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder, cache = tmp_path_factory.mktemp("job"), tmp_path_factory.mktemp("cache")
    return mpiexec(4, SCRIPT, "everything", folder, **dict.fromkeys(CACHES, str(cache))), folder, cache


@pytest.fixture(scope="module")
def seen(job):
    process, folder, _ = job
    assert process.returncode == 0, process.stderr
    return pickle.loads((folder / "seen.pickle").read_bytes())


def test_four_ranks_start_at_once_on_an_empty_kernel_cache(job):
    process, _, cache = job
    assert process.returncode == 0, process.stderr
    assert any(path.is_file() for path in cache.rglob("*")), "the ranks used some other cache"


@any_size
def test_ranks_agree_with_one_domain_while_atoms_change_owner(seen, run, ranks):
    frames = seen[ranks]["drift"]
    for frame, (positions, box, expected) in zip(frames, run, strict=True):
        assert_agree(frame["result"], expected, positions, box)
        assert all(frame["carried"])
    if ranks > 1:
        owners = np.array([frame["owners"] for frame in frames])
        assert 2 <= np.diff(owners, axis=0).any(axis=1).sum() <= len(frames) // 2
        assert (owners[0] != owners[-1]).mean() > 0.1


def test_a_rank_holds_its_slab_and_one_layer_only(seen):
    # A quarter of the box, a layer of 1.4 nm in 7.2, and the partners of a few distant pairs.
    assert max(max(frame["held"]) for frame in seen[4]["drift"]) < 0.55 * ATOMS


def test_forces_are_right_without_migration(seen, run):
    frames = seen[3]["unmigrated"]
    for frame, (positions, box, expected) in zip(frames, run, strict=True):
        assert_agree(frame["result"], expected, positions, box)
        np.testing.assert_array_equal(frame["owners"], frames[0]["owners"])


@any_size
def test_a_film_with_an_empty_rank_agrees_with_one_domain(seen, whole, ranks):
    result, owners = seen[ranks]["film"]
    assert len(set(owners)) == max(ranks - 1, 1)
    assert_agree(result, whole.compute(*film(), virial=True), *film())


def test_the_halo_arrives_while_the_local_kernel_is_under_way(seen):
    assert seen[3]["overlap"] == [True] * 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("device", "no OpenCL device matches 'no such make'"),
        ("settings", "different particles or settings"),
        ("atoms", "atom 0 is given 3 times"),
        ("payload", "a payload has shape"),
        ("shape", "this rank's positions must have shape"),
        ("box", "the ranks disagree on the box"),
        ("lost", r"atom \d+ is at \[nan"),
        *((f"far {size}", r"atom \d+ is at \[1") for size in (1e24, 1e30, 1e300)),
        ("clash", r"atoms \d+ and \d+ are 0.00173 nm apart"),
        *((step, "fell off the bus") for step in STEPS),
    ],
)
def test_a_fault_on_one_rank_is_raised_on_all(seen, fault, message):
    messages = seen[3]["faults"][0][fault]
    assert len(messages) == 3 and all(re.search(message, each) for each in messages), messages


def test_the_call_after_the_faults_is_right(seen, whole):
    assert_agree(seen[3]["faults"][1], whole.compute(POSITIONS, BOX, virial=True), POSITIONS, BOX)


@pytest.mark.parametrize("how", ["raise", "exit"])
def test_a_rank_that_dies_in_its_own_code_ends_the_job(how):
    process = mpiexec(2, SCRIPT, how)
    assert process.returncode != 0 and "the integrator broke" in process.stderr


def test_the_example_conserves_energy():
    process = mpiexec(2, EXAMPLE, 200)
    assert process.returncode == 0, process.stderr
    totals = np.array(re.findall(r"total (\S+)", process.stdout), float)
    # Velocity Verlet's own wobble at this step is a few parts in 10⁴; a lost halo force would be percents.
    assert len(totals) == 10 and np.ptp(totals) < 1e-3 * abs(totals.mean())


def test_without_mpi4py_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(nbocl.Error, match="extra `mpi`"):
        nbocl.DistributedNonbonded(PARTICLES)


def test_ranks_share_lj_pme_and_a_pair_expression_with_the_longer_cutoff():
    process = mpiexec(2, SCRIPT.with_name("flavours_on_ranks.py"))
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("agreed") == 4


def test_two_ranks_share_replicas_and_agree_with_one(tmp_path):
    process = mpiexec(2, Path(__file__).with_name("replicas_on_ranks.py"), tmp_path)
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("agreed") == 2
