"""What the Lennard-Jones cutoff leaves out of a uniform fluid. docs/physics.md has the equations."""

import math
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...model import Floats, Indices, Settings
from ...model.particles import Particles, pair_coefficients
from .potentials import POWERS, power_law

SIGNS = np.array([-1, -1, 1])  # of C4, C6 and C12 in the energy
EXPONENTS = np.arange(13.0)
SELF_FORM = (
    np.array([0, -1, 1])[:, None] * np.eye(13)[list(POWERS)]
)  # from 4ε σᵏ to an atom's signed C4, C6, C12
BLOCK = 2**16  # atoms at a time, to bound the memory


class Tail:
    """The tail's energy and the cutoff's impulse, for any volume in nm³.

    A pair's C4, C6 and C12 are each f(i)ᵀ M f(j), for a matrix M (a *form*) and a vector f of each atom (its
    *features*): which type it has or, under a mixing rule, 2√ε σᵏ for k up to 12. So the sum over all pairs
    needs only the sum of f over the atoms, which is quick to take and to update.

    With ``endless`` the atoms are one cell of infinitely many, so the mean is over all N² pairs.
    """

    def __init__(self, particles: Particles, settings: Settings, endless: bool = False) -> None:
        self._particles, atoms, cutoff = particles, len(particles), settings.cutoff
        self._forms = SIGNS[:, None, None] * _forms(particles)
        self._by_volume, self._constant, self._impulse = np.zeros((3, 3))  # weights on C4, C6 and C12
        self._own_weight, self._excluded_weight = 1, 0
        if cutoff is not None and settings.lj_modifier == "none":
            self._impulse = 2 * math.pi / 3 * cutoff ** (3.0 - np.array(POWERS))
        if cutoff is not None and settings.tail_correction and atoms:
            means = np.ones(3) / (atoms**2 if endless else atoms * (atoms + 1))
            if settings.convention == "gromacs":
                self._own_weight, self._excluded_weight = -1, -2
                pairs = atoms**2 if endless else atoms * (atoms - 1) - 2 * len(particles.exclusions)
                means = np.array([1, 1, 0]) / pairs if pairs else np.zeros(3)
                self._constant = -atoms / 2 * means * [p * power_law(settings, p)[0] for p in POWERS]
            self._by_volume = atoms**2 / 2 * means * [_left_out(settings, cutoff, p) for p in POWERS]
        if endless:
            self._own_weight = self._excluded_weight = 0
        self.recount()

    def recount(self) -> None:
        """Sum over all atoms afresh."""
        particles, atoms = self._particles, len(self._particles)
        self._repulsion = self._peak_repulsion = 0.0  # the sum of the atoms' C12 with themselves
        self._features, self._correction = np.zeros(self._forms.shape[1]), np.zeros(3)
        for start in range(0, atoms, BLOCK):
            block = np.arange(start, min(start + BLOCK, atoms))
            self._count(self._parameters_of(block), np.ones(len(block)))
        if self._excluded_weight:
            i, j = particles.exclusions.T
            self._count_excluded(i, j, np.ones(len(i)))

    def before_update(self, atoms: Indices, starts: NDArray, partners: NDArray) -> tuple:
        """Prepare for a change to these atoms' parameters, and return what :meth:`after_update` needs."""
        if not self._excluded_weight:
            return self._parameters_of(atoms), None
        first, end, changed = starts[atoms], starts[atoms + 1], set(atoms.tolist())
        partners = np.concatenate([partners[a:b] for a, b in zip(first.tolist(), end.tolist(), strict=True)])
        # A pair of two changed atoms is found from both ends.
        weights = np.array([0.5 if partner in changed else 1.0 for partner in partners.tolist()])
        pairs = atoms.repeat(end - first), partners.astype(np.int64)
        self._count_excluded(*pairs, -weights)
        return self._parameters_of(atoms), (*pairs, weights)

    def after_update(self, atoms: Indices, before: tuple) -> None:
        """Take the atoms' old parameters out of the sums, and put their new ones in."""
        old, excluded = before
        both = [np.concatenate(pair) for pair in zip(old, self._parameters_of(atoms), strict=True)]
        self._count(both, np.array([-1.0, 1.0]).repeat(len(atoms)))
        if excluded is not None:
            self._count_excluded(*excluded)
        if self._repulsion < 1e-3 * self._peak_repulsion:  # the rounding of what was taken out would show
            self.recount()

    def _parameters_of(self, atoms: Indices) -> tuple[NDArray, ...]:
        particles = self._particles
        if particles.mixing == "table":
            return (particles.types[atoms],)
        return particles.sigma[atoms], particles.epsilon[atoms]

    def _count(self, parameters: Sequence[NDArray], signs: Floats) -> None:
        if self._particles.mixing == "table":
            counts = np.bincount(parameters[0], signs, len(self._features))
            features, own = counts, self._forms.diagonal(axis1=1, axis2=2) @ counts
        else:
            powers, depth = parameters[0][:, None] ** EXPONENTS, 4 * parameters[1]
            features, own = (signs * np.sqrt(depth)).dot(powers), SELF_FORM.dot((signs * depth).dot(powers))
        self._features += features
        self._repulsion += own.item(2)
        self._peak_repulsion = max(self._peak_repulsion, self._repulsion)
        self._correction += self._own_weight * own
        self._totals: tuple[float, float, float] | None = None

    def _count_excluded(self, i: Indices, j: Indices, weights: Floats) -> None:
        """Add these excluded pairs, each with a weight."""
        self._correction += (
            self._excluded_weight * SIGNS * (pair_coefficients(self._particles, i, j) @ weights)
        )
        self._totals = None

    def energy(self, volume: float) -> float:
        """In kJ/mol."""
        by_volume, constant, _ = self._summed()
        return by_volume / volume + constant

    def virial(self, volume: float) -> float:
        """Each diagonal element, in kJ/mol."""
        return self._summed()[0] / volume

    def impulse_pressure(self, volume: float) -> float:
        """In kJ/mol/nm³."""
        return self._summed()[2] / volume**2

    def by_atom(self) -> Floats:
        """Return two rows, A and B, for which A/V + B gives each atom half of its pairs' share."""
        particles, weights = self._particles, np.array([self._by_volume, self._constant])
        atoms, (i, j) = np.arange(len(particles)), particles.exclusions.T
        shares = (_features(particles, atoms) @ (weights @ (self._forms @ self._features)).T).T
        shares += self._own_weight * SIGNS * weights @ pair_coefficients(particles, atoms, atoms)
        if self._excluded_weight:
            halves = self._excluded_weight / 2 * SIGNS * weights @ pair_coefficients(particles, i, j)
            shares += [np.bincount(i, row, len(atoms)) + np.bincount(j, row, len(atoms)) for row in halves]
        return shares

    def by_group(self, labels: Indices, groups: int) -> tuple[Floats, Floats]:
        """Return symmetric matrices A and B, such that the upper triangle of A/V + B sums to the energy."""
        particles, atoms = self._particles, np.arange(len(labels))
        features = csr_array((np.ones(len(atoms)), (labels, atoms)), (groups, len(atoms))) @ _features(
            particles, atoms
        )
        (i, j), matrices = particles.exclusions.T if self._excluded_weight else np.zeros((2, 0), int), []
        own, excluded = pair_coefficients(particles, atoms, atoms), pair_coefficients(particles, i, j)
        for weights in (self._by_volume, self._constant):
            ordered = np.asarray(features @ (features @ np.tensordot(weights, self._forms, 1)).T)
            np.add.at(ordered, (labels, labels), self._own_weight * SIGNS * weights @ own)
            np.add.at(ordered, (labels[i], labels[j]), self._excluded_weight * SIGNS * weights @ excluded)
            matrices.append(ordered + ordered.T - np.diag(ordered.diagonal()))
        return matrices[0], matrices[1]

    def _summed(self) -> tuple[float, float, float]:
        if not len(self._particles):
            return 0.0, 0.0, 0.0
        if self._totals is None:
            every = self._forms @ self._features @ self._features
            counted = every + self._correction
            self._totals = (
                float(self._by_volume @ counted),
                float(self._constant @ counted),
                float(self._impulse @ every),
            )
        return self._totals


