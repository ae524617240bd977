"""The term ``lj`` of pairs that are not excluded, whatever form the particles give it."""

import numpy as np
from numpy.typing import NDArray

from ..model import Floats, Indices, Particles, Settings, lj_cutoff
from . import dispersion, expression
from .lennard_jones import amplitudes, lennard_jones


def acts_between(
    particles: Particles, settings: Settings, first: Indices, second: Indices
) -> NDArray[np.bool_]:
    """Say of each pair of atoms whether it has such a term at all."""
    if particles._expression is not None:
        return particles._expression.acts[particles.types[first], particles.types[second]]
    acts = np.count_nonzero(amplitudes(particles, first, second), axis=0) > 0
    if settings.lj_pme:
        acts |= dispersion.products(particles, first, second) != 0
    return acts


def pair_energies(
    particles: Particles, settings: Settings, first: Indices, second: Indices, r: Floats
) -> tuple[Floats, Floats]:
    """Return u in kJ/mol and du/dr for pairs of atoms at the distances r, which are 0 from the cutoff on."""
    if particles._expression is not None:
        types = particles.types[first], particles.types[second]
        return expression.pair_energies(particles._expression, settings, types, r)
    energy, slope = lennard_jones(amplitudes(particles, first, second), r, settings)
    if settings.lj_pme:
        products = dispersion.products(particles, first, second)
        on_mesh, mesh_slope = dispersion.interacting(r, settings)
        energy, slope = energy + products * on_mesh, slope + products * mesh_slope
    inside = r < (lj_cutoff(settings) or np.inf)
    return energy * inside, slope * inside
