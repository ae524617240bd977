"""What the Lennard-Jones cutoff leaves out of a uniform fluid. docs/physics.md has the equations."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...model import Floats, Indices, Settings
from ...model.decoupling import without_lj
from ...model.particles import Particles, pair_coefficients
from .tail_forms import Forms, expression_forms, lennard_jones_forms

SIGNS = np.array([-1, -1, 1, 0])[:, None]  # of C4, C6 and C12; no mean takes the fourth part of single pairs
EXPONENTS = np.arange(13.0)
SELF_FORM = np.array([0, -1, 1, 0])[:, None] * np.eye(13)[[4, 6, 12, 6]]  # from 4ε σᵏ to an atom's own parts
BLOCK = 2**16  # atoms at a time, to bound the memory


class Tail:
    """The tail's energy and the cutoff's impulse, for any volume in nm³.

    A pair's coefficients are each f(i)ᵀ M f(j), for a matrix M (a *form*) and a vector f of each atom (its
    *features*): which type it has or, under a mixing rule, 2√ε σᵏ for k up to 12. So the sum over all pairs
    needs only the sum of f over the atoms, which is quick to take and to update.

    With ``endless`` the atoms are one cell of infinitely many, so the mean is over all N² pairs.
    """

    def __init__(self, particles: Particles, settings: Settings, endless: bool = False) -> None:
        self._particles, self._settings, self._endless = particles, settings, endless
        self._has_types, expression = particles.mixing in ("table", "expression"), particles._expression
        if expression is None:
            self._use(lennard_jones_forms(particles, settings))
        else:
            self._use(expression_forms(expression, settings))

    def set_parameters(self, values: Mapping[str, float]) -> None:
        """Follow the named parameters of a pair expression."""
        if (expression := self._particles._expression) and expression.parameters:
            firsts = expression.parameters
            changed = tuple((name, values[name]) for name in firsts if values[name] != firsts[name])
            if (forms := expression_forms(expression, self._settings, changed)).matrices is not self._forms:
                self._use(forms)

    def _use(self, forms: Forms) -> None:
        """Find the weight of each form in the sums, by the pairs over which the convention averages."""
        atoms, gromacs = len(self._particles), self._settings.convention == "gromacs"
        self._forms, self._impulse = forms.matrices, 2 * math.pi / 3 * forms.jump
        self._own_weight, self._excluded_weight, pairs = forms.self_pairs, 0, atoms * (atoms + 1)
        if self._endless:
            self._own_weight, pairs = np.zeros(4), atoms**2
        elif gromacs and forms.integral.any():
            self._own_weight, self._excluded_weight = -np.ones(4), -2
            pairs = atoms * (atoms - 1) - 2 * len(self._particles.exclusions)
        mean = 1 / pairs if pairs else 0
        self._by_volume = atoms**2 / 2 * mean * forms.integral
        self._constant = -gromacs * atoms / 2 * mean * forms.at_zero
        self.recount()

    def recount(self) -> None:
        """Sum over all atoms afresh."""
        particles, atoms = self._particles, len(self._particles)
        self._size = self._peak_size = 0.0  # of the atoms' coefficients with themselves, summed
        self._features, self._correction = np.zeros(self._forms.shape[1]), np.zeros(4)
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
        if self._size < 1e-3 * self._peak_size:  # the rounding of what was taken out would show
            self.recount()

    def _parameters_of(self, atoms: Indices) -> tuple[NDArray, ...]:
        particles = self._particles
        if self._has_types:
            return (particles.types[atoms],)
        return particles.sigma[atoms], particles.epsilon[atoms]

    def _count(self, parameters: Sequence[NDArray], signs: Floats) -> None:
        if self._has_types:
            features = np.bincount(parameters[0], signs, len(self._features))
            diagonals = self._forms.diagonal(0, 1, 2)
            own, size = diagonals @ features, abs(diagonals).sum(axis=0) @ features
        else:
            powers, depth = parameters[0][:, None] ** EXPONENTS, 4 * parameters[1]
            features, own = (signs * np.sqrt(depth)).dot(powers), SELF_FORM.dot((signs * depth).dot(powers))
            size = own.item(2)
        self._features += features
        self._size += size
        self._peak_size = max(self._peak_size, self._size)
        self._correction += self._own_weight * own
        self._totals: tuple[float, float, float] | None = None

    def _count_excluded(self, i: Indices, j: Indices, weights: Floats) -> None:
        """Add these excluded pairs, each with a weight."""
        self._correction += self._excluded_weight * (self._parts(i, j) @ weights)
        self._totals = None

    def _parts(self, i: Indices, j: Indices) -> Floats:
        """Return a row for each form, with its values for these pairs of atoms."""
        if self._has_types:
            return self._forms[:, self._particles.types[i], self._particles.types[j]]
        return SIGNS * pair_coefficients(self._particles, i, j)[[0, 1, 2, 1]]

    def _features_of(self, atoms: Indices) -> Floats:
        """Return a row for each atom; a sparse array if they have types."""
        particles = self._particles
        if self._has_types:
            places = np.arange(len(atoms)), particles.types[atoms]
            return csr_array((np.ones(len(atoms)), places), (len(atoms), len(self._features)))
        powers = np.vander(particles.sigma[atoms], 13, increasing=True)
        return powers * (2 * np.sqrt(particles.epsilon[atoms]))[:, None]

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
        shares = (self._features_of(atoms) @ (weights @ (self._forms @ self._features)).T).T
        shares += self._own_weight * weights @ self._parts(atoms, atoms)
        if self._excluded_weight:
            halves = self._excluded_weight / 2 * weights @ self._parts(i, j)
            shares += [np.bincount(i, row, len(atoms)) + np.bincount(j, row, len(atoms)) for row in halves]
        return shares

    def by_group(self, labels: Indices, groups: int) -> tuple[Floats, Floats]:
        """Return symmetric matrices A and B, such that the upper triangle of A/V + B sums to the energy."""
        particles, atoms = self._particles, np.arange(len(labels))
        members = csr_array((np.ones(len(atoms)), (labels, atoms)), (groups, len(atoms)))
        features = members @ self._features_of(atoms)
        (i, j), matrices = particles.exclusions.T if self._excluded_weight else np.zeros((2, 0), int), []
        own, excluded = self._parts(atoms, atoms), self._parts(i, j)
        for weights in (self._by_volume, self._constant):
            ordered = np.asarray(features @ (features @ np.tensordot(weights, self._forms, 1)).T)
            np.add.at(ordered, (labels, labels), self._own_weight * weights @ own)
            np.add.at(ordered, (labels[i], labels[j]), self._excluded_weight * weights @ excluded)
            matrices.append(ordered + ordered.T - np.diag(ordered.diagonal()))
        return matrices[0], matrices[1]

    def _summed(self) -> tuple[float, float, float]:
        if not len(self._particles):
            return 0.0, 0.0, 0.0
        if self._totals is None:
            every = self._forms @ self._features @ self._features
            counted = every + self._correction
            by_volume, constant = float(self._by_volume @ counted), float(self._constant @ counted)
            self._totals = by_volume, constant, float(self._impulse @ every)
        return self._totals


class DecoupledTail(Tail):
    """Goes linearly in ``lj_off`` to the tail and the impulse of a system whose solute has no LJ."""

    def __init__(self, particles: Particles, settings: Settings, solute: Indices) -> None:
        super().__init__(particles, settings)
        self._decoupled, self._lj_off = Tail(without_lj(particles, solute), settings), 0.0

    def set_parameters(self, values: Mapping[str, float]) -> None:
        self._lj_off = values["lj_off"]

    def _summed(self) -> tuple[float, float, float]:
        ends = zip(super()._summed(), self._decoupled._summed(), strict=True)
        by_volume, constant, impulse = (on + self._lj_off * (off - on) for on, off in ends)
        return by_volume, constant, impulse
