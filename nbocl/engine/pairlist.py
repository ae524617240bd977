"""A pair list on the device, and the kernels that build and evaluate it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from ..model.settings import Settings
from ..opencl import memory
from ..opencl.devices import Device
from ..opencl.programs import Launch, Program, parts
from .constants import CLUSTER, DEFINES, NO_CUTOFF, SKIN_ROOM
from .layout import Layout
from .listed import Listed
from .potentials import Parameters, potential_defines
from .sums import TALLY
from .zone import Zone


@dataclass(frozen=True)
class Room:
    """How many masked and core entries each row can hold; see ``kernels/list.h``."""

    masked: int = 0
    core: int = 0

    def at_least(self, masked: float, core: float) -> "Room":
        """Return room for these, in whole cache lines."""
        return Room(max(self.masked, 32 * math.ceil(masked / 32)), max(self.core, 32 * math.ceil(core / 32)))

    def grown_for(self, status: np.void) -> "Room":
        """Return room for the rows that did not fit, with some to spare."""
        return self.at_least(1.25 * status["masked"], 1.25 * status["core"])

    def row_bytes(self) -> int:
        return 4 * (SKIN_ROOM + self.masked + self.core)


def likely_room(layout: Layout, settings: Settings, j_atoms: int) -> Room:
    """Return room for a little more than half the atoms within the cutoff of a cluster."""
    reach = (settings.cutoff or NO_CUTOFF) + 0.6 * (CLUSTER / layout.density) ** (1 / 3)
    return Room().at_least(128, min(0.9 * layout.density * 4 / 3 * math.pi * reach**3, j_atoms) + 1)


def check_list_fits(device: Device, slots: int, room: Room) -> None:
    """Raise if a list would not fit the device."""
    memory.check_room(
        device,
        slots // CLUSTER * room.row_bytes(),
        f"a pair list with {room.core} neighbours to a cluster",
        "check that positions are in nm and that atoms do not lie on each other, or shorten the cutoff",
    )


class PairList:
    """The pairs between the clusters of zone i and the atoms of zone j, which may be the same zone.

    It owns the sums that it adds to, so that two lists can be evaluated at once on two queues.

    Attributes:
        buffers: Sizes and buffers, under the names that the kernels give them.
    """

    def __init__(
        self, i: Zone, j: Zone, listed: Listed, parameters: Parameters, settings: Settings, room: Room
    ) -> None:
        self._device = device = i.device
        self.defines = {**DEFINES, **parameters.defines, **potential_defines(settings)}
        self.defines |= {"WITH_BONDED": listed.maps is not None, "WITH_SUMS": 0, "BY_ATOM": 0, "BY_GROUP": 0}
        self._term_counts = {False: len(listed.terms) - listed.rigid, True: len(listed.terms)}
        clusters = i.slots // CLUSTER
        self.teams = 1 + parts(device) if device.kernels == "cpu" else clusters  # see kernels/pairs.h
        self.buffers: dict[str, Any] = {
            "geometry": i.buffers["geometry"],
            "cutoff": settings.cutoff or NO_CUTOFF,
            "radius": 0.0,
            "one_sided": i is j,
            "room": (room.masked, room.core),
            "rows": memory.empty(device, 16 * clusters),
            "entries": memory.empty(device, room.row_bytes() * clusters),
            "masks": memory.empty(device, room.masked * clusters),
            "table": memory.filled(device, parameters.table),
            "terms": memory.filled(device, listed.terms),
            "maps": None if listed.maps is None else memory.filled(device, listed.maps),
            "term_count": len(listed.terms),
            "tally": memory.zeros(device, TALLY.itemsize),
        }
        for side, zone, partners in (("i", i, listed.of_i), ("j", j, listed.of_j)):
            if side == "i" or i is not j:
                own = {
                    **zone.buffers,
                    "anchors": zone.buffers["sorted_anchors"],
                    "forces": zone.new_accumulators(),
                    "starts": memory.filled(device, partners.starts),
                    "partners": memory.filled(device, partners.partners),
                }
            self.buffers |= {f"{side}_{name}": value for name, value in own.items()}
        self._search = Launch(
            Program(device, "search.cl", DEFINES, registers=64), "search_pairs", clusters, self.buffers
        )
        self._flavours: dict[bool, Launch] = {}

    def search(
        self, queue: cl.CommandQueue, radius: float, wait_for: Sequence[cl.Event] | None = None
    ) -> cl.Event:
        """Enqueue a search out to a radius in the grid's frame."""
        self._search.set(radius=radius)
        return self._search(queue, wait_for)

    def forces(self, with_sums: bool) -> Launch:
        """Return the pair kernel, compiled on first use. With sums it adds up energies and the virial too."""
        if with_sums not in self._flavours:
            program = Program(
                self._device, "pairs.cl", {**self.defines, "WITH_SUMS": with_sums}, registers=80
            )
            arguments = {**self.buffers, "term_count": self._term_counts[with_sums]}
            self._flavours[with_sums] = Launch(program, "pair_forces", self.teams, arguments)
        return self._flavours[with_sums]
