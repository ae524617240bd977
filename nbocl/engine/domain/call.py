"""A prepared call: one domain's stages on its two queues, and the markers that join them."""

import functools
import math
from collections.abc import Mapping

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray

from ...model import Floats, Indices, InputError, Result
from ...opencl import DeviceArray, Events, Executor, Stage, Staging, Workspace
from .. import diagnosis
from ..box import Box
from ..constants import FIXED_PER_UNIT, MOST_ATOMS, MOST_SUMS
from ..energies import tensor_of
from ..force_field import ForceField
from ..forces.term import Queues, WantedSums
from ..neighbours.rebuild import SearchPredictor
from ..pipeline import Pipeline
from ..pme.exchange import SplitPme
from .transfer import InputPositions, Outcome, Transfer

COMPLETE = cl.command_execution_status.COMPLETE
HOME, HALO = 0, 1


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
    _transfers: list[Transfer]
    _executors: dict[tuple, Executor]  # for the present cell grid and mesh
    _waits: list[cl.Event]  # what the collection of the home forces is to wait for
    _predictor: SearchPredictor
    _accepted: bool
    _repeating: bool

    def __init__(
        self, workspace: Workspace, field: ForceField, queues: Queues, staging: type[Staging]
    ) -> None:
        self.pipeline, self.staging = Pipeline(workspace, field, queues), staging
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
        self.pipeline.reset()
        self._forget()

    def close(self) -> None:
        self.assign(np.arange(0), np.arange(0))
        if (pme := self.pipeline.force_field.pme) is not None:
            pme.meshes.close()

    def migrate(self, to_host: bool) -> None:
        """Wait for the queues, and move every buffer to the host, or back."""
        for queue in self.pipeline.queues:
            queue.finish()
        self.pipeline.workspace.migrate(self._local, to_host)

    def parameter_values(self) -> Mapping[str, float]:
        """Return the present values of the named parameters."""
        return self.pipeline.force_field.parameter_values

    def set_parameters(self, changes: Mapping[str, float]) -> None:
        """Change some of those. No evaluation may be pending."""
        self.pipeline.set_parameters(np.array([list({**self.parameter_values(), **changes}.values())]))

    def launch_local(self, positions: NDArray | DeviceArray, box: Box, energy: bool, virial: bool) -> None:
        self._energy, self._virial = energy, virial
        self._sum_count = self.pipeline.force_field.sum_count if energy or virial else 0
        if not self.given:
            self._box = box
            return
        if not self._accepted:  # the last evaluation was abandoned, and may have left sums behind
            self.reset()
        self._accepted = False
        self.given[HOME].fill(positions)
        self._prepare(box, self._predictor.is_due())
        self._enqueue_local()

    def launch_mesh(self, charges: ArrayLike = ()) -> None:
        assert self.split_pme is not None
        if (gathered := self.split_pme.finish(self._box, charges)) is not None:
            self.pipeline.queues.mesh.flush()
            self._waits.append(gathered)

    def launch_nonlocal(self, positions: NDArray | DeviceArray | None = None) -> None:
        if len(self.given) > 1:
            if positions is not None:
                self.given[HALO].fill(positions)
            self._transfers[HALO].run(self._executor(HALO), self._searching, [self._marker_a.event])

    def copy_back_nonlocal(self) -> None:
        if len(self.given) > 1:
            self._halo_copied = self._transfers[HALO].copy_back(*self._outputs(), None)
            self._waits.append(cl.enqueue_marker(self._nonlocal))  # marker B
            self._nonlocal.flush()

    def copy_back_local(self) -> None:
        if self.given and not self._is_one_list:
            self._home_copied = self._transfers[HOME].copy_back(*self._outputs(), self._waits)
            self._local.flush()

    def wait_nonlocal(self) -> Floats:
        """Return the halo's forces. It waits for the local queue only if they have to be done again."""
        if len(self.given) < 2:
            return np.zeros((self._halo_count, 3))
        if not self._accepted:
            self._halo_copied.wait()
            outcome = self._transfers[HALO].outcome()
            if outcome.faulty or any(outcome.overflow) or self._is_stale(outcome):
                self._wait_until_accepted()
        return self._transfers[HALO].forces.astype(np.float64)

    def is_accepted(self) -> bool:
        """Say, without waiting for the device, whether all results are right."""
        if not self._accepted and self._home_copied.command_execution_status <= COMPLETE:
            self._judge()
        return self._accepted

    def wait_local(self, forces: NDArray | DeviceArray | None = None) -> Result:
        """Return the domain's result, with the home forces written to any given array."""
        self._wait_until_accepted()
        transfers, field, box = self._transfers, self.pipeline.force_field, self._box
        if forces is None:
            forces = np.empty((len(self.pipeline.atoms[HOME]) if transfers else 0, 3))
        if transfers:
            transfers[HOME].deliver(forces)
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

    def _stages(self, locality: int, sums: WantedSums, with_mesh: bool) -> list[Stage]:
        """Return all that a locality's queue does in a call, between the upload and the download."""
        pipeline, transfer, has_halo = self.pipeline, self._transfers[locality], len(self.given) > 1
        return [
            Stage(transfer.loading),
            *pipeline.sort_stages(locality),
            *[Stage(self._marker_a)] * (has_halo and locality == HOME),
            *pipeline.search_stages(locality),
            *pipeline.force_stages(sums, with_mesh=with_mesh, locality=locality),
            *[Stage(transfer.collecting)] * self._is_one_list,
        ]

    def _executor(self, locality: int) -> Executor:
        # The mesh needs no list, so its first results stand. A fused kernel repeats it to save a build.
        with_sums, with_mesh = self._sum_count > 0, not self._repeating or self._crew is not None
        key = locality, with_sums, with_mesh, self.given[locality].on_device
        if key not in self._executors:
            stages = self._stages(locality, WantedSums.ALL if with_sums else WantedSums.NONE, with_mesh)
            self._executors[key] = Executor(self.given[locality].queue, stages, self._crew)
        return self._executors[key]

    def _outputs(self) -> tuple[float, int, bool]:
        return self.pipeline.radius, self._sum_count, self._virial

    def _prepare(self, box: Box, search: bool) -> None:
        """See that the device has a cell grid, this box and the present parameters."""
        pipeline, mesh_key = self.pipeline, self.pipeline.mesh_key
        fits = bool(self._transfers) and (box is self._box or pipeline.set_boxes([box]))
        if fits and search and box.vectors is None:
            fits = pipeline.geometries[0].cell_grid.covers(self.given[HOME].read())
        self._box, self._is_new_grid, self._searching = box, not fits, search or not fits
        if not fits:
            self._transfers, self._executors, self._crew = [], {}, pipeline.crew()
            pipeline.allocate(pipeline.choose_cell_grids([self.given[HOME].read()], [box]), [box])
            local, *halo = pipeline.localities
            home = Transfer(self.given[HOME], local, halo[0].on_i.total if halo else None, None)
            self._transfers = [home, *(Transfer(self.given[HALO], each, None, home.status) for each in halo)]
        elif pipeline.force_field.parameters.unsent:
            pipeline.send_changes()
        if pipeline.mesh_key != mesh_key:
            self._executors = {}

    def _enqueue_local(self) -> None:
        transfer, self._waits = self._transfers[HOME], []
        if self._searching:
            self.pipeline.choose_radius(self._predictor.buffer_pays(self.pipeline.cutoff))
        if self._is_one_list:
            transfer.prepare_collection(*self._outputs())
        finished = transfer.run(self._executor(HOME), self._searching)
        if self._is_one_list:
            self._home_copied = transfer.download(finished, self._virial)
        self._local.flush()

    def _is_stale(self, outcome: Outcome) -> bool:
        return not self._searching and outcome.moved >= outcome.allowed_move

    def _wait_until_accepted(self) -> None:
        while not self._accepted:
            self._home_copied.wait()
            self._judge()

    def _judge(self) -> None:
        """Accept the results that have arrived, raise what is wrong with the input, or do the work again."""
        outcomes = [transfer.outcome() for transfer in self._transfers]
        fullest_cell = max(outcome.overflow[2] for outcome in outcomes)
        if any(outcome.faulty for outcome in outcomes) or (fullest_cell and self._is_new_grid):
            error = self.diagnose(fullest_cell)
            self.reset()
            raise error
        moved, stale = max(outcome.moved for outcome in outcomes), any(map(self._is_stale, outcomes))
        overflowed = self.pipeline.make_room(outcome.overflow for outcome in outcomes)
        if not self._repeating:  # the mesh needs no list, so its first results stand
            if self._sum_count:
                self._mesh_sums = self._transfers[HOME].mesh_sums / FIXED_PER_UNIT
            searched = self._searching or stale or overflowed
            self._predictor.observe_move(None if self._is_new_grid else moved, searched)
        self._predictor.allowed_move = outcomes[HOME].allowed_move
        self._repeating = stale or overflowed
        self._accepted = not self._repeating
        if self._repeating:
            if overflowed:
                self._transfers = []
            self._prepare(self._box, search=True)
            self._enqueue_local()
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
        self._predictor, self._executors = SearchPredictor(), {}
        self._accepted, self._repeating = True, False
