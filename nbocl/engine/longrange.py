"""What the domains leave out: the reciprocal sum and the Lennard-Jones tail."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..model.constants import COULOMB
from ..model.particles import Particles
from ..model.result import Result
from ..model.settings import Settings, ewald_alpha, uses_pme
from ..opencl import memory
from ..opencl.devices import Device
from ..opencl.timeline import new_queue
from .cell import Cell
from .mesh import Mesh
from .meshplan import MeshPlan
from .offload import Offload
from .potentials import background
from .sums import SYMMETRIC
from .tail import Tail

MESHES_KEPT = 3  # a breathing box may cross back and forth between grid sizes


class LongRange:
    """The long-range terms of a whole system whose domains share one device.

    Attributes:
        queue: The mesh's own, so that it runs beside the pair kernels.
    """

    def __init__(self, device: Device, particles: Particles, settings: Settings) -> None:
        self._device, self._settings = device, settings
        self._charges = particles.charges * math.sqrt(COULOMB)
        self._background = background(settings, float(self._charges.sum()))
        self.tail = Tail(particles, settings)
        self.queue = new_queue(device, "mesh")
        self._meshes: dict[tuple, Mesh] = {}
        self._launched: Mesh | None = None

    def serve(self, offload: Offload) -> None:
        """Give a newly assigned domain a place for its mesh forces."""
        if uses_pme(self._settings) and offload.shares:
            home = offload.shares[0]
            home.mesh_forces = memory.empty(self._device, 16 * len(home.atoms))

    def mesh_for(self, plan: MeshPlan) -> Mesh:
        """Return the mesh of this grid and order."""
        key = plan.grid, plan.order
        if key not in self._meshes:
            if len(self._meshes) == MESHES_KEPT:
                del self._meshes[next(iter(self._meshes))]
            self._meshes[key] = Mesh(
                self._device, self.queue, plan, ewald_alpha(self._settings), self._charges
            )
        return self._meshes[key]

    def launch(self, offloads: Sequence[Offload], cell: Cell, with_sums: bool) -> None:
        """Enqueue the reciprocal sum, between the domains' local launches and their local copies."""
        offloads = [offload for offload in offloads if offload.stages]
        self._launched = None
        if cell.mesh is None or not offloads:
            return
        self._launched = mesh = self.mesh_for(cell.mesh)
        for offload in offloads:
            mesh.spread(offload.stages[0].zone, [offload.placed])
        mesh.solve(offloads[0].geometry_exchange.buffer, with_sums)
        for offload in offloads:
            offload.also_needed.append(mesh.gather(offload.stages[0].zone, offload.shares[0].mesh_forces))
        if with_sums:
            mesh.copy_back_sums()
        self.queue.flush()

    def complete(self, short: Result, cell: Cell) -> Result:
        """Return the domains' summed result with the long-range energies and virial added."""
        if cell.box is None or (short.terms is None and short.virial is None):
            return short
        sums = np.zeros(7) if self._launched is None else self._launched.sums()
        neutralising = self._background / cell.volume
        if short.terms is not None:
            reciprocal = float(sums[0]) + neutralising
            terms = {
                **short.terms,
                "coulomb_reciprocal": reciprocal,
                "lj_tail": self.tail.energy(cell.volume),
            }
            short = replace(short, terms=terms, energy=math.fsum(terms.values()))
        if short.virial is not None:
            isotropic = (neutralising + self.tail.virial(cell.volume)) * np.eye(3)
            short = replace(short, virial=short.virial + sums[1:][SYMMETRIC] + isotropic)
        return short

    def start_afresh(self) -> None:
        """Let the device finish, and drop the meshes with whatever was spread on them."""
        self.queue.finish()
        self._meshes.clear()
        self._launched = None