def _left_out(settings: Settings, cutoff: float, p: int) -> float:
    """Return the integral over all space of what the cutoff and the modifier take from 1/rᵖ."""
    start = cutoff if settings.switch_distance is None else settings.switch_distance
    width = cutoff - start
    if settings.lj_modifier == "potential-switch":
        removed = Polynomial([0, 0, 0, 10, -15, 6])
        inside = scipy.integrate.quad(
            lambda r: removed((r - start) / width) * r ** (2 - p), start, cutoff, epsabs=0
        )[0]
    else:
        shift, a, b = power_law(settings, p)
        bend = Polynomial([start, 1]) ** 2 * Polynomial([0, 0, 0, a / 3, b / 4])
        inside = p * (shift * cutoff**3 / 3 + bend.integ()(width))
    return 4 * math.pi * (inside + cutoff ** (3 - p) / (p - 3))


def _features(particles: Particles, atoms: Indices) -> Floats:
    """Return a row for each atom; a sparse array under a table."""
    if particles.mixing == "table":
        places = np.arange(len(atoms)), particles.types[atoms]
        return csr_array((np.ones(len(atoms)), places), (len(atoms), len(particles.c6)))
    powers = np.vander(particles.sigma[atoms], 13, increasing=True)
    return powers * (2 * np.sqrt(particles.epsilon[atoms]))[:, None]


def _forms(particles: Particles) -> Floats:
    """Return the three matrices that make C4, C6 and C12 of two atoms' features."""
    if particles.mixing == "table":
        return np.array([particles.c4, particles.c6, particles.c12])
    forms = np.zeros((3, 13, 13))
    for form, p in ((forms[1], 6), (forms[2], 12)):
        if particles.mixing == "geometric":
            form[p // 2, p // 2] = 1
        else:
            form[range(p + 1), range(p, -1, -1)] = [math.comb(p, k) / 2**p for k in range(p + 1)]
    return forms
