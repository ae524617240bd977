"""How a run goes on from its own checkpoint, and what keeps it from doing so."""

import csv
import os
from collections.abc import Sequence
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
from ...io.gromacs.mdp import Mdp
from ...io.input_files import sort_files
from ...io.loading import DEFAULT_CONSTRAINTS, Loaded
from ...io.outputs import FilePosition
from ...io.recognition import corrections, describe_corrections
from ...io.trajectories.writer import PATCHED_BYTES, written_format
from ...model import Indices, InputError, Settings, System, nearest_image
from ...model.arrays import frozen
from ...model.digest import digest_of
from ...model.parts import differences, parts_of, term_part
from ...model.term import Reference
from ..claims import Claims
from ..options import SystemOptions
from . import earlier_runs
from .plan import (
    WRITTEN_ATOMS,
    Outputs,
    Plan,
    Written,
    coordinate_digests,
    energy_groups,
    mdp_record,
    reference_names,
)
from .protocol import Protocol, flag_of
from .ramps import set_values
from .tracks import Track

SELECTED_PARTS = term_part("restraint"), term_part("umbrella"), "decoupled atoms"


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

    @property
    def mdp(self) -> Mdp | None:
        """The mdp with which the run was started, if any."""
        return None if self.run.get("mdp") is None else Mdp.of(self.path, self.run["mdp"])

    def drew(self, plot: Path) -> bool:
        """Say whether the run has drawn this file. Up to version 3, only the file's own name was stored."""
        name = plot.name if self.header["version"] < 4 else os.path.relpath(plot, self.path.parent)
        return name == self.run.get("plot")

    def position_in(self, path: Path, stored: list[Any]) -> FilePosition:
        """Return how far a table or a trajectory had been written, if it still holds the same."""
        patched = 0 if path.suffix == ".csv" else PATCHED_BYTES[written_format(path)]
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


def claim_run(
    claims: Claims, path: Path, outputs: Sequence[Path], resume: bool, command: str = "run"
) -> StoredRun | None:
    """Claim a run's files. Return the run to continue from its checkpoint, or ``None`` for a fresh start.

    Args:
        path: The checkpoint, which is among the ``outputs``.
    """
    if path.resolve() in map(Path.resolve, claims.inputs):
        raise InputError(
            f"{path} is one of the inputs, and this run's own checkpoint; give -o another name for a new "
            "stage, or give the files that the run was started with, and --resume, to go on with it"
        )
    claims.claim(outputs, is_own=True)  # whether they are is decided here, with remedies that suit a run
    if not (resume and path.exists()):
        if path.is_file() and not claims.force:
            raise InputError(
                f"{path} exists; give --resume to go on from it, --force to overwrite it, or another name"
            )
        for other in [
            each for each in outputs if each.is_file() and each.stat().st_size and not claims.force
        ]:
            lacking = f", but there is no checkpoint {path} to go on from" * resume
            raise InputError(f"{other} exists{lacking}; give another name, or --force to overwrite it")
        if resume:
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

    notes = _check_coordinates(loaded, stored)
    loaded.refuse_unused_reference(is_restrained=protocol.restrain is not None)
    if stored.header["version"] < 4:
        protocol = earlier_runs.corrected_protocol(protocol, stored.mdp)
        notes += earlier_runs.notes_on(protocol, stored.mdp, loaded.system)
    system, differs = earlier_runs.with_own_atoms(
        lambda reading: _with_stored_references(protocol.system(reading), reading, stored),
        lambda system: _has_selected_parts(system, protocol, stored),
        loaded,
    )
    if differs:
        notes.append("this run's selections keep the atoms that they took at its start; a new run's may not")
    system = replace(system, settings=settings, box=None if run["box"] is None else np.array(run["box"]))
    corrected = corrections(
        stored.path, stored.header, stored.arrays["positions"].shape[1], system, whole=True
    )
    if corrected is not None:
        notes.append(describe_corrections(stored.path, corrected))
    if protocol.ramps.changing and steps != protocol.ramp_steps:
        notes.append(f"FROM:TO still reaches TO at step {protocol.ramp_steps}, and stays there")
    written = zip(protocol.tracks, WRITTEN_ATOMS, strict=False)
    return Plan(
        protocol,
        system,
        steps,
        written_atoms=[_written_atoms(track, run.get(name), loaded) for track, name in written],
        energy_groups=energy_groups(protocol, loaded),
        mdp=mdp or run.get("mdp"),
        coordinates=run.get("coordinates"),
        notes=notes,
        first_step=stored.step,
        corrections=corrected,
    )


