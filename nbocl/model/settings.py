"""How the nonbonded interactions are cut off and summed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from scipy.special import gammainccinv

from .constants import COULOMB
from .errors import InputError
from .units import without_unit

COULOMB_METHODS = ("pme", "reaction-field", "cutoff")
LJ_MODIFIERS = ("none", "potential-shift", "potential-switch", "force-switch")
CONVENTIONS = ("openmm", "gromacs")
CHOICES: dict = {"coulomb": COULOMB_METHODS, "lj_modifier": LJ_MODIFIERS, "convention": CONVENTIONS}
CHOICES |= dict.fromkeys(("tail_correction", "lj_pme", "coulomb_shift"), (True, False))
PME_ORDERS = range(4, 9)
LARGEST_PME_GRID = 16_384
"""The most points along one axis."""
MOST_PME_POINTS = 2**30
"""The most points in all, since the kernels index a grid with 32 bits."""
FIELD_UNITS = {"cutoff": "nm", "lj_cutoff": "nm", "switch_distance": "nm", "ewald_alpha": "1/nm"}


@dataclass(frozen=True)
class Settings:
    """The nonbonded method and its parameters. docs/physics.md gives the equations.

    ``Settings`` is a frozen dataclass, so use ``dataclasses.replace`` to make a changed copy.

    Attributes:
        cutoff: The cutoff in nm for Coulomb and, unless ``lj_cutoff`` is given, for Lennard-Jones. It may be
            at most half the distance from an atom to its nearest periodic image. With ``None``, all pairs
            interact by plain Coulomb and Lennard-Jones, and there is no box and no tail correction.
        coulomb: The electrostatics method: ``"pme"``, ``"reaction-field"`` or ``"cutoff"`` (plain
            truncation).
        tolerance: PME's accuracy, as OpenMM defines it: α = √(−ln(2 tolerance)) / cutoff. The tolerance also
            sets the grid, the order and LJ-PME's splitting parameter.
        ewald_alpha: The Ewald splitting parameter α, in 1/nm. By default ``tolerance`` sets it.
        pme_grid: The numbers of grid points along the three box vectors. By default ``tolerance`` sets them.
        pme_order: The order of the B-splines, from 4 to 8. By default ``tolerance`` sets it.
        dielectric: The reaction field's dielectric constant beyond the cutoff. It may be infinite.
        lj_modifier: How Lennard-Jones is brought to zero at the cutoff: ``"none"``, ``"potential-shift"``,
            ``"potential-switch"`` or ``"force-switch"``.
        switch_distance: The distance at which the potential switch or the force switch begins, in nm.
        tail_correction: Whether to add the dispersion correction, which is the mean Lennard-Jones energy that
            the cutoff leaves out.
        convention: ``"openmm"`` or ``"gromacs"``. nbocl follows that engine's definitions of the Coulomb
            shift, reaction-field exclusions and tail correction.
        lj_cutoff: A separate cutoff for Lennard-Jones, in nm. It may be shorter or longer than ``cutoff``,
            and the box must be large enough for the longer of the two.
        lj_pme: Whether to sum dispersion beyond the cutoff on a mesh (LJ-PME). The term ``lj_reciprocal``
            then replaces the tail correction. LJ-PME cannot be combined with a switch or a pair expression.
            Under the ``"openmm"`` convention its potential is always shifted, as in OpenMM.
        relative_permittivity: The factor by which every Coulomb term is divided.
        coulomb_shift: Whether the ``"gromacs"`` convention shifts the Coulomb energy of PME and of the plain
            cutoff. ``False`` corresponds to GROMACS's ``coulomb-modifier = None``.
    """

    cutoff: float | None = 1.0
    coulomb: str = "pme"
    tolerance: float = 5e-4
    ewald_alpha: float | None = None
    pme_grid: tuple[int, int, int] | None = None
    pme_order: int | None = None
    dielectric: float = 78.3
    lj_modifier: str = "none"
    switch_distance: float | None = None
    tail_correction: bool = True
    convention: str = "openmm"
    lj_cutoff: float | None = None
    lj_pme: bool = False
    relative_permittivity: float = 1.0
    coulomb_shift: bool = True

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}; choose from {choices}")
        self._check_number("tolerance", lambda value: 1e-12 <= value <= 0.1, "from 1e-12 to 0.1")
        self._check_number("dielectric", lambda value: value >= 1, "of at least 1")
        self._check_number("relative_permittivity", lambda value: 0 < value < math.inf, "above 0")
        for name, unit in (("cutoff", "nm, or None"), ("ewald_alpha", "1/nm"), ("lj_cutoff", "nm, or None")):
            if getattr(self, name) is not None:
                self._check_number(name, lambda value: 0 < value < math.inf, f"above 0, in {unit}")
        self._check_lennard_jones()
        self._check_switch()
        self._check_mesh()

    def _check_number(self, name: str, allowed: Callable[[float], bool], wanted: str) -> None:
        value = without_unit(getattr(self, name), name, FIELD_UNITS.get(name))
        if isinstance(value, bool) or not isinstance(value, Real) or not allowed(float(value)):
            raise InputError(f"{name} is {value!r}; give a number {wanted}")
        object.__setattr__(self, name, float(value))

    def _check_lennard_jones(self) -> None:
        for name in ("lj_pme", "tail_correction"):
            object.__setattr__(self, name, bool(getattr(self, name)))
        for name in ("lj_cutoff", "lj_pme"):
            if self.cutoff is None and getattr(self, name):
                raise InputError(
                    f"{name} is {getattr(self, name)} but cutoff is None; give a cutoff, or leave {name} out"
                )
        if self.lj_pme and self.lj_modifier.endswith("switch"):
            raise InputError(
                f"lj_pme cannot go with lj_modifier {self.lj_modifier!r}, as the mesh keeps the dispersion "
                "that a switch removes; choose 'none' or 'potential-shift'"
            )

    def _check_switch(self) -> None:
        cutoff = lj_cutoff(self)
        if cutoff is None and self.lj_modifier != "none":
            raise InputError(f"lj_modifier {self.lj_modifier!r} needs a cutoff; give one, or use 'none'")
        if cutoff is not None and self.lj_modifier.endswith("switch"):
            wanted = f"from 0 to under the cutoff, {cutoff} nm, for lj_modifier {self.lj_modifier!r}"
            self._check_number("switch_distance", lambda value: 0 <= value < cutoff, wanted)
            if self.lj_modifier == "potential-switch" and self.switch_distance == 0 and self.tail_correction:
                raise InputError(
                    "a potential switch from switch_distance 0 has an infinite tail correction; "
                    "start it further out, or set tail_correction=False"
                )
        elif self.switch_distance is not None:
            raise InputError(
                f"switch_distance is {self.switch_distance!r} but lj_modifier is {self.lj_modifier!r}; "
                "choose 'potential-switch' or 'force-switch', or leave the distance out"
            )

    def _check_mesh(self) -> None:
        if self.pme_order is not None:
            if not isinstance(self.pme_order, Integral) or self.pme_order not in PME_ORDERS:
                raise InputError(f"pme_order is {self.pme_order!r}; give a whole number from 4 to 8")
            object.__setattr__(self, "pme_order", int(self.pme_order))
        if self.pme_grid is not None:
            grid, least = np.asarray(self.pme_grid, object), self.pme_order or PME_ORDERS[-1]
            is_whole = grid.shape == (3,) and all(isinstance(points, Integral) for points in grid)
            if not is_whole or min(grid) < least or max(grid) > LARGEST_PME_GRID:
                wanted = f"three whole numbers from {least} to {LARGEST_PME_GRID}"
                raise InputError(f"pme_grid is {self.pme_grid!r}; give {wanted}")
            object.__setattr__(self, "pme_grid", tuple(int(points) for points in grid))


def uses_pme(settings: Settings) -> bool:
    """Say whether the Coulomb sum has a reciprocal part."""
    return settings.cutoff is not None and settings.coulomb == "pme"


def coulomb_convention(settings: Settings) -> str:
    """Return the engine whose Coulomb potential holds. Without its shift, GROMACS's is OpenMM's."""
    return settings.convention if settings.coulomb_shift or settings.coulomb == "reaction-field" else "openmm"


def ewald_alpha(settings: Settings) -> float:
    """Return the Ewald splitting parameter in 1/nm, for settings that use PME."""
    assert settings.cutoff is not None
    return settings.ewald_alpha or math.sqrt(-math.log(2 * settings.tolerance)) / settings.cutoff


def uses_mesh(settings: Settings) -> bool:
    """Say whether Coulomb, dispersion or both have a reciprocal part."""
    return uses_pme(settings) or settings.lj_pme


def lj_cutoff(settings: Settings) -> float | None:
    """Return the cutoff of Lennard-Jones, in nm."""
    return settings.lj_cutoff or settings.cutoff


def longest_cutoff(settings: Settings) -> float | None:
    """Return the longer of the two cutoffs, in nm, which pair lists, halos and boxes must allow for."""
    return settings.cutoff and max(settings.cutoff, settings.lj_cutoff or 0)


def shifts_lj(settings: Settings) -> bool:
    """Say whether a constant is taken off each pair's Lennard-Jones energy to make it zero at the cutoff."""
    return settings.lj_modifier == "potential-shift" or (settings.lj_pme and settings.convention == "openmm")


def has_tail(settings: Settings) -> bool:
    """Say whether a periodic system gets the tail correction."""
    return settings.tail_correction and settings.cutoff is not None and not settings.lj_pme


def lj_ewald_beta(settings: Settings) -> float:
    """Return LJ-PME's splitting parameter in 1/nm.

    OpenMM uses the rule for Coulomb's α. GROMACS states the share of 1/r⁶ that is not on the mesh at the
    cutoff, ``ewald-rtol-lj``. That is twice the tolerance here, so that the two defaults agree.
    """
    cutoff, share = lj_cutoff(settings), 2 * settings.tolerance
    assert cutoff is not None
    squared = gammainccinv(3, share) if settings.convention == "gromacs" else -math.log(share)
    return math.sqrt(squared) / cutoff


def coulomb_constant(settings: Settings) -> float:
    """Return 1 / (4π ε₀ εᵣ), in kJ nm / (mol e²)."""
    return COULOMB / settings.relative_permittivity
