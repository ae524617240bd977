"""The particles' charges and Lennard-Jones parameters, in the form that the kernels take."""

import math

import numpy as np
from numpy.typing import NDArray

from ..model import COULOMB, Indices, Particles, Settings
from ..model.editing import editable_copy, read_only_copy
from ..opencl import struct
from .forces.tail import Tail

ATOM_PARAMETERS = struct(
    "AtomParameters",
    16,
    lj="float2",  # the second is zero for an atom without Lennard-Jones interactions
    charge="float",  # times the root of Coulomb's constant
    charge_changed="uchar",  # by any update so far, so that scaled exceptions follow
    lj_changed="uchar",
)


class ParticleParameters:
    """The host's copy of the parameters. A few atoms' can be changed in a time that depends on those alone.

    ``particles`` follows every change, but for its exceptions, which stay those of the start. No charge is
    over twice ``charge_scale``, and some are over a quarter of it.
    """

    def __init__(self, particles: Particles, settings: Settings) -> None:
        self.particles, self.settings = editable_copy(particles), settings
        self.tail = Tail(self.particles, settings)
        merged, self.table = _merged_table(particles)
        self._lj_by_type = np.column_stack([merged, np.abs(self.table).sum(axis=(1, 2))[merged] > 0])
        self.defines = {
            "LORENTZ_BERTHELOT": particles.mixing == "lorentz-berthelot",
            "LJ_TABLE": particles.mixing == "table",
            "LJ_TYPES": len(self.table),
            "WITH_C4": self.table.shape[2] == 4,
        }
        self.atoms = np.zeros(len(particles), ATOM_PARAMETERS.dtype)
        self.charges, self._lj = self.atoms["charge"], self.atoms["lj"]
        self.charges[:] = particles.charges * math.sqrt(COULOMB)
        self._convert_lj(slice(None))
        self.unsent: set[int] = set()  # the atoms that have changed since the last upload
        self.ever_changed = False
        self._recount()

    def _recount(self) -> None:
        """Sum over all charges afresh."""
        sizes = np.abs(self.particles.charges)
        self.net_charge, self.charge_scale = float(self.particles.charges.sum()), float(sizes.max(initial=0))
        self.charge_squares = float(np.square(self.charges, dtype=np.float64).sum())
        self._large_charges = int(np.count_nonzero(sizes >= self.charge_scale / 4))

    def update(self, atoms: Indices, changes: dict[str, NDArray], excluded: tuple[NDArray, NDArray]) -> None:
        """Give checked values to these atoms, wholly even if interrupted. ``excluded`` are ``Partners``."""
        try:
            before = self.tail.before_update(atoms, *excluded) if changes.keys() != {"charges"} else None
            self._change(atoms, changes)
            if before is not None:
                self.tail.after_update(atoms, before)
        except BaseException:  # the running sums may hold half of it
            self._change(atoms, changes)
            self._recount()
            self.tail.recount()
            raise

    def _change(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        self.ever_changed = True
        self.unsent.update(atoms.tolist())
        if "charges" in changes:
            self._change_charges(atoms, changes["charges"])
        if lj_names := changes.keys() - {"charges"}:
            for name in lj_names:
                getattr(self.particles, name)[atoms] = changes[name]
            self._convert_lj(atoms)
            self.atoms["lj_changed"][atoms] = True

    def take_unsent(self) -> Indices:
        """Return the atoms that have been changed since the last call."""
        unsent, self.unsent = self.unsent, set()
        return np.fromiter(unsent, int)

    def current_particles(self) -> Particles:
        """Return the particles as they now are, exceptions included."""
        return read_only_copy(self.particles, self.atoms["charge_changed"] > 0, self.atoms["lj_changed"] > 0)

    def _change_charges(self, atoms: Indices, charges: NDArray) -> None:
        old, old_rounded = self.particles.charges[atoms].tolist(), self.charges[atoms].astype(np.float64)
        self.particles.charges[atoms] = charges
        exact = self.particles.charges[atoms]
        self.charges[atoms], self.atoms["charge_changed"][atoms] = exact * math.sqrt(COULOMB), True
        new, new_rounded = exact.tolist(), self.charges[atoms].astype(np.float64)
        self.net_charge += sum(new) - sum(old)
        self.charge_squares += float(new_rounded.dot(new_rounded) - old_rounded.dot(old_rounded))
        large = self.charge_scale / 4
        self._large_charges += sum([abs(q) >= large for q in new]) - sum([abs(q) >= large for q in old])
        # Running sums would keep the rounding of a much larger charge, and PME's fixed point must follow too.
        if not self._large_charges or max(map(abs, new)) > 2 * self.charge_scale:
            self._recount()

    def _convert_lj(self, atoms: Indices | slice) -> None:
        particles = self.particles
        if particles.mixing == "table":
            self._lj[atoms] = self._lj_by_type[particles.types[atoms]]
            return
        sigma, depth = particles.sigma[atoms], np.sqrt(12 * particles.epsilon[atoms])
        if particles.mixing == "geometric":
            self._lj[atoms, 0], self._lj[atoms, 1] = math.sqrt(2) * depth * sigma**3, 2 * depth * sigma**6
        else:
            self._lj[atoms, 0], self._lj[atoms, 1] = 2 ** (1 / 6) / 2 * sigma, depth


def _merged_table(particles: Particles) -> tuple[NDArray, NDArray]:
    """Return the types' new numbers and their table, with those that act alike merged to stay in cache."""
    c4 = particles.c4
    table = np.stack([6 * particles.c6, 12 * particles.c12, *([4 * c4, 0 * c4] if c4.any() else [])], axis=-1)
    first_alike: dict[bytes, int] = {}
    alike = [first_alike.setdefault(row.tobytes(), number) for number, row in enumerate(table)]
    kept, merged = np.unique(np.array(alike, int), return_inverse=True)
    return merged, table[np.ix_(kept, kept)]
