"""The sums of ``kernels/dynamics/observables.cl``, from which energies, temperature and pressure follow."""

from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..engine.atoms import OVERFLOW, AtomData
from ..engine.constants import FIXED_PER_UNIT, MOST_SUMS
from ..engine.energies import SUMS, tensor_of
from ..engine.force_field import ForceField
from ..model import Floats
from ..opencl import Events, Launch, PinnedPair, Program, struct
from .host_terms import uniform_virial
from .run_data import RUN_DEFINES, RunData, RunSetup

# The slots of `group_sums`. The first six hold the virial that is lost when update groups stay rigid, less
# the networks' own part of the pressure.
KINETIC = 6
CENTRES = 7  # six, for the kinetic energy tensor of the groups' centres of mass
MOMENTUM = 13  # three
GROUP_SLOTS = dict(GROUP_KINETIC=KINETIC, GROUP_CENTRES=CENTRES)
GROUP_SLOTS |= dict(GROUP_MOMENTUM=MOMENTUM, GROUP_SUMS=16)  # the slots in use, in whole eights

SUM_FIELDS = dict.fromkeys(("sums", "mesh_sums", "group_sums"), f"long[{MOST_SUMS}]")
OBSERVABLES = struct("Observables", **SUM_FIELDS, overflow=OVERFLOW.name, out_of_range="uint")


def device_energies(observables: NDArray) -> Floats:
    """Return all that the device has added to each replica's energy, in kJ/mol; infinite if out of range."""
    # The collection fills no slot beyond the energies'.
    totals = (observables["sums"] + observables["mesh_sums"])[:, 6:].sum(axis=1) / FIXED_PER_UNIT
    return np.where(observables["out_of_range"], np.inf, totals)


def virial_diagonals(observables: NDArray) -> Floats:
    """Return the diagonal of the virial that the device has summed for each replica, in kJ/mol."""
    return (observables["sums"] + observables["mesh_sums"] - observables["group_sums"])[
        :, :3
    ] / FIXED_PER_UNIT


class Totals(NamedTuple):
    """One replica's observables, in kJ/mol and nm."""

    terms: dict[str, float]
    kinetic: float
    pressure: Floats  # the 3 × 3 tensor, for the strain that docs/dynamics.md describes
    volume: float
    out_of_range: bool  # whether a force or an energy was, so that the others mean nothing

    @classmethod
    def of(cls, field: ForceField, observables: np.void, volume: float) -> "Totals":
        sums, mesh, groups = (observables[name] / FIXED_PER_UNIT for name in SUM_FIELDS)
        elements = (sums + mesh - groups)[:6] + 2 * groups[CENTRES : CENTRES + 6]
        elements[:3] += uniform_virial(field, volume)
        pressure = tensor_of(elements / volume)
        terms, kinetic = field.energies(sums, mesh, volume), float(groups[KINETIC])
        return cls(terms, kinetic, pressure, volume, bool(observables["out_of_range"]))


class Observer:
    """Collects each replica's observables on the device, after an evaluation with sums.

    Attributes:
        observables: Where the thermostat and the barostat find them.
        launches: In their order.
    """

    def __init__(self, setup: RunSetup, atoms: AtomData, data: RunData) -> None:
        workspace, self._queue = setup.workspace, setup.queues.main
        self._reading = PinnedPair(workspace, self._queue, OBSERVABLES)
        self.observables, self.group_sums = self._reading.buffer, workspace.zeros(SUMS)
        defines = RUN_DEFINES | GROUP_SLOTS
        program = Program(
            workspace, "dynamics/observables.cl", defines | setup.groups.defines(workspace.device)
        )
        teams, records = setup.groups.teams(workspace.device), (self, atoms, data)
        self.launches = [Launch(program, "measure_groups", teams, *records, kick_time=0.0, clear=False)]
        if (networks := data.networks) is not None:
            source = "measure_networks", "dynamics/network_observables.cl", defines, ""
            self.launches.append(networks.launch_of(*source, *records, kick_time=0.0))
        self.launches.append(Launch(program, "collect_observables", 1, *records, setup.force_field))

    def prepare(self, kick_time: float, for_host: bool, clear: bool = False) -> None:
        """Have the kinetic energy found after a kick of so many ps, and perhaps the forces cleared."""
        *measures, collect = self.launches
        for measure in measures:
            measure.set(kick_time=kick_time)
        measures[0].set(clear=clear)
        collect.set(observables=self._reading.outlet if for_host else self.observables)

    def launch(self, wait_for: Events) -> cl.Event:
        """Enqueue the launches."""
        return [launch(self._queue, wait_for) for launch in self.launches][-1]

    def read(self, collected: cl.Event) -> NDArray:
        """Wait for observables that were collected for the host, and return them."""
        self._reading.fetch(collected).wait()
        # As bytes, since numpy copies a struct field by field.
        return np.frombuffer(bytes(self._reading.bytes), OBSERVABLES.dtype)
