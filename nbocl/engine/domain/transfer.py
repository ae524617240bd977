"""Positions from the host to the device, and forces back."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...model import Floats
from ...opencl import Buffer, Events, Executor, Launch, Program, Workspace, memory, struct, teams_for
from ...opencl.arrays import DeviceArray, events_of
from ...opencl.host import copy_on_host
from ...opencl.staging import EVERYTHING, NOTHING, Staging
from ..atoms import OVERFLOW
from ..constants import DEFINES, MOST_SUMS
from ..forces.term import Locality

LOAD_STATUS = struct(
    "LoadStatus",
    moved_squared="float",  # the largest distance from x_at_search
    unusable="uint",  # counted from the end, the first atom with a coordinate out of range; or 0
)
REPORT = struct(
    "Report",
    own=LOAD_STATUS.name,
    home=LOAD_STATUS.name,
    overflow=OVERFLOW.name,
    allowed_move="float",
    sum_out_of_range="uint",
    force_out_of_range="uint",  # it is never cleared, since the buffers are dropped after a fault
    sums=f"long[{MOST_SUMS}]",
    mesh_sums=f"long[{MOST_SUMS}]",
)
FLAGS = ["own", "home", "overflow", "allowed_move", "sum_out_of_range", "force_out_of_range"]


class Outcome(NamedTuple):
    """What a report says of an evaluation."""

    moved: float  # nm; the farthest that one of these atoms, or a home atom, has gone since the search
    allowed_move: float  # from which on the list is stale
    faulty: bool  # a coordinate, a force or a sum was out of range
    overflow: tuple[int, int, int]


class InputPositions:
    """The last positions that were given. They outlast cell grids, so that an evaluation can be done again.

    They are kept unrounded, since only the device knows which image it will want.
    """

    views: list[NDArray]  # the staging's bytes as N × 3 of float32, and of float64
    doubles = True  # whether the positions are float64
    on_device = False  # whether they came from the device, and so lie in a buffer there, not in the staging

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, atoms: int, mode: type[Staging]) -> None:
        self._workspace, self.queue = workspace, queue
        self.staging = mode(workspace, queue, 24 * atoms)
        self._parts = slice(12 * atoms), slice(24 * atoms)
        self.views = [
            self.staging.host[part].view(dtype).reshape(atoms, 3)
            for part, dtype in zip(self._parts, (np.float32, np.float64), strict=True)
        ]
        self._kept: Buffer | None = None

    def read(self) -> NDArray:
        """Return the positions, in nm. Those on the device have to be fetched, which is slow."""
        view = self.views[self.doubles]
        if not self.on_device or self._kept is None:
            return view
        return self._kept.read(self.queue)[0].view(view.dtype)[: view.size].reshape(view.shape)

    def fill(self, positions: NDArray | DeviceArray) -> None:
        """Copy positions in, unless the caller wrote them in place."""
        self.doubles, self.on_device = positions.dtype != np.float32, isinstance(positions, DeviceArray)
        if isinstance(positions, DeviceArray):
            self._kept = self._kept or self._workspace.empty("uint", self.staging.host.nbytes // 4)
            part = {"byte_count": positions.nbytes, "src_offset": positions.offset}
            # With this event on the array, whatever the caller does to it next waits for the copy.
            source, written = positions.base_data, events_of(positions)
            positions.add_event(memory.copy(self.queue, self._kept, source, wait_for=written, **part))
        elif positions is not self.views[self.doubles]:
            copy_on_host(self.views[self.doubles], positions, self._workspace.device)

    def hand_over(self) -> Any:
        """Give the positions to the device, and return the kernel argument that holds them."""
        if self.on_device:
            return self._kept
        if self.staging.direct is not None:
            return self.staging.direct
        self.staging.to_device(self._parts[self.doubles])
        return self.staging.buffer


class Transfer:
    """Loads the positions of a locality's j-atoms, and collects the forces on them, on the positions' queue.

    That of the home atoms adds any ``nonlocal_forces``. That of the halo reports the ``home_status`` too.
    """

    def __init__(
        self,
        given: InputPositions,
        locality: Locality,
        nonlocal_forces: Buffer | None,
        home_status: Buffer | None,
    ) -> None:
        workspace, atoms, start = locality.workspace, locality.j, REPORT.dtype.itemsize
        self._workspace, self._queue, self._given = workspace, given.queue, given
        end, teams = start + 12 * atoms.atoms, teams_for(workspace.device, atoms.atoms)
        self._up_to_moments, self._from_moments = slice(end), slice(end, None)
        self._output = type(given.staging)(workspace, given.queue, end + 36 * teams)
        host = self._output.host
        report = host[:start].view(REPORT.dtype)
        self._flags: Any = report[FLAGS]
        self.sums, self.mesh_sums = report["sums"][0], report["mesh_sums"][0]
        self._forces = host[start:end].view(np.float32).reshape(-1, 3)
        self._moments = host[end:].view(np.float32).reshape(9, teams)
        self._deliver: Launch | None = None

        self.status = status = workspace.zeros(LOAD_STATUS)
        program = Program(workspace, "domain/transfer.cl", DEFINES)
        # For the staging and for device arrays: NVIDIA cannot put a buffer in place of an SVM argument.
        load = program, "load_positions", teams_for(workspace.device, atoms.atoms), atoms
        self._loads = [Launch(*load, status=status, given=x, doubles=1) for x in (given.staging.buffer, None)]
        arguments = dict(radius=0, sum_count=0, with_moments=0, output=self._output.buffer, status=status)
        arguments |= dict(forces=locality.on_j.total, nonlocal_forces=nonlocal_forces, sums=locality.sums)
        arguments |= dict(home_status=home_status, apart=None)
        self.collecting = Launch(program, "collect_forces", teams, atoms, locality.mesh_output, **arguments)

    @property
    def loading(self) -> Launch:
        """The launch that places the present positions."""
        return self._loads[self._given.on_device]

    def run(self, executor: Executor, with_search: bool, wait_for: Events = None) -> cl.Event:
        """Enqueue the upload of the positions, and then stages that begin with ``loading``."""
        given = self._given
        try:
            self.loading.set(given=given.hand_over(), doubles=given.doubles)
            finished = executor.run(then_search=with_search, wait_for=wait_for)
            given.staging.to_host(finished, NOTHING)
        except BaseException:  # else the next positions would be written to memory that is not mapped
            given.staging.to_host(cl.enqueue_marker(self._queue), NOTHING).wait()
            raise
        return finished

    def copy_back(self, radius: float, sum_count: int, with_moments: bool, wait_for: Events) -> cl.Event:
        """Enqueue the collection and the download; after its event, the results can be read."""
        self.prepare_collection(radius, sum_count, with_moments)
        return self.download(self.collecting(self._queue, wait_for), with_moments)

    def prepare_collection(self, radius: float, sum_count: int, with_moments: bool) -> None:
        """Give ``collecting`` its arguments, and the output's memory."""
        self._is_direct = self._output.direct is not None and not self._given.on_device
        output = self._output.direct if self._is_direct else self._output.buffer
        self.collecting.set(radius=radius, sum_count=sum_count, with_moments=with_moments, output=output)
        self._output.to_device(NOTHING)

    def download(self, collected: cl.Event, with_moments: bool) -> cl.Event:
        """Enqueue what brings a collection's results to the host, and return its event.

        If the positions came from the device, the forces stay there until the host asks for them.
        """
        self._collected, self._forces_stayed = collected, self._given.on_device
        if self._is_direct:
            return collected
        if not self._forces_stayed:
            return self._output.to_host(collected, EVERYTHING if with_moments else self._up_to_moments)
        if with_moments:  # the event is kept, because dropping it would block
            self._moments_copied = self._output.to_host(collected, self._from_moments)
        return self._output.to_host(collected, slice(REPORT.dtype.itemsize))

    @property
    def forces(self) -> NDArray[np.float32]:
        """The forces in kJ/mol/nm, until the next evaluation."""
        if self._forces_stayed:
            self._output.to_host(self._collected, self._up_to_moments).wait()
            self._forces_stayed = False
        return self._forces

    def deliver(self, out: NDArray | DeviceArray) -> None:
        """Copy the forces to an array on the host or on the device, and wait for that."""
        workspace = self._workspace
        if not isinstance(out, DeviceArray):
            return copy_on_host(out, self.forces, workspace.device)
        target = {"out": out.base_data, "out_first": out.offset // out.dtype.itemsize}
        target |= {"doubles": out.dtype == np.float64, "output": self.collecting.values["output"]}
        if self._deliver is None:
            source = {"first": REPORT.dtype.itemsize // 4, "count": out.size}
            program = Program(workspace, "domain/deliver.cl", {})
            teams = teams_for(workspace.device, out.size)
            self._deliver = Launch(program, "deliver_forces", teams, **source, **target)
        self._deliver.set(**target)
        self._output.to_device(NOTHING)
        self._output.to_host(self._deliver(self._queue, events_of(out)), NOTHING).wait()
        self._deliver.set(out=None)  # the array is the caller's to free

    def outcome(self) -> Outcome:
        """Read the report's flags."""
        (moved, unusable), (home_moved, home_unusable), overflow, allowed, *out_of_range = self._flags.item()
        faulty = bool(unusable or home_unusable or any(out_of_range))
        return Outcome(math.sqrt(max(moved, home_moved)), allowed, faulty, overflow)

    def moments(self) -> Floats:
        """Return the sum over atoms of wrapped fractional position ⊗ real-space force."""
        return np.add.reduce(self._moments, axis=1, dtype=np.float64).reshape(3, 3)
