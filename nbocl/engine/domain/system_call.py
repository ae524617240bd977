"""The call of a :class:`Nonbonded` that holds the whole system in one domain."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...model import Groups, Indices, InputError, OutOfRangeError, Result, System, uses_mesh
from ...opencl import Device, Staging, Workspace, new_queue
from ..box import Box
from ..decomposition import Decomposition
from ..diagnosis import unheld_constraint
from ..force_field import ForceField
from ..forces.term import Queues
from ..particle_parameters import ParticleParameters
from ..pme.mesh import Meshes
from ..pme.pme import Pme
from .call import Call


class SystemCall(Call):
    """It evaluates the other terms of any ``system`` too, takes new parameters, and decomposes energies."""

    _decomposition: Decomposition | None = None

    def __init__(
        self, device: Device, parameters: ParticleParameters, staging: type[Staging], system: System | None
    ) -> None:
        workspace, local, pme = Workspace(device), new_queue(device, "local"), None
        if uses_mesh(parameters.settings):
            pme = Pme(Meshes(workspace, new_queue(device, "mesh"), parameters))
        if system is not None and len(system._sites.indices):
            self._sites, parameters.atoms["is_site"][system._sites.indices] = system._sites, True
        self._constraints = None if system is None else system.constraints
        queues = Queues(local, local, local if pme is None else pme.meshes.queue, local)
        super().__init__(workspace, ForceField(parameters, pme, system), queues, staging)
        self.assign(np.arange(len(parameters.atoms)), np.arange(0))

    def set_parameters(self, changes: Mapping[str, float]) -> None:
        if self._decomposition is not None:
            self._decomposition.forget_parameters()
        self.is_current = False
        super().set_parameters(changes)

    @property
    def box(self) -> Box:
        """That of the last evaluation."""
        return self._box

    @property
    def wanted(self) -> tuple[bool, bool]:
        """Whether the last evaluation had the energy, and the virial. The same again needs no new kernel."""
        return self._energy, self._virial

    def diagnose(self, crowded: int = 0) -> InputError:
        error = super().diagnose(crowded)
        if self._constraints is None or not isinstance(error, OutOfRangeError):
            return error
        cause = unheld_constraint(self._constraints, self._positions(self._box), self._box.vectors)
        return error if cause is None else type(error)(f"{cause}. As it is, {str(error).partition(';')[0]}")

    def staging_array(self, dtype: DTypeLike) -> NDArray:
        """Return the array from which the device takes the positions."""
        return self.given[0].views[np.dtype(dtype).itemsize == 8] if self.given else np.empty((0, 3), dtype)

    def update(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        """Give checked values to these atoms. They go to the device with the next launch."""
        if self._decomposition is not None:
            self._decomposition.forget_parameters()
        self.pipeline.force_field.parameters.update(atoms, changes, self.pipeline.excluded[0].of_i)

    def decompose(self, result: Result, per_atom: bool, groups: Groups | None) -> Result:
        """Return the result that ``wait_local`` has just given, with its energies by atom or by group."""
        if not self.pipeline.localities:
            return replace(result, atom_energies=np.zeros(0), potentials=np.zeros(0))
        self.dismiss()
        self.is_current = groups is None  # a group's own potential takes the place of the mesh's
        if self._decomposition is None or self._decomposition.locality is not self.pipeline.localities[0]:
            self._decomposition = Decomposition(self.pipeline, self.diagnose)
        try:
            energies, potentials = self._decomposition.by_atom(self._box) if per_atom else (None, None)
            matrix = None if groups is None else self._decomposition.by_group(self._box, groups)
        except BaseException:  # sums may be left behind
            self.reset()
            raise
        return replace(result, atom_energies=energies, potentials=potentials, groups=matrix)
