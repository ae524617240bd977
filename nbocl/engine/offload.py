"""The machinery of a domain: its two queues, the markers that join them, and the upkeep of its lists."""

import functools

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model.arrays import Floats, Indices
from ..model.bonded import Bonded
from ..model.errors import InputError
from ..model.particles import Particles
from ..model.settings import Settings
from ..opencl import memory
from ..opencl.arrays import DeviceArray
from ..opencl.devices import Device
from ..opencl.staging import Staging
from ..opencl.timeline import new_queue
from . import diagnosis
from .assembly import Share, Stage, assemble
from .bonded import with_bonded
from .cell import Cell
from .constants import FIXED_PER_UNIT
from .geometry import GEOMETRY, Geometry
from .inlet import Inlet
from .layout import plan_layout
from .listed import listed_between
from .pairlist import Room
from .potentials import parameters_of, potential_defines, self_energy
from .sums import SUM_COUNT
from .updates import Updater
from .upkeep import Upkeep


class Offload:
    """Takes arguments that :class:`Domain` has checked, in the order that it enforces.

    Marker A says that the home atoms are in place. Marker B says that the nonlocal queue has done with the
    sums that the local queue is about to read and clear.

    Attributes:
        stages: The home atoms' and, if there is a halo, the halo's; none for an empty domain.
        placed: Completes when the home atoms are in place. Other queues may read them from then on.
        self_energy: Of the home atoms, in kJ/mol.
        changed: The atoms whose ``parameters`` have changed since the last launch. Only a domain that holds
            the whole system, in order, may have any.
        also_needed: Events that the local copy is to wait for, such as the writing of the mesh forces.
    """

    placed: cl.Event
    geometry: Geometry
    cell: Cell
    stages: list[Stage]
    upkeep: Upkeep
    _searching: bool
    _settled: bool
    _repeating: bool

    def __init__(
        self, device: Device, particles: Particles, settings: Settings, staging: type[Staging]
    ) -> None:
        potential_defines(settings)  # refuse now what could not be compiled later
        self.device, self.particles, self.settings = device, particles, settings
        self.staging = staging
        self.parameters = parameters_of(particles)
        self.local_queue, self.nonlocal_queue = new_queue(device, "local"), new_queue(device, "nonlocal")
        self.geometry_exchange = memory.Exchange(device, self.local_queue, GEOMETRY.itemsize)
        self.shares: list[Share] = []
        self.has_bonded = False
        self.changed: set[int] = set()
        self.ever_changed = False
        self._updater: Updater | None = None

    def assign(self, home: Indices, halo: Indices) -> None:
        """Take a new set of atoms. Without home atoms there are no pairs, and neither queue has work."""
        self._start_afresh()
        self.self_energy = self_energy(self.settings, self.parameters.atoms[home])
        rooms = {share.queue: share.room for share in self.shares}  # the next slab's rows will be as long
        self.shares = [
            Share(
                queue,
                atoms,
                listed_between(self.particles, self.settings, home, atoms),
                Inlet(self.device, queue, len(atoms), self.staging),
                rooms.get(queue, Room()),
            )
            for queue, atoms in ((self.local_queue, home), (self.nonlocal_queue, halo))
            if len(home) and len(atoms)
        ]

    def add_bonded(self, bonded: Bonded) -> None:
        """Evaluate these terms too. The home atoms must be the whole system, in order."""
        self._start_afresh()
        self.has_bonded = True
        for home in self.shares:
            home.listed = with_bonded(home.listed, bonded)

    def place_local(
        self, positions: NDArray | DeviceArray, cell: Cell, with_sums: bool, with_moments: bool
    ) -> None:
        """Enqueue the first half of the local launch. The mesh, which takes longest, can then go in first."""
        if not self.shares:
            return
        if not self._settled:  # the last evaluation was abandoned, and may have left sums behind
            self._start_afresh()
        self._with_sums, self._with_moments, self._settled = with_sums, with_moments, False
        self.shares[0].inlet.fill(positions)
        self._prepare(cell)
        self._enqueue_placing()

    def launch_pairs(self) -> None:
        """Enqueue the second half of the local launch."""
        if not self.stages:
            return
        pairs = self.stages[0].pairs
        if self._searching:
            pairs.search(self.local_queue, self.upkeep.radius)
        pairs.forces(self._with_sums)(self.local_queue)

    def _enqueue_placing(self) -> None:
        home, queue = self.stages[0], self.local_queue
        self.placed = home.port.load()
        if self._searching:
            self.placed = home.zone.sort(queue)
        if len(self.stages) > 1:
            self._marker_a = cl.enqueue_marker(queue)
        queue.flush()
        self.also_needed: list[cl.Event] = []

    def launch_nonlocal(self, positions: NDArray | DeviceArray | None = None) -> None:
        if len(self.stages) < 2:
            return
        halo, queue = self.stages[1], self.nonlocal_queue
        if positions is not None:
            self.shares[1].inlet.fill(positions)
        halo.port.load(wait_for=[self._marker_a])
        if self._searching:
            halo.zone.sort(queue)
            halo.pairs.search(queue, self.upkeep.radius)
        halo.pairs.forces(self._with_sums)(queue)

    def copy_back_nonlocal(self) -> None:
        if len(self.stages) < 2:
            return
        self._halo_copied = self.stages[1].port.copy_back(self._with_moments)
        self._marker_b = cl.enqueue_marker(self.nonlocal_queue)
        self.nonlocal_queue.flush()

    def copy_back_local(self) -> None:
        if not self.stages:
            return
        wait_for = self.also_needed + ([self._marker_b] if len(self.stages) > 1 else [])
        self._home_copied = self.stages[0].port.copy_back(self._with_moments, wait_for)
        self.local_queue.flush()

    def settle_halo(self) -> None:
        """Wait until the halo forces are right, and for the local queue only if they have to be redone."""
        if len(self.stages) > 1 and not self._settled:
            self._halo_copied.wait()
            verdict = self.stages[1].port.verdict()
            if verdict.faulty or verdict.overflowed or self._is_stale(verdict.moved):
                self.settle()

    def settle(self) -> None:
        """Wait until all results are right."""
        while not self._settled:
            self._home_copied.wait()
            self._judge()

    def has_settled(self) -> bool:
        """Say, without waiting for the device, whether all results are right."""
        if not self._settled:
            if self._home_copied.command_execution_status > cl.command_execution_status.COMPLETE:
                return False
            self._judge()
        return self._settled

    def sums(self) -> Floats:
        """Return both queues' energies and virial, as ``kernels/sums.h`` orders them."""
        parts = [stage.port.sums for stage in self.stages] or [np.zeros(SUM_COUNT)]
        return functools.reduce(np.add, parts) / FIXED_PER_UNIT

    def _prepare(self, cell: Cell, search: bool = False) -> None:
        """See that the device has a layout and a geometry for this cell, and decide whether to search."""
        inlet = self.shares[0].inlet
        self._fresh, changed = not self.stages, not self.stages or cell is not self.cell
        self.cell = cell
        if not self._fresh:
            if changed:
                self.geometry = Geometry(self.geometry.layout, cell)
            self._searching = search or self.upkeep.is_due(self.geometry)
            self._fresh = not self.geometry.fits or (
                cell.box is None and self._searching and not self.geometry.layout.covers(inlet.positions)
            )
        if self._fresh:
            self.stages = []  # free the old buffers first
            atoms = sum(len(share.atoms) for share in self.shares)
            layout = plan_layout(inlet.positions, cell.box, atoms, self.settings.cutoff or 1.0)
            self.geometry, self._searching = Geometry(layout, cell), True
            self.stages = assemble(
                self.device,
                layout,
                self.geometry_exchange.buffer,
                self.parameters,
                self.settings,
                self.shares,
            )
        if changed or self._fresh:
            self.geometry_exchange.host.view(GEOMETRY)[0] = self.geometry.record
            self.geometry_exchange.upload()
        if self._searching:
            self.upkeep.begin_search(self.geometry)
        if self.changed or (self._fresh and self.ever_changed):
            self._send_changes()

    def _send_changes(self) -> None:
        """A new layout has its atoms' parameters from the host, but the exceptions of the start."""
        if self._updater is None or self._updater.stage is not self.stages[0]:
            self._updater = Updater(self.local_queue, self.stages[0])
        if not self._fresh:
            self._updater.send(np.fromiter(self.changed, int), self.parameters.atoms)
        self._updater.follow(self.local_queue)
        self.changed, self.ever_changed = set(), True

    def _is_stale(self, moved: float) -> bool:
        return not self._searching and moved >= self.upkeep.allowance(self.geometry)

    def _judge(self) -> None:
        """Accept the results that have arrived, raise what is wrong with the input, or do the work again."""
        moved, overflowed = 0.0, False
        for share, stage in zip(self.shares, self.stages, strict=True):
            verdict = stage.port.verdict()
            if verdict.faulty or (verdict.crowded and self._fresh):
                error = self._diagnose()
                self._start_afresh()
                raise error
            moved = max(moved, verdict.moved)
            if verdict.overflowed:
                share.room, overflowed = share.room.grown_for(stage.port.report["list"]), True
        stale = self._is_stale(moved)
        if not self._repeating:
            self.upkeep.observe(None if self._fresh else moved, self._searching or stale or overflowed)
        self._repeating = stale or overflowed
        self._settled = not self._repeating
        if self._repeating:
            if overflowed:
                self.stages = []
            self._prepare(self.cell, search=True)
            self._enqueue_placing()
            self.launch_pairs()
            self.launch_nonlocal()
            self.copy_back_nonlocal()
            self.copy_back_local()

    def _diagnose(self) -> InputError:
        for share, stage in zip(self.shares, self.stages, strict=True):
            if unusable := int(stage.port.report["zone"]["unusable"]):
                return diagnosis.unusable_position(share.atoms[-unusable], share.inlet.positions[-unusable])
        if crowded := max(stage.port.verdict().crowded for stage in self.stages):
            return diagnosis.crowded_cell(crowded)
        return diagnosis.clash(
            self.particles,
            np.concatenate([share.atoms for share in self.shares]),
            np.vstack([share.inlet.positions for share in self.shares]),
            np.vstack([stage.port.forces for stage in self.stages]),
            self.cell.box,
        )

    def _start_afresh(self) -> None:
        """Let the device finish, and forget the layout with every sum and flag that belongs to it."""
        self.local_queue.finish()
        self.nonlocal_queue.finish()
        self.stages, self._updater = [], None
        self.upkeep = Upkeep(self.settings)
        self._settled, self._repeating = True, False
