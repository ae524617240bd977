"""The methods that :class:`Simulation`, :class:`Replicas` and one of its replicas have in common."""

import difflib
from collections.abc import Callable
from typing import ClassVar, TypeVar

from numpy.typing import ArrayLike

from ..model import Floats
from ..model.arrays import as_floats
from ..opencl import explains_faults
from .measurement import Measurement
from .run import Run

Value = TypeVar("Value")


class RunView:
    """What is the same for all replicas of a run."""

    _run: Run
    _settable: ClassVar[tuple[str, ...]]
    _other_changes: ClassVar[str] = "parameters[name], or call set_state"

    @property
    def device(self) -> str:
        """The name of the device that does the work."""
        return str(self._run.setup.workspace.device)

    @property
    def seed(self) -> int:
        return self._run.setup.seed

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._run.steps

    @property
    def time(self) -> float:
        """In ps."""
        return self._run.time

    @property
    def degrees_of_freedom(self) -> int:
        """Three an atom with mass, less the constraints and, if it is conserved, the total momentum's."""
        return self._run.setup.degrees_of_freedom

    def __setattr__(self, name: str, value: object) -> None:
        """Refuse what would be stored and never used. A user's subclass may have attributes of its own."""
        kind = type(self)
        if "_settable" in vars(kind) and not name.startswith("_"):
            known = getattr(kind, name, None)
            if known is None or (callable(known) and not callable(value)):
                remedy = f"set {', '.join(self._settable)} or {self._other_changes}"
                for close in difflib.get_close_matches(name, self._settable, n=1):
                    remedy = f"did you mean {close!r}?"
                raise AttributeError(f"a {kind.__name__} has no attribute {name!r} to set; {remedy}")
        super().__setattr__(name, value)


@explains_faults
class Trajectory(RunView):
    """One replica of a run."""

    @property
    def box(self) -> Floats | None:
        """Three row vectors in nm, or ``None``."""
        return self._for_replica(self._run.box)

    def positions(self, wrap: bool = False) -> Floats:
        """Return N × 3 positions in nm, with whole molecules: continuous in time, or wrapped into the box."""
        return self._for_replica(self._run.positions, wrap)

    def velocities(self) -> Floats:
        """Return N × 3 velocities in nm/ps. They are those of half a step ago."""
        return self._for_replica(self._run.velocities)

    def forces(self) -> Floats:
        """Return N × 3 forces in kJ/mol/nm, without the constraints'. Virtual sites pass theirs on."""
        return self._for_replica(self._run.forces)

    def measure(self) -> Measurement:
        """Return the energies, temperature, pressure and density. It costs about as much as two steps."""
        return self._for_replica(self._run.measure)

    def set_state(
        self,
        positions: ArrayLike | None = None,
        velocities: ArrayLike | None = None,
        box: ArrayLike | None = None,
    ) -> None:
        """Replace what is given, and keep the rest. The state is then brought onto the constraints.

        Args:
            positions: N × 3, in nm. Molecules are made whole, and virtual sites are placed.
            velocities: N × 3, in nm/ps, half a step behind the positions.
            box: Three lengths or three row vectors, in nm. The atoms are not scaled with it.
        """
        self._for_replica(self._run.set_state, positions, velocities, box)

    def draw_velocities(self, temperature: float) -> None:
        """Replace the velocities by random ones at this temperature in K, with no net momentum."""
        self._for_replica(self._run.draw_velocities, float(as_floats(temperature, "temperature", (), "K")))

    def _for_replica(self, method: Callable[..., Value], *arguments: object) -> Value:
        """Call a method of the run with this replica's index."""
        return method(0, *arguments)
