"""The constants of ``kernels/physics.h``, and the atoms' parameters in the form that it takes."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..model.arrays import Indices
from ..model.constants import COULOMB
from ..model.errors import InputError
from ..model.particles import Particles
from ..model.settings import Settings, ewald_alpha, uses_pme
from ..opencl.programs import Defines, literal
from .constants import NO_CUTOFF
from .screening import energy_polynomial, force_fraction

POWERS = (4, 6, 12)
SHARPEST_SPLIT = 8.0
"""The largest α × cutoff. Its real-space error, 1e-29, is far below any use."""


@dataclass(frozen=True)
class Parameters:
    """The particles as the kernels take them.

    Attributes:
        atoms: N × 4: the charge times √k, and two Lennard-Jones parameters, of which the second is zero for
            an atom without any. The last column has the flags of ``kernels/update.cl``.
        table: Types × types × (2 or 4); empty under a mixing rule.
        by_type: The two parameters of an atom of each of the particles' types.
        defines: What the kernel must know about them.
    """

    atoms: NDArray[np.float32]
    table: NDArray[np.float32]
    by_type: NDArray[np.float32]
    defines: Defines

    def set_lj(self, particles: Particles, atoms: Indices | slice) -> None:
        """Take these atoms' Lennard-Jones parameters from the particles."""
        if particles.mixing == "table":
            self.atoms[atoms, 1:3] = self.by_type[particles.types[atoms]]
            return
        sigma, depth = particles.sigma[atoms], np.sqrt(12 * particles.epsilon[atoms])
        if particles.mixing == "geometric":
            self.atoms[atoms, 1], self.atoms[atoms, 2] = math.sqrt(2) * depth * sigma**3, 2 * depth * sigma**6
        else:
            self.atoms[atoms, 1], self.atoms[atoms, 2] = 2 ** (1 / 6) / 2 * sigma, depth


def parameters_of(particles: Particles) -> Parameters:
    """Return the atoms' parameters for the device."""
    merged, table = _merged_table(particles)
    defines = {
        "LORENTZ_BERTHELOT": particles.mixing == "lorentz-berthelot",
        "LJ_TABLE": particles.mixing == "table",
        "LJ_TYPES": len(table),
        "WITH_C4": table.shape[2] == 4,
    }
    by_type = np.column_stack(
        [(2**23 + merged).astype(np.float32), np.abs(table).sum(axis=(1, 2))[merged] > 0]
    )
    parameters = Parameters(
        np.zeros((len(particles), 4), np.float32), table.astype(np.float32), by_type, defines
    )
    parameters.atoms[:, 0] = particles.charges * math.sqrt(COULOMB)
    parameters.set_lj(particles, slice(None))
    return parameters


def _merged_table(particles: Particles) -> tuple[NDArray, NDArray]:
    """Return the types' new numbers and their table, with those that act alike merged to stay in cache."""
    c4 = particles.c4
    table = np.stack([6 * particles.c6, 12 * particles.c12, *([4 * c4, 0 * c4] if c4.any() else [])], axis=-1)
    first_alike: dict[bytes, int] = {}
    alike = [first_alike.setdefault(row.tobytes(), number) for number, row in enumerate(table)]
    kept, merged = np.unique(np.array(alike, int), return_inverse=True)
    return merged, table[np.ix_(kept, kept)]


@functools.lru_cache(maxsize=64)
def potential_defines(settings: Settings) -> Defines:
    """Return the macros that fix the form of the potentials."""
    cutoff = settings.cutoff or NO_CUTOFF
    energy, scale = _screening(settings)
    shifted = uses_pme(settings) and settings.convention == "gromacs"
    switch = settings.switch_distance or 0.0
    return {
        "CUTOFF_SQUARED": cutoff**2,
        "SCREENING_STRETCH": 2 / cutoff**2,
        "SCREENING_ENERGY(u)": energy,
        "SCREENING_SCALE(s)": scale,
        "COULOMB_SHIFT": math.erfc(ewald_alpha(settings) * cutoff) / cutoff if shifted else 0.0,
        "EWALD_ALPHA": ewald_alpha(settings) if uses_pme(settings) else 0.0,
        "SCREEN_EXCLUSIONS": screens_exclusions(settings),
        "FORCE_SWITCH": settings.lj_modifier == "force-switch",
        "POTENTIAL_SWITCH": settings.lj_modifier == "potential-switch",
        "SWITCH_DISTANCE": switch,
        "INVERSE_SWITCH_WIDTH": 1 / (cutoff - switch),
        **{f"POWER_{p}": ", ".join(map(literal, power_law(settings, p))) for p in POWERS},
    }


