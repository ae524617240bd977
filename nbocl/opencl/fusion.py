"""Making launches the stages of one kernel. ``kernels/crew.h`` explains how it runs them."""

import re
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from . import sources
from .devices import Device
from .features import lanes
from .memory import Buffer, Events, Workspace
from .programs import GROUP_REGISTERS, Launch, Program
from .structs import DECLARATIONS, TYPES, struct
from .timeline import times_kernels_alone

MAIN, SIDE = 1, 2  # the chains
SHARES = 16  # into which a crew is divided
MOST_STAGES = 24
MOST_UNITS = 256
ATOMS_A_UNIT = 900
"""Fusing pays up to so many atoms for each compute unit. Beyond, the host keeps up with separate launches."""
REPLICA_ATOMS_A_UNIT = 150
"""Likewise for those of all replicas, whose many small meshes are slower as stages."""
FEW_ATOMS_A_UNIT = 40
"""So few cannot keep four work-groups busy, and two with twice the registers are faster."""

STAGE = struct(
    "Stage",
    parts="int",  # the work-groups that it would launch for one replica
    replicas="int",
    first_share="int",  # the crew's shares that take it
    end_share="int",
    last_seat_only="int",
    all_report="int",
)
ROSTER = struct(  # each count that is watched has a cache line of its own
    "Roster",
    arrived="int",
    left="int",
    gap="int[30]",
    answers="int",  # `arrived` as the roll call ended; 0 until then
    further_gap="int[31]",
    done="int[2][32]",  # the first number of each row is a chain's count
    seats_taken=f"int[{MOST_UNITS}]",
    units="int",  # the device's compute units
    stages=f"{STAGE.name}[{MOST_STAGES}]",
)


class Stage(NamedTuple):
    """A launch, and its place among the others."""

    launch: Launch
    chain: int = MAIN
    awaits: int = MAIN  # the chains whose earlier stages it needs
    shares: tuple[int, int] = 0, SHARES
    last_seat_only: bool = False  # whether one member on each compute unit takes it
    all_report: bool = False  # whether later stages wait for members without parts too
    constants: Mapping[str, int] = MappingProxyType({})  # arguments to compile in
    parts: int | None = None  # for each replica, if not the launch's work-groups


class Crew(NamedTuple):
    """The work-groups that a fused launch asks for."""

    groups: int
    registers: int = 64  # that each work-item may use on NVIDIA


def fuses(workspace: Workspace, atoms: int) -> bool:
    """Say whether the work on so many atoms in each replica should run in fused launches."""
    device, replicas = workspace.device, workspace.replicas
    if device.kernels != "ptx" or times_kernels_alone():
        return False
    most = device.compute_units * (ATOMS_A_UNIT if replicas == 1 else REPLICA_ATOMS_A_UNIT)
    return device.handle.compute_capability_major_nv >= 8 and atoms * replicas <= most


def group_size(device: Device) -> int:
    """Return the work-items in a work-group of a fused launch."""
    return 1 if device.kernels == "cpu" else 256


