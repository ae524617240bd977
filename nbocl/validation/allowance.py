"""The error to allow for pairs so near the cutoff that single precision may put them on either side."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..model import Floats, Particles, Settings, coulomb_constant, lj_cutoff, uses_pme
from ..model.box import box_for, reduction
from ..reference import coulomb, van_der_waals
from ..reference.pairs import Pairs, pair_blocks, pair_keys, wrapped

ROUNDINGS = 4
"""The margin about the cutoff, in float32 roundings of the largest coordinate in the cell."""


@dataclass
class Allowance:
    """The most that each quantity can change if those pairs change sides.

    Attributes:
        forces: The length of the change for each atom, in kJ/mol/nm.
        terms: By name, in kJ/mol.
        virial: The change's Frobenius norm, in kJ/mol.
        shift_forces: Likewise, in kJ/mol/nm.
    """

    forces: Floats
    terms: dict[str, float]
    virial: float = 0.0
    shift_forces: float = 0.0


def cutoff_allowance(
    particles: Particles, settings: Settings, positions: Floats, box: Floats | None
) -> Allowance:
    """Return what the pairs within a few float32 roundings of the cutoff contribute."""
    allowance = Allowance(np.zeros(len(particles)), {"lj": 0.0, "coulomb_short": 0.0})
    box = box_for(settings, box)
    if settings.cutoff is None or len(particles) < 2:
        return allowance
    extent = np.ptp(positions, axis=0) if box is None else abs(reduction(box) @ box).sum(axis=0)
    margin = ROUNDINGS * 2.0**-24 * extent.max()
    exclusions, cutoffs = pair_keys(*particles.exclusions.T), _cutoffs(particles, settings)
    for near in pair_blocks(wrapped(positions, box), box, max(cutoffs) + margin):
        for cutoff in cutoffs:
            pairs = near[abs(near.distances - cutoff) < margin]
            steps = _steps(particles, settings, pairs, pairs.are_among(exclusions), cutoff)
            forces = abs(steps["lj"][1] + steps["coulomb_short"][1])
            np.add.at(allowance.forces, pairs.first, forces)
            np.add.at(allowance.forces, pairs.second, forces)
            for name, (energies, _) in steps.items():
                allowance.terms[name] += abs(energies).sum()
            allowance.virial += cutoff * forces.sum()
            allowance.shift_forces += forces @ np.linalg.norm(pairs.images, axis=1)
    return allowance


def _cutoffs(particles: Particles, settings: Settings) -> set[float]:
    summands = particles._expression.summands if particles._expression else ()
    own = (lj_cutoff(summand.settings(settings)) for summand in summands)
    return {cutoff for cutoff in (settings.cutoff, lj_cutoff(settings), *own) if cutoff}


def _steps(
    particles: Particles, settings: Settings, pairs: Pairs, excluded: NDArray[np.bool_], cutoff: float
) -> dict[str, Floats]:
    """Return by term what the pairs' energy and its slope lose at this distance, as two rows."""
    at, inside = np.full(len(excluded), cutoff), np.full(len(excluded), np.nextafter(cutoff, 0))
    before, after = (
        np.array(van_der_waals.pair_energies(particles, settings, pairs.first, pairs.second, r))
        for r in (inside, at)
    )
    # Under PME an excluded pair counts at any distance, so the cutoff is nothing to it.
    when_excluded = 0 if uses_pme(settings) else coulomb.excluded(inside, settings)
    products = coulomb_constant(settings) * particles.charges[pairs.first] * particles.charges[pairs.second]
    electric = products * np.where(excluded, when_excluded, coulomb.interacting(inside, settings))
    return {
        "lj": np.where(excluded, 0, before - after),
        "coulomb_short": electric * (cutoff == settings.cutoff),
    }
