"""Compiling programs, and launching their kernels with arguments that are bound once, by name."""

import contextlib
import functools
import warnings
from collections.abc import Mapping, Sequence
from struct import Struct
from typing import Any

import pyopencl as cl

from ..model import DeviceError
from . import pocl, sources
from .cache import check_cache_has_room, turn_to_build
from .devices import POCL, Device
from .memory import Buffer, Events, Workspace
from .structs import TYPES
from .timeline import noted

Defines = Mapping[str, int | float | str]
FAST_PACKERS = {"int": Struct("i").pack, "long": Struct("q").pack, "float": Struct("f").pack}
MOST_CPU_THREADS = 32
GROUP_REGISTERS = 65_536  # that one work-group may use on NVIDIA


def lanes(device: Device) -> int:
    """Return the number of work-items in a team; see ``kernels/vendor.h``."""
    return 1 if device.kernels == "cpu" else 32


def team_items(device: Device) -> int:
    """Return how many atoms, or slots, a team takes."""
    return 256 if device.kernels == "cpu" else 32


def teams_for(device: Device, items: int) -> int:
    """Return how many teams cover the items."""
    return -(-items // team_items(device))


def cpu_threads(device: Device) -> int:
    """Return into how many fixed shares a CPU divides the work that adds into common arrays."""
    return min(device.compute_units, MOST_CPU_THREADS)


def literal(value: float) -> str:
    """Return a number as a float32 constant of OpenCL C."""
    return f"{value:.9e}f"


class Program:
    """One source file, compiled for a workspace's device with these macros. Equal programs are compiled once.

    Args:
        registers: On NVIDIA, the most that a work-item may use, so that more can run at once.
        snippets: The text for each ``$name`` in the source that is no struct.
    """

    def __init__(
        self, workspace: Workspace, file: str, defines: Defines, registers: int = 128, **snippets: str
    ) -> None:
        self.workspace = workspace
        self.device, self.replicas = device, replicas = workspace.device, workspace.replicas
        common = {
            **{f"KERNELS_{name.upper()}": name == device.kernels for name in ("ptx", "portable", "cpu")},
            "LANES": lanes(device),
            "TEAM_ITEMS": team_items(device),
            "CPU_THREADS": cpu_threads(device),
        }
        header = "".join(f"#define {name} {_as_c(value)}\n" for name, value in {**common, **defines}.items())
        variant = header, tuple(snippets.items()), replicas > 1, registers
        self.compiled, self.signatures, self.largest_groups = _compile(device, file, *variant)


class Launch:
    """A kernel with its sizes and arguments. Calling it enqueues it, for the workspace's active replicas.

    Each argument is found by its name in the kernel's signature: among the keywords, or else as the attribute
    of exactly one of the records. With a keyword ``i=record``, the argument ``i_xq`` is ``record.xq``.

    Args:
        groups: How many work-groups run for each replica.
        named: Arguments and, unless it is a team, the ``group_size``.
    """

    def __init__(self, program: Program, name: str, groups: int, /, *records: object, **named: Any) -> None:
        self.name, self._replicas, self._workspace = name, program.replicas, program.workspace
        self._active, named["first_replica"] = self._workspace.active, self._workspace.active.start
        self._kernel = cl.Kernel(program.compiled, name)
        size = named.get("group_size") or lanes(program.device)
        if size > (most := program.largest_groups[name]):
            raise DeviceError(f"{name} needs {size} work-items, but the device allows {most}; try another")
        self._local_size = (size, 1) if self._replicas > 1 else (size,)
        self._signature = {
            argument: (index, kind, None if is_pointer else FAST_PACKERS.get(kind) or TYPES[kind].pack)
            for index, (argument, kind, is_pointer) in enumerate(program.signatures[name])
        }
        self._values: dict[str, Any] = {}  # a kernel does not keep its buffers alive
        self.resize(groups)
        strides = {f"{argument}_stride" for argument in self._signature}
        self.set(**{each: _find(each, records, named) for each in self._signature if each not in strides})

    def resize(self, groups: int) -> None:
        """Change the number of work-groups."""
        self._items = (groups * self._local_size[0], len(self._active))[: len(self._local_size)]

    def set(self, **values: Any) -> None:
        """Change some of the arguments."""
        for name, value in values.items():
            if name not in self._values or self._values[name] is not value:
                index, kind, pack = self._signature[name]
                if pack is None:
                    self._kernel.set_arg(index, self._pointer(name, kind, value))
                else:  # set_arg takes a hundred times as long over bytes, which showed in every step
                    self._kernel._set_arg_buf(index, pack(value))
                self._values[name] = value

    def _pointer(self, name: str, kind: str, value: Any) -> Any:
        is_typed = isinstance(value, Buffer)  # or else null, or a staging's memory
        assert not is_typed or value.type.name == kind, f"{self.name} takes {name} as {kind}"
        if self._replicas > 1:
            self.set(**{f"{name}_stride": value.stride if is_typed else 0})
        return value.handle if is_typed else value

    def __call__(self, queue: cl.CommandQueue, wait_for: Events = None) -> cl.Event:
        if self._workspace.active is not self._active:
            self._active = self._workspace.active
            self._items = self._items[0], len(self._active)
            self.set(first_replica=self._active.start)
        event = cl.enqueue_nd_range_kernel(queue, self._kernel, self._items, self._local_size, None, wait_for)
        return noted(self.name, queue, event)


def _find(name: str, records: Sequence[object], named: Mapping[str, Any]) -> Any:
    if name in named:
        return named[name]
    side, _, field = name.partition("_")
    if side in ("i", "j") and side in named:
        return getattr(named[side], field)
    found = [getattr(record, name) for record in records if hasattr(record, name)]
    assert len(found) == 1, f"{len(found)} records have the argument {name}"
    return found[0]


def _as_c(value: int | float | str) -> str:
    return literal(value) if isinstance(value, float) else str(+value if isinstance(value, bool) else value)


@functools.lru_cache(maxsize=256)
def _compile(device: Device, file: str, header: str, snippets: tuple, many: bool, registers: int) -> tuple:
    source = sources.expand(file, dict(snippets))
    source = sources.with_replica_axis(source) if many else source
    # Not -cl-fast-relaxed-math: the checks for clashes rely on NaN and infinity.
    options = ["-w", "-cl-std=CL1.2", "-cl-mad-enable", "-cl-no-signed-zeros", "-cl-denorms-are-zero"]
    if device.kernels == "ptx":
        options.append(f"-cl-nv-maxrregcount={registers}")
    if device.platform == "Oclgrind":  # the simulator cannot run all that its optimiser and inliner emit
        options, header = ["-w", "-cl-opt-disable"], "#define restrict\n#define always_inline\n" + header
    text = header + source
    if pocl.is_wheel(device):
        text = pocl.with_own_header(pocl.with_kernels_out_of_line(text))
        options.append(pocl.SKIP_HEADER)
    check_cache_has_room()
    turn = turn_to_build(text) if POCL in device.platform else contextlib.nullcontext()
    try:
        with turn, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(device.context, text).build(options)
    except cl.Error as error:
        check_cache_has_room()
        if pocl.UNKNOWN_CPU in str(error):
            raise DeviceError(pocl.TOO_OLD) from error
        raise DeviceError(
            f"{device} could not compile {file}; update its driver, or choose another device. {error}"
        ) from error
    query = cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle
    limits = {kernel.function_name: kernel.get_work_group_info(*query) for kernel in program.all_kernels()}
    if device.kernels == "ptx":  # the driver answers 256 for every kernel, but only the registers set a limit
        limits = dict.fromkeys(limits, min(device.handle.max_work_group_size, GROUP_REGISTERS // registers))
    return program, sources.signatures(source), limits
