"""Turning the driver's errors into nbocl's. Drivers allocate lazily, so almost any call may fail."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import pyopencl as cl

from ..model import DeviceError
from ..model.errors import host_memory_error

Class = TypeVar("Class", bound=type)
SHORTAGES = ("MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_RESOURCES", "INVALID_BUFFER_SIZE")


def device_error(error: cl.Error | MemoryError) -> DeviceError:
    """Return the error that says what to do about the driver's, or about Python's lack of memory."""
    if not isinstance(error, cl.Error) or "OUT_OF_HOST_MEMORY" in str(error):
        return host_memory_error(error)
    if isinstance(error, cl.MemoryError) or any(name in str(error) for name in SHORTAGES):
        return DeviceError(
            f"the device has too little memory ({error}); close other calculators and programs that use it, "
            "shorten the cutoff, or choose another device"
        )
    return DeviceError(f"the OpenCL driver failed ({error}); update it, or choose another device")


def explains_faults(cls: Class) -> Class:
    """Have a class's constructor and public methods raise ``DeviceError`` for the driver's or a shortage."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _explaining(method))
    return cls


def _explaining(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except (cl.Error, MemoryError) as error:
            raise device_error(error) from error

    return call
