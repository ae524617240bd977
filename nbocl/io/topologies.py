"""What the readers of all topology formats share: their result, and each force field's usual settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..model import Floats, Settings, System
from ..model.term import Term

CONSTRAINTS = ("none", "h-bonds", "all-bonds")
AMBER = Settings(cutoff=0.9)
CHARMM = Settings(cutoff=1.2, lj_modifier="force-switch", switch_distance=1.0, tail_correction=False)


class Rigidity(NamedTuple):
    """What the user wants constrained."""

    bonds: str  # one of CONSTRAINTS
    water: bool = True


@dataclass(frozen=True, eq=False)
class Source:
    """The contents of a topology file.

    Attributes:
        system: Without positions.
        usual_settings: The force field's usual ones for a periodic system; None if ``system`` states its own.
        box: The file's own box, in nm.
        isolated: Whether the file says that the system is not periodic.
        included: The other files that were read with it, in that order.
        anchored: Position restraints, which are not in ``system``: their reference is a placeholder until
            there are coordinates. Row i restrains the atom ``term.atoms[i, 0]``.
        unused_defines: The macros without a value that were defined for the topology, and that it never uses.
        perturbed: The file and line of the first B-state parameter that differs from its A state, in a
            molecule that the system has. ``system`` is the A state.
    """

    system: System
    usual_settings: Settings | None = None
    box: Floats | None = None
    isolated: bool = False
    included: Sequence[Path] = ()
    anchored: tuple[Term, ...] = ()
    unused_defines: tuple[str, ...] = ()
    perturbed: str | None = None
