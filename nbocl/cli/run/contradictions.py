"""The files and options that keep a run from going on, since they are not those with which it began."""

from dataclasses import fields
from typing import Any

from ...io.loaded import Loaded
from ...model import InputError, Settings, System
from .options import DynamicsOptions
from .plan import coordinate_digests
from .protocol import flag_of
from .stored_run import StoredRun


def check_coordinates(loaded: Loaded, stored: StoredRun) -> list[str]:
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


def refuse_other_flags(
    options: DynamicsOptions, system: System, stored: StoredRun, had: dict[str, Any]
) -> None:
    """Refuse options, settings and a box on the command line that differ from what the run ``had``."""
    names = [each.name for each in fields(Settings) if getattr(options, each.name) is not None]
    flags = options.flags | {name: getattr(system.settings, name) for name in names}
    for name, ramp in flags.get("parameter", {}).items():
        if ramp != (before := had["parameter"].get(name)):
            raise contradiction(stored, "parameter", f"{name}={ramp}", before and f"{name}={before}")
    for name, value in flags.items():
        if name not in ("steps", "time", "parameter") and value != had[name]:
            raise contradiction(stored, name, value, had[name])
    box = None if system.box is None else system.box.tolist()
    if options.box is not None and box != stored.run["box"]:
        raise contradiction(stored, "box", box, stored.run["box"])


def contradiction(stored: StoredRun, name: str, given: object, before: object) -> InputError:
    flag = flag_of(name)
    had = f"no {flag}" if before is None or before is False else f"{flag} {before}"
    return InputError(
        f"{flag} is {'given' if given is True else given}, but the run in {stored.path} has {had}; leave "
        f"{flag} out to go on with that run. For a new one from its state, give {stored.path} among the "
        "files and another name to -o"
    )
