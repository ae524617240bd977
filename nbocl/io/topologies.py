"""What the readers of all topology formats share: their result, and each force field's usual settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..model.arrays import Floats
from ..model.errors import InputError
from ..model.settings import Settings
from ..model.system import System
from ..model.term import Term
from .openmm.system import from_openmm

CONSTRAINTS = ("none", "h-bonds", "all-bonds")
AMBER = Settings(cutoff=0.9)
CHARMM = Settings(cutoff=1.2, lj_modifier="force-switch", switch_distance=1.0, tail_correction=False)


@dataclass(frozen=True, eq=False)
class Source:
    """The contents of a topology file.

    Attributes:
        system: Without positions.
        usual_settings: The force field's usual ones for a periodic system; None if ``system`` states its own.
        box: The file's own box, in nm.
        isolated: Whether the file says that the system is not periodic.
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
    anchored: tuple[Term, ...] = ()
    unused_defines: tuple[str, ...] = ()
    perturbed: str | None = None


def imported(path: Path, system: Any, topology: Any = None) -> System:
    """Return the System of the OpenMM System that was made from this file."""
    try:
        return from_openmm(system, topology=topology)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def create_system(force_field: Any, constraints: str, topology: Any) -> Any:
    """Return the OpenMM System of an OpenMM force field, with rigid water and one of ``CONSTRAINTS``."""
    from openmm import app

    chosen = {"none": None, "h-bonds": app.HBonds, "all-bonds": app.AllBonds}[constraints]
    return force_field.createSystem(topology, constraints=chosen, rigidWater=True)
