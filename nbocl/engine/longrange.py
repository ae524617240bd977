"""What the domains leave out: the reciprocal sum and the Lennard-Jones tail."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ..model.constants import COULOMB
from ..model.particles import Particles
from ..model.result import Result
from ..model.settings import Settings, ewald_alpha, uses_pme
from ..opencl import memory
from ..opencl.devices import Device
from ..opencl.staging import Staging
from ..opencl.timeline import new_queue
from .cell import Cell
from .grid import Grid
from .mesh import Atoms, Mesh
from .meshplan import MeshPlan
from .offload import Offload
from .potentials import background
from .sums import SYMMETRIC
from .tail import Tail
from .visitor import Visitor
from .zone import Zone

MESHES_KEPT = 3  # a breathing box may cross back and forth between grid sizes


class LongRange:
    """The long-range terms of a whole system, on one device, for domains in that device's context.

    Attributes:
        queue: The mesh's own, so that it runs beside the pair kernels.
    """

    def __init__(self, device: Device, particles: Particles, settings: Settings) -> None:
        self._device, self._settings = device, settings
        self._particles = particles
        self._weigh_charges()
        self._unit_background = background(settings, math.sqrt(COULOMB))
        self.tail = Tail(particles, settings)
        self.queue = new_queue(device, "mesh")
        self._meshes: dict[tuple, Mesh] = {}
        self.mesh: Mesh | None = None  # of the evaluation under way
        self._grid: Grid | None = None
        self._visitors: WeakKeyDictionary[Zone, Visitor] = WeakKeyDictionary()
        self._guests: list[tuple[Offload, Atoms]] = []  # spread, and waiting for their forces

    def serve(self, offload: Offload) -> None:
        """Give a newly assigned domain a place for its mesh forces."""
        if uses_pme(self._settings) and offload.shares:
            home = offload.shares[0]
            home.mesh_forces = memory.empty(self._device, 16 * len(home.atoms))

    def recharge(self, old: list[float], new: list[float]) -> bool:
        """Take note that some charges, in e, have been replaced, and say whether their range is a new one."""
        self._net_charge += sum(new) - sum(old)
        bar = self._heaviest / 4
        self._heavy += sum([abs(each) >= bar for each in new]) - sum([abs(each) >= bar for each in old])
        if self._heavy and max(map(abs, new)) <= 2 * self._heaviest:
            return False
        self.recount_charges()
        return True

    def recount_charges(self) -> None:
        """Sum over all charges afresh, and drop the meshes, whose fixed point may no longer fit."""
        self._weigh_charges()
        self.start_afresh()

    def _weigh_charges(self) -> None:
        """Find the largest charge, which sets the grids' fixed point, and count those that come near it."""
        sizes = np.abs(self._particles.charges)
        self._net_charge, self._heaviest = float(self._particles.charges.sum()), float(sizes.max(initial=0))
        self._heavy = int(np.count_nonzero(sizes >= self._heaviest / 4))

    def mesh_for(self, plan: MeshPlan) -> Mesh:
        """Return the mesh of this grid and order."""
        key = plan.grid, plan.order
        if key not in self._meshes:
            if len(self._meshes) == MESHES_KEPT:
                del self._meshes[next(iter(self._meshes))]
            charges = np.full(len(self._particles), self._heaviest * math.sqrt(COULOMB))
            self._meshes[key] = Mesh(self._device, self.queue, plan, ewald_alpha(self._settings), charges)
        return self._meshes[key]

    def launch(self, offloads: Sequence[Offload], cell: Cell, with_sums: bool) -> None:
        """Enqueue the reciprocal sum, between the domains' local launches and their local copies."""
        first = offloads[0]
        if len(offloads) > 1 or cell.mesh is None or not first.stages:
            self.spread(offloads, cell)
            self.solve(with_sums)
            return
        self.mesh = mesh = self.mesh_for(cell.mesh)
        zone, mesh_forces = first.stages[0].zone, first.shares[0].mesh_forces
        first.also_needed.append(mesh.evaluate(zone, mesh_forces, with_sums, [first.placed]))
        if with_sums:
            mesh.copy_back_sums()
        self.queue.flush()

    def spread(self, offloads: Sequence[Offload], cell: Cell) -> None:
        """Enqueue the spreading of the domains' charges, after their local launches.

        The mesh works on the buffers of the domains that are on its device. The others visit.
        """
        self._guests, self.mesh = [], None
        if cell.mesh is None:
            return
        self.mesh = mesh = self.mesh_for(cell.mesh)
        # The first domain goes last, so that the mesh has done with its geometry when it gets its forces.
        for offload in reversed(offloads):
            if not offload.stages:
                continue
            zone = offload.stages[0].zone
            if offload.device == self._device:
                mesh.spread(zone, [offload.placed])
                self._guests.append((offload, zone))
                continue
            if zone not in self._visitors:
                self._visitors[zone] = Visitor(zone)
            visitor = self._visitors[zone]
            visitor.arrive(offload, self.queue)
            mesh.spread(visitor, None)
            self._guests.append((offload, visitor))

    def solve(self, with_sums: bool) -> None:
        """Enqueue the rest of the reciprocal sum, before the domains' local copies."""
        mesh = self.mesh
        if mesh is None or not self._guests:
            self.mesh = None
            return
        mesh.solve(self._guests[0][1].buffers["geometry"], with_sums)
        for offload, atoms in self._guests:
            gathered = mesh.gather(atoms, offload.shares[0].mesh_forces)
            if isinstance(atoms, Visitor):
                atoms.leave(offload, self.queue, gathered)
            else:
                offload.also_needed.append(gathered)
        if with_sums:
            mesh.copy_back_sums()
        self.queue.flush()
        self._guests = []

    def grid(self, staging: type[Staging]) -> Grid:
        """Return the host's way to the charges of the mesh that was last spread on."""
        assert self.mesh is not None
        if self._grid is None or self._grid.mesh is not self.mesh:
            self._grid = Grid(self._device, self.queue, self.mesh, staging)
        return self._grid

    def complete(self, short: Result, cell: Cell, share: float = 1.0) -> Result:
        """Return the domains' summed result with this share of the long-range energies and virial added."""
        if cell.box is None or (short.terms is None and short.virial is None):
            return short
        sums = np.zeros(7) if self.mesh is None else self.mesh.sums()
        neutralising = self._unit_background * self._net_charge**2 / cell.volume
        energy, terms, virial = None, short.terms, short.virial
        if terms is not None:
            reciprocal, tail = share * (float(sums[0]) + neutralising), share * self.tail.energy(cell.volume)
            terms = terms | {"coulomb_reciprocal": reciprocal, "lj_tail": tail}
            energy = math.fsum(terms.values())
        if virial is not None:
            sums[1:4] += neutralising + self.tail.virial(cell.volume)
            virial = virial + (share * sums[1:]).take(SYMMETRIC)
        return Result(short.forces, energy, terms, virial, short.shift_forces, short.shift_vectors)

    def start_afresh(self) -> None:
        """Let the device finish, and drop the meshes with whatever was spread on them."""
        self.queue.finish()
        self._meshes.clear()
        self._guests, self.mesh, self._grid = [], None, None
