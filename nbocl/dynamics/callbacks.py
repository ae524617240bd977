"""Forces from the user's Python functions, which the host calls while the device works on the rest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray

from ..engine.constants import EXACT_PER_NM, FIXED_PER_UNIT, LARGEST_FORCE
from ..engine.forces.term import ForceRequest, ForceTerm, Locality, Queues
from ..model import Floats, InputError, OutOfRangeError, as_floats, as_indices, as_numbers, as_positions
from ..opencl import Events, Launch, PinnedPair, Program, Stage, teams_for
from .run_data import RUN_DEFINES

Function = Callable[[Floats, Floats | None], Sequence[Any]]
GivenCallbacks = Iterable[tuple[Function, ArrayLike]]

ENERGY_NAME = "callback"
LARGEST_SUM = 1e11  # kJ/mol; what the fixed-point sums have room for beside the other terms
LARGEST_SQUARE = 1e60  # of the forces, so that float32 holds them

# Where the parts of the two messages start, in longs; see kernels/dynamics/callbacks.cl.
REQUEST_BOX, REQUEST_POSITIONS = 1, 10
REPLY_ENERGY, REPLY_FORCES = 6, 7
VIRIAL_ORDER = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)  # the rows and columns of the six slots


class Callback:
    """One function, and the atoms that it acts on."""

    def __init__(self, number: int, given: Any, atom_count: int) -> None:
        if not (isinstance(given, Sequence) and len(given) == 2 and callable(given[0])):
            raise InputError(f"callbacks[{number}] is {given!r}; give a list of pairs, [(function, atoms)]")
        self.function, self.name = given[0], f"callback {number}"
        if hasattr(self.function, "__name__"):
            self.name += f" ({self.function.__name__})"
        self.atoms = atoms = as_indices(given[1], f"the atoms of {self.name}", atom_count)
        if atoms.ndim != 1 or not atoms.size:
            raise InputError(f"the atoms of {self.name} have shape {atoms.shape}; give one or more indices")
        if len(np.unique(atoms)) < len(atoms):
            raise InputError(f"{self.name} lists atom {np.bincount(atoms).argmax()} twice; list each once")

    def checked(self, returned: Any) -> tuple[float, NDArray, Floats | None]:
        """Return the energy, the forces and any virial in what the function has returned."""
        if not isinstance(returned, tuple | list) or len(returned) not in (2, 3):
            raise InputError(f"{self.name} returned a {type(returned).__name__}; return energy, forces")
        try:
            energy = as_numbers(returned[0], "its energy", "kJ/mol")
            if energy.size != 1:
                raise InputError(f"its energy has shape {energy.shape}; return one number, then the forces")
            if not abs(energy := energy.item()) < LARGEST_SUM:
                raise OutOfRangeError(f"its energy is {energy}; keep it within ±{LARGEST_SUM:g} kJ/mol")
            forces = as_positions(returned[1], len(self.atoms), "its forces", "kJ/mol/nm")
            if not float(np.vdot(forces, forces)) < LARGEST_SQUARE:
                row = np.abs(forces).sum(axis=1).argmax()  # which finds a NaN first
                raise OutOfRangeError(
                    f"its force on atom {self.atoms[row]} is {forces[row].tolist()}; return finite forces"
                )
            return energy, forces, _as_virial(returned[2]) if len(returned) == 3 else None
        except InputError as error:
            raise type(error)(f"{self.name}: {error}") from None


def _as_virial(given: ArrayLike) -> Floats:
    virial = as_numbers(given, "its virial", "kJ/mol")
    if virial.shape != (3, 3):
        raise InputError(f"its virial has shape {virial.shape}; return a 3 × 3 matrix, or leave it out")
    return as_floats(virial, "its virial", (3, 3))


class Callbacks(ForceTerm):
    """All of a simulation's callbacks. It must be the last term, so that the others run during the calls.

    Attributes:
        is_calling: Whether one of the functions is running.
    """

    user_energies = (ENERGY_NAME,)
    conserves_momentum = False  # which is not known

    def __init__(self, callbacks: Sequence[Callback], queues: Queues, is_periodic: bool) -> None:
        self._queues, self._is_periodic, self.is_calling = queues, is_periodic, False
        self._atoms = np.concatenate([callback.atoms for callback in callbacks])
        spans = pairwise(accumulate((len(callback.atoms) for callback in callbacks), initial=0))
        self._parts = [(callback, slice(*span)) for callback, span in zip(callbacks, spans, strict=True)]
        self._messages: WeakKeyDictionary[Locality, Messages] = WeakKeyDictionary()
        self._last_forces = np.zeros((len(self._atoms), 3), np.float32)

    def early_stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        if locality not in self._messages:
            self._messages[locality] = Messages(locality, self._queues, self._atoms)
        return self._messages[locality].request_stages(locality)

    def stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        return self._messages[locality].reply_stages(locality, self._answer, bool(request.sums))

    def explain(
        self, positions: Floats, box: Floats | None, parameters: Mapping[str, float]
    ) -> OutOfRangeError | None:
        for callback, rows in self._parts:
            sizes = np.abs(self._last_forces[rows]).sum(axis=1)
            if sizes.max() >= LARGEST_FORCE / 2:
                return OutOfRangeError(
                    f"{callback.name} gives atom {callback.atoms[sizes.argmax()]} a force of "
                    f"{sizes.max():.3g} kJ/mol/nm, which is too large; check its units, or minimise first"
                )
        return None

    def _answer(self, request: NDArray, forces: NDArray, sums: NDArray | None) -> None:
        """Call the functions for one replica, and fill in its reply's forces and, if wanted, its sums."""
        numbers = request * (1 / EXACT_PER_NM)
        box, positions = numbers[REQUEST_BOX:REQUEST_POSITIONS], numbers[REQUEST_POSITIONS:].reshape(-1, 3)
        total_energy, total_virial = 0.0, np.zeros((3, 3))
        for callback, rows in self._parts:
            try:  # with copies, which the function may keep or change
                self.is_calling = True
                its_box = box.reshape(3, 3).copy() if self._is_periodic else None
                returned = callback.function(positions[rows].copy(), its_box)
            finally:
                self.is_calling = False
            energy, its_forces, virial = callback.checked(returned)
            forces[rows] = its_forces
            if sums is not None:
                total_energy += energy
                total_virial += positions[rows].T @ its_forces if virial is None else virial
        self._last_forces = forces
        if sums is not None:
            elements = (total_virial + total_virial.T)[VIRIAL_ORDER] / 2
            totals = np.append(elements, total_energy)
            if not np.abs(totals).max() < LARGEST_SUM:
                raise OutOfRangeError(
                    f"the callbacks' energy or virial reaches {np.abs(totals).max():.3g} kJ/mol; keep them "
                    f"within ±{LARGEST_SUM:g}, or minimise the structure"
                )
            sums[:] = np.rint(totals * FIXED_PER_UNIT)


