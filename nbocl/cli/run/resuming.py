"""How a run goes on from its own checkpoint, and what keeps it from doing so."""

import csv
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer
from numpy.typing import NDArray

from ...dynamics.replicas import Replicas
from ...dynamics.simulation import Simulation
from ...dynamics.state import State
from ...io.checkpoint import read_checkpoint
from ...io.loading import DEFAULT_CONSTRAINTS, Loaded
from ...io.outputs import FilePosition
from ...io.recognition import corrections, describe_corrections
from ...io.trajectories.writer import PATCHED_BYTES, written_format
from ...model import InputError, Settings, System, nearest_image
from ...model.arrays import frozen
from ...model.digest import digest_of
from ...model.term import Reference
from ..options import SystemOptions
from .plan import Outputs, Plan, Written, at_risk, mdp_record, reference_names, written_atoms
from .protocol import Protocol, flag_of


class StoredRun(NamedTuple):
    """The contents of a checkpoint that a command wrote."""

    path: Path
    header: dict[str, Any]
    arrays: dict[str, NDArray]

    @property
    def run(self) -> dict[str, Any]:
        return self.header["run"]

    @property
    def step(self) -> int:
        return int(self.arrays["step"])

    def position_in(self, path: Path, stored: list[Any], patched: int = 0) -> FilePosition:
        """Return how far a file had been written, if it still holds the same."""
        position = FilePosition(*stored).checked_in(path, patched)
        if position is None:
            raise InputError(
                f"{path} no longer holds what it did when {self.path} was written; put that file back, "
                f"or go on under another name with {self.path} among the files"
            )
        return position


def replicas_in(path: Path) -> int | None:
    """Return the ``--replicas`` of the run in a checkpoint, on which the names of its files depend."""
    return read_checkpoint(path)[0]["run"].get("protocol", {}).get("replicas")


def stored_run(
    path: Path, outputs: Iterable[Path], files: list[Path], resume: bool, force: bool, command: str = "run"
) -> StoredRun | None:
    """Return the run to continue from the checkpoint at this path, or ``None`` for a fresh start."""
    if path.resolve() in map(Path.resolve, files):
        raise InputError(
            f"{path} is one of the inputs, and this run's own checkpoint; give -o another name for a new "
            "stage, or give the files that the run was started with, and --resume, to go on with it"
        )
    if not resume:
        if path.is_file() and not force:
            raise InputError(
                f"{path} exists; give --resume to go on from it, --force to overwrite it, or another name"
            )
        return None
    if not path.exists():
        for other in at_risk(outputs):
            if other.is_file() and not force:
                raise InputError(
                    f"{other} exists, but there is no checkpoint {path} to go on from; give another name, "
                    "or --force to overwrite it"
                )
        print(f"There is no checkpoint {path}, so the run starts afresh")
        return None
    stored = StoredRun(path, *read_checkpoint(path))
    if not stored.run or stored.run.get("command", "run") != command:
        raise InputError(
            f"{path} was not written by nbocl {command}; to start a run from it, give it among the files, "
            "and give -o another name"
        )
    return stored


def resumed_plan(
    files: list[Path],
    options: SystemOptions,
    flags: dict[str, Any],
    stored: StoredRun,
    kind: type[Protocol] = Protocol,
) -> Plan:
    """Return the plan of a checkpoint's run. Refuse files and options that contradict it."""
    run, protocol = stored.run, kind(**stored.run["protocol"])
    loaded = _read_as_stored(files, options, protocol, stored)
    mdp = mdp_record(loaded)
    _refuse_edited_mdp(loaded, mdp, stored)
    steps = run.get("steps")
    if mdp is not None and loaded.mdp is not None and mdp.get("nsteps") != run["mdp"].get("nsteps"):
        only_minimised = protocol.minimize and not steps  # then nsteps is the minimiser's
        steps = 0 if only_minimised else loaded.mdp.whole("nsteps", -1)
    steps = flags.get("steps", steps)
    if steps is None:
        raise typer.BadParameter(f"{stored.path} does not say how many to take", param_hint="--steps")
    if steps < stored.step:
        raise InputError(
            f"--steps is {steps}, but {stored.path} is at step {stored.step} already; give the steps in all"
        )
    settings = Settings(**{each.name: stored.header["options"][each.name] for each in fields(Settings)})
    had = {**vars(protocol), **asdict(settings), "box": run["box"]}
    _refuse_contradictions(stored, flags | _system_flags(options, loaded.system), had)

    system = _with_stored_references(protocol.system(loaded), stored, options.reference)
    system = replace(system, settings=settings, box=None if run["box"] is None else np.array(run["box"]))
    corrected = corrections(
        stored.path, stored.header, stored.arrays["positions"].shape[1], system, whole=True
    )
    notes = [] if corrected is None else [describe_corrections(stored.path, corrected)]
    atoms = written_atoms(protocol, loaded)
    if atoms is not None and digest_of(atoms) != run["written_atoms"]:
        raise InputError(
            f"--output-selection {protocol.output_selection!r} now selects other atoms than the "
            "trajectory holds; give the files that the run was started with"
        )
    if protocol.ramps.changing and steps != protocol.ramp_steps:
        notes.append(f"FROM:TO still reaches TO at step {protocol.ramp_steps}, and stays there")
    return Plan(
        protocol,
        system,
        steps,
        atoms,
        mdp or run.get("mdp"),
        notes,
        first_step=stored.step,
        corrections=corrected,
    )


def restore(simulation: Simulation | Replicas, plan: Plan, outputs: Outputs, stored: StoredRun) -> None:
    """Put the simulation into the checkpoint's state."""
    simulation._restore(stored.path, is_reread=plan.corrections is not None)
    if stored.header["version"] == 1 and isinstance(simulation, Simulation) and not plan.corrections:
        _check_beyond_version_1(simulation, plan.system, outputs.logs[0], stored)