def full_crew(device: Device, atoms: int) -> Crew:
    """Return a crew that fills the device. Only the largest GPUs have memory for four members on a unit."""
    if device.kernels != "ptx":
        return Crew(device.compute_units)
    major, minor = device.handle.compute_capability_major_nv, device.handle.compute_capability_minor_nv
    is_large = major in (9, 10) or (major, minor) == (8, 0)
    seats = 4 if is_large and atoms > FEW_ATOMS_A_UNIT * device.compute_units else 2
    return Crew(seats * device.compute_units, GROUP_REGISTERS // (seats * group_size(device)))


class Fusion:
    """Collects stages, and then makes their launch. Its source does not depend on any size.

    Args:
        varying: The names of the stages' arguments that may still change. They are read at every launch.
        shared: The names of those that the fused kernel declares itself.
    """

    def __init__(
        self, workspace: Workspace, varying: Collection[str] = (), shared: Collection[str] = ()
    ) -> None:
        self._workspace, self._varying, self._shared = workspace, varying, shared
        self._stages: list[Stage] = []
        self._declarations: list[str] = []
        self._values: dict[str, Any] = {}
        # Each argument costs the host time. So a buffer is passed once, and all fixed numbers as one struct.
        self._names: dict[Buffer, str] = {}
        self._fixed = b""
        self._followed: list[tuple[str, dict[str, Any], str]] = []

    def code(self, stages: Sequence[Stage]) -> str:
        """Return the statements that run some stages."""
        lines = []
        for stage in stages:
            number, launch = len(self._stages), stage.launch
            self._stages.append(stage)
            arguments = []
            for name, kind, is_pointer in launch.signature:
                if name in stage.constants or name in self._shared:
                    arguments.append(str(stage.constants.get(name, name)))
                else:
                    own = self._argument(number, launch, name, kind, is_pointer)
                    arguments.append(f"FRESH_POINTER({own})" if is_pointer else f"FRESH({kind}, {own})")
            width = "LANES" if self._is_of_teams(launch) else "THREADS"
            call = f"{launch.name}(part, {', '.join(arguments)})"
            lines.append(f"RUN_STAGE({number}, {stage.chain}, {stage.awaits}, {width}, {call})\n")
        return "".join(lines)

    def flag(self, name: str) -> str:
        """Give the kernel a further int argument, which is 0 until it is set, and return its name."""
        self._declarations.append(f", int {name}")
        self._values[name] = 0
        return name

    def launch(self, file: str, name: str, snippets: dict[str, str], crew: Crew, **own: Any) -> "FusedLaunch":
        """Return the launch of a kernel whose source has these snippets of :meth:`code`."""
        device, replicas = self._workspace.device, self._workspace.replicas
        programs = {stage.launch.program.file: stage.launch.program for stage in self._stages}
        defines = {"FUSED": 1, "THREADS": group_size(device), "MANY_REPLICAS": replicas > 1}
        defines |= {"SHARES": SHARES, "MOST_STAGES": MOST_STAGES}
        merged: dict[str, int | float | str] = dict(defines)
        for program in programs.values():
            for macro, value in program.defines.items():
                assert merged.setdefault(macro, value) == value, f"the stages disagree on {macro}"
        members = "\n".join(sources.as_stages(program.source) for program in programs.values())
        words = np.frombuffer(self._fixed, np.uint32)
        fixed = struct(f"Words{len(words)}", words=f"uint[{len(words)}]")
        members += f"\n{DECLARATIONS[fixed.name]}"
        arguments = "".join([f", {fixed.name} fixed", *self._declarations])
        generated = {"members": members, "arguments": arguments, "memory": self._memory()}
        program = Program(Workspace(device), file, merged, crew.registers, **generated, **snippets)

        roster = np.zeros(1, ROSTER.dtype)
        roster["units"] = min(device.compute_units, MOST_UNITS, crew.groups)
        for number, stage in enumerate(self._stages):
            parts = stage.launch.groups if stage.parts is None else stage.parts
            roster["stages"][0, number] = (
                parts,
                replicas,
                *stage.shares,
                stage.last_seat_only,
                stage.all_report,
            )
        own |= {"roster": self._workspace.shared(ROSTER, roster), "group_size": group_size(device)}
        own |= {"fixed": words.view(fixed.dtype)}
        return FusedLaunch(Launch(program, name, crew.groups, **self._values, **own), self._followed)

    def _argument(self, stage: int, launch: Launch, name: str, kind: str, is_pointer: bool) -> str:
        """Return what the fused kernel passes to a stage, and declare that if need be."""
        value, own = launch.values[name], f"stage{stage}_{name}"
        if name in self._varying:
            self._followed.append((own, launch.values, name))
        elif not is_pointer:
            first_word = len(self._fixed) // 4
            self._fixed += TYPES[kind].pack(value)
            return f"FIXED({kind}, {first_word})"
        elif isinstance(value, Buffer) and self._names.setdefault(value, own) != own:
            return self._names[value]
        self._declarations.append(f", global {kind} *{own}" if is_pointer else f", {kind} {own}")
        self._values[own] = value
        return own

    def _is_of_teams(self, launch: Launch) -> bool:
        return launch.group_size == lanes(self._workspace.device)

    def _memory(self) -> str:
        """Return the type of the local memory that the stages take in turn."""
        fields = []
        for number, (launch, *_) in enumerate(self._stages):
            body = launch.program.source.partition(f"KERNEL void {launch.name}(")[2].partition("\n}")[0]
            kind = next(iter(re.findall(r"LOCAL\((\w+),", body)), "int")
            count = group_size(self._workspace.device) // launch.group_size
            fields.append(f"{kind} of_stage_{number}[{count}];")
        return f"union {{ {' '.join(fields)} }}"


class FusedLaunch:
    """A :class:`Launch` that takes its varying arguments from the launches that are its stages."""

    def __init__(self, launch: Launch, followed: list[tuple[str, dict[str, Any], str]]) -> None:
        self._launch, self._followed, self.set, self.compile = launch, followed, launch.set, launch.compile

    def __call__(self, queue: cl.CommandQueue, wait_for: Events = None) -> cl.Event:
        self.set(**{own: values[name] for own, values, name in self._followed})
        return self._launch(queue, wait_for)
