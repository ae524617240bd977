"""How a run that was stored with a checkpoint before version 4 goes on under the present rules."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ...io.gromacs.mdp import Mdp, box_relaxation
from ...io.loaded import Loaded, Selection, scaling_in
from ...io.restraints import ReferenceState
from ...model import Floats, Indices, InputError, System
from ...model.term import RESTRAINT_K, Term
from .protocol import Protocol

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

    def select(self, selection: Selection, option: str) -> Indices:
        for spelling in (text := str(selection), text.lower().replace("non-", "not ")):
            with suppress(Exception):  # mdtraj runs a selection as Python, so its error may be of any kind
                if len(atoms := self.system.topology.select(spelling)):  # type: ignore[union-attr]
                    return atoms
        return super().select(selection, option)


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
