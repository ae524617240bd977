"""An energy that depends on a few points, with its forces and virial as graphs.

Distances, angles and dihedrals are taken of *vectors*, which are inputs of the graphs. A device can then
subtract exact positions, and take the nearest image, before it rounds. The variables for coordinates, vectors
and measures have a semicolon in their names, so no name in an expression can be one of them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ..model.errors import InputError
from .derivatives import derivative
from .graph import ONE, ZERO, Node, call, check_size, coefficient_of, names_in, substitute, variable, walk
from .parser import Function, parse
from .tabulated import Tabulated

MOST_POINTS = 32
MOST_MEASURES = 128
"""Different distances, angles and dihedrals in one expression."""

Triple = tuple[Node, ...]


def coordinates(point: int) -> Triple:
    """Return the variables of a point's position. Points count from 0."""
    return tuple(variable(f";{axis}{point}") for axis in "xyz")


POINTS = {coordinates(point): point for point in range(MOST_POINTS + 1)}
COORDINATES = {node: (point, axis) for triple, point in POINTS.items() for axis, node in enumerate(triple)}
REFERENCE_OFFSET = tuple(variable(f";offset{axis}") for axis in "xyz")
"""The vector to a reference point from its pivot. A strain of the box leaves it as it is."""


class Vector(NamedTuple):
    """The three variables that hold head − tail, or its nearest image if it is periodic."""

    components: Triple
    head: Triple
    tail: Triple
    periodic: bool


@dataclass(frozen=True)
class Formula:
    """Graphs in the points' coordinates, the vectors' components and the named values.

    Attributes:
        vectors: Each one's ends depend only on the vectors before it.
        energy: U.
        forces: −∂U/∂x for each point but the reference.
        virial: The symmetric part of −∂U/∂ε, for a strain ε of the points and the box, as three rows.
    """

    vectors: tuple[Vector, ...]
    energy: Node
    forces: tuple[Triple, ...]
    virial: tuple[Triple, ...]

    def is_relative(self) -> bool:
        """Say whether the energy depends on nothing but the vectors from one point to another."""
        return all(map(_joins_points, self.vectors)) and COORDINATES.keys().isdisjoint(walk([self.energy]))

    def is_periodic(self) -> bool:
        """Say whether the energy is sure to be the same in whatever images the points lie."""
        ends = [end for vector in self.vectors for end in (vector.head, vector.tail) if end not in POINTS]
        others = walk([self.energy, *sum(ends, ())])
        return all(vector.periodic for vector in self.vectors) and COORDINATES.keys().isdisjoint(others)


def formula_of(
    text: str,
    points: int,
    values: Collection[str],
    parameters: Collection[str],
    functions: Mapping[str, Tabulated],
    periodic: bool,
    with_reference: bool,
) -> Formula:
    """Return the formula of an expression.

    Args:
        text: The energy.
        points: How many there are: p1, p2 and so on.
        values: The names of numbers that never change.
        parameters: The names of those that may. Both kinds hide the points' names.
        functions: Tabulated functions by name.
        periodic: Whether distances, angles and dihedrals use nearest images.
        with_reference: There is one more point, which takes no force, and is met in its nearest image.
    """
    if not 1 <= points <= MOST_POINTS:
        raise InputError(f"a row of atoms has {points} entries; give from 1 to {MOST_POINTS}")
    builder = _Builder(points, frozenset(values), periodic, with_reference)
    names = {*values, *parameters}
    meanings = {name: node for name, node in builder.meanings().items() if name not in names}
    energy = parse(text, names, {**builder.functions(), **functions}, meanings)
    return builder.formula(builder.with_exact_differences(energy))


