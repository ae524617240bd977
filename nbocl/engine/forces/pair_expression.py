"""A user's pair potential for the pair loop: its modifiers, its table of pairs of types, and its source."""

import numpy as np

from ...expressions.derivatives import derivative, rate_of_change
from ...expressions.graph import ZERO, Node, call, fixed_parts, substitute, variable
from ...expressions.source import TableBuffer, statements
from ...model import Floats, InputError, Settings
from ...model.pair_expression import PairExpression
from ...model.settings import lj_cutoff

R = variable("r")
PAST = variable("past the switch")
"""In nm, and 0 before the switch. No name in an expression has a space."""


class PairCode:
    """What the kernels need of an expression. Whatever depends on the types alone is computed here, once.

    Attributes:
        table: Types × types × columns.
        source: A block of C that sets ``scale`` and ``energy``; see ``kernels/forces/physics.h``.
        functions: The numbers of the tabulated functions that it calls.
    """

    def __init__(self, expression: PairExpression, settings: Settings) -> None:
        energy = scale = ZERO
        for summand in expression.summands:
            own = summand.settings(settings)
            own_energy, own_scale = _modified(summand.energy, own)
            if (cutoff := lj_cutoff(own)) and cutoff != lj_cutoff(settings):
                beyond = call("step", R**2 - cutoff**2)
                own_energy, own_scale = (call("select", beyond, 0, each) for each in (own_energy, own_scale))
            energy, scale = energy + own_energy, scale + own_scale
        columns = fixed_parts([scale, energy], expression.tables)
        self.table = _table(expression, columns)
        inputs = {R: "r_squared * inverse_r", R**-1: "inverse_r", R**2: "r_squared"}
        inputs |= {column: f"columns[{number}]" for number, column in enumerate(columns)}
        inputs |= {variable(name): f"parameters[{n}]" for n, name in enumerate(expression.parameters)}
        functions = TableBuffer("functions")
        self.source = statements({"scale": scale, "energy": energy}, inputs, "real", functions)
        self.functions = functions.numbers()


def modifier(energy: Node, settings: Settings) -> tuple[Node, Node]:
    """Return what the modifier takes off, as functions of ``PAST``: a share of the energy, and an amount."""
    cutoff, start = lj_cutoff(settings), settings.switch_distance
    if cutoff is None or settings.lj_modifier == "none":
        return ZERO, ZERO
    if start is None:
        return ZERO, substitute([energy], {R: cutoff})[0]
    width = cutoff - start
    if settings.lj_modifier == "potential-switch":
        t = PAST / width
        return t**3 * (10 + t * (6 * t - 15)), ZERO
    # The force gains a t² + b t³ at t nm into the switch, so that it and its slope vanish at the cutoff.
    first = derivative(energy, "r")
    value, slope, curvature = substitute([energy, first, derivative(first, "r")], {R: cutoff})
    a, b = (3 * slope - width * curvature) / width**2, (width * curvature - 2 * slope) / width**3
    return ZERO, (value - a * (width**3 / 3) - b * (width**4 / 4)) + PAST**3 * (a / 3 + b / 4 * PAST)


def _modified(energy: Node, settings: Settings) -> list[Node]:
    """Return the energy under the modifier, and its force over the distance."""
    share, amount = modifier(energy, settings)
    modified = energy * (1 - share) - amount
    # r U′ has the powers of r that U has. A switch has no slope where it begins, so PAST may follow r.
    scale = -rate_of_change(modified, {R: R, PAST: R}) * R**-2
    return substitute([modified, scale], {PAST: call("max", R - (settings.switch_distance or 0), 0)})


def _table(expression: PairExpression, columns: list[Node]) -> Floats:
    """Return the columns' values, padded to a float2 or to whole float4s."""
    table = np.zeros((*expression.acts.shape, 2 if len(columns) <= 2 else -(-len(columns) // 4) * 4))
    for number, values in enumerate(expression.evaluate(columns, 0)):
        table[..., number] = values
    if len(too_large := np.argwhere(np.isfinite(table) & (abs(table) > np.finfo(np.float32).max))):
        first, second, _ = too_large[0]
        raise InputError(
            f"the pair potential needs the number {table[tuple(too_large[0])]:g} for types {first} and "
            f"{second}, which single precision cannot hold; write it in terms of a ratio such as sigma/r"
        )
    return table
