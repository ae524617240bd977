"""A term's energies, forces and virial by numpy, in double precision."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..expressions.evaluation import evaluate
from ..expressions.geometry import REFERENCE_OFFSET, coordinates
from .arrays import Floats
from .box import nearest_image
from .term import Term


class RowValues(NamedTuple):
    """For each row: the energy, the force on each of its entries, and the 3 × 3 virial."""

    energies: Floats
    forces: Floats
    virials: Floats


def row_values(
    term: Term,
    masses: Floats,
    positions: Floats,
    box: Floats | None,
    parameters: Mapping[str, float],
    precision: type = np.float64,
) -> RowValues:
    """Evaluate a term at N × 3 positions whose molecules are whole. float32 overflows as a device does."""
    centres = [centre.shares(masses) @ positions[centre.atoms] for centre in reversed(term._centres)]
    points = list(np.vstack([positions, *centres])[term._entries.T])
    known = {**parameters, **term.values}
    if (reference := term._reference) is not None:
        points.append(reference.in_box(box))
        offsets = (reference.positions - reference.pivots).T
        known |= {node.detail: column for node, column in zip(REFERENCE_OFFSET, offsets, strict=True)}
    for point, position in enumerate(points):
        known |= {node.detail: column for node, column in zip(coordinates(point), position.T, strict=True)}
    formula = term._formula
    for components, head, tail, periodic in formula.vectors:
        difference = np.transpose(evaluate(head, known)) - np.transpose(evaluate(tail, known))
        vector = nearest_image(difference, box if periodic else None)
        known |= {node.detail: column for node, column in zip(components, vector.T, strict=True)}
    roots = [formula.energy, *sum(formula.forces + formula.virial, ())]
    energies, forces, virials = np.split(np.transpose(evaluate(roots, known, precision)), [1, -9], axis=1)
    return RowValues(energies[:, 0], forces.reshape(*term._entries.shape, 3), virials.reshape(-1, 3, 3))
