"""What single precision may do to a result, atom by atom, so that one wrong pair among many shows.

Every pair may be off by a share of its parts' magnitudes: ARITHMETIC, and what the rounding of its two
positions does to a power of r. Unlike an RMS error, this holds for two atoms, a gas and a crystal alike.
"""

import numpy as np

import nbocl
from nbocl.model.box import box_for, reduction
from nbocl.model.settings import coulomb_constant, ewald_alpha, lj_ewald_beta, longest_cutoff, uses_pme
from nbocl.reference import dispersion
from nbocl.reference.lennard_jones import amplitudes
from nbocl.reference.pairs import listed_pairs, pair_blocks, pair_keys
from nbocl.validation.allowance import cutoff_allowance

ARITHMETIC = 2e-6  # a few dozen roundings of 6e-8
FIT = 1e-5  # of the bare Coulomb force at the cutoff: what the polynomial for erfc is fitted to
MESH = 1e-5  # of k q² α for an energy and k q² α² for a force, at order 8 and a spacing under 0.3/α
FIXED_POINT = 2.0**-24  # the least step of the sums, in kJ/mol or kJ/mol/nm


def lj_sizes(particles, settings, first, second):
    """Return the sizes of the pairs' terms in 1/r¹², 1/r⁶ and 1/r⁴. An expression is pool.softened_lj."""
    if particles.mixing == "expression":
        tables, types = particles._expression.tables, (particles.types[first], particles.types[second])
        return np.array([tables["c12"][types], tables["c6"][types], 0 * first])
    sizes = abs(amplitudes(particles, first, second))
    sizes[1] += settings.lj_pme * dispersion.products(particles, first, second)
    return sizes


