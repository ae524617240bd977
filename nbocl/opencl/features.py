"""What a device offers the kernels beyond OpenCL C 1.2."""

import functools

import pyopencl as cl

from .devices import Device


def lanes(device: Device) -> int:
    """Return the number of work-items in a team; see ``kernels/vendor.h``."""
    return 1 if device.backend.is_serial else max(wave_width(device.handle), 32)


def team_items(device: Device) -> int:
    """Return how many atoms, or slots, a team takes."""
    return 256 if device.backend.is_serial else lanes(device)


def teams_for(device: Device, items: int) -> int:
    """Return how many teams cover the items."""
    return -(-items // team_items(device))


@functools.cache
def wave_width(handle: cl.Device) -> int:
    """Return how many work-items run in lock-step. Only AMD's may be other than 32."""
    return int(handle.wavefront_width_amd) if "cl_amd_device_attribute_query" in handle.extensions else 32


def extension_macros(device: Device) -> dict[str, bool]:
    """Return which extensions the portable kernels are to use."""
    extensions = set(device.handle.extensions.split()) if device.backend.uses_extensions else set()
    # A subgroup serves only if it is known to be a whole team.
    is_sized = "cl_intel_required_subgroup_size" in extensions  # all of Intel's devices offer 32
    is_wave = "cl_amd_device_attribute_query" in extensions and wave_width(device.handle) == lanes(device)
    subgroups = is_sized or (is_wave and "cl_khr_subgroups" in extensions)
    return {
        "LONG_ATOMICS": "cl_khr_int64_base_atomics" in extensions,
        "SUBGROUPS": subgroups,
        "SIZED_SUBGROUPS": is_sized,
        "SUBGROUP_BALLOTS": subgroups and "cl_khr_subgroup_ballot" in extensions,
        "SUBGROUP_SHUFFLES": subgroups and "cl_khr_subgroup_shuffle" in extensions,
    }


def language(device: Device) -> str:
    """Return the version of OpenCL C to compile as. Subgroups need a later one than all else."""
    if not extension_macros(device)["SUBGROUPS"]:
        return "CL1.2"
    return "CL3.0" if device.handle.version.startswith("OpenCL 3") else "CL2.0"
