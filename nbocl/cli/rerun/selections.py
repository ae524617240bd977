"""From ``--group``, ``--by-residue`` and ``--mesh`` to named groups of atoms."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...model import Groups, Indices, InputError, System, uses_mesh

if TYPE_CHECKING:
    import mdtraj

REST, ALL = "rest", "all"


@dataclass(frozen=True)
class NamedGroups:
    """Groups that cover all atoms, in this order: ``--by-residue``, ``--group``, then the remaining atoms.

    Attributes:
        chosen: Which of them come from ``--group``.
    """

    groups: Groups
    names: list[str]
    chosen: range


def with_default_selection(arguments: list[str]) -> list[str]:
    """Put ``protein`` after a bare ``--by-residue``, since a typer option cannot go without its value."""
    filled = []
    for word, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        has_suffix = Path(following).suffix and " " not in following
        bare = word == "--by-residue" and (
            following.startswith("-") or has_suffix or os.path.isfile(following)
        )
        filled += [word, "protein"] if bare else [word]
    return filled


def named_groups(system: System, named: list[str], by_residue: str | None, mesh: list[str]) -> NamedGroups:
    """Return the groups that the options describe."""
    topology = system.topology
    if topology is None:
        raise InputError("the files do not name the atoms, so none can be selected; add a PDB or mmCIF file")
    labels, names = np.full(topology.n_atoms, -1), []
    if by_residue is not None:
        atoms = _select(topology, by_residue, f"--by-residue {by_residue!r}")
        owners = [topology.atom(atom).residue.index for atom in atoms]
        residues, labels[atoms] = np.unique(owners, return_inverse=True)
        names = _residue_names([topology.residue(index) for index in residues])
    chosen = range(len(names), len(names) + len(named))
    for text in named:
        name, selection = _split(text, [*names, REST, ALL])
        atoms = _select(topology, selection, f"--group {text!r}")
        if len(shared := atoms[labels[atoms] >= 0]):
            other = int(labels[shared[0]])
            raise InputError(
                f"the groups {names[other]!r} and {name!r} overlap, first at atom {shared[0]} "
                f"({topology.atom(shared[0])}); narrow the selection of "
                f"{'one' if other in chosen else '--by-residue or of --group'}, as with 'and not (...)'"
            )
        labels[atoms] = len(names)
        names.append(name)
    if (labels < 0).any():
        labels[labels < 0] = len(names)
        names.append(REST)
    return NamedGroups(Groups(labels, _with_mesh(system, names, mesh)), names, chosen)


def _split(text: str, taken: list[str]) -> tuple[str, str]:
    end = text.find("=", 1)  # a name may itself begin with =
    name = text[:end].strip()
    if end < 0 or not name or text[end + 1 : end + 2] in ("=", "~") or name[-1] in "<>!":
        raise InputError(f"--group is {text!r}; give NAME=SELECTION, as in --group 'ligand=resname LIG'")
    if name in taken:
        raise InputError(f"the name {name!r} of --group {text!r} is taken; choose another")
    return name, text[end + 1 :]


def _select(topology: "mdtraj.Topology", selection: str, option: str) -> Indices:
    try:
        atoms = topology.select(selection)
    except Exception as error:  # mdtraj runs the selection as Python, so the error may be of any kind
        raise InputError(
            f"the selection of {option} cannot be read; write it in mdtraj's language, as in "
            "'resname LIG' or 'protein and resSeq 10 to 20'"
        ) from error
    if not len(atoms):
        present = list(dict.fromkeys(residue.name for residue in topology.residues))
        raise InputError(
            f"{option} selects no atom; change the selection. The residues are named "
            f"{', '.join(present[:30])}{', ...' * (len(present) > 30)}"
        )
    return atoms


def _residue_names(residues: list["mdtraj.core.topology.Residue"]) -> list[str]:
    """Return names such as LYS2, with the chain, and then the index, if needed to tell them apart."""
    names = [f"{residue.name}{residue.resSeq}" for residue in residues]
    if len(set(names)) < len(names):
        chains = [(residue.chain.chain_id or "").strip() or residue.chain.index for residue in residues]
        names = [f"{chain}:{name}" for chain, name in zip(chains, names, strict=True)]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else f"{name}#{residue.index}"
        for name, residue in zip(names, residues, strict=True)
    ]


def _with_mesh(system: System, names: list[str], mesh: list[str]) -> list[int] | bool:
    if mesh and not uses_mesh(system.settings):
        raise InputError("--mesh has no effect without PME, since the entries are whole; leave it out")
    for name in mesh:
        if name != ALL and name not in names:
            shown = names if len(names) <= 8 else [*names[:4], "...", *names[-3:]]
            raise InputError(f"--mesh is {name!r}; give {ALL} or a group's name: {', '.join(shown)}")
    return ALL in mesh or [names.index(name) for name in mesh]
