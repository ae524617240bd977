"""A domain of a :class:`DistributedNonbonded`."""

from dataclasses import replace

from ...model import Indices, Particles, Result, Settings, summed, uses_mesh
from ...opencl import Device, Workspace, explains_faults, new_queue
from ...opencl.staging import staging_for
from ..energies import tensor_of
from ..force_field import ForceField
from ..particle_parameters import ParticleParameters
from ..pipeline import Queues
from ..pme.mesh import Meshes
from ..pme.parameters import PmeGrid
from ..pme.part import ENERGY_SLOT, MeshPart, PartPme, Share
from .domain import Domain


@explains_faults
class RankDomain(Domain):
    """It starts empty and holds a part of the mesh. After that part's steps it needs ``launch_mesh(())``."""

    def __init__(self, particles: Particles, settings: Settings, device: Device, memory: str | None) -> None:
        workspace, self._staging = Workspace(device), staging_for(device, memory)
        local, mesh, remote = (new_queue(device, name) for name in ("local", "mesh", "nonlocal"))
        parameters = ParticleParameters(particles, settings)
        pme = PartPme(Meshes(workspace, mesh, parameters)) if uses_mesh(settings) else None
        self._start(workspace, ForceField(parameters, pme), Queues(local, local, mesh, remote), self._staging)
        self.assign(())

    def new_part(self, grid: PmeGrid, share: Share, visitors: Indices) -> MeshPart:
        """Take this share of a grid, after :meth:`assign`."""
        assert isinstance(self._pme, PartPme)
        self._pme.part = MeshPart(self._pme.meshes, self._staging, grid, share, visitors)
        return self._pme.part

    def with_mesh_sums(self, result: Result) -> Result:
        """Return what ``wait_local`` has given, with the part's energies and virial if those were wanted."""
        if not isinstance(self._pme, PartPme) or (result.terms is None and result.virial is None):
            return result
        sums = self._pme.part.take_sums()
        if result.virial is not None:
            result = replace(result, virial=result.virial + tensor_of(sums))
        if result.terms is not None:
            for name, energy in zip(self._pme.energy_names, sums[ENERGY_SLOT:].tolist(), strict=True):
                result.terms[name] += energy
        return summed([result], result.forces)

    def close(self) -> None:
        super().close()
        if self._pme is not None:
            vars(self._pme).pop("part", None)
