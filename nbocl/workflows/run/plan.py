"""What a run is to do, and what its checkpoint records of that."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from ...dynamics.views import WholeRun
from ...io.loaded import Loaded
from ...io.recognition import Doubt
from ...model import Indices, System
from ...model.digest import digest_of
from ...parallel.ranks import Ranks
from ..job import describe_devices
from ..messages import counted, note, say
from ..settings import describe_settings
from .energy_groups import EnergyGroups
from .names import Written
from .protocol import Protocol

WRITTEN_ATOMS = ("written_atoms", "second_written_atoms")
"""The entries of a checkpoint's ``run`` that have digests of the atoms in the two trajectories."""


@dataclass(frozen=True, eq=False)
class Plan:
    """A run from step ``first_step`` to step ``steps``.

    Attributes:
        written_atoms: Those that each trajectory holds; None for all.
        mdp: The options of the mdp with which the run was started, if any.
        coordinates: The digests of the files of coordinates with which it was started, if they are known.
        start: A digest of the positions and the box of the system with which it was started, if it is known.
        notes: For the user, before the run starts.
        draws_velocities: Whether a new run starts with random velocities, and not with the system's.
        starts: The state of each replica of a new run, if they differ.
        written: For each replica; None for a new run.
        failures: What was said of each replica that has blown up.
        doubt: Why its force field is not confirmed to be its checkpoint's, if it is not.
        ranks: Those that share the run.
    """

    protocol: Protocol
    system: System
    steps: int
    checkpoint_interval: int
    written_atoms: list[Indices | None]
    energy_groups: EnergyGroups | None
    mdp: dict[str, str] | None
    coordinates: list[tuple[str, str | None]] | None
    start: str | None
    notes: list[str] = field(default_factory=list)
    draws_velocities: bool = False
    starts: list[System] = field(default_factory=list)
    first_step: int = 0
    written: list[Written] | None = None
    failures: dict[int, str] = field(default_factory=dict)
    doubt: Doubt | None = None
    ranks: Ranks = field(default_factory=Ranks)

    def shared_by(self, ranks: Ranks) -> "Plan":
        """Return the plan for these ranks, with the first one's seeds, since each may have drawn its own."""
        seed, velocity_seed = ranks.allgather((self.protocol.seed, self.protocol.velocity_seed))[0]
        protocol = replace(self.protocol, seed=seed, velocity_seed=velocity_seed)
        return replace(self, protocol=protocol, ranks=ranks)

    @property
    def length(self) -> int:
        """The steps of the whole run, including any before it was resumed."""
        return self.steps - self.protocol.start_step

    def announce(self, simulation: WholeRun) -> None:
        """Say what is to be run, for the user to check."""
        say(describe_devices(self.ranks.allgather(simulation.device)))
        say(f"System:   {len(self.system.masses)} atoms, {simulation.degrees_of_freedom} degrees of freedom")
        say(f"Settings: {describe_settings(self.system.settings)}")
        say(f"Dynamics: {self.length} {self.protocol}")
        if held := restrained_atoms(self.system):
            say(f"Restrained: {counted(len(held), 'atom')}")
        for text in self.notes:
            note(text)

    def entries(self) -> dict[str, Any]:
        """Return what a checkpoint's ``run`` must hold for the run to be resumed."""
        entries: dict[str, Any] = {"protocol": asdict(self.protocol), "box": stored_box(self.system)}
        entries |= {"steps": self.steps, "mdp": self.mdp, "command": self.protocol.COMMAND}
        entries |= {"coordinates": self.coordinates, "start": self.start}
        written = zip(WRITTEN_ATOMS, self.written_atoms, strict=False)
        return entries | {name: digest_of(atoms) for name, atoms in written if atoms is not None}

    def arrays(self) -> dict[str, NDArray]:
        """Return the restraints' references for the checkpoint, since the files that gave them may change."""
        references = [term._reference for term in self.system._terms if term._reference is not None]
        arrays: dict[str, NDArray | None] = {}
        for number, each in enumerate(references):
            arrays |= zip(reference_names(number), (each.positions, each.box, each.pivots), strict=True)
        return {name: array for name, array in arrays.items() if array is not None}


def stored_box(system: System) -> list[list[float]] | None:
    """Return a system's box as a checkpoint's ``run`` holds it."""
    return None if system.box is None else system.box.tolist()


def start_digest(system: System) -> str:
    return digest_of([system.positions, system.box])


def restrained_atoms(system: System) -> set[int]:
    return {atom for term in system._terms if term._reference is not None for atom in term._atoms_in_use()}


def reference_names(number: int) -> tuple[str, ...]:
    """Return the names in a checkpoint of the points, the box and the pivots of one term's reference."""
    return tuple(f"run_reference{part}_{number}" for part in ("", "_box", "_pivots"))


def mdp_record(loaded: Loaded) -> dict[str, str] | None:
    """Return the options of the mdp, if there is one, so that an edit of it can be noticed."""
    mdp = loaded.mdp
    return None if mdp is None else {name: " ".join(mdp.text(name).split()) for name in mdp.entries}


def energy_groups(protocol: Protocol, loaded: Loaded) -> EnergyGroups | None:
    return EnergyGroups(protocol.energy_groups, loaded) if protocol.energy_groups else None
