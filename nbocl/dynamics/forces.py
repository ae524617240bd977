"""A system's whole force field on the engine's kernels, for atoms that never leave the device."""

import math

import numpy as np
import pyopencl as cl

from ..engine.bonded import with_bonded
from ..engine.cell import Cell
from ..engine.constants import NO_CUTOFF
from ..engine.geometry import Geometry
from ..engine.layout import Layout
from ..engine.listed import listed_between
from ..engine.mesh import Mesh
from ..engine.pairlist import PairList, Room, check_list_fits, likely_room
from ..engine.potentials import background, parameters_of, self_energy
from ..engine.sums import terms_of
from ..engine.tail import Tail
from ..engine.upkeep import BUFFER_SHARE
from ..engine.zone import Zone
from ..model.arrays import Floats
from ..model.constants import COULOMB
from ..model.settings import Settings, ewald_alpha
from ..model.system import System
from ..opencl import memory
from ..opencl.devices import Device
from ..opencl.timeline import new_queue
from .groups import Groups, rigid_last


class ForceField:
    """What stays the same through a run, whatever its box and layout.

    Attributes:
        queue: Takes the longest chain of a step: the mesh, the integrator and the sort.
        pair_queue: Takes the search and the pair kernel, which then overlap the mesh.
    """

    def __init__(self, device: Device, system: System, settings: Settings, groups: Groups) -> None:
        self.device, self.settings, self.particles = device, settings, system.particles
        self.cutoff = settings.cutoff or NO_CUTOFF
        self.parameters = parameters_of(system.particles)
        atoms = np.arange(len(system.particles))
        excluded = listed_between(system.particles, settings, atoms, atoms)
        self.listed = with_bonded(rigid_last(excluded, groups, system._constraints), system._bonded)
        self.queue, self.pair_queue = new_queue(device, "step"), new_queue(device, "pairs")
        self._tail = Tail(system.particles, settings)
        self._self_energy = self_energy(settings, self.parameters.atoms)
        self._background = background(settings, float(system.particles.charges.sum()) * math.sqrt(COULOMB))

    def terms(self, sums: Floats, reciprocal: float, volume: float) -> dict[str, float]:
        """Return the energies by name, from what the pair kernel and the mesh have summed."""
        terms = terms_of(sums, self._self_energy, with_bonded=True)
        if volume < math.inf:
            terms.update(
                coulomb_reciprocal=reciprocal + self._background / volume, lj_tail=self._tail.energy(volume)
            )
        return terms

    def uniform_virial(self, volume: float) -> float:
        """Return the part of the virial's trace that no force holds. It falls as one over the volume."""
        if volume == math.inf:
            return 0.0
        tail = self._tail
        return 3 * (self._background / volume + tail.virial(volume) + tail.impulse_pressure(volume) * volume)

    def finish(self) -> None:
        """Wait for the device."""
        self.queue.finish()
        self.pair_queue.finish()


class Forces:
    """The sorted atoms, the list and the mesh of a force field, on one layout.

    Attributes:
        radius: Of every list, in nm of the planned box.
        buffers: By the names that the integrator's kernels give them.
    """

    def __init__(self, field: ForceField, layout: Layout, cell: Cell, room: Room) -> None:
        device, atoms = field.device, len(field.particles)
        geometry = Geometry(layout, cell)
        self.radius = field.cutoff * (1 + BUFFER_SHARE) + 4 * geometry.rounding
        room = likely_room(layout, field.settings, atoms).at_least(room.masked, room.core)
        check_list_fits(device, layout.slots(atoms), room)
        self._zone = zone = Zone(
            device, layout, memory.filled(device, geometry.record), field.parameters.atoms
        )
        self._pairs = PairList(zone, zone, field.listed, field.parameters, field.settings, room)
        self._mesh = None
        if cell.mesh is not None:
            charges = field.parameters.atoms[:, 0]
            self._mesh = Mesh(device, field.queue, cell.mesh, ewald_alpha(field.settings), charges)
        self._queue, self._pair_queue = field.queue, field.pair_queue if self._mesh else field.queue
        self._placed: cl.Event | None = None
        self._unlisted = False
        self.buffers = {
            **zone.buffers,
            "planned": memory.filled(device, geometry.record),
            "rounding": geometry.rounding,
            "cutoff": field.cutoff,
            "forces": self._pairs.buffers["i_forces"],
            "tally": self._pairs.buffers["tally"],
            "mesh_forces": memory.zeros(device, 16 * atoms) if self._mesh else None,
            "partials": self._mesh.partials.buffer if self._mesh else None,
            "partial_count": self._mesh.partial_count if self._mesh else 0,
        }

    def moved(self, event: cl.Event) -> None:
        """Take note of the command that last placed the atoms or cleared their forces."""
        self._placed = event

    def sort(self, anchored: bool = False) -> None:
        """Enqueue a sort. The search follows with the next evaluation."""
        self._placed, self._unlisted = self._zone.sort(self._queue, anchored), True

    def evaluate(self, with_sums: bool) -> list[cl.Event] | None:
        """Enqueue an evaluation, and return what a kernel on the main queue must wait for to use it."""
        if self._mesh is None:
            self._enqueue_pairs(with_sums, None)
            return None
        self._mesh.evaluate(self._zone, self.buffers["mesh_forces"], with_sums)
        self._queue.flush()
        paired = self._enqueue_pairs(with_sums, [self._placed])
        self._pair_queue.flush()
        return [paired]

    def discard(self) -> None:
        """Enqueue the clearing of forces and sums that no step has used."""
        memory.clear(self._queue, self.buffers["tally"])
        self._placed = memory.clear(self._queue, self.buffers["forces"])

    def _enqueue_pairs(self, with_sums: bool, wait_for: list[cl.Event] | None) -> cl.Event:
        if self._unlisted:
            self._pairs.search(self._pair_queue, self.radius, wait_for)
            self._unlisted, wait_for = False, None
        return self._pairs.forces(with_sums)(self._pair_queue, wait_for)
