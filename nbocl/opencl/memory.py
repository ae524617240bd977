"""Device buffers, and copies to, from and between them."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..model.errors import DeviceError
from .devices import Device
from .timeline import noted

FLAGS = cl.mem_flags
SMALLEST = 16  # bytes; OpenCL has no empty buffers


def check_room(device: Device, size: int, purpose: str, remedy: str) -> None:
    """Raise unless the device can hold a buffer of this many bytes."""
    if size > device.handle.max_mem_alloc_size:
        raise DeviceError(
            f"{purpose} would take {size / 2**30:.3g} GiB, but {device.name} allows "
            f"{device.handle.max_mem_alloc_size / 2**30:.3g} GiB in one buffer; {remedy}"
        )


def empty(device: Device, size: int) -> cl.Buffer:
    """Return a buffer of this many bytes, with no contents."""
    return cl.Buffer(device.context, FLAGS.READ_WRITE, max(int(size), SMALLEST))


def filled(device: Device, values: ArrayLike, dtype: DTypeLike | None = None) -> cl.Buffer:
    """Return a buffer that holds a copy of the values."""
    array = np.ascontiguousarray(values, dtype)
    if array.nbytes == 0:
        return empty(device, 0)
    return cl.Buffer(device.context, FLAGS.READ_WRITE | FLAGS.COPY_HOST_PTR, hostbuf=array)


def zeros(device: Device, size: int) -> cl.Buffer:
    """Return a buffer of this many zero bytes."""
    return filled(device, np.zeros(size, np.uint8))


def write(queue: cl.CommandQueue, buffer: cl.Buffer, values: NDArray) -> None:
    """Copy values to the start of a buffer, and wait for that."""
    cl.enqueue_copy(queue, buffer, np.ascontiguousarray(values))


def clear(queue: cl.CommandQueue, buffer: cl.Buffer) -> cl.Event:
    """Enqueue the zeroing of a whole buffer."""
    return cl.enqueue_fill_buffer(queue, buffer, np.uint32(0), 0, buffer.size)


def read(queue: cl.CommandQueue, buffer: cl.Buffer, dtype: DTypeLike) -> NDArray:
    """Wait for the queue, and return a copy of a whole buffer."""
    array = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, array, buffer)
    return array


def copy(
    queue: cl.CommandQueue,
    target: cl.Buffer,
    source: cl.Buffer,
    wait_for: Sequence[cl.Event] | None = None,
    size: int | None = None,
    start: int = 0,
) -> cl.Event:
    """Enqueue a copy of a whole buffer, or of ``size`` bytes from ``start`` on, to the start of another."""
    size = source.size if size is None else size
    event = cl.enqueue_copy(queue, target, source, byte_count=size, src_offset=start, wait_for=wait_for)
    return noted("copy", queue, event)


def migrate(
    queue: cl.CommandQueue,
    buffers: Sequence[cl.Buffer],
    wait_for: Sequence[cl.Event] | None = None,
    flags: int = 0,
) -> cl.Event:
    """Enqueue the move of buffers to the queue's device, or to where the flags say."""
    return noted("migrate", queue, cl.enqueue_migrate_mem_objects(queue, buffers, flags, wait_for))


class Exchange:
    """A device buffer with a twin in pinned host memory. Copies between the two do not block.

    Attributes:
        host: The twin's bytes. Leave them alone between a copy's start and its end.
        buffer: For kernels. It starts as zeros.
    """

    def __init__(self, device: Device, queue: cl.CommandQueue, size: int) -> None:
        size = max(size, SMALLEST)
        self._queue = queue
        self.buffer = zeros(device, size)
        pinned = cl.Buffer(device.context, FLAGS.READ_WRITE | FLAGS.ALLOC_HOST_PTR, size)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        self.host, _ = cl.enqueue_map_buffer(queue, pinned, access, 0, (size,), np.uint8)
        self.host[:] = 0
        self._copy: cl.Event | None = None  # dropping the event of a running copy would block

    def upload(self, end: int | None = None, start: int = 0) -> cl.Event:
        """Enqueue a copy of the bytes up to ``end``, or all, to the device."""
        self._copy = cl.enqueue_copy(
            self._queue, self.buffer, self.host[start:end], dst_offset=start, is_blocking=False
        )
        return noted("upload", self._queue, self._copy)

    def download(self, end: int | None = None, start: int = 0) -> cl.Event:
        """Enqueue a copy of the bytes up to ``end``, or all, to the host."""
        self._copy = cl.enqueue_copy(
            self._queue, self.host[start:end], self.buffer, src_offset=start, is_blocking=False
        )
        return noted("download", self._queue, self._copy)
