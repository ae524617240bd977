"""The options that determine a free-energy run, and the windows that follow from them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...dynamics.thermodynamic_states import AIMS
from ...engine.box import LONGEST_BOX
from ...io.loaded import Loaded, Selection
from ...model import BOLTZMANN, Floats, InputError, System, shortest_translation
from ...model.decoupling import COUPLED
from ...model.term import Term, parameters_of
from ..run.protocol import SHARED_OPTIONS, Protocol
from .estimate import FEWEST_SAMPLES
from .samples import is_column, varying

ONLY_FOR_RUN = {"velocities", "first_trajectory", "second_trajectory", "energy_groups", "start_time"}
"""What an mdp says of a log and of its trajectories' contents, which a free-energy run passes over."""
SAMPLE_INTERVAL = 200
WINDOWS = 20
MOST_WINDOWS = 200
LEAST_SPACING = 1e-4  # nm; the umbrellas of closer windows would be too stiff for any time step
CENTRE = "umbrella_distance"
"""The parameter that holds an umbrella's centre, in nm."""
COULOMB_PATH = (0.0, 0.14, 0.3, 0.48, 0.7, 1.0)
LJ_PATH = (0.0, 0.14, 0.28, 0.4, 0.5, 0.58, 0.64, 0.69, 0.73, 0.77, 0.81, 0.85, 0.89, 0.94, 1.0)
"""The windows are closest where the energy's derivative fluctuates most: as water enters the cavity."""


class Span(NamedTuple):
    """The first and the last umbrella's centre in nm, and the number of windows."""

    first: float
    last: float
    windows: int

    @classmethod
    def parse(cls, text: str) -> "Span":
        try:
            first, last, windows = text.split(":")
            span = cls(float(first), float(last), int(windows))
        except ValueError:
            raise InputError(f"--umbrella spans {text!r}; give FROM:TO:WINDOWS, such as 0.3:1.2:19") from None
        if not all(0 <= end < math.inf for end in span[:2]) or span.first == span.last:
            raise InputError(f"--umbrella spans {text}; give two different distances of at least 0, in nm")
        if not 2 <= span.windows <= MOST_WINDOWS:
            raise InputError(f"--umbrella asks for {span.windows} windows; give 2 to {MOST_WINDOWS}")
        if not LEAST_SPACING <= abs(span.last - span.first) / (span.windows - 1) <= LONGEST_BOX:
            raise InputError(
                f"--umbrella spans {text}; give windows {LEAST_SPACING:g} to {LONGEST_BOX:,} nm apart"
            )
        return span

    def check_fits(self, box: Floats) -> None:
        """Refuse a distance at which a sphere overlaps its own image, so that its area is not 4πr²."""
        if (farthest := max(self.first, self.last)) >= (limit := shortest_translation(box) / 2):
            raise InputError(
                f"--umbrella reaches {farthest:g} nm, but this box allows less than {limit:.3f} nm (half the "
                "distance between images); stop sooner, or enlarge the box"
            )


