"""PME for a system in several domains. Their launches only spread; ``finish`` follows once all have."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray

from ...model import InputError, as_numbers
from ...opencl import Buffer, Events, Executor, Launch, Program, Stage, memory
from ...opencl.staging import NOTHING, Staging
from ..box import Box
from ..forces.term import ForceRequest, Locality
from .mesh import MeshAtoms, Meshes
from .pme import Pme, host_stage


class SplitPme(Pme, ABC):
    """PME whose solve waits until every domain has spread."""

    def stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        return ()

    @abstractmethod
    def finish(self, box: Box, charges: ArrayLike) -> cl.Event | None:
        """Enqueue the rest, and return the event of the home atoms' forces, unless there are no atoms."""


class HostSummedPme(SplitPme):
    """For domains that share no context. The host adds up their grids, and each solves the whole sum."""

    def __init__(self, meshes: Meshes, staging: type[Staging]) -> None:
        super().__init__(meshes)
        self._mode = staging

    def reset(self) -> None:
        super().reset()
        self._due: tuple[Staging, cl.Event, Executor] | None = None  # stays so in a domain without atoms

    def wait_charges(self, box: Box) -> NDArray[np.float32]:
        """Return the home atoms' charges on the grid, in e, in the staging itself."""
        assert box.pme_grid is not None
        shape = box.pme_grid.points if len(self.energy_names) == 1 else (2, *box.pme_grid.points)
        if self._due is None:
            return np.zeros(shape, np.float32)
        self._due[1].wait()
        return self._due[0].host.view(np.float32).reshape(shape)

    def finish(self, box: Box, charges: ArrayLike) -> cl.Event | None:
        """Enqueue the upload of all domains' charges, the solve and the gathering, and return its event."""
        total, own = as_numbers(charges, "charges", "e"), self.wait_charges(box)
        if total.shape != own.shape:
            raise InputError(f"charges must have the grid's shape, {own.shape}, but has shape {total.shape}")
        if self._due is None:
            return None
        np.copyto(own, total)  # which copies nothing if the caller added in place
        self._due[0].to_device()
        return self._due[2].run()

    def early_stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        mesh, atoms = self._mesh_for(request), locality.i
        x, y, z = mesh.grid[:3]
        staging = self._mode(mesh.workspace, self.meshes.queue, 4 * mesh.layers * x * y * z)
        program = Program(mesh.workspace, "pme/exchange.cl", mesh.defines)
        export = Launch(program, "export_charges", mesh.layers * x * y, mesh, plain=staging.buffer)
        rest = Executor.in_order(
            self.meshes.queue,
            Launch(program, "import_charges", mesh.layers * x * y, mesh, plain=staging.buffer),
            *mesh.solving(atoms.geometry, *self._sums_for(locality, request), self.share),
            mesh.gathering(atoms, locality.mesh_output),
        )

        def copy_back(queue: cl.CommandQueue, _: object) -> cl.Event:
            staging.to_device(NOTHING)
            self._due = staging, staging.to_host(export(queue)), rest
            return self._due[1]

        return [*map(Stage, mesh.spreading(atoms)), Stage(copy_back)]


class SharedMeshPme(SplitPme):
    """For domains of one context, which all spread on the same mesh. The first to finish solves it.

    A domain on another device than the mesh's sends a copy of its atoms there, so that its pair kernel can go
    on reading the originals. ``remote_queues`` are then its local and its nonlocal queue.
    """

    def __init__(self, meshes: Meshes, remote_queues: tuple[cl.CommandQueue, cl.CommandQueue] | None) -> None:
        super().__init__(meshes)
        self._remote_queues = remote_queues

    def reset(self) -> None:  # other domains may have spread already, so the charges stay
        self._due: tuple[Executor, Launch, list[Buffer]] | None = None

    def finish(self, box: Box, charges: ArrayLike) -> cl.Event | None:
        """Enqueue the solve, unless another domain has, and the gathering, and return its event."""
        if self._due is None:
            return None
        (solving, gathering, outputs), queue = self._due, self.meshes.queue
        self.meshes.solve_shared(solving)
        gathered = gathering(queue)
        if self._remote_queues is not None:
            queue.flush()
            memory.migrate(self._remote_queues[0], outputs, [gathered])
        return gathered

    def early_stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        mesh, has_roots = self._mesh_for(request), self.meshes.parameters.settings.lj_pme
        home, remote, outputs = locality.i, self._remote_queues, list(filter(None, locality.mesh_output))
        originals = [home.geometry, home.xq, home.atom_at] + [home.lj] * has_roots
        copies = [mesh.workspace.empty(each.type, each.count) for each in originals] if remote else originals
        geometry, xq, atom_at, lj, *_ = *copies, home.lj
        atoms = MeshAtoms(geometry, xq, atom_at, home.slots, lj)
        spreading, gathering = mesh.spreading(atoms), mesh.gathering(atoms, locality.mesh_output)
        passes = mesh.solving(geometry, *self._sums_for(locality, request))
        solving = Executor.in_order(self.meshes.queue, *passes)

        def spread(queue: cl.CommandQueue, placed: Events) -> cl.Event:
            self._due = solving, gathering, outputs
            if remote is not None:
                # The local queue is about to be busy with the pairs, while the nonlocal one is still idle.
                memory.migrate(remote[1], copies, placed, cl.mem_migration_flags.CONTENT_UNDEFINED)
                placed = [memory.copy(remote[1], copies[n], each.handle) for n, each in enumerate(originals)]
                remote[1].flush()
                memory.migrate(queue, copies + outputs, placed)
            return [launch(queue, placed) for launch in spreading][-1]

        return [host_stage(spread, locality)]
