"""Kernel flavours: the combinations of options that the engine supports, and a small system for each."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..model.arrays import Floats
from ..model.particles import Particles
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


class Flavour(NamedTuple):
    """One value for each option that changes the compiled kernels, or the work given to them."""

    coulomb: str
    convention: str
    lj_source: str
    lj_modifier: str
    box: str
    domains: int
    output: str

    def __str__(self) -> str:
        domains = "one domain" if self.domains == 1 else "two domains"
        modifier = "unmodified" if self.lj_modifier == "none" else self.lj_modifier
        return ", ".join([self.coulomb, self.convention, self.lj_source, modifier, self.box, domains])

    def is_possible(self) -> bool:
        if self.coulomb == "no cutoff":
            return self.box == "no box" and self.lj_modifier == "none"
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
        )
        return fluid_particles(len(positions) // 4, self.lj_source), settings, positions, box


def all_flavours() -> list[Flavour]:
    """Return every possible combination."""
    axes = (*COULOMB_METHODS, "no cutoff"), CONVENTIONS, LJ_SOURCES, LJ_MODIFIERS, BOXES, (1, 2), OUTPUTS
    return list(filter(Flavour.is_possible, itertools.starmap(Flavour, itertools.product(*axes))))


def covering_flavours(together: int = 2) -> list[Flavour]:
    """Return a few flavours that contain every possible combination of ``together`` options' values."""
    held = {flavour: set(itertools.combinations(enumerate(flavour), together)) for flavour in all_flavours()}
    missing, chosen = set().union(*held.values()), []
    while missing:
        chosen.append(max(held, key=lambda flavour: len(held[flavour] & missing)))
        missing -= held[chosen[-1]]
    return sorted(chosen)
