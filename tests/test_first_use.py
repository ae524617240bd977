"""A device is checked against known answers before its first use, and refused if it fails."""

import re

import pytest

import nbocl
from nbocl.opencl import programs, sources, trust

PAIR = nbocl.Particles([1, -1], 0.3, 1.0)


@pytest.fixture
def unchecked(monkeypatch, tmp_path):
    """No device has passed yet, and programs are put together afresh."""
    monkeypatch.setattr(trust, "user_cache_path", lambda: tmp_path)
    monkeypatch.setattr(trust, "_cleared", set())
    monkeypatch.setattr(programs, "_compile", programs._compile.__wrapped__)
    return tmp_path


def test_a_pass_is_remembered_between_processes(unchecked, monkeypatch):
    runs = []
    monkeypatch.setattr(trust, "checks", [*trust.checks, runs.append])
    for _ in range(2):
        nbocl.Nonbonded(PAIR).close()
        trust._cleared.clear()  # all that a process itself remembers
    assert len(runs) == len(list(unchecked.glob("nbocl/passed-*"))) == 1


@pytest.mark.parametrize(
    ("file", "right", "wrong", "figure"),
    [
        # The error of native_rsqrt on Intel's runtime.
        (
            "forces/cluster.h",
            "= inverse_root_of(r_squared)",
            "= 1.00006f * inverse_root_of(r_squared)",
            "forces",
        ),
        ("pme/splines.h", "(-strength)", "(NAN * strength)", "not a number"),
        ("dynamics/operations.h", "[a] += step->dt", "[a] += 1.001f * step->dt", "momenta"),
    ],
    ids=["pairs", "mesh", "step"],
)
def test_a_spoilt_kernel_is_refused_with_the_figures(unchecked, edit_kernels, file, right, wrong, figure):
    assert right in sources.read(file)
    edit_kernels(lambda name, text: text.replace(right, wrong) if name == file else text)
    with pytest.raises(nbocl.Error, match="failed nbocl's first-use check") as refusal:
        nbocl.Nonbonded(PAIR)
    errors = re.findall(r"(\S+) in the ([a-z ]+) \(limit (\S+)\)", str(refusal.value))
    over = [name for error, name, limit in errors if float(error) > float(limit)]
    assert figure in (over or str(refusal.value)) and "nm apart" not in str(refusal.value)
    assert not list(unchecked.iterdir()) and not trust._cleared
