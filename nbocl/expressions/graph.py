"""Expressions as graphs of nodes, which are simplified as they are built.

Nodes that compute the same thing in the same way are equal, so a walk meets each subexpression once. Sums are
never reordered, because their order decides what cancels in single precision.
"""

import hashlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from ..model.errors import InputError

MOST_OPERATIONS = 20_000
"""In an expression and its derivatives together."""
HIGHEST_POWER = 64
"""Whole powers up to this are taken by multiplication."""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "erf": special.erf,
    "erfc": special.erfc,
    "abs": np.abs,
    "floor": np.floor,
    "min": np.minimum,
    "max": np.maximum,
    "pow": np.power,
    "step": lambda x: np.where(x >= 0, 1.0, 0.0),
    "select": lambda condition, a, b: np.where(condition != 0, a, b),
}
"""What each function of a graph means. The parser builds OpenMM's others from these."""


class Node:
    """One operation and its operands. Build nodes with this module's functions, and with + - * / and **.

    Attributes:
        operation: "constant", "variable", "add", "multiply", "power", "load" or one of ``FUNCTIONS``.
        operands: Other nodes.
        detail: A constant's value, a variable's name, a power's whole exponent, or a load's table and column.
        digest: Stands for all of that, and is the same in every process. Checkpoints store it for pair
            potentials, so it belongs to the description of a force field.
    """

    __slots__ = ("detail", "digest", "operands", "operation")

    def __init__(self, operation: str, operands: tuple["Node", ...] = (), detail: Any = None) -> None:
        self.operation, self.operands, self.detail = operation, operands, detail
        content = b"".join([ascii((operation, detail)).encode(), *(operand.digest for operand in operands)])
        self.digest: bytes = hashlib.blake2b(content, digest_size=16).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{self.operation}{'' if self.detail is None else f' {self.detail}'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a flat list, since a long sum is deeper than Python's stack."""
        places = {node: place for place, node in enumerate(walk([self]))}
        steps = [(node.operation, [places[part] for part in node.operands], node.detail) for node in places]
        return _unpickled, (steps,)

    def __add__(self, other: "Node | float") -> "Node":
        return _add(self, as_node(other))

    def __mul__(self, other: "Node | float") -> "Node":
        return _multiply(self, as_node(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Node":
        return self * -1

    def __sub__(self, other: "Node | float") -> "Node":
        return self + -as_node(other)

    def __rsub__(self, other: float) -> "Node":
        return -self + other

    def __truediv__(self, other: "Node | float") -> "Node":
        return self * as_node(other) ** -1

    def __rtruediv__(self, other: float) -> "Node":
        return self**-1 * other

    def __pow__(self, exponent: "Node | float") -> "Node":
        return call("pow", self, exponent)


def _unpickled(steps: list[tuple[str, list[int], Any]]) -> Node:
    nodes: list[Node] = []
    for operation, places, detail in steps:
        nodes.append(Node(operation, tuple(nodes[place] for place in places), detail))
    return nodes[-1]


def constant(value: float) -> Node:
    """Return the node of a number."""
    return Node("constant", detail=float(value) + 0.0)  # the sum turns -0 into 0


def variable(name: str) -> Node:
    """Return the node of a named input."""
    return Node("variable", detail=name)


ZERO, ONE = constant(0), constant(1)


def as_node(value: Node | float) -> Node:
    """Return a node as it is, and a number as a constant."""
    return value if isinstance(value, Node) else constant(value)


def call(function: str, *arguments: Node | float) -> Node:
    """Return one of ``FUNCTIONS`` of these arguments."""
    operands = tuple(map(as_node, arguments))
    first, last = operands[0], operands[-1]
    if all(map(is_constant, operands)):
        with np.errstate(all="ignore"):  # 1/0 may stand in a branch that is never selected
            return constant(FUNCTIONS[function](*(operand.detail for operand in operands)))
    if function == "select" and (is_constant(first) or operands[1] == last):
        return last if first == ZERO else operands[1]
    if function == "sqrt" and first.operation == "power" and first.detail == 2:
        return call("abs", first.operands[0])
    if function == "pow" and is_constant(last) and abs(last.detail) <= HIGHEST_POWER:
        if last.detail.is_integer():
            return _power(first, int(last.detail))
        if (2 * last.detail).is_integer():
            return _power(call("sqrt", first), int(2 * last.detail))
    return Node(function, operands)


def is_constant(node: Node) -> bool:
    """Say whether a node is a number."""
    return node.operation == "constant"


def coefficient_of(node: Node) -> tuple[float, Node]:
    """Return a number and a node whose product is this node."""
    if is_constant(node):
        return node.detail, ONE
    if node.operation == "multiply" and is_constant(node.operands[0]):
        return node.operands[0].detail, node.operands[1]
    return 1.0, node


def base_of(node: Node) -> tuple[Node, int]:
    """Return a node and the whole power of it that is this node."""
    return (node.operands[0], node.detail) if node.operation == "power" else (node, 1)


def _add(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return b if a == ZERO else a
    (a_factor, a_rest), (b_factor, b_rest) = coefficient_of(a), coefficient_of(b)
    return a_rest * (a_factor + b_factor) if a_rest == b_rest else Node("add", _in_order(a, b))


def _multiply(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return ZERO
    (a_factor, a), (b_factor, b) = coefficient_of(a), coefficient_of(b)
    (a_base, a_exponent), (b_base, b_exponent) = base_of(a), base_of(b)
    if ONE in (a, b):
        product = b if a == ONE else a
    elif a_base == b_base:
        product = _power(a_base, a_exponent + b_exponent)
    else:
        product = Node("multiply", _in_order(a, b))
    factor, product = coefficient_of(product)
    factor *= a_factor * b_factor
    if product == ONE or factor == 0:
        return constant(factor)
    return product if factor == 1 else Node("multiply", (constant(factor), product))


def _power(base: Node, exponent: int) -> Node:
    if exponent in (0, 1):
        return base if exponent else ONE
    if is_constant(base) or abs(exponent) > HIGHEST_POWER:
        return call("pow", base, exponent)
    factor, rest = coefficient_of(base)
    # A large power of the factor alone might leave the range of single precision.
    if factor != 1 and abs(exponent * math.log10(abs(factor))) < 6:
        return _power(rest, exponent) * factor**exponent
    if base.operation == "power":
        return _power(base.operands[0], base.detail * exponent)
    if base.operation == "sqrt" and exponent % 2 == 0:  # which has a slope at zero, as the root has not
        return _power(base.operands[0], exponent // 2)
    return Node("power", (base,), exponent)


def _in_order(a: Node, b: Node) -> tuple[Node, Node]:
    return (a, b) if a.digest < b.digest else (b, a)


def walk(roots: Iterable[Node], known: Collection[Node] = (), is_limited: bool = True) -> Iterator[Node]:
    """Yield once each node that the roots need, after its operands. Known nodes are not entered.

    The limit on a graph's size is for what a user has written, and not for what that is rewritten as.
    """
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen and node not in known:
            seen.add(node)
            if is_limited:
                check_size(len(seen))
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(node.operands))


def check_size(operations: int) -> None:
    """Refuse a graph that is past the limit."""
    if operations > MOST_OPERATIONS:
        raise InputError(
            f"the expression and its derivatives take more than {MOST_OPERATIONS:,} operations; "
            "divide it into several terms"
        )


def names_in(*roots: Node) -> list[str]:
    """Return the names of the variables on which the roots depend, in a fixed order."""
    return [node.detail for node in walk(roots) if node.operation == "variable"]


def rebuilt(node: Node, operands: tuple[Node, ...]) -> Node:
    """Return a node's operation on other operands."""
    if operands == node.operands:
        return node
    if node.operation == "add":
        return _add(*operands)
    if node.operation == "multiply":
        return _multiply(*operands)
    if node.operation == "power":
        return _power(operands[0], node.detail)
    if node.operation in FUNCTIONS:
        return call(node.operation, *operands)
    return Node(node.operation, operands, node.detail)


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Node | float]) -> list[Node]:
    """Return the roots with some of their nodes replaced, all at once."""
    roots, new = list(roots), {node: as_node(value) for node, value in replacements.items()}
    for node in walk(roots, replacements):
        new[node] = rebuilt(node, tuple(new[operand] for operand in node.operands))
    return [new[root] for root in roots]


def fixed_parts(roots: Iterable[Node], fixed: Collection[str]) -> list[Node]:
    """Return the largest subexpressions that depend on the named variables alone, bar constants.

    The host can evaluate these once, in double precision, and give them to a kernel as its inputs.
    """
    roots = list(roots)
    parts: list[Node] = []
    still: set[Node] = set()
    for node in walk(roots):
        if node.detail in fixed if node.operation == "variable" else still.issuperset(node.operands):
            still.add(node)
        else:
            parts += node.operands
    scaled = (coefficient_of(part)[1] for part in [*parts, *roots] if part in still)
    return [part for part in dict.fromkeys(scaled) if part != ONE]
