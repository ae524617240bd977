"""The methods that :class:`Simulation`, :class:`Replicas` and one of its replicas have in common."""

import difflib
import os
from collections.abc import Callable, MutableMapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from ..io.checkpoint import check_checkpoint_name
from ..model import Floats
from ..model.arrays import as_floats
from ..model.parameters import Parameters
from ..opencl import explains_faults
from .measurement import Measurement
from .run import Run
from .storage import Storage


def condition(name: str, description: str) -> Any:
    """Return the property of one of the conditions. A new value of it counts from the next step on."""

    def read(view: "RunView") -> Any:
        return getattr(view._run.states[view._state or 0].conditions, name)

    def write(view: "RunView", value: Any) -> None:
        view._run.change({}, view._state, **{name: value})

    return property(read, write, doc=description)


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

    @property
    def _state(self) -> int | None:
        """The index of the state that this view shows and changes, or ``None`` for all."""
        return None


@explains_faults
class WholeRun(RunView):
    """All replicas of a run, which it owns."""

    dt = condition("dt", "The time step in ps.")
    friction = condition("friction", "Of the thermostat, in 1/ps.")

    def minimize(
        self, tolerance: float = 10.0, max_steps: int = 1000, report: Callable[[int], object] | None = None
    ) -> float:
        """Lower the potential energy, and return the largest RMS force of any replica, in kJ/mol/nm.

        Args:
            tolerance: For the RMS of the force's components, less what constraints hold. It goes on to half
                of this, where OpenMM's minimiser ends too.
            max_steps: The most moves to try. Each costs one evaluation of the forces.
            report: Called now and then with the steps taken so far.
        """
        return self._run.minimize(tolerance, max_steps, report)

    def step(self, steps: int = 1) -> None:
        """Take this many steps. Neither how a run is cut into calls nor what is read changes a bit.

        If one of several replicas blows up, the others take all the steps before that is raised.
        """
        self._run.step(steps)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one checkpoint of all replicas, in place of any that is there."""
        check_checkpoint_name(Path(path))
        self._storage.save(Path(path))

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Go on from a checkpoint of the same system, with its seed. On the same device no bit changes."""
        self._storage.restore(Path(path))

    def close(self) -> None:
        """Free the device's memory, and the copy of any communicator."""
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        self._run.ranks.abort_if_exiting(failure)
        self.close()

    @cached_property
    def _storage(self) -> Storage:
        return Storage(self._run)


@explains_faults
class Trajectory(RunView):
    """One replica of a run. Its temperature, pressure and parameters are those of its present state."""

    _number = 0

    temperature = condition("temperature", "Of the thermostat, in K; ``None`` for constant energy.")
    pressure = condition("pressure", "Of the barostat, in bar; ``None`` for constant volume.")

    @property
    def parameters(self) -> MutableMapping[str, float]:
        """The named parameters. A new value counts from the next step on, and costs no compilation."""
        return Parameters(
            lambda: self._run.states[self._state].parameters,
            lambda changes: self._run.change(changes, self._state),
        )

    @property
    def box(self) -> Floats | None:
        """Three row vectors in nm, or ``None``."""
        return self._run.for_replica(self._number, self._run.box)

    def positions(self, wrap: bool = False) -> Floats:
        """Return N × 3 positions in nm, with whole molecules: continuous in time, or wrapped into the box."""
        return self._run.for_replica(self._number, self._run.positions, wrap)

    def velocities(self) -> Floats:
        """Return N × 3 velocities in nm/ps. They are those of half a step ago."""
        return self._run.for_replica(self._number, self._run.velocities)

    def forces(self) -> Floats:
        """Return N × 3 forces in kJ/mol/nm, without the constraints'. Virtual sites pass theirs on."""
        return self._run.for_replica(self._number, self._run.forces)

    def measure(self) -> Measurement:
        """Return the energies, temperature, pressure and density. It costs about as much as two steps."""
        return self._run.for_replica(self._number, self._run.measure)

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
        self._run.for_replica(self._number, self._run.set_state, positions, velocities, box)

    def draw_velocities(self, temperature: float) -> None:
        """Replace the velocities by random ones at this temperature in K, with no net momentum."""
        kelvin = float(as_floats(temperature, "temperature", (), "K"))
        self._run.for_replica(self._number, self._run.draw_velocities, kelvin)

    @property
    def _state(self) -> int:
        return int(self._run.record.assignment[self._number])


class Replica(Trajectory):
    """One of some :class:`Replicas`. A change to its state stays with that state after an exchange."""

    _settable = ("temperature", "pressure")

    def __init__(self, run: Run, number: int) -> None:
        self._run, self._number = run, number


def replicas_of(whole: WholeRun) -> list[Replica]:
    """Return a view of each replica, of which a :class:`Simulation` has one."""
    return [Replica(whole._run, number) for number in range(len(whole._run.states))]
