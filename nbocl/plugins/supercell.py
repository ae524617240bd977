"""Periodic cells of any size, evaluated through as many copies as the cutoff needs. Not public."""

import bisect
import math
from dataclasses import replace

import numpy as np

from ..calculators.nonbonded import Nonbonded
from ..engine.forces.tail import Tail
from ..engine.pme.parameters import FAST_SIZES
from ..model import ClashError, Floats, InputError, Result, Settings, as_floats, longest_cutoff, uses_mesh
from ..model.box import as_box, nearest_image, reduction, shortest_translation, volume
from ..model.particles import Particles, special_pairs
from ..model.tiling import cell_offsets, tiled_particles
from ..opencl.devices import Choice

MAX_ATOMS = 1_000_000
"""The limit on a supercell of several copies. No real material needs a tenth of it."""


class Supercell:
    """Computes the infinite crystal's results for one cell. They do not depend on the number of copies."""

    def __init__(self, particles: Particles, settings: Settings, device: Choice) -> None:
        self._particles, self._settings, self._device = particles, settings, device
        self._span = 2 * (longest_cutoff(settings) or math.inf)
        self._fixed_grid = settings.pme_grid if uses_mesh(settings) else None
        self._tail = Tail(particles, settings, endless=True)
        self._nonbonded: Nonbonded | None = None
        self._tiling: tuple | None = None

    def compute(self, positions: Floats, box: Floats, per_atom: bool) -> Result:
        """Return the forces, energy and virial of one cell, and if asked its atoms' energies."""
        atoms, cell = len(self._particles), as_box(box)
        positions = as_floats(positions, "positions", (atoms, 3))
        copies = (1, 1, 1)
        if not self._fits(cell):
            if not self._fixed_grid:  # a user's grid refers to the cell vectors as given, so keep those
                cell = reduction(cell) @ cell
            copies = self._copies(cell)
        count = math.prod(copies)
        nonbonded = self._calculator(positions, cell, copies)
        tiled = ((cell_offsets(copies) @ cell)[:, None] + positions).reshape(-1, 3)
        try:
            whole = nonbonded.compute(tiled, np.array(copies)[:, None] * cell, virial=True, per_atom=per_atom)
        except ClashError as error:
            if count == 1:
                raise
            raise ClashError(f"{error} (atoms are numbered modulo {atoms}, over {count} copies)") from error
        assert whole.energy is not None and whole.virial is not None
        size, energies = volume(cell), None
        if whole.atom_energies is not None:
            by_volume, constant = self._tail.by_atom()
            energies = whole.atom_energies.reshape(count, atoms).mean(axis=0) + by_volume / size + constant
        return Result(
            forces=whole.forces.reshape(count, atoms, 3).mean(axis=0),
            energy=whole.energy / count + self._tail.energy(size),
            virial=whole.virial / count + self._tail.virial(size) * np.eye(3),
            atom_energies=energies,
        )

    def _fits(self, box: Floats) -> bool:
        return shortest_translation(box) >= self._span

    def _copies(self, cell: Floats) -> tuple[int, int, int]:
        """Return how many copies along each vector keep every atom two cutoffs from its own images."""
        span, lengths = self._span, np.linalg.norm(cell, axis=1)
        copies = np.ceil(span / lengths)
        sufficient = np.floor(span * np.linalg.norm(np.linalg.inv(cell), axis=0)) + 1
        while copies.prod() * len(self._particles) <= MAX_ATOMS:
            if self._fits(copies[:, None] * cell):
                x, y, z = map(int, copies)
                # A user's grid is repeated with the cell, and the FFT takes only small prime factors.
                if not self._fixed_grid or {x, y, z} <= set(FAST_SIZES) or max(x, y, z) > FAST_SIZES[-1]:
                    return x, y, z
                copies = np.array([FAST_SIZES[bisect.bisect_left(FAST_SIZES, each)] for each in (x, y, z)])
            else:
                copies[np.where(copies < sufficient, copies * lengths, np.inf).argmin()] += 1
        raise InputError(
            f"a cell with edges of {lengths.round(6).tolist()} nm needs over {MAX_ATOMS:,} atoms to span "
            f"twice the cutoff of {span / 2:g} nm; check the units of both, or shorten the cutoff"
        )

    def _calculator(self, positions: Floats, cell: Floats, copies: tuple[int, int, int]) -> Nonbonded:
        """Return the last calculator, unless the copies or the images of the excluded pairs have changed."""
        first, second = special_pairs(self._particles).T
        crossings = np.zeros((len(first), 3), np.int64)
        if copies != (1, 1, 1):
            apart = positions[second] - positions[first]
            crossings = np.rint((nearest_image(apart, cell) - apart) @ np.linalg.inv(cell)).astype(np.int64)
        tiling = copies, (crossings % copies).tobytes()
        if self._nonbonded is None or tiling != self._tiling:
            if self._nonbonded is not None:
                self._nonbonded.close()
                self._nonbonded = None
            settings = replace(self._settings, tail_correction=False)
            if self._fixed_grid:
                x, y, z = np.multiply(self._fixed_grid, copies)
                settings = replace(settings, pme_grid=(x, y, z))
            particles = tiled_particles(self._particles, copies, crossings)
            self._nonbonded, self._tiling = Nonbonded(particles, settings, self._device), tiling
        return self._nonbonded
