"""What one evaluation returns."""

from dataclasses import dataclass

from numpy.typing import NDArray

from .arrays import Floats

TERMS = ("lj", "lj_14", "lj_tail", "coulomb_short", "coulomb_14", "coulomb_reciprocal")


@dataclass(frozen=True, eq=False)
class Result:
    """Forces, and whatever else was asked for; the rest is ``None``.

    Attributes:
        forces: N × 3, in kJ/mol/nm.
        energy: In kJ/mol.
        terms: The energy by name: ``lj``, ``lj_14``, ``lj_tail``, ``coulomb_short`` (with the self and
            exclusion corrections), ``coulomb_14`` and ``coulomb_reciprocal`` (with the background).
        virial: W = −dU/d(strain), 3 × 3, in kJ/mol. The pressure is (2K + trace W) / 3V.
        shift_forces: 3 × 3, in kJ/mol/nm. Row k is the force that the real-space pairs exert on the shift by
            box vector k, −∂U/∂(box[k]) with the atoms held at their positions wrapped into the box. With
            those positions x and those pairs' forces f, the pairs' virial is
            ``x.T @ f + shift_vectors.T @ shift_forces``. Zero without a box.
        shift_vectors: The box vectors, as rows, in nm. Zero without a box.
    """

    forces: NDArray
    energy: float | None = None
    terms: dict[str, float] | None = None
    virial: Floats | None = None
    shift_forces: Floats | None = None
    shift_vectors: Floats | None = None
