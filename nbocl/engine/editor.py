"""Changing parameters in place, in a time that depends on the number of changed atoms alone."""

import math

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import Indices
from ..model.constants import COULOMB
from ..model.draft import finished
from ..model.particles import Particles
from .longrange import LongRange
from .offload import Offload
from .potentials import self_energy, self_potential
from .updates import CHARGE_CHANGED, LJ_CHANGED


class Editor:
    """Edits the draft on which a domain that holds the whole system, and its long-range part, were built."""

    def __init__(self, draft: Particles, offload: Offload, long_range: LongRange) -> None:
        self._draft, self._offload, self._long_range = draft, offload, long_range
        self._flags = np.zeros(len(draft), np.int8)
        self._self_potential = self_potential(self._offload.settings)

    def change(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        """Give checked values to these atoms. The device gets them with the next positions."""
        try:
            if "charges" in changes:
                self._change_charges(atoms, changes["charges"])
            if changes.keys() != {"charges"}:
                self._change_lj(atoms, changes)
            self._mark(atoms, changes)
        except BaseException:  # the running sums may hold half of it
            self._change_and_recount(atoms, changes)
            raise

    def particles(self) -> Particles:
        """Return the particles as they now are."""
        return finished(self._draft, self._flags & CHARGE_CHANGED > 0, self._flags & LJ_CHANGED > 0)

    def _mark(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        flags = CHARGE_CHANGED * ("charges" in changes) | LJ_CHANGED * (changes.keys() != {"charges"})
        self._flags[atoms] = self._offload.parameters.atoms[atoms, 3] = self._flags[atoms] | flags
        self._offload.changed.update(atoms.tolist())

    def _change_and_recount(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        parameters = self._offload.parameters
        for name, values in changes.items():
            getattr(self._draft, name)[atoms] = values
        parameters.atoms[atoms, 0] = self._draft.charges[atoms] * math.sqrt(COULOMB)
        parameters.set_lj(self._draft, atoms)
        self._mark(atoms, changes)
        self._offload.self_energy = self_energy(self._offload.settings, parameters.atoms)
        self._long_range.recount_charges()
        self._long_range.tail.recount()

    def _change_charges(self, atoms: Indices, charges: NDArray) -> None:
        exact, rounded = self._draft.charges, self._offload.parameters.atoms[:, 0]
        old, old_rounded = exact[atoms].tolist(), rounded[atoms].astype(np.float64)
        exact[atoms] = charges
        new = exact[atoms]
        rounded[atoms] = new * math.sqrt(COULOMB)
        new_rounded = rounded[atoms].astype(np.float64)
        squares = float(new_rounded.dot(new_rounded) - old_rounded.dot(old_rounded))
        self._offload.self_energy += self._self_potential / 2 * squares
        if self._long_range.recharge(old, new.tolist()):  # a running sum would keep a large charge's rounding
            self._offload.self_energy = self_energy(self._offload.settings, self._offload.parameters.atoms)

    def _change_lj(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        tail = self._long_range.tail
        excluded = self._exclusions_of(atoms) if tail.minds_exclusions else None
        old = tail.parameters_of(atoms)
        if excluded is not None:
            tail.count_excluded(excluded[0], excluded[1], -excluded[2])
        for name in changes.keys() - {"charges"}:
            getattr(self._draft, name)[atoms] = changes[name]
        tail.exchange(old, tail.parameters_of(atoms))
        if excluded is not None:
            tail.count_excluded(*excluded)
        if tail.has_lost_digits:
            tail.recount()
        self._offload.parameters.set_lj(self._draft, atoms)

    def _exclusions_of(self, atoms: Indices) -> tuple[Indices, NDArray, NDArray]:
        """Return the atoms' excluded pairs, with half the weight for those that are found from both ends."""
        table, among = self._offload.shares[0].listed.of_i, set(atoms.tolist())
        starts, ends = table.starts[atoms], table.starts[atoms + 1]
        partners = np.concatenate(
            [table.partners[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        )
        weights = np.array([0.5 if partner in among else 1.0 for partner in partners.tolist()])
        return atoms.repeat(ends - starts), partners, weights
