"""The names, elements, residues and bonds of a topology, as mdtraj holds them."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from string import ascii_letters
from typing import Any

import numpy as np

from ...model.arrays import Indices
from ..residues import Numbering, atomic_numbers, named_topology
from .blocks import Block, tiled_atoms, tiled_values
from .functions import SETTLE
from .molecule_type import MoleculeType, atoms_of


def topology_of(blocks: Sequence[Block]) -> Any:
    """Return an mdtraj Topology with a chain for each molecule.

    Residues keep their numbers. But molecules of one residue, such as the solvent, are numbered on from the
    highest number before them, so that they can be told apart.
    """
    residues_of, highest, chain = cache(_residues), -np.inf, 0
    atom_names: list[str] = []
    rows = []
    for molecule, copies, _ in blocks:
        residues, names = residues_of(molecule), [atom.name for atom in molecule.atoms]
        for _ in range(copies):
            chain += 1
            for start, number, name in residues:
                number = int(max(number, highest + 1)) if len(residues) == 1 else number
                highest = max(highest, number)
                rows.append((len(atom_names) + start, name, number, str(chain)))
            atom_names += names
    starts, residue_names, numbers, chains = zip(*rows, strict=True)
    numbering = Numbering(numbers, [""] * len(rows), chains, [""] * len(rows))
    elements, bonds = tiled_values(blocks, _elements), tiled_atoms(blocks, _bonds)
    return named_topology(atom_names, elements, starts, residue_names, numbering, bonds)


def _residues(molecule: MoleculeType) -> list[tuple[int, int, str]]:
    """Return each residue's first atom, number and name."""
    labels = [(atom.residue_number, atom.residue_name) for atom in molecule.atoms]
    runs = groupby(range(len(labels)), labels.__getitem__)
    return [(next(atoms), int(number.rstrip(ascii_letters)), name) for (number, name), atoms in runs]


def _bonds(molecule: MoleculeType) -> Indices:
    oxygens = atoms_of(molecule.interactions[SETTLE], 1)
    bonds = np.vstack([molecule.chemical_bonds(), oxygens + np.array([0, 1]), oxygens + np.array([0, 2])])
    return np.unique(np.sort(bonds, axis=1), axis=0)


def _elements(molecule: MoleculeType) -> Indices:
    atoms, stated = molecule.atoms, np.array([atom.type.atomic_number or 0 for atom in molecule.atoms])
    masses = np.array([atom.mass for atom in atoms])
    guessed = atomic_numbers([atom.name for atom in atoms], masses, _bonds(molecule), stated)
    return np.where(stated > 0, stated, guessed)  # a site that stands for a hydrogen stays one