def _has_selected_parts(system: System, protocol: Protocol, stored: StoredRun) -> bool:
    """Say whether what the run's selections add to the force field is as the checkpoint has it."""
    if "parts" not in stored.header or (protocol.restrain is None and protocol.COMMAND == "run"):
        return True
    return not any(
        part.startswith(SELECTED_PARTS) for part in differences(stored.header["parts"], parts_of(system))
    )


def _check_coordinates(loaded: Loaded, stored: StoredRun) -> list[str]:
    """Refuse coordinates from which the run did not start. Return a note if they may not be the same."""
    (path, _), known = loaded.files.with_coordinates[0], stored.run.get("coordinates")
    if path == stored.path:
        return []
    if known is None:
        return [f"the run goes on from {stored.path}, which is too old to confirm that it began from {path}"]
    state, run = coordinate_digests(loaded)[0]
    if state in [digest for digest, _ in known]:
        return []
    if run is not None and run in [digest for _, digest in known]:
        return [f"the run in {path} has moved on since this one began from it; this one goes on as it was"]
    remedy = "give the file that it began from" + ", or none" * (path != loaded.files.topology.path)
    raise InputError(
        f"the run in {stored.path} did not begin from the positions and the box in {path}; to go on with it, "
        f"{remedy}. For a new run from {path}, give -o another name"
    )


def _written_atoms(track: Track, digest: str | None, loaded: Loaded) -> Indices | None:
    """Return the atoms that a trajectory holds, of which the checkpoint has this digest."""

    def fits(atoms: Indices | None) -> bool:
        return atoms is None or digest_of(atoms) == digest

    if not fits(atoms := earlier_runs.with_own_atoms(track.atoms, fits, loaded)[0]):
        option = "compressed-x-grps" if track.groups else f"--output-selection {track.selection!r}"
        raise InputError(
            f"{option} now selects other atoms than the trajectory holds; give the files that the run was "
            "started with"
        )
    return atoms


def restore(simulation: Simulation | Replicas, plan: Plan, outputs: Outputs, stored: StoredRun) -> None:
    """Put the simulation into the checkpoint's state."""
    simulation._restore(stored.path, is_reread=plan.corrections is not None)
    if plan.corrections:  # the files may now give a parameter another value, as an OpenMM State does
        firsts = simulation._run.setup.force_field.named_parameters
        set_values(
            simulation, None, {name: firsts[name] for name in firsts.keys() - plan.protocol.parameter.keys()}
        )
    if stored.header["version"] == 1 and isinstance(simulation, Simulation) and not plan.corrections:
        _check_beyond_version_1(simulation, plan.system, outputs.logs[0], stored)


def _read_as_stored(
    files: list[Path], options: SystemOptions, protocol: Protocol, stored: StoredRun
) -> Loaded:
    """Read the files with the run's constraints and macros, and its state if they have no coordinates."""
    if not sort_files(files, options.forcefield, options.reference).with_coordinates:
        files = [*files, stored.path]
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


def _with_stored_references(system: System, loaded: Loaded, stored: StoredRun) -> System:
    """Give the restraints the points that they had, whichever coordinates are now among the files."""
    terms, number = list(system._terms), 0
    for place, term in enumerate(terms):
        if term._reference is None:
            continue
        points, box, pivots = map(stored.arrays.get, reference_names(number))
        number += 1
        if points is None or points.shape != term._reference.positions.shape:
            continue  # these are other restraints, which the digests will show
        given = loaded.files.reference
        if given and np.abs(nearest_image(points - term._reference.positions, box)).max() > 1e-6:
            raise _contradiction(stored, "reference", given.path, "with other points")
        if pivots is None:
            pivots = earlier_runs.pivots(term, points, box, stored.mdp, loaded)
        terms[place] = replace(term, _reference=Reference(frozen(points), box, pivots))
    return replace(system, _terms=tuple(terms))


def with_written(plan: Plan, outputs: Outputs, stored: StoredRun) -> Plan:
    """Add how far the trajectories and the logs had been written, and which replicas have blown up."""
    run, written = stored.run, []
    # Up to version 3, a run without replicas named its two positions.
    for number, positions in enumerate(run.get("written") or [(run["trajectory"], run["log"])]):
        first, *second = outputs.trajectories_of(number)
        files = zip((first, outputs.logs[number], *second), positions, strict=False)
        written.append(Written(*(stored.position_in(path, position) for path, position in files)))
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
