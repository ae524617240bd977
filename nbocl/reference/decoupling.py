"""The nonbonded terms of a system with a decoupled solute, as docs/decoupling.md defines them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model import Floats, Indices, Particles, Result, Settings, System, as_positions, box_for, nearest_image
from ..model.decoupling import DEFAULT_SIGMA, check_decoupling_suits, check_state, without_lj
from ..model.molecules import Molecules
from ..model.result import summed
from ..model.settings import coulomb_constant, coulomb_convention, has_tail, lj_cutoff, uses_pme
from . import coulomb, evaluate
from .lennard_jones import amplitudes, lennard_jones
from .pairs import Pairs, pair_blocks, pair_keys, with_images, wrapped
from .tail import tail


def compute(
    system: System, positions: ArrayLike, box: ArrayLike | None, coulomb_off: float, lj_off: float
) -> Result:
    """Return what :func:`nbocl.reference.compute` does, for one state of a system with decoupling."""
    particles, settings, solute = system.particles, system.settings, system._solute
    assert solute is not None
    check_decoupling_suits(particles, settings)
    check_state({"coulomb_off": coulomb_off, "lj_off": lj_off})
    is_solute = np.isin(np.arange(len(particles)), solute)
    scaled = without_lj(particles, solute)
    scaled.charges = np.where(is_solute, 1 - coulomb_off, 1) * particles.charges
    rest = evaluate.compute(scaled, settings, positions, box)

    vectors, molecules = box_for(settings, box), Molecules(system)
    whole = molecules.whole(as_positions(positions, len(particles)).astype(np.float64), vectors)
    labels, in_box = molecules.bonded_labels(), wrapped(whole, vectors)

    def inside(first: Indices, second: Indices) -> Floats:
        """Return the separations of pairs within the solute, and not between its images."""
        direct = whole[first] - whole[second]
        return np.where((labels[first] == labels[second])[:, None], direct, nearest_image(direct, vectors))

    sums, excluded = evaluate.Sums(len(particles), settings), pair_keys(*particles.exclusions.T)
    for near in pair_blocks(in_box, vectors, lj_cutoff(settings) or np.inf):
        pairs = near[(is_solute[near.first] | is_solute[near.second]) & ~near.are_among(excluded)]
        is_whole = is_solute[pairs.first] & is_solute[pairs.second]
        is_whole &= np.abs(pairs.separations - inside(pairs.first, pairs.second)).max(axis=1) < 1e-6
        _add_soft_core(sums, particles, settings, pairs, np.where(is_whole, 0.0, lj_off))

    first, second = solute[np.array(np.triu_indices(len(solute), 1))]
    pairs = with_images(first, second, inside(first, second), in_box, vectors)
    _restore_coulomb(sums, particles, settings, pairs[~pairs.are_among(excluded)], 1 - (1 - coulomb_off) ** 2)

    if vectors is not None and has_tail(settings):
        energy, virial = tail(particles, settings, vectors)
        rest_energy, rest_virial = tail(scaled, settings, vectors)
        share = 1 - lj_off
        sums.add_whole("lj_tail", share * (energy - rest_energy), 0.0, share * (virial - rest_virial))
    return summed([rest, sums.result(vectors)], rest.forces + sums.forces)


def _add_soft_core(
    sums: evaluate.Sums, particles: Particles, settings: Settings, pairs: Pairs, lj_off: Floats
) -> None:
    powers, r = amplitudes(particles, pairs.first, pairs.second), pairs.distances
    c12, c6 = powers[0], -powers[1]
    sigma_6 = np.divide(c12, c6, out=np.full(len(r), DEFAULT_SIGMA**6), where=(c6 > 0) & (c12 > 0))
    s = (sigma_6 * lj_off / 2 + r**6) ** (1 / 6)
    acts: NDArray[np.bool_] = (s < (lj_cutoff(settings) or np.inf)) & (np.count_nonzero(powers, axis=0) > 0)
    evaluate.refuse_clashes(pairs, acts & (lj_off == 0))
    energy, slope = (1 - lj_off[acts]) * np.array(lennard_jones(powers[:, acts], s[acts], settings))
    sums.add("lj", pairs[acts], energy, slope * (r[acts] / s[acts]) ** 5)


def _restore_coulomb(
    sums: evaluate.Sums, particles: Particles, settings: Settings, pairs: Pairs, share: float
) -> None:
    """Give the pairs inside the solute the share of their energy that the scaled charges lack."""
    is_plain = uses_pme(settings) or coulomb_convention(settings) == "gromacs"
    form = evaluate.UNMODIFIED if is_plain else settings
    products = coulomb_constant(settings) * particles.charges[pairs.first] * particles.charges[pairs.second]
    acts = (products != 0) & (pairs.distances < (form.cutoff or np.inf))
    evaluate.refuse_clashes(pairs, acts)
    unit = np.array(coulomb.interacting(pairs.distances[acts], form))
    sums.add("coulomb_short", pairs[acts], *share * products[acts] * unit)
