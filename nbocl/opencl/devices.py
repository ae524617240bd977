"""Finding and choosing OpenCL devices."""

import functools
import os
import re
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import pyopencl as cl

from ..model import DeviceError, InputError
from .backends import BACKENDS, Backend
from .cache import ensure_cache_folder
from .driver_list import restore_driver_list

POCL = "Portable Computing Language"
INSTALL_ADVICE = (
    "install your GPU's OpenCL driver, or PoCL for the CPU (pocl-binary-distribution from PyPI, "
    "pocl-opencl-icd from Debian or pocl-cpu from conda-forge)"
)

_creating = threading.Lock()  # a cache alone would let two threads each make their own context


@dataclass(frozen=True)
class Device:
    """An OpenCL device, and the set of kernels that it is to run.

    Attributes:
        peers: All the devices of its context, if it shares one.
    """

    index: int
    name: str
    kind: str
    platform: str
    version: str
    compute_units: int
    memory: int
    kernels: str
    handle: cl.Device = field(repr=False)
    peers: tuple[cl.Device, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.platform}, {self.kernels} kernels)"

    @property
    def backend(self) -> Backend:
        """What its set of kernels can do."""
        return BACKENDS[self.kernels]

    @property
    def context(self) -> cl.Context:
        """The one context of this device and its peers, which lets calculators share compiled programs."""
        with _creating:
            return _context(self.peers or (self.handle,))

    @property
    def strength(self) -> int:
        """A rough measure of speed, for comparing devices of one platform."""
        return self.compute_units * max(self.handle.max_clock_frequency, 1)

    @property
    def most_sub_devices(self) -> int:
        """Into how many equal parts it can be divided."""
        if cl.device_partition_property.EQUALLY not in self.handle.partition_properties:
            return 1
        return min(self.handle.partition_max_sub_devices, self.compute_units)


Choice = Device | int | str | None


def list_devices() -> list[Device]:
    """Return every device: the strongest GPU first, and among CPUs the one that has tuned kernels."""
    handles = sorted(_handles(), key=_rank)
    return [_describe(index, handle) for index, handle in enumerate(handles)]


def choose_device(choice: Choice = None, turn: int = 0) -> Device:
    """Return the device with this index, kind or part of a name; by default ``NBOCL_DEVICE``, or the best.

    Args:
        choice: It may end in ``:k/n``, for the kth of n equal sub-devices.
        turn: Which of the best platform's matching devices to take, modulo their number; for MPI ranks.
    """
    device = choice if isinstance(choice, Device) else _find(choice, turn)
    # Without a linker, PoCL's wheel aborts the process at the first launch. Other builds bring their own.
    if "PoCL 3.0" in device.version and shutil.which("ld") is None:
        raise DeviceError(
            "PoCL needs the linker `ld` to run kernels, and it is not on PATH; install binutils"
        )
    return device


def choose_devices(choices: Choice | Sequence[Choice]) -> list[Device]:
    """Return one device, or those of a list, all in one context."""
    if not isinstance(choices, list | tuple):
        return [choose_device(cast(Choice, choices))]
    devices = [choose_device(choice) for choice in choices]
    if not devices:
        raise InputError("device is an empty list; name at least one, or leave it out for the default")
    for device in devices:
        if _family(device) != _family(devices[0]):
            raise InputError(
                f"{devices[0]} and {device} cannot share a context and kernels; list devices of one platform "
                "and kind, or give each an MPI rank"
            )
    peers = tuple(dict.fromkeys(device.handle for device in devices))
    return [replace(device, peers=peers) for device in devices] if len(peers) > 1 else devices


def refuse_forked_child() -> None:
    """Raise if this process is a fork of one that had used OpenCL, where every call would hang."""
    if _first_user() != os.getpid():
        raise DeviceError(
            "this process was forked after OpenCL had started, which drivers do not survive; "
            "use multiprocessing's 'spawn' start method"
        )


@functools.cache
def _first_user() -> int:
    return os.getpid()


