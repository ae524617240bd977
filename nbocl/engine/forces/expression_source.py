"""The OpenCL C of a term that is given by an expression, and the rows that it reads."""

from collections.abc import Mapping
from string import Template

import numpy as np

from ...expressions.evaluation import evaluate
from ...expressions.geometry import COORDINATES, REFERENCE_OFFSET, Vector
from ...expressions.graph import ZERO, Node, names_in, variable
from ...expressions.source import TableBuffer, statements
from ...model import Floats, InputError
from ...model.term import Reference, Term
from ...opencl import sources, struct
from ...opencl.structs import DECLARATIONS
from ..constants import COORDINATE_BITS, EXACT_PER_NM

VIRIAL_ELEMENTS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


class TermSource:
    """No number of a row is in the source, so terms that differ only in those share a compiled program.

    Args:
        first_box: The box in which a reference was given, if any.
        parameters: Each named parameter's index.

    Attributes:
        row_type: The struct of a row: its exact numbers, its entries and its other numbers.
        rows: An array of those.
        tables: The numbers of its tabulated functions.
        operations: Roughly, in one evaluation.
    """

    def __init__(self, term: Term, first_box: Floats | None, parameters: Mapping[str, int]) -> None:
        self._term, formula = term, term._formula
        self._exact: list[Floats] = []  # the rows' columns, in nm
        self._values: list[Floats] = []
        self._lines: list[str] = []
        self._tables = TableBuffer("term->tables")
        outputs = {"energy": formula.energy}
        for point, force in enumerate(formula.forces):
            outputs |= {f"forces[{point}].{axis}": node for axis, node in zip("xyz", force, strict=True)}
        outputs |= {f"own_virial[{k}]": formula.virial[i][j] for k, (i, j) in enumerate(VIRIAL_ELEMENTS)}

        self._inputs = {node: f"in_nm(points[{k}]).{'xyz'[axis]}" for node, (k, axis) in COORDINATES.items()}
        self._inputs |= {
            variable(name): f"term->named_parameters[{parameters[name]}]" for name in term.parameters
        }
        if term._reference is not None:
            self._add_reference(term._reference, first_box)
        for number, vector in enumerate(formula.vectors):
            self._add_vector(f"vector{number}", vector)
        self._assign(outputs)

        columns = {"exact": np.rint(np.array(self._exact) * EXACT_PER_NM), "entries": term._entries.T}
        columns["values"] = np.array(self._values)
        kinds = {"exact": "long", "entries": "int", "values": "float"}
        fields = {name: f"{kinds[name]}[{len(array)}]" for name, array in columns.items() if len(array)}
        self.row_type = struct("Row_" + "_".join(str(len(array)) for array in columns.values()), **fields)
        self.rows = np.zeros(len(term._entries), self.row_type.dtype)
        for name in fields:
            self.rows[name] = columns[name].T
        self.tables, self.operations = self._tables.numbers(), sum(line.count(";") for line in self._lines)

    def item_function(self, name: str) -> str:
        """Return the source of the function ``{name}_item``."""
        return Template(sources.read("forces/expression_item.h")).substitute(
            name=name,
            row_type=self.row_type.name,
            row_declaration=DECLARATIONS[self.row_type.name],
            points=self._term._entries.shape[1],
            has_centres=int(bool(self._term._centres)),
            formula="\n        ".join(self._lines),
        )

    def _assign(self, outputs: dict[str, Node]) -> None:
        for name in names_in(*outputs.values()):
            if variable(name) not in self._inputs:
                self._inputs[variable(name)] = self._value_column(self._term.values[name])
        self._lines.append(statements(outputs, self._inputs, "float", self._tables))

    def _value_column(self, column: Floats) -> str:
        self._values.append(column)
        return f"row->values[{len(self._values) - 1}]"

    def _exact_column(self, column: Floats) -> str:
        if not (np.abs(column) < 2**COORDINATE_BITS).all():
            raise InputError(
                f"the term {self._term.name!r} has a coordinate of {column[np.abs(column).argmax()]:g}; "
                f"coordinates must be within ±{2**COORDINATE_BITS:,} nm"
            )
        self._exact.append(np.broadcast_to(column, len(self._term._entries)))
        return f"row->exact[{len(self._exact) - 1}]"

    def _add_reference(self, reference: Reference, first_box: Floats | None) -> None:
        positions, pivots = reference.positions, reference.pivots
        fractions = 0 * pivots if first_box is None else pivots @ np.linalg.inv(first_box)
        self._inputs |= zip(REFERENCE_OFFSET, map(self._value_column, (positions - pivots).T), strict=True)
        place = ", ".join(map(self._exact_column, positions.T))
        shares = ", ".join(map(self._value_column, fractions.T))
        point = f"strained_reference(term, (long3)({place}), (float3)({shares}))"
        self._lines.append(f"points[{self._term._entries.shape[1]}] = {point};")

    def _add_vector(self, name: str, vector: Vector) -> None:
        """Its ends are exact where they are a point's coordinates or a row's numbers, and else computed."""
        numbers, computed = [], {}
        for node in (*vector.head, *vector.tail):
            if node in COORDINATES:
                point, axis = COORDINATES[node]
                numbers.append(f"points[{point}].{'xyz'[axis]}")
            elif node == ZERO:
                numbers.append("0l")
            elif all(name in self._term.values for name in names_in(node)):
                numbers.append(self._exact_column(np.atleast_1d(evaluate([node], self._term.values)[0])))
            else:
                computed[f"{name}_{len(numbers)}"] = node
                numbers.append(f"(long)({name}_{len(numbers)} * EXACT_PER_NM)")
        head, tail = f"(long3)({', '.join(numbers[:3])})", f"(long3)({', '.join(numbers[3:])})"
        value = (
            f"separation(term->geometry, {head}, {tail})" if vector.periodic else f"in_nm({head} - {tail})"
        )
        if computed:
            self._lines.append(f"float {', '.join(computed)};")
            self._assign(computed)
            value += f" + 0 * ({' + '.join(computed)})"  # an integer would hide a NaN
        self._lines.append(f"float3 {name} = {value};")
        self._inputs |= {node: f"{name}.{axis}" for node, axis in zip(vector.components, "xyz", strict=True)}
