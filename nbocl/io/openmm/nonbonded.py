"""Particles and Settings from a NonbondedForce (``main``) and the custom forces that hold LJ terms."""

import re
from typing import Any

import numpy as np

from ...model import Floats, Indices, InputError, Settings
from ...model.arrays import unordered_pair_keys
from ...model.particles import Particles, with_expression
from ..lennard_jones import LennardJones, MixingRule, TypeTable, combined_particles, distinct_types
from .pair_expressions import lennard_jones_force, read_pair_force, summed_expression
from .settings import read_settings, read_truncation, shared_truncation
from .values import canonical, custom_terms, describe, parameter_names, read_rows

_A, _B, _C = (f"{letter}={letter}coef(type1,type2)" for letter in "abc")

# For each expression: the tabulated functions that it reads, and the power of acoef that gives C12.
TABLE_FORMS = {
    canonical(f"(a/r6)^2-b/r6;r6=r^6;{_A};{_B}"): ({"acoef", "bcoef"}, 2),
    canonical(f"(a/r6)^2-b/r6-c/r^4;r6=r^6;{_A};{_B};{_C}"): ({"acoef", "bcoef", "ccoef"}, 2),
    canonical(f"-c/r^4;{_C}"): ({"ccoef"}, 1),
    "acoef(type1,type2)/r^12-bcoef(type1,type2)/r^6": ({"acoef", "bcoef"}, 1),
}
SQUARE_ROOTS_FORM = "A1*A2/r^12-C1*C2/r^6"
GEOMETRIC_FORM = canonical(
    "4*epsilon*((sigma/r)^12-(sigma/r)^6);sigma=sqrt(sigma1*sigma2);epsilon=sqrt(epsilon1*epsilon2)"
)
COEFFICIENT_PAIR_FORM = "-C/r^6+A/r^12"
SIGMA_PAIR_FORM = re.compile(r"(\d*\.?\d+)\*epsilon\*\(\(sigma/r\)\^12-\(sigma/r\)\^6\)")


def unsupported_error(force: Any) -> InputError:
    """Return the error for a nonbonded force that nbocl cannot compute."""
    return InputError(
        f"the system has a {describe(force)}, which nbocl cannot compute; it handles fixed point charges and "
        "pair potentials only. Remove that force to score the rest"
    )


def read_nonbonded(
    main: Any, customs: list[Any], pair_forces: list[Any], box: Floats
) -> tuple[Particles, Settings]:
    """Return the particles and the settings that these forces state.

    Args:
        main: The NonbondedForce.
        customs: Every CustomNonbondedForce.
        pair_forces: Every CustomBondForce that holds Lennard-Jones terms of excluded pairs.
        box: The system's default box vectors, in nm.
    """
    _check_main(main)
    charges, sigma, epsilon = read_rows(main.getParticleParameters, main.getNumParticles(), 3).T
    listed = read_rows(main.getExceptionParameters, main.getNumExceptions(), 5)
    keys = unordered_pair_keys(listed[:, :2])
    order = np.argsort(keys)
    listed, keys = listed[order], keys[order]

    for force in customs:
        _check_custom(force, keys, len(charges))
    pairs, products = listed[:, :2].astype(np.int64), listed[:, 2]
    c6, c12 = 4 * listed[:, 4] * listed[:, 3] ** 6, 4 * listed[:, 4] * listed[:, 3] ** 12
    for force in pair_forces:
        _add_pair_force(force, keys, c6, c12)
    exception_values = np.array([products, c6, c12])

    lj_forces = ([main] if epsilon.any() or not customs else []) + customs
    truncations = [read_truncation(force, main) for force in lj_forces]
    if truncations[0].lj_pme and customs:
        raise InputError(
            f"the NonbondedForce uses LJPME, and nbocl cannot add {describe(customs[0])} to its LJ "
            "terms; set its method to PME, or remove that force"
        )
    shared = shared_truncation(truncations, main)
    settings = read_settings(main, shared, box)
    own = MixingRule(sigma, epsilon, "lorentz-berthelot")
    parts = [part for force in lj_forces if (part := own if force is main else _known_form(force))]
    if len(parts) == len(lj_forces) and set(truncations) == {shared}:
        return combined_particles(charges, parts, pairs, exception_values, pairs), settings

    forces = [lennard_jones_force(sigma, epsilon)] if lj_forces[0] is main else []
    forces += map(read_pair_force, customs)
    particles = combined_particles(charges, [own], pairs, exception_values, pairs)
    return with_expression(particles, *summed_expression(forces, truncations, shared, len(charges))), settings


