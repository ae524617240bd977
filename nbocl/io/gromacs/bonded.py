"""The bonded terms, constraints and virtual sites of a topology. All take the nearest images."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...model.arrays import Floats, Indices, frozen
from ...model.bonded import Bonded, Constraints, Terms
from ...model.site_kinds import centre_sites, gromacs_sites
from ...model.sites import Sites
from ...model.term import Reference, Term
from . import functions
from .blocks import Block, tiled_atoms, tiled_values
from .bonded_types import CmapType
from .functions import FLAT_BOTTOM_AXES, IN_DEGREES, Function
from .molecule_type import Interaction, MoleculeType, atoms_of

# The manual's conversion of Fourier coefficients, a row for each, to those of Ryckaert and Bellemans.
FOURIER_SERIES = np.array(
    [[0.5, -0.5, 0, 0, 0, 0], [1, 0, -1, 0, 0, 0], [0.5, 1.5, 0, -2, 0, 0], [0, 0, 4, 0, -4, 0]]
)


def bonded_of(blocks: Sequence[Block], cmaps: Sequence[CmapType], unsupported: tuple[str, ...]) -> Bonded:
    """Return the interactions that the kernels have a table for."""

    def rows(width: int, *kinds: Function) -> Terms:
        return _joined(*(_rows(blocks, function, width) for function in kinds))

    angles, with_springs = rows(3, functions.ANGLE), rows(3, functions.UREY_BRADLEY)
    springs = with_springs.parameters[:, 3] != 0
    periodic = rows(4, functions.PROPER, functions.PERIODIC_IMPROPER)
    powers, fourier = rows(4, functions.RYCKAERT_BELLEMANS), rows(4, functions.FOURIER)
    impropers, cmap = rows(4, functions.IMPROPER), _rows(blocks, functions.CMAP, 5, 1)
    maps, map_indices = np.unique(cmap.parameters.astype(int), return_inverse=True)
    map_rows = map_indices.reshape(-1, 1).astype(np.float64)
    return Bonded(
        bonds=rows(2, functions.BOND, functions.HARMONIC_POTENTIAL),
        urey_bradley=_joined((with_springs.atoms[springs, ::2], with_springs.parameters[springs, 2:])),
        angles=_joined(angles, (with_springs.atoms, with_springs.parameters[:, :2])),
        periodic_torsions=_joined((periodic.atoms, periodic.parameters[:, [2, 0, 1]])),
        rb_torsions=_joined(powers, (fourier.atoms, fourier.parameters @ FOURIER_SERIES)),
        impropers=_joined((impropers.atoms, impropers.parameters * [1, 0.5])),
        cmap=_joined((cmap.atoms[:, [0, 1, 2, 3, 1, 2, 3, 4]], map_rows)),
        cmap_maps=tuple(cmaps[index].energies for index in maps),
        unsupported=unsupported,
    )


def terms_of(blocks: Sequence[Block]) -> list[Term]:
    """Return a term for each other function type in use. A position restraint's reference is left at 0."""
    terms = []
    for section, numbered in functions.FUNCTIONS.items():
        for function in numbered.values():
            if not (function.expression and any(block.molecule.interactions[function] for block in blocks)):
                continue
            atoms, parameters = _rows(blocks, function, functions.ATOM_COUNTS[section])
            values = dict(zip(function.parameters.split(), parameters.T, strict=True))
            if function is functions.FLAT_BOTTOMED_RESTRAINT:
                axes = [FLAT_BOTTOM_AXES[geometry] for geometry in values.pop("geometry")]
                values |= {f"along_{x}": np.array([float(x in each) for each in axes]) for x in "xyz"}
            origin = np.zeros((len(atoms), 3))
            reference = Reference(origin, None, origin) if function in functions.ANCHORED else None
            terms.append(Term(function.term, function.expression, atoms, values, _reference=reference))
    return terms


def constraints_of(blocks: Sequence[Block]) -> Constraints:
    """Return the distances that are held."""
    distances = cache(MoleculeType.rigid_distances)
    for each in (each for block in blocks for each in distances(block.molecule)):
        if each.parameters[0] <= 0:
            raise each.line.error(
                f"the constraint's length is {each.parameters[0]:g}; nbocl has no flexible constraints, so "
                "give a length above 0"
            )
    pairs = tiled_atoms(blocks, lambda molecule: atoms_of(distances(molecule), 2))
    lengths = tiled_values(blocks, lambda molecule: _parameters(distances(molecule), 1))
    return Constraints(frozen(pairs), frozen(lengths.ravel()))


def sites_of(blocks: Sequence[Block]) -> Sites:
    """Return the virtual sites."""

    @cache
    def own(molecule: MoleculeType) -> Sites:
        parts = []
        for function, listed in molecule.interactions.items():
            if function is functions.CENTRE:
                parts += [centre_sites(one.atoms[:1], [one.atoms[1:]], [one.parameters]) for one in listed]
            elif function.site and listed:
                atoms = np.array([site.atoms for site in listed])
                values = _parameters(listed, len(function.parameters.split()))
                parts.append(gromacs_sites(function.site, atoms[:, 0], atoms[:, 1:], values))
        return Sites.joined(parts)

    return Sites.joined(own(each).tiled(copies, len(each.atoms), first) for each, copies, first in blocks)


def _joined(*parts: tuple[Indices, Floats]) -> Terms:
    """Return one read-only table of these atoms and parameters."""
    return Terms(*(frozen(np.ascontiguousarray(np.vstack(column))) for column in zip(*parts, strict=True)))


def _rows(blocks: Sequence[Block], function: Function, width: int, count: int | None = None) -> Terms:
    """Return the system's interactions of one function type, with angles in radians."""
    names = function.parameters.split()
    atoms = tiled_atoms(blocks, lambda molecule: atoms_of(molecule.interactions[function], width))
    values = tiled_values(blocks, lambda each: _parameters(each.interactions[function], count or len(names)))
    values[:, [column for column, name in enumerate(names) if name in IN_DEGREES]] *= np.pi / 180
    return Terms(atoms, values)


def _parameters(interactions: Sequence[Interaction], count: int) -> Floats:
    return np.array([each.parameters for each in interactions], np.float64).reshape(len(interactions), count)
