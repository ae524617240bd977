"""The files and options that keep a run from going on, since they are not those with which it began."""

import textwrap
from dataclasses import replace
from typing import Any

from ...io.loaded import Loaded
from ...model import InputError, System
from ..messages import counted, flag_of
from .plan import start_digest, stored_box
from .request import Request
from .stored_run import StoredRun


def check_start(request: Request, loaded: Loaded, stored: StoredRun) -> list[str]:
    """Refuse a state from which the run did not start. Return a note if it may not be the same."""
    if request.inputs.system is None:
        return _check_files(loaded, stored)
    simulation, first_step = request.simulation, stored.run["protocol"].get("start_step", 0)
    if simulation is not None and stored.is_state_of(simulation):
        return []
    remedy = "give another output for a new run"
    if simulation is not None:
        remedy += f", or call restore({str(stored.path)!r}) first to go on with that one"
    if simulation is not None and simulation.steps not in (0, first_step):
        raise InputError(
            f"the run in {stored.path} began at step {first_step}, but the simulation is at step "
            f"{simulation.steps}, as when an earlier stage has changed; {remedy}"
        )
    system, files = loaded.system, loaded.system._coordinate_files
    system = replace(system, box=request.inputs.box_for(system, system.box, request.inputs))
    if stored.run.get("start") == start_digest(system):
        return []
    # The files' digests also know a checkpoint among them, and outlast a change in how the files are read.
    has_checkpoint = any(run for _, run in files.values())
    both_have_files = files and stored.run.get("coordinates") and stored.run["box"] == stored_box(system)
    if "start" not in stored.run or has_checkpoint or both_have_files:
        return _check_files(loaded, stored)
    raise InputError(f"the run in {stored.path} did not begin from this system's positions and box; {remedy}")


def _check_files(loaded: Loaded, stored: StoredRun) -> list[str]:
    given, known = loaded.system._coordinate_files, stored.run.get("coordinates")
    path = next(iter(given), stored.path)
    if path.resolve() == stored.path.resolve():
        return []
    if known is None:
        return [f"the run goes on from {stored.path}, which cannot confirm that it began from {path}"]
    state, run = given[path]
    if state in [digest for digest, _ in known]:
        return []
    if run is not None and run in [digest for _, digest in known]:
        return [f"the run in {path} has moved on since this one began from it; this one goes on as it was"]
    is_needless = bool(loaded.files.with_coordinates) and path != loaded.files.topology.path
    remedy = "give the file that it began from" + ", or none" * is_needless
    raise InputError(
        f"the run in {stored.path} did not begin from the positions and the box in {path}; to go on with it, "
        f"{remedy}. For a new run from {path}, give -o another name"
    )


def refuse_edited_mdp(loaded: Loaded, now: dict[str, str] | None, stored: StoredRun) -> None:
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


def refuse_other_flags(request: Request, system: System, stored: StoredRun, had: dict[str, Any]) -> None:
    """Refuse options, settings and a box that were given, and differ from what the run ``had``."""
    flags = request.flags | {name: getattr(system.settings, name) for name in request.inputs.stated_settings}
    for name, ramp in flags.get("parameter", {}).items():
        if ramp != (before := had["parameter"].get(name)):
            raise contradiction(stored, "parameter", f"{name}={ramp}", before and f"{name}={before}")
    for name, value in flags.items():
        if name not in ("steps", "time", "parameter") and value != had[name]:
            raise contradiction(stored, name, value, had[name])
    if "box" in request.inputs.options and (box := stored_box(system)) != stored.run["box"]:
        raise contradiction(stored, "box", box, stored.run["box"])


def check_functions(request: Request, stored: StoredRun) -> list[str]:
    """Refuse to go on without a program's callbacks, which are forces. Return a note on its reporters."""
    before, now = stored.run.get("callbacks", 0), request.callbacks
    if before != now:
        raise InputError(
            f"the run in {stored.path} has the forces of {counted(before, 'callback')}, and this one of "
            f"{now}; go on with it from the program that started it"
        )
    if stored.run.get("reporters") and not request.reporters:
        return ["the program that started this run gave it reporters, which are not called from now on"]
    return []


def contradiction(stored: StoredRun, name: str, given: object, before: object) -> InputError:
    flag, lacked = flag_of(name), before is None or before is False
    had = f"no {flag}" if lacked else f"{flag} {_shown(before)}"
    return InputError(
        f"{flag} is {'given' if given is True else _shown(given)}, but the run in {stored.path} has {had}; "
        f"{'leave it out' if lacked else 'give that value'} to go on with that run. For a new one from its "
        f"state, give {stored.path} among the files and another name to -o"
    )


def _shown(value: object) -> str:
    """Return a value as text, of which a list of many atoms or states gives only the start."""
    return textwrap.shorten(str(value), 200, placeholder=" ...")
