"""Finding the expressions in which a value can overflow although the result is in range.

Single precision ends at exp(88), which a switching function passes within 2 nm. Infinity over infinity is
then not a number and, what is worse, a huge factor times one that has underflowed is 0. Only *steep* nodes
get so far, which are exponentials and high powers. A steep node that merely adds to the energy, as those of
Morse, Buckingham and Lennard-Jones do, overflows only when the energy does, and needs no care.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .graph import Node, is_constant

EXPONENTIALS = ("exp", "sinh", "cosh")
STEEP_DEGREE = 8
"""A lower power in a denominator, as in a soft core or in buffered 14-7, is safe for ratios up to 500."""
STEEPEST_FACTOR = 24
"""A power up to this one is safe as a factor, for ratios from 1/38 to 38."""
SMALLEST, LARGEST = 1e-37, 1e38
"""The sizes of the constants that single precision can hold."""


class Growth(NamedTuple):
    """How a node's size depends on the inputs.

    Attributes:
        degree: The highest power of an input or of a bounded function in it. It is infinite if unknown.
        exponentials: Those from which it is made by arithmetic.
        is_steep_sum: Whether it holds a sum with a summand of a steep degree.
        is_gate: Whether it is made from a step, and so is often exactly 0.
    """

    degree: float = 1
    exponentials: frozenset[Node] = frozenset()
    is_steep_sum: bool = False
    is_gate: bool = False

    @property
    def is_unbounded(self) -> bool:
        """Whether it can overflow for ordinary inputs."""
        return bool(self.exponentials) or self.degree > STEEPEST_FACTOR


def growths(order: Sequence[Node], known: Collection[Node]) -> dict[Node, Growth]:
    """Return the growth of the known nodes, and of others that are listed after their operands."""
    found = dict.fromkeys(known, Growth())
    for node in order:
        found[node] = _growth(node, [found[operand] for operand in node.operands])
    return found


def is_steep(node: Node, growth: Growth) -> bool:
    """Say whether a node can be out of range although its operands are in range."""
    is_high_power = node.operation in ("power", "pow") and growth.degree >= STEEP_DEGREE
    return is_high_power or node.operation in EXPONENTIALS or _is_extreme(node)


def hides_overflow(node: Node, found: dict[Node, Growth]) -> bool:
    """Say whether a node can be in range although one of its operands is not."""
    if not node.operands:
        return _is_extreme(node)
    operand = node.operands[0]
    first, last = found[operand], found[node.operands[-1]]
    if node.operation == "multiply":
        # One exponential, as in Morse's (1 − e) e, makes both factors large at once.
        return first.is_unbounded and last.is_unbounded and len(first.exponentials | last.exponentials) != 1
    if node.operation in EXPONENTIALS:  # its slope has the argument's slope as a factor
        return first.degree >= STEEP_DEGREE
    if node.operation == "power" and (node.detail > 0 or operand.operation == "cosh"):
        return False  # the slope of tanh rightly becomes 0 when its cosh overflows
    return node.operation in ("power", "pow", "sqrt", "log") and (first.is_unbounded or first.is_steep_sum)


def _is_extreme(node: Node) -> bool:
    return is_constant(node) and 0 < abs(node.detail) < math.inf and not SMALLEST < abs(node.detail) < LARGEST


def _growth(node: Node, operands: list[Growth]) -> Growth:
    match node.operation:
        case "constant":
            return Growth(degree=0)
        case "step":
            return Growth(degree=0, is_gate=True)
        case "exp" | "sinh" | "cosh":
            return Growth(exponentials=frozenset([node]))
        case "power":
            return operands[0]._replace(degree=operands[0].degree * abs(node.detail))
        case "sqrt":
            return operands[0]._replace(degree=operands[0].degree / 2)
        case "pow":
            exponent = abs(node.operands[1].detail) if is_constant(node.operands[1]) else math.inf
            return operands[0]._replace(degree=max(operands[0].degree, 1) * exponent)
        case "add" | "multiply" | "abs" | "min" | "max" | "select":
            parts = operands[1:] if node.operation == "select" else operands
            degree = max(part.degree for part in parts)
            is_steep_sum = node.operation == "add" and degree >= STEEP_DEGREE
            return Growth(
                degree,
                frozenset().union(*(part.exponentials for part in parts)),
                is_steep_sum or any(part.is_steep_sum for part in parts),
                any(part.is_gate for part in parts),
            )
    return Growth()
