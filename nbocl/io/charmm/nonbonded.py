"""Lennard-Jones terms, exclusions and 1-4 pairs of a psf, and the settings that its parameters state."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ...model.arrays import Floats, Indices, unordered_pair_keys
from ...model.particles import Particles
from ...model.settings import Settings
from ..lennard_jones import LennardJones, MixingRule, TypeTable, combined_particles
from ..neighbours import bonded_shells, excluded_with_sites, inherited, without
from ..topologies import CHARMM
from ..units import ANGSTROM, KCAL
from .parameters import Entry, Parameters
from .psf import Psf

SIGMA_PER_MINIMUM = 2 ** (-1 / 6)
# The first of these that the files name holds, so that CHARMM36 keeps its own beside an older file.
LJ_MODIFIERS: dict[str, Any] = {
    "VFSW": "force-switch",
    "VSWI": "potential-switch",
    "VSHI": "potential-shift",
    "VGSH": "force-switch",
}


def type_entries(parameters: Parameters, names: list[str]) -> list[Entry | None]:
    """Return the last line of NONBONDED that holds for each type."""
    entries: list[Entry | None] = [None] * len(names)
    for (pattern,), entry in parameters.nonbonded:
        for index in parameters.matching(pattern, names):
            entries[index] = entry
    return entries


def read_particles(
    psf: Psf, parameters: Parameters, names: list[str], types: Indices, sites: Indices, hosts: Indices
) -> Particles:
    """Return the particles, whose ``types`` index ``names``. A site has the exclusions of its host."""
    own = [_wells(entry, 1, 4) for entry in filter(None, type_entries(parameters, names))]
    depth, half_minimum = np.transpose(own, (2, 1, 0))  # each has a row for ordinary pairs and one for 1-4
    mixing = "geometric" if "GEOM" in parameters.options else "lorentz-berthelot"
    sigma, every = 2 * SIGMA_PER_MINIMUM * half_minimum, np.arange(len(names))
    rules = [MixingRule(sigma[row], depth[row], mixing) for row in (0, 1)]
    tables = np.array([rule.coefficients(every[:, None], every) for rule in rules])

    part: LennardJones = MixingRule(sigma[0, types], depth[0, types], mixing)
    if has_fix := _apply_fixes(parameters, names, tables):
        # Types that differ in nothing share a row of the table.
        has_fix.update(*(pair for pair, _ in parameters.fixes if parameters.elements.keys() >= {*pair}))
        keys = [name if name in has_fix else tuple(wells[0]) for name, wells in zip(names, own, strict=True)]
        part = TypeTable(np.array(list(map(keys.index, keys)))[types], tables[0])

    scale = parameters.option("E14F", 1)
    is_ordinary = (tables[0] == tables[1]).all(axis=0) & (scale == 1)
    exclusions, pairs, of_sites = _excluded_pairs(psf, parameters, sites, hosts)
    pairs = np.vstack([pairs, of_sites[~is_ordinary[tuple(types[of_sites].T)]]])
    pairs = pairs[np.argsort(unordered_pair_keys(pairs))]
    c6, c12, _ = tables[1][:, *types[pairs].T]
    values = np.array([scale * psf.charges[pairs].prod(axis=1), c6, c12])
    return combined_particles(psf.charges, [part], pairs, values, np.vstack([exclusions, pairs]))


def _wells(entry: Entry, column: int, column_1_4: int) -> Floats:
    """Return a depth in kJ/mol and a distance in nm, for ordinary and 1-4 pairs, from these columns on."""
    ordinary, special = (entry.values[start : start + 2] for start in (column, column_1_4))
    special += ordinary[len(special) :]
    if max(ordinary[0], special[0]) > 0:
        raise entry.line.error(
            "CHARMM takes a positive Emin for the Slater-Kirkwood rule, which nbocl lacks; "
            "write the depth of the well as a negative number"
        )
    return np.abs([ordinary, special]) * [KCAL, ANGSTROM]


def _apply_fixes(parameters: Parameters, names: list[str], tables: Floats) -> set[str]:
    """Put each NBFIX into the tables of ordinary and 1-4 pairs, and return the types that got one."""
    changed = set()
    for patterns, entry in parameters.fixes:
        ones, others = (parameters.matching(pattern, names) for pattern in patterns)
        if not ones or not others:
            continue
        changed |= {names[index] for index in ones + others}
        for table, (depth, minimum) in zip(tables, _wells(entry, 0, 2), strict=True):
            for values, value in zip(table, (2 * depth * minimum**6, depth * minimum**12), strict=False):
                values[np.ix_(ones, others)] = values[np.ix_(others, ones)] = value
    return changed


def _excluded_pairs(
    psf: Psf, parameters: Parameters, sites: Indices, hosts: Indices
) -> tuple[Indices, Indices, Indices]:
    """Return what NBXMOD excludes, the 1-4 pairs that it makes special, and those that sites inherit.

    From 2 to 4 it excludes up to the 1-2, 1-3 or 1-4 pairs; 5 is 3 with special 1-4 pairs. A negative
    value ignores the psf's own exclusions.
    """
    mode, atoms, bonds = parameters.option("NBXM", 5), len(psf.charges), psf.terms["NBOND"]
    if abs(mode) not in (1, 2, 3, 4, 5):
        raise parameters.options["NBXM"].line.error(f"NBXMOD is {mode:g}; give 1 to 5, or -1 to -5")
    shells = list(bonded_shells(atoms, bonds[~np.isin(bonds, sites).any(axis=1)], 3))
    depth = 2 if abs(mode) == 5 else int(abs(mode)) - 1
    exclusions = np.vstack([psf.exclusions if mode > 0 else psf.exclusions[:0], *shells[:depth]])
    exclusions = excluded_with_sites(atoms, exclusions, sites, hosts)
    pairs = without(shells[2] if abs(mode) == 5 else shells[2][:0], exclusions)
    return exclusions, pairs, without(inherited(atoms, pairs, sites, hosts), exclusions)


def read_settings(parameters: Parameters) -> Settings:
    """Return the settings of the NONBONDED lines, with PME, and CHARMM36's for what those leave out."""
    options = parameters.options
    if "RDIE" in options:
        raise options["RDIE"].line.error(
            "RDIE asks for a dielectric that grows with the distance, which nbocl lacks; "
            "write CDIE for a constant one"
        )
    if (permittivity := parameters.option("EPS", 1)) <= 0:
        raise options["EPS"].line.error(f"EPS is {permittivity:g}; give a positive dielectric constant")
    cutoff = parameters.option("CTOF", 12)
    start = parameters.option("CTON", cutoff - 2)
    if cutoff <= 0:
        raise options["CTOF"].line.error(f"CTOFNB is {cutoff:g}; give a positive distance")
    form = next((name for name in LJ_MODIFIERS if name in options), "VFSW")
    modifier = LJ_MODIFIERS[form]
    if form in ("VSWI", "VSHI"):
        warnings.warn(
            f"{options[form].line.place} has {options[form].rest[0]}, for which nbocl takes its own "
            f"{modifier}; the two differ slightly near the cutoff",
            stacklevel=2,
        )
    has_switch = modifier.endswith("switch") and 0 <= start < cutoff
    return replace(
        CHARMM,
        cutoff=cutoff / 10,
        lj_modifier=modifier if has_switch or modifier.endswith("shift") else "none",
        switch_distance=start / 10 if has_switch else None,
        tail_correction="LRC" in options,
        relative_permittivity=permittivity,
    )
