"""The Particles of a topology: charges, Lennard-Jones, exclusions and pairs."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from ...model.arrays import Floats, Indices, are_among, unordered_pair_keys
from ...model.particles import Exceptions, Particles
from ..lennard_jones import distinct_types
from .atom_types import AtomType, AtomTypes
from .blocks import Block, tiled_atoms, tiled_values
from .functions import PAIR, PAIRS
from .molecule_type import MoleculeType


def particles_of(blocks: list[Block], between: list[Block], atom_types: AtomTypes) -> Particles:
    """Return the particles, with a mixing rule where one describes them, and else with a table.

    Args:
        blocks: The molecules.
        between: The block of the interactions between them, if there is one.
    """
    molecules = dict.fromkeys(block.molecule for block in blocks)
    used = list({atom.type.name: atom.type for molecule in molecules for atom in molecule.atoms}.values())
    rows = {atom_type.name: row for row, atom_type in enumerate(used)}
    table = _table(used, rows, atom_types)
    types = tiled_values(blocks, lambda molecule: np.array([rows[atom.type.name] for atom in molecule.atoms]))
    charges = tiled_values(blocks, lambda molecule: np.array([atom.charge for atom in molecule.atoms]))

    pairs = cache(lambda molecule: _pairs(molecule, atom_types, rows, table))
    exclusions = tiled_atoms(blocks, MoleculeType.excluded_pairs)
    listed = tiled_atoms(blocks + between, lambda molecule: pairs(molecule)[0])
    # A pair counts as often as it is listed.
    _, firsts, places = np.unique(unordered_pair_keys(listed), return_index=True, return_inverse=True)
    columns = tiled_values(blocks + between, lambda molecule: pairs(molecule)[1]).T
    distinct, sums = listed[firsts], [np.bincount(places, column) for column in columns]
    exceptions = Exceptions(distinct, *sums, _unexcluded=~are_among(distinct, exclusions))

    is_overridden = any(names <= rows.keys() for names in atom_types.nonbonded)
    if not is_overridden and (mixed := _sigma_and_epsilon(used, atom_types.defaults.rule)) is not None:
        mixing = "lorentz-berthelot" if atom_types.defaults.rule == 2 else "geometric"
        return Particles(charges, mixed[0][types], mixed[1][types], mixing, exclusions, exceptions)
    # Types that differ only in their bonded terms share a row.
    kept, merged = distinct_types(np.hstack(list(table)))
    c6, c12 = table[:, kept[:, None], kept]
    return Particles.from_table(charges, merged[types], c6, c12, None, exclusions, exceptions)


def _table(used: Sequence[AtomType], rows: dict[str, int], atom_types: AtomTypes) -> Floats:
    """Return C6 and C12 for each pair of these types, from ``[ nonbond_params ]`` or else by the rule."""
    combined = atom_types.defaults.combined(*np.transpose([(each.v, each.w) for each in used]))
    for names, values in atom_types.nonbonded.items():
        if names <= rows.keys():
            one, other = rows[min(names)], rows[max(names)]
            combined[:, one, other] = combined[:, other, one] = values
    for _, one, other in np.argwhere(np.isnan(combined))[:1]:
        negative = min(used[one], used[other], key=lambda each: min(each.v, each.w))
        raise negative.line.error(
            f"the rule cannot combine the negative parameter of {negative.name}; make it positive, or give "
            f"the pair {used[one].name} {used[other].name} in [ nonbond_params ]"
        )
    return atom_types.defaults.coefficients(*combined)


def _sigma_and_epsilon(used: Sequence[AtomType], rule: int) -> tuple[Floats, Floats] | None:
    """Return each type's σ and ε, unless one has only a part of the potential."""
    v, w = np.transpose([(each.v, each.w) for each in used])
    if (v < 0).any() or (w < 0).any() or (rule == 1 and ((v > 0) != (w > 0)).any()):
        return None
    if rule != 1:
        return v, w
    sixth = np.divide(w, v, out=np.ones(len(v)), where=v > 0)
    return sixth ** (1 / 6), v / (4 * sixth)


def _pairs(
    molecule: MoleculeType, atom_types: AtomTypes, rows: dict[str, int], table: Floats
) -> tuple[Indices, Floats]:
    """Return a molecule's pairs, with a column for each further argument of ``Exceptions``."""
    defaults, listed, values = atom_types.defaults, [], []
    for function in PAIRS:
        for pair in molecule.interactions[function]:
            one, other = (molecule.atoms[atom] for atom in pair.atoms)
            stated = pair.parameters[-2:] or atom_types.pairs.get(frozenset([one.type.name, other.type.name]))
            if function is PAIR:
                product, coulomb_scale = defaults.fudge_qq * one.charge * other.charge, defaults.fudge_qq
            else:  # these begin with their own charges and, for one function type, its own fudgeQQ
                product, coulomb_scale = math.prod(pair.parameters[:-2]), np.nan
            if stated:
                c6, c12 = defaults.coefficients(*stated)
            elif defaults.generates_pairs:
                c6, c12 = defaults.fudge_lj * table[:, rows[one.type.name], rows[other.type.name]]
            else:
                raise pair.line.error(
                    f"there are no parameters for a pair of the types {one.type.name} {other.type.name}; "
                    "add V and W to the line or to [ pairtypes ], or set gen-pairs to yes in [ defaults ]"
                )
            listed.append(pair.atoms)
            values.append((product, c6, c12, coulomb_scale, np.nan if stated else defaults.fudge_lj))
    return np.array(listed, np.int64).reshape(-1, 2), np.reshape(values, (-1, 5))
