"""From ``--group``, ``--by-residue``, ``--against`` and ``--mesh`` to named groups of atoms."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...io.loaded import Loaded, Selection
from ...io.selection import protein_atoms
from ...model import Groups, Indices, InputError, System, uses_mesh

if TYPE_CHECKING:
    import mdtraj

REST, ALL = "rest", "all"
Named = Mapping[str, Selection] | Sequence[str]
"""Each group's selection by its name, or texts as the option ``--group`` takes them."""


@dataclass(frozen=True)
class NamedGroups:
    """Groups that cover all atoms, in this order: ``--by-residue``, ``--group``, then the remaining atoms.

    Attributes:
        chosen: Which of them come from ``--group``.
        against: The one whose row of the matrix is wanted; None for all.
    """

    groups: Groups
    names: list[str]
    chosen: range
    against: int | None = None

    @property
    def pairs(self) -> tuple[Indices, Indices]:
        """The first and the second group of each entry that is written."""
        every = np.arange(len(self.names))
        if self.against is not None:
            return np.full_like(every, self.against), every
        first, second = np.triu_indices(len(every))
        return first, second


def named_groups(
    loaded: Loaded, named: Named, by_residue: Selection | None, mesh: Sequence[str], against: str | None
) -> NamedGroups:
    """Return the groups that the options describe, with the help of the files' index groups."""
    topology, atom_count = loaded.system.topology, len(loaded.system.masses)
    if not isinstance(against, str | None) or not all(isinstance(each, str) for each in named or ()):
        raise InputError(
            "a group has no name; give indices as in group={'ligand': [0, 1, 2]}, and against='ligand'"
        )
    selected: dict[str, Indices] = {}
    in_residues = np.zeros(0, np.int64)
    if by_residue is not None:
        in_residues = loaded.select(by_residue, "--by-residue")
    elif not named and topology is not None:  # --against alone
        in_residues = protein_atoms(topology)
    labels, names = _by_residue(topology, in_residues, atom_count)
    for name, selection in (
        named.items() if isinstance(named, Mapping) else (_split(each, loaded) for each in named or ())
    ):
        if name in (*names, *selected, REST, ALL):
            raise InputError(f"the name {name!r} of --group is taken; choose another")
        selected[name] = loaded.select(selection, f"--group {name}:")
    if against is not None and against not in (*names, *selected, REST):
        try:
            selected[against] = loaded.select(against, "--against")
        except InputError as error:
            known = f". The groups so far are {_listed([*names, *selected])}" * bool(names or selected)
            raise InputError(f"{error}{known}") from error
        labels, names = _by_residue(topology, np.setdiff1d(in_residues, selected[against]), atom_count)
    chosen = range(len(names), len(names) + len(selected))
    for name, atoms in selected.items():
        if len(shared := atoms[labels[atoms] >= 0]):
            other, described = int(labels[shared[0]]), f" ({topology.atom(shared[0])})" if topology else ""
            raise InputError(
                f"the groups {names[other]!r} and {name!r} overlap, first at atom {shared[0]}{described}; "
                f"narrow the selection of {'one' if other in chosen else '--by-residue or of --group'}, "
                "as with 'and not (...)'"
            )
        labels[atoms] = len(names)
        names.append(name)
    if (labels < 0).any():
        labels[labels < 0] = len(names)
        names.append(REST)
    elif against == REST:
        raise InputError(f"--against is {REST!r}, but every atom is in a group; give one of {_listed(names)}")
    row = None if against is None else names.index(against)
    return NamedGroups(Groups(labels, _with_mesh(loaded.system, names, mesh)), names, chosen, row)


def _by_residue(topology: "mdtraj.Topology | None", atoms: Indices, count: int) -> tuple[Indices, list[str]]:
    """Return a label for each of ``count`` atoms, −1 for all but these, and the names of their residues."""
    labels = np.full(count, -1)
    if not len(atoms):
        return labels, []
    if topology is None:
        raise InputError("--by-residue needs the residues, which the files do not name; add a PDB file")
    owners = [topology.atom(atom).residue.index for atom in atoms]
    residues, labels[atoms] = np.unique(owners, return_inverse=True)
    return labels, _residue_names([topology.residue(index) for index in residues])


def _split(text: str, loaded: Loaded) -> tuple[str, str]:
    """Return the name and the selection of ``NAME=SELECTION``. A group's name stands for both."""
    if re.fullmatch(r"[\w-]+", text) or any(
        text.casefold() == group.name.casefold() for group in loaded.groups
    ):
        return text, text
    end = text.find("=", 1)  # a name may itself begin with =
    name = text[:end].strip()
    if end < 0 or not name or text[end + 1 : end + 2] in ("=", "~") or name[-1] in "<>!":
        raise InputError(
            f"--group is {text!r}; give NAME=SELECTION, as in --group 'ligand=resname LIG', or the name of a "
            "group"
        )
    return name, text[end + 1 :]


def _residue_names(residues: list["mdtraj.core.topology.Residue"]) -> list[str]:
    """Return names such as LYS2, with the chain, and then the index, if needed to tell them apart."""
    names = [f"{residue.name}{residue.resSeq}" for residue in residues]
    if len(set(names)) < len(names):
        chains = [(residue.chain.chain_id or "").strip() or residue.chain.index for residue in residues]
        names = [f"{chain}:{name}" for chain, name in zip(chains, names, strict=True)]
    uses, indices = Counter(names), [residue.index for residue in residues]
    return [name if uses[name] == 1 else f"{name}#{n}" for name, n in zip(names, indices, strict=True)]


def _with_mesh(system: System, names: list[str], mesh: Sequence[str]) -> list[int] | bool:
    if mesh and not uses_mesh(system.settings):
        raise InputError("--mesh has no effect without PME, since the entries are whole; leave it out")
    for name in mesh:
        if name != ALL and name not in names:
            raise InputError(f"--mesh is {name!r}; give {ALL} or a group's name: {_listed(names)}")
    return ALL in mesh or [names.index(name) for name in mesh]


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 8 else [*names[:4], "...", *names[-3:]])