class _Builder:
    """Gives each vector and measure a variable, and keeps its slopes by what it was made from."""

    def __init__(self, points: int, values: frozenset[str], periodic: bool, with_reference: bool) -> None:
        self.points, self.values, self.periodic = points, values, periodic
        self.ends = [coordinates(point) for point in range(points + with_reference)]
        self.vectors: dict[tuple[Triple, Triple, bool], Vector] = {}
        self.measures: dict[Node, Node] = {}  # the variable for each distance, angle and dihedral
        self.slopes: dict[Node, list[tuple[Node, Node]]] = {}

    def meanings(self) -> dict[str, Node]:
        """Return the coordinates by name, and the short names that OpenMM's simpler forces use."""
        names = {
            f"{axis}{point}": node
            for point, triple in enumerate(self.ends, 1)
            for axis, node in zip("xyz", triple, strict=True)
        }
        if self.points == 1:
            names |= dict(zip("xyz", self.ends[0], strict=True))
        elif self.points <= 4:
            shape = list(SHAPES.values())[self.points - 2]
            names["r" if self.points == 2 else "theta"] = self.measure(shape, self.ends[: self.points])
        return names

    def functions(self) -> dict[str, Function]:
        functions = {"periodicdistance": Function(6, partial(self.of_coordinates, SHAPES["distance"], True))}
        for name, shape in SHAPES.items():
            count = len(shape.arms) + 1
            functions[name] = Function(count, partial(self.of_points, shape))
            functions[f"point{name}"] = Function(3 * count, partial(self.of_coordinates, shape, False))
        return functions

    def of_points(self, shape: "Shape", *points: Node) -> Node:
        named = {variable(f"{letter}{n}"): end for n, end in enumerate(self.ends, 1) for letter in "pg"}
        if not all(point in named for point in points):
            raise InputError(
                f"the arguments must be from p1 to p{len(self.ends)}, the entries of a row of atoms"
            )
        return self.measure(shape, [named[point] for point in points])

    def of_coordinates(self, shape: "Shape", periodic: bool, *numbers: Node) -> Node:
        return self.measure(shape, [numbers[n : n + 3] for n in range(0, len(numbers), 3)], periodic)

    def measure(self, shape: "Shape", ends: Sequence[Triple], periodic: bool = False) -> Node:
        arms = [self.vector(ends[head], ends[tail], periodic or self.periodic) for head, tail in shape.arms]
        value, gradients = shape.measure(*arms)
        if value not in self.measures:
            if len(self.measures) > MOST_MEASURES:
                raise InputError(f"there are over {MOST_MEASURES} distances and angles; use several terms")
            self.measures[value] = variable(f";measure{len(self.measures)}")
            self.slopes[self.measures[value]] = list(zip(sum(arms, ()), sum(gradients, ()), strict=True))
        return self.measures[value]

    def vector(self, head: Triple, tail: Triple, periodic: bool) -> Triple:
        periodic |= any(end in (head, tail) for end in self.ends[self.points :])
        if (tail, head, periodic) in self.vectors:
            return _scaled(self.vectors[tail, head, periodic].components, -ONE)
        if (head, tail, periodic) not in self.vectors:
            components = tuple(variable(f";vector{len(self.vectors)}{axis}") for axis in "xyz")
            self.vectors[head, tail, periodic] = vector = Vector(components, head, tail, periodic)
            for component, a, b in zip(components, head, tail, strict=True):
                self.slopes[component] = [] if _joins_points(vector) else [(a, ONE), (b, -ONE)]
        return self.vectors[head, tail, periodic].components

    def with_exact_differences(self, energy: Node) -> Node:
        """Turn x1 − x2 and x1 − x0 into components of vectors, so that they keep their digits far from 0."""
        differences = {}
        for node in walk([energy]):
            for first, second in (node.operands, node.operands[::-1]) if node.operation == "add" else ():
                factor, coordinate = coefficient_of(first)
                if coordinate not in COORDINATES or abs(factor) != 1:
                    continue
                (point, axis), other = COORDINATES[coordinate], -factor * second
                if other in COORDINATES and COORDINATES[other][1] == axis:
                    head, tail = self.ends[point], self.ends[COORDINATES[other][0]]
                elif self.values.issuperset(names_in(other)):
                    head, tail = (
                        tuple(end if n == axis else ZERO for n in range(3)) for end in (coordinate, other)
                    )
                else:
                    continue
                differences[node] = factor * self.vector(head, tail, False)[axis]
        return substitute([energy], differences)[0]

    def gradient(self, energy: Node) -> dict[Node, Node]:
        """Return ∂U/∂v for each variable that moves, by the chain rule from the last one made on."""
        gradient = dict.fromkeys([*self.slopes, *sum(self.ends, ())], ZERO)
        built: set[Node] = set()

        def pass_on(node: Node, weight: Node) -> None:
            for moving in map(variable, names_in(node)):
                if moving in gradient:
                    gradient[moving] += weight * derivative(node, moving.detail)
                    built.update(list(walk([gradient[moving]], built)))
                    check_size(len(built))

        pass_on(energy, ONE)
        for made, slopes in reversed(self.slopes.items()):
            for source, slope in slopes:
                pass_on(source, gradient[made] * slope)
        return gradient

    def formula(self, energy: Node) -> Formula:
        gradient = self.gradient(energy)
        forces = {end: tuple(-gradient[node] for node in end) for end in self.ends}
        levers = list(forces.items())
        for vector in self.vectors.values():
            pull = tuple(-gradient[node] for node in vector.components)
            if _joins_points(vector):
                forces[vector.head] = _sum(forces[vector.head], pull)
                forces[vector.tail] = _sum(forces[vector.tail], _scaled(pull, -ONE))
                levers.append((vector.components, pull))
            elif vector.periodic:  # the box vectors in it are strained too
                levers.append((tuple(v - (a - b) for v, a, b in zip(*vector[:3], strict=True)), pull))
        for reference in self.ends[self.points :]:
            levers.append((_scaled(REFERENCE_OFFSET, -ONE), forces[reference]))
        virial = [
            tuple(sum(((r[i] * f[j] + r[j] * f[i]) / 2 for r, f in levers), ZERO) for j in range(3))
            for i in range(3)
        ]

        meanings: dict[Node, Node] = {name: value for value, name in self.measures.items()}

        def plain(triple: Triple) -> Triple:
            return tuple(substitute(triple, meanings))

        (energy,), virial = plain((energy,)), list(map(plain, virial))
        on_points = [plain(forces[end]) for end in self.ends[: self.points]]
        needed = set(names_in(energy, *sum(on_points, ()), *sum(virial, ())))
        vectors: list[Vector] = []
        for vector in reversed(self.vectors.values()):
            if any(node.detail in needed for node in vector.components):
                vectors.insert(0, vector._replace(head=plain(vector.head), tail=plain(vector.tail)))
                needed.update(names_in(*vectors[0].head, *vectors[0].tail))
        return Formula(tuple(vectors), energy, tuple(on_points), tuple(virial))


