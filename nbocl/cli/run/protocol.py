"""The options that determine a run: from the command line when it starts, or its checkpoint on resuming."""

import dataclasses
import hashlib
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...dynamics.simulation import Simulation
from ...io.loading import DEFAULT_CONSTRAINTS
from ...model import InputError, Settings, System
from ...model.digest import force_field_digest
from ..options import SystemOptions


@dataclass(frozen=True)
class Protocol:
    """The options of ``nbocl run`` that have these names."""

    seed: int
    output_interval: int
    log_interval: int
    dt: float = 0.002
    temperature: float = 300.0
    nve: bool = False
    pressure: float | None = None
    friction: float = 1.0
    hydrogen_mass: float | None = None
    drift_tolerance: float | None = None
    minimize: bool = False
    constraints: str | None = None

    @classmethod
    def fresh(cls, given: dict[str, Any], steps: int) -> "Protocol":
        """Return the protocol of a new run, from the options that were given."""
        for name in ("pressure", "friction", "drift_tolerance"):
            if given.get("nve") and name in given:
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} needs the thermostat that --nve turns off; leave one of them out")
        defaults: dict[str, Any] = {
            "seed": secrets.randbits(31),
            "output_interval": max(1, min(5000, steps // 10)),
            "log_interval": max(1, min(500, steps // 50)),
        }
        return cls(**defaults | given)

    def simulation(self, system: System, device: str | None) -> Simulation:
        """Return a simulation of the system under these conditions."""
        return Simulation(
            system,
            dt=self.dt,
            temperature=None if self.nve else self.temperature,
            pressure=self.pressure,
            friction=self.friction,
            hydrogen_mass=self.hydrogen_mass,
            drift_tolerance=self.drift_tolerance,
            seed=self.seed,
            device=device,
        )

    def __str__(self) -> str:
        parts = [
            f"steps of {1000 * self.dt:g} fs",
            "constant energy" if self.nve else f"{self.temperature:g} K, friction {self.friction:g}/ps",
            "" if self.pressure is None else f"{self.pressure:g} bar",
            "" if self.hydrogen_mass is None else f"hydrogens of {self.hydrogen_mass:g} g/mol",
            "" if self.drift_tolerance is None else f"drift tolerance {self.drift_tolerance:g}",
            f"seed {self.seed}",
        ]
        return ", ".join(filter(None, parts))


def origin_of(protocol: Protocol, system: System) -> dict[str, Any]:
    """Return what a checkpoint must hold for :func:`resumed`."""
    box = None if system.box is None else system.box.tolist()
    return {"protocol": dataclasses.asdict(protocol), "box": box}


def resumed_constraints(checkpoint: Path, header: dict[str, Any], given: str | None) -> str | None:
    """Return the choice of constraints with which to load a stored run's system."""
    stored = header["run"]["protocol"].get("constraints")
    if given not in (None, stored or DEFAULT_CONSTRAINTS):
        raise _contradiction(checkpoint, "constraints", given, stored)
    return stored


def resumed(
    checkpoint: Path, header: dict[str, Any], given: dict[str, Any], options: SystemOptions, system: System
) -> tuple[Protocol, System]:
    """Return a checkpoint's protocol, and the system with its settings. Refuse options that contradict it."""
    run, names = header["run"], [field.name for field in dataclasses.fields(Settings)]
    digest = _version_1_digest if header["version"] == 1 else force_field_digest
    if digest(system) != (run["parameters"] if header["version"] == 1 else header["force_field"]):
        raise InputError(
            f"{checkpoint} is of another system or force field; give the files that the run was started with"
        )
    settings = Settings(**{name: header["options"][name] for name in names})
    stored = {**run["protocol"], **dataclasses.asdict(settings), "box": run["box"]}
    given = given | {
        name: getattr(system.settings, name) for name in names if getattr(options, name) is not None
    }
    if options.box is not None and system.box is not None:
        given["box"] = system.box.tolist()
    elif options.box is not None:
        given["box"] = None
    for name, value in given.items():
        if value != stored[name]:
            raise _contradiction(checkpoint, name, value, stored[name])
    box = None if run["box"] is None else np.array(run["box"])
    return Protocol(**run["protocol"]), dataclasses.replace(system, settings=settings, box=box)


def _contradiction(checkpoint: Path, name: str, given: object, stored: object) -> InputError:
    flag = "--" + name.replace("_", "-")
    had = f"{flag} {stored}" if stored not in (None, False) else f"no {flag}"
    return InputError(
        f"{flag} is {given}, but the run in {checkpoint} has {had}; leave {flag} out to go on with "
        "that run, or start a new one under another name"
    )


def _version_1_digest(system: System) -> str:
    """Return the digest of part of the force field, as checkpoints of version 1 hold it."""
    particles, bonded = system.particles, system._bonded
    terms = (
        *(bonded.bonds, bonded.urey_bradley, bonded.angles, bonded.periodic_torsions, bonded.rb_torsions),
        *(bonded.impropers, bonded.cmap, bonded.cmap_maps, system._constraints),
    )
    lennard_jones = particles.sigma, particles.epsilon, particles.types, particles.c6, particles.c12
    added = [term._entries for term in system._terms]  # no such run had any
    tables = ((system.masses, particles.charges), lennard_jones, *terms, added)
    data = b"".join(array.astype("<f4").tobytes() for table in tables for array in table)
    return hashlib.sha256(data).hexdigest()
