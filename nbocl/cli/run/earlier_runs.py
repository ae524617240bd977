"""How a run that was stored with a checkpoint before version 4 goes on under the present rules."""

import csv
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...dynamics.simulation import Simulation
from ...dynamics.state import State
from ...io.gromacs.mdp import Mdp, box_relaxation
from ...io.loaded import Loaded, scaling_in
from ...io.restraints import ReferenceState
from ...model import Floats, Indices, InputError, System, nearest_image
from ...model.term import RESTRAINT_K, Term
from .protocol import Protocol
from .stored_run import StoredRun

Made = TypeVar("Made")

HYDROGEN_MASS = 1.008  # g/mol; such a run took mass-repartition-factor for so many times this
SINCE_OBEYED = {"tinit": "0", "init-step": "0", "compressed-x-precision": "1000", "energygrps": "system"}
SINCE_OBEYED |= {"nstxout": "0", "nstvout": "0", "nstfout": "0"}
"""The options for outputs that such a run may have passed over, with the values that ask for nothing."""


def corrected_protocol(protocol: Protocol, mdp: Mdp | None) -> Protocol:
    """Return the protocol with the mdp's barostat and masses."""
    if mdp is None:
        return protocol
    if protocol.pressure is not None and mdp.differs("pcoupl", ("no",)):
        compressibility, pressure_time = box_relaxation(mdp, protocol.barostat)
        if all(compressibility):  # or else --barostat had overridden the mdp
            protocol = replace(protocol, compressibility=compressibility, pressure_time=pressure_time)
    if mdp.differs("mass-repartition-factor", ("1",)):
        factor = mdp.number("mass-repartition-factor")
        if protocol.hydrogen_mass == round(factor * HYDROGEN_MASS, 6):
            protocol = replace(protocol, hydrogen_mass=None, mass_factor=factor)
    return protocol


def notes_on(protocol: Protocol, mdp: Mdp | None, system: System) -> list[str]:
    """Say what has changed for the run, and what a new run from the same files would do otherwise."""
    notes = []
    if protocol.pressure is not None:
        notes.append(
            "the barostat has been corrected since this run began: it now suits its moves to the system's "
            "stiffness" + ", and follows the mdp's tau-p and compressibility" * (mdp is not None)
        )
    elif system._couplings.barostat:
        notes.append("this run keeps its constant volume, but a new one would use the system's barostat")
    if mdp is not None and protocol.COMMAND == "run":
        asked = [name for name, nothing in SINCE_OBEYED.items() if mdp.differs(name, (nothing,))]
        if asked not in ([], ["nstxout"]) or (asked and mdp.whole("nstxout-compressed")):
            notes.append(f"this run's outputs go on as they began, whatever the mdp's {', '.join(asked)} ask")
    return notes


def pivots(term: Term, points: Floats, box: Floats | None, mdp: Mdp | None, loaded: Loaded) -> Floats:
    """Return pivots for a restraint's stored points, all of which used to be scaled with the box."""
    system, atoms = loaded.system, term._entries[:, 0]
    positions = np.array(system.positions)
    positions[atoms] = points
    scaling = scaling_in(mdp, system, loaded.groups, is_from_flag=RESTRAINT_K in term.parameters)
    return ReferenceState(positions, box, False).references(system, [atoms], scaling)[0].pivots


class SelectedByMdtraj(Loaded):
    """The files, with selections that mean what they did in such a run, as far as mdtraj can read them."""

    def select(self, text: str, option: str) -> Indices:
        for spelling in (text, text.lower().replace("non-", "not ")):
            with suppress(Exception):  # mdtraj runs a selection as Python, so its error may be of any kind
                if len(atoms := self.system.topology.select(spelling)):  # type: ignore[union-attr]
                    return atoms
        return super().select(text, option)


def with_own_atoms(
    make: Callable[[Loaded], Made], fits: Callable[[Made], bool], loaded: Loaded
) -> tuple[Made, bool]:
    """Make something from a run's selections, with the atoms that they took when the run began.

    Returns:
        What was made, and whether a new run would take other atoms. If no reading ``fits`` the checkpoint,
        the present one holds.
    """
    for reading in (loaded, SelectedByMdtraj(**vars(loaded))):
        with suppress(InputError):
            if fits(made := make(reading)):
                return made, reading is not loaded
    return make(loaded), False


def check_beyond_version_1(simulation: Simulation, system: System, log: Path, stored: StoredRun) -> None:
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
