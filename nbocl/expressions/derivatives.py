"""Analytic derivatives. At a kink or a step they take the side that OpenMM takes."""

import math
from collections.abc import Callable, Mapping

from .graph import ONE, ZERO, Node, call, coefficient_of, variable, walk

# The slope of y = f(x), from x and y.
SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "sqrt": lambda x, y: 0.5 / y,
    "exp": lambda x, y: y,
    "log": lambda x, y: 1 / x,
    "sin": lambda x, y: call("cos", x),
    "cos": lambda x, y: -call("sin", x),
    "tan": lambda x, y: 1 + y**2,
    "asin": lambda x, y: ((1 - x) * (1 + x)) ** -0.5,
    "acos": lambda x, y: -(((1 - x) * (1 + x)) ** -0.5),
    "atan": lambda x, y: 1 / (1 + x**2),
    "sinh": lambda x, y: call("cosh", x),
    "cosh": lambda x, y: call("sinh", x),
    "tanh": lambda x, y: call("cosh", x) ** -2,
    "erf": lambda x, y: 2 / math.sqrt(math.pi) * call("exp", -(x**2)),
    "erfc": lambda x, y: -2 / math.sqrt(math.pi) * call("exp", -(x**2)),
    "abs": lambda x, y: 2 * call("step", x) - 1,
}
PIECEWISE_CONSTANT = ("floor", "step", "load")


def derivative(root: Node, name: str) -> Node:
    """Return the derivative by a variable."""
    return rate_of_change(root, {variable(name): ONE})


def rate_of_change(root: Node, rates: Mapping[Node, Node]) -> Node:
    """Return how fast the root changes when these nodes change at these rates, and other variables rest."""
    known = dict(rates)
    for node in walk([root], rates):
        resting = node.operation in PIECEWISE_CONSTANT or all(known[part] == ZERO for part in node.operands)
        known[node] = ZERO if resting else _chain_rule(node, known)
    return known[root]


def _chain_rule(node: Node, changes: Mapping[Node, Node]) -> Node:
    a, b = node.operands[0], node.operands[-1]
    da, db = changes[a], changes[b]
    match node.operation:
        case "add":
            return da + db
        case "multiply":
            return da * b + a * db
        case "power" if a.operation == "sqrt":  # x^1.5 has a slope at zero, though its root has none
            return node.detail / 2 * a ** (node.detail - 2) * changes[a.operands[0]]
        case "power":
            factor, rest = coefficient_of(da)
            return node.detail * (factor * node if rest == a else a ** (node.detail - 1) * da)
        case "pow":
            return b * a ** (b - 1) * da + call("log", a) * node * db
        case "atan2":
            return (da * b - a * db) / (a**2 + b**2)
        case "min":
            return call("select", call("step", a - b), db, da)
        case "max":
            return call("select", call("step", a - b), da, db)
        case "select":
            return call("select", a, changes[node.operands[1]], db)
    return SLOPES[node.operation](a, node) * da
