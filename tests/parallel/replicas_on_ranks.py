"""Two ranks share replicas, and each compares them with all of the replicas in one process of its own."""

import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

import nbocl
from nbocl.model.errors import BlowUpError, InputError

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("", "dynamics")]
from test_replicas import WELLS, advanced, wells  # noqa: E402

WORLD, FOLDER = MPI.COMM_WORLD, Path(sys.argv[1])
OPTIONS = dict(pressure=2, friction=5, seed=1)


def assert_agree(shared, alone):
    assert advanced(shared, 10)[0] == advanced(alone, 10)[0]
    np.testing.assert_array_equal(shared.acceptance, alone.acceptance)
    np.testing.assert_allclose(shared.reduced_energies(), alone.reduced_energies(), rtol=1e-4)
    for first, second in zip(shared, alone, strict=True):
        np.testing.assert_allclose(first.positions(), second.positions(), atol=1e-5)
        assert first.measure().volume == pytest.approx(second.measure().volume, rel=1e-5)


with (
    nbocl.Replicas(wells(), WELLS, comm=WORLD, **OPTIONS) as shared,
    nbocl.Replicas(wells(), WELLS, **OPTIONS) as alone,
):
    assert len(shared._run.setup.conditions) == 2
    assert_agree(shared, alone)
    assert shared.acceptance.min() > 0

    shared.save(FOLDER / "shared.chk")
    expected = advanced(shared, 3)
    shared.restore(FOLDER / "shared.chk")
    assert advanced(shared, 3) == expected
    for each in (shared, alone):  # a checkpoint does not depend on the number of ranks
        each.restore(FOLDER / "shared.chk")
    assert_agree(shared, alone)

    target = shared.steps + 30
    shared[3].set_state(velocities=np.full((4, 3), 500))
    with pytest.raises(BlowUpError, match="replica 3"):
        shared.step(30)
    assert [shared[number].measure().step for number in range(3)] == [target] * 3

with pytest.raises(InputError, match="2 ranks cannot share 1"):
    nbocl.Replicas(wells(), WELLS[:1], comm=WORLD)
with pytest.raises(InputError, match="different systems, states or seeds"):
    nbocl.Replicas(wells(), WELLS, seed=WORLD.rank, comm=WORLD)
print("agreed")
