"""A domain of a :class:`Nonbonded`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ...model import Groups, Indices, Result, System
from ...model.molecules import Molecules
from ...opencl import DeviceArray, Staging, Workspace, new_queue
from ..box import checked_box
from ..decomposition import Decomposition
from ..force_field import ForceField
from ..particle_parameters import ParticleParameters
from ..pipeline import Queues
from ..pme.exchange import SharedMeshPme
from ..pme.mesh import Meshes
from ..pme.pme import Pme
from .domain import Domain


class CalculatorDomain(Domain):
    """It takes a domain's steps, shares its parameters and meshes with its peers, and can do more if alone.

    Alone it holds the whole system, with the other terms of any ``system``. Otherwise it starts empty, and
    with PME needs ``launch_mesh(())`` once all domains have had their local launch.
    """

    _decomposition: Decomposition | None = None

    def __init__(
        self,
        workspace: Workspace,
        parameters: ParticleParameters,
        staging: type[Staging],
        meshes: Meshes | None,
        is_alone: bool,
        system: System | None,
    ) -> None:
        local, halo, pme = new_queue(workspace.device, "local"), new_queue(workspace.device, "nonlocal"), None
        if meshes is not None:
            remote = None if workspace.device == meshes.workspace.device else (local, halo)
            pme = Pme(meshes) if is_alone else SharedMeshPme(meshes, remote)
        queues = Queues(local, local, local if meshes is None else meshes.queue, halo)
        self._start(workspace, ForceField(parameters, pme, system), queues, staging)
        self.assign(np.arange(len(parameters.atoms) * is_alone))
        self._molecules = None if system is None else Molecules.where_needed(system)

    @property
    def joins_molecules(self) -> bool:
        """Whether the host makes molecules whole before each evaluation."""
        return self._molecules is not None

    def launch_local(
        self,
        positions: ArrayLike | DeviceArray,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
    ) -> None:
        if self._molecules is not None:
            given = positions.get() if isinstance(positions, DeviceArray) else np.asarray(positions)
            vectors = checked_box(self._pipeline.force_field.settings, box, self._box).vectors
            positions = self._molecules.joined(given, vectors)
        super().launch_local(positions, box, energy, virial)

    def parameter_values(self) -> Mapping[str, float]:
        """Return the present values of the named parameters."""
        return self._pipeline.force_field.parameter_values

    def set_parameters(self, changes: Mapping[str, float]) -> None:
        """Change some of those. No evaluation may be pending."""
        if self._decomposition is not None:
            self._decomposition.forget_parameters()
        self._pipeline.set_parameters(np.array([list({**self.parameter_values(), **changes}.values())]))

    def is_done(self) -> bool:
        """Say whether the waits would return at once."""
        return self._wait(self._scheduler.is_accepted)

    def staging(self, dtype: DTypeLike) -> NDArray:
        """Return the array from which the device takes the home positions."""
        given = self._scheduler.given
        return given[0].views[np.dtype(dtype).itemsize == 8] if given else np.empty((0, 3), dtype)

    def update(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        """Give checked values to these atoms. They go to the device with the next launch."""
        if self._decomposition is not None:
            self._decomposition.forget_parameters()
        self._pipeline.force_field.parameters.update(atoms, changes, self._pipeline.excluded[0].of_i)

    def decompose(self, result: Result, per_atom: bool, groups: Groups | None) -> Result:
        """Return the result that ``wait_local`` has just given, with its energies by atom or by group."""
        if not self._pipeline.localities or self._box is None:
            return replace(result, atom_energies=np.zeros(0), potentials=np.zeros(0))
        if self._decomposition is None or self._decomposition.locality is not self._pipeline.localities[0]:
            self._decomposition = Decomposition(self._pipeline, self._scheduler.diagnose)
        try:
            energies, potentials = self._decomposition.by_atom(self._box) if per_atom else (None, None)
            matrix = None if groups is None else self._decomposition.by_group(self._box, groups)
        except BaseException:  # sums may be left behind
            self._scheduler.reset()
            raise
        return replace(result, atom_energies=energies, potentials=potentials, groups=matrix)

    def migrate(self, to_host: bool) -> None:
        """Wait for its queues, and move every buffer to the host, or back."""
        for queue in self._pipeline.queues:
            queue.finish()
        self._pipeline.workspace.migrate(self.queue, to_host)
