"""Charges, Lennard-Jones terms, exclusions and 1-4 pairs of an Amber topology."""

import numpy as np

from ...model.arrays import Floats, Indices, unordered_pair_keys
from ...model.particles import Particles
from ..lennard_jones import LennardJones, MixingRule, TypeTable, combined_particles
from ..neighbours import excluded_with_sites, inherited, without
from ..units import ANGSTROM, KCAL
from .bonded import listed_terms
from .prmtop import Prmtop

# Charges are stored times the root of the program's Coulomb constant, in kcal Å/mol.
AMBER_CHARGE_UNIT = 18.2223
CHARMM_CHARGE_UNIT = 332.0716**0.5
RULE_TOLERANCE = 1e-6  # the coefficients have eight digits


def read_particles(prmtop: Prmtop, sites: Indices, hosts: Indices) -> Particles:
    """Return the particles. Each of the sites takes on the exclusions and 1-4 pairs of its host."""
    atoms = prmtop.counts["NATOM"]
    unit = CHARMM_CHARGE_UNIT if "CTITLE" in prmtop else AMBER_CHARGE_UNIT
    charges = prmtop.reals("CHARGE", atoms) / unit
    type_numbers = prmtop.integers("ATOM_TYPE_INDEX", atoms)
    types = prmtop.indices("ATOM_TYPE_INDEX", type_numbers, prmtop.counts["NTYPES"])
    entries = _entries(prmtop, types)
    c6, c12 = _table(prmtop, entries, "BCOEF", 6), _table(prmtop, entries, "ACOEF", 12)
    c4 = _table(prmtop, entries, "CCOEF", 4) if "LENNARD_JONES_CCOEF" in prmtop else None
    parts = _lennard_jones(types, c6, c12, c4)
    if "LENNARD_JONES_14_ACOEF" in prmtop:
        c6, c12 = _table(prmtop, entries, "14_BCOEF", 6), _table(prmtop, entries, "14_ACOEF", 12)

    exclusions, (pairs, scales) = _exclusions(prmtop), _listed_pairs(prmtop)
    for first, second in without(pairs, exclusions)[:1] + 1:
        raise ValueError(
            f"atoms {first} and {second} are a 1-4 pair that is not excluded, which nbocl cannot compute; "
            "add the pair to %FLAG EXCLUDED_ATOMS_LIST, or save the file again with ParmEd"
        )
    if len(sites):
        exclusions = exclusions[~np.isin(exclusions, sites).any(axis=1)]
        exclusions = excluded_with_sites(atoms, exclusions, sites, hosts)
        pairs, scales = _with_sites(atoms, pairs, scales, sites, hosts)
    kinds = tuple(types[pairs].T)
    values = [scales[:, 0] * charges[pairs].prod(axis=1), scales[:, 1] * c6[kinds], scales[:, 1] * c12[kinds]]
    _, once = np.unique(unordered_pair_keys(pairs), return_index=True)  # however many torsions ask for it
    return combined_particles(charges, parts, pairs[once], np.array(values)[:, once], exclusions)


def _entries(prmtop: Prmtop, types: Indices) -> Indices:
    """Return where each pair of types stands in the lists of coefficients, or −1 for a pair that has none."""
    count = prmtop.counts["NTYPES"]
    entries = prmtop.integers("NONBONDED_PARM_INDEX", count**2).reshape(count, count)
    used = entries[np.ix_(np.unique(types), np.unique(types))]
    for flag in ("HBOND_ACOEF", "HBOND_BCOEF") if (used < 0).any() else ():
        values = prmtop.reals(flag)
        if len(values) and values[prmtop.indices("NONBONDED_PARM_INDEX", -used[used < 0], len(values))].any():
            raise ValueError(
                f"it uses 10-12 hydrogen bond terms (%FLAG {flag}), which nbocl lacks; use ff94 or "
                "a later force field"
            )
    return np.maximum(entries - 1, -1)


def _table(prmtop: Prmtop, entries: Indices, name: str, power: int) -> Floats:
    values = prmtop.reals(f"LENNARD_JONES_{name}")
    prmtop.indices("NONBONDED_PARM_INDEX", entries[entries >= 0] + 1, len(values))
    return np.append(values, 0)[entries] * KCAL * ANGSTROM**power


def _lennard_jones(types: Indices, c6: Floats, c12: Floats, c4: Floats | None) -> list[LennardJones]:
    """Return the Lorentz-Berthelot rule if the tables follow it, and whatever tables are still needed."""
    own6, own12, every = c6.diagonal(), c12.diagonal(), np.arange(len(c6))
    full = (own6 > 0) & (own12 > 0) & np.isin(every, types)
    sigma = np.divide(own12, own6, out=np.full(len(c6), ANGSTROM**6 / 2), where=full) ** (1 / 6)
    epsilon = np.divide(own6**2, 4 * own12, out=np.zeros(len(c6)), where=full)
    mixed = MixingRule(sigma, epsilon, "lorentz-berthelot").coefficients(every[:, None], every)
    none = np.zeros_like(c6)
    if not np.allclose(mixed[:2], [c6, c12], rtol=RULE_TOLERANCE, atol=0):
        return [TypeTable(types, np.array([c6, c12, none if c4 is None else c4]))]
    rule = MixingRule(sigma[types], epsilon[types], "lorentz-berthelot")
    return [rule] if c4 is None else [rule, TypeTable(types, np.array([none, none, c4]))]


def _exclusions(prmtop: Prmtop) -> Indices:
    atoms = prmtop.counts["NATOM"]
    counts = prmtop.integers("NUMBER_EXCLUDED_ATOMS", atoms)
    partners = prmtop.integers("EXCLUDED_ATOMS_LIST", counts.sum())
    owners = np.repeat(np.arange(atoms), counts)
    real = (partners > 0) & (partners != owners + 1)  # an atom without exclusions lists a 0
    return np.column_stack([owners[real], prmtop.indices("EXCLUDED_ATOMS_LIST", partners[real], atoms)])


def _listed_pairs(prmtop: Prmtop) -> tuple[Indices, Floats]:
    """Return the ends of the torsions that ask for a 1-4 term, and their factors on Coulomb and on LJ."""
    atoms, kinds, has_sign = listed_terms(prmtop, "DIHEDRALS")
    count, defaults = prmtop.counts["NPTRA"], (1.0, 1.0) if "CTITLE" in prmtop else (1.2, 2.0)
    divisors = np.tile(defaults, (count, 1))
    for column, flag in enumerate(("SCEE_SCALE_FACTOR", "SCNB_SCALE_FACTOR")):
        if flag in prmtop:
            divisors[:, column] = prmtop.reals(flag, count)
    scales = np.divide(1, divisors, out=np.zeros_like(divisors), where=divisors != 0)
    return atoms[~has_sign][:, ::3], scales[kinds[~has_sign]]


def _with_sites(
    atoms: int, pairs: Indices, scales: Floats, sites: Indices, hosts: Indices
) -> tuple[Indices, Floats]:
    """Give the sites their hosts' 1-4 pairs, in place of their own."""
    of_atoms = ~np.isin(pairs, sites).any(axis=1)
    pairs, scales = pairs[of_atoms], scales[of_atoms]
    all_pairs, all_scales = [pairs], [scales]
    for scale in np.unique(scales, axis=0):
        all_pairs.append(inherited(atoms, pairs[(scales == scale).all(axis=1)], sites, hosts))
        all_scales.append(np.tile(scale, (len(all_pairs[-1]), 1)))
    return np.vstack(all_pairs), np.vstack(all_scales)
