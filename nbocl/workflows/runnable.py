"""The method ``run`` of :class:`Simulation` and :class:`Replicas`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from ..dynamics.conditions import SETTABLE, Conditions
from ..dynamics.views import WholeRun
from ..io.input_files import PathLike
from ..io.loaded import Selection
from ..model import box_for
from ..model.system import Couplings
from .job import first_speaking
from .messages import naming_keywords
from .run.plan import Plan
from .run.protocol import Protocol
from .run.ramps import Ramp
from .run.request import CHECKPOINT_INTERVAL, Request
from .run.stored_run import StoredRun, run_to_resume
from .run.workflow import carry_out

Ramped = float | tuple[float, float]


class Runnable(WholeRun):
    """A run that can write the files of the command ``nbocl run``."""

    def run(
        self,
        steps: int | None = None,
        time: float | None = None,
        output: PathLike | None = None,
        resume: bool = False,
        max_hours: float | None = None,
        reporters: Sequence[tuple[Callable[[Any], object], int]] = (),
        *,
        force: bool = False,
        minimize: bool = False,
        temperature: Ramped | None = None,
        parameter: Mapping[str, Ramped] | None = None,
        output_interval: int | None = None,
        output_selection: Selection | None = None,
        velocities: bool = False,
        log_interval: int | None = None,
        pressure_tensor: bool = False,
        checkpoint_interval: int = CHECKPOINT_INTERVAL,
        final: PathLike | None = None,
        plot: PathLike | None = None,
    ) -> bool:
        """Take steps, and write a trajectory, a log and a checkpoint as the command ``nbocl run`` does.

        Ctrl-C, SIGTERM and SIGUSR1 leave a checkpoint, and then have their usual effect.

        Args:
            steps: How many steps to take, including any that this run took before it was resumed.
            time: In place of ``steps``: the time to simulate, in ps.
            output: The trajectory: ``.xtc``, ``.trr``, ``.dcd`` or ``.nc``. Beside it go a ``.pdb`` to view
                it with, a ``.csv`` log and a ``.chk`` checkpoint. Without it, only ``final`` is written.
            resume: Whether to go on from the checkpoint, if there is one.
            max_hours: The wall time from this call after which to write a checkpoint, and return False.
            reporters: Pairs of a function and an interval. ``function(simulation)`` is called after every so
                many steps. It may change the state, the parameters and the conditions, except ``dt``.
            force: Whether to overwrite outputs that exist.
            minimize: Whether a new run first minimises the energy, and then draws fresh velocities.
            temperature: A new temperature in K, or a first and a last one for a ramp over the run.
            parameter: A new value, or a first and a last one, for each of some named parameters.
            output_interval: The steps between frames; by default 5,000, or a tenth of a shorter run.
            output_selection: The atoms of the trajectory, as a selection or as indices; by default all.
            velocities: Whether a ``.trr`` or ``.nc`` file gets the velocities too.
            log_interval: The steps between rows; by default 500, or a fiftieth of a shorter run.
            pressure_tensor: Whether the log gets the pressure tensor and the box's lengths.
            checkpoint_interval: The steps between checkpoints; by default 25,000.
            final: A ``.gro``, ``.rst7``, ``.pdb`` or ``.xml`` file for the last state.
            plot: A ``.png``, ``.pdf`` or ``.svg`` file in which to draw the log.

        Returns:
            Whether all the steps have been taken.
        """
        options = {name: value for name, value in locals().items() if name != "self"}
        run, replicas = self._run, len(self._run.states) if self._run.setup.names_replicas else None
        box = box_for(run.settings, run.system.box)
        system = replace(run.system, settings=run.settings, box=box, _couplings=Couplings())
        with naming_keywords(), first_speaking(run.ranks):
            with run.ranks.agreed():
                request = Request.of(Protocol, system, options | {"replicas": replicas if output else None})
                flags = _flags_of(self, request, run_to_resume(request))
            request = replace(request, flags=flags | {"replicas": replicas}, simulation=self)
            return carry_out(request, replicas, run.ranks, lambda plan: _set_for(self, plan))


def _flags_of(simulation: WholeRun, request: Request, earlier: StoredRun | None) -> dict[str, Any]:
    """Return the flags with which the command would make this simulation, and those of the request.

    A resumed run compares them with the flags that it began with.
    """
    run, flags = simulation._run, request.flags
    states = [state.as_dict() for state in run.states]
    given = {*flags.get("parameter", ()), *flags.keys() & {"temperature"}}
    differing = [name for name in states[0] if name not in given and len({each[name] for each in states}) > 1]
    own = _conditions_as_flags(run.states[0].conditions, "temperature" in flags)
    own["states"] = [{name: each[name] for name in differing} for each in states if differing]
    began = {} if earlier is None else earlier.run.get("protocol", {})
    own["parameter"] = {
        name: Ramp.of(states[0][name])
        for name, default in run.setup.force_field.named_parameters.items()
        if name not in differing and (states[0][name] != default or name in began.get("parameter", ()))
    }
    if earlier is None:
        own |= {"seed": simulation.seed, "start_step": simulation.steps, "start_time": run.time_offset}
    else:
        has_had_reporters = bool(earlier.run.get("reporters")) and earlier.is_state_of(simulation)
        own = _less_what_changes(own, began, has_had_reporters)
        own |= {} if run.given_seed is None else {"seed": simulation.seed}
    return own | flags | {"parameter": own.get("parameter", {}) | flags.get("parameter", {})}


def _less_what_changes(own: dict[str, Any], began: dict[str, Any], has_had_reporters: bool) -> dict[str, Any]:
    """Leave out the conditions that the run itself changes, by its ramps or by reporters that have acted."""
    if has_had_reporters:
        return {name: own[name] for name in own.keys() - {*SETTABLE, "nve", "parameter", "states"} | {"dt"}}
    ramped = {name for name, ends in began.get("parameter", {}).items() if Ramp.of(ends).changes}
    own["parameter"] = {name: value for name, value in own["parameter"].items() if name not in ramped}
    if Ramp.of(began.get("temperature")).changes:
        own = {name: own[name] for name in own.keys() - {"temperature", "nve"}}
    return own


def _conditions_as_flags(conditions: Conditions, gains_thermostat: bool) -> dict[str, Any]:
    flags = asdict(conditions) | {"compressibility": list(conditions.compressibility)}
    if (temperature := flags.pop("temperature")) is not None:
        flags["temperature"] = Ramp.of(temperature)
    return flags | {"nve": temperature is None and not gains_thermostat}


@contextmanager
def _set_for(simulation: WholeRun, plan: Plan) -> Iterator[WholeRun]:
    """Give a new run's simulation the first values of the temperature and the parameters, and yield it."""
    protocol = plan.protocol
    if plan.written is None:
        is_common = not protocol.nve and not any("temperature" in state for state in protocol.states)
        conditions = {"temperature": protocol.temperature.first} if is_common else {}
        simulation._run.change(protocol.parameters(protocol.start_step), **conditions)
    yield simulation
