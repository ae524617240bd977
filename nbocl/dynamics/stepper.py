"""The launches that make a step, for one layout."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..engine.cell import cell_for
from ..engine.constants import DEFINES, EXACT_PER_NM
from ..engine.layout import plan_layout
from ..engine.pairlist import Room
from ..engine.sums import LIST_STATUS, SUM_COUNT, TALLY
from ..engine.zone import ZONE_STATUS
from ..model.box import shortest_translation
from ..opencl import memory
from ..opencl.programs import Launch, Program, teams_for
from .forces import ForceField, Forces
from .schedule import Schedule
from .state import Sorting, State

CLOCK = np.dtype(
    [
        ("step", np.int64),
        ("halts", np.uint32, 2),
        ("culprit", np.uint32),
        ("strain", np.int32),
        ("stretch", np.float32),
        ("", np.uint32),
    ]
)
STOCK = np.dtype(
    [
        ("sums", np.int64, SUM_COUNT),
        ("motion", np.int64, 4),
        ("status", LIST_STATUS),
        ("reciprocal", np.float32),
        ("virial", np.float32),
        ("crowded", np.uint32),
        ("", np.uint32),
    ]
)
STRAIN_RANGE = 0.015
"""How far the barostat may stretch the box, either way, before the grids are planned again."""


@dataclass(frozen=True)
class Motion:
    """The numbers of ``advance_groups``. The defaults move nothing, and only impose constraints and sites."""

    kick: float = 0.0
    dt: float = 0.0
    damping: float = 1.0
    noise: float = 0.0
    speed_limit: float = 0.0


class Barostat(NamedTuple):
    """The numbers of ``rescale_box``, in kJ/mol and nm, and the steps between its launches."""

    thermal: float
    pressure: float
    response: float
    interval: int


class Recipe(NamedTuple):
    """A run, but for the :class:`Motion`. With a lifetime in steps, lists go unchecked."""

    field: ForceField
    defines: dict[str, int]
    groups: NDArray
    shapes: NDArray
    seed: int
    barostat: Barostat | None
    lifetime: int | None


class Stepper:
    """Holds a state on the device, and enqueues what changes it. It never looks at the outcome."""

    def __init__(self, recipe: Recipe, state: State, motion: Motion, room: Room) -> None:
        field, barostat = recipe.field, recipe.barostat
        device, self._queue = field.device, field.queue
        self._barostat, self._planned_box = barostat, state.planned_box
        cell = cell_for(field.settings, state.planned_box, None)
        if state.sorting is None:
            positions = state.exact / EXACT_PER_NM
            self._layout = plan_layout(positions, cell.box, len(positions), field.settings.cutoff or 1.0)
        else:
            self._layout = state.sorting.layout
        self.forces = Forces(field, self._layout, cell, room)
        self._checked_radius = self.forces.radius if recipe.lifetime is None else math.inf
        clock = np.zeros((), CLOCK)
        clock["step"], clock["strain"] = state.step, state.strain
        self._buffers = arguments = {
            **self.forces.buffers,
            **asdict(motion),
            "groups": memory.filled(device, recipe.groups),
            "group_count": len(recipe.groups),
            "shapes": memory.filled(device, recipe.shapes),
            "velocities": memory.filled(device, state.velocities),
            "clock": memory.filled(device, clock),
            "motion": memory.zeros(device, TALLY.itemsize),
            "stock": memory.empty(device, STOCK.itemsize),
            "step": state.step,
            "seed": recipe.seed,
            "rescaling": False,
            "radius": self.forces.radius,
            "roam": float(np.linalg.norm(self._layout.lattice)) + 3 if cell.box is None else math.inf,
            "uniform": field.uniform_virial(cell.volume),
        }
        moving = Program(device, "integrate.cl", {**DEFINES, **recipe.defines})
        teams = teams_for(device, len(recipe.groups))
        self._advance = Launch(moving, "advance_groups", teams, arguments)
        self._measure = Launch(moving, "measure_groups", teams, arguments)
        pressing = Program(device, "pressure.cl", DEFINES)
        self._take_stock = Launch(pressing, "take_stock", 1, arguments)
        if barostat is not None:
            assert cell.box is not None
            least = max(-STRAIN_RANGE, 2 * field.cutoff / shortest_translation(cell.box) - 1)
            limits = {"least": least, "most": STRAIN_RANGE, **barostat._asdict()}
            self._rescale = Launch(pressing, "rescale_box", 1, arguments | limits)
            self._strain = Launch(pressing, "strain_geometry", 1, arguments)
            self._strain(self._queue)
        self._notices = [memory.Exchange(device, self._queue, CLOCK.itemsize) for _ in range(2)]

        memory.write(self._queue, arguments["exact"], state.exact)
        if state.sorting is not None:
            memory.write(self._queue, arguments["anchors"], state.sorting.anchors)
        self.forces.sort(anchored=state.sorting is not None)

    def set_motion(self, motion: Motion) -> None:
        """Change the numbers of the steps to come."""
        self._advance.set(**asdict(motion))

    def enqueue_step(self, step: int, then_search: bool) -> None:
        """Enqueue the evaluation of the forces at a step, and the move to the next."""
        rescaling = self._barostat is not None and (step + 1) % self._barostat.interval == 0
        evaluated = self.forces.evaluate(with_sums=rescaling)
        if rescaling:
            self._enqueue_stock(0.0, evaluated)
            self._rescale.set(step=step)
            self._rescale(self._queue)
            self._strain(self._queue)
        self.enqueue_move(step, then_search, rescaling, evaluated)

    def enqueue_move(
        self, step: int, then_search: bool, rescaling: bool = False, wait_for: list[cl.Event] | None = None
    ) -> None:
        """Enqueue the move from a step to the next, with whatever forces there are."""
        self._advance.set(
            step=step, rescaling=rescaling, radius=math.inf if then_search else self._checked_radius
        )
        self.forces.moved(self._advance(self._queue, wait_for))
        if then_search:
            self.forces.sort()

    def ask_clock(self) -> tuple[cl.Event, NDArray]:
        """Enqueue a reading of the clock, and return where it will be. Two may be under way."""
        self._notices.reverse()
        notice = self._notices[0]
        cl.enqueue_copy(self._queue, notice.buffer, self._buffers["clock"])
        event = notice.download()
        self._queue.flush()
        return event, notice.host.view(CLOCK)

    def thaw(self) -> None:
        """Let frozen atoms move again, on a new list."""
        cl.enqueue_fill_buffer(self._queue, self._buffers["clock"], np.uint32(0), CLOCK.fields["halts"][1], 8)  # type: ignore[index]
        self.forces.discard()
        self.forces.sort()

    def take_stock(self, kick: float) -> np.void:
        """Evaluate the forces with their sums, and return those. The state stays as it is."""
        self._enqueue_stock(kick, self.forces.evaluate(with_sums=True))
        self.forces.discard()
        return memory.read(self._queue, self._buffers["stock"], STOCK)[0]

    def shortfall(self) -> tuple[np.void, int]:
        """Return the list's status, and the atoms in a cell that was too full."""
        status = memory.read(self._queue, self._buffers["tally"], TALLY)[0]["status"]
        return status, int(memory.read(self._queue, self._buffers["status"], ZONE_STATUS)[0]["crowded"])

    def read_clock(self) -> np.void:
        """Wait for the device, and return its clock."""
        return memory.read(self._queue, self._buffers["clock"], CLOCK)[0]

    def read_state(self, schedule: Schedule) -> State:
        """Wait for the device, and return the state that it holds."""
        clock, atoms = self.read_clock(), self._buffers["atoms"]
        exact = memory.read(self._queue, self._buffers["exact"], np.int64).reshape(atoms, 3)
        velocities, anchors = (
            memory.read(self._queue, self._buffers[name], np.float32).reshape(atoms, 4)
            for name in ("velocities", "anchors")
        )
        sorting = Sorting(self._layout, anchors, schedule)
        return State(int(clock["step"]), exact, velocities, self._planned_box, int(clock["strain"]), sorting)

    def _enqueue_stock(self, kick: float, evaluated: list[cl.Event] | None) -> None:
        self._measure.set(kick=kick)
        self._measure(self._queue, evaluated)
        self._take_stock(self._queue)
