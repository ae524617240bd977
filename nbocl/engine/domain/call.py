"""A prepared call: one domain's stages on its two queues, and the markers that join them."""

import math
from collections.abc import Mapping

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray

from ...model import Floats, Indices, InputError, Result
from ...model.sites import Sites
from ...opencl import DeviceArray, Events, Executor, Stage, Staging, Workspace
from .. import diagnosis
from ..box import Box
from ..constants import MOST_ATOMS, MOST_SUMS
from ..force_field import ForceField
from ..forces.term import Queues, WantedSums
from ..neighbours.rebuild import SearchPredictor
from ..pipeline import Pipeline
from ..pme.exchange import SplitPme
from .direct import DirectTransfer
from .positions import InputPositions
from .readout import MESH, Readout
from .transfer import Outcome, Outputs, Transfer

HOME, HALO = 0, 1
STRAIN_STEP = 0.002  # a list's radius allows for the box's strain in whole multiples of this
NO_TOTALS = np.zeros((3, MOST_SUMS), np.int64)  # those of an empty domain


def check_count(atoms: int) -> None:
    """Refuse more atoms than a domain can hold."""
    if atoms > MOST_ATOMS:
        raise InputError(f"a domain takes {MOST_ATOMS:,} atoms, not {atoms:,}; use more domains")


