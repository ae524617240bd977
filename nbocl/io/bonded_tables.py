"""Bonded terms from tables of atoms and parameters, and the check that no bond of a file is lost."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..model.arrays import Floats, Indices, are_among, as_floats, as_indices, frozen
from ..model.bonded import Bonded, Constraints, Terms
from ..model.images import is_chemical, reaches_far
from ..model.system import System
from .neighbours import without

# For each kind of term: how many atoms and how many parameters it has.
SHAPES = {
    "bonds": (2, 2),
    "angles": (3, 2),
    "periodic_torsions": (4, 3),
    "rb_torsions": (4, 6),
    "impropers": (4, 2),
    "cmap": (8, 1),
}


def bonded_of(
    tables: Mapping[str, Floats],
    maps: Sequence[Floats],
    constraints: Constraints,
    atoms: int,
    unsupported: Sequence[str] = (),
) -> Bonded:
    """Return the terms of a table for each of ``SHAPES``. The bonds include the Urey-Bradley terms.

    A row has the atoms, the parameters, and 1 if the source takes periodic images in the term, or else 0.
    """
    springs = tables["bonds"]
    urey_bradley = _is_urey_bradley(springs[:, :2], tables["angles"][:, :3])
    tables = {**tables, "bonds": springs[~urey_bradley], "urey_bradley": springs[urey_bradley]}
    terms = {}
    for kind, table in tables.items():
        width = SHAPES.get(kind, SHAPES["bonds"])[0]
        terms[kind] = Terms(as_indices(table[:, :width], kind, atoms), frozen(table[:, width:-1].copy()))
    links = np.vstack([terms["bonds"].atoms[is_chemical(terms["bonds"].parameters)], constraints.pairs])
    direct = {kind: reaches_far(terms[kind].atoms, links) & (tables[kind][:, -1] == 0) for kind in terms}
    marked = {kind: frozen(rows) for kind, rows in direct.items() if rows.any()}
    return Bonded(**terms, cmap_maps=tuple(maps), unsupported=tuple(unsupported), direct=marked)


def bonded_without_images(
    terms: Mapping[str, Sequence[Terms]], maps: Sequence[Floats], constraints: Constraints, atoms: int
) -> Bonded:
    """Return the terms of a program that keeps its molecules whole, as Amber and CHARMM do."""
    tables = {}
    for kind, shape in SHAPES.items():
        parts = [np.column_stack([*part, np.zeros(len(part.atoms))]) for part in terms.get(kind, ())]
        table = np.vstack([np.zeros((0, sum(shape) + 1)), *parts])
        tables[kind] = as_floats(table, f"the parameters of the {kind.replace('_', ' ')}", table.shape)
    return bonded_of(tables, maps, constraints, atoms)


def backbone_map(energies: Floats) -> Floats:
    """Return a map for ``Bonded``, from a force field's: a row for each φ, with angles from −180°."""
    size = round(len(energies) ** 0.5)
    if size % 2:
        raise ValueError(f"it has a CMAP of the odd size {size}; nbocl needs an even one")
    return frozen(np.roll(energies.reshape(size, size), size // 2, axis=(0, 1)).T.copy())


def lost_bonds(system: System, bonds: Indices) -> Indices:
    """Return those of a file's bonds that are neither term nor constraint. A virtual site needs no bond."""
    kept = [system._bonded.bonds.atoms, system._bonded.urey_bradley.atoms, system.constraints.pairs]
    kept += [term._entries for term in system._terms if term._entries.shape[1] == 2 and not term._centres]
    return without(bonds[(system.masses[bonds] > 0).all(axis=1)], np.vstack(kept))


def with_bonds_checked(system: System, bonds: Indices) -> System:
    """Return the system, which refuses all but its nonbonded terms if it has lost one of these bonds."""
    bonded, lost = system._bonded, lost_bonds(system, bonds)
    if not len(lost):
        return system
    assert system.topology is not None
    first, second = (f"{index} ({system.topology.atom(index)})" for index in lost[0])
    entry = (
        f"{len(lost)} of the topology's bonds\nThe force field has no parameters for them. The first is "
        f"between atoms {first} and {second}"
    )
    return replace(system, _bonded=replace(bonded, unsupported=(*bonded.unsupported, entry)))


def _is_urey_bradley(bonds: Floats, angles: Floats) -> np.ndarray:
    """Say which bonds join the two ends of an angle, other than the real bonds of a three-membered ring."""
    real_bonds = np.vstack([angles[:, :2], angles[:, 1:]])
    return are_among(bonds, angles[:, ::2]) & ~are_among(bonds, real_bonds)
