"""A CPU with many threads. PoCL reads their number once, so each count runs in a process of its own."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import nbocl
from nbocl.bench.systems import water_lattice
from nbocl.opencl.devices import choose_device
from nbocl.validation.allowance import cutoff_allowance
from nbocl.validation.errors import Errors, relative_errors

THREADS = 40
JOB = """
import pickle, sys
import nbocl
from nbocl.bench.systems import water_lattice

water = water_lattice(16)
with nbocl.Nonbonded(water.particles, water.settings) as nonbonded:
    moves = [0, 0, 0.02, 0.5, 0]  # the same list, and then new ones that the threads divide otherwise
    results = [nonbonded.compute(water.positions + move, water.box, virial=True) for move in moves]
    (locality,) = nonbonded._open().pipeline.localities
    reached = locality.pair_list.reached.read(nonbonded.queue).sum() / (locality.i.slots // 8)
ends = []
for _ in range(2):
    with nbocl.Simulation(water, temperature=300, seed=1) as simulation:
        simulation.step(20)
        ends.append(simulation.positions())
pickle.dump((locality.pair_list.threads, reached, moves, results, ends), sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def many():
    if choose_device().kernels != "cpu":
        pytest.skip("the device does not run the CPU kernels")
    counts = dict.fromkeys(("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"), str(THREADS))
    done = subprocess.run([sys.executable, "-c", JOB], env=os.environ | counts, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def test_all_threads_work_and_few_of_them_reach_any_one_atom(many):
    threads, reached, *_ = many
    assert threads == THREADS and 1 < reached < THREADS / 3


def test_the_forces_are_those_of_few_threads(many):
    _, _, moves, results, _ = many
    water = water_lattice(16)
    with nbocl.Nonbonded(water.particles, water.settings) as nonbonded:
        for move, result in zip(moves, results, strict=True):
            frame = water.positions + move, water.box
            allowance = cutoff_allowance(water.particles, water.settings, *frame)
            errors = relative_errors(result, nonbonded.compute(*frame, virial=True), allowance)
            assert errors.within(Errors(1e-5, 1e-5, 1e-5, 1e-5)), errors


def test_the_bits_repeat(many):
    *_, results, ends = many
    np.testing.assert_array_equal(results[0].forces, results[1].forces)
    np.testing.assert_array_equal(*ends)
