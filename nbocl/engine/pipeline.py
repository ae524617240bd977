"""The force pipeline: from positions on the device to forces and sums on the device."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model import Floats, Indices, longest_cutoff
from ..opencl import Events, Launch, PinnedPair, Workspace, fusion
from ..opencl.trust import require_checked
from .atoms import AtomData
from .box import GEOMETRY, Box, Geometry
from .constants import NO_CUTOFF
from .energies import SUMS
from .force_field import ForceField
from .forces.term import Enqueue, Locality, MeshOutput, StateEnergies
from .fused_forces import force_stages, search_stages
from .neighbours.cell_grid import CellGrid, plan_cell_grid
from .neighbours.pair_list import Capacity, ExcludedPairs, PairList
from .neighbours.rebuild import BUFFER_SHARE
from .parameter_updates import ParameterUpload
from .pme.pme import Pme


class Queues(NamedTuple):
    """Where a pipeline's work runs. Some may be the same queue."""

    main: cl.CommandQueue  # places and sorts the home atoms, and uses their forces
    pairs: cl.CommandQueue  # the local search and the real-space terms
    mesh: cl.CommandQueue
    halo: cl.CommandQueue  # all nonlocal work


class Pipeline:
    """Holds the sorted atoms and their pair lists, and launches the force terms on them, for every replica.

    Its clients are a domain's scheduler, the evaluator of batches of frames, and the stepper of dynamics.
    A client writes the positions, decides when to sort, and reads and clears the forces.
    """

    atoms: list[Indices]  # the home atoms and any halo's; nothing for an empty domain
    localities: list[Locality]  # one for each of those, once there is a cell grid
    geometries: list[Geometry]  # one for each replica
    radius: float  # of the present lists, in nm of the cell grid's frame
    _launches: dict[tuple[int, bool], list[list[Enqueue]]]
    _upload: ParameterUpload | None

    def __init__(self, workspace: Workspace, force_field: ForceField, queues: Queues) -> None:
        require_checked(workspace.device)
        self.workspace, self.force_field, self.queues = workspace, force_field, queues
        self.cutoff = longest_cutoff(force_field.settings) or NO_CUTOFF
        self._geometry = PinnedPair(workspace, queues.main, GEOMETRY)
        values = [list(force_field.named_parameters.values())] * workspace.replicas
        self.named_parameters = workspace.filled("float", values) if values[0] else None
        self._capacities = [Capacity()] * 2  # kept by `assign`, as the next slab's rows will be as long
        self.mesh_key: tuple = ()

    def assign(self, home: Indices, halo: Indices) -> None:
        """Take a new set of atoms, by index in the whole system. Without home atoms there are no pairs."""
        particles = self.force_field.parameters.particles
        self.atoms = [atoms for atoms in (home, halo) if len(home) and len(atoms)]
        self.reset()
        self.excluded = [ExcludedPairs(particles, home, atoms) for atoms in self.atoms]
        for term in self.force_field.terms:
            term.assign(home, len(home) / max(len(particles), 1))

    def reset(self) -> None:
        """Let the device finish, and forget the cell grid with every sum and flag that may be left."""
        for term in self.force_field.terms:
            term.reset()
        for queue in self.queues:
            queue.finish()
        self.localities, self._launches, self._upload, self._mesh_output = [], {}, None, MeshOutput()
        if self.atoms and any(term.on_mesh for term in self.force_field.terms):
            zeros = self.workspace.zeros
            self._mesh_output = MeshOutput(zeros("float4", len(self.atoms[0])), zeros(SUMS))

    def choose_cell_grids(self, positions: Sequence[NDArray], boxes: Sequence[Box]) -> list[CellGrid]:
        """Return a cell grid for each replica's positions, with the first one's cell counts."""
        sizes = sum(map(len, self.atoms)), longest_cutoff(self.force_field.settings) or 1.0
        grids = [plan_cell_grid(x, box.vectors, *sizes) for x, box in zip(positions, boxes, strict=True)]
        return [replace(grid, cells=grids[0].cells) for grid in grids]

    def allocate(self, grids: Sequence[CellGrid], boxes: Sequence[Box]) -> None:
        """Make the atoms' buffers and the lists anew for these cell grids. They have no positions yet."""
        self.localities, self._launches, self._upload = [], {}, None  # first, to free the device's memory
        field, grid = self.force_field, max(grids, key=lambda each: each.density)
        self.geometries = [Geometry(each, field.settings) for each in grids]
        self.set_boxes(boxes)
        for atoms, excluded, capacity in zip(self.atoms, self.excluded, self._capacities, strict=False):
            capacity = capacity.for_density(grid, self.cutoff, len(atoms))
            capacity.check_fits(self.workspace, grid.slots(len(self.atoms[0])))
            j = AtomData(self.workspace, grid, self._geometry.buffer, field.parameters, atoms)
            pairs = PairList(self.localities[0].i if self.localities else j, j, excluded, capacity)
            locality = Locality(pairs, field.defines, self._mesh_output, self.named_parameters, field.numbers)
            for term in field.terms:
                locality.fuse(term)
            self.localities.append(locality)
        if field.parameters.ever_changed:  # the new buffers have the exceptions of the start
            self.send_changes()
        self._follow_parameters()

    def set_boxes(self, boxes: Sequence[Box]) -> bool:
        """Say whether the cell grids fit the replicas' boxes, and if so enqueue their upload."""
        for geometry, box in zip(self.geometries, boxes, strict=True):
            geometry.follow(box)
            if not geometry.fits:
                return False
        box = boxes[0]
        if len(boxes) > 1 and box.pme_grid is not None:  # replicas share the finest grid of any
            grids = [each.pme_grid for each in boxes if each.pme_grid]
            points = np.max([grid.points for grid in grids], axis=0).tolist()
            longest = np.array(
                [max(edges, key=np.linalg.norm) for edges in zip(*(g.box for g in grids), strict=True)]
            )
            box = replace(box, pme_grid=replace(box.pme_grid, box=longest, points=tuple(points)))
        self._use_box(box)
        self._margins = [(each.shrinkage, each.rounding) for each in self.geometries]
        records = b"".join([each.record.tobytes() for each in self.geometries])
        self._geometry.bytes[: len(records)] = records  # numpy would copy a struct field by field
        self._geometry.upload()
        return True

    def write_geometries(self, write: Callable[[NDArray], None]) -> None:
        """Have a function fill in the active replicas' zeroed geometries, and enqueue their upload."""
        self._geometry.wait()
        records = self._geometry.host[: self.workspace.active.stop]
        records.view(np.uint8)[:] = 0
        write(records)
        self._margins = [(float(records["shrinkage"].min()), float(records["rounding"].max()))]
        self._geometry.upload(len(records))

    def set_parameters(self, values: Floats) -> None:
        """Give each replica its row of values of the named parameters. No evaluation may be under way."""
        if self.named_parameters is not None:
            field = self.force_field
            field.set_parameters(dict(zip(field.named_parameters, values[0].tolist(), strict=True)))
            self.named_parameters.write(self.queues.main, values)
            self._follow_parameters()

    def at_states(self, states: Floats) -> list[StateEnergies] | None:
        """Return what finds the energies that differ between these rows of parameters, term by term.

        It is ``None`` if one of those terms needs a whole evaluation for each row.
        """
        field = self.force_field
        differ = set(compress(field.named_parameters, np.ptp(states, axis=0)))
        terms = [term for term in field.terms if differ & {*term.named_parameters, *term.user_parameters}]
        found = [term.at_states(self.localities[0], self._box, states) for term in terms]
        return None if None in found else [each for each in found if each is not None]

    def make_room(self, locality: int, masked: int, core: int) -> None:
        """Take note of a row that overflowed, so that the next :meth:`allocate` has room to spare."""
        self._capacities[locality] = self._capacities[locality].with_room(masked, core)

    def send_changes(self) -> None:
        """Enqueue the upload of changed parameters. All atoms must be at home, in order."""
        self._upload = self._upload or ParameterUpload(self.queues.main, self.localities[0], self.force_field)
        self._upload.send()
        self._use_box(self._box)

    def sort(self, buffered: bool = True, repeat: bool = False) -> cl.Event:
        """Enqueue a sort of the home atoms. The searches and the halo's sort come with the launches."""
        self.choose_radius(buffered)
        self._needs_search = [True, True]
        return self.localities[0].i.sort(self.queues.main, repeat)

    def choose_radius(self, buffered: bool) -> None:
        """Say how far the next search is to reach."""
        reach = self.cutoff * (1 + BUFFER_SHARE * buffered)
        self.radius = max([reach / shrinkage + 4 * rounding for shrinkage, rounding in self._margins])
        for locality in self.localities:
            locality.pair_list.searching.set(radius=self.radius)

    def finish_search(self) -> None:
        """Enqueue the local search now, on the main queue, if a sort has made one due."""
        if self._needs_search[0]:
            self.localities[0].pair_list.search(self.queues.main)
            self._needs_search[0] = False

    def can_fuse(self) -> bool:
        """Say whether a client should make the search and the forces stages of a launch of its own."""
        pme = self.force_field.pme
        if len(self.atoms) > 1 or not fusion.fuses(self.workspace, len(self.atoms[0])):
            return False
        return (pme is None or type(pme) is Pme) and len(self._real_space_launches(0, False)) == 1

    def search_stages(self) -> list[fusion.Stage]:
        """Return the sort and the search, for a fused launch."""
        return search_stages(self.localities[0].i.sorting, self.localities[0].pair_list.launches)

    def force_stages(self, with_sums: bool) -> list[fusion.Stage]:
        """Return all the terms, for a fused launch. They hold for as long as ``mesh_key`` stays."""
        pme, (pairs,) = self.force_field.pme, self._real_space_launches(0, with_sums)
        assert isinstance(pairs, Launch)
        mesh = [] if pme is None else pme.stages(self.localities[0], self._box, with_sums)
        return force_stages(mesh, pairs, self.localities[0].adding_up)

    def compile(self, with_sums: bool) -> None:
        """Have the local launches' kernels ready, so that no later step waits for a compiler."""
        for launches in self._launches.get((0, with_sums)) or self._bind(0, with_sums):
            for launch in launches:
                if isinstance(launch, Launch | fusion.FusedLaunch):
                    launch.compile()

    def launch(self, locality: int, placed: cl.Event, with_sums: bool, with_mesh: bool = True) -> Events:
        """Enqueue a locality's terms, and return the events of other queues that its forces need.

        ``placed`` is the last command that wrote its atoms or cleared their forces.
        """
        own, pairs, mesh, _ = (self.queues.halo,) * 4 if locality else self.queues
        on_mesh, in_real_space = self._launches.get((locality, with_sums)) or self._bind(locality, with_sums)
        events = []
        if on_mesh and with_mesh:  # it takes longest, so it goes first
            wait_for = None if mesh is own else [placed]
            for launch in on_mesh:
                event, wait_for = launch(mesh, wait_for), None
            mesh.flush()
            events = [] if mesh is own else [event]
        wait_for = None if pairs is own else [placed]
        if self._needs_search[locality]:
            if locality:
                self.localities[locality].j.sort(own)
            self.localities[locality].pair_list.search(pairs, wait_for)
            self._needs_search[locality], wait_for = False, None
        for launch in in_real_space:
            event, wait_for = launch(pairs, wait_for), None
        if pairs is not own:
            pairs.flush()
            events.append(event)
        return events

    def _follow_parameters(self) -> None:
        for locality in self.localities:
            for term in self.force_field.terms:
                term.follow_parameters(locality, self.queues.main)

    def _bind(self, locality: int, with_sums: bool) -> list[list[Enqueue]]:
        on_mesh = [term for term in self.force_field.terms if term.on_mesh]
        own = [term.launches(self.localities[locality], self._box, with_sums) for term in on_mesh]
        in_real_space: list[Enqueue] = [
            *self._real_space_launches(locality, with_sums),
            *self.localities[locality].adding_up,
        ]
        launches = [list(chain(*own)), in_real_space]
        self._launches[locality, with_sums] = launches
        return launches

    def _real_space_launches(self, number: int, with_sums: bool) -> list[Enqueue]:
        locality, terms = self.localities[number], self.force_field.terms
        early = [term.early_launches(locality) for term in terms]
        own = [term.launches(locality, self._box, with_sums) for term in terms if not term.on_mesh]
        return list(chain(*early, *own))

    def _use_box(self, box: Box) -> None:
        """Drop the launches if this box, or the present parameters, call for another mesh."""
        key = box.pme_grid and box.pme_grid.points, self.force_field.parameters.scales
        if key != self.mesh_key:
            self._launches = {}
        self._box, self.mesh_key = box, key
