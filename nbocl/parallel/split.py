"""A whole system's forces from one or more domains on a device."""

import numpy as np
from numpy.typing import NDArray

from ..engine import diagnosis
from ..engine.cell import Cell
from ..engine.constants import COORDINATE_BITS
from ..engine.domain import Domain
from ..engine.longrange import LongRange
from ..model.particles import Particles
from ..model.result import Result, summed
from ..model.settings import Settings
from ..opencl.devices import Device
from . import slabs


class Split:
    """Drives the domains and the long-range part through one evaluation at a time."""

    def __init__(self, device: Device, particles: Particles, settings: Settings, domains: int) -> None:
        self._particles, self._settings = particles, settings
        self.domains = [
            Domain(particles, settings, device, None if domains == 1 else ()) for _ in range(domains)
        ]
        self.offloads = [domain._offload for domain in self.domains]
        self.long_range = LongRange(device, particles, settings)
        self.long_range.serve(self.offloads[0])
        self._partition: slabs.Partition | None = None
        self._launching = False

    def launch(self, positions: NDArray, cell: Cell, energy: bool, virial: bool) -> None:
        """Enqueue all of an evaluation."""
        if self._launching:  # the last launch was interrupted, perhaps with charges on the mesh
            self.long_range.start_afresh()
        self._launching, self._cell = True, cell
        homes, halos = (
            ([positions], [positions[:0]]) if len(self.domains) == 1 else self._share_out(positions)
        )
        for domain, home in zip(self.domains, homes, strict=True):
            domain.launch_local(home, cell, energy, virial)  # type: ignore[arg-type]
        self.long_range.launch(self.offloads, cell, energy or virial)
        for domain, halo in zip(self.domains, halos, strict=True):
            domain.launch_nonlocal(halo)
            domain.copy_back_nonlocal()
            domain.copy_back_local()
        self._launching = False

    def has_settled(self) -> bool:
        """Say whether :meth:`wait` would return at once."""
        return all([offload.has_settled() for offload in self.offloads])

    def wait(self, out: NDArray | None) -> Result:
        """Return the evaluation's result."""
        if self._partition is None:
            return self.long_range.complete(self.domains[0].wait_local(out), self._cell)
        forces, parts = np.zeros((len(self._particles), 3)), []
        for domain, home, halo in zip(
            self.domains, self._partition.homes, self._partition.halos, strict=True
        ):
            forces[halo] += domain.wait_nonlocal()
            parts.append(domain.wait_local())
            forces[home] += parts[-1].forces
        if out is not None:
            np.copyto(out, forces)
        return self.long_range.complete(summed(parts, forces if out is None else out), self._cell)

    def close(self) -> None:
        """Wait for the device and free its memory."""
        self.long_range.start_afresh()
        for domain in self.domains:
            domain.close()

    def _share_out(self, positions: NDArray) -> tuple[list[NDArray], list[NDArray]]:
        usable = (np.abs(positions) < 2**COORDINATE_BITS).all(axis=1)
        if not usable.all():
            raise diagnosis.unusable_position(int(usable.argmin()), positions[usable.argmin()])
        box, cutoff, partition = self._cell.box, self._settings.cutoff, self._partition
        if partition is None or not partition.holds(positions, box, cutoff):
            self._partition = None
            partition = slabs.cut(positions, box, cutoff, self._particles.exclusions, len(self.domains))
            for domain, home, halo in zip(self.domains, partition.homes, partition.halos, strict=True):
                domain.assign(home, halo)
                self.long_range.serve(domain._offload)
            self._partition = partition
        return [positions[home] for home in partition.homes], [positions[halo] for halo in partition.halos]
