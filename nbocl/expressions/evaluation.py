"""The values of expressions, by numpy."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .graph import FUNCTIONS, Node, walk
from .scaling import EXPONENT_OF_ZERO, without_overflow

OPERATIONS: dict[str, Any] = {
    "add": np.add,
    "multiply": np.multiply,
    "ldexp": lambda m, k: np.ldexp(m, np.nan_to_num(k).clip(-4096, 4096).astype(np.int32)),
    "exponent": lambda x: np.where(x == 0, EXPONENT_OF_ZERO, np.frexp(x)[1] - 1),
    **FUNCTIONS,
}


def evaluate(
    roots: Iterable[Node], values: Mapping[str, ArrayLike], precision: type = np.float64
) -> list[NDArray[np.float64]]:
    """Return each root's values, in the shape to which all the variables' values broadcast.

    Outside a function's domain a value is NaN or infinite, with no warning.

    Args:
        precision: What each operation is rounded to. With ``np.float32`` it overflows where a device does.
    """
    roots = without_overflow(roots)
    order = list(walk(roots, is_limited=False))
    uses = Counter([*roots, *(operand for node in order for operand in node.operands)])
    results: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in order:
            value = _value(node, [results[operand] for operand in node.operands], values)
            results[node] = np.asarray(value, precision)
            for operand in node.operands:
                uses[operand] -= 1
                if not uses[operand]:  # a long expression would otherwise hold thousands of arrays
                    del results[operand]
    shape = np.broadcast_shapes(*map(np.shape, values.values()))
    return [np.broadcast_to(results[root], shape).astype(np.float64) for root in roots]


def _value(node: Node, operands: list[Any], values: Mapping[str, ArrayLike]) -> Any:
    match node.operation:
        case "constant":
            return node.detail
        case "variable":
            return values[node.detail]
        case "power":
            return operands[0] ** float(node.detail)
        case "load":
            table, column = node.detail
            rows = np.clip(np.nan_to_num(operands[0]), 0, len(table.rows) - 1)
            return table.rows[rows.astype(np.int64), column]
    return OPERATIONS[node.operation](*operands)
