"""The reciprocal part of PME, on the device."""

import math
from collections.abc import Sequence
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model.arrays import Floats
from ..opencl import memory
from ..opencl.devices import Device
from ..opencl.programs import Launch, Program, parts, teams_for
from . import fourier
from .constants import DEFINES
from .meshplan import MeshPlan

MOST_FUSED_SLOTS = 60_000  # above this, the host keeps up with a launch for each stage


class Atoms(Protocol):
    """What a mesh needs of a zone: its ``geometry``, ``slots``, ``placed`` and ``atom_at``."""

    slots: int
    buffers: dict[str, Any]


class Mesh:
    """The grids and kernels for one grid size and order. Any number of zones on the device can share them.

    Args:
        device: Holds it.
        queue: On which it runs, beside the pair kernels.
        plan: The kernels read the box from the zones' geometry, so it serves any box with this grid.
        alpha: In 1/nm.
        charges: Of the whole system, times √k, to set the scale of the fixed-point grid.
    """

    def __init__(
        self, device: Device, queue: cl.CommandQueue, plan: MeshPlan, alpha: float, charges: NDArray
    ) -> None:
        self._device, self._queue = device, queue
        x, y, _ = plan.grid
        shape = fourier.shape_defines(device, plan.grid, plan.order)
        radices = {
            f"RADICES_{axis}": ", ".join(map(str, fourier.radices(n)))
            for axis, n in zip("XYZ", plan.grid, strict=True)
        }
        grid_bytes, depth = 4 * x * y * shape["ROW"], shape["DEPTH"] * shape["WIDTH"]
        memory.check_room(
            device, max(grid_bytes, 8 * x * y * depth), f"a PME grid of {plan.grid}", "choose a coarser one"
        )
        # A grid point has room for 64 times the largest charge, or that many times its share of the atoms.
        heaviest = float(np.abs(charges).max(initial=0) or 1) * max(1, len(charges) / math.prod(plan.grid))
        scale = 1.0 if device.kernels == "cpu" else 2.0 ** (24 - math.ceil(math.log2(heaviest)))
        row_groups = math.ceil(x * y / shape["ROWS"])
        column_groups, line_groups = (math.ceil(n * shape["DEPTH"] / shape["LINES"]) for n in (x, y))
        self.partial_count = line_groups
        self.partials = memory.Exchange(device, queue, 28 * line_groups)
        self.buffers: dict[str, Any] = {
            "charges": memory.zeros(device, grid_bytes),
            "potential": memory.zeros(device, grid_bytes),
            "spectrum": memory.zeros(device, 8 * x * y * depth),
            "tables": memory.filled(device, fourier.tables(plan.grid, plan.order, depth)),
            "charge_scale": scale,
            "unscale": 0.5 / scale,
            "decay": (math.pi / alpha) ** 2,
            "geometry": None,
            "partials": None,
        }
        self.defines: dict[str, Any] = {**DEFINES, **shape, **radices}
        self.defines["TILE_ROOM"] = 0 if device.kernels == "cpu" else fourier.tile_room(device, plan.box)
        self._program = program = Program(device, "mesh.cl", self.defines, registers=80)
        passes = {"forward_rows": row_groups, "forward_columns": column_groups, "convolve": line_groups}
        passes |= {"inverse_columns": column_groups, "inverse_rows": row_groups}
        self._passes = {
            name: Launch(program, name, groups, self.buffers, shape["THREADS"])
            for name, groups in passes.items()
            if not (shape["WHOLE_PLANES"] and name.endswith("columns"))
        }
        self._fused: WeakKeyDictionary[Atoms, Launch] = WeakKeyDictionary()
        self._zones: WeakKeyDictionary[Atoms, tuple[Launch, Launch]] = WeakKeyDictionary()
        self._summed: cl.Event | None = None

    def spread(self, zone: Atoms, wait_for: Sequence[cl.Event] | None) -> cl.Event:
        """Enqueue the adding of a zone's charges to the grid."""
        return self._launches(zone)[0](self._queue, wait_for)

    def solve(self, geometry: cl.Buffer, with_sums: bool) -> None:
        """Enqueue the step from charges to potential, which also clears the charges."""
        self._passes["convolve"].set(geometry=geometry, partials=self.partials.buffer if with_sums else None)
        for launch in self._passes.values():
            launch(self._queue)

    def gather(self, zone: Atoms, mesh_forces: cl.Buffer) -> cl.Event:
        """Enqueue the writing of a zone's forces, as a float4 for each atom."""
        launch = self._launches(zone)[1]
        launch.set(mesh_forces=mesh_forces)
        return launch(self._queue)

    def evaluate(
        self, zone: Atoms, mesh_forces: cl.Buffer, with_sums: bool, wait_for: Sequence[cl.Event] | None = None
    ) -> cl.Event:
        """Enqueue the spreading, the solve and the gathering for a zone that holds the whole system."""
        if self._device.kernels != "ptx" or not self.defines["WHOLE_PLANES"] or zone.slots > MOST_FUSED_SLOTS:
            self.spread(zone, wait_for)
            self.solve(zone.buffers["geometry"], with_sums)
            return self.gather(zone, mesh_forces)
        if (launch := self._fused.get(zone)) is None:
            stayers = self._device.compute_units
            own = {"stayers": stayers, "tickets": memory.zeros(self._device, 4 * 33), "mesh_forces": None}
            groups, arguments = max(stayers, math.ceil(zone.slots / 32)), self.buffers | zone.buffers | own
            launch = self._fused[zone] = Launch(
                self._program, "whole_mesh", groups, arguments, self.defines["THREADS"]
            )
        launch.set(mesh_forces=mesh_forces, partials=self.partials.buffer if with_sums else None)
        return launch(self._queue, wait_for)

    def copy_back_sums(self) -> None:
        """Enqueue the download of what the last solve summed."""
        self._summed = self.partials.download()

    def sums(self) -> Floats:
        """Wait for that download, and return the energy and the virial's xx, yy, zz, xy, xz and yz."""
        assert self._summed is not None
        self._summed.wait()
        return np.add.reduce(self.partials.host.view(np.float32).reshape(7, -1), axis=1, dtype=np.float64)

    def _launches(self, zone: Atoms) -> tuple[Launch, Launch]:
        if zone not in self._zones:
            arguments = {**self.buffers, **zone.buffers, "mesh_forces": None}
            slabs = min(parts(self._device), self.defines["POINTS_X"])
            groups = 1 + slabs if self._device.kernels == "cpu" else math.ceil(zone.slots / 32)
            self._zones[zone] = (
                Launch(self._program, "spread_charges", groups, arguments, self.defines["SPREAD_THREADS"]),
                Launch(self._program, "gather_forces", teams_for(self._device, zone.slots), arguments),
            )
        return self._zones[zone]
