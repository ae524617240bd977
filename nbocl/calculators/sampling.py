"""The configuration that ``try_moves``, ``accept`` and ``field_at`` of a calculator work on."""

import math
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..engine.box import Box
from ..engine.constants import EXACT_PER_NM
from ..engine.diagnosis import check_usable
from ..engine.domain.system_call import SystemCall
from ..engine.probes.field import FieldKernel
from ..engine.probes.prober import mesh_of
from ..engine.probes.trials import MOST_TRIAL_ATOMS, AcceptedMoves, TrialKernel, beyond_kernel
from ..model import Floats, Indices, InputError, OutOfRangeError, as_numbers
from ..model.arrays import as_count
from ..model.editing import checked_atoms, checked_changes

if TYPE_CHECKING:
    from .nonbonded import Nonbonded

GPU_PAIRS_AN_ATOM, CPU_PAIRS_AN_ATOM = 4, 1
"""So many pairs of moved atoms cost a trial about what one atom costs a whole evaluation."""


class Trials(NamedTuple):
    """What was last tried."""

    atoms: Indices  # with the virtual sites that follow them
    positions: NDArray
    changes: Floats
    parameters: dict[str, NDArray]  # new values for the first of the atoms
    given_atoms: int  # how many those are


class Sampler:
    """The positions of a calculator's last evaluation, with the moves that have been accepted since.

    The device keeps that evaluation, and a short list of the atoms that have moved. Each of those makes every
    trial a little dearer, so once they have cost as much as an evaluation, the whole is evaluated again.
    """

    box: Box
    _positions: Floats | None = None  # read from the device only when they are needed
    _trials: Trials | None = None
    _is_outdated = False  # whether the device lacks a change that only a new evaluation can bring it
    _spent = 0  # pairs with accepted atoms, since the last evaluation

    def __init__(self, calculator: "Nonbonded", call: SystemCall) -> None:
        self._calculator, self._call, self._field = calculator, call, call.pipeline.force_field
        pairs = GPU_PAIRS_AN_ATOM if call.pipeline.workspace.device.kind == "gpu" else CPU_PAIRS_AN_ATOM
        self._most_pairs = pairs * len(self._field.parameters.atoms)
        self._kernels_are_for: tuple[Any, ...] = ()
        self._accepted = AcceptedMoves(call.pipeline)
        self._needs_evaluation = beyond_kernel(self._field) | calculator._atoms_beyond_trials()
        self._has_such_atoms = bool(self._needs_evaluation.any())

    def try_moves(self, atoms: ArrayLike, positions: ArrayLike, given: dict[str, ArrayLike | None]) -> Floats:
        """See :meth:`Nonbonded.try_moves`."""
        particles = self._field.parameters.particles
        chosen, parameters = (
            checked_changes(particles, atoms, given) if given else (checked_atoms(particles, atoms), {})
        )
        tried = as_numbers(positions, "positions", "nm")
        if not len(chosen) or tried.ndim != 3 or tried.shape[1:] != (len(chosen), 3):
            raise InputError(
                f"positions has shape {tried.shape} for {len(chosen)} atoms; give one or more atoms, and "
                "trials × atoms × 3 positions, also for a single trial"
            )
        self._begin("try_moves")
        moved, tried = self._calculator._with_sites(chosen, tried.astype(np.float64), self)
        is_beyond = self._has_such_atoms and self._needs_evaluation[moved].any()
        if len(moved) > MOST_TRIAL_ATOMS or is_beyond:
            changes = self._by_evaluations(moved, tried, chosen, parameters)
        else:
            changes = self._by_kernel(moved, tried, chosen, parameters)
        self._trials = Trials(moved.copy(), tried, changes, parameters, len(chosen))
        return changes.copy()

    def accept(self, number: int) -> None:
        """See :meth:`Nonbonded.accept`."""
        if (trials := self._trials) is None or not self._call.is_probed:
            raise InputError(
                "there is no trial to accept; call try_moves first, and accept one of its trials"
            )
        if as_count(number, "the trial") >= len(trials.changes):
            raise InputError(f"there is no trial {number}; try_moves was given {len(trials.changes)}")
        if trials.changes[number] == math.inf:
            raise InputError(f"trial {number} is a clash, with an infinite energy; accept another, or none")
        self.positions[trials.atoms], self._trials = trials.positions[number], None
        was_outdated, self._is_outdated = self._is_outdated, True  # in case the rest is interrupted
        if trials.parameters:
            self._calculator._update(trials.atoms[: trials.given_atoms], **trials.parameters)
        elif not was_outdated and self._accepted.has_room(len(trials.atoms)):
            self._accepted.add(trials.atoms, trials.positions[number])
            self._is_outdated = False

    def field_at(self, points: ArrayLike) -> tuple[Floats, Floats]:
        """See :meth:`Nonbonded.field_at`."""
        given = as_numbers(points, "points", "nm")
        if given.ndim != 2 or given.shape[1] != 3:
            raise InputError(f"points has shape {given.shape}; give M × 3, also for a single point")
        self._begin("field_at")
        if self._is_outdated or self._accepted.places:
            self._evaluate()
        potentials, fields = self._field_kernel.at(given, self.box)
        if math.isnan(potentials.sum()):
            check_usable(np.arange(len(given)), given, "point")
        return potentials, fields

    def outdate(self) -> None:
        """Take note that parameters have changed."""
        self._is_outdated, self._trials = True, None

    @property
    def positions(self) -> Floats:
        """The present ones, in nm."""
        if self._positions is None:
            exact = self._call.pipeline.localities[0].i.exact.read(self._call.pipeline.queues.main)
            self._positions = exact.reshape(-1, 3) / EXACT_PER_NM
        return self._positions

    def _begin(self, purpose: str) -> None:
        """Start from the calculator's last evaluation, unless that has been done."""
        call = self._call
        if call.is_probed:
            return
        if not call.holds_evaluation():
            raise InputError(
                f"{purpose} starts from the last positions, and there are none; call compute first"
            )
        self.box, self._positions, self._trials = call.box, None, None
        self._is_outdated = not call.is_current or bool(self._field.parameters.unsent)
        self._take_evaluation()

    def _evaluate(self) -> None:
        """Bring the device up to the present positions and parameters."""
        positions, self._is_outdated = self.positions, True
        with self._calculator._keeping_staging():
            self._calculator._launch(positions, cast(Any, self.box), *self._call.wanted, None, False, None)()
        self._is_outdated = False
        self._take_evaluation()

    def _take_evaluation(self) -> None:
        call = self._call
        call.dismiss()
        call.is_probed, self._spent = True, 0
        self._accepted.places.clear()
        if self._is_outdated:  # there may be no mesh yet for the present charges
            return
        self._mesh = mesh_of(call.pipeline, self.box)
        if self._kernels_are_for != (key := (call.pipeline.localities[0], self._mesh)):
            self._kernels_are_for = key
            for name in ("_trial_kernel", "_field_kernel"):
                vars(self).pop(name, None)

    @cached_property
    def _trial_kernel(self) -> TrialKernel:
        return TrialKernel(self._call.pipeline, self._mesh, self._call.staging, self._accepted)

    @cached_property
    def _field_kernel(self) -> FieldKernel:
        return FieldKernel(self._call.pipeline, self._mesh, self._call.staging)

    def _by_kernel(self, moved: Indices, tried: Floats, chosen: Indices, new: dict[str, NDArray]) -> Floats:
        self._spent += 2 * (len(tried) + 1) * len(moved) * len(self._accepted.places)
        if self._is_outdated or self._spent > self._most_pairs:
            self._evaluate()
        if not new:
            changes = self._trial_kernel.changes(moved, tried, None, self.box)
        else:
            field, volume = self._field, self.box.volume
            before = math.fsum(field.host_energies(volume).values())
            with field.parameters.trying(chosen, new, self._call.pipeline.excluded[0].of_i):
                after, records = (
                    math.fsum(field.host_energies(volume).values()),
                    field.parameters.atoms[moved],
                )
            changes = self._trial_kernel.changes(moved, tried, records, self.box) + (after - before)
        if math.isnan(sum(changes.tolist())):
            check_usable(np.tile(moved, len(tried)), tried.reshape(-1, 3))
        return changes

    def _by_evaluations(
        self, moved: Indices, tried: Floats, chosen: Indices, new: dict[str, NDArray]
    ) -> Floats:
        """Evaluate the whole system for each trial, on a second calculator, which leaves this one alone."""
        check_usable(np.tile(moved, len(tried)), tried.reshape(-1, 3))
        twin, positions, energies = (
            self._calculator._series.second(),
            self.positions.copy(),
            np.full(len(tried), math.inf),
        )
        box = cast(Any, self.box)
        before = cast(float, twin.compute(positions, box).energy)
        try:
            if new:
                twin._update(chosen, **new)
            for number, trial in enumerate(tried):
                positions[moved] = trial
                with suppress(OutOfRangeError):
                    energies[number] = twin.compute(positions, box).energy
        finally:
            if new:
                self._calculator._series.drop()
        return energies - before