def empty_nonbonded_force(custom: Any) -> Any:
    """Return an empty NonbondedForce to go with a CustomNonbondedForce that stands alone."""
    import openmm

    main = openmm.NonbondedForce()
    main.setNonbondedMethod(custom.getNonbondedMethod())  # the two classes number these methods alike
    main.setCutoffDistance(custom.getCutoffDistance())
    for _ in range(custom.getNumParticles()):
        main.addParticle(0, 1, 0)
    for index in range(custom.getNumExclusions()):
        main.addException(*custom.getExclusionParticles(index), 0, 1, 0)
    return main


def _check_main(main: Any) -> None:
    if main.getNumParticleParameterOffsets() or main.getNumExceptionParameterOffsets():
        raise InputError(
            "the NonbondedForce has parameter offsets, which nbocl cannot compute; "
            "add them to the particles' and exceptions' own parameters"
        )
    if not main.getIncludeDirectSpace():
        raise InputError("the NonbondedForce leaves out direct space; call setIncludeDirectSpace(True)")


def _check_custom(force: Any, excluded: Indices, atoms: int) -> None:
    if force.getNumParticles() != atoms:
        raise InputError(f"{describe(force)} has {force.getNumParticles()} particles, but the system {atoms}")
    own_exclusions = read_rows(force.getExclusionParticles, force.getNumExclusions(), 2)
    mismatched = np.setxor1d(excluded, unordered_pair_keys(own_exclusions))
    if len(mismatched):
        raise InputError(
            f"atoms {mismatched[0] >> 32} and {mismatched[0] & 0xFFFFFFFF} are excluded in only one of "
            f"NonbondedForce and {describe(force)}; give both the same exclusions"
        )


def _known_form(force: Any) -> LennardJones | None:
    """Return a CustomNonbondedForce as a table or a mixing rule, if it has one of the usual expressions."""
    if force.getNumInteractionGroups() or force.getNumComputedValues():
        return None
    form, names = canonical(force.getEnergyFunction()), parameter_names(force, "Particle")
    columns = read_rows(force.getParticleParameters, force.getNumParticles(), len(names)).T
    values = dict(zip(names, columns, strict=True))
    if form in TABLE_FORMS and "type" in values:
        tables = _read_tables(force, *TABLE_FORMS[form])
        return None if tables is None else TypeTable(np.rint(values["type"]).astype(np.int64), tables)
    if form == SQUARE_ROOTS_FORM and {"A", "C"} <= values.keys():
        return _from_square_roots(values["C"], values["A"])
    if form == GEOMETRIC_FORM and {"sigma", "epsilon"} <= values.keys():
        return MixingRule(values["sigma"], values["epsilon"], "geometric")
    return None


def _read_tables(force: Any, wanted: set[str], c12_power: int) -> Floats | None:
    tables = {}
    for index in range(force.getNumTabulatedFunctions()):
        name, function = force.getTabulatedFunctionName(index), force.getTabulatedFunction(index)
        if name in wanted and type(function).__name__ == "Discrete2DFunction":
            width, height, values = function.getFunctionParameters()
            tables[name] = np.reshape(values, (height, width))
    if tables.keys() != wanted:
        return None
    absent = np.zeros_like(next(iter(tables.values())))
    a, b, c = (tables.get(name, absent) for name in ("acoef", "bcoef", "ccoef"))
    return np.array([b, a**c12_power, c])


def _from_square_roots(root6: Floats, root12: Floats) -> LennardJones:
    """Return the geometric rule, unless an atom has only one of C6 and C12, and so no σ and ε."""
    full = (root6 > 0) & (root12 > 0)
    if (full | ((root6 == 0) & (root12 == 0))).all():
        ratio = np.divide(root12, root6, out=np.ones(len(full)), where=full)
        return MixingRule(np.cbrt(ratio), (root6 / ratio) ** 2 / 4, "geometric")
    examples, types = distinct_types(np.column_stack([root6, root12]))
    roots = root6[examples], root12[examples], np.zeros(len(examples))
    return TypeTable(types, np.array([np.outer(root, root) for root in roots]))


def _add_pair_force(force: Any, excluded: Indices, c6: Floats, c12: Floats) -> None:
    """Add the coefficients of a CustomBondForce to those of the sorted excluded pairs."""
    pairs, values = custom_terms(force, "Bond", 2)
    if match := SIGMA_PAIR_FORM.fullmatch(canonical(force.getEnergyFunction())):
        own6, own12 = (float(match[1]) * values["epsilon"] * values["sigma"] ** power for power in (6, 12))
    else:
        own6, own12 = values["C"], values["A"]
    rows = np.searchsorted(excluded, unordered_pair_keys(pairs))
    np.add.at(c6, rows, own6)
    np.add.at(c12, rows, own12)
