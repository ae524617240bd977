"""The reference's sum of all the nonbonded terms."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model import Floats, Settings, as_positions, box_for, coulomb_constant, ewald_alpha, uses_pme
from ..model.errors import ClashError, InputError, explains_shortage
from ..model.particles import Particles, check_settings_suit
from ..model.result import Result, term_names
from ..model.settings import has_tail, lj_ewald_beta, longest_cutoff
from . import coulomb, dispersion, ewald, van_der_waals
from .lennard_jones import lennard_jones
from .pairs import Pairs, listed_pairs, pair_blocks, pair_keys, wrapped
from .tail import tail

UNMODIFIED = Settings(cutoff=None)
CLOSEST_APPROACH = 1e-15
"""In nm. Atoms closer than this, the rounding error of a coordinate, count as being at the same place."""


@explains_shortage
def compute(
    particles: Particles, settings: Settings, positions: ArrayLike, box: ArrayLike | None = None
) -> Result:
    """Compute the nonbonded forces, energies, virial and shift forces on the host, in double precision.

    This function is slow, and serves as a check. It returns a :class:`nbocl.Result`. Under PME or LJ-PME it
    computes the converged Ewald sum at the settings' α, which PME approaches as its grid gets finer.
    ``pme_grid`` and ``pme_order`` are ignored.

    Args:
        particles: The nonbonded parameters, as :class:`nbocl.Particles`.
        settings: The nonbonded method, as :class:`nbocl.Settings`.
        positions: N × 3 positions, in nm.
        box: Three lengths or three row vectors in nm, or ``None``.
    """
    check_settings_suit(particles, settings)
    vectors = box_for(settings, box)
    given = _finite_positions(positions, len(particles))
    coordinates = wrapped(given, vectors)
    sums = Sums(len(particles), settings)
    _add_pairs_in_range(sums, particles, settings, coordinates, vectors)
    _add_exclusions(sums, particles, settings, given, vectors)
    _add_exceptions(sums, particles, settings, given, vectors)
    if vectors is not None:
        _add_long_range(sums, particles, settings, coordinates, vectors)
    return sums.result(vectors)


class Sums:
    """The running sums of one evaluation."""

    def __init__(self, atoms: int, settings: Settings) -> None:
        self.terms = dict.fromkeys(term_names(settings), 0.0)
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

    def add_whole(self, term: str, energy: float, forces: Floats | float, virial: Floats) -> None:
        """Add a term that is not a sum over pairs."""
        self.terms[term] += energy
        self.forces += forces
        self.virial += virial

    def result(self, box: Floats | None) -> Result:
        """Return the sums, which were taken in this box."""
        energy, shift_vectors = sum(self.terms.values()), np.zeros((3, 3)) if box is None else box.copy()
        return Result(self.forces, energy, self.terms, self.virial, self.shift_forces, shift_vectors)


def _add_pairs_in_range(
    sums: Sums, particles: Particles, settings: Settings, positions: Floats, box: Floats | None
) -> None:
    charges, excluded = particles.charges, pair_keys(*particles.exclusions.T)
    for near in pair_blocks(positions, box, longest_cutoff(settings) or np.inf):
        pairs = near[~near.are_among(excluded)]
        products = coulomb_constant(settings) * charges[pairs.first] * charges[pairs.second]
        charged = (products != 0) & (pairs.distances < (settings.cutoff or np.inf))
        has_lj = van_der_waals.acts_between(particles, settings, pairs.first, pairs.second)
        refuse_clashes(pairs, charged | has_lj)
        electric, lj = pairs[charged], pairs[has_lj]
        of_unit_charges = coulomb.interacting(electric.distances, settings)
        sums.add("coulomb_short", electric, *products[charged] * of_unit_charges)
        energies, slopes = van_der_waals.pair_energies(particles, settings, lj.first, lj.second, lj.distances)
        sums.add("lj", lj, energies, slopes)


def _add_exclusions(
    sums: Sums, particles: Particles, settings: Settings, positions: Floats, box: Floats | None
) -> None:
    pairs, atoms = listed_pairs(particles, particles.exclusions, positions, box), np.arange(len(particles))
    corrections = [("coulomb_short", coulomb_constant(settings), particles.charges, coulomb.excluded)]
    if settings.lj_pme:
        corrections.append(("lj", 1.0, dispersion.roots(particles, atoms), dispersion.excluded))
    for term, constant, sources, correction in corrections:
        products = constant * sources[pairs.first] * sources[pairs.second]
        sums.add(term, pairs, *products * correction(pairs.distances, settings))
        with_itself, _ = correction(np.zeros(len(atoms)), settings)
        sums.terms[term] += float(constant * sources**2 @ with_itself / 2)


def _add_exceptions(
    sums: Sums, particles: Particles, settings: Settings, positions: Floats, box: Floats | None
) -> None:
    exceptions = particles.exceptions
    pairs = listed_pairs(particles, exceptions.pairs, positions, box)
    products = coulomb_constant(settings) * exceptions.charge_product
    lj = np.array([exceptions.c12, -exceptions.c6, np.zeros(len(exceptions))])
    charged, has_lj, r = products != 0, np.count_nonzero(lj, axis=0) > 0, pairs.distances
    refuse_clashes(pairs, charged | has_lj)
    sums.add("coulomb_14", pairs[charged], *products[charged] * coulomb.interacting(r[charged], UNMODIFIED))
    sums.add("lj_14", pairs[has_lj], *lennard_jones(lj[:, has_lj], r[has_lj], UNMODIFIED))


def _add_long_range(
    sums: Sums, particles: Particles, settings: Settings, positions: Floats, box: Floats
) -> None:
    if uses_pme(settings):
        charges, alpha = particles.charges / np.sqrt(settings.relative_permittivity), ewald_alpha(settings)
        sums.add_whole("coulomb_reciprocal", *ewald.reciprocal(charges, positions, box, alpha))
    if settings.lj_pme:
        roots, beta = dispersion.roots(particles, np.arange(len(particles))), lj_ewald_beta(settings)
        sums.add_whole("lj_reciprocal", *dispersion.reciprocal(roots, positions, box, beta))
    if has_tail(settings):
        energy, virial = tail(particles, settings, box)
        sums.add_whole("lj_tail", energy, 0.0, virial)


def refuse_clashes(pairs: Pairs, interacting: NDArray[np.bool_]) -> None:
    """Raise if two atoms that interact are at the same place."""
    clashes = np.flatnonzero((pairs.distances < CLOSEST_APPROACH) & interacting)
    if len(clashes):
        raise ClashError(
            f"atoms {pairs.first[clashes[0]]} and {pairs.second[clashes[0]]} are at the same place; "
            "move one, or exclude the pair"
        )


def _finite_positions(positions: ArrayLike, atoms: int) -> Floats:
    coordinates = as_positions(positions, atoms).astype(np.float64)
    broken = np.flatnonzero(~np.isfinite(coordinates).all(axis=1))
    if len(broken):
        raise InputError(f"atom {broken[0]} is at {coordinates[broken[0]].tolist()}; give finite coordinates")
    return coordinates
