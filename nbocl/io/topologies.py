"""What the readers of all topology formats share: their result, and each force field's usual settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..model.arrays import Floats
from ..model.settings import Settings
from ..model.system import System

CONSTRAINTS = ("none", "h-bonds", "all-bonds")
AMBER = Settings(cutoff=0.9)
CHARMM = Settings(cutoff=1.2, lj_modifier="force-switch", switch_distance=1.0, tail_correction=False)


@dataclass(frozen=True, eq=False)
class Source:
    """The contents of a topology file.

    Attributes:
        system: OpenMM's System.
        topology: OpenMM's Topology, if the file names its atoms.
        usual_settings: The force field's usual ones for a periodic system; None if ``system`` states its own.
        box: The file's own box, in nm.
        isolated: Whether the file says that the system is not periodic.
        correct: Corrects what OpenMM's reader does differently from the file's own engine.
    """

    system: Any
    topology: Any = None
    usual_settings: Settings | None = None
    box: Floats | None = None
    isolated: bool = False
    correct: Callable[[System], System] | None = None


def create_system(reader: Any, constraints: str, *arguments: Any) -> Any:
    """Return the OpenMM System of one of OpenMM's readers, with rigid water and one of ``CONSTRAINTS``."""
    from openmm import app

    chosen = {"none": None, "h-bonds": app.HBonds, "all-bonds": app.AllBonds}[constraints]
    return reader.createSystem(*arguments, constraints=chosen, rigidWater=True)
