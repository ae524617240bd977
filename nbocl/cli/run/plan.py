"""What a run is to do, and how a new one follows from its files and options."""

import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import typer
from numpy.typing import NDArray

from ...io.checkpoint import read_checkpoint
from ...io.files import Kind, plain_copy
from ...io.gromacs.mdp import run_options
from ...io.loading import Loaded
from ...io.outputs import FilePosition
from ...io.trajectories.writer import WITH_VELOCITIES, written_format
from ...model import Indices, InputError, System
from ...model.digest import digest_of
from ...parallel.ranks import Alone
from ..job import describe_devices
from ..options import SystemOptions, describe_settings
from .protocol import Protocol


class Outputs(NamedTuple):
    """The names of a run's files. Each replica has a trajectory and a log."""

    trajectories: list[Path]
    structure: Path
    logs: list[Path]
    checkpoint: Path

    @classmethod
    def beside(cls, trajectory: Path, replicas: int | None) -> "Outputs":
        """Return the names that follow from ``--output``."""
        written_format(trajectory)
        structure, log, checkpoint = map(trajectory.with_suffix, (".pdb", ".csv", ".chk"))
        return cls(numbered(trajectory, replicas), structure, numbered(log, replicas), checkpoint)

    @property
    def paths(self) -> list[Path]:
        return [*self.trajectories, self.structure, *self.logs, self.checkpoint]


class Written(NamedTuple):
    """How far a replica's trajectory and log had been written."""

    frames: FilePosition
    rows: FilePosition


def numbered(path: Path, replicas: int | None) -> list[Path]:
    """Return the name of each replica's file. The numbers have one width, so that the names sort."""
    if replicas is None:
        return [path]
    width = len(str(replicas - 1))
    return [path.with_stem(f"{path.stem}_{number:0{width}}") for number in range(replicas)]


def listed(paths: list[Path]) -> str:
    return str(paths[0]) if len(paths) == 1 else f"{paths[0]} ... {paths[-1]}"


def at_risk(outputs: Iterable[Path]) -> list[Path]:
    """Return them without an empty log, which a run leaves that is killed just as it takes its lock."""
    return [
        path for path in outputs if not (path.suffix == ".csv" and path.is_file() and not path.stat().st_size)
    ]


@dataclass(frozen=True, eq=False)
class Plan:
    """A run from step ``first_step`` to step ``steps``.

    Attributes:
        written_atoms: Those that the trajectory holds; None for all.
        mdp: The options of the mdp with which the run was started, if any.
        notes: For the user, before the run starts.
        draws_velocities: Whether a new run leaves the files' velocities unused.
        starts: The state of each replica of a new run, if they differ.
        written: For each replica; None for a new run.
        failures: What was said of each replica that has blown up.
        corrections: The parts of the system that are read differently than when its checkpoint was written.
    """

    protocol: Protocol
    system: System
    steps: int
    written_atoms: Indices | None
    mdp: dict[str, str] | None
    notes: list[str] = field(default_factory=list)
    draws_velocities: bool = False
    starts: list[System] = field(default_factory=list)
    first_step: int = 0
    written: list[Written] | None = None
    failures: dict[int, str] = field(default_factory=dict)
    corrections: list[str] | None = None

    def shared_by(self, ranks: Alone) -> "Plan":
        """Return the plan with the first rank's seed, since each may have drawn its own."""
        return replace(self, protocol=replace(self.protocol, seed=ranks.allgather(self.protocol.seed)[0]))

    def announce(self, devices: list[str], degrees_of_freedom: int) -> None:
        """Print what is to be run, for the user to check. Each rank has a device."""
        system = self.system
        print(describe_devices(devices))
        print(f"System:   {len(system.particles)} atoms, {degrees_of_freedom} degrees of freedom")
        print(f"Settings: {describe_settings(system.settings)}")
        print(f"Dynamics: {self.steps} {self.protocol}")
        if held := _restrained_atoms(system):
            print(f"Restrained: {len(held)} atom{'s' * (len(held) != 1)}")
        for note in self.notes:
            print(f"Note:     {note}")
        sys.stdout.flush()

    def entries(self) -> dict[str, Any]:
        """Return what a checkpoint's ``run`` must hold for the run to be resumed."""
        box = None if self.system.box is None else self.system.box.tolist()
        entries = {"protocol": asdict(self.protocol), "box": box, "steps": self.steps, "mdp": self.mdp}
        entries["command"] = self.protocol.COMMAND
        return entries | (
            {} if self.written_atoms is None else {"written_atoms": digest_of(self.written_atoms)}
        )

    def arrays(self) -> dict[str, NDArray]:
        """Return the restraints' references for the checkpoint, since the files that gave them may change."""
        references = [term._reference for term in self.system._terms if term._reference is not None]
        return {
            name: array
            for number, reference in enumerate(references)
            for name, array in zip(reference_names(number), reference, strict=True)
            if array is not None
        }


