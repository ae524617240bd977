"""What the workflows take from a system's files, beside the system."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..model import Indices, InputError, System
from ..model.arrays import as_distinct_atoms, check_kind
from ..model.pivots import with_shared_pivots
from ..model.term import restraint_term
from .coordinates import Coordinates
from .files import Kind
from .gromacs.index import IndexGroup
from .gromacs.mdp import Mdp
from .input_files import File, InputFiles
from .restraints import ReferenceState, Scaling
from .selection import select, select_group
from .topologies import Source

Selection = str | Sequence[int]
"""Text in the language of docs/selections.md, or the atoms' indices."""


@dataclass(frozen=True, eq=False)
class Loaded:
    """A system, and what else its files hold for a workflow.

    Attributes:
        reference: The points of restraints, for all atoms; None without any coordinates.
        notes: Say where the forces may not be those that the files mean.
        starts: The system in the state of each replica, if the coordinates are a checkpoint of several.
        states: What each file with coordinates holds: one state, or one for each replica.
    """

    system: System
    files: InputFiles
    source: Source
    mdp: Mdp | None
    reference: ReferenceState | None
    notes: list[str]
    starts: list[System]
    states: list[Sequence[Coordinates]]

    @classmethod
    def of(cls, system: System) -> "Loaded":
        """Return the record of a system that a program has given in place of files."""
        files = InputFiles(File(Path("the system"), Kind.SYSTEM), [], [], [], None, None, [])
        reference = None if system.positions is None else ReferenceState(system.positions, system.box, False)
        return cls(system, files, Source(system), None, reference, [], [], [])

    @property
    def groups(self) -> Sequence[IndexGroup]:
        """The groups of the index files."""
        return self.system._reading.index_groups

    def with_options(self, changed: System) -> System:
        """Return the system as a workflow's options have changed it, which is not a program's change."""
        return changed if self.system._is_programs else changed._as_read()

    def select(self, selection: Selection, option: str) -> Indices:
        """Return the sorted atoms of a selection, which this option gave."""
        if isinstance(selection, str):
            return select(selection, f"{option} {selection!r}", self.system.topology, self.groups)
        return np.sort(as_distinct_atoms(selection, option, "select", len(self.system.masses)))

    def mdp_groups(self, names: Sequence[str], option: str) -> list[Indices]:
        """Return the sorted atoms of each group that this option of the mdp names."""
        return _mdp_groups(names, option, self.system, self.groups)

    def restrained(self, atoms: Indices, k: float) -> System:
        """Return the system with these atoms restrained to the reference, with k in kJ/mol/nm²."""
        if self.reference is None:
            raise InputError("the system has no positions; load coordinates too, or give a reference")
        scaling = scaling_in(self.mdp, self.system, self.groups, is_from_flag=True)
        (reference,) = self.reference.references(self.system, [atoms], scaling)
        system = self.system.with_terms(restraint_term(atoms, k, reference))
        return with_shared_pivots(system, self.reference.positions)

    def refuse_unused(self, is_restrained: bool = False) -> None:
        """Stop at a define or a reference that has no effect. The caller may have restraints of its own."""
        for name in self.source.unused_defines:
            raise InputError(
                f"{name} is defined, but the topology never uses it; check its spelling, or leave it out"
            )
        self.refuse_unused_reference(is_restrained)

    def refuse_unused_reference(self, is_restrained: bool) -> None:
        if self.files.reference and not (self.source.anchored or is_restrained):
            raise InputError(
                f"the reference {self.files.reference.path} has no effect, since no atom is restrained; "
                "turn restraints on, as with --define POSRES (define=), or leave it out"
            )

    def notes_for_run(self, set_parameters: Container[str]) -> list[str]:
        """Return what to tell a user who starts dynamics from these files, and sets these parameters."""
        earlier = self.states[0][0].parameters if self.states else {}
        notes = [
            f"{name} is {value:g}, as in the system, but the checkpoint's run had {earlier[name]:g}; "
            "to keep that, give --parameter"
            for name, value in self.system._state_parameters.items()
            if name not in set_parameters and not math.isclose(earlier.get(name, value), value, rel_tol=1e-6)
        ]
        for path, kind in self.files.with_coordinates[:1]:
            if kind is Kind.PDB and all(path.with_suffix(end).is_file() for end in (".chk", ".csv")):
                notes.append(
                    f"{path} is the FIRST frame of a run. To go on from that run's end, add "
                    f"{path.with_suffix('.chk')} to the files"
                )
        return notes


def scaling_in(
    mdp: Mdp | None, system: System, groups: Sequence[IndexGroup], is_from_flag: bool = False
) -> Scaling:
    """Return how the points of restraints follow the box: as an mdp says, or else keeping their shape.

    The restraints of ``--restrain`` follow an mdp that makes a choice, but not GROMACS's default.
    """
    if mdp is None or (is_from_flag and "refcoord-scaling" not in mdp.entries):
        return Scaling()
    mode = mdp.choice("refcoord-scaling", {name: name for name in ("no", "all", "com")})
    names = mdp.text("comm-grps").split() if mode == "com" else []
    return Scaling(mode, _mdp_groups(names, "comm-grps", system, groups))


def _mdp_groups(
    names: Sequence[str], option: str, system: System, groups: Sequence[IndexGroup]
) -> list[Indices]:
    return [select_group(name, f"{option} = {name}", system.topology, groups) for name in names]


def select_atoms(system: System, selection: str) -> Indices:
    """Return the sorted indices of the atoms that a selection takes, as it does in the commands.

    Args:
        system: A system whose files name the atoms. The groups of its ndx files can be selected too.
        selection: A text in the language of docs/selections.md, as in ``"backbone and chain A"``.
    """
    check_kind(system, "system", System)
    check_kind(selection, "selection", str)
    return select(selection, repr(selection), system.topology, system._reading.index_groups)
