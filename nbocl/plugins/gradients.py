"""The energy with its derivatives by positions, box and charges, for the autograd plugins. Not public."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..calculators.nonbonded import Nonbonded
from ..calculators.potential import Potential
from ..model import Floats, InputError, System, as_floats, check_kind, nearest_image, without_unit
from ..model.term import Term
from ..model.term_values import row_values

ARGUMENTS = "positions", "box", "charges"


def checked_arguments(calculator: Nonbonded, convert: Callable[[Any], Any], *given: Any) -> list[Any]:
    """Return the positions, the box and the charges in nm and e, converted to the framework's arrays.

    Only their shapes are checked, since those are all that a JAX trace has.
    """
    plain = map(without_unit, given, ARGUMENTS, ("nm", "nm", "e"))
    arrays = [None if each is None else convert(each) for each in plain]
    check_kind(calculator, "calculator", Nonbonded)
    atoms = len(calculator.particles)
    allowed: list[list] = [[(atoms, 3)], [(3,), (3, 3), None], [(atoms,), None]]
    for name, array, choices in zip(ARGUMENTS, arrays, allowed, strict=True):
        if (shape := None if array is None else tuple(array.shape)) not in choices:
            raise InputError(f"{name} has shape {shape}; give {' or '.join(map(str, choices))}")
    return arrays


def check_box_derivative(calculator: Nonbonded, shape: tuple[int, ...]) -> None:
    """Refuse the derivative by a 3 × 3 box if it needs a torque, which the symmetric virial leaves out."""
    if shape == (3, 3) and calculator._system is not None and (cause := _exerts_torque(calculator._system)):
        raise InputError(
            f"{cause} is tied to the coordinate axes, so the energy can be differentiated by a box's three "
            "lengths but not by its vectors; give the box as lengths, or hold it constant"
        )


def energy_and_gradients(
    calculator: Nonbonded, arguments: Sequence[ArrayLike | None], wanted: Sequence[bool]
) -> tuple[float, list[Floats | None]]:
    """Return the energy in kJ/mol at these positions, box and charges, and the wanted derivatives."""
    positions, box, charges = (None if each is None else np.asarray(each, np.float64) for each in arguments)
    assert positions is not None
    _, by_box, by_charges = wanted
    with _charges_on_loan(calculator, charges):
        result = calculator.compute(positions, box, virial=by_box, per_atom=by_charges)
    assert result.energy is not None
    box_gradient = None if box is None else np.zeros_like(box)  # without a cutoff the box is ignored
    if box is not None and result.virial is not None and calculator.settings.cutoff is not None:
        # A strain ε moves the atoms by x ε and the box by h ε, so -W = -xᵀf + hᵀ ∂U/∂h.
        moment = positions.T @ result.forces - result.virial
        if box.ndim == 2 and isinstance(calculator, Potential):
            moment -= _restraints_torque(calculator, positions, box)
        box_gradient = np.diag(moment) / box if box.ndim == 1 else np.linalg.solve(box.T, moment)
    return result.energy, [-result.forces, box_gradient, result.potentials]


@contextmanager
def _charges_on_loan(calculator: Nonbonded, charges: Floats | None) -> Iterator[None]:
    """Give the calculator these charges, and its own back afterwards: autograd expects a pure function."""
    with calculator._lock:
        own = calculator.particles.charges
        charges = own if charges is None else as_floats(charges, "charges", own.shape)
        changed = np.flatnonzero(charges != own)
        try:
            if len(changed):
                calculator._update(changed, charges=charges[changed])
            yield
        finally:
            if len(changed):
                calculator._update(changed, charges=own[changed])


def _restraints_torque(potential: Potential, positions: Floats, box: Floats) -> Floats:
    """Return the antisymmetric part of the restraints' virial. Their bodies do not turn with the box."""
    system, virial = potential._system, np.zeros((3, 3))
    for term in system._terms:
        if (reference := term._reference) is not None:
            placed = system.place_sites(positions, box)
            forces = row_values(term, system.masses, placed, box, potential.parameters).forces[:, 0]
            arms = nearest_image(placed[term._entries[:, 0]] - reference.in_box(box), box)
            virial += (arms + reference.positions - reference.pivots).T @ forces
    return (virial - virial.T) / 2


def _exerts_torque(system: System) -> str | None:
    """Name something whose energy changes when the atoms and the box are turned together."""
    if system._sites.table["map"].any():
        return "a SymmetrySite"
    return next((f"the term {term.name!r}" for term in system._terms if _reads_coordinates(term)), None)


def _reads_coordinates(term: Term) -> bool:
    names = set(re.findall(r"\b[xyz]\d*\b", term.expression)) - {*term.values, *term.parameters}
    return bool(names) and term._reference is None  # a restraint's torque is found on the host