class Marker:
    """A stage's work that enqueues a marker, whose ``event`` another queue can wait for."""

    def __call__(self, queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
        self.event = cl.enqueue_marker(queue)
        queue.flush()
        return self.event


class Call:
    """Replays a domain's evaluation. Its methods are :class:`Domain`'s, for checked arguments in their order.

    Marker A says that the home atoms are in place. Marker B says that the nonlocal queue has finished with
    the accumulators that the local queue is about to read and clear. An evaluation is *accepted* once its
    reports show that the lists were neither stale nor too small. Until then the real-space work is repeated.
    """

    given: list[InputPositions]  # of the home atoms and of any halo; nothing for an empty domain
    is_probed = False  # whether probes have begun on the last evaluation
    is_current = True  # whether the named parameters and the mesh's potential are still that evaluation's
    _sites: Sites | None = None  # those that it places
    _transfers: list[Transfer]
    _executors: dict[tuple, Executor]  # for the present cell grid and mesh
    _waits: list[cl.Event]  # what the collection of the home forces is to wait for
    _box: Box
    _planned: Box  # whose geometry the host has worked out; the device derives that of a box near it
    _predictor: SearchPredictor
    _accepted: bool
    _repeating: bool
    _first_mesh_sums: NDArray | None  # of an evaluation that has been done again
    _request: tuple  # what the last evaluation was asked for, and in what form

    def __init__(
        self, workspace: Workspace, field: ForceField, queues: Queues, staging: type[Staging]
    ) -> None:
        self.pipeline, self.staging = Pipeline(workspace, field, queues), staging
        self._readout = Readout(field)
        self.split_pme = field.pme if isinstance(field.pme, SplitPme) else None
        self._local, self._nonlocal, self._marker_a = queues.main, queues.halo, Marker()

    def assign(self, home: Indices, halo: Indices) -> None:
        """Take a new set of atoms."""
        check_count(max(len(home), len(halo)))
        self.pipeline.assign(home, halo)
        self._forget()
        places = zip((self._local, self._nonlocal), map(len, self.pipeline.atoms), strict=False)
        self.given = [InputPositions(self.pipeline.workspace, *place, self.staging) for place in places]
        self._halo_count = len(halo)
        # A domain that waits for no other collects its forces in the same list as the rest.
        self._is_one_list = len(self.given) == 1 and self.split_pme is None

    def reset(self) -> None:
        """Let the device finish, and start the next evaluation with new buffers."""
        self.dismiss()
        self.pipeline.reset()
        self._forget()

    def dismiss(self) -> None:
        """End any launch that is waiting for the next call, so that other commands can run."""
        for transfer in self._transfers:
            transfer.dismiss()

    def close(self) -> None:
        self.assign(np.arange(0), np.arange(0))
        if (pme := self.pipeline.force_field.pme) is not None:
            pme.meshes.close()

    def migrate(self, to_host: bool) -> None:
        """Wait for the queues, and move every buffer to the host, or back."""
        self.dismiss()
        for queue in self.pipeline.queues:
            queue.finish()
        self.pipeline.workspace.migrate(self._local, to_host)

    def parameter_values(self) -> Mapping[str, float]:
        """Return the present values of the named parameters."""
        return self.pipeline.force_field.parameter_values

    def set_parameters(self, changes: Mapping[str, float]) -> None:
        """Change some of those. No evaluation may be pending."""
        self.dismiss()
        self.pipeline.set_parameters(np.array([list({**self.parameter_values(), **changes}.values())]))

    def launch_local(
        self, positions: NDArray | DeviceArray, box: Box, energy: bool, virial: bool, lends: bool = False
    ) -> None:
        """Begin an evaluation. ``lends`` says that :meth:`wait_local` will be given no array."""
        self._energy, self._virial, self._lends = energy, virial, lends
        self.is_probed, self.is_current = False, True
        self._sum_count = self.pipeline.force_field.sum_count if energy or virial else 0
        if not self.given:
            self._box = box
            return
        if not self._accepted:  # the last evaluation was abandoned, and may have left sums behind
            self.reset()
        self._accepted, given, is_due = False, self.given[HOME], self._predictor.is_due()
        given.take(positions)
        request = box.planned or box, self._sum_count, virial, given.doubles, given.on_device
        is_like_last = request == self._request and not self.pipeline.force_field.parameters.unsent
        if is_like_last and self._resume(box, is_due):
            return
        self._prepare(box, is_due)
        self._enqueue_local()
        self._request = request

    def launch_mesh(self, charges: ArrayLike = ()) -> None:
        assert self.split_pme is not None
        if (gathered := self.split_pme.finish(self._box, charges)) is not None:
            self.pipeline.queues.mesh.flush()
            self._waits.append(gathered)

    def launch_nonlocal(self, positions: NDArray | DeviceArray | None = None) -> None:
        if len(self.given) > 1:
            if positions is not None:
                self.given[HALO].take(positions)
            self._transfers[HALO].run(self._executor(HALO), self._searching, [self._marker_a.event])

    def copy_back_nonlocal(self) -> None:
        if len(self.given) > 1:
            self._transfers[HALO].copy_back(self._outputs(), None)
            self._waits.append(cl.enqueue_marker(self._nonlocal))  # marker B
            self._nonlocal.flush()

    def copy_back_local(self) -> None:
        if self.given and not self._is_one_list:
            self._transfers[HOME].copy_back(self._outputs(), self._waits)
            self._local.flush()

    def wait_nonlocal(self) -> Floats:
        """Return the halo's forces. It waits for the local queue only if they have to be done again."""
        if len(self.given) < 2:
            return np.zeros((self._halo_count, 3))
        if not self._accepted:
            outcome = self._transfers[HALO].wait()
            if outcome.faulty or any(outcome.overflow) or self._is_stale(outcome):
                self._wait_until_accepted()
        return self._transfers[HALO].forces.astype(np.float64)

    def is_accepted(self) -> bool:
        """Say, without waiting for the device, whether all results are right."""
        if not self._accepted and self._transfers[HOME].has_arrived():
            self._judge()
        return self._accepted

    def holds_evaluation(self) -> bool:
        """Say whether the device has the atoms and the lists of an evaluation that was accepted."""
        return self._accepted and bool(self._transfers) and bool(self._request)

    def forget_evaluation(self) -> None:
        """Hold none from now on, but keep the lists for the next."""
        self._request, self.is_probed = (), False

    def wait_local(self, forces: NDArray | DeviceArray | None = None) -> Result:
        """Return the domain's result, with the home forces written to any given array."""
        # The host's parts need no results, so they are found while the device works.
        complete = self._readout.begin(self._box, self._energy, self._virial) if self._sum_count else None
        self._wait_until_accepted()
        transfers = self._transfers
        if transfers:
            forces = transfers[HOME].deliver(forces)
        elif forces is None:
            forces = np.empty((0, 3))
        if complete is None:
            return Result(forces)
        totals = transfers[HOME].totals if transfers else NO_TOTALS
        if len(transfers) > 1:
            totals = totals + transfers[HALO].totals
        if self._first_mesh_sums is not None:
            totals = totals.copy()
            totals[MESH] = self._first_mesh_sums
        return complete(forces, totals)

    def _stages(self, locality: int, sums: WantedSums, with_mesh: bool) -> list[Stage]:
        """Return all that a locality's queue does in a call, between the upload and the download."""
        pipeline, transfer, has_halo = self.pipeline, self._transfers[locality], len(self.given) > 1
        return [
            *map(Stage, [transfer.loading, *transfer.placing]),
            *pipeline.sort_stages(locality),
            *[Stage(self._marker_a)] * (has_halo and locality == HOME),
            *pipeline.search_stages(locality),
            *pipeline.force_stages(sums, with_mesh=with_mesh, locality=locality),
            *map(Stage, [*transfer.sharing, transfer.collecting, transfer.reporting] * self._is_one_list),
        ]

    def _executor(self, locality: int) -> Executor:
        # The mesh needs no list, so its first results stand. A fused kernel repeats it to save a build.
        with_sums, with_mesh = self._sum_count > 0, not self._repeating or self._crew is not None
        key = locality, with_sums, with_mesh, self.given[locality].on_device
        if key not in self._executors:
            stages = self._stages(locality, WantedSums.ALL if with_sums else WantedSums.NONE, with_mesh)
            queue, relayed = self.given[locality].queue, self._transfers[locality].relayed
            self._executors[key] = Executor(queue, stages, self._crew, relayed=relayed)
        return self._executors[key]

    def _positions(self, box: Box) -> NDArray:
        """Return the home atoms' positions as the device has them, with any sites placed."""
        if self._sites is None:
            return self.given[HOME].read()
        positions = self.given[HOME].read().astype(np.float64)
        positions[self._sites.indices] = 0
        diagnosis.check_usable(self.pipeline.atoms[HOME], positions)
        self._sites.place(positions, box.vectors)
        return positions

    def _outputs(self) -> Outputs:
        return Outputs(self.pipeline.radius, self._sum_count, self._virial)

    def _resume(self, box: Box, search: bool) -> bool:
        """Hand an evaluation to a launch that is waiting, and say whether there was one that it suits."""
        if not self._follow_box(box):
            return False
        if search and not (
            self._covers_atoms() and self.pipeline.radius_for(*self._reach()) == self.pipeline.radius
        ):
            return False
        self._searching, self._is_new_grid = search, False
        return self._transfers[HOME].evaluate_again(search, self._lends)

    def _prepare(self, box: Box, search: bool) -> None:
        """See that the device has a cell grid, this box and the present parameters."""
        self.dismiss()
        pipeline, mesh_key = self.pipeline, self.pipeline.mesh_key
        self._is_new_grid = not (self._use_box(box) and (not search or self._covers_atoms()))
        self._searching = search or self._is_new_grid
        if self._is_new_grid:
            self._plan_cell_grid(box)
        elif pipeline.force_field.parameters.unsent:
            pipeline.send_changes()
        if pipeline.mesh_key != mesh_key:
            self._executors = {}

    def _use_box(self, box: Box) -> bool:
        """Say whether there is a cell grid that serves this box, and if so give the device the box."""
        if not self._transfers:
            return False
        if (planned := box.planned or box) is not self._planned:
            if not self.pipeline.set_boxes([planned]):
                return False
            self._keep_planned(planned)
        return self._follow_box(box)

    def _covers_atoms(self) -> bool:
        """Say whether the cell grid reaches all atoms, as it always does in a box."""
        box, grid = self._box, self.pipeline.geometries[0].cell_grid
        return box.vectors is not None or grid.covers(self._positions(box))

    def _plan_cell_grid(self, box: Box) -> None:
        pipeline, planned = self.pipeline, box.planned or box
        has_mailbox = self._is_one_list and self.given[HOME].staging.direct is not None
        self._transfers, self._executors, self._crew = [], {}, pipeline.crew(has_mailbox)
        pipeline.allocate(pipeline.choose_cell_grids([self._positions(box)], [planned]), [planned])
        self._transfers = self._new_transfers(has_mailbox)
        self._keep_planned(planned)
        self._follow_box(box)

    def _reach(self) -> tuple[bool, float]:
        """Return whether the next list is to have a skin, and the strain of the box that it must allow for.

        The strain is rounded up, so that a waiting launch need not end for each small change of the box.
        """
        strain = math.ceil(self._box.strain / STRAIN_STEP) * STRAIN_STEP
        return self._predictor.buffer_pays(self.pipeline.cutoff), strain

    def _keep_planned(self, planned: Box) -> None:
        self._box = self._planned = planned
        self._transfers[HOME].keep_geometry()

    def _follow_box(self, box: Box) -> bool:
        """Say whether the cell grid serves the planned box or one near it, and if so have that go up next."""
        if box is not self._box:
            if box.vectors is None or box.strain >= self.pipeline.geometries[0].leeway:
                return False
            self._box, self._transfers[HOME].near_box = box, box.vectors.tobytes()
        return True

    def _new_transfers(self, has_mailbox: bool) -> list[Transfer]:
        local, *halo = self.pipeline.localities
        if has_mailbox:
            return [DirectTransfer(self.given[HOME], local, sites=self._sites)]
        home = Transfer(
            self.given[HOME], local, sites=self._sites, nonlocal_forces=halo[0].on_i.total if halo else None
        )
        return [home, *(Transfer(self.given[HALO], each, home_status=home.status) for each in halo)]

    def _enqueue_local(self) -> None:
        transfer, self._waits = self._transfers[HOME], []
        if self._searching:
            self.pipeline.choose_radius(*self._reach())
        if self._is_one_list:
            transfer.evaluate(self._executor(HOME), self._searching, self._outputs(), self._lends)
        else:
            transfer.run(self._executor(HOME), self._searching)
            self._local.flush()

    def _is_stale(self, outcome: Outcome) -> bool:
        return not self._searching and outcome.moved >= outcome.allowed_move

    def _wait_until_accepted(self) -> None:
        while not self._accepted:
            self._judge()

    def _judge(self) -> None:
        """Wait for the results, and accept them, raise what is wrong with the input, or repeat the work."""
        outcomes = [transfer.wait() for transfer in self._transfers]
        moved, faulty, stale, overflowed = 0.0, False, False, False
        for outcome in outcomes:
            moved, stale = max(moved, outcome.moved), stale or self._is_stale(outcome)
            faulty, overflowed = faulty or outcome.faulty > 0, overflowed or any(outcome.overflow)
        if faulty or overflowed:
            self._make_room_or_raise(outcomes)
        if not self._repeating:
            searched = self._searching or stale or overflowed
            self._predictor.observe_move(None if self._is_new_grid else moved, searched)
            self._first_mesh_sums = None
            if stale or overflowed:  # the mesh needs no list, so its first results stand
                self._first_mesh_sums = self._transfers[HOME].totals[MESH].copy()
        self._predictor.allowed_move = outcomes[HOME].allowed_move
        self._repeating = stale or overflowed
        self._accepted = not self._repeating
        if self._repeating:
            if overflowed:
                self.dismiss()
                self._transfers = []
            self._prepare(self._box, search=True)
            self._enqueue_local()
            self.launch_nonlocal()
            self.copy_back_nonlocal()
            self.copy_back_local()

    def _make_room_or_raise(self, outcomes: list[Outcome]) -> None:
        fullest_cell = max(outcome.overflow[2] for outcome in outcomes)
        if any(outcome.faulty for outcome in outcomes) or (fullest_cell and self._is_new_grid):
            error = self.diagnose(fullest_cell)
            self.reset()
            raise error
        self.pipeline.make_room(outcome.overflow for outcome in outcomes)

    def diagnose(self, crowded: int = 0) -> InputError:
        """Return the error for an evaluation that was out of range, or had so many atoms in one cell."""
        atoms = np.concatenate(self.pipeline.atoms)
        positions = np.vstack([self._positions(self._box), *(given.read() for given in self.given[HALO:])])
        if (unusable := diagnosis.unusable_position(atoms, positions)) is not None:
            return unusable
        if crowded:
            return diagnosis.crowded_cell(crowded)
        forces = np.vstack([transfer.forces for transfer in self._transfers])
        field, box = self.pipeline.force_field, self._box.vectors
        error = field.explain(positions.astype(np.float64), box)
        return error or diagnosis.out_of_range(field.parameters.particles, atoms, positions, forces, box)

    def _forget(self) -> None:
        self._transfers, self._waits, self._first_mesh_sums, self._request = [], [], None, ()
        self._predictor, self._executors = SearchPredictor(), {}
        self._accepted, self._repeating, self.is_probed = True, False, False
