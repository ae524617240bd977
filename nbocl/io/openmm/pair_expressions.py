"""Any CustomNonbondedForce as a pair expression. Atoms with the same parameters become one type."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...expressions.graph import Node, call, names_in, substitute, variable
from ...expressions.parser import parse
from ...model import Floats, Indices, InputError, Settings
from ...model.pair_expression import PROBE_DISTANCES, PairExpression, Summand, check_type_count
from ...model.term import merged_parameters
from ..lennard_jones import distinct_types
from .functions import read_functions, read_parameters
from .settings import Truncation
from .values import describe, parameter_names, read_rows

LENNARD_JONES = "4*sqrt(epsilon1)*sqrt(epsilon2)*(x^12 - x^6); x = (sigma1 + sigma2)/(2*r)"


@dataclass(frozen=True)
class PairForce:
    """What one force adds to the pair potential.

    Attributes:
        name: For messages.
        energy: A function of r, the parameters, and each per-particle value's name followed by 1 or 2.
        values: The per-particle values that it uses.
        parameters: Its global parameters' values.
        groups: Interaction groups × 2 × N; which atoms are in each group's two sets.
    """

    name: str
    energy: Node
    values: dict[str, Floats]
    parameters: dict[str, float]
    groups: Floats


def lennard_jones_force(sigma: Floats, epsilon: Floats) -> PairForce:
    """Return a NonbondedForce's own Lennard-Jones terms."""
    values = {"sigma": np.where(epsilon == 0, 0, sigma), "epsilon": epsilon}
    return PairForce("NonbondedForce", parse(LENNARD_JONES, None), values, {}, np.zeros((0, 2, len(sigma))))


def read_pair_force(force: Any) -> PairForce:
    """Return what a CustomNonbondedForce states."""
    atoms, names = force.getNumParticles(), parameter_names(force, "Particle")
    values = dict(zip(names, read_rows(force.getParticleParameters, atoms, len(names)).T, strict=True))
    parameters = read_parameters(force)
    try:
        energy = _parse_energy(force, names, list(parameters))
    except InputError as error:
        raise InputError(f"in {describe(force)}: {error}") from None
    groups = np.zeros((force.getNumInteractionGroups(), 2, atoms))
    for index, group in enumerate(groups):
        for members, listed in zip(group, force.getInteractionGroupParameters(index), strict=True):
            if listed and not 0 <= min(listed) <= max(listed) < atoms:
                raise InputError(
                    f"interaction group {index} of {describe(force)} has atoms from {min(listed)} to "
                    f"{max(listed)}; the system's are numbered from 0 to {atoms - 1}"
                )
            members[list(listed)] = 1
    used = set(names_in(energy))
    values = {name: column for name, column in values.items() if used & {f"{name}1", f"{name}2"}}
    return PairForce(describe(force), energy, values, parameters, groups)


def summed_expression(
    forces: list[PairForce], truncations: list[Truncation], shared: Truncation, atoms: int
) -> tuple[PairExpression, Indices]:
    """Return the sum of the forces, and each atom's type. ``shared`` is what the settings state."""
    columns = [row for force in forces for row in (*force.values.values(), *force.groups.reshape(-1, atoms))]
    examples, types = distinct_types(np.column_stack([np.zeros(atoms), *columns]))
    named = " and ".join(force.name for force in forces)
    check_type_count(len(examples), f"give the particles of {named} fewer distinct sets of parameters")

    tables, summands = dict[str, Floats](), []
    for number, (force, own) in enumerate(zip(forces, truncations, strict=True)):
        energy, own_tables = _by_type(force, examples, number)
        tables |= own_tables
        summand = Summand(energy, tail=own.tail or not shared.tail, self_pairs=not len(force.groups))
        if (own.cutoff, own.switch_distance) != (shared.cutoff, shared.switch_distance):
            summand = replace(summand, cutoff=own.cutoff, switch_distance=own.switch_distance)
        summands.append(summand)
    parameters = merged_parameters((force.name, force.parameters) for force in forces)
    try:
        expression = PairExpression(summands, len(examples), tables, parameters)
        for summand, own in zip(expression.summands, truncations, strict=True):
            expression.check_reach(summand, Settings(own.cutoff, tail_correction=own.tail))
    except InputError as error:
        raise InputError(f"in {named}, whose distinct particles are numbered as types: {error}") from None
    for force, summand in zip(forces, expression.summands, strict=True):
        _check_symmetric(force, expression, summand, examples)
    return expression, types


def _parse_energy(force: Any, per_particle: list[str], parameters: list[str]) -> Node:
    """Return the energy, with each computed value replaced by its own expression."""
    functions, computed = read_functions(force), dict[Node, Node]()
    for index in range(force.getNumComputedValues()):
        name, text = force.getComputedValueParameters(index)
        value = parse(text, [*per_particle, *parameters], functions)
        for end in "12":
            at_end = {variable(each): variable(each + end) for each in per_particle}
            (computed[variable(name + end)],) = substitute([value], at_end)
    known = ["r", *parameters, *(name + end for name in per_particle for end in "12"), *names_in(*computed)]
    return substitute([parse(force.getEnergyFunction(), known, functions)], computed)[0]


def _by_type(force: PairForce, examples: Indices, number: int) -> tuple[Node, dict[str, Floats]]:
    """Return the energy in terms of tables, under names that no other force or parameter can have."""
    tables, renamed = {}, dict[Node, Node]()
    for name, column in force.values.items():
        for end, table in (("1", column[examples, None]), ("2", column[None, examples])):
            tables[f"{name}{end} of {number}"] = table
            renamed[variable(name + end)] = variable(f"{name}{end} of {number}")
    (energy,) = substitute([force.energy], renamed)
    if len(force.groups):
        # A pair counts once for each group that has it, whichever way round.
        ordered = (np.outer(*group[:, examples]) for group in force.groups)
        tables[f"groups of {number}"] = sum((np.maximum(each, each.T) for each in ordered), np.zeros(()))
        count = variable(f"groups of {number}")
        energy = call("select", count, count * energy, 0)
    return energy, tables


def _check_symmetric(
    force: PairForce, expression: PairExpression, summand: Summand, examples: Indices
) -> None:
    for r in PROBE_DISTANCES:
        (energies,) = expression.evaluate([summand.energy], r)
        noise = 1e-12 * np.abs(energies[np.isfinite(energies)]).max(initial=0)
        if len(unequal := np.argwhere(~np.isclose(energies, energies.T, 1e-6, noise, equal_nan=True))):
            first, second = examples[unequal[0]]
            raise InputError(
                f"{force.name} gives atoms {first} and {second} another energy when they are swapped; "
                "make the expression and its tabulated functions symmetric, as OpenMM requires"
            )
