"""PME's reciprocal sum, as a force term."""

import math
from collections.abc import Mapping, Sequence

from ...model import COULOMB, Settings, ewald_alpha
from ...opencl import Buffer
from ..box import Box
from ..forces.term import Enqueue, ForceTerm, Locality
from .mesh import Mesh, Meshes


def background_energy(settings: Settings) -> float:
    """Return the energy of the background that neutralises a unit charge, times the volume, over k."""
    return -math.pi / (2 * ewald_alpha(settings) ** 2)


class Pme(ForceTerm):
    """The reciprocal sum and the neutralising background, for a domain that holds the whole system."""

    energy_names = ("coulomb_reciprocal",)
    on_mesh = True

    def __init__(self, meshes: Meshes) -> None:
        self.meshes, self._background = meshes, COULOMB * background_energy(meshes.parameters.settings)

    def reset(self) -> None:
        self.meshes.discard_charges()

    def launches(self, locality: Locality, box: Box, with_sums: bool) -> Sequence[Enqueue]:
        if not locality.is_local:
            return ()
        sums = locality.mesh_output.mesh_sums if with_sums else None
        slot = locality.defines["SUM_COULOMB_RECIPROCAL"]
        return self._launches(self.meshes.for_grid(box.pme_grid), locality, sums, int(slot))

    def host_energies(self, volume: float) -> Mapping[str, float]:
        return {"coulomb_reciprocal": self.host_virial(volume)}

    def host_virial(self, volume: float) -> float:
        return self.share * self._background * self.meshes.parameters.net_charge**2 / volume

    def _launches(self, mesh: Mesh, locality: Locality, sums: Buffer | None, slot: int) -> Sequence[Enqueue]:
        return mesh.evaluating(locality.i, locality.mesh_output, sums, slot)
