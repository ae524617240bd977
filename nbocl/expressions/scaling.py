"""Rewriting an expression so that nothing overflows on the way to a result that is in range.

Each steep node, and all arithmetic on it, is carried as a mantissa and an exponent of 2. Scaling by a power
of 2 is exact, so no digits are lost. The rewritten graph has two further operations: ``ldexp(m, k)`` is
m × 2^k for a whole k, and ``exponent(x)`` is log₂|x| rounded down, or ``EXPONENT_OF_ZERO``.
"""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .graph import ONE, ZERO, Node, call, constant, is_constant, walk
from .overflow import Growth, growths, hides_overflow, is_steep

EXPONENT_OF_ZERO = -1e30
LARGEST_EXPONENT = 1e18
LN2_HEAD = 0.693359375
"""The first bits of ln 2. They are so few that whole multiples of this are exact."""
ARITHMETIC = ("add", "multiply", "power", "pow", "sqrt", "log", "abs", "min", "max", "select", "step")


class Scaled(NamedTuple):
    """The number mantissa × 2^exponent."""

    mantissa: Node
    exponent: Node = ZERO

    def plain(self) -> Node:
        """Return it as an ordinary number, which may be infinite or 0."""
        return _ldexp(*self)

    def magnitude(self) -> Node:
        """Return log₂ of its size, rounded down."""
        if is_constant(self.mantissa) and self.mantissa != ZERO:
            return self.exponent + (math.frexp(self.mantissa.detail)[1] - 1)
        return self.exponent + Node("exponent", (self.mantissa,))

    def with_exponent(self, exponent: Node) -> "Scaled":
        """Return the same number with another exponent."""
        return Scaled(_ldexp(self.mantissa, self.exponent - exponent), exponent)

    def normalised(self) -> "Scaled":
        """Return the same number with a mantissa of a size from 1 to 2."""
        own = Scaled(self.mantissa).magnitude()
        return Scaled(_ldexp(self.mantissa, -own), self.exponent + own)


def without_overflow(roots: Iterable[Node], known: Collection[Node] = ()) -> list[Node]:
    """Return roots of the same values. Those of an expression that runs no risk are returned unchanged.

    Args:
        known: Nodes that are inputs, and are not entered.
    """
    roots = list(roots)
    order = list(walk(roots, known))
    found = growths(order, known)
    is_at_risk = any(hides_overflow(node, found) for node in order)
    numbers = {node: Scaled(node) for node in known}
    for node in order:
        operands = [numbers[operand] for operand in node.operands]
        is_scaled = node.operation in ARITHMETIC and any(each.exponent != ZERO for each in operands)
        if is_scaled or (is_at_risk and is_steep(node, found[node])):
            numbers[node] = _scaled(node, operands)
        else:
            numbers[node] = Scaled(_plain(node, tuple(each.plain() for each in operands), found))
    return [numbers[root].plain() for root in roots]


def _plain(node: Node, operands: tuple[Node, ...], found: dict[Node, Growth]) -> Node:
    """Return a node's operation on ordinary numbers. A step switches off even an infinite factor."""
    rebuilt = node if operands == node.operands else Node(node.operation, operands, node.detail)
    for gate in (0, 1) if node.operation == "multiply" else ():
        if found[node.operands[gate]].is_gate and found[node.operands[1 - gate]].is_unbounded:
            return call("select", operands[gate], rebuilt, 0)
    return rebuilt


def _scaled(node: Node, operands: list[Scaled]) -> Scaled:
    if is_constant(node):
        return Scaled(*map(constant, math.frexp(node.detail)))
    a, b = operands[0], operands[-1]
    match node.operation:
        case "multiply":  # it is not simplified, which might take a known node apart
            return Scaled(Node("multiply", (a.mantissa, b.mantissa)), a.exponent + b.exponent)
        case "add":
            return _sum(a, b)
        case "power":
            mantissa, exponent = a.normalised()
            power = Scaled(mantissa**node.detail, exponent * node.detail)
            return power.normalised() if abs(node.detail) > 8 else power
        case "pow":
            return _pow(a, b.plain())
        case "sqrt":
            half = call("floor", a.magnitude() / 2)
            return Scaled(call("sqrt", a.with_exponent(2 * half).mantissa), half)
        case "log":
            return Scaled(_log(a))
        case "exp":
            return _exp(a.plain())
        case "sinh" | "cosh":  # beyond ±20, either is an exponential to the last digit
            inner = call("max", call("min", a.plain(), 20), -20)
            mantissa, exponent = _exp(call("abs", a.plain()) - call("abs", inner))
            return Scaled(call(node.operation, inner) * mantissa, exponent).normalised()
        case "abs":
            return Scaled(call("abs", a.mantissa), a.exponent)
        case "step":
            return Scaled(call("step", a.mantissa))
        case "min" | "max":
            is_greater = call("step", _sum(a, Scaled(-b.mantissa, b.exponent)).mantissa)
            return _select(is_greater, a, b) if node.operation == "max" else _select(is_greater, b, a)
    return _select(a.mantissa, operands[1], b)


def _ldexp(mantissa: Node, exponent: Node) -> Node:
    return mantissa if exponent == ZERO else Node("ldexp", (mantissa, exponent))


def _select(condition: Node, a: Scaled, b: Scaled) -> Scaled:
    return Scaled(*(call("select", condition, *parts) for parts in zip(a, b, strict=True)))


def _sum(a: Scaled, b: Scaled) -> Scaled:
    exponent = call("max", a.magnitude(), b.magnitude())
    return Scaled(a.with_exponent(exponent).mantissa + b.with_exponent(exponent).mantissa, exponent)


def _exp(x: Node) -> Scaled:
    exponent = call("max", call("min", call("floor", x / math.log(2)), LARGEST_EXPONENT), -LARGEST_EXPONENT)
    remainder = x - exponent * LN2_HEAD - exponent * (math.log(2) - LN2_HEAD)
    # The remainder of a huge number is only its rounding error, and might overflow itself.
    return Scaled(call("exp", call("select", call("step", call("abs", x) - 1e6), 0, remainder)), exponent)


def _log(a: Scaled) -> Node:
    """The mantissa takes as much of the exponent as it can, so that nothing cancels for numbers near 1."""
    magnitude = a.magnitude()
    excess = magnitude - call("max", call("min", magnitude, 100), -100)
    return call("log", a.with_exponent(excess).mantissa) + excess * math.log(2)


def _pow(base: Scaled, power: Node) -> Scaled:
    size = _exp(power * _log(Scaled(call("abs", base.mantissa), base.exponent)))
    parity = power - 2 * call("floor", power / 2)  # a negative number has only whole powers
    if_negative = call("select", parity, call("select", parity - 1, math.nan, -1), 1)
    sign = call("select", call("step", base.mantissa), 1, if_negative)
    return _select(power, Scaled(sign * size.mantissa, size.exponent), Scaled(ONE))
