"""Positions from the host to the device, and forces back."""

import math
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...model.sites import Sites
from ...opencl import Buffer, Events, Executor, Launch, Program, mailbox, memory, struct, teams_for
from ...opencl.arrays import DeviceArray, events_of
from ...opencl.host import copy_on_host
from ...opencl.lending import LINE
from ...opencl.staging import EVERYTHING, NOTHING
from ..atoms import OVERFLOW
from ..box import GEOMETRY
from ..constants import DEFINES, MOST_SUMS
from ..energies import SUMS
from ..forces.term import Locality
from ..neighbours.pair_list import places_by_atom
from ..sites import MAP_DEFINES, SITE, SITE_PARENT, parent_table, site_table
from .positions import PIECE_ATOMS, InputPositions
from .readout import MOMENT_DEFINES

COMPLETE = cl.command_execution_status.COMPLETE
LOAD_STATUS = struct(
    "LoadStatus",
    moved_squared="float",  # the largest distance from x_at_search
    unusable="uint",  # whether a coordinate was out of range
)
BOX_BITS = struct("BoxBits", numbers="long[9]")  # the rows of a box, as float64
REPORT = struct(
    "Report",
    LINE,
    moved_squared="float",  # these first fields are those of `Outcome`
    allowed_move="float",
    faulty="uint",
    overflow=OVERFLOW.name,
    totals=f"long[3][{MOST_SUMS}]",  # in fixed point; see readout.py
)
_unpack_outcome = Struct("2f4I").unpack_from


class Outcome(NamedTuple):
    """What a report says of an evaluation."""

    moved: float  # nm; the farthest that one of these atoms, or a home atom, has gone since the search
    allowed_move: float  # from which on the list is stale
    faulty: int  # whether a coordinate, a force or a sum was out of range
    overflow: list[int]


class Outputs(NamedTuple):
    """What an evaluation is to report."""

    radius: float  # of its list, in nm
    sum_count: int
    with_moments: bool


class TransferKernels:
    """Makes the launches of ``kernels/domain/transfer.cl`` for a locality's j-atoms.

    Args:
        sites: Those to place, if the locality holds the whole system.
        shared: Arguments in place of the defaults, which suit a domain with no halo and no mailbox.
    """

    def __init__(self, locality: Locality, sites: Sites | None = None, **shared: Any) -> None:
        workspace, self._records = locality.workspace, (locality.j, locality.mesh_output)
        defines = {**DEFINES, **mailbox.DEFINES, **MOMENT_DEFINES, **MAP_DEFINES}
        self._defines = defines | {"PIECE_ATOMS": PIECE_ATOMS, "WITH_SITES": sites is not None}
        self._workspace = workspace
        self._teams, self.status = teams_for(workspace.device, locality.j.atoms), workspace.zeros(LOAD_STATUS)
        self._named = {
            **dict.fromkeys(("nonlocal_forces", "home_status", "mailbox", "relayed", "planned", "lent")),
            **dict.fromkeys(("first_roles", "roles", "shares")),
            **dict.fromkeys(("radius", "sum_count", "with_moments", "first", "lent_spacing"), 0),
            **{"status": self.status, "moments": workspace.zeros(SUMS), "doubles": 1},
            **{"forces": locality.on_j.total, "sums": locality.sums, **shared},
        }
        self._levels: list[Buffer] = []
        if sites is not None:
            table, parents = site_table(sites, np.arange(locality.j.atoms)), parent_table(sites)
            first_roles, roles = (
                workspace.shared("int", each) for each in places_by_atom(parents["atom"], locality.j.atoms)
            )
            self._named |= {
                "first_roles": first_roles,
                "roles": roles,
                "shares": workspace.zeros("float4", len(parents)),
            }
            self._named["parents"] = workspace.shared(SITE_PARENT, parents)
            self._levels = [
                workspace.shared(SITE, table[sites.levels == n]) for n in range(sites.levels.max() + 1)
            ]

    def for_sites(self, kernel: str) -> list[Launch]:
        """Return a launch of ``kernels/domain/sites.cl`` for each level of sites, from the lowest."""
        device = self._workspace.device
        return [
            self._launch(
                kernel, teams_for(device, level.count), "domain/sites.cl", sites=level, count=level.count
            )
            for level in self._levels
        ]

    def box_loading(self) -> Launch:
        return self._launch("load_box", 1, box=bytes(BOX_BITS.dtype.itemsize))

    def loading(self, given: Any) -> Launch:
        return self._launch("load_positions", self._teams, given=given)

    def collecting(self, output: Any) -> Launch:
        return self._launch("collect_forces", self._teams, output=output)

    def reporting(self, report: Any) -> Launch:
        return self._launch("write_report", 1, report=report)

    def _launch(self, kernel: str, teams: int, file: str = "domain/transfer.cl", **named: Any) -> Launch:
        program = Program(self._workspace, file, self._defines)
        return Launch(program, kernel, teams, *self._records, **self._named, **named)


