"""Buffers in page-locked host memory that an NVIDIA GPU's kernels read and write in place.

That saves the enqueue of a copy, which takes longer than a small one does. It needs ``cl_nv_create_buffer``,
which pyopencl does not wrap.
"""

import ctypes
import functools
import sysconfig
from collections.abc import Callable

import pyopencl as cl

from ..model import DeviceError
from .devices import Device

LOCATION_HOST = 1  # CL_MEM_LOCATION_HOST_NV


def has_host_buffers(device: Device) -> bool:
    """Say whether :func:`host_buffer` serves this device.

    The loader is looked up as on Linux. A running kernel must see the host's stores in their order, which
    Python can promise on x86 only.
    """
    suits = sysconfig.get_platform() == "linux-x86_64"
    return device.backend.is_nvidia and suits and "cl_nv_create_buffer" in device.handle.extensions


def host_buffer(device: Device, size: int) -> cl.Buffer:
    """Return such a buffer. It may stay mapped while kernels use it."""
    status, flags = ctypes.c_int(), cl.mem_flags.READ_WRITE
    create = _creator(device.handle.platform)
    handle = create(device.context.int_ptr, flags, LOCATION_HOST, size, None, ctypes.byref(status))
    if status.value:
        raise DeviceError(
            f"the host has too little memory for the driver to lock {size:,} bytes (error {status.value}); "
            "close other calculators and programs"
        )
    return cl.MemoryObject.from_int_ptr(handle, retain=False)


@functools.cache
def _creator(platform: cl.Platform) -> Callable[..., int]:
    pointer, flags = ctypes.c_void_p, ctypes.c_uint64
    find = ctypes.CDLL(cl._cl.__file__).clGetExtensionFunctionAddressForPlatform
    find.restype, find.argtypes = pointer, [pointer, ctypes.c_char_p]
    prototype = ctypes.CFUNCTYPE(pointer, pointer, flags, flags, ctypes.c_size_t, pointer, pointer)
    return prototype(find(platform.int_ptr, b"clCreateBufferNV"))
