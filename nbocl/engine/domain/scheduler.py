"""The order of a domain's work on its two queues, and the markers that join them."""

import functools
import math

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...model import Floats, Indices, InputError, Result
from ...opencl import DeviceArray, Staging
from .. import diagnosis
from ..box import Box
from ..constants import FIXED_PER_UNIT, MOST_SUMS
from ..energies import tensor_of
from ..neighbours.rebuild import SearchPredictor
from ..pipeline import Pipeline
from .transfer import InputPositions, Outcome, Transfer
from .whole_call import WholeCall

COMPLETE = cl.command_execution_status.COMPLETE


class Scheduler:
    """Takes arguments that :class:`Domain` has checked, in the order that it enforces.

    Marker A says that the home atoms are in place. Marker B says that the nonlocal queue has finished with
    the accumulators that the local queue is about to read and clear. An evaluation is *accepted* once its
    reports show that the lists were neither stale nor too small. Until then the real-space work is repeated.
    """

    given: list[InputPositions]  # of the home atoms and of any halo; nothing for an empty domain
    _transfers: list[Transfer]
    _waits: list[cl.Event]  # what the local copy is to wait for
    _whole_call: WholeCall | None  # if the local launch does all of an evaluation
    _predictor: SearchPredictor
    _accepted: bool
    _repeating: bool

    def __init__(self, pipeline: Pipeline, staging: type[Staging]) -> None:
        self.pipeline, self._staging = pipeline, staging
        self._local, self._nonlocal = pipeline.queues.main, pipeline.queues.halo

    def assign(self, home: Indices, halo: Indices) -> None:
        """Take a new set of atoms."""
        self.pipeline.assign(home, halo)
        self._forget()
        places = zip((self._local, self._nonlocal), map(len, self.pipeline.atoms), strict=False)
        self.given = [InputPositions(self.pipeline.workspace, *place, self._staging) for place in places]

    def reset(self) -> None:
        """Let the device finish, and start the next evaluation with new buffers."""
        self.pipeline.reset()
        self._forget()

    def launch_local(self, positions: NDArray | DeviceArray, box: Box, energy: bool, virial: bool) -> None:
        self._energy, self._virial = energy, virial
        self._sum_count = self.pipeline.force_field.sum_count if energy or virial else 0
        self._outputs = self._sum_count, virial
        if not self.given:
            self._box = box
            return
        if not self._accepted:  # the last evaluation was abandoned, and may have left sums behind
            self.reset()
        self._accepted = False
        self.given[0].fill(positions)
        self._prepare(box, self._predictor.is_due())
        self._enqueue_local(with_mesh=True)

    def also_wait_for(self, mesh_forces: cl.Event) -> None:
        """Have the local copy wait for mesh forces that were enqueued after the local launch."""
        self._waits.append(mesh_forces)

    def launch_nonlocal(self, positions: NDArray | DeviceArray | None = None) -> None:
        if len(self.given) > 1:
            if positions is not None:
                self.given[1].fill(positions)
            self.pipeline.launch(1, self._transfers[1].load([self._marker_a]), self._sum_count > 0)

    def copy_back_nonlocal(self) -> None:
        if len(self.given) > 1:
            self._halo_copied = self._transfers[1].copy_back(self.pipeline.radius, *self._outputs, None)
            self._waits.append(cl.enqueue_marker(self._nonlocal))  # marker B
            self._nonlocal.flush()

    def copy_back_local(self) -> None:
        if self.given and self._whole_call is None:
            radius = self.pipeline.radius
            self._home_copied = self._transfers[0].copy_back(radius, *self._outputs, self._waits)
            self._local.flush()

    def wait_nonlocal(self, count: int) -> Floats:
        """Return the halo's forces. It waits for the local queue only if they have to be done again."""
        if len(self.given) < 2:
            return np.zeros((count, 3))
        if not self._accepted:
            self._halo_copied.wait()
            outcome = self._transfers[1].outcome()
            if outcome.faulty or any(outcome.overflow) or self._is_stale(outcome):
                self._wait_until_accepted()
        return self._transfers[1].forces.astype(np.float64)

    def is_accepted(self) -> bool:
        """Say, without waiting for the device, whether all results are right."""
        if not self._accepted and self._home_copied.command_execution_status <= COMPLETE:
            self._judge()
        return self._accepted

    def wait_local(self, forces: NDArray | DeviceArray) -> Result:
        """Return the domain's result, with the home forces written to the given array."""
        self._wait_until_accepted()
        transfers, field, box = self._transfers, self.pipeline.force_field, self._box
        if transfers:
            transfers[0].deliver(forces)
        if not self._sum_count:
            return Result(forces)
        parts = [transfer.sums for transfer in transfers] or [self._mesh_sums]  # zeros in an empty domain
        sums = functools.reduce(np.add, parts) / FIXED_PER_UNIT
        terms = field.energies(sums, self._mesh_sums, box.volume) if self._energy else None
        energy = None if terms is None else math.fsum(terms.values())
        if not self._virial:
            return Result(forces, energy, terms)
        virial = field.virial(sums, self._mesh_sums, box.volume)
        if box.vectors is None:
            return Result(forces, energy, terms, virial, np.zeros((3, 3)), np.zeros((3, 3)))
        shift_forces = box.reciprocal.dot(tensor_of(sums))
        for transfer in transfers:
            shift_forces -= transfer.moments()
        return Result(forces, energy, terms, virial, shift_forces, box.vectors.copy())

    def _prepare(self, box: Box, search: bool) -> None:
        """See that the device has a cell grid, this box and the present parameters."""
        pipeline = self.pipeline
        fits = bool(self._transfers) and (box is self._box or pipeline.set_boxes([box]))
        if fits and search and box.vectors is None:
            fits = pipeline.geometries[0].cell_grid.covers(self.given[0].read())
        self._box, self._is_new_grid, self._searching = box, not fits, search or not fits
        if not fits:
            self._transfers, self._whole_call = [], None
            pipeline.allocate(pipeline.choose_cell_grids([self.given[0].read()], [box]), [box])
            local, *halo = pipeline.localities
            home = Transfer(self.given[0], local, halo[0].on_i.total if halo else None, None)
            self._transfers = [home, *(Transfer(self.given[1], each, None, home.status) for each in halo)]
            self._whole_call = WholeCall(pipeline, home) if pipeline.can_fuse() else None
        elif pipeline.force_field.parameters.unsent:
            pipeline.send_changes()

    def _enqueue_local(self, with_mesh: bool) -> None:
        if self._whole_call is not None:
            if self._searching:
                self.pipeline.choose_radius(self._predictor.buffer_pays(self.pipeline.cutoff))
            self._home_copied = self._whole_call.launch(self._searching, *self._outputs)
            self._local.flush()
            return
        placed = self._transfers[0].load()
        if self._searching:
            placed = self.pipeline.sort(self._predictor.buffer_pays(self.pipeline.cutoff))
        if len(self.given) > 1:
            self._marker_a = cl.enqueue_marker(self._local)
        self._local.flush()
        self._waits = self.pipeline.launch(0, placed, self._sum_count > 0, with_mesh) or []

    def _is_stale(self, outcome: Outcome) -> bool:
        return not self._searching and outcome.moved >= outcome.allowed_move

    def _wait_until_accepted(self) -> None:
        while not self._accepted:
            self._home_copied.wait()
            self._judge()

    def _judge(self) -> None:
        """Accept the results that have arrived, raise what is wrong with the input, or do the work again."""
        outcomes = [transfer.outcome() for transfer in self._transfers]
        moved, stale, overflowed = 0.0, False, False
        for locality, outcome in enumerate(outcomes):
            masked, core, cell = outcome.overflow
            if outcome.faulty or (cell and self._is_new_grid):
                error = self.diagnose(max(each.overflow[2] for each in outcomes))
                self.reset()
                raise error
            moved, stale = max(moved, outcome.moved), stale or self._is_stale(outcome)
            if masked or core or cell:
                self.pipeline.make_room(locality, masked, core)
                overflowed = True
        if not self._repeating:  # the mesh needs no list, so its first results stand
            if self._sum_count:
                self._mesh_sums = self._transfers[0].mesh_sums / FIXED_PER_UNIT
            searched = self._searching or stale or overflowed
            self._predictor.observe_move(None if self._is_new_grid else moved, searched)
        self._predictor.observe_list(outcomes[0].allowed_move)
        self._repeating = stale or overflowed
        self._accepted = not self._repeating
        if self._repeating:
            if overflowed:
                self._transfers = []
            self._prepare(self._box, search=True)
            self._enqueue_local(with_mesh=False)
            self.launch_nonlocal()
            self.copy_back_nonlocal()
            self.copy_back_local()

    def diagnose(self, crowded: int = 0) -> InputError:
        """Return the error for an evaluation that was out of range, or had so many atoms in one cell."""
        atoms = np.concatenate(self.pipeline.atoms)
        positions = np.vstack([given.read() for given in self.given])
        if (unusable := diagnosis.unusable_position(atoms, positions)) is not None:
            return unusable
        if crowded:
            return diagnosis.crowded_cell(crowded)
        forces = np.vstack([transfer.forces for transfer in self._transfers])
        field, box = self.pipeline.force_field, self._box.vectors
        error = field.explain(positions.astype(np.float64), box)
        return error or diagnosis.out_of_range(field.parameters.particles, atoms, positions, forces, box)

    def _forget(self) -> None:
        self._transfers, self._waits, self._mesh_sums = [], [], np.zeros(MOST_SUMS)
        self._predictor, self._whole_call = SearchPredictor(), None
        self._accepted, self._repeating = True, False
