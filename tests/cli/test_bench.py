"""nbocl bench reports on real work. Nothing here judges a speed."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from samples import AMBER14, DATA

import nbocl
from nbocl.bench.systems import tiled
from nbocl.opencl import choose_device

WATER = [DATA / "water.pdb", "--forcefield", "amber14/tip3p.xml"]


@pytest.mark.usefixtures("separate_launches")
def test_the_figures_and_the_trace_are_those_of_the_work(command):
    outcome = command("bench", "--atoms", 650, "--seconds", 0, "--json", "--trace", "trace.json")
    found = json.loads(outcome.out)
    density = 648 / (6 * 0.3119) ** 3
    assert found["atoms"] == 648
    assert found["pairs"] == pytest.approx(648 / 2 * density * 4 / 3 * math.pi * 0.9**3, rel=0.02)
    assert {"pair_forces", "search_pairs", "integrate"} <= found["step_stages_us"].keys()
    cpus_own = 2 * (choose_device().kernels == "cpu")  # bin_clusters and add_up_threads
    assert 3 < found["launches_per_step"] - cpus_own < 11
    assert 200 < found["device_bytes"] / 648 < 2000
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {event["args"]["name"] for event in events if event["name"] == "thread_name"} == {
        "step",
        "pairs",
        "local",
        "mesh",
    }
    assert sum(event["name"] == "pair_forces" for event in events) >= 60


def test_a_users_system_gets_a_table(command):
    outcome = command("bench", *WATER, "--seconds", 0)
    assert outcome.status == 0
    assert all(words in outcome.out for words in ("1,575 atoms", "ns/day", "bytes an atom", "pair_forces"))


@pytest.mark.parametrize(
    ("arguments", "message"), [([*WATER, "--atoms", 10], "--atoms is for"), (["--tile", 2], "need files")]
)
def test_options_that_would_be_ignored_are_refused(command, arguments, message):
    outcome = command("bench", *arguments)
    assert outcome.status == 1 and message in outcome.err


def test_eight_tiles_have_eight_times_the_energy_and_the_same_forces():
    one = nbocl.load(DATA / "peptide.pdb", forcefield=AMBER14)
    eight, settings = (
        tiled(one, 2),
        nbocl.Settings(cutoff=0.5, coulomb="reaction-field", tail_correction=False),
    )
    small, large = (
        nbocl.reference.compute(each.particles, settings, each.positions, each.box) for each in (one, eight)
    )
    assert large.energy == pytest.approx(8 * small.energy, rel=1e-10)
    np.testing.assert_allclose(large.forces, np.tile(small.forces, (8, 1)), atol=1e-6)
    assert len(eight._bonded.angles.atoms) == 8 * len(one._bonded.angles.atoms)
    assert eight.constraints.pairs.max() == one.constraints.pairs.max() + 7 * len(one.masses)
