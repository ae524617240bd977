"""How far a result lies from the reference's, relative to scales that stay meaningful when sums cancel."""

from typing import NamedTuple

import numpy as np

from ..model.result import Result
from .allowance import Allowance

BOND_LENGTH = 0.1
"""In nm. It turns an energy per atom into a force, for crystals, in which the forces themselves vanish."""

SMALL_DISPLACEMENT = 0.01
"""In nm. It turns forces into an energy, for a few atoms whose energy happens to pass through zero."""


class Errors(NamedTuple):
    """Relative errors, or limits on them. ``None`` is one that was not computed, or has no limit."""

    forces: float | None = None
    energy: float | None = None
    virial: float | None = None
    shift_forces: float | None = None

    def within(self, limits: "Errors") -> bool:
        """Say whether every error is finite and no larger than its limit."""
        found = [(error, limit) for error, limit in zip(self, limits, strict=True) if error is not None]
        return all(np.isfinite(error) and (limit is None or error <= limit) for error, limit in found)


def relative_errors(result: Result, expected: Result, allowance: Allowance) -> Errors:
    """Return the errors of whatever the result holds, less the allowance. docs/validation.md defines them."""
    assert expected.energy is not None and expected.terms is not None
    assert expected.virial is not None and expected.shift_forces is not None
    atoms = max(len(expected.forces), 1)
    force_scale = max(_norm(expected.forces), abs(expected.energy) / BOND_LENGTH / np.sqrt(atoms))
    excess = np.maximum(np.linalg.norm(result.forces - expected.forces, axis=1) - allowance.forces, 0)
    errors = Errors(forces=_relative(_norm(excess), 0, force_scale))

    if result.terms is not None:
        by_term = []
        for name in expected.terms:
            # Coulomb terms are the larger by far, and would hide an error in Lennard-Jones.
            kind = name.split("_")[0]
            family = [abs(value) for other, value in expected.terms.items() if other.startswith(kind)]
            difference = abs(result.terms[name] - expected.terms[name])
            scale = max(sum(family), SMALL_DISPLACEMENT * force_scale)
            by_term.append(_relative(difference, allowance.terms.get(name, 0), scale))
        errors = errors._replace(energy=float(np.max(by_term)))

    if result.virial is not None and result.shift_forces is not None:
        virial_scale = max(_norm(expected.virial), sum(map(abs, expected.terms.values())))
        shift_scale = max(_norm(expected.shift_forces), force_scale)
        virial = _relative(_norm(result.virial - expected.virial), allowance.virial, virial_scale)
        difference = _norm(result.shift_forces - expected.shift_forces)
        shift_forces = _relative(difference, allowance.shift_forces, shift_scale)
        errors = errors._replace(virial=virial, shift_forces=shift_forces)
    return errors


def _norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(array))


def _relative(difference: float, allowed: float, scale: float) -> float:
    """Return the excess error over its scale; absolute if the scale is 0, when nothing interacts."""
    return float(np.maximum(difference - allowed, 0) / (scale or 1))
