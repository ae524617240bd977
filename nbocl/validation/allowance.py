"""The error to allow for pairs so near the cutoff that single precision may put them on either side."""

from dataclasses import dataclass

import numpy as np

from ..model.arrays import Floats
from ..model.box import box_for, reduction
from ..model.constants import COULOMB
from ..model.particles import Particles
from ..model.settings import Settings, uses_pme
from ..reference import coulomb
from ..reference.lennard_jones import amplitudes, lennard_jones
from ..reference.pairs import pair_blocks, pair_keys, wrapped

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
    cutoff, box = settings.cutoff, box_for(settings, box)
    if cutoff is None or len(particles) < 2:
        return allowance
    extent = np.ptp(positions, axis=0) if box is None else abs(reduction(box) @ box).sum(axis=0)
    margin = ROUNDINGS * 2.0**-24 * extent.max()
    exclusions = pair_keys(*particles.exclusions.T)
    for near in pair_blocks(wrapped(positions, box), box, cutoff + margin):
        pairs = near[near.distances > cutoff - margin]
        excluded = pairs.are_among(exclusions)
        r = np.full(len(excluded), np.nextafter(cutoff, 0))
        coefficients = amplitudes(particles, pairs.first, pairs.second)
        lj = np.where(excluded, 0, lennard_jones(coefficients, r, settings))
        # Under PME an excluded pair counts at any distance, so the cutoff does not affect it.
        when_excluded = 0 if uses_pme(settings) else coulomb.excluded(r, settings)
        products = COULOMB * particles.charges[pairs.first] * particles.charges[pairs.second]
        electrostatic = products * np.where(excluded, when_excluded, coulomb.interacting(r, settings))

        forces = abs(lj[1] + electrostatic[1])
        np.add.at(allowance.forces, pairs.first, forces)
        np.add.at(allowance.forces, pairs.second, forces)
        allowance.terms["lj"] += abs(lj[0]).sum()
        allowance.terms["coulomb_short"] += abs(electrostatic[0]).sum()
        allowance.virial += cutoff * forces.sum()
        allowance.shift_forces += forces @ np.linalg.norm(pairs.images, axis=1)
    return allowance