def _joins_points(vector: Vector) -> bool:
    return vector.head in POINTS and vector.tail in POINTS


def _sum(u: Triple, v: Triple) -> Triple:
    return tuple(a + b for a, b in zip(u, v, strict=True))


def _scaled(u: Triple, factor: Node) -> Triple:
    return tuple(a * factor for a in u)


def _dot(u: Triple, v: Triple) -> Node:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


def _cross(u: Triple, v: Triple) -> Triple:
    return tuple(u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3))


def _over(u: Triple, size: Node) -> Triple:
    """Divide by a length or a square. Where a direction is undefined, the gradient is then 0 and not NaN."""
    return _scaled(u, 1 / call("max", size, 1e-18))


def _distance(u: Triple) -> tuple[Node, list[Triple]]:
    length = call("sqrt", _dot(u, u))
    return length, [_over(u, length)]


def _angle(u: Triple, v: Triple) -> tuple[Node, list[Triple]]:
    """The angle comes from its sine and its cosine, so it is exact near 180° too."""
    area, (normal,) = _distance(_cross(u, v))
    gradients = [_over(_cross(u, normal), _dot(u, u)), _over(_cross(normal, v), _dot(v, v))]
    return call("atan2", area, _dot(u, v)), gradients


def _dihedral(back: Triple, axis: Triple, ahead: Triple) -> tuple[Node, list[Triple]]:
    """It is 0 for cis, and has IUPAC's sign."""
    m, n, length = _cross(axis, back), _cross(axis, ahead), call("sqrt", _dot(axis, axis))
    first, last = _over(_scaled(m, -length), _dot(m, m)), _over(_scaled(n, length), _dot(n, n))
    middle = _over(_sum(_scaled(first, -_dot(back, axis)), _scaled(last, -_dot(ahead, axis))), length**2)
    return call("atan2", -length * _dot(back, n), _dot(m, n)), [first, middle, last]


class Shape(NamedTuple):
    """A measure's vectors, as heads and tails among its points, and its value and gradients from them."""

    arms: tuple[tuple[int, int], ...]
    measure: Callable[..., tuple[Node, list[Triple]]]


SHAPES = {
    "distance": Shape(((0, 1),), _distance),
    "angle": Shape(((0, 1), (2, 1)), _angle),
    "dihedral": Shape(((0, 1), (2, 1), (3, 2)), _dihedral),
}
