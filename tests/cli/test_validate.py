"""nbocl validate passes a sound device, and fails one that is slightly wrong."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from samples import DATA

from nbocl.opencl import choose_device
from nbocl.opencl.trust import require_checked
from nbocl.validation import checks
from nbocl.validation.flavours import covering_flavours

WATER = (DATA / "water.pdb", "--forcefield", "amber14/tip3p.xml", "--cutoff", 0.9)


@pytest.fixture
def short_suite(monkeypatch):
    """Two rows, of those that test_flavours.py compiles in any case."""
    flavours = [
        flavour for flavour in covering_flavours() if flavour.output == "virial" and flavour.box != "no box"
    ]
    monkeypatch.setattr(sys.modules["nbocl.cli.validate"], "covering_flavours", lambda: flavours[:2])


def test_the_built_in_suite_passes(command, short_suite):
    outcome = command("validate")
    assert outcome.status == 0, outcome.err
    assert "Device:" in outcome.out
    assert outcome.out.count(" ok ") == 2


def test_a_users_system_passes_on_a_fine_mesh_and_on_its_own(command):
    outcome = command("validate", *WATER)
    assert outcome.status == 0, outcome.out
    assert "All 5 checks passed" in outcome.out
    assert "own mesh" in outcome.out


@pytest.mark.parametrize(
    "spoil",
    [
        lambda result: replace(result, forces=result.forces * 1.0002),
        lambda result: replace(result, forces=np.vstack([result.forces[1:], [np.nan] * 3])),
        lambda result: replace(result, terms={**result.terms, "lj": result.terms["lj"] * 1.001}),
        lambda result: replace(result, virial=result.virial * 1.01),
        lambda result: replace(result, shift_forces=result.shift_forces * 1.01),
    ],
    ids=["forces", "nan", "lj", "virial", "shift forces"],
)
def test_a_small_error_fails_the_command(command, short_suite, monkeypatch, spoil):
    require_checked(choose_device())  # or the first-use check would find the error first
    compute = checks.Nonbonded.compute
    monkeypatch.setattr(checks.Nonbonded, "compute", lambda *given, **named: spoil(compute(*given, **named)))
    outcome = command("validate")
    assert outcome.status == 1
    assert outcome.out.count("FAILED") == 2
    assert "2 of 2 checks are over their limits" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"), [(("--cutoff", 1.2), "give files"), ((WATER[0], "--all"), "built-in suite")]
)
def test_options_that_would_be_ignored_are_refused(command, arguments, message):
    outcome = command("validate", *arguments)
    assert outcome.status == 1
    assert message in outcome.err
