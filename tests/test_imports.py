"""Imports run one way, and importing the package starts nothing."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import nbocl

PACKAGE = Path(nbocl.__file__).parent
PARTS = ["expressions"]
PARTS += ["model", "reference", "opencl", "engine", "parallel"]
PARTS += ["io", "dynamics", "calculators", "workflows", "plugins", "validation", "bench", "first_use", "cli"]
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path.parent != PACKAGE or path.stem[:2] != "__"]


def part_of(path):
    return path.relative_to(PACKAGE).with_suffix("").parts[0]


def imported_by(path):
    """Yield the full name of everything that a module imports, inside functions too."""
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_of(part):
    return [(path, name) for path in MODULES if part_of(path) == part for name in imported_by(path)]


def test_every_part_has_its_place():
    assert {part_of(path) for path in MODULES} <= set(PARTS)


@pytest.mark.parametrize("part", PARTS[:-1])
def test_a_part_imports_only_parts_above_it(part):
    allowed = [["nbocl", name] for name in PARTS[: PARTS.index(part) + 1]]
    for path, name in imports_of(part):
        if name.startswith("nbocl.model.errors."):  # which every part may raise
            continue
        assert name.split(".")[0] != "nbocl" or name.split(".")[:2] in allowed, f"{path} imports {name}"


@pytest.mark.parametrize("command", ["prepare", "run", "rerun", "free_energy"])
def test_a_command_and_its_helpers_use_only_public_names(command):
    public, waiting, seen = {"nbocl", *(f"nbocl.{name}" for name in nbocl.__all__)}, [command], set()
    while waiting:
        seen.add(module := waiting.pop())
        path = PACKAGE / "cli" / f"{module}.py"
        own = {name for name in imported_by(path) if name.split(".")[0] == "nbocl"}
        helpers = {name for name in own if name.startswith("nbocl.cli.")}
        waiting += {name.split(".")[2] for name in helpers} - seen
        used = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if type(node) is ast.Attribute]
        own |= {f"nbocl.{node.attr}" for node in used if getattr(node.value, "id", None) == "nbocl"}
        assert own - helpers <= public, path
        others = [node.attr for node in used if getattr(node.value, "id", None) != "self"]
        assert not [name for name in others if name.startswith("_") and not name.endswith("__")], path
    assert {"values", "messages"} <= seen


@pytest.mark.parametrize("part", ["expressions", "model", "reference"])
def test_the_model_and_the_reference_know_nothing_of_opencl(part):
    assert not [path for path, name in imports_of(part) if name.startswith("pyopencl")]


def test_the_engine_shares_no_physics_with_the_reference():
    for part in ("opencl", "engine", "parallel", "calculators", "dynamics"):
        assert not [path for path, name in imports_of(part) if name.startswith("nbocl.reference")]


def test_importing_touches_neither_opencl_platforms_nor_openmm():
    script = """
import sys
import pyopencl
pyopencl.get_platforms = pyopencl._cl.get_platforms = lambda: sys.exit("the platforms were listed")
import nbocl
sys.exit("OpenMM was imported" if "openmm" in sys.modules else 0)
"""
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