def screens_exclusions(settings: Settings) -> bool:
    """Say whether excluded pairs, and each atom with itself, feel the screening."""
    return uses_pme(settings) or (settings.cutoff is not None and settings.convention == "gromacs")


def self_energy(settings: Settings, atoms: NDArray[np.float32]) -> float:
    """Return these atoms' Coulomb energy with themselves, in kJ/mol.

    It is taken from the charges as rounded for the device, since it cancels most of the excluded pairs'.
    """
    return self_potential(settings) / 2 * float(np.square(atoms[:, 0], dtype=np.float64).sum())


def self_potential(settings: Settings) -> float:
    """Return the screening's potential, in 1/nm, at the unit charge that it comes from."""
    if uses_pme(settings):
        return -2 * ewald_alpha(settings) / math.sqrt(math.pi)
    return -_reaction_field(settings)[1] if screens_exclusions(settings) else 0.0


def background(settings: Settings, net_charge: float) -> float:
    """Return the energy of PME's neutralising background times the volume, for a charge that carries √k."""
    return -math.pi * net_charge**2 / (2 * ewald_alpha(settings) ** 2) if uses_pme(settings) else 0.0


def power_law(settings: Settings, p: int) -> tuple[float, float, float]:
    """Return (shift, a, b): at t nm into the switch, 1/(p rᵖ) becomes 1/(p rᵖ) − shift − a t³/3 − b t⁴/4."""
    if settings.cutoff is None or settings.lj_modifier not in ("potential-shift", "force-switch"):
        return 0.0, 0.0, 0.0
    cutoff = settings.cutoff
    if settings.switch_distance is None:
        return cutoff**-p / p, 0.0, 0.0
    width = cutoff - settings.switch_distance
    force, slope = cutoff ** -(p + 1), -(p + 1) * cutoff ** -(p + 2)  # both are to vanish at the cutoff
    a, b = (slope * width - 3 * force) / width**2, (2 * force - slope * width) / width**3
    return cutoff**-p / p - a * width**3 / 3 - b * width**4 / 4, a, b


def _reaction_field(settings: Settings) -> tuple[float, float]:
    """Return k and c of the potential 1/r + k r² − c."""
    if settings.cutoff is None or (settings.coulomb, settings.convention) == ("cutoff", "openmm"):
        return 0.0, 0.0
    weakness = 1 / settings.dielectric if settings.coulomb == "reaction-field" else 1.0
    k = (1 - weakness) / (2 + weakness) / settings.cutoff**3
    return k, 1 / settings.cutoff + k * settings.cutoff**2


def _screening(settings: Settings) -> tuple[str, str]:
    """Return the kernels' expressions for S, of u = 2 r² / cutoff² − 1, and for −S′/r, of s = r²."""
    cutoff = settings.cutoff or NO_CUTOFF
    if not uses_pme(settings):
        k, c = _reaction_field(settings)
        return _horner([c - k * cutoff**2 / 2, -k * cutoff**2 / 2], "u"), literal(2 * k)
    split = ewald_alpha(settings) * cutoff
    if split > SHARPEST_SPLIT:
        raise InputError(
            f"ewald_alpha × cutoff is {split:.3g}; "
            f"lower ewald_alpha to at most {SHARPEST_SPLIT / cutoff:.3g} per nm"
        )
    above, below = (part / cutoff ** (2 * np.arange(len(part))) for part in force_fraction(split))
    # A leading 1 saves an operation's second constant, which a GPU would have to keep in a register.
    above, below = above / below[-1] / cutoff**3, below / below[-1]
    energy = _horner(list(energy_polynomial(split) / cutoff), "u")
    return energy, f"QUOTIENT({_horner(list(above), 's')}, {_horner(list(below), 's')})"


def _horner(coefficients: list[float], variable: str) -> str:
    text = literal(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        text = f"({text} * {variable} + {literal(coefficient)})" if any(coefficients) else text
    return text
