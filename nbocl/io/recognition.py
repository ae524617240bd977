"""Whether a checkpoint is of a system, even if nbocl now reads that system's files differently."""

import functools
import hashlib
import math
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ..model import InputError, System
from ..model.digest import atoms_digest, force_field_digest
from ..model.parts import differences, parts_of, term_part
from ..model.term_values import row_values
from .earlier_readers import read_as_before

STATE_PARTS = ("masses", "charges", "exclusions", "constraints")
"""The parts that matter to a state, under whichever force field it goes on."""


def provenance(system: System) -> dict[str, Any]:
    """Return the entries of a checkpoint's header by which :func:`corrections` will know the system."""
    files = None if system._origin is None else system._origin.digest
    return {"parts": parts_of(system), "files": files, "readers": readers_digest()}


@functools.cache
def readers_digest() -> str:
    """Tell apart the programs that may make other arrays from the same files."""
    package = Path(__file__).parents[1]
    sources = sorted(
        path for part in ("expressions", "model", "io") for path in (package / part).rglob("*.py")
    )
    text = b"".join(path.read_bytes() for path in sources) + metadata.version("openmm").encode()
    return hashlib.sha256(text).hexdigest()


def corrections(
    path: Path, header: dict[str, Any], atoms: int, system: System, whole: bool
) -> list[str] | None:
    """Refuse a checkpoint of another system. Say what has changed if only the reading of its files has.

    Args:
        path: The checkpoint.
        header: Its header.
        atoms: The number of its atoms.
        system: As its files are read now.
        whole: Whether the whole force field must be the same, or only the masses, charges and exclusions.

    Returns:
        ``None`` if the system is as it was. Otherwise the parts that are now read differently, of which
        there are none if the same interactions are only listed in another way.
    """
    if atoms != len(system.particles):
        raise InputError(
            f"{path} is a checkpoint of another system, of {atoms} atoms and not {len(system.particles)}; "
            "give the files that it was made with"
        )
    unchanged, version, found = _matches(header, system, whole), header["version"], []
    if unchanged and version > 1:  # version 1's digests leave out parts that may have been corrected
        return None
    if version >= 3:
        now = provenance(system)
        found = _differences(header["parts"], now["parts"], whole)
        has_same_files = now["files"] is not None and now["files"] == header["files"]
        if now["readers"] != header["readers"] and (has_same_files or not found):
            return found
    elif system._origin is not None:
        earlier = read_as_before(system._origin, version)
        if earlier is not None and _matches(header, earlier, whole):
            found = _differences(parts_of(earlier), parts_of(system), whole)
            reworded = _terms_of_equal_energy(earlier, system)
            found = [part for part in found if not part.startswith(reworded)]
            return None if unchanged and not found else found
    if unchanged:
        return None
    raise InputError(
        f"{path} is a checkpoint of another system{' or force field' * whole}"
        f"{', which differs in ' + ', '.join(found) if found else ''}; give the files that it was made with, "
        "or start a new run from its state by giving it among the files"
    )


def describe_corrections(path: Path, corrected: list[str]) -> str:
    """Return what to tell the user of the result of :func:`corrections`."""
    if not corrected:
        return (
            f"nbocl now lists this force field in another way than when {path} was written. It is the same, "
            "but the rounding may differ"
        )
    return (
        f"nbocl's reading of these files has been corrected since {path} was written, in: "
        f"{', '.join(corrected)}. The run goes on from its state with the corrected system, so its energies "
        "may jump"
    )


def _matches(header: dict[str, Any], system: System, whole: bool) -> bool:
    if atoms_digest(system) != header["system"]:
        return False
    if whole and header["version"] == 1:
        return _version_1_digest(system) == header["run"]["parameters"]
    return not whole or force_field_digest(system) == header["force_field"]


def _differences(before: dict[str, Any], now: dict[str, Any], whole: bool) -> list[str]:
    return [part for part in differences(before, now) if whole or part.startswith(STATE_PARTS)]


def _terms_of_equal_energy(earlier: System, system: System) -> tuple[str, ...]:
    """Name the terms in which the readers agree at arbitrary positions, however they spell the expression."""
    positions = np.random.default_rng(0).uniform(0, 1, (len(system.masses), 3))

    def energy(each: System, name: str) -> float:
        terms = [term for term in each._terms if term.name == name]
        return sum(row_values(t, each.masses, positions, None, t.parameters).energies.sum() for t in terms)

    names = {term.name for term in earlier._terms}
    return tuple(
        term_part(name) for name in names if math.isclose(energy(earlier, name), energy(system, name))
    )


def _version_1_digest(system: System) -> str:
    """Return the digest of part of the force field, as ``nbocl run`` stored it in version 1."""
    particles, bonded = system.particles, system._bonded
    terms = (
        *(bonded.bonds, bonded.urey_bradley, bonded.angles, bonded.periodic_torsions, bonded.rb_torsions),
        *(bonded.impropers, bonded.cmap, bonded.cmap_maps, system._constraints),
    )
    lennard_jones = particles.sigma, particles.epsilon, particles.types, particles.c6, particles.c12
    added = [term._entries for term in system._terms]  # no such run had any
    tables = ((system.masses, particles.charges), lennard_jones, *terms, added)
    data = b"".join(np.asarray(array, "<f4").tobytes() for table in tables for array in table)
    return hashlib.sha256(data).hexdigest()