class Transfer:
    """Loads the positions of a locality's j-atoms, and collects the forces on them, on the positions' queue.

    That of the home atoms adds any ``nonlocal_forces``. That of the halo reports the ``home_status`` too.

    Attributes:
        totals: Those of the last report.
        near_box: The bits of a box near the planned one, until they go to the device with an evaluation.
    """

    relayed: Buffer | None = None  # of its mailbox, if it has one
    near_box: bytes | None = None
    _copied: cl.Event  # from which the host has the last results
    _collected: cl.Event  # from which the device has them
    _forces_stayed: bool  # on the device

    def __init__(self, given: InputPositions, locality: Locality, **arguments: Any) -> None:
        workspace, start = locality.workspace, REPORT.dtype.itemsize
        self._workspace, self._queue, self._given = workspace, given.queue, given
        self._output = type(given.staging)(workspace, given.queue, start + 12 * locality.j.atoms)
        self._report, self.totals = (
            self._output.host.data,
            self._output.host[:start].view(REPORT.dtype)["totals"][0],
        )
        self._forces = self._output.host[start:].view(np.float32).reshape(-1, 3)
        self._deliver: Launch | None = None

        self._geometry, self._planned = locality.j.geometry, workspace.empty(GEOMETRY)
        kernels = TransferKernels(locality, first=start // 4, planned=self._planned, **arguments)
        self.status: Buffer = kernels.status
        self._box_loading = kernels.box_loading()
        # For the staging and for device arrays: NVIDIA cannot put a buffer in place of an SVM argument.
        self._loads = [kernels.loading(given.staging.buffer), kernels.loading(None)]
        self.collecting, self.reporting = kernels.collecting(None), kernels.reporting(None)
        self.placing, self.sharing = (
            kernels.for_sites("place_sites"),
            kernels.for_sites("share_site_forces")[::-1],
        )

    @property
    def loading(self) -> Launch:
        """The launch that places the present positions."""
        return self._loads[self._given.on_device]

    def keep_geometry(self) -> None:
        """Enqueue a copy of the geometry that the host has just planned. Near boxes are strains of it."""
        self.near_box = None
        memory.copy(self._queue, self._planned, self._geometry.handle)

    def evaluate(self, executor: Executor, with_search: bool, outputs: Outputs, lends: bool) -> None:
        """Enqueue stages that go from ``loading`` to ``reporting``, with the upload and the download.

        Args:
            lends: Whether the forces are wanted in a new array, so that one may be lent.
        """
        self._prepare_collection(outputs)
        self._download(self.run(executor, with_search))
        self._queue.flush()

    def evaluate_again(self, with_search: bool, lends: bool) -> bool:
        """Have a launch that is waiting evaluate, with its old arguments. Say whether there was one."""
        return False

    def dismiss(self) -> None:
        """End any launch that is waiting, so that other commands can run."""

    def run(self, executor: Executor, with_search: bool, wait_for: Events = None) -> cl.Event:
        """Enqueue the upload of the positions, and then stages that begin with ``loading``."""
        given = self._given
        self._load_box()
        try:
            self.loading.set(given=given.hand_over(), doubles=given.doubles)
            finished = executor.run(then_search=with_search, wait_for=wait_for)
            given.staging.to_host(finished, NOTHING)
        except BaseException:  # else the next positions would be written to memory that is not mapped
            given.staging.to_host(cl.enqueue_marker(self._queue), NOTHING).wait()
            raise
        return finished

    def copy_back(self, outputs: Outputs, wait_for: Events) -> None:
        """Enqueue the collection, the report and their download."""
        self._prepare_collection(outputs)
        self.collecting(self._queue, wait_for)
        self._download(self.reporting(self._queue))

    def has_arrived(self) -> bool:
        """Say whether :meth:`wait` would return, or raise, at once."""
        return bool(self._copied.command_execution_status <= COMPLETE)

    def wait(self) -> Outcome:
        """Wait for the results, and return what the report says of them."""
        self._copied.wait()
        return self._outcome()

    @property
    def forces(self) -> NDArray:
        """The forces in kJ/mol/nm, until the next evaluation."""
        if self._forces_stayed:
            self._output.to_host(self._collected, EVERYTHING).wait()
            self._forces_stayed = False
        return self._forces

    def deliver(self, out: NDArray | DeviceArray | None) -> Any:
        """Return the forces in a new array, or in one on the host or on the device."""
        if isinstance(out, DeviceArray):
            self._deliver_on_device(out)
            return out
        out = np.empty(self._forces.shape) if out is None else out
        copy_on_host(out, self.forces, self._workspace.device)
        return out

    def _load_box(self) -> None:
        self._box_loading.compile()  # now, so that no change of the box waits for the compiler
        if (box := self._take_box()) is not None:
            self._box_loading.set(box=box)
            self._box_loading(self._queue)

    def _take_box(self) -> bytes | None:
        box, self.near_box = self.near_box, None
        return box

    def _deliver_on_device(self, out: DeviceArray) -> None:
        self.dismiss()
        target = {"out": out.base_data, "out_first": out.offset // out.dtype.itemsize}
        target |= {"doubles": out.dtype == np.float64, "output": self.collecting.values["output"]}
        if self._deliver is None:
            source = {"first": self.collecting.values["first"], "count": out.size}
            program = Program(self._workspace, "domain/deliver.cl", {})
            teams = teams_for(self._workspace.device, out.size)
            self._deliver = Launch(program, "deliver_forces", teams, **source, **target)
        self._deliver.set(**target)
        self._output.to_device(NOTHING)
        self._output.to_host(self._deliver(self._queue, events_of(out)), NOTHING).wait()
        self._deliver.set(out=None)  # the array is the caller's to free

    def _prepare_collection(self, outputs: Outputs) -> None:
        """Give the last two launches their arguments, and the output's memory.

        If the positions came from the device, the forces stay there until the host asks for them.
        """
        self._forces_stayed = self._given.on_device
        self._is_direct = self._output.direct is not None and not self._forces_stayed
        output = self._output.direct if self._is_direct else self._output.buffer
        self.collecting.set(with_moments=outputs.with_moments, output=output)
        for launch in self.sharing:
            launch.set(with_moments=outputs.with_moments)
        self.reporting.set(radius=outputs.radius, sum_count=outputs.sum_count, report=output)
        self._output.to_device(NOTHING)

    def _download(self, reported: cl.Event) -> None:
        part = slice(REPORT.dtype.itemsize) if self._forces_stayed else EVERYTHING
        self._collected = reported
        self._copied = reported if self._is_direct else self._output.to_host(reported, part)

    def _outcome(self) -> Outcome:
        moved_squared, allowed_move, faulty, *overflow = _unpack_outcome(self._report)
        return Outcome(math.sqrt(moved_squared), allowed_move, faulty, overflow)
