"""What a run is to do, and how a new one follows from its files and options."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer
from numpy.typing import NDArray

from ...dynamics.conditions import with_systems_own
from ...dynamics.replicas import Replicas
from ...dynamics.simulation import Simulation
from ...io.checkpoint_state import StoredState
from ...io.gromacs.mdp import run_options
from ...io.loaded import Loaded
from ...io.outputs import FILE_START, FilePosition
from ...io.recognition import Doubt
from ...io.trajectories.writer import WITH_VELOCITIES, written_format
from ...model import Indices, InputError, System
from ...model.digest import digest_of
from ...parallel.ranks import Ranks
from ..job import describe_devices
from ..messages import counted
from ..options import describe_settings
from ..times import steps_in
from .energy_groups import EnergyGroups
from .options import DynamicsOptions
from .protocol import Protocol

Dynamics = Simulation | Replicas

WRITTEN_ATOMS = ("written_atoms", "second_written_atoms")
"""The entries of a checkpoint's ``run`` that have digests of the atoms in the two trajectories."""
THERMAL_DRIFT = 20
"""By heat alone, the centre of mass never has the kinetic energy of this many atoms."""


class Outputs(NamedTuple):
    """The names of a run's files. Each replica has a log, a trajectory and perhaps a second one."""

    trajectories: list[Path]
    structure: Path
    logs: list[Path]
    checkpoint: Path
    second_trajectories: list[Path]

    @classmethod
    def beside(cls, trajectory: Path, replicas: int | None, has_second: bool = False) -> "Outputs":
        """Return the names that follow from ``--output``."""
        other = trajectory.with_suffix(".xtc" if written_format(trajectory) == "trr" else ".trr")
        structure, log, checkpoint = map(trajectory.with_suffix, (".pdb", ".csv", ".chk"))
        seconds = numbered(other, replicas) if has_second else []
        return cls(numbered(trajectory, replicas), structure, numbered(log, replicas), checkpoint, seconds)

    @property
    def paths(self) -> list[Path]:
        return [*self.trajectories, self.structure, *self.logs, self.checkpoint, *self.second_trajectories]

    def trajectories_of(self, replica: int) -> list[Path]:
        return [paths[replica] for paths in (self.trajectories, self.second_trajectories) if paths]


class Written(NamedTuple):
    """How far a replica's trajectory, log and second trajectory had been written."""

    frames: FilePosition = FILE_START
    rows: FilePosition = FILE_START
    second_frames: FilePosition = FILE_START


def numbered(path: Path, replicas: int | None) -> list[Path]:
    """Return the name of each replica's file. The numbers have one width, so that the names sort."""
    if replicas is None:
        return [path]
    width = len(str(replicas - 1))
    return [path.with_stem(f"{path.stem}_{number:0{width}}") for number in range(replicas)]


def listed(paths: list[Path]) -> str:
    return str(paths[0]) if len(paths) == 1 else f"{paths[0]} ... {paths[-1]}"


