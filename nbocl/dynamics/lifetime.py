"""How long a list may be used unchecked, for a stated error from the pairs that it then misses."""

import math

import numpy as np
from scipy.special import ndtr

from ..engine.upkeep import BUFFER_SHARE
from ..model.arrays import Floats
from ..model.constants import COULOMB
from ..model.particles import Particles, pair_coefficients
from ..model.settings import Settings, ewald_alpha, uses_pme
from .groups import Groups
from .stepper import STRAIN_RANGE

LONGEST_LIFE = 100  # steps; by then searches cost a hundredth of the run


def list_lifetime(
    particles: Particles,
    settings: Settings,
    groups: Groups,
    masses: Floats,
    volume: float,
    thermal: float,
    dt: float,
    tolerance: float,
) -> int:
    """Return the most steps for which missed pairs are worth at most ``tolerance`` kJ/mol/ps an atom.

    As in GROMACS's estimate, atoms fly freely at their thermal speed, which overstates how far they get,
    and a pair that has come a depth d into the cutoff errs by d times the force there.
    ``thermal`` is kT in kJ/mol.
    """
    assert settings.cutoff is not None
    cutoff, atoms = settings.cutoff, np.arange(len(masses))
    buffer = cutoff * ((1 + BUFFER_SHARE) * (1 - STRAIN_RANGE) - 1)
    # An atom flies with its group, and swings about it by no more than the longest link.
    leaders, reach = groups.leaders(), np.zeros(len(masses))
    reach[groups.members[:, 0]] = groups.lengths.max(axis=1)
    traits = np.column_stack(
        [np.bincount(leaders, masses)[leaders], np.maximum(masses, 0.01), reach[leaders]]
    )
    kinds, which = np.unique(traits.round(3), axis=0, return_inverse=True)
    whole, own, arm = kinds.T
    charges = np.bincount(which, np.abs(particles.charges))
    dispersions = np.bincount(which, np.sqrt(np.abs(pair_coefficients(particles, atoms, atoms)[1])))
    forces = COULOMB * _coulomb_force(settings, cutoff) * np.outer(charges, charges)
    forces += 6 / cutoff**7 * np.outer(dispersions, dispersions)

    for steps in range(LONGEST_LIFE, 1, -1):
        flight = thermal * (steps * dt) ** 2
        variances = flight / whole + np.minimum(flight * np.maximum(1 / own - 1 / whole, 0), 2 / 3 * arm**2)
        pair_variances = np.add.outer(variances, variances)
        x = buffer / np.sqrt(pair_variances)
        depths = (
            pair_variances / 2 * ((1 + x**2) * ndtr(-x) - x * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi))
        )
        error = 2 * math.pi * (cutoff + buffer) ** 2 / volume * float((forces * depths).sum())
        if error / (len(masses) * steps * dt) <= tolerance:
            return steps
    return 1


def _coulomb_force(settings: Settings, cutoff: float) -> float:
    """Return the force between unit charges at the cutoff, over Coulomb's constant."""
    if uses_pme(settings):
        split = ewald_alpha(settings) * cutoff
        return (math.erfc(split) + 2 * split / math.sqrt(math.pi) * math.exp(-(split**2))) / cutoff**2
    dielectric = settings.dielectric if settings.coulomb == "reaction-field" else 1
    return 3 / (2 * dielectric + 1) / cutoff**2
