"""How a run goes on from its own checkpoint."""

from dataclasses import asdict, replace

import numpy as np

from ...dynamics.state import State
from ...dynamics.views import WholeRun
from ...io.loaded import Loaded
from ...io.loading import DEFAULT_CONSTRAINTS
from ...io.recognition import check_system
from ...model import Indices, InputError, Settings, System, frozen, nearest_image
from ...model.digest import digest_of
from ...model.parts import differences, parts_of, term_part
from ...model.term import Reference
from ..inputs import Inputs
from ..messages import say
from ..settings import SETTINGS
from . import earlier_runs
from .contradictions import (
    check_functions,
    check_start,
    contradiction,
    refuse_edited_mdp,
    refuse_other_flags,
)
from .names import Outputs, Written
from .plan import WRITTEN_ATOMS, Plan, energy_groups, mdp_record, reference_names
from .protocol import Protocol
from .request import Request, steps_in
from .stored_run import StoredRun
from .tracks import Track

RESTRAINT, DECOUPLED = term_part("restraint"), "decoupled atoms"
SELECTED_PARTS = RESTRAINT, term_part("umbrella"), DECOUPLED


def resumed_plan(request: Request, stored: StoredRun) -> Plan:
    """Return the plan of a checkpoint's run. Refuse files and options that contradict it."""
    run, protocol = stored.run, _stored_protocol(request, stored)
    loaded = _read_as_stored(request.inputs, protocol, stored)
    mdp = mdp_record(loaded)
    refuse_edited_mdp(loaded, mdp, stored)
    steps = _last_step(request, protocol, loaded, stored)
    settings = Settings(**{name: stored.header["options"][name] for name in SETTINGS})
    refuse_other_flags(request, loaded.system, stored, vars(protocol) | asdict(settings))

    notes = check_start(request, loaded, stored) + check_functions(request, stored)
    loaded.refuse_unused_reference(is_restrained=protocol.restrain is not None)
    if stored.header["version"] < 4:
        protocol = earlier_runs.corrected_protocol(protocol, stored.mdp)
        notes += earlier_runs.notes_on(protocol, stored.mdp, loaded.system)
    system = loaded.system
    if request.simulation is None:  # or else it is made already, and must be the checkpoint's as it is
        system, differs = earlier_runs.with_own_atoms(
            lambda reading: _with_stored_references(protocol.system(reading), reading, stored),
            lambda system: _has_selected_parts(system, protocol, stored),
            loaded,
        )
        if differs:
            notes.append(
                "this run's selections keep the atoms that they took at its start; a new run's may not"
            )
    system = loaded.with_options(system)
    system = replace(system, settings=settings, box=None if run["box"] is None else np.array(run["box"]))
    frame = State.from_arrays(stored.arrays).of_replica(0)
    if doubt := check_system(stored.path, stored.header, frame, system, whole=True):
        notes.append(doubt.note)
    if protocol.ramps.changing and steps != (end := protocol.start_step + protocol.ramp_steps):
        notes.append(f"each ramp still ends at step {end}, and then keeps its last value")
    written = zip(protocol.tracks, WRITTEN_ATOMS, strict=False)
    return Plan(
        protocol,
        system,
        steps,
        request.checkpoint_interval,
        written_atoms=[_written_atoms(track, run.get(name), loaded) for track, name in written],
        energy_groups=energy_groups(protocol, loaded),
        mdp=mdp or run.get("mdp"),
        coordinates=run.get("coordinates"),
        start=run.get("start"),
        notes=notes,
        first_step=stored.step,
        doubt=doubt,
    )


def _stored_protocol(request: Request, stored: StoredRun) -> Protocol:
    """Return the run's protocol.

    A program may have restrained or decoupled atoms of its system by itself. To make that system from the
    files, the options must say which atoms, and the digests then confirm them.
    """
    protocol, parts = request.kind(**stored.run["protocol"]), stored.header.get("parts", {})
    for part, names in {RESTRAINT: ("restrain", "restraint_k"), DECOUPLED: ("decouple",)}.items():
        is_programs = any(each.startswith(part) for each in parts)
        if is_programs and not isinstance(getattr(protocol, names[0], None), str):
            given = {name: request.flags[name] for name in names if name in request.flags}
            protocol = replace(protocol, **given)
    return protocol


def _last_step(request: Request, protocol: Protocol, loaded: Loaded, stored: StoredRun) -> int:
    """Return the step at which the run ends: by the options, by an edited mdp, or else as before."""
    flags, start, mdp = request.flags, protocol.start_step, mdp_record(loaded)
    steps = None if stored.run.get("steps") is None else stored.run["steps"] - start
    if mdp is not None and loaded.mdp is not None and mdp.get("nsteps") != stored.run["mdp"].get("nsteps"):
        only_minimized = protocol.minimize and not steps  # then nsteps is the minimiser's
        steps = 0 if only_minimized else loaded.mdp.whole("nsteps", -1)
    steps = steps_in(flags["time"], protocol.dt) if "time" in flags else flags.get("steps", steps)
    if steps is None:
        raise InputError(f"{stored.path} does not say how many steps to take; give --steps")
    if steps < stored.step - start:
        length = f"--time is {steps} steps" if "time" in flags else f"--steps is {steps}"
        raise InputError(
            f"{length}, but {stored.path} is at step {stored.step - start} already; give the steps in all"
        )
    return start + steps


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


def restore(simulation: WholeRun, plan: Plan, stored: StoredRun) -> None:
    """Put the simulation into the checkpoint's state, with the conditions that ramps or reporters had set."""
    simulation._storage.restore(stored.path, plan.doubt is not None, stored.contents, with_conditions=True)
    if plan.doubt and plan.doubt.has_changed:
        # The files may now give a parameter another value, as an OpenMM State does.
        firsts = simulation._run.setup.force_field.named_parameters
        unset = set(firsts).difference(plan.protocol.parameter, *plan.protocol.states)
        simulation._run.change({name: firsts[name] for name in unset})
    say(f"Resuming at step {simulation.steps}")


def _read_as_stored(inputs: Inputs, protocol: Protocol, stored: StoredRun) -> Loaded:
    """Read the files with the run's constraints and macros, and its state if they have no coordinates."""
    options, has_macros = inputs.options, "define" in inputs.options
    held = {"constraints": protocol.constraints or DEFAULT_CONSTRAINTS, "rigid_water": protocol.rigid_water}
    for name, before in held.items():
        if options.get(name, before) != before:
            raise contradiction(stored, name, options[name], before)
    options |= {"constraints": protocol.constraints, "rigid_water": protocol.rigid_water}
    options.setdefault("define", protocol.define)
    loaded = inputs.read(protocol.replicas or 1, stored.path)
    if has_macros and sorted(define := loaded.system._reading.define) != sorted(protocol.define):
        now, before = (" ".join(names) or "none" for names in (define, protocol.define))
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
