"""A user's pair potential, in place of Lennard-Jones: a function of r and of tables by pair of types."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..expressions.derivatives import derivative
from ..expressions.evaluation import evaluate
from ..expressions.graph import ZERO, Node, call, fixed_parts, variable, walk
from .arrays import Floats
from .errors import InputError
from .settings import Settings, has_tail, lj_cutoff

MAX_TYPES = 1024
PROBE_DISTANCES = (0.11, 0.37, 0.93, 2.9)
"""In nm. An expression is tried at these for faults that do not depend on the distance."""


@dataclass(frozen=True)
class Summand:
    """One of the potentials that are added up. Only OpenMM's systems have several, one for each force.

    Attributes:
        energy: In kJ/mol.
        cutoff: In nm, if it differs from the settings in its cutoff or its switch.
        switch_distance: Where its own potential switch then begins, in nm, if it has one.
        tail: Whether it takes part in the tail correction, if the settings ask for one.
        self_pairs: Whether OpenMM's tail counts each atom with itself, as it does without interaction groups.
    """

    energy: Node
    cutoff: float | None = None
    switch_distance: float | None = None
    tail: bool = True
    self_pairs: bool = True

    def settings(self, shared: Settings) -> Settings:
        """Return the settings that hold for this summand."""
        tail = has_tail(shared) and self.tail
        if self.cutoff is None:
            return replace(shared, tail_correction=tail)
        return Settings(
            cutoff=min(self.cutoff, lj_cutoff(shared) or math.inf),
            lj_modifier="none" if self.switch_distance is None else "potential-switch",
            switch_distance=self.switch_distance,
            tail_correction=tail,
            convention=shared.convention,
        )


class PairExpression:
    """The potential and all that it reads.

    Args:
        summands: Functions of ``r`` in nm, the tables and the parameters.
        type_count: The number of types.
        tables: By name, each of a shape that broadcasts to types × types.
        parameters: The named parameters' values.

    Attributes:
        acts: Types × types; false where the energy is zero whatever the distance and the parameters.
    """

    def __init__(
        self,
        summands: Iterable[Summand],
        type_count: int,
        tables: Mapping[str, Floats],
        parameters: Mapping[str, float],
    ) -> None:
        self.type_count, self.tables, self.parameters = type_count, dict(tables), dict(parameters)
        self.acts = np.zeros((type_count, type_count), bool)
        self.summands = tuple(self._admitted(summand, number) for number, summand in enumerate(summands))

    def with_parameters(self, values: Mapping[str, float]) -> "PairExpression":
        """Return a copy with other values for those of these parameters that it has."""
        changed = copy.copy(self)
        changed.parameters = {name: values.get(name, old) for name, old in self.parameters.items()}
        return changed

    def evaluate(
        self, roots: Iterable[Node], r: ArrayLike, types: tuple[NDArray, NDArray] | None = None
    ) -> list[Floats]:
        """Return the roots' values at the distances r, for these pairs of types or else as types × types."""
        shape = self.type_count, self.type_count
        tables = {**self.tables, "": np.broadcast_to(0.0, shape)}  # the nameless one gives the values' shape
        if types is not None:
            tables = {name: np.broadcast_to(table, shape)[types] for name, table in tables.items()}
        return evaluate(roots, {**tables, **self.parameters, "r": r})

    def force_sizes(self, r: ArrayLike, types: tuple[NDArray, NDArray] | None = None) -> Floats:
        """Return the sum of the sizes of the summands' forces, in kJ/mol/nm, with no cutoff or modifier."""
        slopes = self.evaluate([derivative(summand.energy, "r") for summand in self.summands], r, types)
        return np.abs(slopes).sum(axis=0)

    def check_reach(self, summand: Summand, settings: Settings) -> None:
        """Refuse a potential that has no value at its cutoff or, if the settings want one, no tail."""
        if (cutoff := lj_cutoff(settings)) is None:
            return
        if len(undefined := np.argwhere(~np.isfinite(self.evaluate([summand.energy], cutoff)[0]))):
            raise InputError(
                f"the pair potential between types {undefined[0][0]} and {undefined[0][1]} has no finite "
                f"value at the cutoff, {cutoff:g} nm; use select(), min() or max() to keep it defined there"
            )
        if not has_tail(settings):
            return
        near, far = (abs(self.evaluate([summand.energy], r)[0]) * r**3 for r in (1e3, 1e6))
        if len(slow := np.argwhere(~(far <= 0.1 * near))):
            raise InputError(
                f"the pair potential between types {slow[0][0]} and {slow[0][1]} does not fall off faster "
                "than 1/r³, so it has no tail correction; set tail_correction=False"
            )

    def _admitted(self, summand: Summand, number: int) -> Summand:
        """Check that the summand has a value for every pair of types, and note for which it acts."""
        acts, roots = ~self._vanishes(summand.energy), [summand.energy, derivative(summand.energy, "r")]
        finite = np.array([np.isfinite(self.evaluate(roots, r)).all(axis=0) for r in PROBE_DISTANCES])
        if len(undefined := np.argwhere(acts & ~finite.any(axis=0))):
            raise InputError(
                f"the pair potential has no finite value between types {undefined[0][0]} and "
                f"{undefined[0][1]}; look for a division by zero, or a root or logarithm of a number below 0"
            )
        self.acts |= acts
        if finite[:, ~acts].all():
            return summand
        # Types without the potential often have zeros for all values, as in 0 * exp(-r/0).
        name = f"acts {number}"  # no name in an expression has a space
        self.tables[name] = acts.astype(np.float64)
        return replace(summand, energy=call("select", variable(name), summand.energy, 0))

    def _vanishes(self, energy: Node) -> NDArray[np.bool_]:
        """Return the pairs of types for which a factor of every term is zero."""
        fixed, never = fixed_parts([energy], self.tables), np.zeros_like(self.acts)
        zero = {part: value == 0 for part, value in zip(fixed, self.evaluate(fixed, 0), strict=True)}
        for node in walk([energy], fixed):
            operands = [zero[operand] for operand in node.operands]
            match node.operation:
                case "add":
                    zero[node] = operands[0] & operands[1]
                case "multiply":
                    zero[node] = operands[0] | operands[1]
                case "power" if node.detail > 0:
                    zero[node] = operands[0]
                case "select":
                    zero[node] = (operands[0] | operands[1]) & operands[2]
                case _:
                    zero[node] = ~never if node == ZERO else never
        return zero[energy]


def check_type_count(count: int, remedy: str) -> None:
    """Refuse more types than a table of their pairs should hold."""
    if count > MAX_TYPES:
        raise InputError(f"the pair potential has {count:,} types, and the limit is {MAX_TYPES:,}; {remedy}")
