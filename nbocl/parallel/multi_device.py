"""A whole system's forces from one or more domains, on the devices of one context."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..engine.box import Box
from ..engine.diagnosis import check_usable
from ..engine.domain.calculator_domain import CalculatorDomain
from ..engine.particle_parameters import ParticleParameters
from ..engine.pme.mesh import Meshes
from ..model import Floats, Indices, InputError, Result, System, longest_cutoff, summed, uses_mesh
from ..model.particles import special_pairs
from ..opencl import Device, DeviceArray, Workspace, new_queue, staging_for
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
    """Takes a domain on each device through its steps, an evaluation at a time. The first has the mesh.

    A single domain evaluates the other terms of any ``system`` too.
    """

    def __init__(
        self, devices: list[Device], parameters: ParticleParameters, memory: str | None, system: System | None
    ) -> None:
        is_alone = len(devices) == 1
        self.parameters, settings = parameters, parameters.settings
        self.staging, self._meshes = staging_for(devices[0], memory), None
        workspaces = [Workspace(device) for device in devices]
        if uses_mesh(settings):
            self._meshes = Meshes(workspaces[0], new_queue(devices[0], "mesh"), self.parameters)
        shared = self.parameters, self.staging, self._meshes, is_alone, system
        self.domains = [CalculatorDomain(workspace, *shared) for workspace in workspaces]
        self.homes: list[Indices] = []  # each domain's atoms, once several have been given theirs
        self.halos: list[Indices] = []
        self._shares = shares_of_work(devices, uses_mesh(settings))
        self._halo_finder: Halos | None = None
        self._is_parked = False

    def only_domain(self, purpose: str) -> CalculatorDomain:
        """Return the only domain, for a purpose that several cannot serve."""
        if len(self.domains) > 1:
            raise InputError(
                f"{purpose} needs a single domain, and this calculator shares the atoms out among "
                f"{len(self.domains)} on the host; do without it, or use one device and one domain"
            )
        return self.domains[0]

    def launch(self, positions: NDArray | DeviceArray, box: Box, energy: bool, virial: bool) -> None:
        """Enqueue all of an evaluation."""
        if self._is_parked:
            self._set_parked(False)
        if len(self.domains) == 1:
            self.domains[0].launch_local(positions, box, energy, virial)  # type: ignore[arg-type]
            self.domains[0].launch_nonlocal()
        else:
            self._launch_slabs(positions, box, energy, virial)
        for domain in self.domains:
            domain.copy_back_nonlocal()
            domain.copy_back_local()

    def is_done(self) -> bool:
        """Say whether :meth:`wait` would return at once."""
        return all([domain.is_done() for domain in self.domains])

    def wait(self, out: NDArray | DeviceArray | None) -> Result:
        """Return the evaluation's result."""
        if len(self.domains) == 1:
            return self.domains[0].wait_local(out)
        forces, parts = np.zeros((len(self.parameters.atoms), 3)), []
        for domain, home, halo in zip(self.domains, self.homes, self.halos, strict=True):
            parts.append(domain.wait_local())
            forces[home] += parts[-1].forces
            forces[halo] += domain.wait_nonlocal()
        if out is not None:
            np.copyto(out, forces)
        return summed(parts, forces if out is None else out)

    def park(self) -> None:
        """Move every buffer to the host until the next launch."""
        if not self._is_parked:
            self._set_parked(True)

    def close(self) -> None:
        """Wait for the devices and free their memory."""
        for domain in self.domains:
            domain.close()

    def _set_parked(self, is_parked: bool) -> None:
        for domain in reversed(self.domains):  # the first has the mesh, which the others may still be using
            domain.migrate(to_host=is_parked)
        self._is_parked = is_parked

    def _launch_slabs(self, positions: NDArray, box: Box, energy: bool, virial: bool) -> None:
        if self._halo_finder is None or self._halo_finder.margin_used(positions, box.vectors) >= 1:
            self._cut(positions, box.vectors)
        if self._meshes is not None:
            self._meshes.begin_shared()
        for domain, home in zip(self.domains, self.homes, strict=True):
            domain.launch_local(positions.take(home, axis=0), box, energy, virial)  # type: ignore[arg-type]
        for domain in self.domains if self._meshes is not None else ():
            domain.launch_mesh(())
        for domain, halo in zip(self.domains, self.halos, strict=True):
            domain.launch_nonlocal(positions.take(halo, axis=0))

    def _cut(self, positions: NDArray, box: Floats | None) -> None:
        cutoff, atoms = longest_cutoff(self.parameters.settings), np.arange(len(positions))
        check_usable(atoms, positions)
        self._halo_finder = None
        axis, owners = slabs.cut(positions, box, cutoff, self._shares)
        finder = Halos(axis, positions, box, cutoff)
        self.homes = [np.flatnonzero(owners == domain) for domain in range(len(self.domains))]
        self.halos = finder.find(atoms, owners, special_pairs(self.parameters.particles), len(self.domains))
        for domain, home, halo in zip(self.domains, self.homes, self.halos, strict=True):
            domain.assign(home, halo)
        self._halo_finder = finder
