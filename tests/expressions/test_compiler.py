"""Parsing, derivatives and tables against OpenMM, and what a bad expression is told."""

import copy
import pickle
import re
import time

import numpy as np
import openmm
import pytest
from random_expressions import openmm_values, random_expression

import nbocl
from nbocl.engine.forces.pair_expression import _modified
from nbocl.expressions.derivatives import derivative
from nbocl.expressions.evaluation import evaluate
from nbocl.expressions.graph import fixed_parts, variable
from nbocl.expressions.parser import MOST_CHARACTERS, MOST_NESTING, parse
from nbocl.expressions.source import statements
from nbocl.expressions.tabulated import Tabulated
from nbocl.io.openmm.functions import read_functions


def values(text, points, functions=None):
    root = parse(text, "xyz", functions)
    roots = [root, *(derivative(root, name) for name in "xyz")]
    return np.transpose(evaluate(roots, dict(zip("xyz", np.transpose(points), strict=True))))


def test_random_expressions_have_openmms_values_and_gradients():
    random = np.random.default_rng(1)
    for _ in range(300):
        text, points = random_expression(random), random.uniform(-1.5, 1.5, (4, 3))
        np.testing.assert_allclose(
            values(text, points), openmm_values(text, points), 1e-9, 1e-9, err_msg=text
        )


@pytest.mark.parametrize(
    "text",
    [
        "-x^2 + 2^-y*z + x^y^z - -z",
        "x/y/z - x-y-z + x/-y*z",
        "a; a = b*x; b = y; a = z",
        "x*y; x = 2*x",
        "λ.1' + 1; λ.1' = x\n\t*y;; unused = nothing",
        "(-x)^3 + (-x)^floor(y) + x^100 + (x^9)^9 + (1e3*x)^-30",
        "step(x-1) + delta(y-2) + abs(x-1) + min(x, y-1) + 3*max(y, z-1)",
        "sqrt((x-1)^2 + (y-2)^2)^2",
        "max(0, x-1.05)^1.5 + (y-2)^2*abs(z-3)^2.5 + max(0, x-2)^floor(z+2)",
        "select(x-1, 1/(x-1), y)",
    ],
)
def test_precedence_definitions_and_kinks_are_openmms(text):
    points = [[1.0, 2.0, 3.0], [1.1, 1.3, 0.7]]
    np.testing.assert_allclose(values(text, points), openmm_values(text, points), 1e-12)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("kind", ["natural", "periodic", "discrete"])
