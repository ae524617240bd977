"""Bringing a domain's atoms to the device that has the mesh, and their mesh forces back."""

import pyopencl as cl

from ..opencl import memory
from .offload import Offload
from .zone import Zone

BAGGAGE = ("geometry", "placed", "atom_at")


class Visitor:
    """A copy of as much of a zone as the mesh needs. The original stays where the pair kernels read it."""

    def __init__(self, zone: Zone) -> None:
        self.slots = zone.slots
        self._originals = [zone.buffers[name] for name in BAGGAGE]
        self._copies = [memory.empty(zone.device, original.size) for original in self._originals]
        self.buffers = {"slots": zone.slots, **dict(zip(BAGGAGE, self._copies, strict=True))}

    def arrive(self, offload: Offload, mesh_queue: cl.CommandQueue) -> None:
        """Enqueue the copies and their migration, ahead of whatever the mesh's queue is given next."""
        # The local queue is busy with the pairs, and the nonlocal one is still waiting for its halo.
        queue, blank = offload.nonlocal_queue, cl.mem_migration_flags.CONTENT_UNDEFINED
        memory.migrate(queue, self._copies, [offload.placed], blank)
        for copy, original in zip(self._copies, self._originals, strict=True):
            copied = memory.copy(queue, copy, original)
        queue.flush()
        memory.migrate(mesh_queue, self._copies, [copied])
        memory.migrate(mesh_queue, [offload.shares[0].mesh_forces], flags=blank)

    def leave(self, offload: Offload, mesh_queue: cl.CommandQueue, gathered: cl.Event) -> None:
        """Enqueue the migration of the mesh forces, ahead of the domain's local copy."""
        mesh_queue.flush()
        memory.migrate(offload.local_queue, [offload.shares[0].mesh_forces], [gathered])
