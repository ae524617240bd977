"""Selections of atoms: by the names of groups, or by an expression. docs/selections.md has the rules."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..model import Indices, InputError, System
from .atom_table import AtomTable, Mask
from .gromacs.default_groups import default_groups
from .gromacs.index import IndexGroup
from .selection_clauses import CLASSES, Clauses, atoms_of_class
from .selection_grammar import SelectionError, parse

if TYPE_CHECKING:
    import mdtraj


def select(
    text: str, option: str, topology: "mdtraj.Topology | None", groups: Sequence[IndexGroup]
) -> Indices:
    """Return the sorted indices of the one or more atoms that a selection takes.

    Args:
        text: An expression, in which a group's name may stand as a clause.
        option: What gave the selection, for messages.
        topology: None if the files do not name the atoms. Only index groups can be selected then.
        groups: Those of the index files.
    """
    known = _Groups(topology, groups)
    with _explained(option):
        # The names that gmx make_ndx gives may hold brackets and signs, so they are tried before any parsing.
        names = [name.strip() for name in text.split(" or ")]
        if topology is None or all(map(known.is_in_index, names)):
            atoms = np.unique(np.concatenate([known.indices(name) for name in names]))
        else:
            index_names = {group.name for group in groups}
            atoms = np.flatnonzero(Clauses(parse(text), known.table, known.mask, index_names).atoms())
    return known.unless_empty(atoms, option)


def select_group(
    name: str, option: str, topology: "mdtraj.Topology | None", groups: Sequence[IndexGroup]
) -> Indices:
    """Return the sorted atoms of a group that an mdp names. The other arguments are those of ``select``.

    As in grompp, the name is never an expression, its case does not count, and of two groups with that name
    the first is taken. So ``backbone`` is GROMACS's group, without the oxygens.
    """
    known = _Groups(topology, groups)
    with _explained(option):
        atoms = known.alike(name)[0].atoms
    return known.unless_empty(atoms, option)


def protein_atoms(topology: "mdtraj.Topology") -> Indices:
    """Return the atoms that ``protein`` selects, of which there may be none."""
    return np.flatnonzero(AtomTable(topology).protein)


def missing_from(part: Any, system: System, origin: object) -> str | None:
    """Say what the OpenMM Topology of a selection lacks of a system. Return None if it is no part of it."""
    count, every = part.getNumAtoms(), len(system.masses)
    if count >= every:
        return None
    kinds = ""
    if system.topology is not None:
        present = Counter(atom.residue.name for atom in part.atoms())
        whole = Counter(atom.residue.name for atom in system.topology.atoms)
        if not present <= whole:
            return None
        kinds = f" ({_some(f'{atoms} of {name}' for name, atoms in (whole - present).most_common())})"
    return (
        f"has {count} atoms but {origin} has {every}: {every - count} are missing{kinds}, as after "
        "--output-selection; give files that have all atoms, or a topology of only these"
    )


@contextmanager
def _explained(option: str) -> Iterator[None]:
    try:
        yield
    except SelectionError as error:
        raise InputError(f"the selection of {option} cannot be read: {error}") from None


class _Groups:
    """Finds a group by its name: in the index files, else among GROMACS's own, else as a residue's name."""

    def __init__(self, topology: "mdtraj.Topology | None", index: Sequence[IndexGroup]) -> None:
        self._topology, self._index = topology, index
        self._listed = f". The index groups are {_some(group.name for group in index)}" * bool(index)

    @cached_property
    def table(self) -> AtomTable:
        if self._topology is None:
            raise InputError(
                "the files do not name the atoms, so none can be selected; add a PDB or mmCIF file, or name "
                f"a group of an ndx file that has atoms{self._listed}"
            )
        return AtomTable(self._topology)

    @cached_property
    def _defaults(self) -> dict[str, Mask]:
        return default_groups(self.table)

    def is_in_index(self, name: str) -> bool:
        """Say whether an index group has this name. A keyword gives way only to the same spelling."""
        if name in CLASSES:
            return any(group.name == name for group in self._index)
        return any(group.name.casefold() == name.casefold() for group in self._index)

    def alike(self, name: str) -> list[IndexGroup]:
        """Return the one or more groups that have this name in any case."""
        folded = name.casefold()
        if found := [group for group in self._index if group.name.casefold() == folded]:
            return found
        masks = {key: atoms for key, atoms in self._defaults.items() if key.casefold() == folded}
        if not masks:
            residues = self.table.texts("resname")
            spellings = [key for key in residues.spellings() if key.casefold() == folded]
            masks = {key: residues.where(key.__eq__) for key in spellings}
        # GROMACS has no group Water for the names that it does not know, such as CHARMM's TIP3.
        if not masks and (keyword := folded.removeprefix("non-")) in ("protein", "water"):
            masks = {name: atoms_of_class(self.table, keyword) ^ (keyword != folded)}
        if not masks:
            raise SelectionError(self._unknown(name))
        return [
            IndexGroup(key, np.flatnonzero(atoms), f"the topology's {key}") for key, atoms in masks.items()
        ]

    def indices(self, name: str) -> Indices:
        """Return the atoms of the group of this name. gmx make_ndx often writes the same group twice."""
        alike = self.alike(name)
        first, *others = [group for group in alike if group.name == name] or alike
        for other in others:
            if not np.array_equal(other.atoms, first.atoms):
                raise SelectionError(
                    f"two different groups are named {name!r} ({first.place}, and {other.place}); rename "
                    "one, or tell them apart by their case"
                )
        return first.atoms

    def mask(self, name: str) -> Mask:
        atoms = np.zeros(self.table.count, bool)
        atoms[self.indices(name)] = True
        return atoms

    def unless_empty(self, atoms: Indices, option: str) -> Indices:
        if len(atoms):
            return atoms
        residues = ""
        if self._topology is not None:
            residues = f". The residues are named {_some(self.table.texts('resname').spellings())}"
        raise InputError(f"{option} selects no atom; change the selection{residues}{self._listed}")

    def _unknown(self, name: str) -> str:
        """Say what to write in place of a word that names no group."""
        names = [group.name for group in self._index] or list(self._defaults)
        listed = self._listed or f". The groups are {_some(names)}"
        if name.isdecimal():
            # GROMACS's tools would take it for a group's number, and mdtraj for a truth value.
            remedy = f"give a group's name, or write 'index {name}' for an atom"
            return f"{name} is only a number; {remedy}{listed}"
        is_atom = name in self.table.texts("name").spellings()
        close = [] if is_atom else get_close_matches(name, names, 1)
        remedy = f"did you mean {close[0]}?" if close else f"write a field before it, as in 'name {name}'"
        return f"{name!r} is no group or residue of this system; {remedy}{listed}"


def _some(names: Iterable[str]) -> str:
    different = list(dict.fromkeys(names))
    return ", ".join(different[:30]) + ", ..." * (len(different) > 30)
