"""What a caller asks of a run or of a free energy, checked before any work is done."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from time import monotonic
from typing import Any

from ...dynamics.conditions import UNITS
from ...dynamics.views import WholeRun
from ...model import InputError
from ...model.arrays import as_count, as_distinct_atoms, as_floats, as_switch
from ..inputs import Inputs, SystemOrFiles, as_path, given_options
from ..messages import flag_of
from .protocol import Protocol
from .ramps import Ramp
from .reporters import Reporter, checked_reporters

MOST_REPLICAS = 256
"""Each keeps two files open, and many systems allow a process only 1,024."""
CHECKPOINT_INTERVAL = 25_000
CONTROLS = ("output", "plot", "resume", "force", "max_hours", "checkpoint_interval", "device", "comm")
"""The options that may change from one sitting of a run to the next."""

Checks = dict[str, Callable[[Any, str], Any]]
"""For each option, a function of its value and its flag that returns the value as plain data."""


@dataclass(frozen=True)
class Request:
    """A workflow's arguments.

    Attributes:
        kind: The class of the run's protocol.
        flags: The run's length, and those of the protocol's fields that were given.
        deadline: When to stop, by ``time.monotonic``.
        simulation: The caller's own, if it is that which is to be run.
    """

    kind: type[Protocol]
    inputs: Inputs
    flags: dict[str, Any]
    output: Path | None
    final: Path | None
    plot: Path | None
    resume: bool
    force: bool
    deadline: float
    checkpoint_interval: int
    reporters: list[Reporter]
    device: Any
    comm: Any
    simulation: WholeRun | None = None

    @classmethod
    def of(
        cls,
        kind: type[Protocol],
        source: SystemOrFiles,
        options: Mapping[str, Any],
        own_checks: Checks | None = None,
    ) -> "Request":
        """Return the request that a function's keywords make. Some may have checks of that function's."""
        given = given_options(options, ["steps", "time", *kind.OPTIONS, *kind.OWN_CONTROLS, *CONTROLS])
        if "steps" in given and "time" in given:
            raise InputError("--steps and --time both give the run's length; keep one")
        names = [name for name in ("steps", "time", *kind.OPTIONS) if name in given]
        flags = {name: _checked(name, given[name], CHECKS | (own_checks or {})) for name in names}
        interval = as_count(given.get("checkpoint_interval", CHECKPOINT_INTERVAL), "--checkpoint-interval", 1)
        return cls(
            kind,
            Inputs(source, given),
            {name: value for name, value in flags.items() if value is not False or name not in SWITCHES},
            output=as_path(given.get("output"), "output"),
            final=as_path(given.get("final"), "final"),
            plot=as_path(given.get("plot"), "plot"),
            resume=as_switch(given.get("resume", False), "--resume"),
            force=as_switch(given.get("force", False), "--force"),
            deadline=monotonic() + 3600 * _hours(given.get("max_hours", math.inf)),
            checkpoint_interval=interval,
            reporters=checked_reporters(given.get("reporters", ())),
            device=given.get("device"),
            comm=given.get("comm"),
        )

    @property
    def callbacks(self) -> int:
        """The number of callbacks in the caller's own simulation."""
        return 0 if self.simulation is None else len(self.simulation._run.callbacks)

    @property
    def arguments(self) -> tuple[object, ...]:
        """What must be the same on all ranks."""
        return self.inputs.files, self.output, self.final, self.flags


def steps_in(time: float, dt: float) -> int:
    """Return the fewest steps that take so long. Both times are in ps."""
    if not 0 < dt < math.inf or time / dt > 2**62:
        raise InputError(f"--time of {time:g} ps cannot be taken in steps of {dt:g} ps; give a --dt above 0")
    return math.ceil(round(time / dt, 3))


def _checked(name: str, value: Any, checks: Checks) -> Any:
    """Return an option's value as plain data, which a checkpoint can store."""
    if value is None:
        return None
    if name in UNITS and name != "temperature":
        return _number(value, flag_of(name), UNITS[name])
    return checks[name](value, flag_of(name)) if name in checks else value


def _number(value: Any, flag: str, unit: str | None = None) -> float:
    return float(as_floats(value, flag, (), unit))


def _hours(value: Any) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and float(value) > 0):
        raise InputError(f"--max-hours is {value!r}; give a number above 0, such as 23.5")
    return float(value)


def _time(value: Any, flag: str) -> float:
    if isinstance(value, str) or (time := _number(value, flag, "ps")) < 0:
        raise InputError(f"{flag} is {value!r}; give a number of at least 0, in ps")
    return time


def checked_selection(value: Any, flag: str) -> str | list[int]:
    return value if isinstance(value, str) else sorted(as_distinct_atoms(value, flag, "select").tolist())


def _ramps(value: Any, flag: str) -> dict[str, Ramp]:
    if not isinstance(value, Mapping):
        raise InputError(f"{flag} is {value!r}; give a dict of names and values, such as {{'k': 100}}")
    return {name: Ramp.checked(each, f"{flag} {name}") for name, each in value.items()}


def _replicas(value: Any, flag: str) -> int:
    if (count := as_count(value, flag, 1)) > MOST_REPLICAS:
        raise InputError(
            f"{flag} is {count}, and a run writes the files of {MOST_REPLICAS} at most; give fewer"
        )
    return count


SWITCHES = ("nve", "minimize", "velocities", "pressure_tensor")
"""For these options False is the same as not giving them."""
CHECKS: Checks = {
    **dict.fromkeys(("steps", "seed", "windows"), as_count),
    **{f"{each}_interval": partial(as_count, least=1) for each in ("output", "log", "sample")},
    **dict.fromkeys((*SWITCHES, "dhdl"), as_switch),
    **dict.fromkeys(("restrain", "output_selection", "decouple"), checked_selection),
    **dict.fromkeys(("restraint_k", "umbrella_k"), partial(_number, unit="kJ/mol/nm²")),
    "time": _time,
    "temperature": partial(Ramp.checked, unit="K"),
    "compressibility": lambda value, flag: as_floats(value, flag, (3,), "1/bar").tolist(),
    "parameter": _ramps,
    "replicas": _replicas,
}
