"""Straight-line OpenCL C for expressions, in terms of ``kernels/functions.h``.

The source is made of this module's words, numbers, and what the calling code supplies. No name or other text
of an expression reaches it.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .graph import Node, base_of, constant, is_constant, walk
from .scaling import without_overflow
from .tabulated import Tabulated


class TableBuffer:
    """Lays out the tables of tabulated functions one after another, as generated code comes to need them.

    Args:
        pointer: C for the ``global const float *`` at which the kernel will find :meth:`numbers`.
    """

    def __init__(self, pointer: str) -> None:
        self._pointer = pointer
        self._starts: dict[str, int] = {}
        self._rows: list[NDArray[np.float64]] = []

    def address(self, table: Tabulated, column: int) -> str:
        """Return C for the address of a column's first number."""
        if repr(table) not in self._starts:
            self._starts[repr(table)] = sum(rows.size for rows in self._rows)
            self._rows.append(table.rows)
        return f"{self._pointer} + {self._starts[repr(table)] + column}"

    def numbers(self) -> NDArray[np.float32]:
        """Return what the buffer must hold, which may be nothing."""
        return np.concatenate([[], *(rows.ravel() for rows in self._rows)], dtype=np.float32)


def statements(
    outputs: Mapping[str, Node],
    inputs: Mapping[Node, str],
    real: str = "real",
    tables: TableBuffer | None = None,
) -> str:
    """Return a block of C, on one line, that assigns each output its value.

    Args:
        outputs: The node for each C variable.
        inputs: C for every variable, and for any other node that the kernel has at hand, such as 1/r or r².
            It may be of the type ``float`` where ``real`` is a vector.
        real: The C type in which to compute: ``float``, or ``float16`` on a CPU, or a name for either.
        tables: Needed if a tabulated function is called.
    """
    block = _Block(inputs, real, tables)
    roots = without_overflow(outputs.values(), inputs)
    order = list(walk(roots, inputs, is_limited=False))
    for node in order:
        if node.operation == "power":
            block.wanted.setdefault(node.operands[0], set()).add(node.detail)
    for node in order:
        block.add(node)
    assignments = [f"{target} = {block.value(node)};" for target, node in zip(outputs, roots, strict=True)]
    return " ".join(["{", *block.lines, *assignments, "}"])


class _Block:
    def __init__(self, inputs: Mapping[Node, str], real: str, tables: TableBuffer | None) -> None:
        self.inputs, self.real, self.tables = inputs, real, tables
        self.lines: list[str] = []
        self.names: dict[Node, str] = {}
        self.wanted: dict[Node, set[int]] = {}  # the exponents of each base

    def define(self, node: Node, formula: str) -> str:
        self.names[node] = f"t{len(self.lines)}_"
        self.lines.append(f"const {self.real} {self.names[node]} = {formula};")
        return self.names[node]

    def value(self, node: Node) -> str:
        """Return C for a node whose operands have been added. Inputs and powers are defined on first use."""
        if node in self.names:
            return self.names[node]
        if is_constant(node):
            return f"({self.real})({_literal(node.detail)})"
        if node in self.inputs:
            return self.define(node, self.inputs[node])
        return self.define(node, self.power(*base_of(node)))

    def add(self, node: Node) -> None:
        if node.operation == "variable":
            raise KeyError(f"no input is given for {node}")
        if node.operation not in ("constant", "power"):
            self.define(node, self.formula(node))

    def formula(self, node: Node) -> str:
        a, b = node.operands[0], node.operands[-1]
        if node.operation == "multiply":
            if a == constant(-1):
                return f"-{self.value(b)}"
            for top, bottom in ((a, b), (b, a)):
                if base_of(bottom)[1] == -1 and bottom not in self.inputs and bottom not in self.names:
                    return f"{self.value(top)} / {self.value(bottom.operands[0])}"
        values = [self.value(operand) for operand in node.operands]
        if node.operation in ("add", "multiply"):
            return (" + " if node.operation == "add" else " * ").join(values)
        if node.operation == "load":
            assert self.tables is not None, "a tabulated function needs a TableBuffer"
            table, column = node.detail
            values += [self.tables.address(table, column), *map(str, table.rows.shape)]
        return f"fn_{node.operation}({', '.join(values)})"

    def power(self, base: Node, exponent: int) -> str:
        """Return a power as one product, if possible of powers that are needed anyway."""
        if exponent == -1:
            return f"{self.value(constant(1))} / {self.value(base)}"
        sign, size = (1 if exponent > 0 else -1), abs(exponent)

        def raised(n: int) -> Node:
            return base if sign * n == 1 else Node("power", (base,), sign * n)

        def at_hand(n: int) -> bool:
            is_needed = n == 1 or sign * n in self.wanted[base]
            return is_needed or raised(n) in self.names or raised(n) in self.inputs

        parts = (n for n in range(size // 2, 0, -1) if at_hand(n) and at_hand(size - n))
        part = next(parts, 1 if size % 2 else size // 2)
        return f"{self.value(raised(part))} * {self.value(raised(size - part))}"


def _literal(value: float) -> str:
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"
    return f"{value:.9e}f"