def test_tabulated_functions_are_openmms(axes, kind):
    random, shape = np.random.default_rng(axes), (7, 5, 6)[:axes]
    grid, ranges = random.normal(size=shape), [(-1.0, 2.0), (0.5, 1.5), (-2.0, 2.0)][:axes]
    if kind == "periodic":
        grid = np.pad(grid[(slice(-1),) * axes], (0, 1), "wrap")
    sizes, flat = shape * (axes > 1), grid.ravel("F")
    if kind == "discrete":
        theirs = getattr(openmm, f"Discrete{axes}DFunction")(*sizes, flat)
        points = random.uniform(-0.4, 4.4, (60, 3))
    else:
        spline = getattr(openmm, f"Continuous{axes}DFunction")
        theirs = spline(*sizes, flat, *np.ravel(ranges), kind == "periodic")
        points = random.uniform([-1.3, 0.3, -2.5], [2.3, 1.7, 2.5], (60, 3))
        points[:2] = [[2, 1.5, 2], [-1, 0.5, -2]]
    force = openmm.CustomNonbondedForce("0")
    force.addTabulatedFunction("f", copy.deepcopy(theirs))
    text = f"z*f({', '.join('xyz'[:axes])})"
    expected = openmm_values(text, points, {"f": theirs})
    np.testing.assert_allclose(values(text, points, read_functions(force)), expected, 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("x + (y*2", "(y*2", "never closed"),
        ("x + y)*2", ")*2", "closes nothing"),
        ("2x", "x", "operator is missing"),
        ("x**2", "**2", "written with ^"),
        ("x + * y", "* y", "is missing here"),
        ("x +", "", "is missing here"),
        ("", "", "is missing here"),
        ("1 + sine(x)", "sine(x)", "did you mean 'sin'"),
        ("1 + min(x)", "min(x)", "takes 2 arguments, not 1"),
        ("x*kappa", "kappa", "the known ones are x, y, z"),
        ("a; b=x; a=b", "b", "defined after"),
        ("x; y+1", "y+1", "name = expression"),
        ("E = x", "= x", "has no name"),
        ("x*1e999", "1e999", "too large"),
        ("__import__('os')", "__import__('os')", "no function"),
    ],
)
def test_an_error_points_at_the_place(text, marked, words):
    with pytest.raises(nbocl.Error, match=re.escape(words)) as caught:
        parse(text, "xyz")
    _, line, mark = str(caught.value).split("\n")
    assert line[mark.index("^") :] == marked


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x+" * MOST_CHARACTERS + "x", "characters"),
        ("(" * 5000 + "x" + ")" * 5000, "nested"),
        ("-" * 5000 + "x", "nested"),
        ("x^" * 5000 + "x", "nested"),
        ("+".join(f"f(x+{n},y,z)" for n in range(1000)), "operations"),
    ],
    ids=range(5),
)
def test_an_expression_past_a_limit_is_refused_quickly(text, words):
    table = Tabulated(np.ones((3, 3, 3)), [(0, 1)] * 3)
    start = time.process_time()
    with pytest.raises(nbocl.Error, match=words):
        parse(text, "xyz", {"f": table})
    assert time.process_time() - start < 2


def test_expressions_at_the_limits_are_taken():
    nested = "abs(" * MOST_NESTING + "x" + ")" * MOST_NESTING
    long = "+".join(f"{n}*x^2+y" for n in range(1000))
    # Written out, this one would have 2^200 leaves.
    doubling = "a0;" + ";".join(f"a{n}=max(a{n + 1},a{n + 1}-1)" for n in range(200)) + ";a200=x"
    for text, expected in (
        (nested, [2, 1, 0, 0]),
        (long, [1999000, 1998000, 1000, 0]),
        (doubling, [2, 1, 0, 0]),
    ):
        np.testing.assert_allclose(values(text, [[2, 1, 0]])[0], expected)
        assert pickle.loads(pickle.dumps(parse(text, "xy"))) == parse(text, "xy")


def test_no_text_of_an_expression_reaches_the_source():
    name = '"}#evil\\'
    source = statements(
        {"out": parse(f"sin({name})*hidden; hidden={name}^2", [name])}, {variable(name): "given"}
    )
    assert set(re.findall(r"[A-Za-z_]\w+", re.sub(r"t\d+_", "", source))) == {
        "const",
        "real",
        "given",
        "fn_sin",
        "out",
    }


@pytest.mark.parametrize(("text", "most"), [("A/r^12 - B/r^6", 10), ("4*A*((B/r)^12 - (B/r)^6)", 12)])
def test_lennard_jones_takes_a_few_multiplications_and_no_division(text, most):
    r, scale = variable("r"), _modified(parse(text, "ABr"), nbocl.Settings())[1]
    inputs = {r: "r", r**-1: "inverse_r", r**2: "r_squared"} | {
        part: "c" for part in fixed_parts([scale], "AB")
    }
    source = statements({"scale": scale}, inputs)
    assert "/" not in source and "fn_" not in source
    assert source.count(" * ") <= most
    expected = 12 * 2 / 0.5**14 - 6 * 3 / 0.5**8 if text[0] == "A" else 8 * (12 * 6**12 - 6 * 6**6) / 0.5**2
    assert evaluate([scale], {"A": 2, "B": 3, "r": 0.5})[0] == pytest.approx(expected)
