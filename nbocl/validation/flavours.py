"""Kernel flavours: the combinations of options that the engine supports, and a small system for each."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..model import Floats, Particles
from ..model.settings import CONVENTIONS, COULOMB_METHODS, LJ_MODIFIERS, Settings
from .fluid import LJ_SOURCES, fluid_particles, fluid_positions

OUTPUTS = ("forces", "energy", "virial")
RECTANGULAR = np.diag([3.2, 2.3, 2.7])
SKEWED = np.array([[3.2, 0, 0], [0.6, 2.25, 0], [-0.8, 0.7, 2.55]])
BOXES = {
    "rectangular": RECTANGULAR,
    "triclinic": SKEWED @ Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix(),
    "no box": None,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "": {},
    "short LJ cutoff": {"lj_cutoff": 0.75},
    "long LJ cutoff": {"lj_cutoff": 1.05},
    "permittivity": {"relative_permittivity": 2.5},
}


class Flavour(NamedTuple):
    """One value for each option that changes the compiled kernels, or the work given to them."""

    coulomb: str
    convention: str
    lj_source: str
    lj_modifier: str
    box: str
    domains: int
    output: str
    variant: str = ""
    lj_pme: bool = False

    def __str__(self) -> str:
        domains = "one domain" if self.domains == 1 else "two domains"
        modifier = "unmodified" if self.lj_modifier == "none" else self.lj_modifier
        lj = self.lj_source, modifier, "LJ-PME" * self.lj_pme
        return ", ".join(filter(None, [self.coulomb, self.convention, *lj, self.variant, self.box, domains]))

    def is_possible(self) -> bool:
        if self.lj_pme and (
            self.box == "no box" or self.lj_source == "expression" or self.lj_modifier.endswith("switch")
        ):
            return False
        if self.coulomb == "no cutoff":
            return self.box == "no box" and self.lj_modifier == "none" and "cutoff" not in self.variant
        return self.coulomb != "pme" or self.box != "no box"

    def system(self) -> tuple[Particles, Settings, Floats, Floats | None]:
        """Return the particles, settings, positions and box of a generated liquid of 840 atoms."""
        box = BOXES[self.box]
        positions = fluid_positions(RECTANGULAR if box is None else box, seed=0)
        settings = Settings(
            cutoff=None if self.coulomb == "no cutoff" else 0.9,
            coulomb="cutoff" if self.coulomb == "no cutoff" else self.coulomb,
            tolerance=1e-5,
            lj_modifier=self.lj_modifier,
            switch_distance=0.6 if self.lj_modifier.endswith("switch") else None,
            convention=self.convention,
            lj_pme=self.lj_pme,
            **VARIANTS[self.variant],
        )
        return fluid_particles(len(positions) // 4, self.lj_source), settings, positions, box


def all_flavours() -> list[Flavour]:
    """Return every possible combination."""
    axes = (*COULOMB_METHODS, "no cutoff"), CONVENTIONS, LJ_SOURCES, LJ_MODIFIERS, BOXES, (1, 2), OUTPUTS
    flavours = itertools.starmap(Flavour, itertools.product(*axes, VARIANTS, (False, True)))
    return [flavour for flavour in flavours if flavour.is_possible()]


def covering_flavours(together: int = 2) -> list[Flavour]:
    """Return a few flavours that contain every possible combination of ``together`` options' values."""
    flavours, numbers = all_flavours(), dict[tuple, int]()
    combinations = (itertools.combinations(enumerate(flavour), together) for flavour in flavours)
    held = np.array([[numbers.setdefault(each, len(numbers)) for each in row] for row in combinations])
    # Combinations that few flavours have are worth more, or each would need a row of its own at the end.
    worth, chosen = 1 / np.bincount(held.ravel()), []
    while worth.any():
        best = int(worth[held].sum(axis=1).round(12).argmax())
        chosen.append(flavours[best])
        worth[held[best]] = 0
    return sorted(chosen)
