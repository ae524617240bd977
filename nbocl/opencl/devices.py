"""Finding and choosing OpenCL devices."""

import functools
import os
import shutil
from dataclasses import dataclass, field

import pyopencl as cl

from ..model.errors import DeviceError, InputError

INSTALL_ADVICE = (
    "install your GPU's OpenCL driver, or PoCL for the CPU (pocl-binary-distribution from PyPI, "
    "pocl-opencl-icd from Debian or pocl-cpu from conda-forge)"
)


@dataclass(frozen=True)
class Device:
    """An OpenCL device, and the set of kernels that it is to run."""

    index: int
    name: str
    kind: str
    platform: str
    version: str
    compute_units: int
    memory: int
    kernels: str
    handle: cl.Device = field(repr=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.platform}, {self.kernels} kernels)"

    @property
    def context(self) -> cl.Context:
        """The one context of this device, which lets calculators share compiled programs."""
        return _context(self.handle)


def list_devices() -> list[Device]:
    """Return every device: GPUs first, the strongest first, and otherwise by name."""
    handles = sorted(_handles(), key=_rank)
    return [_describe(index, handle) for index, handle in enumerate(handles)]


def choose_device(choice: Device | int | str | None = None) -> Device:
    """Return the device with this index, kind or part of a name; by default ``NBOCL_DEVICE``, or the best."""
    device = choice if isinstance(choice, Device) else _find(choice)
    if "Portable Computing Language" in device.platform and _pocl_lacks_linker(device):
        raise DeviceError(
            "PoCL needs the linker `ld` to run kernels, and it is not on the PATH; install binutils"
        )
    return device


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
    # The system's loader, which OpenMM brings in, cuts this variable short in the C environment.
    if "OCL_ICD_FILENAMES" in os.environ:
        os.environ["OCL_ICD_FILENAMES"] = os.environ["OCL_ICD_FILENAMES"]
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise DeviceError(f"no OpenCL platform was found ({error}); {INSTALL_ADVICE}") from error
    return [handle for platform in platforms for handle in platform.get_devices()]


def _kind(handle: cl.Device) -> str:
    if handle.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if handle.type & cl.device_type.CPU else "other"


def _rank(handle: cl.Device) -> tuple:
    strength = handle.max_compute_units * handle.max_clock_frequency if _kind(handle) == "gpu" else 0
    kind = ("gpu", "cpu", "other").index(_kind(handle))
    return kind, bool(handle.host_unified_memory), -strength, handle.platform.version, handle.name


def _describe(index: int, handle: cl.Device) -> Device:
    is_nvidia = "cl_nv_device_attribute_query" in handle.extensions and "CUDA" in handle.platform.name
    # The CPU kernels use Clang's vector extensions, which only PoCL is known to take.
    is_pocl_cpu = _kind(handle) == "cpu" and "Portable Computing Language" in handle.platform.name
    own = "ptx" if is_nvidia else "cpu" if is_pocl_cpu else "portable"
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


def _find(choice: int | str | None) -> Device:
    devices = list_devices()
    if not devices:
        raise DeviceError(f"no OpenCL device was found; {INSTALL_ADVICE}")
    wanted = str(os.environ.get("NBOCL_DEVICE", "") if choice is None else choice).strip().lower()
    for device in devices:
        if wanted.isdigit():
            found = int(wanted) == device.index
        elif wanted in ("gpu", "cpu"):
            found = wanted == device.kind
        else:
            found = wanted in f"{device.name} {device.platform} {device.version}".lower()
        if found:
            return device
    listing = "; ".join(f"{device.index}: {device.name} ({device.kind})" for device in devices)
    raise InputError(f"no OpenCL device matches {wanted!r}; choose from {listing}")


def _pocl_lacks_linker(device: Device) -> bool:
    """PoCL's wheel aborts the process at the first launch without one. Other builds bring their own."""
    return "PoCL 3.0" in device.version and shutil.which("ld") is None


@functools.cache
def _context(handle: cl.Device) -> cl.Context:
    return cl.Context([handle])