def _read_as_stored(
    files: list[Path], options: SystemOptions, protocol: Protocol, stored: StoredRun
) -> Loaded:
    """Read the files with the run's constraints and macros."""
    if options.constraints not in (None, protocol.constraints or DEFAULT_CONSTRAINTS):
        raise _contradiction(stored, "constraints", options.constraints, protocol.constraints)
    options.constraints = protocol.constraints
    is_given = bool(options.define)
    options.define = options.define or protocol.define or ["none"]
    loaded = options.read(files, protocol.replicas or 1)
    if is_given and sorted(loaded.define) != sorted(protocol.define):
        now, before = (" ".join(names) or "none" for names in (loaded.define, protocol.define))
        raise _contradiction(stored, "define", now, before)
    return loaded


def _refuse_edited_mdp(loaded: Loaded, now: dict[str, str] | None, stored: StoredRun) -> None:
    """The checkpoint's options hold, so a change of any but the mdp's nsteps would be without effect."""
    if now is None:
        return
    before = stored.run.get("mdp")
    if before is None:
        raise InputError(
            f"the run in {stored.path} was started without an mdp; leave out {loaded.files.mdp} to go on"
        )
    for name in sorted({*before, *now} - {"nsteps"}):
        if now.get(name) != before.get(name):
            raise InputError(
                f"{loaded.files.mdp} gives {name} as {now.get(name, 'its default')}, but the run in "
                f"{stored.path} was started with {before.get(name, 'its default')}; put that back to go on "
                "with the run, or start a new one under another name"
            )


def _system_flags(options: SystemOptions, system: System) -> dict[str, Any]:
    """Return the settings and the box that are on the command line."""
    names = [each.name for each in fields(Settings) if getattr(options, each.name) is not None]
    flags = {name: getattr(system.settings, name) for name in names}
    if options.box is not None:
        flags["box"] = None if system.box is None else system.box.tolist()
    return flags


def _refuse_contradictions(stored: StoredRun, flags: dict[str, Any], had: dict[str, Any]) -> None:
    for name, ramp in flags.get("parameter", {}).items():
        if ramp != (before := had["parameter"].get(name)):
            raise _contradiction(stored, "parameter", f"{name}={ramp}", before and f"{name}={before}")
    for name, value in flags.items():
        if name not in ("steps", "parameter") and value != had[name]:
            raise _contradiction(stored, name, value, had[name])


def _contradiction(stored: StoredRun, name: str, given: object, before: object) -> InputError:
    flag = flag_of(name)
    had = f"no {flag}" if before is None or before is False else f"{flag} {before}"
    return InputError(
        f"{flag} is {'given' if given is True else given}, but the run in {stored.path} has {had}; leave "
        f"{flag} out to go on with that run. For a new one from its state, give {stored.path} among the "
        "files and another name to -o"
    )


def _with_stored_references(system: System, stored: StoredRun, given: Path | None) -> System:
    """Give the restraints the points that they had, whichever coordinates are now among the files."""
    terms, number = list(system._terms), 0
    for place, term in enumerate(terms):
        if term._reference is None:
            continue
        points, box = map(stored.arrays.get, reference_names(number))
        number += 1
        if points is None or points.shape != term._reference.positions.shape:
            continue  # these are other restraints, which the digests will show
        if given is not None and not np.allclose(points, term._reference.positions, rtol=0, atol=1e-6):
            raise _contradiction(stored, "reference", given, "with other points")
        terms[place] = replace(term, _reference=Reference(frozen(points), box))
    return replace(system, _terms=tuple(terms))


def with_written(plan: Plan, outputs: Outputs, stored: StoredRun) -> Plan:
    """Add how far the trajectories and the logs had been written, and which replicas have blown up."""
    run, patched = stored.run, PATCHED_BYTES[written_format(outputs.trajectories[0])]
    positions = [(run["trajectory"], run["log"])] if plan.protocol.replicas is None else run["written"]
    written = [
        Written(stored.position_in(trajectory, frames, patched), stored.position_in(log, rows))
        for trajectory, log, (frames, rows) in zip(outputs.trajectories, outputs.logs, positions, strict=True)
    ]
    return replace(plan, written=written, failures=dict(run.get("failures", [])))


def _check_beyond_version_1(simulation: Simulation, system: System, log: Path, stored: StoredRun) -> None:
    """Version 1's digests leave out sites, 1-4 pairs, C4 and the mixing rule. Its state and log show them."""
    positions, box = State.from_arrays(stored.arrays).of_replica(0)
    moves = nearest_image(system.place_sites(positions, box) - positions, box)
    changed = ["virtual sites"] if np.abs(moves).max() > 1e-4 else []
    length, _, size = stored.run["log"][:3]
    if length:
        with log.open("rb") as file:
            names = file.readline()
            file.seek(length - size)
            (row,) = csv.DictReader([names.decode(), file.read(size).decode()])
        if int(row["step"]) == stored.step:
            terms, rounding = simulation.measure().terms, 1e-4 * len(positions)  # kJ/mol, on any device
            for name in ("lj", "lj_14", "coulomb_14"):
                if abs(terms[name] - float(row[name])) > 1e-3 * abs(terms[name]) + rounding:
                    changed.append(f"{name} ({float(row[name]):g} kJ/mol in {log}, {terms[name]:g} now)")
    if changed:
        raise InputError(
            f"{stored.path} is a checkpoint of another system or force field, which differs in "
            f"{', '.join(changed)}; give the files that it was made with"
        )
