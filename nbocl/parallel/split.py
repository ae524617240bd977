"""A whole system's forces from one or more domains, on the devices of one context."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..engine.analysis import Analysis
from ..engine.cell import Cell
from ..engine.diagnosis import check_usable
from ..engine.domain import Domain, check_count
from ..engine.editor import Editor
from ..engine.longrange import LongRange
from ..engine.offload import Offload
from ..engine.readout import read_result
from ..model.arrays import Floats, Indices
from ..model.draft import draft_of
from ..model.errors import InputError
from ..model.groups import Groups
from ..model.particles import Particles
from ..model.result import Result, summed
from ..model.settings import Settings, uses_pme
from ..opencl.arrays import DeviceArray
from ..opencl.devices import Device
from ..opencl.parking import Parked
from . import slabs
from .halos import Halos

MESH_WORK = 0.4
"""What the mesh costs, as a share of what all the pairs do."""


def shares_of_work(devices: Sequence[Device], with_mesh: bool) -> Floats:
    """Return each domain's share of the pairs. The first device has the mesh too, and perhaps only that."""
    of_device = np.array([1 / devices.count(device) for device in devices])
    strengths = of_device * [device.strength for device in devices]
    mesh = of_device * [MESH_WORK * (with_mesh and device == devices[0]) for device in devices]
    shares = np.maximum((1 + mesh.sum()) * strengths / strengths.sum() - mesh, 0)
    return shares / shares.sum()


