"""Selections of atoms: by the name of an index group, or by an expression in mdtraj's language."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..model import Indices, InputError, System
from .gromacs.index import IndexGroup

if TYPE_CHECKING:
    import mdtraj

# Groups that GROMACS knows without an index file. It also has one for each name of a residue.
DEFAULT_GROUPS = {
    "system": "all",
    "protein": "protein",
    "non-protein": "not protein",
    "water": "water",
    "non-water": "not water",
}


def select(
    text: str, option: str, topology: "mdtraj.Topology | None", groups: Sequence[IndexGroup]
) -> Indices:
    """Return the sorted indices of one or more atoms.

    An index group that is spelt exactly so comes first, then mdtraj's language, then a group in another case.

    Args:
        text: A selection, or the names of groups with ``or`` between them.
        option: What gave the selection, for messages.
    """
    names, cause = [name.strip() for name in text.split(" or ")], None
    atoms = _union([_index_group([g for g in groups if g.name == name]) for name in names])
    if atoms is None and topology is not None:
        try:
            atoms = _select_by_either_name(topology, _with_chain_indices(topology, text))
        except Exception as error:  # mdtraj runs the selection as Python, so the error may be of any kind
            cause = error
    if atoms is None or not len(atoms):
        by_name = _union([_in_any_case(name, topology, groups) for name in names])
        atoms = atoms if by_name is None else by_name
    if atoms is not None and len(atoms):
        return atoms
    listed = f". The index groups are {_some(group.name for group in groups)}" * bool(groups)
    if topology is not None and atoms is not None:
        raise InputError(
            f"{option} selects no atom; change the selection. The residues are named "
            f"{_some(residue.name for residue in topology.residues)}{listed}"
        )
    if topology is None:
        raise InputError(
            "the files do not name the atoms, so none can be selected; add a PDB or mmCIF file, or name a "
            f"group of an ndx file that has atoms{listed}"
        )
    raise InputError(
        f"the selection of {option} cannot be read; write it in mdtraj's language, as in "
        f"'resname LIG' or 'protein and resSeq 10 to 20', or name a group of an ndx file{listed}"
    ) from cause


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


def _with_chain_indices(topology: "mdtraj.Topology", text: str) -> str:
    """Turn ``chain A`` or ``chainid A`` into mdtraj's language, which only counts the chains."""

    def indices(match: re.Match[str]) -> str:
        chains = [f"chainid {chain.index}" for chain in topology.chains if chain.chain_id == match[1]]
        return f"({' or '.join(chains) or 'none'})"

    return re.sub(r"\b(?:chain|chainid(?=\s+[A-Za-z]))\s+(?!(?:eq|ne|lt|le|gt|ge)\s)(\w+)", indices, text)


def _select_by_either_name(topology: "mdtraj.Topology", text: str) -> Indices:
    """Select with mdtraj. A name that was standardised on reading, such as SOL or OW, counts too."""
    words, renamed = set(re.findall(r"[^\s()=!<>\"]+", text)), []
    words |= {word.strip("'") for word in words}
    for members in (list(topology.residues), list(topology.atoms)):
        unknown = words - {member.name for member in members}
        renamed += [(each, each.name) for each in members if getattr(each, "name_in_file", None) in unknown]
    try:
        for member, _ in renamed:
            member.name = member.name_in_file
        return topology.select(text)
    finally:
        for member, name in renamed:
            member.name = name


def _in_any_case(
    name: str, topology: "mdtraj.Topology | None", groups: Sequence[IndexGroup]
) -> Indices | None:
    name = name.casefold()
    atoms = _index_group([group for group in groups if group.name.casefold() == name])
    if atoms is not None or topology is None:
        return atoms
    if name in DEFAULT_GROUPS:
        return topology.select(DEFAULT_GROUPS[name])
    members = [
        atom.index
        for residue in topology.residues
        if name in (residue.name.casefold(), getattr(residue, "name_in_file", residue.name).casefold())
        for atom in residue.atoms
    ]
    return np.unique(members) if members else None


def _index_group(matches: list[IndexGroup]) -> Indices | None:
    """Return the atoms of the groups that have one name. gmx make_ndx often writes a group twice."""
    for other in matches[1:]:
        if not np.array_equal(other.atoms, matches[0].atoms):
            raise InputError(
                f"two different groups are named {other.name!r} ({matches[0].place}, and {other.place}); "
                "rename one"
            )
    return matches[0].atoms if matches else None


def _union(parts: list[Indices | None]) -> Indices | None:
    found = [part for part in parts if part is not None]
    return np.unique(np.concatenate(found)) if len(found) == len(parts) else None


def _some(names: Iterable[str]) -> str:
    different = list(dict.fromkeys(names))
    return ", ".join(different[:30]) + ", ..." * (len(different) > 30)