@dataclass(frozen=True, eq=False)
class Plan:
    """A run from step ``first_step`` to step ``steps``.

    Attributes:
        written_atoms: Those that each trajectory holds; None for all.
        mdp: The options of the mdp with which the run was started, if any.
        coordinates: The :func:`coordinate_digests` of the files with which it was started, if they are known.
        notes: For the user, before the run starts.
        draws_velocities: Whether a new run leaves the files' velocities unused.
        starts: The state of each replica of a new run, if they differ.
        written: For each replica; None for a new run.
        failures: What was said of each replica that has blown up.
        doubt: Why its force field is not confirmed to be its checkpoint's, if it is not.
        ranks: Those that share the run.
    """

    protocol: Protocol
    system: System
    steps: int
    checkpoint_interval: int
    written_atoms: list[Indices | None]
    energy_groups: EnergyGroups | None
    mdp: dict[str, str] | None
    coordinates: list[tuple[str, str | None]] | None
    notes: list[str] = field(default_factory=list)
    draws_velocities: bool = False
    starts: list[System] = field(default_factory=list)
    first_step: int = 0
    written: list[Written] | None = None
    failures: dict[int, str] = field(default_factory=dict)
    doubt: Doubt | None = None
    ranks: Ranks = field(default_factory=Ranks)

    def shared_by(self, ranks: Ranks) -> "Plan":
        """Return the plan for these ranks, with the first one's seeds, since each may have drawn its own."""
        seed, velocity_seed = ranks.allgather((self.protocol.seed, self.protocol.velocity_seed))[0]
        protocol = replace(self.protocol, seed=seed, velocity_seed=velocity_seed)
        return replace(self, protocol=protocol, ranks=ranks)

    def simulation(self, device: str | None, windows: Sequence[dict[str, float]] = ()) -> Dynamics:
        """Return the run's simulation or replicas, and print what is to be run, for the user to check.

        Args:
            windows: For a free energy, each replica's own parameters.
        """
        protocol, system, ranks = self.protocol, self.system, self.ranks
        conditions, ramped = protocol.conditions(self.first_step), protocol.ramps.values(self.first_step)
        common = {name: ramped.get(name, ramp.first) for name, ramp in protocol.parameter.items()}
        simulation: Dynamics
        if states := [common | window for window in windows] or [common] * (protocol.replicas or 0):
            simulation = Replicas(system, states, device=device, comm=ranks.comm, **conditions)
        else:
            simulation = Simulation(system, device=device, **conditions)
        print(describe_devices(ranks.allgather(simulation.device)))
        print(f"System:   {len(system.particles)} atoms, {simulation.degrees_of_freedom} degrees of freedom")
        print(f"Settings: {describe_settings(system.settings)}")
        print(f"Dynamics: {self.steps} {protocol}")
        if held := _restrained_atoms(system):
            print(f"Restrained: {counted(len(held), 'atom')}")
        for note in self.notes:
            print(f"Note:     {note}")
        sys.stdout.flush()
        return simulation

    def entries(self) -> dict[str, Any]:
        """Return what a checkpoint's ``run`` must hold for the run to be resumed."""
        box = None if self.system.box is None else self.system.box.tolist()
        entries = {"protocol": asdict(self.protocol), "box": box, "steps": self.steps, "mdp": self.mdp}
        entries |= {"command": self.protocol.COMMAND, "coordinates": self.coordinates}
        written = zip(WRITTEN_ATOMS, self.written_atoms, strict=False)
        return entries | {name: digest_of(atoms) for name, atoms in written if atoms is not None}

    def arrays(self) -> dict[str, NDArray]:
        """Return the restraints' references for the checkpoint, since the files that gave them may change."""
        references = [term._reference for term in self.system._terms if term._reference is not None]
        arrays: dict[str, NDArray | None] = {}
        for number, each in enumerate(references):
            arrays |= zip(reference_names(number), (each.positions, each.box, each.pivots), strict=True)
        return {name: array for name, array in arrays.items() if array is not None}


def _restrained_atoms(system: System) -> set[int]:
    return {atom for term in system._terms if term._reference is not None for atom in term._atoms_in_use()}


def reference_names(number: int) -> tuple[str, ...]:
    """Return the names in a checkpoint of the points, the box and the pivots of one term's reference."""
    return tuple(f"run_reference{part}_{number}" for part in ("", "_box", "_pivots"))


def coordinate_digests(loaded: Loaded) -> list[tuple[str, str | None]]:
    """Return digests for each file with coordinates: of its positions and box, and of a checkpoint's run."""
    frames = ([(state.positions, state.box) for state in states] for states in loaded.states)
    runs = (getattr(states[0], "run", None) for states in loaded.states)
    return list(zip(map(digest_of, frames), runs, strict=True))


def mdp_record(loaded: Loaded) -> dict[str, str] | None:
    """Return the options of the mdp, if there is one, so that an edit of it can be noticed."""
    mdp = loaded.mdp
    return None if mdp is None else {name: " ".join(mdp.text(name).split()) for name in mdp.entries}


def energy_groups(protocol: Protocol, loaded: Loaded) -> EnergyGroups | None:
    return EnergyGroups(protocol.energy_groups, loaded) if protocol.energy_groups else None


