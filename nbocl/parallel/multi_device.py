"""A whole system's forces from several domains, on the devices of one context."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..engine.box import Box
from ..engine.diagnosis import check_usable
from ..engine.domain.call import Call
from ..engine.force_field import ForceField
from ..engine.forces.term import Queues
from ..engine.particle_parameters import ParticleParameters
from ..engine.pme.exchange import SharedMeshPme
from ..engine.pme.mesh import Meshes
from ..model import Floats, Indices, Result, longest_cutoff, summed, uses_mesh
from ..model.particles import special_pairs
from ..opencl import Device, Staging, Workspace, new_queue
from . import slabs
from .halos import Halos

MESH_WORK = 0.4  # what the mesh costs, as a share of what all the pairs do


def shares_of_work(devices: Sequence[Device], with_mesh: bool) -> Floats:
    """Return each domain's share of the pairs. The first device has the mesh too, and perhaps only that."""
    of_device = np.array([1 / devices.count(device) for device in devices])
    strengths = of_device * [device.strength for device in devices]
    mesh = of_device * [MESH_WORK * (with_mesh and device == devices[0]) for device in devices]
    shares = np.maximum((1 + mesh.sum()) * strengths / strengths.sum() - mesh, 0)
    return shares / shares.sum()


class MultiDevice:
    """Takes a call on each device through its steps, as if they were one. The first device has the mesh."""

    def __init__(self, devices: list[Device], parameters: ParticleParameters, staging: type[Staging]) -> None:
        self.parameters, workspaces, self._meshes = parameters, [Workspace(each) for each in devices], None
        if uses_mesh(parameters.settings):
            self._meshes = Meshes(workspaces[0], new_queue(devices[0], "mesh"), parameters)
        self.calls = [self._new_call(workspace, staging) for workspace in workspaces]
        self.homes: list[Indices] = []  # each domain's atoms, once they have been shared out
        self.halos: list[Indices] = []
        self._shares = shares_of_work(devices, uses_mesh(parameters.settings))
        self._halo_finder: Halos | None = None

    def launch_local(self, positions: NDArray, box: Box, energy: bool, virial: bool, _lends: bool) -> None:
        """Enqueue all of an evaluation."""
        if self._halo_finder is None or self._halo_finder.margin_used(positions, box.vectors) >= 1:
            self._cut(positions, box.vectors)
        if self._meshes is not None:
            self._meshes.begin_shared()
        for call, home in zip(self.calls, self.homes, strict=True):
            call.launch_local(positions.take(home, axis=0), box, energy, virial)
        for call in self.calls if self._meshes is not None else ():
            call.launch_mesh()
        for call, halo in zip(self.calls, self.halos, strict=True):
            call.launch_nonlocal(positions.take(halo, axis=0))
        for call in self.calls:
            call.copy_back_nonlocal()
            call.copy_back_local()

    def is_accepted(self) -> bool:
        """Say whether :meth:`wait_local` would return at once."""
        return all([call.is_accepted() for call in self.calls])

    def wait_local(self, out: NDArray | None) -> Result:
        """Return the evaluation's result."""
        forces, parts = np.zeros((len(self.parameters.atoms), 3)), []
        for call, home, halo in zip(self.calls, self.homes, self.halos, strict=True):
            parts.append(call.wait_local())
            forces[home] += parts[-1].forces
            forces[halo] += call.wait_nonlocal()
        if out is not None:
            np.copyto(out, forces)
        return summed(parts, forces if out is None else out)

    def _new_call(self, workspace: Workspace, staging: type[Staging]) -> Call:
        meshes, device = self._meshes, workspace.device
        local, halo, pme = new_queue(device, "local"), new_queue(device, "nonlocal"), None
        if meshes is not None:
            pme = SharedMeshPme(meshes, None if device == meshes.workspace.device else (local, halo))
        queues = Queues(local, local, local if meshes is None else meshes.queue, halo)
        call = Call(workspace, ForceField(self.parameters, pme), queues, staging)
        call.assign(np.arange(0), np.arange(0))
        return call

    def _cut(self, positions: NDArray, box: Floats | None) -> None:
        cutoff, atoms = longest_cutoff(self.parameters.settings), np.arange(len(positions))
        check_usable(atoms, positions)
        self._halo_finder = None
        axis, owners = slabs.cut(positions, box, cutoff, self._shares)
        finder = Halos(axis, positions, box, cutoff)
        self.homes = [np.flatnonzero(owners == domain) for domain in range(len(self.calls))]
        self.halos = finder.find(atoms, owners, special_pairs(self.parameters.particles), len(self.calls))
        for call, home, halo in zip(self.calls, self.homes, self.halos, strict=True):
            call.assign(home, halo)
        self._halo_finder = finder
