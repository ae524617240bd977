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
        """The seed of the run's random numbers."""
        return self._run.setup.seed

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._run.steps

    @property
    def time(self) -> float:
        """The simulated time in ps."""
        return self._run.time

    @property
    def degrees_of_freedom(self) -> int:
        """The number of degrees of freedom in one copy of the system.

        Each atom with mass has three, and each constraint removes one. Three more are removed if the total
        momentum is conserved.
        """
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

    dt = condition("dt", "The time step in ps. It can be set between steps.")
    friction = condition("friction", "The thermostat's friction in 1/ps. It can be set between steps.")

    def minimize(
        self, tolerance: float = 10.0, max_steps: int = 1000, report: Callable[[int], object] | None = None
    ) -> float:
        """Minimise the potential energy by L-BFGS. The velocities and the step count are kept.

        Args:
            tolerance: The tolerance in kJ/mol/nm for the RMS of the force components, without the parts that
                constraints balance. The minimiser stops at half of this value, which is about where OpenMM's
                minimiser ends for the same tolerance.
            max_steps: The largest number of moves to try. Each costs one evaluation of the forces.
            report: A function that is called about every 20 moves, with the number of moves so far.

        Returns:
            The remaining RMS force in kJ/mol/nm, or infinity if atoms still clash. For :class:`Replicas`, it
            is the largest value of any replica.
        """
        return self._run.minimize(tolerance, max_steps, report)

    def step(self, steps: int = 1) -> None:
        """Take ``steps`` time steps, and wait until the device has finished them.

        The trajectory does not depend on how the steps are divided among calls, or on what is read between
        the calls. If one replica of a :class:`Replicas` blows up, the others finish their steps before the
        error is raised.
        """
        self._run.step(steps)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one checkpoint of all replicas to ``path``, replacing any file of that name."""
        check_checkpoint_name(Path(path))
        self._storage.save(Path(path))

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Continue from the checkpoint at ``path``, which must be of the same system and number of replicas.

        The state, the step count, the named parameters and the seed come from the checkpoint. The time step
        and the thermostat's and barostat's settings stay as they are. With the same settings on the same
        device, the run continues bit for bit.
        """
        self._storage.restore(Path(path))

    def close(self) -> None:
        """Free the device's memory and any copy of an MPI communicator, as leaving a ``with`` block does."""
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

    temperature = condition("temperature", "The thermostat's target in K, or ``None``. It can be set.")
    pressure = condition("pressure", "The barostat's target in bar, or ``None``. It can be set.")

    @property
    def parameters(self) -> MutableMapping[str, float]:
        """The named parameters, as a mapping from name to value.

        A value set with ``parameters[name] = value`` applies from the next step, and needs no compilation.
        """
        return Parameters(
            lambda: self._run.states[self._state].parameters,
            lambda changes: self._run.change(changes, self._state),
        )

    @property
    def box(self) -> Floats | None:
        """The present box vectors in nm, as the rows of a 3 × 3 array, or ``None`` if there is no box."""
        return self._run.for_replica(self._number, self._run.box)

    def positions(self, wrap: bool = False) -> Floats:
        """Return the N × 3 positions in nm. Molecules are always whole.

        Args:
            wrap: Whether to shift each molecule so that its centre lies in the box. By default the positions
                are continuous in time, so molecules may diffuse out of the box.
        """
        return self._run.for_replica(self._number, self._run.positions, wrap)

    def velocities(self) -> Floats:
        """Return the N × 3 velocities in nm/ps. They are half a step behind the positions."""
        return self._run.for_replica(self._number, self._run.velocities)

    def forces(self) -> Floats:
        """Return the N × 3 forces in kJ/mol/nm, without the constraint forces.

        The force on a virtual site is passed on to its parent atoms.
        """
        return self._run.for_replica(self._number, self._run.forces)

    def measure(self) -> Measurement:
        """Return a :class:`Measurement` of the present state. It costs about as much as two steps."""
        return self._run.for_replica(self._number, self._run.measure)

    def set_state(
        self,
        positions: ArrayLike | None = None,
        velocities: ArrayLike | None = None,
        box: ArrayLike | None = None,
    ) -> None:
        """Replace any of the positions, the velocities and the box, and then apply the constraints.

        Args:
            positions: N × 3 positions in nm. Molecules are made whole, and virtual sites are placed.
            velocities: N × 3 velocities in nm/ps, half a step behind the positions.
            box: Three lengths or three row vectors, in nm. The positions are not scaled with the box.
        """
        self._run.for_replica(self._number, self._run.set_state, positions, velocities, box)

    def draw_velocities(self, temperature: float) -> None:
        """Draw Maxwell-Boltzmann velocities at ``temperature``, in K, with no net momentum.

        Every call gives different velocities and renews the thermostat's random forces, even after
        :meth:`restore`.
        """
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