def _handles() -> list[cl.Device]:
    refuse_forked_child()
    ensure_cache_folder()
    restore_driver_list()
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise DeviceError(f"no OpenCL platform was found ({error}); {INSTALL_ADVICE}") from error
    finally:
        restore_driver_list()  # pyopencl's own loader may have cut it too
    return [handle for platform in platforms for handle in platform.get_devices()]


def _kind(handle: cl.Device) -> str:
    if handle.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if handle.type & cl.device_type.CPU else "other"


def _family(device: Device) -> tuple:
    return device.handle.platform, device.kind


def _rank(handle: cl.Device) -> tuple:
    strength = handle.max_compute_units * handle.max_clock_frequency if _kind(handle) == "gpu" else 0
    kind = ("gpu", "cpu", "other").index(_kind(handle))
    is_untuned = _own_kernels(handle) == "portable"
    return kind, bool(handle.host_unified_memory), -strength, is_untuned, handle.platform.version, handle.name


def _own_kernels(handle: cl.Device) -> str:
    is_nvidia = "cl_nv_device_attribute_query" in handle.extensions and "CUDA" in handle.platform.name
    # The CPU kernels use Clang's vector extensions, which only PoCL is known to take.
    is_pocl_cpu = _kind(handle) == "cpu" and POCL in handle.platform.name
    return "ptx" if is_nvidia else "cpu" if is_pocl_cpu else "portable"


def _describe(index: int, handle: cl.Device) -> Device:
    own = _own_kernels(handle)
    kernels = os.environ.get("NBOCL_KERNELS") or own
    if kernels not in (own, "portable"):
        raise InputError(f"NBOCL_KERNELS is {kernels!r}; set it to 'portable', or leave it unset")
    return Device(
        index=index,
        name=handle.name.strip(),
        kind=_kind(handle),
        platform=handle.platform.name.strip(),
        version=handle.platform.version.strip(),
        compute_units=handle.max_compute_units,
        memory=handle.global_mem_size,
        kernels=kernels,
        handle=handle,
    )


def _find(choice: int | str | None, turn: int) -> Device:
    devices = list_devices()
    if not devices:
        raise DeviceError(f"no OpenCL device was found; {INSTALL_ADVICE}")
    wanted = str(os.environ.get("NBOCL_DEVICE", "") if choice is None else choice).strip().lower()
    if fraction := re.fullmatch(r"(.*):(\d+)/(\d+)", wanted):
        return _sub_device(_find(fraction[1], turn), int(fraction[2]), int(fraction[3]))
    found = [device for device in devices if _matches(device, wanted)]
    if not found:
        listing = "; ".join(f"{device.index}: {device.name} ({device.kind})" for device in devices)
        raise InputError(f"no OpenCL device matches {wanted!r}; choose from {listing}")
    alike = [device for device in found if _family(device) == _family(found[0])]
    return alike[turn % len(alike)]


def _matches(device: Device, wanted: str) -> bool:
    if wanted.isdigit():
        return int(wanted) == device.index
    if wanted in ("gpu", "cpu"):
        return wanted == device.kind
    return wanted in f"{device.name} {device.platform} {device.version}".lower()


def _sub_device(whole: Device, which: int, count: int) -> Device:
    if not 1 <= which <= count:
        raise InputError(f"there is no sub-device {which}/{count}; count from 1, as in cpu:1/2 and cpu:2/2")
    if count == 1:
        return whole
    if count > whole.most_sub_devices:
        limit = f"at most {whole.most_sub_devices}" if whole.most_sub_devices > 1 else "no"
        raise InputError(
            f"{whole.name} has {limit} sub-devices, not {count}; name the whole device, more than once for "
            "several domains on it"
        )
    units = whole.compute_units // count
    with _creating:
        handle = _divided(whole.handle, units)[which - 1]
    return replace(whole, name=f"{whole.name}:{which}/{count}", compute_units=units, handle=handle)


@functools.cache
def _divided(handle: cl.Device, units: int) -> list[cl.Device]:
    return handle.create_sub_devices([cl.device_partition_property.EQUALLY, units])


@functools.cache
def _context(handles: tuple[cl.Device, ...]) -> cl.Context:
    return cl.Context(list(handles))
