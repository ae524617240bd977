"""Bonded terms and constraints from an OpenMM System."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ...model import Floats, InputError, as_indices, frozen
from ...model.bonded import Bonded, Constraints
from ...model.term import Term, parameters_of
from ..bonded_tables import SHAPES, bonded_of
from .custom import CUSTOM_FORCES, read_term
from .values import canonical, custom_terms, describe, read_rows, unitless

# For each class of force: the kind of its terms, and OpenMM's word for one.
STANDARD_FORCES = {
    "HarmonicBondForce": ("bonds", "Bond"),
    "HarmonicAngleForce": ("angles", "Angle"),
    "PeriodicTorsionForce": ("periodic_torsions", "Torsion"),
    "RBTorsionForce": ("rb_torsions", "Torsion"),
}
PLAIN_IMPROPER = "k*(theta-theta0)^2"
# How the CHARMM, Amber, force-field XML and GROMACS readers write a harmonic improper, and the factor on k.
IMPROPER_FORMS = {
    "k*min(dtheta,2*pi-dtheta)^2;dtheta=abs(theta-theta0)": 1.0,
    PLAIN_IMPROPER: 1.0,
    "0.5*k*(thetap-theta0)^2;thetap=step(-(theta-theta0+pi))*2*pi+theta+step(theta-theta0-pi)*(-2*pi)": 0.5,
}


def read_bonded(
    forces: list[Any], masses: Floats, constraints: Constraints
) -> tuple[Bonded, tuple[Term, ...]]:
    """Return a system's bonded forces: those of the standard forms, and a term for each custom one.

    A force that nbocl cannot compute is noted and not refused, since the nonbonded terms can do without it.
    """
    # A row has the atoms, the parameters, and whether OpenMM takes periodic images.
    tables = {kind: [np.zeros((0, sum(shape) + 1))] for kind, shape in SHAPES.items()}
    maps: list[Floats] = []
    customs: list[Term] = []
    unsupported = []

    def add(kind: str, rows: Floats, force: Any) -> None:
        periodic = np.full(len(rows), force.usesPeriodicBoundaryConditions())
        tables[kind].append(np.column_stack([rows, periodic]))

    for force in filter(_has_terms, forces):
        name = type(force).__name__
        if name in STANDARD_FORCES:
            kind, term = STANDARD_FORCES[name]
            getter, count = getattr(force, f"get{term}Parameters"), getattr(force, f"getNum{term}s")()
            add(kind, read_rows(getter, count, sum(SHAPES[kind])), force)
        elif name == "CMAPTorsionForce":
            table = read_rows(force.getTorsionParameters, force.getNumTorsions(), 9)
            add("cmap", np.column_stack([table[:, 1:], table[:, 0] + len(maps)]), force)
            for size, energies in map(force.getMapParameters, range(force.getNumMaps())):
                maps.append(frozen(np.reshape(unitless(energies), (size, size))))
        elif name == "CustomTorsionForce" and (impropers := _read_impropers(force)) is not None:
            if _is_wrapped(force, impropers[:, 4]):
                add("impropers", impropers, force)
            else:
                customs.append(replace(read_term(force, masses), name="improper"))
        elif name in CUSTOM_FORCES:
            try:
                custom = read_term(force, masses)
                parameters_of([*customs, custom])
                customs.append(custom)
            except InputError as error:
                unsupported.append(f"{describe(force)}\n{error}")
        else:
            unsupported.append(describe(force))

    joined = {kind: np.vstack(parts) for kind, parts in tables.items()}
    return bonded_of(joined, maps, constraints, len(masses), unsupported), tuple(customs)


def read_constraints(system: Any) -> Constraints:
    """Return the constrained distances of an OpenMM System."""
    table = read_rows(system.getConstraintParameters, system.getNumConstraints(), 3)
    pairs = as_indices(table[:, :2], "constraints", system.getNumParticles())
    return Constraints(pairs, frozen(table[:, 2].copy()))


def _read_impropers(force: Any) -> Floats | None:
    form = re.sub(r"3\.14159\d*", "pi", canonical(force.getEnergyFunction())).replace(";pi=pi", "")
    atoms, values = custom_terms(force, "Torsion", 4)
    if form not in IMPROPER_FORMS or values.keys() != {"k", "theta0"}:
        return None
    return np.column_stack([atoms, values["theta0"], IMPROPER_FORMS[form] * values["k"]])


def _is_wrapped(force: Any, rest_angles: Floats) -> bool:
    """Say whether a harmonic improper takes θ − θ₀ the short way round.

    The plain form does not. But about 0 that makes no difference, and CHARMM's files mean it so about π.
    """
    return canonical(force.getEnergyFunction()) != PLAIN_IMPROPER or np.allclose(np.sin(rest_angles), 0)


def _has_terms(force: Any) -> bool:
    counters = ("getNumBonds", "getNumAngles", "getNumTorsions", "getNumParticles")
    return all(getattr(force, counter)() for counter in counters if hasattr(force, counter))
