"""The real-space Coulomb terms, per unit of k qᵢqⱼ. Distances are in nm."""

import numpy as np
from scipy.special import erf, erfc, gammainc

from ..model.arrays import Floats
from ..model.settings import Settings, coulomb_convention, ewald_alpha, uses_pme


def interacting(r: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return v and dv/dr of pairs that are inside the cutoff and not excluded."""
    if uses_pme(settings):
        assert settings.cutoff is not None
        alpha = ewald_alpha(settings)
        screened = erfc(alpha * r) / r
        is_shifted = coulomb_convention(settings) == "gromacs"
        shift = erfc(alpha * settings.cutoff) / settings.cutoff if is_shifted else 0
        return screened - shift, -(screened + 2 * alpha / np.sqrt(np.pi) * np.exp(-((alpha * r) ** 2))) / r
    k_rf, c_rf = reaction_field(settings)
    return 1 / r + k_rf * r**2 - c_rf, -1 / r**2 + 2 * k_rf * r


def excluded(r: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return v and dv/dr of excluded pairs, at any distance. The self term is half of v at r = 0."""
    if uses_pme(settings):
        # The reciprocal sum holds erf(αr)/r for every pair. The incomplete gamma function is
        # erf(x) − 2x exp(−x²)/√π, without the cancellation of that form at small x.
        alpha, r = ewald_alpha(settings), np.maximum(r, 1e-30)
        return -erf(alpha * r) / r, gammainc(1.5, (alpha * r) ** 2) / r**2
    if coulomb_convention(settings) == "gromacs" and settings.cutoff is not None:
        k_rf, c_rf = reaction_field(settings)
        inside = r < settings.cutoff
        return inside * (k_rf * r**2 - c_rf), inside * 2 * k_rf * r
    return np.zeros_like(r), np.zeros_like(r)


def reaction_field(settings: Settings) -> tuple[float, float]:
    """Return k_rf and c_rf in v = 1/r + k_rf r² − c_rf, for every method but PME.

    See Tironi, Sperb, Smith and van Gunsteren, J. Chem. Phys. 102, 5451 (1995), at zero ionic strength.
    """
    cutoff = settings.cutoff
    if cutoff is None or (settings.coulomb == "cutoff" and coulomb_convention(settings) == "openmm"):
        return 0.0, 0.0
    dielectric = 1.0 if settings.coulomb == "cutoff" else settings.dielectric
    if settings.coulomb == "reaction-field" and coulomb_convention(settings) == "gromacs":
        dielectric /= settings.relative_permittivity  # GROMACS fills the cutoff sphere with that medium
    k_rf = (1 - 1 / dielectric) / (2 + 1 / dielectric) / cutoff**3
    return k_rf, 1 / cutoff + k_rf * cutoff**2
