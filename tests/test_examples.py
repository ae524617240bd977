"""The scripts in examples/ and the Python in the manual run.

The blocks of a page run in order and share their names. One that needs the reader's own files or objects is
left out by putting the line ``<!-- not run -->`` before it; it must still be valid Python.
"""

import ast
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = [path for path in sorted(ROOT.glob("examples/*.py")) if not path.name.startswith(("mpi_", "fit_"))]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(path.read_text("utf-8"))
]


@pytest.fixture(autouse=True)
def like_the_root(monkeypatch, tmp_path):
    """Work where data/ is in reach, and where what is written does not litter the repository."""
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)


def skip_without_extras(path):
    for extra in re.findall(r"^(?:from|import) (ase|jax|torch)\b", path.read_text("utf-8"), re.MULTILINE):
        pytest.importorskip(extra, reason=f"{extra} is not installed")


def run_script(path, monkeypatch):
    skip_without_extras(path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as ending:
        assert not ending.code


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_a_script_runs(path, monkeypatch, capfd):
    run_script(path, monkeypatch)
    assert capfd.readouterr().out


def test_the_numpy_loop_conserves_energy(monkeypatch, capfd):
    run_script(ROOT / "examples/numpy_md.py", monkeypatch)
    _, potential, total = np.loadtxt(capfd.readouterr().out.splitlines()[2:]).T
    assert np.ptp(total) < 0.01 * np.ptp(potential)


def test_the_constrained_loop_conserves_energy(monkeypatch, capfd):
    run_script(ROOT / "examples/constrained_md.py", monkeypatch)
    _, potential, total = np.loadtxt(capfd.readouterr().out.splitlines()[2:]).T
    assert np.ptp(total) < 0.1 * np.ptp(potential)


def test_the_monte_carlo_changes_add_up(monkeypatch, capfd):
    run_script(ROOT / "examples/monte_carlo.py", monkeypatch)
    accepted, added_up, afresh = (float(line.split()[-1]) for line in capfd.readouterr().out.splitlines())
    assert 1000 < accepted < 4000 and added_up == pytest.approx(afresh, abs=0.1)


def test_the_fit_finds_the_force_fields_charges(monkeypatch, capfd):
    run_script(ROOT / "examples/fit_charges.py", monkeypatch)
    fitted, true = np.loadtxt(capfd.readouterr().out.splitlines()[1:], usecols=(1, 2)).T
    np.testing.assert_allclose(fitted, true, atol=0.005)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_pages_python_runs(path):
    skip_without_extras(path)
    text, names = path.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        source = "\n" * text.count("\n", 0, block.start(2)) + block[2]  # so that errors give the page's lines
        if block[1]:
            ast.parse(source, path)
        else:
            exec(compile(source, path, "exec"), names)
