"""Compiling the sources in ``kernels/``, and launching them with arguments that are set once, by name."""

import functools
import re
import struct
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any

import pyopencl as cl

from ..model.errors import DeviceError
from .devices import Device
from .timeline import noted

Defines = Mapping[str, int | float | str]
PACKERS: dict[str, Callable[[Any], bytes]] = {
    **{name: struct.Struct(code).pack for name, code in (("int", "i"), ("long", "q"), ("float", "f"))},
    "int2": lambda pair: struct.pack("2i", *pair),
}
MOST_PARTS = 32


def lanes(device: Device) -> int:
    """Return the number of work-items in a team; see ``kernels/vendor.h``."""
    return 1 if device.kernels == "cpu" else 32


def team_items(device: Device) -> int:
    """Return how many atoms, or slots, a team takes."""
    return 256 if device.kernels == "cpu" else 32


def teams_for(device: Device, items: int) -> int:
    """Return how many teams cover the items."""
    return -(-items // team_items(device))


def parts(device: Device) -> int:
    """Return into how many fixed shares a CPU divides the work that adds into common arrays."""
    return min(device.compute_units, MOST_PARTS)


def literal(value: float) -> str:
    """Return a number as a float32 constant of OpenCL C."""
    return f"{value:.9e}f"


class Program:
    """One source file, compiled for a device with these macros. Equal programs are compiled once.

    On NVIDIA, ``registers`` limits those of a work-item, so that more work-items hide the memory's latency.
    """

    def __init__(self, device: Device, file: str, defines: Defines, registers: int = 128) -> None:
        common = {
            **{f"KERNELS_{name.upper()}": int(name == device.kernels) for name in ("ptx", "portable", "cpu")},
            "LANES": lanes(device),
            "TEAM_ITEMS": team_items(device),
            "PARTS": parts(device),
        }
        header = "".join(
            f"#define {name} {literal(value) if isinstance(value, float) else value}\n"
            for name, value in {**common, **defines}.items()
        )
        self.device = device
        self.file = file
        header = header.replace(" True\n", " 1\n").replace(" False\n", " 0\n")
        self.compiled = _compile(device, file, header, registers)


class Launch:
    """A kernel with its sizes and arguments; calling it enqueues it.

    Args:
        program: Holds the kernel.
        name: Of the kernel.
        groups: How many work-groups run.
        arguments: By the names in the kernel's signature. Others are ignored, so one mapping may serve
            several kernels.
        group_size: A team, unless given.
    """

    def __init__(
        self, program: Program, name: str, groups: int, arguments: Mapping[str, Any], group_size: int = 0
    ) -> None:
        self.name = name
        self._kernel = cl.Kernel(program.compiled, name)
        self._signature = _signature(program.file, name)
        self._local_size = (group_size or lanes(program.device),)
        self._arguments: dict[str, Any] = {}  # a kernel does not keep its buffers alive
        _launches.add(self)
        self.resize(groups)
        self.set(**{name: arguments[name] for name in self._signature})

    def resize(self, groups: int) -> None:
        """Change the number of work-groups."""
        self._global_size = (groups * self._local_size[0],)

    def set(self, **arguments: Any) -> None:
        """Change some of the arguments."""
        for name, value in arguments.items():
            if name not in self._arguments or self._arguments[name] is not value:
                index, pack = self._signature[name]
                self._kernel.set_arg(index, value if pack is None else pack(value))
                self._arguments[name] = value

    def __call__(self, queue: cl.CommandQueue, wait_for: Sequence[cl.Event] | None = None) -> cl.Event:
        event = cl.enqueue_nd_range_kernel(
            queue, self._kernel, self._global_size, self._local_size, None, wait_for
        )
        return noted(self.name, queue, event)


_launches: weakref.WeakSet[Launch] = weakref.WeakSet()


def bytes_in_use() -> int:
    """Return the size of all the buffers that kernels hold."""
    held = (value for launch in _launches for value in launch._arguments.values())
    return sum(buffer.size for buffer in {value for value in held if isinstance(value, cl.Buffer)})


def _read(file: str) -> str:
    return (resources.files("nbocl.kernels") / file).read_text(encoding="utf-8")


@functools.cache
def _source(file: str) -> str:
    """Return a file with its includes pasted in, each under a guard. Drivers disagree on include paths."""
    lines = [f'#line 1 "{file}"']
    for number, line in enumerate(_read(file).splitlines(), start=1):
        if match := re.fullmatch(r'#include "(.+)"', line):
            guard = "INCLUDED_" + re.sub(r"\W", "_", match[1])
            lines += [f"#ifndef {guard}", f"#define {guard}", _source(match[1]), "#endif"]
        else:
            lines.append(line)
        if line.startswith(("#include", "#else", "#endif")):  # keeps the compiler's line numbers true
            lines.append(f'#line {number + 1} "{file}"')
    return "\n".join(lines)


@functools.cache
def _signature(file: str, kernel: str) -> dict[str, tuple[int, Any]]:
    """Return each parameter's position, and what makes its bytes unless it is a pointer."""
    match = re.search(rf"KERNEL void {kernel}\(([^)]*)\)", _source(file))
    assert match, f"{file} has no kernel {kernel}"
    parameters = [re.findall(r"\w+|\*", parameter) for parameter in match[1].split(",")]
    return {
        words[-1]: (index, None if "*" in words else PACKERS[words[0]])
        for index, words in enumerate(parameters)
    }


@functools.lru_cache(maxsize=256)
def _compile(device: Device, file: str, header: str, registers: int) -> cl.Program:
    # Not -cl-fast-relaxed-math: the checks for clashes rely on NaN and infinity.
    options = ["-w", "-cl-std=CL1.2", "-cl-mad-enable", "-cl-no-signed-zeros", "-cl-denorms-are-zero"]
    if device.kernels == "ptx":
        options.append(f"-cl-nv-maxrregcount={registers}")
    if device.platform == "Oclgrind":  # the simulator cannot run all that its optimiser and inliner emit
        options, header = ["-w", "-cl-opt-disable"], "#define restrict\n#define always_inline\n" + header
    try:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return cl.Program(device.context, header + _source(file)).build(options)
    except cl.Error as error:
        raise DeviceError(
            f"{device} could not compile {file}; update its driver, or choose another device. {error}"
        ) from error