@dataclass(frozen=True)
class Sampling(Protocol):
    """The options of ``nbocl free-energy`` that have these names."""

    COMMAND = "free-energy"
    DEFAULT_STEPS = 500_000
    OPTIONS = (
        *SHARED_OPTIONS,
        *("states", "decouple", "windows", "umbrella", "umbrella_k"),
        *("sample_interval", "dhdl", "trajectories"),
    )
    OWN_CONTROLS = ()

    decouple: Selection | None = None
    windows: int = WINDOWS
    umbrella: tuple[Selection, Selection, str] | None = None
    umbrella_k: float = 0.0
    sample_interval: int = SAMPLE_INTERVAL
    dhdl: bool = False
    trajectories: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.umbrella is not None:
            object.__setattr__(self, "umbrella", tuple(self.umbrella))  # a checkpoint has a list

    @classmethod
    def check_options(cls, given: dict[str, Any]) -> None:
        _check_choices(given)
        super().check_options(given)

    @classmethod
    def fresh(cls, given: dict[str, Any], steps: int) -> Self:
        given = {name: given[name] for name in given.keys() - ONLY_FOR_RUN}
        interval = max(1, min(SAMPLE_INTERVAL, steps // 20))
        sampling = super().fresh({"sample_interval": interval} | given, steps)
        if sampling.nve or sampling.temperature.changes or sampling.temperature.first <= 0:
            raise InputError(
                "a free energy needs a thermostat at one temperature above 0 K; give --temperature, such as "
                "298.15, and with an mdp that has no thermostat, --thermostat"
            )
        if sampling.states:
            return sampling._for_states(given.get("dhdl"))
        if sampling.umbrella is None:
            return sampling
        first, last, windows = Span.parse(sampling.umbrella[2])
        stiffness = 2 * sampling.thermal_energy * ((windows - 1) / (last - first)) ** 2
        return replace(sampling, windows=windows, umbrella_k=sampling.umbrella_k or float(f"{stiffness:.3g}"))

    def _for_states(self, dhdl: bool | None) -> Self:
        """Return the protocol with a window for each of its states, and with derivatives if they suffice."""
        values = [self.conditions(0) | state for state in self.states]
        if (first := values[0]["temperature"]) != (last := values[-1]["temperature"]):
            raise InputError(
                f"the first state is at {first:g} K and the last at {last:g} K, but samples cannot tell the "
                "free energy between two temperatures; give both ends the same"
            )
        differing = [name for name in AIMS if len({each[name] for each in values}) > 1]
        if dhdl and differing:
            raise InputError(f"--dhdl is for named parameters, but the {differing[0]} varies; leave it out")
        return replace(self, windows=len(self.states), dhdl=not differing if dhdl is None else dhdl)

    @property
    def first_conditions(self) -> dict[str, Any]:
        """The conditions of the first window."""
        own = self.states[0] if self.states else {}
        return self.conditions(0) | {name: own[name] for name in AIMS if name in own}

    @property
    def is_solvation(self) -> bool:
        """Whether the windows are nbocl's own for a solute. The result is then that of putting it in."""
        return self.decouple is not None and not self.states

    @property
    def thermal_energy(self) -> float:
        """kT of the first window, in kJ/mol."""
        return BOLTZMANN * self.first_conditions["temperature"]

    def refuse_unused(self, loaded: Loaded) -> None:
        super().refuse_unused(loaded)
        if self.decouple is not None and loaded.source.perturbed is not None:
            raise InputError(
                f"{loaded.source.perturbed}: this has a B state, which --decouple would pass over, as nbocl "
                "reads only A states; keep only the parameters that all windows are to have"
            )

    def check_steps(self, steps: int) -> None:
        """Refuse a run that would leave too little to estimate from."""
        if steps < (least := FEWEST_SAMPLES * self.sample_interval):
            raise InputError(
                f"--steps is {steps}, which gives fewer than {FEWEST_SAMPLES} samples at a --sample-interval "
                f"of {self.sample_interval}; give at least {least} steps"
            )

    def system(self, loaded: Loaded) -> System:
        """Return the system of the files, with the solute or the umbrella."""
        system = super().system(loaded)
        if self.decouple is not None:
            solute = loaded.select(self.decouple, "--decouple")
            is_decoupled = system._solute is not None and np.array_equal(np.sort(system._solute), solute)
            return system if is_decoupled else system.with_decoupling(solute)
        if self.umbrella is None:
            return system
        groups = [loaded.select(text, "--umbrella") for text in self.umbrella[:2]]
        if np.array_equal(groups[0], groups[1]):
            raise InputError("both selections of --umbrella are the same atoms; give two different groups")
        if CENTRE in parameters_of(system._terms):
            raise InputError(f"the system already has a parameter named {CENTRE}; rename it")
        span = Span.parse(self.umbrella[2])
        if system.box is not None and system.settings.cutoff is not None:
            span.check_fits(system.box)
        bias = f"umbrella_k/2 * (distance(p1, p2) - {CENTRE})^2"
        term = Term("umbrella", bias, [groups], {"umbrella_k": self.umbrella_k}, {CENTRE: span.first})
        return system.with_terms(term)

    def path(self, system: System) -> dict[str, list[float]]:
        """Return the parameters that the windows set, with their value in each."""
        if self.states:
            return _path_of(self.states, self.conditions(0) | _first_values(system) | self.parameters(0))
        if self.umbrella is not None:
            return {CENTRE: np.linspace(*Span.parse(self.umbrella[2])).round(9).tolist()}
        if not system.particles.charges[system._solute].any():
            return {"coulomb_off": [1.0] * self.windows, "lj_off": _resampled(LJ_PATH, self.windows)}
        # One window has the charges wholly off and LJ wholly on, so that no bare charges can meet.
        charged = max(1, round((self.windows - 1) * (len(COULOMB_PATH) - 1) / (WINDOWS - 1)))
        return {
            "coulomb_off": _resampled(COULOMB_PATH, charged + 1) + [1.0] * (self.windows - charged - 1),
            "lj_off": [0.0] * charged + _resampled(LJ_PATH, self.windows - charged),
        }

    def distances(self, reduced: Floats) -> Floats:
        """Return each replica's distance in nm. Two umbrellas' energies differ by a linear function of it."""
        first, last, _ = Span.parse(self.umbrella[2])  # type: ignore[index]
        rise = (reduced[:, -1] - reduced[:, 0]) * self.thermal_energy
        return (first + last) / 2 - rise / (self.umbrella_k * (last - first))


def _check_choices(given: dict[str, Any]) -> None:
    if "states" in given:
        for name in given.keys() & {"umbrella", "windows"}:
            raise InputError(f"--states and --{name} both give the windows; keep one")
    elif ("decouple" in given) == ("umbrella" in given):
        raise InputError(
            "give either --decouple SELECTION, for solvation, or --umbrella SELECTION SELECTION "
            "FROM:TO:WINDOWS, for a potential of mean force; or the windows' --states"
        )
    if not 3 <= given.get("windows", WINDOWS) <= MOST_WINDOWS:
        raise InputError(f"--windows is {given['windows']}; give 3 to {MOST_WINDOWS}")
    if "windows" in given and "umbrella" in given:
        raise InputError("--windows is for --decouple; --umbrella has their number in FROM:TO:WINDOWS")
    if "umbrella_k" in given and "umbrella" not in given:
        raise InputError("--umbrella-k has no effect without --umbrella; leave it out")
    if not 0 < given.get("umbrella_k", 1) < math.inf:
        raise InputError(f"--umbrella-k is {given['umbrella_k']:g}; give a number above 0, in kJ/mol/nm²")
    own = COUPLED if "decouple" in given else (CENTRE,)
    for name, ramp in given.get("parameter", {}).items():
        if name in (set().union(*given["states"]) if "states" in given else own):
            raise InputError(f"--parameter sets {name}, which each window has its own value of; leave it out")
        if ramp.changes:
            raise InputError(f"--parameter {name} is {ramp}, but a free energy needs one value; give that")


def _first_values(system: System) -> dict[str, float]:
    return {**parameters_of(system._terms), **(COUPLED if system._solute is not None else {})}


def _path_of(states: list[dict[str, float]], defaults: dict[str, Any]) -> dict[str, list[float]]:
    """Return the values of all names that any state gives. The simulation refuses an unknown one."""
    names = dict.fromkeys(name for state in states for name in state)
    for name in filter(is_column, names):
        raise InputError(f"the table of samples has a column {name} of its own; rename that parameter")
    path = {name: [state.get(name, defaults.get(name, 0.0)) for state in states] for name in names}
    if not varying(path):
        raise InputError("all the states are the same; give two or more that differ")
    return path


def _resampled(path: tuple[float, ...], count: int) -> list[float]:
    return np.interp(np.linspace(0, len(path) - 1, count), range(len(path)), path).round(6).tolist()
