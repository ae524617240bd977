"""Whether a run may go on from a checkpoint with a system, and what the user must then be told."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..model import Floats, InputError, System, description
from ..model.digest import atoms_digest, force_field_digest
from ..model.parts import differences, parts_of
from .checkpoint_state import bonds_fit

STATE_PARTS = ("masses", "charges", "exclusions", "constraints")
"""The parts that matter to a state, under whichever force field it goes on."""


class Doubt(NamedTuple):
    """A note on a force field that is not confirmed, and whether its energies are known to have changed."""

    note: str
    has_changed: bool


def provenance(system: System) -> dict[str, Any]:
    """Return the entries of a checkpoint's header that say where a force field differs, and why."""
    origin = _file_digests(system) | {"is_programs": system._is_programs}
    return {"description": description.VERSION, "parts": parts_of(system)} | origin


def _file_digests(system: System) -> dict[str, str | None]:
    origin = system._origin
    if origin is None or origin.atoms != atoms_digest(system):  # a program has made or edited the atoms
        return {"files": None, "auxiliary_files": None}
    return {"files": origin.files, "auxiliary_files": origin.auxiliary_files}


def check_system(
    path: Path, header: Mapping[str, Any], frame: tuple[Floats, Floats | None], system: System, whole: bool
) -> Doubt | None:
    """Refuse a checkpoint of another system. Return a doubt unless the system is confirmed to be its own.

    Args:
        path: The checkpoint.
        header: Its header.
        frame: The positions and the box of its first replica.
        system: As its files are read now.
        whole: Whether the whole force field must be the same, or only the masses, charges and exclusions.
    """
    if (atoms := len(frame[0])) != len(system.particles):
        raise InputError(
            f"{path} is a checkpoint of another system, of {atoms} atoms and not {len(system.particles)}; "
            "give the files that it was made with"
        )
    has_same_atoms = header["system"] == atoms_digest(system)
    if has_same_atoms and not whole:
        return None
    if header["description"] != description.VERSION:
        if not (has_same_atoms or bonds_fit(system, *frame)):
            raise _refusal(path, ["its masses, charges or exclusions"], whole)
        changed = "Its masses, charges or exclusions differ, but its state fits the bonds. "
        return Doubt(
            f"{path} is too old for its force field to be confirmed. {'' if has_same_atoms else changed}"
            "The run goes on from its state with the files as they are now",
            not has_same_atoms,
        )
    if has_same_atoms and header["force_field"] == force_field_digest(system):
        return None
    parts = differences(header["parts"], parts_of(system))
    if not (parts := [part for part in parts if whole or part.startswith(STATE_PARTS)]):
        return Doubt(
            f"this force field is listed in another way than when {path} was written. Its interactions are "
            "the same, but the rounding may differ",
            False,
        )
    now = _file_digests(system)  # version 3 stored only the first of these
    if now["files"] is None or any(header.get(name, digest) != digest for name, digest in now.items()):
        raise _refusal(path, parts, whole)
    if whole and (header.get("is_programs") or system._is_programs):  # then the files are not the cause
        raise _refusal(path, parts, whole, "the program's own system")
    return Doubt(
        f"the same files now give another force field than when {path} was written, which differs in "
        f"{', '.join(parts)}. The run goes on from its state with the present one, so its energies may jump",
        True,
    )


def _refusal(path: Path, parts: list[str], whole: bool, origin: str = "the files") -> InputError:
    return InputError(
        f"{path} is a checkpoint of another system{' or force field' * whole}, which differs in "
        f"{', '.join(parts)}; give {origin} that it was made with, or start a new run from its state by "
        "giving it among the files"
    )
