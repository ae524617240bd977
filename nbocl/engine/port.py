"""Where a zone's positions come in and its forces go out."""

import math
import struct
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model.arrays import Floats
from ..opencl.arrays import DeviceArray, events_of
from ..opencl.programs import Launch, Program, teams_for
from ..opencl.staging import EVERYTHING, NOTHING
from .constants import DEFINES
from .inlet import Inlet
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
FLAGS = struct.Struct("fII4x fII4x III4x I")
"""The report up to its sums, for reading at every call: numpy's records are slow."""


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


class Port:
    """Loads a sorted zone's positions, and collects the forces on it, on one queue.

    Args:
        queue: On which all of it runs.
        inlet: Holds the positions. The forces go out in the same memory mode.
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
        self._device, self._queue, self._inlet = device, queue, inlet
        end = REPORT.itemsize + 12 * zone.atoms
        self._up_to_moments, self._from_moments = slice(end), slice(end, None)
        self._output = type(inlet.staging)(device, queue, end + 36 * teams)
        self._deliver: Launch | None = None
        host = self._output.host
        self.report = host[: REPORT.itemsize].view(REPORT)[0]
        self.sums = self.report["sums"]
        self._flags = host[: FLAGS.size].data
        self._forces = host[REPORT.itemsize : end].view(np.float32).reshape(-1, 3)
        self._moments = host[end:].view(np.float32).reshape(9, teams)
        arguments = {
            **zone.buffers,
            **others,
            "doubles": True,
            "with_moments": False,
            "forces": pairs.buffers["j_forces"],
            "tally": pairs.buffers["tally"],
            "output": self._output.buffer,
        }
        program = Program(device, "transfer.cl", DEFINES)
        # For the staging and for device arrays: NVIDIA cannot put a buffer in place of an SVM argument.
        self._loads = [
            Launch(program, "load_positions", teams_for(device, zone.atoms), arguments | {"given": given})
            for given in (inlet.staging.buffer, None)
        ]
        self._collect = Launch(program, "collect_forces", teams, arguments)

    def load(self, wait_for: list[cl.Event] | None = None) -> cl.Event:
        """Enqueue the upload of the inlet's positions, and their placing."""
        inlet = self._inlet
        load = self._loads[inlet.on_device]
        try:
            load.set(given=inlet.hand_over(), doubles=inlet.doubles)
            placed = load(self._queue, wait_for)
            inlet.staging.to_host(placed, NOTHING)
        except BaseException:  # positions written to unmapped memory need not reach the device
            inlet.staging.to_host(cl.enqueue_marker(self._queue), NOTHING).wait()
            raise
        return placed

    def copy_back(self, with_moments: bool, wait_for: list[cl.Event] | None = None) -> cl.Event:
        """Enqueue the collection and the download; after its event, the results can be read.

        If the positions came from the device, the forces stay there until the host asks for them.
        """
        self._collect.set(with_moments=with_moments)
        self._output.to_device(NOTHING)
        self._collected = collected = self._collect(self._queue, wait_for)
        self._forces_stayed = self._inlet.on_device
        if not self._forces_stayed:
            return self._output.to_host(collected, EVERYTHING if with_moments else self._up_to_moments)
        if with_moments:
            self._moments_copied = self._output.to_host(
                collected, self._from_moments
            )  # dropping it would block
        return self._output.to_host(collected, slice(REPORT.itemsize))

    @property
    def forces(self) -> NDArray[np.float32]:
        """The forces in kJ/mol/nm, until the next evaluation."""
        if self._forces_stayed:
            self._output.to_host(self._collected, self._up_to_moments).wait()
            self._forces_stayed = False
        return self._forces

    def deliver(self, out: DeviceArray) -> None:
        """Copy the forces to an array on the device, and wait for that."""
        target = {"out": out.base_data, "out_first": out.offset // out.dtype.itemsize}
        target["doubles"] = out.dtype == np.float64
        if self._deliver is None:
            source = {"output": self._output.buffer, "first": REPORT.itemsize // 4, "count": out.size}
            program, teams = Program(self._device, "deliver.cl", {}), teams_for(self._device, out.size)
            self._deliver = Launch(program, "deliver_forces", teams, source | target)
        self._deliver.set(**target)
        self._output.to_device(NOTHING)
        self._output.to_host(self._deliver(self._queue, events_of(out)), NOTHING).wait()
        self._deliver.set(out=None)  # the array is the caller's to free, and not this port's to park

    def verdict(self) -> Verdict:
        """Read the report's flags."""
        *zones, masked, core, clash, last_clash = FLAGS.unpack(self._flags)
        moved, unusable, crowded = map(max, zones[:3], zones[3:])
        return Verdict(
            math.sqrt(moved), bool(unusable or clash or last_clash), bool(masked or core or crowded), crowded
        )

    def moments(self) -> Floats:
        """Return the sum over atoms of wrapped fractional position ⊗ real-space force."""
        return np.add.reduce(self._moments, axis=1, dtype=np.float64).reshape(3, 3)