def fresh_plan(options: DynamicsOptions, output: Path | None) -> Plan:
    """Return the plan of a new run. An mdp or an OpenMM System gives what the flags do not."""
    files, flags, kind = options.files, options.flags, options.PROTOCOL
    output_format = None if output is None else written_format(output)
    if flags.get("velocities") and output_format not in WITH_VELOCITIES:
        raise InputError("--velocities needs a trajectory that holds them; give -o a .trr or .nc file")
    loaded = options.read(files, flags.get("replicas", 1))
    given, notes = run_options(loaded.mdp, dict(flags), output_format)
    if not given.get("nve"):
        given |= with_systems_own(loaded.system, given)
    if "time" in given:
        given["steps"] = steps_in(given["time"], given.get("dt", kind.dt))
    if given.setdefault("steps", kind.DEFAULT_STEPS) is None:
        raise typer.BadParameter(
            "give it, --time, or an mdp with nsteps among the files", param_hint="--steps"
        )
    chosen = {each.name: given[each.name] for each in fields(kind) if each.name in given}
    chosen |= {"constraints": loaded.constraints, "define": list(loaded.define)}
    protocol = kind.fresh(chosen, given["steps"])
    protocol.refuse_unused(loaded)
    system = protocol.system(loaded)
    system = replace(system, box=options.box_for(system, system.box, " with ".join(map(str, files))))
    if protocol.pressure_tensor and system.box is None:
        raise InputError("--pressure-tensor needs a periodic box; give one, or leave it out")
    if loaded.starts and options.reference is None and _restrained_atoms(system):
        raise InputError(
            "the replicas start from different positions, so their restraints need a reference; give "
            "--reference with the file that the first stage started from"
        )
    notes = [*loaded.notes, *notes, *loaded.notes_for_run(protocol.parameter)]
    draws = protocol.minimize or system.velocities is None or given.get("fresh_velocities", False)
    draws |= (protocol.replicas or 1) > max(1, len(loaded.starts))  # or they would all start alike
    for (path, _), (state, *_) in zip(loaded.files.with_coordinates, loaded.states, strict=True):
        if isinstance(state, StoredState):
            notes += _notes_on_stage(path, state.header, state.step, protocol)
            # After a run that only minimised, the velocities were drawn for that run's temperature.
            draws |= state.step == 0 and state.header["run"].get("protocol", {}).get("minimize", False)
    if "stops_drift" in given and not draws:
        system = _under_comm_mode(system, protocol, given["stops_drift"])
    return Plan(
        protocol,
        system,
        given["steps"],
        options.checkpoint_interval,
        written_atoms=[track.atoms(loaded) for track in protocol.tracks],
        energy_groups=energy_groups(protocol, loaded),
        mdp=mdp_record(loaded),
        coordinates=coordinate_digests(loaded),
        notes=notes,
        draws_velocities=draws,
        starts=loaded.starts,
    )


def _under_comm_mode(system: System, protocol: Protocol, stops_drift: bool) -> System:
    """Follow an mdp's ``comm-mode`` if the whole system moves far faster than heat explains."""
    velocities, masses = system._velocities_for(system.masses), system.masses
    assert velocities is not None
    drift = np.average(velocities, axis=0, weights=masses)
    kinetic = masses @ (velocities**2).sum(axis=1) / 2
    if masses.sum() * drift @ drift / 2 <= min(THERMAL_DRIFT / len(masses), 0.5) * kinetic:
        return system
    if not stops_drift and protocol.thermostat == "v-rescale" and not protocol.nve:
        raise InputError(
            f"the whole system moves at {np.linalg.norm(drift):.3g} nm/ps, which comm-mode = None keeps, but "
            "nbocl's v-rescale thermostat stops it; give --nve, or comm-mode = Linear"
        )
    return replace(system, velocities=velocities - drift) if stops_drift else system


def _notes_on_stage(path: Path, header: dict[str, Any], step: int, protocol: Protocol) -> list[str]:
    """Say what a user may not expect of a run that starts from another's checkpoint, of this step."""
    notes = []
    if step < header["run"].get("steps", 0):
        notes.append(f"{path} is of a run that has reached only step {step} of {header['run']['steps']}")
    for number, _ in header["run"].get("failures", []):
        notes.append(f"replica {number} of {path} blew up, so this one starts from the state of another")
    if step and header["seed"] == protocol.seed and not protocol.nve:
        notes.append(
            f"the run in {path} had the seed {protocol.seed} too, so this one repeats its random forces; "
            "give another --seed, or none"
        )
    return notes
