"""Where a zone's positions come in and its forces go out."""

import math
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model.arrays import Floats
from ..opencl import memory
from ..opencl.devices import Device
from ..opencl.programs import Launch, Program, teams_for
from .constants import DEFINES
from .pairlist import PairList
from .sums import LIST_STATUS, SUM_COUNT
from .zone import ZONE_STATUS, Zone

REPORT = np.dtype(
    [
        ("zone", ZONE_STATUS),
        ("home", ZONE_STATUS),
        ("list", LIST_STATUS),
        ("last_clash", np.uint32),
        ("", np.uint32, 3),
        ("sums", np.int64, SUM_COUNT),
    ]
)


class Verdict(NamedTuple):
    """What a report says of an evaluation.

    Attributes:
        moved: The farthest, in nm, that an atom of the zone or a home atom is from its anchor.
        faulty: A coordinate or a force was out of range.
        overflowed: A row of the list, or a cell, was too full.
        crowded: The atoms in that cell.
    """

    moved: float
    faulty: bool
    overflowed: bool
    crowded: int


class Inlet:
    """The staging of a zone's positions. It outlasts layouts, so that an evaluation can be done again.

    Attributes:
        positions: The last positions, in the precision in which they came.
    """

    def __init__(self, device: Device, queue: cl.CommandQueue, atoms: int) -> None:
        self.exchange = memory.Exchange(device, queue, 24 * atoms)
        self._doubles = self.exchange.host[: 24 * atoms].view(np.float64).reshape(atoms, 3)
        self._floats = self.exchange.host[: 12 * atoms].view(np.float32).reshape(atoms, 3)
        self.positions: NDArray = self._doubles

    def fill(self, positions: NDArray) -> None:
        """Copy positions in. They go up unrounded, since only the device knows which image it will want."""
        self.positions = self._floats if positions.dtype == np.float32 else self._doubles
        np.copyto(self.positions, positions)


class Port:
    """Loads a sorted zone's positions, and collects the forces on it, on one queue.

    Args:
        queue: On which all of it runs.
        inlet: Holds the positions.
        zone: The atoms.
        pairs: The list that has this zone as its j zone.
        others: The arguments of ``collect_forces`` that belong to other queues.
    """

    def __init__(
        self,
        queue: cl.CommandQueue,
        inlet: Inlet,
        zone: Zone,
        pairs: PairList,
        others: dict[str, cl.Buffer | None],
    ) -> None:
        device, teams = zone.device, teams_for(zone.device, zone.slots)
        self._queue, self._inlet = queue, inlet
        self._forces_end = REPORT.itemsize + 12 * zone.atoms
        self._output = memory.Exchange(device, queue, self._forces_end + 36 * teams)
        host = self._output.host
        self.report = host[: REPORT.itemsize].view(REPORT)[0]
        self.forces = host[REPORT.itemsize : self._forces_end].view(np.float32).reshape(-1, 3)
        self._moments = host[self._forces_end :].view(np.float32).reshape(teams, 9)
        arguments = {
            **zone.buffers,
            **others,
            "given": inlet.exchange.buffer,
            "doubles": True,
            "with_moments": False,
            "forces": pairs.buffers["j_forces"],
            "tally": pairs.buffers["tally"],
            "output": self._output.buffer,
        }
        program = Program(device, "transfer.cl", DEFINES)
        self._load = Launch(program, "load_positions", teams_for(device, zone.atoms), arguments)
        self._collect = Launch(program, "collect_forces", teams, arguments)

    def load(self, wait_for: list[cl.Event] | None = None) -> cl.Event:
        """Enqueue the upload of the inlet's positions, and their placing."""
        positions = self._inlet.positions
        self._inlet.exchange.upload(positions.nbytes)
        self._load.set(doubles=positions.itemsize == 8)
        return self._load(self._queue, wait_for)

    def copy_back(self, with_moments: bool, wait_for: list[cl.Event] | None = None) -> cl.Event:
        """Enqueue the collection and the download; after its event, ``report`` and ``forces`` hold."""
        self._collect.set(with_moments=with_moments)
        self._collect(self._queue, wait_for)
        return self._output.download(None if with_moments else self._forces_end)

    def verdict(self) -> Verdict:
        """Read the report's flags."""
        zone, home, (masked, core, clash, _), last_clash, *_ = self.report.item()
        crowded = max(zone[2], home[2])
        faulty = bool(zone[1] or home[1] or clash or last_clash)
        return Verdict(math.sqrt(max(zone[0], home[0])), faulty, bool(masked or core or crowded), crowded)

    def moments(self) -> Floats:
        """Return the sum over atoms of wrapped fractional position ⊗ real-space force."""
        return self._moments.sum(axis=0, dtype=np.float64).reshape(3, 3)