class Split:
    """Drives a domain on each device, and the long-range part on the first, through one evaluation at a time.

    The arguments have been checked and the order is fixed, so it goes straight to the domains' machinery.

    Attributes:
        homes: Each domain's atoms, once several domains have been given theirs.
        halos: Likewise.
    """

    def __init__(
        self, devices: Sequence[Device], particles: Particles, settings: Settings, memory: str | None
    ) -> None:
        if len(devices) == 1:
            check_count(len(particles))
        self._particles = particles = draft_of(particles)
        self._settings = settings
        home = None if len(devices) == 1 else ()
        self.domains = [Domain(particles, settings, device, home, memory=memory) for device in devices]
        self.offloads = [domain._offload for domain in self.domains]
        self.long_range = LongRange(devices[0], particles, settings)
        self.long_range.serve(self.offloads[0])
        self.editor = Editor(particles, self.offloads[0], self.long_range) if len(devices) == 1 else None
        self._analysis: Analysis | None = None
        self.homes: list[Indices] = []
        self.halos: list[Indices] = []
        self._shares = shares_of_work(devices, uses_pme(settings))
        self._borders: Halos | None = None
        self._parked: Parked | None = None
        self._launching = False

    def only_offload(self, purpose: str) -> Offload:
        """Return the machinery of the only domain, for a purpose that several cannot serve."""
        if len(self.offloads) > 1:
            raise InputError(
                f"{purpose} needs a single domain, and this calculator shares the atoms out among "
                f"{len(self.offloads)} on the host; do without it, or use one device and one domain"
            )
        return self.offloads[0]

    def launch(self, positions: NDArray | DeviceArray, cell: Cell, energy: bool, virial: bool) -> None:
        """Enqueue all of an evaluation."""
        if self._parked is not None:
            self._parked.bring_back()
            self._parked = None
        if self._launching:  # the last launch was interrupted, perhaps with charges on the mesh
            self.long_range.start_afresh()
        self._cell, self._wanted = cell, (energy, virial)
        homes, halos = ([positions], [None]) if len(self.offloads) == 1 else self._share_out(positions)
        self._launching = True
        for offload, home in zip(self.offloads, homes, strict=True):
            offload.place_local(home, cell, energy or virial, virial)
        self.long_range.launch(self.offloads, cell, energy or virial)
        for offload, halo in zip(self.offloads, halos, strict=True):
            offload.launch_pairs()
            offload.launch_nonlocal(halo)
            offload.copy_back_nonlocal()
            offload.copy_back_local()
        self._launching = False

    def has_settled(self) -> bool:
        """Say whether :meth:`wait` would return at once."""
        return all([offload.has_settled() for offload in self.offloads])

    def wait(self, out: NDArray | DeviceArray | None) -> Result:
        """Return the evaluation's result."""
        atoms = len(self._particles)
        if len(self.offloads) == 1:
            forces = np.empty((atoms, 3)) if out is None else out
            self.offloads[0].settle()
            return self.long_range.complete(
                read_result(self.offloads[0], self._cell, forces, *self._wanted), self._cell
            )
        forces, parts = np.zeros((atoms, 3)), []
        for offload, home, halo in zip(self.offloads, self.homes, self.halos, strict=True):
            offload.settle()
            parts.append(read_result(offload, self._cell, np.empty((len(home), 3)), *self._wanted))
            forces[home] += parts[-1].forces
            for stage in offload.stages[1:]:
                forces[halo] += stage.port.forces
        if out is not None:
            np.copyto(out, forces)
        return self.long_range.complete(summed(parts, forces if out is None else out), self._cell)

    def wait_and_analyse(
        self, out: NDArray | DeviceArray | None, per_atom: bool, groups: Groups | None
    ) -> Result:
        """Return the only domain's result, with its energies by atom or by group."""
        result, offload = self.wait(out), self.offloads[0]
        if not offload.stages:
            return replace(result, atom_energies=np.zeros(0), potentials=np.zeros(0))
        if self._analysis is None or self._analysis.stage is not offload.stages[0]:
            self._analysis = Analysis(offload, self.long_range)
        try:
            energies, potentials = self._analysis.by_atom() if per_atom else (None, None)
            matrix = None if groups is None else self._analysis.by_group(groups)
        except BaseException:  # sums may be left behind
            self.long_range.start_afresh()
            offload._start_afresh()
            raise
        return replace(result, atom_energies=energies, potentials=potentials, groups=matrix)

    def change(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        """Give new parameters to some atoms of the only domain."""
        assert self.editor is not None
        if self._analysis is not None:
            self._analysis.forget_parameters()
        self.editor.change(atoms, changes)

    def park(self) -> None:
        """Move every buffer to the host until the next launch."""
        if self._parked is None:
            self._finish()
            owners = [(offload, offload.local_queue) for offload in self.offloads]
            self._parked = Parked(
                [*owners, (self.long_range, self.long_range.queue), (self._analysis, owners[0][1])]
            )

    def close(self) -> None:
        """Wait for the devices and free their memory."""
        self._parked = self._analysis = None
        self.long_range.start_afresh()
        for domain in self.domains:
            domain.close()

    def _finish(self) -> None:
        """Wait for every queue. After an error in one domain, the others may still be at work."""
        self.long_range.queue.finish()
        for offload in self.offloads:
            offload.nonlocal_queue.finish()
            offload.local_queue.finish()

    def _share_out(self, positions: NDArray) -> tuple[list[NDArray], list[NDArray]]:
        if self._borders is None or self._borders.wear(positions, self._cell.box) >= 1:
            self._cut(positions)
        homes, halos = (
            [positions.take(atoms, axis=0) for atoms in each] for each in (self.homes, self.halos)
        )
        return homes, halos

    def _cut(self, positions: NDArray) -> None:
        box, cutoff, atoms = self._cell.box, self._settings.cutoff, np.arange(len(positions))
        check_usable(atoms, positions)
        self._borders = None
        ruler, owners = slabs.cut(positions, box, cutoff, self._shares)
        borders = Halos(ruler, positions, box, cutoff)
        self.homes = [np.flatnonzero(owners == domain) for domain in range(len(self.domains))]
        self.halos = borders.find(atoms, owners, self._particles.exclusions, len(self.domains))
        for domain, home, halo in zip(self.domains, self.homes, self.halos, strict=True):
            domain.assign(home, halo)
            self.long_range.serve(domain._offload)
        self._borders = borders
