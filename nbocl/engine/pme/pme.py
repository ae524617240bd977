"""The reciprocal sums of PME and LJ-PME, as a force term."""

import math
from collections.abc import Mapping, Sequence

from ...model import Settings, coulomb_constant, ewald_alpha, uses_pme
from ...opencl import Buffer
from ..box import Box
from ..forces.term import Enqueue, ForceTerm, Locality
from .mesh import Mesh, Meshes


def background_energy(settings: Settings) -> float:
    """Return the energy of the background that neutralises a unit charge, times the volume, over k."""
    return -math.pi / (2 * ewald_alpha(settings) ** 2) if uses_pme(settings) else 0.0


class Pme(ForceTerm):
    """The reciprocal sums and the neutralising background, for a domain that holds the whole system."""

    on_mesh = True

    def __init__(self, meshes: Meshes) -> None:
        self.meshes, settings = meshes, meshes.parameters.settings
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
        sums = locality.mesh_output.mesh_sums if with_sums else None
        slot = locality.defines[f"SUM_{self.energy_names[0].upper()}"]
        return self._launches(self.meshes.for_grid(box.pme_grid), locality, sums, int(slot))

    def host_energies(self, volume: float) -> Mapping[str, float]:
        return {"coulomb_reciprocal": self.host_virial(volume)}

    def host_virial(self, volume: float) -> float:
        return self.share * self._background * self.meshes.parameters.charges.total**2 / volume

    def _launches(self, mesh: Mesh, locality: Locality, sums: Buffer | None, slot: int) -> Sequence[Enqueue]:
        return mesh.evaluating(locality.i, locality.mesh_output, sums, slot)
