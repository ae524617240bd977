"""The memory modes: four ways for the host and a device to take turns with the same bytes."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model import InputError
from .devices import Device
from .memory import FLAGS, SMALLEST, PinnedPair, Workspace
from .timeline import noted

ACCESS = cl.map_flags.READ | cl.map_flags.WRITE
EVERYTHING, NOTHING = slice(None), slice(0)
PAGE = 4096  # bytes
COARSE_GRAIN_BUFFER, FINE_GRAIN_BUFFER = 1, 2  # CL_DEVICE_SVM_*; a pyopencl built for OpenCL 1.2 lacks them
SVM_ALIGNMENT = 128  # bytes; the largest that every driver must grant


class Staging(ABC):
    """Bytes that belong to the host at first, start as zeros, and are handed over on one in-order queue.

    A hand-over names the part that the other side is going to read; ``NOTHING`` passes ownership only.
    Handing over to the side that already has them does no harm.
    """

    mode: ClassVar[str]
    svm_needed: ClassVar[int] = 0  # the capability for shared virtual memory that the mode needs, if any
    host: NDArray[np.uint8]  # the bytes, always at the same address. Touch them only while the host has them
    buffer: Any  # the same, as a kernel's argument
    direct: Any = None  # if kernels can reach `host` itself with no hand-over, the argument for that

    @abstractmethod
    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, size: int) -> None: ...

    @classmethod
    def suits(cls, device: Device) -> bool:
        """Say whether the device has this mode."""
        return not cls.svm_needed or bool(_svm_capabilities(device) & cls.svm_needed)

    @abstractmethod
    def to_device(self, part: slice = EVERYTHING) -> None:
        """Give the bytes to the commands that are enqueued from now on."""

    @abstractmethod
    def to_host(self, last: cl.Event, part: slice = EVERYTHING) -> cl.Event:
        """Take them back after the last command that uses them; the host has them from the returned event."""


class Pinned(Staging):
    """A buffer in the device's own memory, and copies to and from page-locked host memory."""

    mode = "pinned"

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, size: int) -> None:
        self._pair = PinnedPair(workspace, queue, "uchar", size)
        self.host, self.buffer = self._pair.host, self._pair.buffer.handle
        self.direct = self._pair.direct and self._pair.direct.handle

    def to_device(self, part: slice = EVERYTHING) -> None:
        if part is not NOTHING:
            self._pair.upload(part.stop, start=part.start or 0)

    def to_host(self, last: cl.Event, part: slice = EVERYTHING) -> cl.Event:
        return last if part is NOTHING else self._pair.download(part.stop, start=part.start or 0)


class Mapping(Staging):
    """Memory that is mapped while the host has it. The driver moves it if the device cannot reach it."""

    def _start(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._maps: list[Any] = []  # one while the host has the bytes
        self.to_host(None).wait()
        self.host[:] = 0
        _outlive_commands(self, queue, self._maps)

    @abstractmethod
    def _map(self) -> tuple[Any, cl.Event]:
        """Enqueue the mapping of all the bytes; return what can release it, and its event."""

    def to_device(self, part: slice = EVERYTHING) -> None:
        if self._maps:
            noted("unmap", self._queue, self._maps.pop().release(self._queue))

    def to_host(self, last: cl.Event, part: slice = EVERYTHING) -> cl.Event:
        if not self._maps:
            mapping, event = self._map()
            self._maps.append(mapping)
            self._mapped = noted("map", self._queue, event)
        return self._mapped


class Mapped(Mapping):
    """A buffer that lies in the host's memory."""

    mode = "mapped"

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, size: int) -> None:
        size = max(size, SMALLEST)
        # Drivers use the host's memory in place only if it is whole pages.
        padded = np.empty(size + 2 * PAGE, np.uint8)
        pages = padded[-padded.ctypes.data % PAGE :][: size + -size % PAGE]
        context = workspace.device.context
        self.buffer = cl.Buffer(context, FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, hostbuf=pages)
        self.host = pages[:size]
        self._start(queue)

    def _map(self) -> tuple[Any, cl.Event]:
        array, event = cl.enqueue_map_buffer(
            self._queue, self.buffer, ACCESS, 0, self.host.shape, np.uint8, is_blocking=False
        )
        return array.base, event


class CoarseSvm(Mapping):
    """Shared virtual memory that is coherent at each map and unmap."""

    mode = "svm-coarse"
    svm_needed = COARSE_GRAIN_BUFFER

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, size: int) -> None:
        self.host, self.buffer = _shared(workspace.device, size, 0)
        self._start(queue)

    def _map(self) -> tuple[Any, cl.Event]:
        mapping = self.buffer.map(self._queue, flags=ACCESS, is_blocking=False)
        return mapping, mapping.event


class FineSvm(Staging):
    """Shared virtual memory that is coherent whenever a command starts or ends, so hand-overs are free."""

    mode = "svm-fine"
    svm_needed = FINE_GRAIN_BUFFER

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, size: int) -> None:
        self.host, self.buffer = _shared(workspace.device, size, cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER)
        self.host[:] = 0
        _outlive_commands(self, queue)

    def to_device(self, part: slice = EVERYTHING) -> None:
        pass

    def to_host(self, last: cl.Event, part: slice = EVERYTHING) -> cl.Event:
        return last


MODES: dict[str, type[Staging]] = {kind.mode: kind for kind in (Pinned, Mapped, CoarseSvm, FineSvm)}


def modes_of(device: Device) -> list[str]:
    """Return the names of the modes that a device has."""
    return [name for name, kind in MODES.items() if kind.suits(device)]


def staging_for(device: Device, mode: str | None) -> type[Staging]:
    """Return the named mode; by default ``pinned`` for a device with memory of its own, else a shared one."""
    if mode is None:
        if not device.handle.host_unified_memory:
            return Pinned
        return FineSvm if FineSvm.suits(device) else Mapped
    if not isinstance(mode, str) or mode not in MODES:
        raise InputError(f"memory is {mode!r}; choose from {', '.join(MODES)}")
    if not MODES[mode].suits(device):
        raise InputError(f"{device.name} has no {mode} memory; choose from {', '.join(modes_of(device))}")
    return MODES[mode]


def _svm_capabilities(device: Device) -> int:
    try:
        return int(device.handle.svm_capabilities)
    except (cl.Error, AttributeError):  # the driver, or pyopencl's build, is older than OpenCL 2.0
        return 0


def _shared(device: Device, size: int, grain: int) -> tuple[NDArray, cl.SVM]:
    """Allocate shared virtual memory. It has no queue: PoCL 3.0 corrupts the heap in an enqueued free."""
    flags = cl.svm_mem_flags.READ_WRITE | grain
    host = cl.svm_empty(device.context, flags, max(size, SMALLEST), np.uint8, alignment=SVM_ALIGNMENT)
    return host, cl.SVM(host)


def _outlive_commands(staging: Staging, queue: cl.CommandQueue, maps: Sequence[Any] = ()) -> None:
    """Keep host memory alive until the queue has finished. A driver does that for its own memory only."""

    def retire(_buffer: object) -> None:
        for mapping in maps:
            mapping.release(queue)
        queue.finish()

    weakref.finalize(staging, retire, staging.buffer).atexit = False
