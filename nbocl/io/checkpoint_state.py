"""A checkpoint as one more file of coordinates, from which a new run starts."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.box import strained
from ..engine.constants import EXACT_PER_NM
from ..model import Floats, InputError, System, nearest_image
from ..model.box import as_box
from ..model.digest import atoms_digest, digest_of
from ..model.graphs import components
from ..model.hydrogen_mass import repartitioned_masses
from .checkpoint import read_checkpoint
from .coordinates import Coordinates
from .files import Kind, open_binary, reading

LARGEST_STRETCH = 0.6  # of a bond's length; the soft bonds of coarse-grained models come near it


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredState(Coordinates):
    """A checkpoint's coordinates.

    Attributes:
        masses: Those that the atoms had in its run, in g/mol.
        header: The checkpoint's.
        step: The steps that its run had taken.
    """

    masses: Floats
    header: dict[str, Any]
    step: int

    @property
    def run(self) -> str | None:
        """A digest that stays the same while a command's run goes on; None if no command wrote it."""
        run = self.header.get("run")
        return digest_of([self.header["seed"], run.get("coordinates")]) if run else None


def read_stored_states(path: Path, system: System, origin: Path, wanted: int) -> list[StoredState]:
    """Return one state, or as many as are wanted, from a checkpoint of the system that ``origin`` gave."""
    with reading(path, Kind.CHECKPOINT), open_binary(path) as file:
        header, arrays = read_checkpoint(path, file.read())
        replicas, atoms, _ = arrays["positions"].shape
        boxes = strained(arrays.get("box"), arrays["strain"])
        velocities, hydrogen_mass = arrays["velocities"], header["options"]["hydrogen_mass"]
    if replicas not in (1, wanted):
        raise InputError(
            f"{path} holds {replicas} replicas; go on with all of them by nbocl run --replicas {replicas}, "
            "or give the file that --final wrote for one"
        )
    remedy = "give the files that it was made with"
    if atoms != len(system.masses):
        raise InputError(
            f"{path} is a checkpoint of another system: it has {atoms} atoms but {origin} has "
            f"{len(system.masses)}; {remedy}"
        )
    positions = arrays["positions"] / EXACT_PER_NM
    cells = [None] * replicas if boxes is None else list(map(as_box, boxes))
    masses = arrays.get("masses")
    if header["system"] != atoms_digest(system):
        fit = bonds_fit(system, positions[0], cells[0]) if masses is None else _has_same_atoms(system, arrays)
        if not fit:
            raise InputError(
                f"{path} is a checkpoint of another system: its atoms differ from those of {origin} in "
                f"order, charge or mass; {remedy}"
            )
        if masses is None:
            warnings.warn(
                f"{path} was made with other masses, charges or exclusions than {origin} gives; its state "
                "is used, since it fits the bonds",
                stacklevel=2,
            )
    if masses is None:
        masses = system.masses if hydrogen_mass is None else repartitioned_masses(system, hydrogen_mass)
    step = int(arrays["step"])
    values = dict(zip(header["parameters"], arrays["parameters"][0].tolist(), strict=True))
    states = zip(positions, cells, velocities, strict=True)
    return [StoredState(*each, masses=masses, header=header, step=step, parameters=values) for each in states]


def _has_same_atoms(system: System, arrays: dict[str, NDArray]) -> bool:
    """Compare what defines and constraints leave alone: the charges, and the mass of each molecule."""
    links = system.particles.exclusions, system._bonded.bonds.atoms, system.constraints.pairs
    gained = np.bincount(components(len(system.masses), np.vstack(links)), arrays["masses"] - system.masses)
    same_charges = np.allclose(arrays["charges"], system.particles.charges, rtol=0, atol=1e-6)
    return same_charges and bool(np.abs(gained).max() < 0.1)


def bonds_fit(system: System, positions: Floats, box: Floats | None) -> bool:
    """Say whether there are bonds, all about as long as they should be, as only the same molecules are."""
    bonds, constraints = system._bonded.bonds, system.constraints
    first, second = np.vstack([bonds.atoms, constraints.pairs]).T
    lengths = np.linalg.norm(nearest_image(positions[first] - positions[second], box), axis=1)
    at_rest = np.concatenate([bonds.parameters[:, 0], constraints.lengths])
    return len(lengths) > 0 and bool((np.abs(lengths - at_rest) < LARGEST_STRETCH * at_rest).all())
