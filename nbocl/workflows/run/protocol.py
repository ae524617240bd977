"""The options that determine a run: from its caller when it starts, or from its checkpoint on resuming."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from ...dynamics.conditions import DEFAULTS
from ...io.gromacs.mdp import NEEDS_THERMOSTAT
from ...io.loaded import Loaded, Selection
from ...model import InputError, System
from ...model.hydrogen_mass import with_lightest_scaled
from ...model.term import RESTRAINT_K, check_restraint_k, checked_parameters
from ..messages import counted, flag_of
from .ramps import Ramp, Ramps
from .tracks import Track

NEEDS = dict.fromkeys(("barostat", "surface_tension", "compressibility", "pressure_time"), "pressure")
NEEDS["restraint_k"] = "restrain"
PASSED_ON = ["dt", "pressure", "friction", "hydrogen_mass", "drift_tolerance", "seed"]
PASSED_ON += ["thermostat", "barostat", "surface_tension", "compressibility", "pressure_time"]
SHARED_OPTIONS = (*PASSED_ON, "temperature", "restrain", "restraint_k", "parameter")
SHARED_OPTIONS += ("output_interval", "output_selection")


@dataclass(frozen=True)
class Protocol:
    """The options of ``nbocl run`` that have these names. Older checkpoints lack some, and had the defaults.

    Attributes:
        OPTIONS: The fields that a caller may give.
        OWN_CONTROLS: The workflow's further options, which are not stored.
        ramp_steps: The ``--steps`` with which the run was started.
        compressibility: As for :class:`Simulation`.
        states: For each replica, the values in which it differs from the others, if they do.
        start_step: That which a program's own simulation had reached. The run counts its steps from there.
        start_time: That of step 0, in ps. Only the files give any of the fields below.
        mass_factor: An mdp's ``mass-repartition-factor``.
        velocity_seed: For drawing the first velocities, if it is not ``seed``.
        velocity_temperature: For that too, in K, if it is not the first ``temperature``.
        minimizer_steps: The most that the minimiser may take.
        largest_force: In kJ/mol/nm. The minimiser goes on until no atom's is larger.
        first_trajectory: Further fields of the :class:`Track` of ``--output``.
        second_trajectory: The fields of a second one.
        energy_groups: An mdp's ``energygrps``.
    """

    COMMAND: ClassVar[str] = "run"
    DEFAULT_STEPS: ClassVar[int | None] = None
    OPTIONS: ClassVar[tuple[str, ...]] = (
        *SHARED_OPTIONS,
        *("nve", "minimize", "replicas", "velocities", "pressure_tensor", "log_interval"),
    )
    OWN_CONTROLS: ClassVar[tuple[str, ...]] = "final", "reporters"

    seed: int
    output_interval: int
    log_interval: int
    dt: float = 0.002
    temperature: Ramp = Ramp(300.0, 300.0)  # noqa: RUF009 (a tuple, and so not mutable)
    nve: bool = False
    pressure: float | None = None
    friction: float = 1.0
    hydrogen_mass: float | None = None
    drift_tolerance: float | None = None
    minimize: bool = False
    constraints: str | None = None
    define: list[str] = field(default_factory=list)
    thermostat: str = "langevin"
    barostat: str = "isotropic"
    surface_tension: float = 0.0
    restrain: Selection | None = None
    restraint_k: float = 1000.0
    parameter: dict[str, Ramp] = field(default_factory=dict)
    output_selection: Selection | None = None
    velocities: bool = False
    pressure_tensor: bool = False
    ramp_steps: int = 0
    replicas: int | None = None
    compressibility: list[float] = field(default_factory=DEFAULTS["compressibility"].copy)
    pressure_time: float = DEFAULTS["pressure_time"]
    start_time: float = 0.0
    mass_factor: float | None = None
    velocity_seed: int | None = None
    velocity_temperature: float | None = None
    minimizer_steps: int | None = None
    largest_force: float | None = None
    first_trajectory: dict[str, Any] = field(default_factory=dict)
    second_trajectory: dict[str, Any] = field(default_factory=dict)
    energy_groups: list[str] = field(default_factory=list)
    rigid_water: bool = True
    states: list[dict[str, float]] = field(default_factory=list)
    start_step: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "temperature", Ramp.of(self.temperature))
        object.__setattr__(self, "parameter", {name: Ramp.of(ramp) for name, ramp in self.parameter.items()})

    @classmethod
    def check_options(cls, given: dict[str, Any]) -> None:
        """Refuse an option of a new run that contradicts another, or would have no effect."""
        for name in NEEDS_THERMOSTAT:
            if given.get("nve") and name in given:
                raise InputError(
                    f"{flag_of(name)} needs the thermostat that --nve turns off; leave one of them out"
                )
        for name, needed in NEEDS.items():
            if name in given and needed not in given:
                raise InputError(
                    f"{flag_of(name)} has no effect without {flag_of(needed)}; give both, or neither"
                )
        if "restraint_k" in given and "restraint_k" in given.get("parameter", {}):
            raise InputError("--restraint-k and --parameter both set restraint_k; keep one")

    @classmethod
    def fresh(cls, given: dict[str, Any], steps: int) -> Self:
        """Return the protocol of a new run, from the options that were given."""
        defaults: dict[str, Any] = {
            "seed": secrets.randbits(31),
            "output_interval": max(1, min(5000, steps // 10)),
            "log_interval": max(1, min(500, steps // 50)),
        }
        protocol = cls(**defaults | given, ramp_steps=steps)
        protocol._check_ramps()
        return protocol

    def _check_ramps(self) -> None:
        """Refuse now what would otherwise stop the run near its end."""
        ramp = self.temperature
        if ramp.changes and self.nve:
            raise InputError(f"--temperature {ramp} needs the thermostat that --nve turns off; leave one out")
        if ramp.changes and min(ramp) <= 0:
            raise InputError(f"--temperature is {ramp}; give numbers above 0, in K, such as 1:300")
        if "temperature" in self.parameter and self.ramps.changing.get("temperature"):
            raise InputError(
                "a parameter named temperature cannot be ramped; use --temperature, or rename it"
            )
        if self.ramps.changing and not self.ramp_steps:
            raise InputError("FROM:TO changes a value over --steps, which is 0; give steps, or one value")
        checked_parameters({name: each.last for name, each in self.parameter.items()})
        if self.restrain is not None and RESTRAINT_K in self.parameter:
            check_restraint_k(min(self.parameter[RESTRAINT_K]))

    @property
    def tracks(self) -> list[Track]:
        """What each trajectory holds. The first is that of ``--output``."""
        interval = self.output_interval
        first = Track(interval, interval * self.velocities, selection=self.output_selection)
        second = [Track(**self.second_trajectory)] if self.second_trajectory else []
        return [replace(first, **self.first_trajectory), *second]

    @property
    def ramps(self) -> Ramps:
        ramps = {"temperature": self.temperature} if self.temperature.changes else {}
        ramps |= {name: ramp for name, ramp in self.parameter.items() if ramp.changes}
        return Ramps(ramps, self.ramp_steps, self.start_step)

    def refuse_unused(self, loaded: Loaded) -> None:
        """Stop a new run whose files say something that it would pass over."""
        loaded.refuse_unused(is_restrained=self.restrain is not None)

    def system(self, loaded: Loaded) -> System:
        """Return the system of the files, with the masses and the restraints that the options give it."""
        if self.mass_factor is not None:
            loaded = replace(loaded, system=with_lightest_scaled(loaded.system, self.mass_factor))
        if self.restrain is None:
            return loaded.system
        return loaded.restrained(loaded.select(self.restrain, "--restrain"), self.restraint_k)

    def parameters(self, step: int) -> dict[str, float]:
        """Return the named parameters that the run sets for all replicas, as they are at this step."""
        ramped = self.ramps.values(step)
        return {name: ramped[name] if ramp.changes else ramp.first for name, ramp in self.parameter.items()}

    def conditions(self, step: int) -> dict[str, Any]:
        """Return the keywords of a simulation that starts at this step."""
        temperature = self.ramps.values(step).get("temperature", self.temperature.first)
        passed_on = {name: getattr(self, name) for name in PASSED_ON}
        # A program may have turned off the thermostat or the barostat whose kind it had chosen.
        idle = ["thermostat"] * self.nve + ["barostat", "surface_tension"] * (self.pressure is None)
        passed_on |= {name: DEFAULTS[name] for name in idle}
        return {"temperature": None if self.nve else temperature} | passed_on

    def __str__(self) -> str:
        method = "friction" if self.thermostat == "langevin" else f"{self.thermostat} at"
        parts = [
            f"steps of {1000 * self.dt:g} fs",
            "constant energy" if self.nve else f"{self.temperature} K, {method} {self.friction:g}/ps",
            "" if self.pressure is None else f"{self.pressure:g} bar",
            "" if self.barostat == "isotropic" else self.barostat,
            f"surface tension {self.surface_tension:g} bar nm" if self.surface_tension else "",
            "" if self.hydrogen_mass is None else f"hydrogens of {self.hydrogen_mass:g} g/mol",
            "" if self.mass_factor is None else f"lightest masses times {self.mass_factor:g}",
            "" if self.drift_tolerance is None else f"drift tolerance {self.drift_tolerance:g}",
            *(f"{name} {ramp}" for name, ramp in self.parameter.items()),
            "" if self.replicas is None else counted(self.replicas, "replica"),
            f"seed {self.seed}",
            "" if self.velocity_seed is None else f"gen-seed {self.velocity_seed}",
        ]
        return ", ".join(filter(None, parts))
