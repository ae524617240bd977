"""Four-atom chains for the tests of analyses and updates, and the reference's answers for them."""

from dataclasses import dataclass, replace

import numpy as np
from bounds import ARITHMETIC, FIT, FIXED_POINT, MESH, lj_sizes
from pair_energies import between_groups, shares
from pool import FIELD, FOR_EXPRESSION, LJ_PME, PME, SKEWED, TYPES, lj_table, scattered, softened_lj

import nbocl
from nbocl.model.box import box_for, nearest_image
from nbocl.model.settings import (
    coulomb_constant,
    ewald_alpha,
    lj_cutoff,
    lj_ewald_beta,
    longest_cutoff,
    uses_pme,
)
from nbocl.reference import dispersion

# Each costs compilations, so between them a few cover the mixing rules, the conventions and the methods.
SETTINGS = {
    "lorentz-berthelot": replace(PME, tail_correction=True),
    "table": replace(PME, tail_correction=True, convention="gromacs", lj_modifier="potential-shift"),
    "geometric": replace(FIELD, tail_correction=True, convention="gromacs"),
    "lj-pme": LJ_PME,
    "expression": replace(FOR_EXPRESSION, tail_correction=True),
}
COULOMB_SCALE, LJ_SCALE = 0.8, 0.5


@dataclass
class Chains:
    """Parameters that a test may change. Every third chain's 1-4 pair has values of its own, and no scale."""

    mixing: str
    values: dict

    @classmethod
    def drawn(cls, mixing, atoms=120, seed=0):
        """The net charge is not zero. Some atoms have no charge, and some no Lennard-Jones term."""
        random = np.random.default_rng(seed)
        values = {"charges": random.uniform(-0.8, 1, atoms) * (np.arange(atoms) % 7 != 0)}
        if mixing in ("table", "expression"):
            return cls(
                mixing, values | {"types": random.integers(0, TYPES, atoms) * (np.arange(atoms) % 3 > 0)}
            )
        epsilon = random.uniform(0.2, 1, atoms) * (random.random(atoms) < 0.5)
        return cls(mixing, values | {"sigma": random.uniform(0.1, 0.2, atoms), "epsilon": epsilon})

    @property
    def settings(self):
        return SETTINGS[self.mixing]

    def particles(self):
        first = np.arange(0, len(self.values["charges"]), 4)
        last, scaled, charges = first + 3, first % 12 != 8, self.values["charges"]
        c12, c6, _ = lj_sizes(self._with(), FIELD, first, last)
        follows = scaled & (self.mixing != "expression")
        exceptions = nbocl.Exceptions(
            np.column_stack([first, last]),
            np.where(scaled, COULOMB_SCALE * charges[first] * charges[last], 0.11),
            np.where(follows, LJ_SCALE * c6, 1e-5),
            np.where(follows, LJ_SCALE * c12, 1e-10),
            np.where(scaled, COULOMB_SCALE, np.nan),
            np.where(follows, LJ_SCALE, np.nan),
        )
        bonded = first[:, None, None] + np.array([[0, 1], [1, 2], [2, 3], [0, 2], [1, 3]])
        return self._with(exclusions=bonded.reshape(-1, 2), exceptions=exceptions)

    def calculator(self):
        return nbocl.Nonbonded(self.particles(), self.settings)

    def _with(self, **pairs):
        if self.mixing == "table":
            return nbocl.Particles.from_table(*self.values.values(), *lj_table(), **pairs)
        if self.mixing == "expression":
            return softened_lj(**self.values, **pairs)
        mixing = "lorentz-berthelot" if self.mixing == "lj-pme" else self.mixing
        return nbocl.Particles(**self.values, mixing=mixing, **pairs)


def frame(atoms=120, box=SKEWED, seed=0):
    """Return positions in an order that puts most of a chain's atoms, but not all, within the cutoff."""
    positions = scattered(atoms, box, seed, apart=0.15)
    return positions[np.lexsort((positions[:, 0], positions[:, 1] // 0.8, positions[:, 2] // 0.8))]


class ExpectedShares:
    """The reference's energies by pair of atoms, with what bounds.py allows each pair."""

    def __init__(self, particles, settings, positions, box):
        self.shares, self.settings = shares(particles, settings, positions, box), settings
        box, (i, j) = box_for(settings, box), np.indices(self.shares.lj.shape).reshape(2, -1)
        r = np.linalg.norm(nearest_image(positions[i] - positions[j], box), axis=1) + (i == j)
        rounding = 2.0**-23 * (abs(positions).max() + 10 if box is None else abs(box).sum(axis=0).max())
        at_cutoff = np.minimum(abs(r - settings.cutoff), abs(r - lj_cutoff(settings))) < 4 * rounding
        counted = r < longest_cutoff(settings) + 4 * rounding
        counted.reshape(self.shares.lj.shape)[tuple(particles.exclusions.T)] = True

        def allowed(power, amplitude):
            share = ARITHMETIC + (power + 1) * rounding / r + at_cutoff
            halves = (counted * (abs(amplitude) / r**power * share + FIXED_POINT)).reshape(
                self.shares.lj.shape
            )
            return np.maximum(halves, halves.T) / 2

        products = coulomb_constant(settings) * abs(np.outer(particles.charges, particles.charges))
        fitted = FIT / settings.cutoff + (MESH * ewald_alpha(settings) if uses_pme(settings) else 0)
        self.coulomb_bound = allowed(1, products.ravel()) + ARITHMETIC * abs(self.shares.coulomb)
        self.coulomb_bound += fitted * products / 2
        self.lj_bound = sum(map(allowed, (12, 6, 4), lj_sizes(particles, settings, i, j)))
        self.lj_bound += FIT * abs(self.shares.lj)  # for exceptions that have values of their own
        if settings.lj_pme:
            on_mesh = lj_ewald_beta(settings) ** 6 / 6 * dispersion.products(particles, i, j)
            self.lj_bound += MESH * on_mesh.reshape(self.lj_bound.shape) / 2

    def check_groups(self, found, groups):
        with_mesh = np.isin(np.arange(len(groups)), groups.mesh) | (not uses_pme(self.settings))
        complete = with_mesh[:, None] | with_mesh
        np.testing.assert_array_equal(found.complete, complete)
        matrices = (*vars(self.shares).values(), self.coulomb_bound, self.lj_bound)
        coulomb, reciprocal, lj, lj_reciprocal, coulomb_bound, lj_bound = (
            between_groups(m, groups.labels) for m in matrices
        )
        assert_within(found.coulomb, coulomb + complete * reciprocal, coulomb_bound)
        assert_within(found.lj, lj + complete * lj_reciprocal, lj_bound)
        np.testing.assert_array_equal(found.total, found.total.T)

    def check_atoms(self, energies):
        expected = sum(vars(self.shares).values()).sum(axis=1)
        assert_within(energies, expected, (self.coulomb_bound + self.lj_bound).sum(axis=1))


def assert_within(found, expected, bound):
    assert found.shape == expected.shape
    for place in map(tuple, np.argwhere(~(abs(found - expected) <= bound))[:1]):
        raise AssertionError(f"at {place}, {found[place]} is not within {bound[place]} of {expected[place]}")
