"""How a run goes on from its own checkpoint."""

from dataclasses import asdict, fields, replace

import numpy as np
import typer

from ...dynamics.state import State
from ...io.input_files import sort_files
from ...io.loaded import Loaded
from ...io.loading import DEFAULT_CONSTRAINTS
from ...io.recognition import check_system
from ...model import Indices, InputError, Settings, System, frozen, nearest_image
from ...model.digest import digest_of
from ...model.parts import differences, parts_of, term_part
from ...model.term import Reference
from ..times import steps_in
from . import earlier_runs
from .contradictions import check_coordinates, contradiction, refuse_edited_mdp, refuse_other_flags
from .options import DynamicsOptions
from .plan import WRITTEN_ATOMS, Dynamics, Outputs, Plan, Written, energy_groups, mdp_record, reference_names
from .protocol import Protocol
from .stored_run import StoredRun
from .tracks import Track

SELECTED_PARTS = term_part("restraint"), term_part("umbrella"), "decoupled atoms"


def resumed_plan(options: DynamicsOptions, stored: StoredRun) -> Plan:
    """Return the plan of a checkpoint's run. Refuse files and options that contradict it."""
    run, protocol = stored.run, options.PROTOCOL(**stored.run["protocol"])
    loaded = _read_as_stored(options, protocol, stored)
    mdp = mdp_record(loaded)
    refuse_edited_mdp(loaded, mdp, stored)
    steps = run.get("steps")
    if mdp is not None and loaded.mdp is not None and mdp.get("nsteps") != run["mdp"].get("nsteps"):
        only_minimized = protocol.minimize and not steps  # then nsteps is the minimiser's
        steps = 0 if only_minimized else loaded.mdp.whole("nsteps", -1)
    flags = options.flags
    steps = steps_in(flags["time"], protocol.dt) if "time" in flags else flags.get("steps", steps)
    if steps is None:
        raise typer.BadParameter(f"{stored.path} does not say how many to take", param_hint="--steps")
    if steps < stored.step:
        length = f"--time is {steps} steps" if "time" in flags else f"--steps is {steps}"
        raise InputError(
            f"{length}, but {stored.path} is at step {stored.step} already; give the steps in all"
        )
    settings = Settings(**{each.name: stored.header["options"][each.name] for each in fields(Settings)})
    refuse_other_flags(options, loaded.system, stored, vars(protocol) | asdict(settings))

    notes = check_coordinates(loaded, stored)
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
    frame = State.from_arrays(stored.arrays).of_replica(0)
    if doubt := check_system(stored.path, stored.header, frame, system, whole=True):
        notes.append(doubt.note)
    if protocol.ramps.changing and steps != protocol.ramp_steps:
        notes.append(f"FROM:TO still reaches TO at step {protocol.ramp_steps}, and stays there")
    written = zip(protocol.tracks, WRITTEN_ATOMS, strict=False)
    return Plan(
        protocol,
        system,
        steps,
        options.checkpoint_interval,
        written_atoms=[_written_atoms(track, run.get(name), loaded) for track, name in written],
        energy_groups=energy_groups(protocol, loaded),
        mdp=mdp or run.get("mdp"),
        coordinates=run.get("coordinates"),
        notes=notes,
        first_step=stored.step,
        doubt=doubt,
    )


def _has_selected_parts(system: System, protocol: Protocol, stored: StoredRun) -> bool:
    """Say whether what the run's selections add to the force field is as the checkpoint has it."""
    if "parts" not in stored.header or (protocol.restrain is None and protocol.COMMAND == "run"):
        return True
    changed = differences(stored.header["parts"], parts_of(system))
    return not any(part.startswith(SELECTED_PARTS) for part in changed)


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


def restore(simulation: Dynamics, plan: Plan, stored: StoredRun) -> None:
    """Put the simulation into the checkpoint's state."""
    simulation._storage.restore(stored.path, is_reread=plan.doubt is not None)
    if plan.doubt and plan.doubt.has_changed:
        # The files may now give a parameter another value, as an OpenMM State does.
        firsts = simulation._run.setup.force_field.named_parameters
        unset = firsts.keys() - plan.protocol.parameter.keys()
        simulation._run.change({name: firsts[name] for name in unset})


def _read_as_stored(options: DynamicsOptions, protocol: Protocol, stored: StoredRun) -> Loaded:
    """Read the files with the run's constraints and macros, and its state if they have no coordinates."""
    files = options.files
    if not sort_files(files, options.forcefield, options.reference).with_coordinates:
        files = [*files, stored.path]
    if options.constraints not in (None, protocol.constraints or DEFAULT_CONSTRAINTS):
        raise contradiction(stored, "constraints", options.constraints, protocol.constraints)
    options.constraints = protocol.constraints
    is_given = bool(options.define)
    options.define = options.define or protocol.define or ["none"]
    loaded = options.read(files, protocol.replicas or 1)
    if is_given and sorted(loaded.define) != sorted(protocol.define):
        now, before = (" ".join(names) or "none" for names in (loaded.define, protocol.define))
        raise contradiction(stored, "define", now, before)
    return loaded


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
            raise contradiction(stored, "reference", given.path, "with other points")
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
