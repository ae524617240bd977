"""How far the barostat moves the box in answer to a pressure, given how stiff the system is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..model import BAR, BOLTZMANN, Floats
from .conditions import Conditions

LARGEST_RELAXATION = 0.5
"""The share of a strain that one move may undo. At 2 the box would be unstable, so a system may become four
times as stiff between two measurements of its stiffness."""
LARGEST_NOISE = 0.004
"""The largest standard deviation of a length's relative change in one move."""


class BoxResponse(NamedTuple):
    """For each replica, two 3 × 3 matrices that give the relative changes of the box's three lengths.

    A move is ``drift @ (P - P₀) + sqrt(kT / V) * noise @ ξ``, where P is the diagonal of the pressure tensor
    in kJ/mol/nm³, and ξ has three standard normal numbers.
    """

    drift: Floats
    noise: Floats


def box_response(
    conditions: Sequence[Conditions], period: float, stiffness: Floats, volumes: Floats
) -> BoxResponse:
    """Return the matrices of stochastic cell rescaling, made stable and exact for a stiff system.

    The plain method undoes the share g = compressibility × stiffness × period / pressure_time of a strain in
    one move. It makes the volume's variance too large by the factor 1 / (1 − g/2), and is unstable from g = 2
    on, as in a metal. So each mode of the box is slowed until g is at most ``LARGEST_RELAXATION``, and the
    variance of its noise is multiplied by 1 − g/2. A harmonic mode then has exactly the right distribution.

    Args:
        conditions: Of each replica.
        period: The time between two moves, in ps.
        stiffness: For each replica, the 3 × 3 matrix −∂Wᵢᵢ/∂εⱼⱼ / V in kJ/mol/nm³, for the virial W and a
            strain ε to which the atoms have had no time to respond.
        volumes: In nm³.
    """
    common = conditions[0]
    mobilities = np.array(common.compressibility) / BAR * period / common.pressure_time / 3
    # The root of the plain method's drift matrix. It gives the axes of one mode the mean of their changes.
    root = np.zeros((3, 3))
    for axes in common.box_modes:
        root[np.ix_(axes, axes)] = np.sqrt(mobilities[axes[0]]) / len(axes)
    pressures = BAR * np.array([each.pressure for each in conditions])
    thermal = BOLTZMANN * np.array([each.temperature for each in conditions])
    curvature = (stiffness + stiffness.mT) / 2 + pressures[:, None, None]  # of the enthalpy, over V
    relaxations, modes = np.linalg.eigh(root @ curvature @ root)
    relaxations = relaxations.clip(min=0)
    variances = 2 * thermal / volumes * (root @ root).max()
    slowing = np.maximum(relaxations / LARGEST_RELAXATION, variances[:, None] / LARGEST_NOISE**2).clip(min=1)
    drift = root @ (modes / slowing[:, None]) @ modes.mT @ root
    noise = root @ (modes * np.sqrt((2 - relaxations / slowing) / slowing)[:, None]) @ modes.mT
    # Axes that scale alike must do so to the last bit, so they all take the row of the first.
    for first, *others in common.box_modes:
        drift[:, others], noise[:, others] = drift[:, [first]], noise[:, [first]]
    return BoxResponse(drift, noise)