class Expected:
    """The reference's result for a frame, with the bounds on a device's error."""

    def __init__(self, particles, settings, positions, box):
        positions, self.box = np.asarray(positions, float).reshape(-1, 3), box_for(settings, box)
        self.k = coulomb_constant(settings)
        self.result = nbocl.reference.compute(particles, settings, positions, box)
        self.bound = cutoff_allowance(particles, settings, positions, self.box)
        self.bound.terms = {name: self.bound.terms.get(name, 0.0) for name in self.result.terms}
        self.bound.terms["lj_tail"] = 1e-10 * abs(self.result.terms["lj_tail"])  # the host's, in float64
        self.bound.virial += 10 * self.bound.terms["lj_tail"]
        if len(particles):
            self._allow_pairs_in_range(particles, settings, positions)
            self._allow_listed_pairs(particles, settings, positions)
        if len(particles) and settings.lj_pme:
            self._allow_dispersion_mesh(particles, settings, positions)

    def check(self, result):
        """Compare whatever the result holds."""
        expected, bound, norm = self.result, self.bound, np.linalg.norm
        assert result.forces.shape == expected.forces.shape
        for atom in np.flatnonzero(~(norm(result.forces - expected.forces, axis=1) <= bound.forces))[:1]:
            found, wanted = result.forces[atom], expected.forces[atom]
            raise AssertionError(f"atom {atom}: {found} is not within {bound.forces[atom]} of {wanted}")
        if result.terms is not None:
            assert result.terms.keys() == expected.terms.keys()
            for name, value in expected.terms.items():
                assert abs(result.terms[name] - value) <= bound.terms[name], (name, result.terms[name], value)
            assert abs(result.energy - expected.energy) <= sum(bound.terms.values())
        if result.virial is not None:
            assert norm(result.virial - expected.virial) <= bound.virial, (result.virial, expected.virial)
            np.testing.assert_array_equal(result.shift_vectors, expected.shift_vectors)
            lever = 0 if self.box is None else norm(np.linalg.inv(self.box), 2)
            error = norm(result.shift_forces - expected.shift_forces)
            assert error <= bound.shift_forces + bound.forces.sum() + lever * bound.virial

    def _allow_pairs_in_range(self, particles, settings, positions):
        cell = None if self.box is None else reduction(self.box) @ self.box
        # Without a box the grid is centred on the atoms, or on where they were a few calls ago.
        extent = np.ptp(positions, axis=0) + 10 if cell is None else abs(cell).sum(axis=0)
        rounding, excluded = 2.0**-23 * extent.max(), pair_keys(*particles.exclusions.T)
        for near in pair_blocks(positions, self.box, longest_cutoff(settings) or np.inf):
            pairs = near[~near.are_among(excluded)]
            products = particles.charges[pairs.first] * particles.charges[pairs.second]
            lj = lj_sizes(particles, settings, pairs.first, pairs.second)
            self._allow(("coulomb_short", "lj"), pairs, products, lj, rounding, extent.max())
            if uses_pme(settings):
                fit = FIT * self.k * abs(products) * pairs.distances / settings.cutoff**3
                self._allow_forces(pairs, fit, pairs.distances)

    def _allow_listed_pairs(self, particles, settings, positions):
        exceptions, charges = particles.exceptions, particles.charges
        pairs = listed_pairs(particles, exceptions.pairs, positions, self.box)
        lj = np.array([exceptions.c12, exceptions.c6, 0 * exceptions.c6])
        self._allow(("coulomb_14", "lj_14"), pairs, exceptions.charge_product, lj, 0, 0)
        if settings.cutoff is None:
            return
        sharpness = ewald_alpha(settings) if uses_pme(settings) else 1.5 / settings.cutoff
        pairs = listed_pairs(particles, particles.exclusions, positions, self.box)
        screened = self.k * abs(charges[pairs.first] * charges[pairs.second])
        self._allow_forces(pairs, FIT * screened / settings.cutoff**2 + FIXED_POINT, pairs.distances)
        own = self.k * sharpness * charges @ charges
        self.bound.terms["coulomb_short"] += ARITHMETIC * (sharpness * screened.sum() + own)
        if uses_pme(settings):
            self.bound.forces += MESH * self.k * sharpness**2 * abs(charges) * abs(charges).max()
            energy = MESH * (own + abs(self.result.terms["coulomb_reciprocal"]))
            self.bound.terms["coulomb_reciprocal"] += energy
            self.bound.virial += 3 * energy

    def _allow_dispersion_mesh(self, particles, settings, positions):
        """As for Coulomb's, with c² β⁶ / 6 in place of k q² α."""
        roots, beta = dispersion.roots(particles, np.arange(len(particles))), lj_ewald_beta(settings)
        pairs = listed_pairs(particles, particles.exclusions, positions, self.box)
        excluded, own = beta**6 / 6 * roots[pairs.first] * roots[pairs.second], beta**6 / 6 * roots @ roots
        self._allow_forces(pairs, ARITHMETIC * beta * excluded + FIXED_POINT, pairs.distances)
        self.bound.terms["lj"] += ARITHMETIC * (excluded.sum() + own) + FIXED_POINT * len(excluded)
        self.bound.forces += MESH * beta**7 / 6 * roots * roots.max()
        # Each work-group that solves some lines of the grid rounds its sums to fixed point.
        energy = MESH * (own + abs(self.result.terms["lj_reciprocal"])) + FIXED_POINT * 100
        self.bound.terms["lj_reciprocal"] += energy
        self.bound.virial += 6 * energy

    def _allow(self, terms, pairs, products, lj, rounding, lever):
        r = pairs.distances
        laws = [(terms[0], 1, self.k * products), *zip([terms[1]] * 3, (12, 6, 4), lj, strict=True)]
        for term, power, amplitude in laws:
            error = abs(amplitude) / r**power * (ARITHMETIC + (power + 1) * rounding / r)
            step = FIXED_POINT * (amplitude != 0)
            self.bound.terms[term] += (error + step).sum()
            # The virial is summed about a point in each cluster, and in a gas that may be far from the pair.
            self._allow_forces(pairs, power * error / r + step, r + 0.1 * lever)

    def _allow_forces(self, pairs, errors, levers):
        for atoms in (pairs.first, pairs.second):
            self.bound.forces += np.bincount(atoms, errors, len(self.bound.forces))
        self.bound.virial += errors @ levers + FIXED_POINT * len(errors)


def check(calculator, positions, box, **outputs):
    """Return a calculator's result, by default with the virial, once it is known to be the reference's."""
    result = calculator.compute(positions, box, **(outputs or {"virial": True}))
    Expected(calculator.particles, calculator.settings, positions, box).check(result)
    return result


def bits(result):
    """Return all of a result in a form that compares exactly."""
    arrays = (result.forces, result.virial, result.shift_forces)
    return result.energy, result.terms, [array.tobytes() for array in arrays if array is not None]
