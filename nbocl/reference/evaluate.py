"""The reference's sum of all the nonbonded terms."""

import numpy as np
from numpy.typing import ArrayLike

from ..model.arrays import Floats, as_positions
from ..model.box import box_for
from ..model.constants import COULOMB
from ..model.errors import ClashError, InputError
from ..model.particles import Particles
from ..model.result import TERMS, Result
from ..model.settings import Settings, ewald_alpha, uses_pme
from . import coulomb, ewald
from .lennard_jones import amplitudes, lennard_jones
from .pairs import Pairs, listed_pairs, pair_blocks, pair_keys, wrapped
from .tail import tail

UNMODIFIED = Settings(cutoff=None)
CLOSEST_APPROACH = 1e-15
"""In nm. Atoms closer than this, the rounding error of a coordinate, count as being at the same place."""


def compute(
    particles: Particles, settings: Settings, positions: ArrayLike, box: ArrayLike | None = None
) -> Result:
    """Return forces, energy, terms, virial and shift forces, in double precision.

    Under PME this is the converged Ewald sum at the settings' α, which PME approaches as its grid gets
    finer. ``pme_grid`` and ``pme_order`` play no part.

    Args:
        particles: The parameters.
        settings: The method.
        positions: N × 3, in nm.
        box: Three lengths or three row vectors in nm, or ``None``.
    """
    vectors = box_for(settings, box)
    coordinates = wrapped(_finite_positions(positions, len(particles)), vectors)
    sums = Sums(len(particles))
    _add_pairs_in_range(sums, particles, settings, coordinates, vectors)
    _add_exclusions(sums, particles, settings, coordinates, vectors)
    _add_exceptions(sums, particles, coordinates, vectors)
    if vectors is not None and uses_pme(settings):
        energy, forces, virial = ewald.reciprocal(
            particles.charges, coordinates, vectors, ewald_alpha(settings)
        )
        sums.terms["coulomb_reciprocal"] = energy
        sums.forces += forces
        sums.virial += virial
    if vectors is not None and settings.tail_correction:
        sums.terms["lj_tail"], virial = tail(particles, settings, vectors)
        sums.virial += virial
    return Result(
        forces=sums.forces,
        energy=sum(sums.terms.values()),
        terms=sums.terms,
        virial=sums.virial,
        shift_forces=sums.shift_forces,
        shift_vectors=np.zeros((3, 3)) if vectors is None else vectors.copy(),
    )


class Sums:
    """The running sums of one evaluation."""

    def __init__(self, atoms: int) -> None:
        self.terms = dict.fromkeys(TERMS, 0.0)
        self.forces = np.zeros((atoms, 3))
        self.virial = np.zeros((3, 3))
        self.shift_forces = np.zeros((3, 3))

    def add(self, term: str, pairs: Pairs, energies: Floats, slopes: Floats) -> None:
        """Add pairs with the energies u and the derivatives du/dr."""
        # An excluded pair may be at r = 0, where its slope and its separation both vanish.
        forces = -(slopes / np.maximum(pairs.distances, CLOSEST_APPROACH))[:, None] * pairs.separations
        self.terms[term] += float(energies.sum())
        for axis in range(3):
            np.add.at(self.forces[:, axis], pairs.first, forces[:, axis])
            np.add.at(self.forces[:, axis], pairs.second, -forces[:, axis])
        self.virial += pairs.separations.T @ forces
        self.shift_forces += pairs.images.T @ forces

    def add_interactions(
        self, terms: tuple[str, str], pairs: Pairs, products: Floats, lj: Floats, settings: Settings
    ) -> None:
        """Add pairs with these charge products and LJ amplitudes to the two terms, Coulomb first."""
        charged, has_lj = products != 0, np.count_nonzero(lj, axis=0) > 0
        r = pairs.distances
        clashes = np.flatnonzero((r < CLOSEST_APPROACH) & (charged | has_lj))
        if len(clashes):
            raise ClashError(
                f"atoms {pairs.first[clashes[0]]} and {pairs.second[clashes[0]]} are at the same place; "
                "move one, or exclude the pair"
            )
        energies, slopes = COULOMB * products[charged] * coulomb.interacting(r[charged], settings)
        self.add(terms[0], pairs[charged], energies, slopes)
        self.add(terms[1], pairs[has_lj], *lennard_jones(lj[:, has_lj], r[has_lj], settings))


def _add_pairs_in_range(
    sums: Sums, particles: Particles, settings: Settings, positions: Floats, box: Floats | None
) -> None:
    charges, excluded = particles.charges, pair_keys(*particles.exclusions.T)
    for near in pair_blocks(positions, box, settings.cutoff or np.inf):
        pairs = near[~near.are_among(excluded)]
        products = charges[pairs.first] * charges[pairs.second]
        lj = amplitudes(particles, pairs.first, pairs.second)
        sums.add_interactions(("coulomb_short", "lj"), pairs, products, lj, settings)


def _add_exclusions(
    sums: Sums, particles: Particles, settings: Settings, positions: Floats, box: Floats | None
) -> None:
    charges = particles.charges
    pairs = listed_pairs(particles.exclusions, positions, box)
    products = charges[pairs.first] * charges[pairs.second]
    sums.add("coulomb_short", pairs, *COULOMB * products * coulomb.excluded(pairs.distances, settings))
    with_itself, _ = coulomb.excluded(np.zeros_like(charges), settings)
    sums.terms["coulomb_short"] += float(COULOMB * charges**2 @ with_itself / 2)


def _add_exceptions(sums: Sums, particles: Particles, positions: Floats, box: Floats | None) -> None:
    exceptions = particles.exceptions
    pairs = listed_pairs(exceptions.pairs, positions, box)
    lj = np.array([exceptions.c12, -exceptions.c6, np.zeros(len(exceptions))])
    sums.add_interactions(("coulomb_14", "lj_14"), pairs, exceptions.charge_product, lj, UNMODIFIED)


def _finite_positions(positions: ArrayLike, atoms: int) -> Floats:
    coordinates = as_positions(positions, atoms).astype(np.float64)
    broken = np.flatnonzero(~np.isfinite(coordinates).all(axis=1))
    if len(broken):
        raise InputError(f"atom {broken[0]} is at {coordinates[broken[0]].tolist()}; give finite coordinates")
    return coordinates