class Messages:
    """The two messages of an evaluation, on one cell grid.

    Both go by the pair kernel's queue: the request before that kernel, and the reply after it. So the host
    has the next request only when the device has taken the last reply, and one buffer serves for each.
    """

    def __init__(self, locality: Locality, queues: Queues, atoms: NDArray) -> None:
        workspace, count, self._queues = locality.workspace, len(atoms), queues
        self._request = PinnedPair(workspace, queues.pairs, "long", REQUEST_POSITIONS + 3 * count)
        self._reply = PinnedPair(workspace, queues.pairs, "long", REPLY_FORCES + (3 * count + 1) // 2)
        messages = (each.host.reshape(workspace.replicas, -1) for each in (self._request, self._reply))
        self._replicas = [
            (request, reply[REPLY_FORCES:].view(np.float32)[: 3 * count].reshape(-1, 3), reply[:REPLY_FORCES])
            for request, reply in zip(*messages, strict=True)
        ]
        layout = dict(REQUEST_BOX=REQUEST_BOX, REQUEST_POSITIONS=REQUEST_POSITIONS)
        layout |= dict(REPLY_ENERGY=REPLY_ENERGY, REPLY_FORCES=REPLY_FORCES)
        self._program = Program(workspace, "dynamics/callbacks.cl", RUN_DEFINES | layout)
        self._teams = teams_for(workspace.device, count)
        self._named = {"count": count, "chosen": workspace.shared("int", atoms), "forces": locality.i_forces}
        self._named |= {"request": self._request.buffer, "reply": self._reply.buffer}

    def request_stages(self, locality: Locality) -> list[Stage]:
        """Return the stages that send the positions to the host."""
        write = Launch(self._program, "write_request", self._teams, locality, locality.i, **self._named)
        return [Stage(write), Stage(lambda *_: self._request.download(), reads=[self._request.buffer])]

    def reply_stages(self, locality: Locality, answer: Callable[..., None], with_sums: bool) -> list[Stage]:
        """Return those that wait for the positions, have them answered, and add the forces."""

        def call_functions(queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
            for each in (self._queues.main, queue):
                each.flush()
            self._request.wait()
            if not self._request.host[0]:  # else the run has halted, and will discard these forces
                for request, forces, sums in self._replicas:
                    answer(request, forces, sums if with_sums else None)
            return self._reply.upload()

        teams = 1 if locality.workspace.device.backend.has_thread_forces else self._teams
        named = {**self._named, "with_sums": with_sums, "energy_slot": locality.numbers.energies[ENERGY_NAME]}
        add = Launch(self._program, "add_reply", teams, locality, locality.i, **named)
        return [Stage(call_functions, writes=[self._reply.buffer]), Stage(add)]


def checked_callbacks(given: GivenCallbacks | None, atom_count: int) -> list[Callback]:
    """Return a user's pairs of a function and its atoms, checked."""
    if given is not None and not isinstance(given, Iterable):
        raise InputError(f"callbacks is {given!r}; give a list of pairs, [(function, atoms)]")
    return [Callback(number, pair, atom_count) for number, pair in enumerate(() if given is None else given)]
