"""Checks on positions and forces that a caller may keep on the device, as ``pyopencl.array.Array``."""

from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from ..model import InputError
from ..model.arrays import as_output, as_positions
from .devices import Device

__all__ = ["DeviceArray", "events_of", "output_on", "positions_on"]


def positions_on(device: Device, positions: Any, atoms: int, name: str = "positions") -> Any:
    """Return N × 3 coordinates, uncopied, on the host or on this device."""
    if isinstance(positions, DeviceArray):
        return _checked(device, positions, atoms, name)
    return as_positions(positions, atoms, name)


def output_on(device: Device, out: object, atoms: int) -> Any:
    """Return the caller's array for forces, on the host or on this device."""
    return _checked(device, out, atoms, "out") if isinstance(out, DeviceArray) else as_output(out, atoms)


def events_of(array: DeviceArray) -> list[cl.Event]:
    """Return the commands that must end before an array is used, flushed so that any queue can wait."""
    for event in array.events:
        if event.command_type != cl.command_type.USER:
            event.command_queue.flush()
    return list(array.events)


def _checked(device: Device, array: DeviceArray, atoms: int, name: str) -> DeviceArray:
    if array.shape != (atoms, 3) or array.dtype not in (np.float32, np.float64):
        raise InputError(
            f"{name} must be float32 or float64 of shape ({atoms}, 3), but is {array.dtype} of "
            f"shape {array.shape}"
        )
    if atoms and not (array.flags.c_contiguous and isinstance(array.base_data, cl.MemoryObjectHolder)):
        raise InputError(
            f"{name} must be C-contiguous and lie in a buffer; make it with the default allocator"
        )
    if array.context != device.context:
        raise InputError(f"{name} belongs to another OpenCL context; make it on the calculator's .queue")
    return array
