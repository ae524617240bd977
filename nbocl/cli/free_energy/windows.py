"""The options that determine a free-energy run, and the windows that follow from them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import typer

from ...engine.box import LONGEST_BOX
from ...io.loaded import Loaded
from ...model import BOLTZMANN, Floats, InputError, System, shortest_translation
from ...model.term import Term, parameters_of
from ..run.protocol import Protocol
from .estimate import FEWEST_SAMPLES

ONLY_FOR_RUN = {"velocities", "first_trajectory", "second_trajectory", "energy_groups", "start_time"}
"""What an mdp says of a trajectory and a log, which a free-energy run does not write."""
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
            raise typer.BadParameter(
                f"{text!r} is not FROM:TO:WINDOWS, such as 0.3:1.2:19", param_hint="--umbrella"
            ) from None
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

    decouple: str | None = None
    windows: int = WINDOWS
    umbrella: tuple[str, str, str] | None = None
    umbrella_k: float = 0.0
    sample_interval: int = SAMPLE_INTERVAL

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.umbrella is not None:
            object.__setattr__(self, "umbrella", tuple(self.umbrella))  # a checkpoint has a list

    @classmethod
    def fresh(cls, given: dict[str, Any], steps: int) -> Self:
        _check_choices(given)
        given = {name: given[name] for name in given.keys() - ONLY_FOR_RUN}
        interval = max(1, min(SAMPLE_INTERVAL, steps // 20))
        sampling = super().fresh({"sample_interval": interval} | given, steps)
        if sampling.nve or sampling.temperature.changes or sampling.temperature.first <= 0:
            raise InputError(
                "a free energy needs a thermostat at one temperature above 0 K; give --temperature, such as "
                "298.15, and with an mdp that has no thermostat, --thermostat"
            )
        if sampling.umbrella is None:
            return sampling
        first, last, windows = Span.parse(sampling.umbrella[2])
        stiffness = 2 * sampling.thermal_energy * ((windows - 1) / (last - first)) ** 2
        return replace(sampling, windows=windows, umbrella_k=sampling.umbrella_k or float(f"{stiffness:.3g}"))

    @property
    def thermal_energy(self) -> float:
        """kT, in kJ/mol."""
        return BOLTZMANN * self.temperature.first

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
        if self.umbrella is None:
            return system.with_decoupling(loaded.select(str(self.decouple), "--decouple"))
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
        """Return the parameters that differ between windows, with their value in each."""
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
    if ("decouple" in given) == ("umbrella" in given):
        raise InputError(
            "give either --decouple SELECTION, for solvation, or --umbrella SELECTION SELECTION "
            "FROM:TO:WINDOWS, for a potential of mean force"
        )
    if "windows" in given and "umbrella" in given:
        raise InputError("--windows is for --decouple; --umbrella has their number in FROM:TO:WINDOWS")
    if "umbrella_k" in given and "umbrella" not in given:
        raise InputError("--umbrella-k has no effect without --umbrella; leave it out")
    if not 0 < given.get("umbrella_k", 1) < math.inf:
        raise InputError(f"--umbrella-k is {given['umbrella_k']:g}; give a number above 0, in kJ/mol/nm²")
    for name, ramp in given.get("parameter", {}).items():
        if name in (("coulomb_off", "lj_off") if "decouple" in given else (CENTRE,)):
            raise InputError(f"--parameter sets {name}, which each window has its own value of; leave it out")
        if ramp.changes:
            raise InputError(f"--parameter {name} is {ramp}, but a free energy needs one value; give that")


def _resampled(path: tuple[float, ...], count: int) -> list[float]:
    return np.interp(np.linspace(0, len(path) - 1, count), range(len(path)), path).round(6).tolist()
