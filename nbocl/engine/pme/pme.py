"""The reciprocal sums of PME and LJ-PME, as a force term."""

import math
from collections.abc import Mapping, Sequence

from ...model import Settings, coulomb_constant, ewald_alpha, uses_pme
from ...opencl import Buffer, Launch, fusion
from ..box import Box
from ..forces.term import Enqueue, ForceTerm, Locality
from .mesh import Mesh, Meshes
from .parameters import step_grid


def background_energy(settings: Settings) -> float:
    """Return the energy of the background that neutralises a unit charge, times the volume, over k."""
    return -math.pi / (2 * ewald_alpha(settings) ** 2) if uses_pme(settings) else 0.0


class Pme(ForceTerm):
    """The reciprocal sums and the neutralising background, for a domain that holds the whole system.

    With ``has_step_mesh``, evaluations without sums use the grid and the α of ``step_grid``.
    """

    on_mesh = True

    def __init__(self, meshes: Meshes, has_step_mesh: bool = False) -> None:
        self.meshes, self.has_step_mesh, settings = meshes, has_step_mesh, meshes.parameters.settings
        self._background = coulomb_constant(settings) * background_energy(settings)
        # One for each layer of the mesh, in slots that follow each other.
        self.energy_names = ("coulomb_reciprocal",) * uses_pme(settings) + (
            "lj_reciprocal",
        ) * settings.lj_pme

    def reset(self) -> None:
        self.meshes.discard_charges()

    def launches(self, locality: Locality, box: Box, with_sums: bool) -> Sequence[Enqueue]:
        if not locality.is_local:
            return ()
        return self._launches(self._mesh_for(box, with_sums), locality, *self._sums_for(locality, with_sums))

    def stages(self, locality: Locality, box: Box, with_sums: bool) -> list[Launch]:
        """Return the launches for a fused one to take as its stages."""
        mesh = self._mesh_for(box, with_sums)
        return mesh.stages(locality.i, locality.mesh_output, *self._sums_for(locality, with_sums))

    def host_energies(self, volume: float) -> Mapping[str, float]:
        return {"coulomb_reciprocal": self.host_virial(volume)}

    def host_virial(self, volume: float) -> float:
        return self.share * self._background * self.meshes.parameters.charges.total**2 / volume

    def _mesh_for(self, box: Box, with_sums: bool) -> Mesh:
        grid = box.pme_grid
        if grid is not None and self.has_step_mesh and not with_sums:
            grid = step_grid(self.meshes.parameters.settings, grid)
        return self.meshes.for_grid(grid)

    def _sums_for(self, locality: Locality, with_sums: bool) -> tuple[Buffer | None, int]:
        """Return the sums to add to, if any, and the first energy's slot in them."""
        slot = int(locality.defines[f"SUM_{self.energy_names[0].upper()}"])
        return locality.mesh_output.mesh_sums if with_sums else None, slot

    def _launches(self, mesh: Mesh, locality: Locality, sums: Buffer | None, slot: int) -> Sequence[Enqueue]:
        workspace, stages = locality.workspace, mesh.stages(locality.i, locality.mesh_output, sums, slot)
        if not fusion.fuses(workspace, locality.i.atoms):
            return [launch for launch in stages if launch.groups]
        whole = fusion.Fusion(workspace)
        code = whole.code([fusion.Stage(launch) for launch in stages])
        crew = fusion.full_crew(workspace.device, locality.i.atoms * workspace.replicas)
        half = crew._replace(groups=-(-crew.groups // 2))  # the rest of the device is for the pair kernel
        return [whole.launch("fused.cl", "run_stages", {"stages": code}, half)]
