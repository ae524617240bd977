"""The reference's energy pair by pair, in dense matrices, for systems of up to a few thousand atoms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nbocl.model.arrays import Floats, as_positions
from nbocl.model.box import box_for, reduction, volume
from nbocl.model.particles import Particles
from nbocl.model.settings import (
    Settings,
    coulomb_constant,
    ewald_alpha,
    has_tail,
    lj_ewald_beta,
    longest_cutoff,
    uses_pme,
)
from nbocl.reference import coulomb, dispersion, ewald, expression, van_der_waals
from nbocl.reference.evaluate import UNMODIFIED
from nbocl.reference.lennard_jones import POWERS, amplitudes, lennard_jones, removed_by_modifier
from nbocl.reference.pairs import Pairs, listed_pairs, pair_blocks, pair_keys, wrapped
from nbocl.reference.tail import missing_integral


@dataclass(frozen=True)
class Shares:
    """Symmetric N × N matrices in kJ/mol, whose elements sum to the energy.

    (i, j) and (j, i) each have half of a pair's energy, so a row sums to its atom's energy.

    Attributes:
        coulomb: Real-space pairs, exclusion corrections, 1-4 pairs and self terms.
        reciprocal: The Ewald sum over waves, and the background.
        lj: Pairs within the cutoff, 1-4 pairs, the tail, and LJ-PME's exclusion corrections and self terms.
        lj_reciprocal: LJ-PME's sum over waves.
    """

    coulomb: Floats
    reciprocal: Floats
    lj: Floats
    lj_reciprocal: Floats


def shares(particles: Particles, settings: Settings, positions: ArrayLike, box: ArrayLike | None) -> Shares:
    """Return the energy of ``nbocl.reference.compute`` by pair of atoms."""
    vectors, charges, exceptions = box_for(settings, box), particles.charges, particles.exceptions
    placed = wrapped(as_positions(positions, len(particles)).astype(np.float64), vectors)
    products = coulomb_constant(settings) * np.outer(charges, charges)
    electric, reciprocal, lj, lj_reciprocal = np.zeros((4, *products.shape))

    def add(matrix: Floats, pairs: Pairs, energies: Floats) -> None:
        matrix[pairs.first, pairs.second] += energies / 2
        matrix[pairs.second, pairs.first] += energies / 2

    for near in pair_blocks(placed, vectors, longest_cutoff(settings) or np.inf):
        pairs = near[~near.are_among(pair_keys(*particles.exclusions.T))]
        i, j, r = pairs.first, pairs.second, pairs.distances
        add(
            electric,
            pairs,
            products[i, j] * coulomb.interacting(r, settings)[0] * (r < (settings.cutoff or np.inf)),
        )
        add(lj, pairs, van_der_waals.pair_energies(particles, settings, i, j, r)[0])

    pairs = listed_pairs(particles, particles.exclusions, placed, vectors)
    add(electric, pairs, products[pairs.first, pairs.second] * coulomb.excluded(pairs.distances, settings)[0])
    electric += np.diag(products.diagonal() * coulomb.excluded(np.zeros_like(charges), settings)[0] / 2)
    if settings.lj_pme:
        roots = dispersion.roots(particles, np.arange(len(charges)))
        add(
            lj,
            pairs,
            roots[pairs.first] * roots[pairs.second] * dispersion.excluded(pairs.distances, settings)[0],
        )
        lj += np.diag(roots**2 * dispersion.excluded(np.zeros_like(roots), settings)[0] / 2)
        lj_reciprocal = (
            np.outer(roots, roots) / 2 * dispersion_potentials(placed, vectors, lj_ewald_beta(settings))
        )

    pairs = listed_pairs(particles, exceptions.pairs, placed, vectors)
    own = np.array([exceptions.c12, -exceptions.c6, np.zeros(len(exceptions))])
    add(electric, pairs, coulomb_constant(settings) * exceptions.charge_product / pairs.distances)
    add(lj, pairs, lennard_jones(own, pairs.distances, UNMODIFIED)[0])

    if vectors is not None and uses_pme(settings):
        reciprocal = products / 2 * pair_potentials(placed, vectors, ewald_alpha(settings))
    if vectors is not None and has_tail(settings):
        lj += tail_shares(particles, settings, vectors)
    return Shares(electric, reciprocal, lj, lj_reciprocal)


def between_groups(matrix: Floats, labels: ArrayLike) -> Floats:
    """Return the whole energy between each two groups, and within each. A label of −1 is in no group."""
    members = (np.arange(np.max(labels) + 1)[:, None] == np.asarray(labels)).astype(np.float64)
    halves = members @ matrix @ members.T
    return 2 * halves - np.diag(halves.diagonal())


def pair_potentials(positions: Floats, box: Floats, alpha: float) -> Floats:
    """Return the N × N potentials, in 1/nm, that the waves and the background give between unit charges."""
    cell = reduction(box) @ box
    waves = ewald.waves_within(cell, 2 * alpha * np.sqrt(-np.log(ewald.SMALLEST_GAUSSIAN)))
    vectors = waves @ ewald.reciprocal_vectors(cell)
    squares, angles = (vectors**2).sum(axis=1), positions @ vectors.T
    weights = 8 * np.pi * np.exp(-squares / (4 * alpha**2)) / squares
    cosines, sines = np.cos(angles), np.sin(angles)
    return (cosines * weights @ cosines.T + sines * weights @ sines.T - np.pi / alpha**2) / volume(box)


def dispersion_potentials(positions: Floats, box: Floats, beta: float) -> Floats:
    """Return the N × N energies, in 1/nm⁶, that LJ-PME's waves give between atoms with a C6 of 1."""
    cell = reduction(box) @ box
    vectors = np.vstack([np.zeros(3), ewald.converged_waves(cell, beta) @ ewald.reciprocal_vectors(cell)])
    weights, angles = (
        2 * dispersion.fourier_transform(np.linalg.norm(vectors, axis=1), beta)[0],
        positions @ vectors.T,
    )
    weights[0] /= 2
    cosines, sines = np.cos(angles), np.sin(angles)
    return -(cosines * weights @ cosines.T + sines * weights @ sines.T) / volume(box)


def tail_shares(particles: Particles, settings: Settings, box: Floats) -> Floats:
    """Return the tail as a symmetric N × N matrix: what each ordered pair adds to the mean amplitudes."""
    atoms, gromacs = len(particles), settings.convention == "gromacs"
    first, second = np.indices((atoms, atoms)).reshape(2, -1)
    if particles._expression:
        (summand,) = particles._expression.summands
        integrals, at_zero = expression.missing_parts(particles._expression, summand, settings)
        by_type = atoms**2 / (2 * volume(box)) * integrals - gromacs * atoms / 2 * at_zero
        each = by_type[particles.types[first], particles.types[second]]
    else:
        weights = atoms**2 / (2 * volume(box)) * np.array([missing_integral(p, settings) for p in POWERS])
        if gromacs:
            weights -= (
                atoms / 2 * np.array([removed_by_modifier(p, np.zeros(1), settings)[0][0] for p in POWERS])
            )
            weights[POWERS.index(12)] = 0
        each = weights @ amplitudes(particles, first, second)
    counted = 1 + np.eye(atoms)
    if gromacs:
        counted, (i, j) = 1 - np.eye(atoms), particles.exclusions.T
        counted[i, j] = counted[j, i] = 0
    return each.reshape(atoms, atoms) * counted / max(counted.sum(), 1)
