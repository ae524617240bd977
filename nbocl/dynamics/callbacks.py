"""Forces from the user's Python functions, which the host calls while the device works on the rest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..engine.constants import FIXED_PER_UNIT, LARGEST_FORCE
from ..engine.forces.term import ForceRequest, ForceTerm, Locality, Queues
from ..model import Floats, InputError, OutOfRangeError, as_floats, as_indices, as_numbers, as_positions
from ..opencl import Stage
from .callback_messages import Messages

Function = Callable[[Floats, Floats | None], Sequence[Any]]
GivenCallbacks = Iterable[tuple[Function, ArrayLike]]

ENERGY_NAME = "callback"
LARGEST_SUM = 1e11  # kJ/mol; what the fixed-point sums have room for beside the other terms
LARGEST_SQUARE = 1e60  # of the forces, so that float32 holds them

NO_VIRIAL = np.zeros((3, 3))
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
        if not isinstance(returned, (tuple, list)) or len(returned) not in (2, 3):
            raise InputError(f"{self.name} returned a {type(returned).__name__}; return energy, forces")
        try:
            if not abs(energy := _as_energy(returned[0])) < LARGEST_SUM:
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


def _as_energy(given: ArrayLike) -> float:
    if isinstance(given, float):  # the usual case, which comes in every step
        return given
    energy = as_numbers(given, "its energy", "kJ/mol")
    if energy.size != 1:
        raise InputError(f"its energy has shape {energy.shape}; return one number, then the forces")
    return float(energy.item())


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
        energy_slot = locality.numbers.energies[ENERGY_NAME]
        return self._messages[locality].reply_stages(locality, self._answer, bool(request.sums), energy_slot)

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

    def _answer(self, box: Floats, positions: Floats, forces: NDArray, sums: NDArray | None) -> None:
        """Call the functions for one replica, and fill in its reply's forces and, if wanted, its sums."""
        total_energy, total_virial = 0.0, NO_VIRIAL
        for callback, rows in self._parts:
            try:  # with copies, which the function may keep or change
                self.is_calling = True
                returned = callback.function(
                    positions[rows].copy(), box.copy() if self._is_periodic else None
                )
            finally:
                self.is_calling = False
            energy, its_forces, virial = callback.checked(returned)
            forces[rows] = its_forces
            if sums is not None:
                total_energy += energy
                total_virial = total_virial + (positions[rows].T @ its_forces if virial is None else virial)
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


def checked_callbacks(given: GivenCallbacks | None, atom_count: int) -> list[Callback]:
    """Return a user's pairs of a function and its atoms, checked."""
    if given is not None and not isinstance(given, Iterable):
        raise InputError(f"callbacks is {given!r}; give a list of pairs, [(function, atoms)]")
    return [Callback(number, pair, atom_count) for number, pair in enumerate(() if given is None else given)]
