"""The particles' charges and Lennard-Jones parameters, in the form that the kernels take."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ..model import Floats, Indices, Particles, Settings, coulomb_constant
from ..model.decoupling import check_decoupling_suits
from ..model.editing import editable_copy, read_only_copy
from ..model.particles import check_settings_suit, pair_coefficients
from ..opencl import struct
from .forces.pair_expression import PairCode
from .forces.tail import DecoupledTail, Tail
from .sources import Sources

ATOM_PARAMETERS = struct(
    "AtomParameters",
    16,
    lj="float2",  # the second is zero for an atom without Lennard-Jones interactions
    charge="float",  # times the root of Coulomb's constant
    charge_changed="uchar",  # by any update so far, so that scaled exceptions follow
    lj_changed="uchar",
    is_site="uchar",  # whether a call places it, and passes its force on
)
# By mixing rule, C for the root of an atom's 6 C6 with itself, from its two parameters. LJ-PME needs it.
C6_ROOTS = {
    "lorentz-berthelot": "(8 * (first) * (first) * (first) * (second))",
    "geometric": "(first)",
    "table": "(second)",
}


class ParticleParameters:
    """The host's copy of the parameters. A few atoms' can be changed in a time that depends on those alone.

    Attributes:
        particles: They follow every change, but for the exceptions, which stay those of the start.
        charges: In e.
        roots: Of each atom's C6 with itself, under LJ-PME.
        table: Rows of a float2 or a float4: for the pairs of types, then for any tabulated functions.
    """

    def __init__(self, particles: Particles, settings: Settings) -> None:
        check_settings_suit(particles, settings)
        self.particles, self.settings = editable_copy(particles), settings
        self.tail = Tail(self.particles, settings)
        self.defines: dict[str, int | str] = {
            "LORENTZ_BERTHELOT": particles.mixing == "lorentz-berthelot",
            "LJ_TABLE": particles.mixing == "table",
            "WITH_C4": bool(particles.c4.any()),
        }
        self._make_table(particles)
        self.atoms = np.zeros(len(particles), ATOM_PARAMETERS.dtype)
        self._lj = self.atoms["lj"]
        self._convert_lj(slice(None))
        unit, self.roots = math.sqrt(coulomb_constant(settings)), None
        self.charges = Sources(self.particles.charges, self.atoms["charge"], unit)
        if settings.lj_pme:
            roots = self._roots_of(np.arange(len(particles)))
            self.roots = Sources(roots, np.zeros(len(roots), np.float32), 1.0)
            self.defines["C6_ROOT(first, second)"] = C6_ROOTS[particles.mixing]
        self.unsent: set[int] = set()  # the atoms that have changed since the last upload
        self.ever_changed = False
        self.has_solute = False  # then each replica scales some charges on the device, in a copy of its own

    def decouple(self, solute: Indices) -> None:
        """Have the tail follow ``lj_off`` for these atoms. No :meth:`update` may come after this."""
        check_decoupling_suits(self.particles, self.settings)
        self.tail, self.has_solute = DecoupledTail(self.particles, self.settings, solute), True

    @property
    def scales(self) -> tuple[float, float]:
        """The sizes of the charges and of the roots, which set the fixed point of a mesh."""
        return self.charges.scale, 0.0 if self.roots is None else self.roots.scale

    def _make_table(self, particles: Particles) -> None:
        if (expression := particles._expression) is not None:
            code = PairCode(expression, self.settings)
            table, functions, acts = code.table, code.functions, expression.acts.any(axis=1)
            self.defines["PAIR_EXPRESSION"] = code.source
        else:
            columns = [6 * particles.c6, 12 * particles.c12, 4 * particles.c4, 0 * particles.c4]
            table = np.stack(columns if particles.c4.any() else columns[:2], axis=-1)
            functions, acts = np.zeros(0, np.float32), table.any(axis=(1, 2))
        merged, kept = _merged_types(table)
        # A type's second parameter is zero only if it has no interactions. LJ-PME puts its root there.
        second = acts * np.sqrt(table[..., 0].diagonal().clip(1e-30)) if self.settings.lj_pme else acts
        self._lj_by_type, width = np.column_stack([merged, second]), min(table.shape[2], 4)
        numbers = table[np.ix_(kept, kept)].ravel(), functions, np.zeros(-len(functions) % width)
        self.table = np.concatenate(numbers).reshape(-1, width)
        self.defines |= {"LJ_TYPES": len(kept), "TABLE_COLUMNS": table.shape[2]}

    def update(self, atoms: Indices, changes: dict[str, NDArray], excluded: tuple[NDArray, NDArray]) -> None:
        """Give checked values to these atoms, wholly even if interrupted. ``excluded`` are ``Partners``."""
        try:
            before = self.tail.before_update(atoms, *excluded) if changes.keys() != {"charges"} else None
            self._change(atoms, changes)
            if before is not None:
                self.tail.after_update(atoms, before)
        except BaseException:  # the running sums may hold half of it
            self._change(atoms, changes)
            for sources in filter(None, (self.charges, self.roots)):
                sources.recount()
            self.tail.recount()
            raise

    @contextmanager
    def trying(
        self, atoms: Indices, changes: dict[str, NDArray], excluded: tuple[NDArray, NDArray]
    ) -> Iterator:
        """Make an update on the host for the length of a block. The device never learns of it."""
        old, records = {name: getattr(self.particles, name)[atoms] for name in changes}, self.atoms[atoms]
        totals = [(each, dict(vars(each))) for each in filter(None, (self.charges, self.roots))]
        unsent, ever_changed = set(self.unsent), self.ever_changed
        try:
            self.update(atoms, changes, excluded)
            yield
        finally:
            self.update(atoms, old, excluded)
            self.atoms[atoms], self.unsent, self.ever_changed = records, unsent, ever_changed
            for sources, before in totals:  # with the scale that the mesh has
                vars(sources).update(before)

    def _change(self, atoms: Indices, changes: dict[str, NDArray]) -> None:
        self.ever_changed = True
        self.unsent.update(atoms.tolist())
        if "charges" in changes:
            self.atoms["charge_changed"][atoms] = True
            self.charges.change(atoms, changes["charges"])
        if lj_names := changes.keys() - {"charges"}:
            for name in lj_names:
                getattr(self.particles, name)[atoms] = changes[name]
            self._convert_lj(atoms)
            self.atoms["lj_changed"][atoms] = True
            if self.roots is not None:
                self.roots.change(atoms, self._roots_of(atoms))

    def take_unsent(self) -> Indices:
        """Return the atoms that have been changed since the last call."""
        unsent, self.unsent = self.unsent, set()
        return np.fromiter(unsent, int)

    def current_particles(self) -> Particles:
        """Return the particles as they now are, exceptions included."""
        return read_only_copy(self.particles, self.atoms["charge_changed"] > 0, self.atoms["lj_changed"] > 0)

    def _roots_of(self, atoms: Indices) -> Floats:
        return np.sqrt(pair_coefficients(self.particles, atoms, atoms)[1].clip(0))

    def _convert_lj(self, atoms: Indices | slice) -> None:
        particles = self.particles
        if particles.mixing in ("table", "expression"):
            self._lj[atoms] = self._lj_by_type[particles.types[atoms]]
            return
        sigma, depth = particles.sigma[atoms], np.sqrt(12 * particles.epsilon[atoms])
        if particles.mixing == "geometric":
            self._lj[atoms, 0], self._lj[atoms, 1] = math.sqrt(2) * depth * sigma**3, 2 * depth * sigma**6
        else:
            self._lj[atoms, 0], self._lj[atoms, 1] = 2 ** (1 / 6) / 2 * sigma, depth


def _merged_types(table: Floats) -> tuple[Indices, Indices]:
    """Merge the types that act alike, to stay in cache. Return each type's new number, and those kept."""
    first_alike: dict[bytes, int] = {}
    rows = (row.tobytes() + column.tobytes() for row, column in zip(table, table.swapaxes(0, 1), strict=True))
    alike = [first_alike.setdefault(row, number) for number, row in enumerate(rows)]
    kept, merged = np.unique(np.array(alike, int), return_inverse=True)
    return merged, kept
