"""Where a zone's positions wait for the device."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..opencl import memory
from ..opencl.arrays import DeviceArray, events_of
from ..opencl.devices import Device
from ..opencl.host import copy_on_host
from ..opencl.staging import Staging


class Inlet:
    """The last positions that a zone was given. It outlasts layouts, so that an evaluation can be done again.

    They are kept unrounded, since only the device knows which image it will want.

    Attributes:
        views: The staging's bytes as N × 3 of float32, and of float64.
        doubles: Whether the positions are float64.
        on_device: Whether they came from the device, and so lie in a buffer there and not in the staging.
    """

    def __init__(self, device: Device, queue: cl.CommandQueue, atoms: int, staging: type[Staging]) -> None:
        self._device, self._queue = device, queue
        self.staging = staging(device, queue, 24 * atoms)
        self._parts = slice(12 * atoms), slice(24 * atoms)
        self.views = [
            self.staging.host[part].view(dtype).reshape(atoms, 3)
            for part, dtype in zip(self._parts, (np.float32, np.float64), strict=True)
        ]
        self.doubles, self.on_device = True, False
        self._kept: cl.Buffer | None = None

    @property
    def positions(self) -> NDArray:
        """The positions on the host, in nm. Those on the device have to be fetched, which is slow."""
        view = self.views[self.doubles]
        if not self.on_device:
            return view
        return memory.read(self._queue, self._kept, view.dtype)[: view.size].reshape(view.shape)

    def fill(self, positions: NDArray | DeviceArray) -> None:
        """Copy positions in, unless the caller wrote them in place."""
        self.doubles, self.on_device = positions.dtype != np.float32, isinstance(positions, DeviceArray)
        if self.on_device:
            self._keep(positions)
        elif positions is not self.views[self.doubles]:
            copy_on_host(self.views[self.doubles], positions, self._device)

    def hand_over(self) -> Any:
        """Give the positions to the device, and return the kernel argument that holds them."""
        if self.on_device:
            return self._kept
        self.staging.to_device(self._parts[self.doubles])
        return self.staging.buffer

    def _keep(self, array: DeviceArray) -> None:
        if self._kept is None:
            self._kept = memory.empty(self._device, self.staging.host.nbytes)
        wait_for = events_of(array)
        # With this event on the array, whatever the caller does to it next waits for the copy.
        array.add_event(
            memory.copy(self._queue, self._kept, array.base_data, wait_for, array.nbytes, array.offset)
        )
