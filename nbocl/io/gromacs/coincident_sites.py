"""Charged sites that always lie on an atom from which they are not excluded.

Their Coulomb energy is infinite. GROMACS takes no distance as less than ``CLOSEST``, and so gives such a pair
a constant energy and no force. nbocl excludes the pair, and adds that constant as a term.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...model.arrays import Floats, Indices, are_among
from ...model.constants import COULOMB
from ...model.term import Term
from .atom_types import AtomTypes
from .blocks import Block, tiled_atoms
from .molecule_type import MoleculeType

CLOSEST = 3.82e-7**0.5  # nm, in GROMACS's mixed precision


def exclude_coincident_pairs(blocks: Sequence[Block], atom_types: AtomTypes) -> Indices:
    """Add such pairs to their molecule types' exclusions, and return those of the whole system."""
    found = {molecule: _pairs(molecule, atom_types) for molecule in dict.fromkeys(b.molecule for b in blocks)}
    for molecule, pairs in found.items():
        molecule.exclusions += map(tuple, pairs.tolist())
        for first, second in pairs[:1]:
            molecule.atoms[second].line.warn(
                f"atoms {first + 1} and {second + 1} of {molecule.name} always coincide, but are not "
                "excluded. As in GROMACS, the potential energy includes their Coulomb energy at "
                f"{CLOSEST:.1e} nm, a constant; add them to [ exclusions ] to leave it out"
            )
    return tiled_atoms(blocks, found.__getitem__)


def constant_energy(pairs: Indices, charges: Floats) -> Term:
    """Return the energy that GROMACS gives these pairs beyond that of excluded ones."""
    return Term("coulomb_short", "energy", pairs, {"energy": COULOMB * charges[pairs].prod(axis=1) / CLOSEST})


def _pairs(molecule: MoleculeType, atom_types: AtomTypes) -> Indices:
    on_parent = defaultdict(list)
    for site in molecule.having(lambda function: function.site):
        if len(site.atoms) == 2:
            on_parent[site.atoms[1]].append(site.atoms[0])

    def has_only_coulomb(pair: tuple[int, int]) -> bool:
        """Any other pair stays as it is, and is a clash if it has an energy."""
        one, other = (molecule.atoms[atom] for atom in pair)
        mixed = (one.type.v * other.type.v * (atom_types.defaults.rule == 1), one.type.w * other.type.w)
        v, w = atom_types.nonbonded.get(frozenset([one.type.name, other.type.name]), mixed)
        return one.charge * other.charge != 0 and not atom_types.defaults.coefficients(v, w).any()

    together = (pair for parent, sites in on_parent.items() for pair in combinations([parent, *sites], 2))
    pairs = np.array(list(filter(has_only_coulomb, together)), np.int64).reshape(-1, 2)
    return pairs[~are_among(pairs, molecule.excluded_pairs())] if len(pairs) else pairs
