"""OpenMM's custom bond, angle, torsion, external, compound and centroid forces, as terms."""

from typing import Any

import numpy as np

from ...model.arrays import Floats, are_among, as_floats, as_indices
from ...model.errors import InputError
from ...model.term import RESERVED_NAMES, Centre, Term
from .functions import read_functions, read_parameters
from .nonbonded import COEFFICIENT_PAIR_FORM, SIGMA_PAIR_FORM
from .values import canonical, custom_terms, parameter_names, read_rows, unitless

# For each class of force, OpenMM's word for one of its rows.
CUSTOM_FORCES = {
    "CustomBondForce": "Bond",
    "CustomAngleForce": "Angle",
    "CustomTorsionForce": "Torsion",
    "CustomExternalForce": "Particle",
    "CustomCompoundBondForce": "Bond",
    "CustomCentroidBondForce": "Bond",
}


def holds_1_4_pairs(force: Any, system: Any) -> bool:
    """Say whether a CustomBondForce is Lennard-Jones between excluded atoms, as OpenMM's readers write it."""
    form = canonical(force.getEnergyFunction())
    if form != COEFFICIENT_PAIR_FORM and not SIGMA_PAIR_FORM.fullmatch(form):
        return False
    pairs, values = custom_terms(force, "Bond", 2)
    if not values.keys() >= ({"A", "C"} if form == COEFFICIENT_PAIR_FORM else {"sigma", "epsilon"}):
        return False
    forces = {type(other).__name__: other for other in system.getForces()}
    if main := forces.get("NonbondedForce"):
        excluded = read_rows(main.getExceptionParameters, main.getNumExceptions(), 5)[:, :2]
    elif custom := forces.get("CustomNonbondedForce"):
        excluded = read_rows(custom.getExclusionParticles, custom.getNumExclusions(), 2)
    else:
        return False
    return bool(are_among(pairs, excluded).all())


def read_term(force: Any, masses: Floats) -> Term:
    """Return the term of a custom force that has at least one row. It has the force's name."""
    kind = type(force).__name__
    word = CUSTOM_FORCES[kind]
    count, names = getattr(force, f"getNum{word}s")(), parameter_names(force, word)
    rows = list(map(getattr(force, f"get{word}Parameters"), range(count)))
    if any(len(row[-1]) != len(names) for row in rows):
        raise InputError(f"each {word.lower()} must have a value for each of {names}")
    # The two general forces give a row's particles as a list, the others one by one.
    entries = np.array([row[:-1] for row in rows]).reshape(count, -1)
    if kind == "CustomCentroidBondForce":
        centres = [_centre(force, group, masses) for group in range(force.getNumGroups())]
        groups = as_indices(entries, "groups", len(centres))
        atoms: Any = [[centres[group] for group in row] for row in groups]
    else:
        atoms = as_indices(entries, "particles", len(masses))
    values = np.reshape([row[-1] for row in rows], (count, len(names)))
    name = " ".join(force.getName().split())
    return Term(
        name if name and name not in RESERVED_NAMES else kind,
        force.getEnergyFunction(),
        atoms,
        dict(zip(names, values.T, strict=True)),
        read_parameters(force),
        _functions=read_functions(force),
        _periodic=force.usesPeriodicBoundaryConditions(),
    )


def _centre(force: Any, group: int, masses: Floats) -> Centre:
    particles, weights = force.getGroupParameters(group)
    atoms = as_indices(particles, "a group", len(masses))
    if not len(atoms):
        raise InputError("a group has no particles")
    centre = Centre(atoms, as_floats(unitless(weights), "weights", atoms.shape) if weights else masses[atoms])
    centre.shares(masses)  # which refuses weights that sum to zero
    return centre
