"""A set of atoms on the device: a domain's home atoms, or its halo."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..opencl import memory
from ..opencl.devices import Device
from ..opencl.programs import Launch, Program, parts, teams_for
from .constants import DEFINES
from .layout import Layout

SORT_KERNELS = ("count_atoms", "scan_cells", "fill_cells", "rank_atoms")
ZONE_STATUS = np.dtype(
    [("moved", np.float32), ("unusable", np.uint32), ("crowded", np.uint32), ("", np.uint32)]
)


class Zone:
    """Atoms sorted on one layout.

    Attributes:
        buffers: The zone's sizes and buffers, under the names that the kernels give them.
    """

    def __init__(
        self, device: Device, layout: Layout, geometry: cl.Buffer, parameters: NDArray[np.float32]
    ) -> None:
        self.device = device
        self.atoms = atoms = len(parameters)
        self.slots = slots = layout.slots(atoms)
        cells = layout.columns * (layout.cells[2] + 1)
        self.buffers: dict[str, Any] = {
            "geometry": geometry,
            "atoms": atoms,
            "slots": slots,
            "anchored": False,
            "status": memory.zeros(device, ZONE_STATUS.itemsize),
            # by atom
            "parameters": memory.filled(device, parameters),
            "exact": memory.empty(device, 24 * atoms),
            "anchors": memory.zeros(device, 16 * atoms),
            "tickets": memory.empty(device, 8 * atoms),
            "slot_of": memory.filled(device, np.arange(atoms), np.int32),
            # by slot
            "atom_at": memory.empty(device, 4 * slots),
            "placed": memory.empty(device, 16 * slots),
            "lj": memory.empty(device, 8 * slots),
            "sorted_anchors": memory.empty(device, 12 * slots),
            "arrivals": memory.empty(device, 8 * slots),
            # by cell
            "cell_counts": memory.zeros(device, 4 * cells),
            "cell_starts": memory.empty(device, 4 * cells),
            "column_counts": memory.zeros(device, 4 * layout.columns),
        }
        program = Program(device, "sort.cl", DEFINES)
        self._sort = [
            Launch(
                program,
                name,
                layout.columns if name == "scan_cells" else teams_for(device, atoms),
                self.buffers,
            )
            for name in SORT_KERNELS
        ]

    def sort(self, queue: cl.CommandQueue, anchored: bool = False) -> cl.Event:
        """Enqueue a new sort, from the exact positions or, to repeat an earlier one, from the anchors."""
        self._sort[0].set(anchored=anchored)
        return [launch(queue) for launch in self._sort][-1]

    def new_accumulators(self) -> cl.Buffer:
        """Return zeroed sums for the forces on this zone; see ``kernels/sums.h``."""
        per_slot = 16 * parts(self.device) if self.device.kernels == "cpu" else 24
        return memory.zeros(self.device, per_slot * self.slots)
