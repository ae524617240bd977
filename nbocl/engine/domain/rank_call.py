"""The call of one rank of a :class:`DistributedNonbonded`."""

from dataclasses import replace

import numpy as np

from ...model import Indices, Particles, Result, Settings, summed, uses_mesh
from ...opencl import Device, Workspace, explains_faults, new_queue
from ...opencl.staging import staging_for
from ..energies import tensor_of
from ..force_field import ForceField
from ..forces.term import Queues
from ..particle_parameters import ParticleParameters
from ..pme.mesh import Meshes
from ..pme.parameters import PmeGrid
from ..pme.part import ENERGY_SLOT, MeshPart, PartPme, Share
from .call import Call


@explains_faults
class RankCall(Call):
    """It starts empty and holds a part of the mesh. After that part's steps it needs ``launch_mesh``."""

    def __init__(self, particles: Particles, settings: Settings, device: Device, memory: str | None) -> None:
        workspace, staging = Workspace(device), staging_for(device, memory)
        local, mesh, remote = (new_queue(device, name) for name in ("local", "mesh", "nonlocal"))
        parameters = ParticleParameters(particles, settings)
        pme = PartPme(Meshes(workspace, mesh, parameters)) if uses_mesh(settings) else None
        super().__init__(workspace, ForceField(parameters, pme), Queues(local, local, mesh, remote), staging)
        self.assign(np.arange(0), np.arange(0))

    def new_part(self, grid: PmeGrid, share: Share, visitors: Indices) -> MeshPart:
        """Take this share of a grid, after :meth:`assign`."""
        assert isinstance(self.split_pme, PartPme)
        self.split_pme.part = MeshPart(self.split_pme.meshes, self.staging, grid, share, visitors)
        return self.split_pme.part

    def with_mesh_sums(self, result: Result) -> Result:
        """Return what ``wait_local`` has given, with the part's energies and virial if those were wanted."""
        if not isinstance(self.split_pme, PartPme) or (result.terms is None and result.virial is None):
            return result
        sums = self.split_pme.part.take_sums()
        if result.virial is not None:
            result = replace(result, virial=result.virial + tensor_of(sums))
        if result.terms is not None:
            for name, energy in zip(self.split_pme.energy_names, sums[ENERGY_SLOT:].tolist(), strict=True):
                result.terms[name] += energy
        return summed([result], result.forces)

    def close(self) -> None:
        super().close()
        if self.split_pme is not None:
            vars(self.split_pme).pop("part", None)
