"""Expressions whose intermediate values leave single precision, although their results do not."""

import numpy as np
import openmm
import pytest
from random_expressions import openmm_values, random_expression
from samples import openmm_state
from test_generated_source import on_device

import nbocl
from nbocl.expressions.derivatives import derivative
from nbocl.expressions.evaluation import evaluate
from nbocl.expressions.parser import parse
from nbocl.expressions.scaling import without_overflow

# x runs to 7, y is 0.7 and z is 40, so that OpenMM's double precision just holds the squares in the slopes.
AT_RISK = [
    "-5/(1+exp(50*(x-y)))",
    "exp(50*(x-y))/(1+exp(50*(x-y)))",
    "1/(1+exp(-50*(x-5)))^2",
    "log(1+exp(50*(x-y)))/50",
    "log(exp(-40*x)+exp(-z*(x+0.1)))",
    "log(cosh(z*(x-y)))",
    "1/cosh(z*(x-y))",
    "sinh(z*(x-y))/cosh(z*(x-y))",
    "tanh(z*(x-y))",
    "tanh(exp(z*(x-y)))",
    "atan(exp(z*(x-y)))",
    "exp(-exp(z*(x-y)))",
    "exp(z*x)*exp(-z*(x+0.01*y))",
    "sqrt(1+exp(z*x))*exp(-20*x)",
    "log(max(exp(z*(x-y)), 2))",
    "step(y-x)*exp(z*(x-y))",
    "exp(100)/(exp(100)+exp(z*x))",
    "(x/y)^12/(1+(x/y)^12)",
    "(1-(x/y)^50)/(1-(x/y)^100)",
    "(x/y)^z/(1+(x/y)^z)",
    "x^50/(x^50+0.15^50)",
    "(0.5+(x/0.3)^48)^(1/48)",
    "exp(-(x/y)^60)",
    "1/(1+(y-x)^(z+11))",
]
ORDINARY = [
    "y*(1-exp(-z*(x-0.1)))^2",  # Morse
    "y*exp(-z*x) - z/x^6",  # Buckingham
    "y*exp(-(x-z)^2/2)",
    "y*exp(-z*x)/x",
    "4*y*((z/x)^12-(z/x)^6)*step(1-x)",
    "y*(s^2-s); s=1/(0.5*(1-y)+(x/z)^6)",  # a soft core
    "y*(1.07/(x/z+0.07))^7*(1.12/((x/z)^7+0.12)-2)",  # buffered 14-7
    "(1-exp(-z*x)*(1+z*x+(z*x)^2/2))*y/x^10",  # Tang and Toennies's damping
    "y*tanh(z*x)",
    "y*erfc(z*x)/x",
]


def with_slope(text):
    root = parse(text, "xyz")
    return [root, derivative(root, "x")]


@pytest.mark.parametrize("where", ["float", "float16", "host"])
def test_values_and_slopes_are_openmms(where):
    points = np.float32([[x, 0.7, 40] for x in np.geomspace(0.1, 7, 64)]).astype(float)
    roots = [node for text in AT_RISK for node in with_slope(text)]
    if where == "host":
        computed = np.array(evaluate(roots, dict(zip("xyz", points.T, strict=True))))
    else:
        computed = on_device(roots, points, where)
    for text, pair in zip(AT_RISK, computed.reshape(len(AT_RISK), 2, -1), strict=True):
        for found, expected in zip(pair, openmm_values(text, points, {}).T, strict=False):
            assert np.isfinite(expected).all(), text
            # An exponent of 300 is rounded by 3e-5, and so is its exponential, relatively.
            share = 1e-10 if where == "host" else 3e-5
            np.testing.assert_allclose(found, expected, 0, share * max(abs(expected).max(), 40), err_msg=text)


def test_scaled_random_expressions_have_openmms_values():
    random = np.random.default_rng(5)
    points = random.uniform(-1.5, 1.5, (8, 3))
    for _ in range(40):
        inner, definitions = random_expression(random).split(";", 1)
        text = f"log(1+exp(x/2)) * ({inner.replace('y', 'sinh(y)')}); {definitions}"
        found = evaluate(with_slope(text), dict(zip("xyz", points.T, strict=True)))
        np.testing.assert_allclose(found, openmm_values(text, points).T[:2], 1e-9, 1e-9, err_msg=text)


def test_the_host_can_overflow_where_a_device_does():
    roots = [parse("exp(x)", "x")]
    assert evaluate(roots, {"x": 100})[0] == pytest.approx(np.exp(100))
    assert evaluate(roots, {"x": 100}, np.float32)[0] == np.inf


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_potentials_are_compiled_as_they_are(text):
    assert without_overflow(with_slope(text)) == with_slope(text)


def pair_system(force):
    system, plain = openmm.System(), openmm.NonbondedForce()
    for _ in range(2):
        system.addParticle(12)
        plain.addParticle(0, 0.3, 0)
    system.addForce(plain)
    system.addForce(force)
    return system


@pytest.mark.parametrize("kind", ["bond", "pair"])
def test_a_native_contact_has_openmms_energy_and_forces_at_any_distance(kind):
    text = "-5/(1+exp(50*(r-0.72))) + log(1+exp(30*(r-2)))"
    if kind == "bond":
        force = openmm.CustomBondForce(text)
        force.addBond(0, 1)
    else:
        force = openmm.CustomNonbondedForce(text)
        force.addParticle(), force.addParticle()
    system = pair_system(force)
    with nbocl.Potential(nbocl.from_openmm(system)) as potential:
        for r in (0.7, 2.0, 2.6, 6.0):
            positions = np.array([[0, 0, 0], [0.6 * r, 0.8 * r, 0]])
            result, (energy, forces) = potential.compute(positions), openmm_state(system, positions)
            assert result.energy == pytest.approx(energy, rel=2e-5)
            np.testing.assert_allclose(result.forces, forces, rtol=2e-5)
        # Here double precision overflows too, and only the closed form is left.
        result = potential.compute([[0, 0, 0], [50, 0, 0]])
        assert (result.energy, result.forces[0, 0]) == pytest.approx((30 * 48, 30), rel=2e-5)


def test_a_row_that_is_out_of_range_is_named():
    force = openmm.CustomBondForce("exp(a*r)/(1+exp(10*r))")
    force.addPerBondParameter("a"), force.setName("wall")
    force.addBond(0, 1, [1]), force.addBond(0, 1, [100])
    with (
        nbocl.Potential(nbocl.from_openmm(pair_system(force))) as potential,
        pytest.raises(nbocl.Error, match="row 1 of the term 'wall'"),
    ):
        potential.compute([[0, 0, 0], [2, 0, 0]])