def _restrained_atoms(system: System) -> set[int]:
    return {atom for term in system._terms if term._reference is not None for atom in term._atoms_in_use()}


def reference_names(number: int) -> tuple[str, str]:
    """Return the names in a checkpoint of the points and of the box of one term's reference."""
    return f"run_reference_{number}", f"run_reference_box_{number}"


def mdp_record(loaded: Loaded) -> dict[str, str] | None:
    """Return the options of the mdp, if there is one, so that an edit of it can be noticed."""
    mdp = loaded.mdp
    return None if mdp is None else {name: " ".join(mdp.text(name).split()) for name in mdp.entries}


def written_atoms(protocol: Protocol, loaded: Loaded) -> Indices | None:
    selection = protocol.output_selection
    return None if selection is None else loaded.select(selection, "--output-selection")


def fresh_plan(
    files: list[Path],
    options: SystemOptions,
    flags: dict[str, Any],
    output: Path | None,
    kind: type[Protocol] = Protocol,
) -> Plan:
    """Return the plan of a new run. An mdp among the files gives what the flags do not."""
    has_room = output is not None and written_format(output) in WITH_VELOCITIES
    if flags.get("velocities") and not has_room:
        raise InputError("--velocities needs a trajectory that holds them; give -o a .trr or .nc file")
    loaded = options.read(files, flags.get("replicas", 1))
    given, notes = run_options(loaded.mdp, dict(flags))
    if given.setdefault("steps", kind.DEFAULT_STEPS) is None:
        raise typer.BadParameter("give it, or an mdp with nsteps among the files", param_hint="--steps")
    if given.get("velocities") and not has_room:
        notes.append(
            "the mdp asks for velocities, which only a .trr or .nc trajectory holds; none are written"
        )
        given["velocities"] = False
    chosen = {each.name: given[each.name] for each in fields(kind) if each.name in given}
    chosen |= {"constraints": loaded.constraints, "define": list(loaded.define)}
    protocol = kind.fresh(chosen, given["steps"])
    system = protocol.system(loaded)
    system = replace(system, box=options.box_for(system, system.box, " with ".join(map(str, files))))
    if protocol.pressure_tensor and system.box is None:
        raise InputError("--pressure-tensor needs a periodic box; give one, or leave it out")
    if loaded.starts and options.reference is None and _restrained_atoms(system):
        raise InputError(
            "the replicas start from different positions, so their restraints need a reference; give "
            "--reference with the file that the first stage started from"
        )
    notes = [*loaded.notes, *notes, *loaded.notes_for_run(constant_volume=protocol.pressure is None)]
    draws = protocol.minimize or system.velocities is None or given.get("fresh_velocities", False)
    draws |= (protocol.replicas or 1) > max(1, len(loaded.starts))  # or they would all start alike
    for path, content in loaded.files.with_coordinates:
        if content is Kind.CHECKPOINT:
            with plain_copy(path, text=False) as name:
                header, arrays = read_checkpoint(Path(name))
            step = int(arrays["step"])
            notes += _notes_on_stage(path, header, step, protocol)
            # After a run that only minimised, the velocities were drawn for that run's temperature.
            draws |= step == 0 and header["run"].get("protocol", {}).get("minimize", False)
    atoms = written_atoms(protocol, loaded)
    return Plan(protocol, system, given["steps"], atoms, mdp_record(loaded), notes, draws, loaded.starts)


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
